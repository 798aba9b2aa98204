// Writes the journal: its stories, its gaps, and what awaits a reply.
#pragma once

#include <cstdint>
#include <vector>

#include "proxy/store/journal_log.hpp"

namespace freshgate::store {

class JournalTables {
 public:
  explicit JournalTables(Connection& connection) : connection_(connection) {}

  void set_limit(std::uint64_t stories) { stories_.set_limit(stories); }
  // Inside the caller's transaction.
  void write(const core::JournalWrite& write);
  void on_rollback() {
    stories_.on_rollback();
    log_.on_rollback();
  }

 private:
  Connection& connection_;
  StoryTable stories_{connection_};
  JournalLog log_{connection_, stories_};
};

std::vector<core::JournalGap> read_gaps(Connection& connection);  // oldest first

}  // namespace freshgate::store
