// A flow at a site holds the messages of many devices. When it is full, each may still add one will, or it
// would stay "online". Those wills take no room from commands, and none from each other.
#pragma once

#include <cstdint>
#include <set>

#include "core/model/batch.hpp"
#include "core/runtime/fingerprint.hpp"
#include "core/runtime/settings.hpp"

namespace freshgate::core {

class ExtraWills {
 public:
  // The number of devices bounds them also over restarts, which forget who has had a turn.
  bool admits(const Message& will, const Usage& flow, const Limits& limits) const {
    return !senders_.contains(fingerprint(0, {will.sender})) && senders_.size() < limits.max_devices &&
           flow.messages < limits.queue_messages + limits.max_devices;
  }
  void add(const Message& will) {
    senders_.insert(fingerprint(0, {will.sender}));
    bytes_ += will.size();
  }
  // What the flow stores besides them.
  Usage rest_of(const Usage& flow) const {
    if (flow.messages <= senders_.size() || flow.bytes <= bytes_) return flow;
    return {flow.messages - senders_.size(), flow.bytes - bytes_};
  }

 private:
  std::set<std::uint64_t> senders_;
  std::uint64_t bytes_ = 0;
};

}  // namespace freshgate::core
