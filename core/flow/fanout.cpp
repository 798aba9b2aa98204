// Counts a message's copies, and writes its QoS 2 exchange as far as they have come.
#include "core/flow/fanout.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace freshgate::core {

Fanout::Fanout(InboundAcks& acks, OwedAck& ack, SessionHandle& sender, codec::ReasonCode reason,
               Ticket exchange, std::vector<SessionId> served)
    : acks_(acks),
      ack_(&ack),
      sender_(sender),
      ticket_(exchange),
      exchange_(exchange),
      served_(std::move(served)),
      served_earlier_(served_.size()),
      served_on_disk_(served_.size()),
      with_room_(served_.empty() ? 0 : 1),
      packet_id_(ack.packet_id),
      reason_(reason),
      exactly_once_(ack.kind == codec::AckKind::pubrec) {
  std::ranges::sort(served_);
}

bool Fanout::has_served(SessionId receiver) const {
  return std::ranges::binary_search(std::span(served_).first(served_earlier_), receiver);
}

void Fanout::await(Ticket ticket, bool only_history) {
  ticket_ = std::max(ticket_, ticket);
  if (ticket != 0 && !only_history) only_history_ = false;
}

void Fanout::note_served(SessionId receiver) {
  if (exchange_ != 0) served_.push_back(receiver);
}

void Fanout::on_copy_settled(const OwedAck& copy, SessionId receiver) {
  await(copy.ticket, copy.only_history);
  note_served(receiver);
  if (copy.reason == codec::ReasonCode::quota_exceeded && --with_room_ == 0) reason_ = copy.reason;
  close();
}

void Fanout::close() {
  if (--open_ > 0) return;
  // In the commit of the last copy. Any earlier, and a crash could lose that.
  if (exchange_ != 0) await(acks_.note_copied(packet_id_, *this, {}), true);
  if (ack_ == nullptr) return;
  ack_->only_history = only_history_;
  acks_.settle(*ack_, ticket_, acks_.takes_refusals() ? reason_ : codec::ReasonCode::success);
  sender_.touch();
}

void Fanout::write_unfinished(FlowServices& services) {
  std::erase_if(services.copying, [](const std::weak_ptr<Fanout>& watched) {
    const std::shared_ptr<Fanout> fanout = watched.lock();
    return !fanout || fanout->open_ == 0;
  });
  for (const std::weak_ptr<Fanout>& watched : services.copying) {
    Fanout& fanout = *watched.lock();
    if (std::exchange(fanout.served_on_disk_, fanout.served_.size()) != fanout.served_.size())
      fanout.acks_.note_copied(fanout.packet_id_, fanout, fanout.served_);
  }
}

}  // namespace freshgate::core
