// Two token buckets for each line: one for its message, one for its exact text.
#include "proxy/log/rate_limit.hpp"

#include <algorithm>
#include <utility>

#include "util/document/utf8.hpp"

namespace freshgate::log {

bool RateLimit::Bucket::take(const Allowance& allowance, Time now) {
  const Time next = std::max(full_at, now) + allowance.interval;
  if (next - now > allowance.burst * allowance.interval) return false;
  full_at = next;
  return true;
}

RateLimit::MessageEntry& RateLimit::entry_for(std::string_view message) {
  constexpr std::size_t max_key_bytes = 120;
  const std::string_view key = document::utf8_prefix(message, max_key_bytes);
  if (const auto found = messages_.find(key); found != messages_.end()) return found->second;
  return messages_[std::string(messages_.size() < max_messages ? key : "other")];
}

bool RateLimit::admit(Level level, std::string_view message, std::string_view body, Time now) {
  const std::size_t hash = std::hash<std::string_view>()(body);
  LineEntry& line = lines_[hash % lines_.size()];
  if (line.hash != hash) line = {hash, {}};
  MessageEntry& entry = entry_for(message);
  // In this order, one device that repeats itself does not use up the allowance of the others.
  if (line.bucket.take(per_identical_line, now) && entry.bucket.take(per_message, now)) return true;

  entry.level = entry.suppressed == 0 ? level : std::max(entry.level, level);
  ++entry.suppressed;
  return false;
}

std::vector<RateLimit::Summary> RateLimit::take_summaries() {
  std::vector<Summary> summaries;
  for (auto& [message, entry] : messages_) {
    if (entry.suppressed > 0) summaries.push_back({entry.level, message, std::exchange(entry.suppressed, 0)});
  }
  return summaries;
}

}  // namespace freshgate::log
