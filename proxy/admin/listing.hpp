// What the routes that return lists have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/model/batch.hpp"
#include "proxy/admin/http.hpp"
#include "proxy/admin/search.hpp"
#include "util/text.hpp"

namespace freshgate::admin {

using util::unless_empty;

inline constexpr std::size_t preview_bytes = 256;

// A list in an answer. It ends early once it is large: a topic or an id alone can be 64 KiB.
class Page {
 public:
  void add(Json item);
  bool is_full() const { return bytes_ > max_bytes; }
  std::size_t size() const { return items_.size(); }
  Json take() { return std::move(items_); }

 private:
  static constexpr std::size_t max_bytes = std::size_t{1} << 20;

  Json items_ = Json::array();
  std::size_t bytes_ = 0;
};

std::size_t page_limit(const Target& target);

// A place in a list that is ordered by a name and then by upstream.
std::string cursor_text(std::string_view name, std::string_view upstream);

// Finds that place again. Of a long name it has only the start and a hash.
class NameCursor {
 public:
  explicit NameCursor(const Target& target);

  // No name before this one is past the place.
  const std::string& start() const { return start_; }
  // Ask in the list's order. If a long name has gone, so have all that start as it did.
  bool is_past(std::string_view name, std::string_view upstream);

 private:
  std::string start_;
  std::string upstream_;
  std::string hash_;  // empty if start_ is the whole name
  bool found_ = false;
};

// The `topic` parameter: a topic or an MQTT filter.
std::optional<std::string> read_topic(const Target& target);
// Copied from a rule, `**` would find nothing, and that looks like an answer.
void refuse_policy_wildcard(const std::string& topic);
std::optional<core::UnixTime> read_time(const Target& target, std::string_view name);
// The `search` parameter.
Search read_search(const Target& target);

std::int64_t unix_ms(core::UnixTime time);
// Never negative; empty for no deadline.
std::optional<std::int64_t> remaining_ms(core::Instant deadline, core::Instant now);

Json usage_json(const core::Usage& usage);
// `start` is the payload, or at least its first preview_bytes + 3 bytes.
Json payload_json(std::string_view start, std::uint64_t size);

}  // namespace freshgate::admin
