// nlohmann/json decodes each item, and is stopped before it enters a container. Given a whole payload, it
// would refuse CBOR's time tags and every key that is a number, and recurse without a bound.
#include "policy/binary_items.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iterator>
#include <variant>

#include <nlohmann/json.hpp>

#include "policy/text.hpp"

namespace freshgate::policy {
namespace {

constexpr unsigned char cbor_chunked_bytes = 0x5F;
constexpr unsigned char cbor_chunked_text = 0x7F;
constexpr unsigned char cbor_first_tag = 0xC0;
constexpr unsigned char cbor_first_long_tag = 0xD8;
constexpr unsigned char cbor_last_tag = 0xDB;
constexpr unsigned char cbor_undefined = 0xF7;
constexpr unsigned char cbor_end_mark = 0xFF;
constexpr std::uint64_t cbor_epoch_tag = 1;
constexpr std::uint64_t msgpack_timestamp_type = 0xFF;

// Takes bytes off a view, which then shows how far the library has read.
struct ByteTaker {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  char operator*() const { return rest->front(); }
  ByteTaker& operator++() {
    rest->remove_prefix(1);
    return *this;
  }
  bool operator==(const ByteTaker& /*end*/) const { return rest->empty(); }

  std::string_view* rest;
};

struct Timestamp {
  std::string_view bytes;
};
using Decoded = std::variant<std::monostate, BinaryItem, std::int64_t, double, Timestamp>;

// The library's event handler. Returning false stops it.
class OneItem {
 public:
  using Json = nlohmann::json;

  // Gives std::monostate at damage.
  static Decoded take(std::string_view& rest, Format format) {
    OneItem handler(rest);
    Json::sax_parse(ByteTaker{&rest}, ByteTaker{&rest}, &handler,
                    format == Format::cbor ? Json::input_format_t::cbor : Json::input_format_t::msgpack,
                    false);
    return handler.decoded_;
  }

  bool null() { return got(BinaryItem{}); }
  bool boolean(bool value) { return got_text(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return got(value); }
  bool number_unsigned(std::uint64_t value) {
    return got(
        BinaryItem{.value = {.state = Value::State::found, .form = Value::Form::integer, .integer = value}});
  }
  bool number_float(double value, const std::string& /*text*/) { return got(value); }
  bool string(const std::string& text) { return got_text(just_taken(text.size())); }
  bool binary(const Json::binary_t& bytes) {
    const std::string_view raw = just_taken(bytes.size());
    return bytes.has_subtype() && bytes.subtype() == msgpack_timestamp_type ? got(Timestamp{raw})
                                                                            : got_text(raw);
  }
  bool start_array(std::size_t size) { return got_container(BinaryItem::Shape::list, size); }
  bool start_object(std::size_t size) { return got_container(BinaryItem::Shape::map, size); }
  static bool key(const std::string& /*name*/) { return false; }
  static bool end_array() { return false; }
  static bool end_object() { return false; }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*why*/) {
    return false;
  }

 private:
  explicit OneItem(const std::string_view& rest) : rest_(&rest) {}

  std::string_view just_taken(std::size_t size) const { return {rest_->data() - size, size}; }
  bool got(const Decoded& decoded) {
    decoded_ = decoded;
    return false;
  }
  bool got_text(std::string_view text) {
    return got(BinaryItem{.value = {.state = Value::State::found, .raw = text}});
  }
  bool got_container(BinaryItem::Shape shape, std::size_t size) {
    return got(BinaryItem{.shape = shape, .size = size == SIZE_MAX ? std::nullopt : std::optional(size)});
  }

  const std::string_view* rest_;
  Decoded decoded_;
};

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = (number << 8) | static_cast<unsigned char>(byte);
  return number;
}

// The three layouts of MessagePack's timestamp. Anything else is not a number.
double seconds_in(Timestamp timestamp) {
  const std::string_view bytes = timestamp.bytes;
  const auto sum = [](std::int64_t seconds, std::uint64_t nanoseconds) {
    return nanoseconds < 1'000'000'000 ? static_cast<double>(seconds) + static_cast<double>(nanoseconds) / 1e9
                                       : NAN;
  };
  constexpr int bits_of_seconds = 34;
  const std::uint64_t last_eight = big_endian(bytes);
  if (bytes.size() == 12) return sum(static_cast<std::int64_t>(last_eight), big_endian(bytes.substr(0, 4)));
  if (bytes.size() != 4 && bytes.size() != 8) return NAN;
  return sum(static_cast<std::int64_t>(last_eight % (std::uint64_t{1} << bits_of_seconds)),
             last_eight >> bits_of_seconds);
}

std::string text_of_seconds(double seconds) {
  constexpr double year_9999 = 253'370'764'800;
  if (!(seconds >= 0 && seconds < year_9999)) return "an impossible time";
  return time_text(UnixTime(Duration(std::llround(seconds * 1000))));
}

template <typename Number>
std::string text_of_number(Number number, bool is_time) {
  if (is_time) return text_of_seconds(static_cast<double>(number));
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace

std::optional<BinaryItem> BinaryItems::take(bool wanted) {
  bool is_time = false;
  if (format_ == Format::cbor) {
    is_time = take_tags() == cbor_epoch_tag;
    if (take_byte(cbor_undefined)) return BinaryItem{};
    if (take_byte(cbor_chunked_text) || take_byte(cbor_chunked_bytes)) return take_chunks(wanted);
  }
  const Decoded decoded = OneItem::take(rest_, format_);
  if (std::holds_alternative<std::monostate>(decoded)) return std::nullopt;
  if (const auto* item = std::get_if<BinaryItem>(&decoded)) {
    if (!wanted || !is_time || item->value.form != Value::Form::integer) return *item;
    return BinaryItem{.value = kept(text_of_number(item->value.integer, true))};
  }
  if (!wanted) return BinaryItem{};
  if (const auto* timestamp = std::get_if<Timestamp>(&decoded))
    return BinaryItem{.value = kept(text_of_seconds(seconds_in(*timestamp)))};
  const auto* integer = std::get_if<std::int64_t>(&decoded);
  return BinaryItem{.value = kept(integer != nullptr ? text_of_number(*integer, is_time)
                                                     : text_of_number(std::get<double>(decoded), is_time))};
}

bool BinaryItems::has_more(const BinaryItem& container, std::size_t count) {
  return container.size ? count < *container.size : !take_byte(cbor_end_mark);
}

// Returns the innermost.
std::optional<std::uint64_t> BinaryItems::take_tags() {
  std::optional<std::uint64_t> tag;
  while (!rest_.empty()) {
    const auto head = static_cast<unsigned char>(rest_.front());
    if (head < cbor_first_tag || head > cbor_last_tag) break;
    const std::size_t size = head < cbor_first_long_tag ? 0 : std::size_t{1} << (head - cbor_first_long_tag);
    tag = size == 0 ? head - cbor_first_tag : big_endian(rest_.substr(1, size));
    rest_.remove_prefix(std::min(1 + size, rest_.size()));
  }
  return tag;
}

std::optional<BinaryItem> BinaryItems::take_chunks(bool wanted) {
  std::string text;
  while (!take_byte(cbor_end_mark)) {
    // Only a string with a length, whose first byte is 0x40 to 0x5B or 0x60 to 0x7B.
    const int head = rest_.empty() ? 0 : static_cast<unsigned char>(rest_.front()) | 0x20;
    if (head < 0x60 || head > 0x7B) return std::nullopt;
    const Decoded chunk = OneItem::take(rest_, format_);
    if (!std::holds_alternative<BinaryItem>(chunk)) return std::nullopt;
    if (wanted) text += std::get<BinaryItem>(chunk).value.raw;
  }
  return wanted ? BinaryItem{.value = kept(text)} : BinaryItem{};
}

bool BinaryItems::take_byte(unsigned char byte) {
  if (!rest_.starts_with(static_cast<char>(byte))) return false;
  rest_.remove_prefix(1);
  return true;
}

Value BinaryItems::kept(std::string_view text) {
  char* const copy = static_cast<char*>(memory_->allocate(text.size() + 1, 1));
  std::ranges::copy(text, copy);
  return {.state = Value::State::found, .raw = {copy, text.size()}};
}

}  // namespace freshgate::policy
