// Which of the broker's messages may come again although they were passed on. An acknowledgement can be lost
// with its connection, and only the answer to a later ping proves that it was not.
#pragma once

#include <cstdint>

#include "codec/types.hpp"

namespace freshgate::core {

// One bit stands for many packet ids, so it errs towards "yes".
class Repeats {
 public:
  bool may_have_passed(codec::PacketId id) const { return ((recent_ | pinged_) & bit(id)) != 0; }

  bool any() const { return (recent_ | pinged_) != 0; }

  std::uint64_t bits() const { return recent_ | pinged_; }
  void assume(std::uint64_t bits) { recent_ |= bits; }
  void note(codec::PacketId id) { recent_ |= bit(id); }

  // A ping has followed every acknowledgement so far.
  void on_ping() {
    pinged_ |= recent_;
    recent_ = 0;
  }
  // It has been answered, and the broker has nothing left to repeat.
  void on_caught_up() { pinged_ = 0; }

 private:
  static std::uint64_t bit(codec::PacketId id) { return std::uint64_t{1} << (id % 64U); }

  std::uint64_t recent_ = 0;
  std::uint64_t pinged_ = 0;
};

}  // namespace freshgate::core
