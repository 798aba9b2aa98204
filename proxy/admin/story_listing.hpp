// One request for a page of the journal. The API and the reader of a stopped gateway's folder share it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proxy/admin/http.hpp"
#include "proxy/store/stories.hpp"

namespace freshgate::admin {

class StoryListing {
 public:
  // Throws Refusal.
  explicit StoryListing(const Target& target);

  // What remains to be asked of the store.
  store::StorySearch& search() { return search_; }
  // Takes its answer, and says whether to ask again.
  bool add(store::StoryPage round);
  Json answer(const std::vector<core::JournalGap>& gaps, std::uint64_t last_change) const;

 private:
  store::StorySearch search_;
  std::vector<store::Story> found_;
  int rounds_ = 0;
};

// What GET `target` would have answered. Throws std::runtime_error with a sentence.
std::string list_stopped_journal(const std::string& state_dir, const std::string& target);

}  // namespace freshgate::admin
