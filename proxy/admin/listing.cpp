// Page sizes, cursors and payload previews.
#include "proxy/admin/listing.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "policy/explain.hpp"
#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"
#include "util/hash.hpp"

namespace freshgate::admin {
namespace {

// A cursor must fit into a request's head.
constexpr std::size_t cursor_name_bytes = 2048;

[[noreturn]] void refuse_cursor() {
  throw Refusal(400, R"("cursor" must be the "next" of an earlier answer)");
}

std::string hash_text(std::string_view name) {
  return std::to_string(util::Hash64().add(name).value());
}

bool is_text(std::string_view bytes) {
  const auto is_binary = [](char byte) {
    return static_cast<unsigned char>(byte) < ' ' && byte != '\n' && byte != '\r' && byte != '\t';
  };
  return codec::is_valid_string(bytes) && std::ranges::none_of(bytes, is_binary);
}

}  // namespace

void Page::add(Json item) {
  bytes_ += util::json_text(item).size();
  items_.push_back(std::move(item));
}

std::size_t page_limit(const Target& target) {
  return static_cast<std::size_t>(target.number("limit", 1, 1000).value_or(100));
}

std::string cursor_text(std::string_view name, std::string_view upstream) {
  const std::string hash = name.size() > cursor_name_bytes ? '.' + hash_text(name) : "";
  return util::to_hex(name.substr(0, cursor_name_bytes)) + '.' + util::to_hex(upstream) + hash;
}

NameCursor::NameCursor(const Target& target) {
  const std::string text = target.text("cursor").value_or(".");
  const std::size_t dot = text.find('.');
  if (dot == std::string::npos) refuse_cursor();
  const std::size_t second_dot = text.find('.', dot + 1);
  const auto start = util::from_hex(text.substr(0, dot));
  const auto upstream = util::from_hex(text.substr(dot + 1, second_dot - dot - 1));
  if (!start || !upstream) refuse_cursor();
  start_ = *start;
  upstream_ = *upstream;
  if (second_dot != std::string::npos) hash_ = text.substr(second_dot + 1);
}

bool NameCursor::is_past(std::string_view name, std::string_view upstream) {
  if (hash_.empty()) return name == start_ ? upstream > upstream_ : name > start_;
  if (!name.starts_with(start_)) return name > start_;
  if (hash_text(name) != hash_) return found_;
  found_ = true;
  return upstream > upstream_;
}

std::optional<std::string> read_topic(const Target& target) {
  auto topic = target.text("topic");
  if (topic && !codec::is_valid_topic_filter(*topic)) {
    throw Refusal(400, document::quote(*topic) + " is neither a topic nor a filter such as site/+/gate/#");
  }
  if (topic) refuse_policy_wildcard(*topic);
  return topic;
}

void refuse_policy_wildcard(const std::string& topic) {
  if (("/" + topic + "/").find("/**/") != std::string::npos)
    throw Refusal(400, "** is a wildcard only in a policy; search with + and #");
}

std::optional<core::UnixTime> read_time(const Target& target, std::string_view name) {
  auto text = target.text(name);
  // The + of an offset arrives as a space unless it was encoded.
  if (text && text->find('T') == 10 && text->find('+') == std::string::npos)
    std::ranges::replace(*text, ' ', '+');
  try {
    return text ? std::optional(policy::read_now(*text)) : std::nullopt;
  } catch (const std::invalid_argument& error) {
    throw Refusal(400, document::quote(name) + ": " + error.what());
  }
}

Search read_search(const Target& target) {
  return Search(target.text("search").value_or(""));
}

std::int64_t unix_ms(core::UnixTime time) {
  return time.time_since_epoch().count();
}

std::optional<std::int64_t> remaining_ms(core::Instant deadline, core::Instant now) {
  if (deadline >= core::never) return std::nullopt;
  return std::max<std::int64_t>(0, (deadline - now).count());
}

Json usage_json(const core::Usage& usage) {
  return {{"messages", usage.messages}, {"bytes", usage.bytes}};
}

Json payload_json(std::string_view start, std::uint64_t size) {
  const std::string_view text = document::utf8_prefix(start, preview_bytes);
  const bool readable = is_text(text);
  const std::string_view shown = readable ? text : start.substr(0, preview_bytes);
  return {{"size", size},
          {"encoding", readable ? "text" : "hex"},
          {"preview", readable ? std::string(shown) : util::to_hex(shown)},
          {"cut", shown.size() < size}};
}

}  // namespace freshgate::admin
