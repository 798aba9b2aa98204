// Windows, pacing and resends.
#include "tests/sim/outbox.hpp"

#include <algorithm>

namespace freshgate::sim {

void Outbox::resume(Time now) {
  next_paced_ = now;
  for (Parcel& parcel : parcels_) {
    parcel.in_flight = false;
    parcel.in_backlog = true;
  }
}

Time Outbox::pump(Time now, const BrokerOptions& options, std::size_t window, const Send& send) {
  std::erase_if(parcels_, [&](const Parcel& parcel) {
    return !parcel.in_flight && parcel.expires <= now &&
           (parcel.id == 0 || options.expired == BrokerOptions::Expired::forgotten);
  });
  auto in_flight = static_cast<std::size_t>(std::ranges::count(parcels_, true, &Parcel::in_flight));
  Time again = far_future;
  kept_back_ = false;
  for (Parcel& parcel : parcels_) {
    if (parcel.in_flight) continue;
    const bool too_soon = parcel.in_backlog && now < next_paced_;
    if (too_soon) again = next_paced_;
    if (too_soon || in_flight >= window) {
      kept_back_ = true;
      continue;
    }
    if (parcel.in_backlog) next_paced_ = now + options.pace;
    parcel.in_flight = true;
    ++in_flight;
    const bool dup = parcel.id != 0;
    if (!dup) parcel.id = draw_id(options.reuses_ids);
    send(parcel, dup);
  }
  return again;
}

PacketId Outbox::draw_id(bool lowest) {
  if (lowest) last_id_ = 0;
  do {
    ++last_id_;
  } while (last_id_ == 0 || std::ranges::find(parcels_, last_id_, &Parcel::id) != parcels_.end());
  return last_id_;
}

bool Outbox::release(PacketId id) {
  const auto found = std::ranges::find(parcels_, id, &Parcel::id);
  if (found == parcels_.end()) return false;
  found->released = true;
  return true;
}

bool Outbox::finish(PacketId id) {
  return std::erase_if(parcels_, [id](const Parcel& parcel) { return parcel.id == id; }) > 0;
}

}  // namespace freshgate::sim
