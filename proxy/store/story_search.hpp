// Searches the journal, in a database that is open or in the folder of a gateway that has stopped.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/store/stories.hpp"

namespace freshgate::store {

class Connection;

StoryPage search_stories(Connection& connection, const StorySearch& search);

// Changes no file.
class StoppedJournal {
 public:
  // Throws Error with a whole sentence, also while a gateway uses the folder.
  explicit StoppedJournal(const std::string& state_dir);
  ~StoppedJournal();

  StoryPage search(StorySearch search) const;
  // If the gateway crashed, the last one lasts until `now`.
  std::vector<core::JournalGap> gaps(core::UnixTime now) const;
  std::uint64_t last_change() const { return meta_.last_change; }

 private:
  std::unique_ptr<Connection> connection_;  // null if the database is older than the journal
  core::JournalMeta meta_;
};

}  // namespace freshgate::store
