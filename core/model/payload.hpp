// A message's payload. Copies of a large one share its bytes, also between threads, since they never change.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace freshgate::core {

using SharedBytes = std::shared_ptr<const std::string>;

class Payload {
 public:
  static constexpr std::size_t large = 64U << 10U;

  Payload() = default;
  Payload(const char* text) : own_(text) {}
  Payload(std::string bytes) {
    if (bytes.size() < large) {
      own_ = std::move(bytes);
    } else {
      shared_ = std::make_shared<const std::string>(std::move(bytes));
    }
  }
  explicit Payload(SharedBytes bytes) : shared_(std::move(bytes)) {}

  // Keeps the capacity that it has.
  void assign(std::string_view bytes) {
    if (bytes.size() >= large) {
      *this = std::string(bytes);
      return;
    }
    shared_.reset();
    own_.assign(bytes);
  }

  const std::string& bytes() const { return shared_ ? *shared_ : own_; }
  operator const std::string&() const { return bytes(); }
  operator std::string_view() const { return bytes(); }
  std::size_t size() const { return bytes().size(); }
  bool empty() const { return bytes().empty(); }
  std::string substr(std::size_t start, std::size_t count) const { return bytes().substr(start, count); }
  bool operator==(const Payload& other) const { return bytes() == other.bytes(); }

  // Null unless it is large.
  const SharedBytes& shared() const { return shared_; }
  std::size_t unshared_size() const { return own_.size(); }
  std::size_t capacity() const { return own_.capacity(); }

 private:
  std::string own_;
  SharedBytes shared_;
};

}  // namespace freshgate::core
