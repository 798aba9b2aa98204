// Packet ids and window slots.
#include "core/flow/inflight.hpp"

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

constexpr std::size_t max_withheld = 1024;

}  // namespace

void Inflight::attach(Connection& receiver, Instant now) {
  receiver_ = &receiver;
  attached_at_ = now;
}

void Inflight::resume(Connection* receiver, Instant attached_at, codec::PacketId last_id) {
  receiver_ = receiver;
  attached_at_ = attached_at;
  last_id_ = last_id;
}

void Inflight::detach() {
  receiver_ = nullptr;
  abandoned_ = {};
}

void Inflight::take_slot(Entry& entry) {
  entry.holds_slot = true;
  ++slots_used_;
}

void Inflight::free_slot(Entry& entry) {
  if (std::exchange(entry.holds_slot, false)) --slots_used_;
}

bool Inflight::out_of_slots(codec::QoS next) const {
  if (abandoned_.empty() || receiver_ == nullptr) return false;
  const bool any_withheld = std::ranges::find_first_of(abandoned_, withheld_) != abandoned_.end();
  return abandoned_.size() >= receiver_->window(any_withheld ? codec::QoS::exactly_once
                                                             : std::max(next, codec::QoS::at_least_once));
}

void Inflight::find_free_run(std::vector<codec::PacketId> used) {
  used.insert(used.end(), withheld_.begin(), withheld_.end());
  used.insert(used.end(), abandoned_.begin(), abandoned_.end());
  std::ranges::sort(used);
  while (std::ranges::binary_search(used, id_after(last_id_))) last_id_ = id_after(last_id_);
  const codec::PacketId first = id_after(last_id_);
  const auto limit = std::ranges::upper_bound(used, first);
  free_ids_ = static_cast<std::uint16_t>((limit == used.end() ? max_publish_id + 1 : *limit) - first);
}

// An id from before a restart can lie just ahead. Drawn again so soon, it could get the late answer to this
// one.
void Inflight::skip_past(codec::PacketId id) {
  if ((id + max_publish_id - last_id_) % max_publish_id >= max_publish_id / 2) return;
  last_id_ = id;
  forget_free_run();
}

bool Inflight::abandon(const Entry& entry) {
  if (entry.in_flight() && entry.holds_slot) {
    abandoned_.push_back(entry.progress.packet_id);
    skip_past(entry.progress.packet_id);
  }
  if (entry.qos != codec::QoS::exactly_once) return false;
  if (withheld_.size() >= max_withheld) {
    withheld_.erase(withheld_.begin());
    overflowed_ = true;
  }
  withheld_.push_back(entry.progress.packet_id);
  forget_free_run();
  return true;
}

void Inflight::check_invariants() const {
  require(withheld_.size() <= max_withheld, "withheld exchanges are bounded");
  if (receiver_ == nullptr)
    return require(slots_used_ == 0 && abandoned_.empty(), "only a receiver has slots");
  require(slots_used_ + abandoned_.size() <= receiver_->window(codec::QoS::at_least_once),
          "no more is in flight than the receiver's window");
}

}  // namespace freshgate::core
