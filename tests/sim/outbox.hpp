// The QoS 1 and 2 messages that the model broker owes one session.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/sim/broker_options.hpp"
#include "tests/sim/wire.hpp"

namespace freshgate::sim {

struct Parcel {
  Letter letter;
  Time expires = far_future;
  PacketId id = 0;
  bool released = false;

  bool in_flight = false;   // on the present connection
  bool in_backlog = false;  // it was here when that began
};

class Outbox {
 public:
  using Send = std::function<void(const Parcel& parcel, bool dup)>;

  void add(Parcel parcel) { parcels_.push_back(std::move(parcel)); }
  void resume(Time now);
  // Sends what the window and the pace allow. Returns when the pace will allow more, if anything waits for
  // it.
  Time pump(Time now, const BrokerOptions& options, std::size_t window, const Send& send);
  // Both return whether the id is in use.
  bool release(PacketId id);
  bool finish(PacketId id);

  std::size_t size() const { return parcels_.size(); }
  // At the last pump.
  bool kept_back() const { return kept_back_; }

 private:
  PacketId draw_id(bool lowest);

  std::vector<Parcel> parcels_;
  PacketId last_id_ = 0;
  Time next_paced_{0};
  bool kept_back_ = false;
};

}  // namespace freshgate::sim
