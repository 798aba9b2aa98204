// Decodes escaped values a byte at a time, so that comparing them needs no copy.
#include "policy/value_text.hpp"

#include <array>
#include <charconv>

namespace freshgate::policy {
namespace {

// A broken escape stands for itself.
class Decoder {
 public:
  static constexpr int end = -1;

  explicit Decoder(const Value& value) : rest_(value.raw), form_(value.form) {
    if (form_ != Value::Form::integer) return;
    rest_ = {};
    char* const first = pending_.data();
    pending_size_ = std::to_chars(first, first + pending_.size(), value.integer).ptr - first;
  }

  int next() {
    if (pending_at_ < pending_size_) return static_cast<unsigned char>(pending_[pending_at_++]);
    if (rest_.empty()) return end;
    const char c = rest_.front();
    rest_.remove_prefix(1);
    if (c == '%' && form_ == Value::Form::percent_escaped) return static_cast<int>(hex(2).value_or('%'));
    if (c == '\\' && form_ == Value::Form::json_escaped && !rest_.empty()) return json_escape();
    return static_cast<unsigned char>(c);
  }

  bool skip(std::string_view text, bool ignore_case) {
    const auto fold = [&](int c) { return ignore_case && c >= 'A' && c <= 'Z' ? c | 0x20 : c; };
    for (const char c : text) {
      if (fold(next()) != fold(static_cast<unsigned char>(c))) return false;
    }
    return true;
  }

 private:
  std::optional<std::uint32_t> hex(std::size_t digits) {
    if (rest_.size() < digits) return std::nullopt;
    std::uint32_t number = 0;
    const char* const first = &rest_.front();
    const char* const last = first + digits;
    if (std::from_chars(first, last, number, 16).ptr != last) return std::nullopt;
    rest_.remove_prefix(digits);
    return number;
  }

  int json_escape() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    const std::size_t control = std::string_view("bfnrt").find(letter);
    if (control != std::string_view::npos) return "\b\f\n\r\t"[control];
    auto code = letter == 'u' ? hex(4) : std::nullopt;
    if (!code) return static_cast<unsigned char>(letter);
    if ((*code & 0xFC00) == 0xD800 && rest_.starts_with("\\u")) {
      const std::string_view before = rest_;
      rest_.remove_prefix(2);
      const auto low = hex(4);
      if (low && (*low & 0xFC00) == 0xDC00) {
        code = 0x10000 + ((*code & 0x3FF) << 10) + (*low & 0x3FF);
      } else {
        rest_ = before;
      }
    }
    return begin_utf8(*code);
  }

  int begin_utf8(std::uint32_t code) {
    if (code < 0x80) return static_cast<int>(code);
    pending_at_ = 0;
    pending_size_ = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    for (std::size_t i = pending_size_; i-- > 0; code >>= 6)
      pending_[i] = static_cast<char>(0x80 | (code & 0x3F));
    return static_cast<int>(((0xFF80U >> pending_size_) & 0xFF) | code);
  }

  std::string_view rest_;
  Value::Form form_;
  std::array<char, 20> pending_{};
  std::size_t pending_at_ = 0;
  std::size_t pending_size_ = 0;
};

}  // namespace

bool text_equals(const Value& value, std::string_view text, bool ignore_case) {
  if (value.is_verbatim() && !ignore_case) return value.raw == text;
  Decoder decoder(value);
  return decoder.skip(text, ignore_case) && decoder.next() == Decoder::end;
}

std::optional<std::string_view> text_in(const Value& value, std::span<char> buffer) {
  if (value.is_verbatim()) return value.raw;
  Decoder decoder(value);
  std::size_t size = 0;
  for (int c = decoder.next(); c != Decoder::end; c = decoder.next()) {
    if (size == buffer.size()) return std::nullopt;
    buffer[size++] = static_cast<char>(c);
  }
  return std::string_view(buffer.data(), size);
}

std::string text_of(const Value& value) {
  if (value.is_verbatim()) return std::string(value.raw);
  std::string text;
  Decoder decoder(value);
  for (int c = decoder.next(); c != Decoder::end; c = decoder.next()) text += static_cast<char>(c);
  return text;
}

}  // namespace freshgate::policy
