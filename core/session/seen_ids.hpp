// The command ids that one device has had, as fingerprints, each for its window.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/model/time.hpp"

namespace freshgate::core {

class SeenIds {
 public:
  bool contains(std::uint64_t id, Instant now) const {
    const auto found = until_.find(id);
    return found != until_.end() && found->second > now;
  }

  void remember(std::uint64_t id, Instant until) {
    forget(id);
    until_.emplace(id, until);
    by_time_.emplace(until, id);
  }

  void forget(std::uint64_t id) {
    const auto found = until_.find(id);
    if (found == until_.end()) return;
    by_time_.erase({found->second, id});
    until_.erase(found);
  }

  std::size_t size() const { return until_.size(); }
  // The id whose window ends first, and when.
  std::pair<Instant, std::uint64_t> first() const { return *by_time_.begin(); }

 private:
  std::unordered_map<std::uint64_t, Instant> until_;
  std::set<std::pair<Instant, std::uint64_t>> by_time_;
};

}  // namespace freshgate::core
