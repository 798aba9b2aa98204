// A count of the database's commits, kept outside it. SQLite takes a log that is damaged, cut or removed for
// one that ends early, and only this can tell that commits are missing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/store/files.hpp"

namespace freshgate::store {

// It is written after a commit and not synced, so it may fall behind, but never runs ahead. The gateway hears
// of a commit only after it has been counted.
class Witness {
 public:
  explicit Witness(const std::string& folder);

  // 0 if it is not known.
  std::uint64_t commits() const { return commits_; }
  // At the start. Throws Error if the count must go down, for a new database, and cannot.
  void set(std::uint64_t commits);
  void count_one();
  // Until two more commits: the one that has failed, and the one with all that has happened meanwhile.
  void note_stuck();
  bool may_be_stuck() const { return commits_behind_ > 0; }

 private:
  int open();
  bool write();

  std::string path_;
  std::optional<Descriptor> file_;
  std::uint64_t commits_ = 0;
  unsigned commits_behind_ = 1;
};

}  // namespace freshgate::store
