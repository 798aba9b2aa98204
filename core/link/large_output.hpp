// Stands in for a transport while a large packet goes out a piece at a time, so that a payload for many slow
// receivers is not copied for each. Whatever is sent meanwhile waits behind it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/model/payload.hpp"
#include "core/runtime/host.hpp"

namespace freshgate::core {

class LargeOutput final : public Transport {
 public:
  LargeOutput(Transport& inner, std::string head, Payload payload);
  LargeOutput(const LargeOutput&) = delete;
  LargeOutput& operator=(const LargeOutput&) = delete;

  // Passes on what the transport has room for. Returns whether that was all.
  bool pump() { return pass_on(false); }
  Transport& inner() const { return inner_; }

  std::string& output() override;
  bool congested() const override { return true; }
  std::uint64_t written() const override { return inner_.written() + unsent_ + behind_.size(); }
  bool acknowledged(std::uint64_t position) override {
    return position <= inner_.written() && inner_.acknowledged(position);
  }
  std::uint64_t progress() override { return inner_.progress(); }
  std::optional<Duration> resend_timeout() override { return std::nullopt; }
  void discard_on_crash() override { inner_.discard_on_crash(); }
  void pause(bool paused) override { inner_.pause(paused); }
  bool has_input() const override { return inner_.has_input(); }
  void shut_down() override { shuts_down_ = true; }
  void release(Ending ending) override { inner_.release(unsent_ == 0 ? ending : Ending::reset); }

 private:
  bool pass_on(bool everything);

  Transport& inner_;
  std::string head_;
  Payload payload_;
  std::size_t unsent_;  // of those two
  std::string behind_;
  bool shuts_down_ = false;
};

}  // namespace freshgate::core
