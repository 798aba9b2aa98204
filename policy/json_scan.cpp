// The streaming JSON scanner behind the `field` source.
#include "policy/json_scan.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "policy/value_text.hpp"

namespace freshgate::policy {
namespace {

constexpr bool is_space(char c) {
  return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

constexpr auto ends_scalar = [] {
  std::array<bool, 256> table{};
  for (const char c : std::string_view(",:{}[]\" \n\r\t")) table[static_cast<unsigned char>(c)] = true;
  table[0] = true;
  return table;
}();

// Eight bytes at a time: strings are most of a payload, and too short for memchr to pay.
const char* find_quote_or_backslash(const char* at, const char* end) {
  if constexpr (std::endian::native == std::endian::little) {
    constexpr std::uint64_t ones = 0x0101010101010101;
    for (; end - at >= 8; at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, at, sizeof word);
      const std::uint64_t quotes = word ^ (ones * '"');
      const std::uint64_t backslashes = word ^ (ones * '\\');
      const std::uint64_t hits =
          (((quotes - ones) & ~quotes) | ((backslashes - ones) & ~backslashes)) & (ones * 0x80);
      if (hits != 0) return at + std::countr_zero(hits) / 8;
    }
  }
  while (at != end && *at != '"' && *at != '\\') ++at;
  return at;
}

// Steps over JSON. Text that ends too early moves it to the end, where every loop stops.
class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

  // Firmware may send its whole buffer, so whatever follows a NUL is not part of the text.
  bool ended_well() { return !cut_short_ && peek() == '\0'; }

  char peek() {
    for (; at_ != end_; ++at_) {
      if (*at_ > ' ' || !is_space(*at_)) return *at_;
    }
    return '\0';
  }

  bool take(char c) {
    if (peek() != c) return false;
    ++at_;
    return true;
  }

  const char* position() const { return at_; }

  // Nothing if no value begins here.
  std::optional<Value> take_value() {
    const char first = peek();
    const char* const start = at_;
    if (take('"')) return take_string();
    if (first == '{' || first == '[') {
      ++at_;
      skip_until_closed();
      return structure_since(start);
    }
    while (at_ != end_ && !ends_scalar[static_cast<unsigned char>(*at_)]) ++at_;
    const std::string_view raw(start, at_);
    if (raw.empty()) return std::nullopt;
    return raw == "null" ? Value{} : Value{.state = Value::State::found, .raw = raw};
  }

  // Starts behind the opening quote.
  Value take_string() {
    const char* const start = at_;
    for (auto form = Value::Form::plain;; form = Value::Form::json_escaped) {
      at_ = find_quote_or_backslash(at_, end_);
      if (at_ != end_ && *at_ == '"')
        return {.state = Value::State::found, .form = form, .raw = {start, at_++}};
      if (end_ - at_ < 2) break;
      at_ += 2;
    }
    at_ = end_;
    cut_short_ = true;
    return {};
  }

  void skip_until_closed() {
    for (std::size_t open = 1; at_ != end_;) {
      const char c = *at_++;
      if (c == '"') {
        take_string();
      } else if (c == '{' || c == '[') {
        ++open;
      } else if ((c == '}' || c == ']') && --open == 0) {
        return;
      }
    }
    cut_short_ = true;
  }

  Value structure_since(const char* start) const {
    return {.state = Value::State::found, .form = Value::Form::structure, .raw = {start, at_}};
  }

 private:
  const char* at_;
  const char* end_;
  bool cut_short_ = false;
};

// Enters only the containers in which something is wanted, so it recurses no deeper than the longest pointer.
class Scanner {
 public:
  Scanner(JsonCursor& cursor, const SourceIndex& index, Sightings& sightings)
      : cursor_(cursor), index_(index), sightings_(sightings) {}

  std::optional<Sighting> take_value(const SourceIndex::Node& wanted) {
    cursor_.peek();
    const char* const start = cursor_.position();
    auto damage = Sighting::Damage::none;
    if (!wanted.by_name.empty() && cursor_.take('{')) {
      if (!take_members(wanted)) damage = Sighting::Damage::throughout;
    } else if (!wanted.by_number.empty() && cursor_.take('[')) {
      if (!take_elements(wanted)) damage = Sighting::Damage::in_the_rest;
    } else {
      const auto value = cursor_.take_value();
      return value ? std::optional(Sighting{*value}) : std::nullopt;
    }
    if (damage != Sighting::Damage::none) cursor_.skip_until_closed();
    return Sighting{.value = cursor_.structure_since(start), .damage = damage};
  }

 private:
  // These three return false at damage, and stop there.
  bool take_members(const SourceIndex::Node& wanted) {
    if (cursor_.take('}')) return true;
    do {
      if (!cursor_.take('"')) return false;
      const Value key = cursor_.take_string();
      const SourceIndex::NodeId* node =
          with_text(key, [&](std::string_view name) { return wanted.named(name); });
      if (!cursor_.take(':') || !take_child(node)) return false;
    } while (cursor_.take(','));
    return cursor_.take('}');
  }

  bool take_elements(const SourceIndex::Node& wanted) {
    if (cursor_.take(']')) return true;
    for (std::size_t position = 0; take_child(wanted.numbered(position)); ++position) {
      if (position == wanted.by_number.rbegin()->first) {
        cursor_.skip_until_closed();
        return true;
      }
      if (!cursor_.take(',')) return cursor_.take(']');
    }
    return false;
  }

  bool take_child(const SourceIndex::NodeId* node) {
    if (node == nullptr) return cursor_.take_value().has_value();
    if (const auto earlier = sightings_.find(*node); earlier != sightings_.end()) {
      earlier->second.repeated = true;
      return cursor_.take_value().has_value();
    }
    const auto sighting = take_value(index_[*node]);
    if (sighting) sightings_.emplace(*node, *sighting);
    return sighting.has_value();
  }

  JsonCursor& cursor_;
  const SourceIndex& index_;
  Sightings& sightings_;
};

std::string_view without_opening_filler(std::string_view payload) {
  if (payload.starts_with("\xEF\xBB\xBF")) payload.remove_prefix(3);
  while (!payload.empty() && is_space(payload.front())) payload.remove_prefix(1);
  return payload;
}

std::optional<std::size_t> as_index(const std::string& token) {
  std::size_t index = 0;
  const char* const last = token.data() + token.size();
  const auto parsed = std::from_chars(token.data(), last, index);
  const bool padded = token.size() > 1 && token.front() == '0';
  if (parsed.ec != std::errc{} || parsed.ptr != last || padded) return std::nullopt;
  return index;
}

}  // namespace

std::optional<std::vector<PointerStep>> parse_pointer(std::string_view pointer) {
  if (!pointer.empty() && pointer.front() != '/') return std::nullopt;
  std::vector<PointerStep> path;
  for (std::size_t i = 0; i < pointer.size(); ++i) {
    if (pointer[i] == '/') {
      if (path.size() == max_pointer_steps) return std::nullopt;
      path.emplace_back();
    } else if (pointer[i] != '~') {
      path.back().key += pointer[i];
    } else {
      ++i;
      if (i == pointer.size() || (pointer[i] != '0' && pointer[i] != '1')) return std::nullopt;
      path.back().key += pointer[i] == '0' ? '~' : '/';
    }
  }
  for (PointerStep& step : path) step.index = as_index(step.key);
  return path;
}

Sighting scan_json(std::string_view payload, const SourceIndex& index, const SourceIndex::Node& root,
                   Sightings& sightings) {
  payload = without_opening_filler(payload);
  if (!payload.starts_with('{') && !payload.starts_with('[')) return {};
  JsonCursor cursor(payload);
  const auto sighting = Scanner(cursor, index, sightings).take_value(root);
  return sighting && cursor.ended_well() ? *sighting : Sighting{.damage = Sighting::Damage::throughout};
}

std::vector<std::string_view> json_elements(std::string_view array) {
  JsonCursor cursor(array);
  std::vector<std::string_view> elements;
  if (!cursor.take('[')) return {};
  do {
    const char* const start = cursor.position();
    if (!cursor.take_value() || elements.size() == max_list_elements) return {};
    elements.emplace_back(start, cursor.position());
  } while (cursor.take(','));
  if (!cursor.take(']')) return {};
  return elements;
}

Value read_whole_payload(std::string_view payload) {
  payload = without_opening_filler(payload);
  while (!payload.empty() && (is_space(payload.back()) || payload.back() == '\0')) payload.remove_suffix(1);
  if (payload.empty()) return {};
  JsonCursor cursor(payload);
  const auto json = cursor.take_value();
  return json && cursor.ended_well() ? *json : Value{.state = Value::State::found, .raw = payload};
}

}  // namespace freshgate::policy
