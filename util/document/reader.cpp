// Type checks, range checks and suggestions.
#include "util/document/reader.hpp"

#include <algorithm>
#include <charconv>

#include "util/document/text.hpp"
#include "util/document/utf8.hpp"
#include "util/text.hpp"

namespace freshgate::document {
namespace {

constexpr std::size_t max_quoted_bytes = 80;

// Case and separators are set aside, so that maxAge and max-age both lead to max_age.
std::string folded(std::string_view name) {
  std::string result = util::lower_case(name.substr(0, max_quoted_bytes));
  std::erase_if(result,
                [](char character) { return character == '_' || character == '-' || character == ' '; });
  return result;
}

// Insertions, deletions, substitutions and swaps of neighbours.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  const std::size_t width = to.size() + 1;
  std::vector<std::size_t> table((from.size() + 1) * width);
  const auto cell = [&](std::size_t i, std::size_t j) -> std::size_t& { return table[i * width + j]; };
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      if (i == 0 || j == 0) {
        cell(i, j) = i + j;
        continue;
      }
      const std::size_t substitution = cell(i - 1, j - 1) + (from[i - 1] == to[j - 1] ? 0 : 1);
      cell(i, j) = std::min({cell(i - 1, j) + 1, cell(i, j - 1) + 1, substitution});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cell(i, j) = std::min(cell(i, j), cell(i - 2, j - 2) + 1);
      }
    }
  }
  return table.back();
}

[[noreturn]] void fail_unknown(Place place, const std::string& what, std::string_view wrong,
                               const std::vector<std::string_view>& names) {
  std::string problem = "unknown " + what + " " + quote(wrong);
  if (const auto nearest = nearest_name(wrong, names)) {
    problem += "; did you mean " + quote(*nearest) + "?";
  } else {
    for (std::size_t i = 0; i < names.size(); ++i) {
      problem += (i == 0 ? "; expected " : i + 1 == names.size() ? " or " : ", ") + quote(names[i]);
    }
  }
  throw Error(std::move(place), problem, {names.begin(), names.end()});
}

template <typename T>
std::optional<T> parse_whole(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// Also 1e3 and 1000.0, which templates and other programs write, while a double holds them exactly.
std::optional<std::int64_t> integer_in(const Value& value) {
  if (const auto exact = parse_whole<std::int64_t>(value.text)) return exact;
  const auto real = value.type == Type::number ? parse_whole<double>(value.text) : std::nullopt;
  if (!real || *real < -9e15 || *real > 9e15) return std::nullopt;
  const auto whole = static_cast<std::int64_t>(*real);
  return static_cast<double>(whole) == *real ? std::optional(whole) : std::nullopt;
}

// Numbers stay as they were written, because conditions compare them as text.
std::string compact(const Value& value) {
  if (value.type == Type::string) return json_string(value.text);
  if (value.type != Type::object && value.type != Type::array) return value.text;
  std::string inside;
  for (const Value& child : value.children) {
    if (!inside.empty()) inside += ',';
    if (value.type == Type::object) inside += json_string(child.key) + ':';
    inside += compact(child);
  }
  return value.type == Type::object ? '{' + inside + '}' : '[' + inside + ']';
}

}  // namespace

std::optional<std::string_view> nearest_name(std::string_view wrong,
                                             const std::vector<std::string_view>& names) {
  const std::string typed = folded(wrong);
  std::optional<std::string_view> nearest;
  std::size_t least = SIZE_MAX;
  for (const std::string_view name : names) {
    const std::string valid = folded(name);
    const std::size_t distance = edit_distance(typed, valid);
    const bool is_slip = distance <= (std::max(typed.size(), valid.size()) + 1) / 3;
    const bool is_part = std::min(typed.size(), valid.size()) >= 3 &&
                         (valid.find(typed) != std::string::npos || typed.find(valid) != std::string::npos);
    if ((is_slip || is_part) && distance < least) {
      least = distance;
      nearest = name;
    }
  }
  return nearest;
}

std::string quote(std::string_view text) {
  std::string result = "\"";
  append_escaped(result, utf8_prefix(text, max_quoted_bytes));
  return result + (text.size() > max_quoted_bytes ? "...\"" : "\"");
}

std::string_view Node::source() const {
  return std::string_view(document_->text).substr(value_->begin, value_->end - value_->begin);
}

std::string Node::json() const {
  return compact(*value_);
}

Object Node::object(const std::vector<std::string_view>& keys) const {
  if (type() != Type::object) fail_expecting("an object in { }");
  for (const Value& member : value_->children) {
    if (std::find(keys.begin(), keys.end(), member.key) != keys.end()) continue;
    fail_unknown({document_->file, member.key_line, child(member, 0).path_}, "key", member.key, keys);
  }
  return Object(*this);
}

std::vector<Node> Node::members() const {
  if (type() != Type::object) fail_expecting("an object in { }");
  return children();
}

std::vector<Node> Node::list() const {
  if (type() != Type::array) fail_expecting("a list in [ ]");
  return children();
}

std::vector<Node> Node::one_or_more() const {
  if (type() != Type::array) return {*this};
  if (value_->children.empty()) fail("the list must not be empty");
  return children();
}

const std::string& Node::string() const {
  if (type() != Type::string) fail_expecting("text in double quotes");
  return value_->text;
}

const std::string& Node::nonempty_string() const {
  if (string().empty()) fail("the text must not be empty");
  return value_->text;
}

// Templates quote everything, so "true" and "100" are read as what they plainly mean.
bool Node::boolean() const {
  if (value_->text != "true" && value_->text != "false") fail_expecting("true or false");
  return value_->text == "true";
}

std::int64_t Node::integer(std::int64_t min, std::int64_t max) const {
  const auto whole = integer_in(*value_);
  if (!whole || *whole < min || *whole > max) {
    fail_expecting("a whole number from " + std::to_string(min) + " to " + std::to_string(max));
  }
  return *whole;
}

std::chrono::milliseconds Node::duration(std::chrono::milliseconds min, std::chrono::milliseconds max) const {
  const auto parsed = parse_duration(value_->text);
  if (!parsed) fail_expecting(R"(a duration: seconds, or text such as "500ms", "30s", "1h30m" or "7d")");
  if (*parsed < min) fail_expecting("at least " + format_duration(min));
  if (*parsed > max) fail_expecting("at most " + format_duration(max));
  return *parsed;
}

std::uint64_t Node::size(std::uint64_t min, std::uint64_t max) const {
  const auto parsed = parse_size(value_->text);
  if (!parsed) fail_expecting(R"(a size: bytes, or text such as "512KiB", "64MiB" or "1GB")");
  if (*parsed < min) fail_expecting("at least " + format_size(min));
  if (*parsed > max) fail_expecting("at most " + format_size(max));
  return *parsed;
}

std::size_t Node::index_in(const std::vector<std::string_view>& names) const {
  if (type() == Type::array || type() == Type::object) fail_expecting("text in double quotes");
  const auto found = std::find(names.begin(), names.end(), value_->text);
  if (found == names.end()) fail_unknown(place(), "value", value_->text, names);
  return found - names.begin();
}

void Node::fail(const std::string& problem) const {
  throw Error(place(), problem);
}

std::string Node::describe(const std::string& problem) const {
  return document::describe(place(), problem);
}

Node Node::child(const Value& value, std::size_t index) const {
  Node node(*document_);
  node.value_ = &value;
  node.path_ = child_path(path_, type(), value, index);
  return node;
}

std::vector<Node> Node::children() const {
  std::vector<Node> nodes;
  nodes.reserve(value_->children.size());
  for (const Value& value : value_->children) nodes.push_back(child(value, nodes.size()));
  return nodes;
}

void Node::fail_expecting(const std::string& expected) const {
  const std::string found = type() == Type::object   ? "an object"
                            : type() == Type::array  ? "a list"
                            : type() == Type::string ? quote(value_->text)
                                                     : value_->text.substr(0, max_quoted_bytes);
  fail("expected " + expected + ", but found " + found);
}

std::optional<Node> Object::find(std::string_view key) const {
  for (const Value& member : node_.value().children) {
    if (member.key == key) return node_.child(member, 0);
  }
  return std::nullopt;
}

Node Object::require(std::string_view key) const {
  auto found = find(key);
  if (!found) node_.fail("the key " + quote(key) + " is missing");
  return std::move(*found);
}

}  // namespace freshgate::document
