// Acknowledges a sender's messages.
#include "core/flow/inbound_acks.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/flow/fanout.hpp"
#include "core/runtime/fingerprint.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using codec::AckKind;
using codec::QoS;

constexpr std::size_t max_spare_acks = 1024;
constexpr std::size_t max_searched = 64;
// Mosquitto's is 20, and Azure's 16.
constexpr std::size_t nearly_a_window = 12;
// Of a device's exchanges from earlier connections, which it may never finish.
constexpr std::size_t max_exchanges = 4 * std::size_t{receive_maximum};

}  // namespace

std::uint64_t packet_fingerprint(codec::PacketId id, std::string_view topic, std::string_view payload) {
  return fingerprint(id, {topic, payload});
}

std::uint64_t repeat_fingerprint(codec::PacketId id, std::string_view topic, std::string_view payload) {
  return util::hash_words(util::hash_words(std::uint64_t{id} << 32U, topic), payload) | 1U;
}

void InboundAcks::restore(const Exchange& exchange) {
  exchanges_[exchange.packet_id] = {
      .fingerprint = exchange.fingerprint, .stored = true, .served = exchange.served};
}

void InboundAcks::detach() {
  if (traits_.sender_repeats_faithfully) {
    std::vector<std::uint64_t> owed;
    for (const OwedAck& ack : acks_) {
      if (ack.fingerprint != 0) owed.push_back(ack.fingerprint);
    }
    unanswered_.insert(unanswered_.end(), owed.rbegin(), owed.rend());
  }
  acks_.clear();
  completions_.clear();
  index_.reset();
  for (auto& [id, open] : exchanges_) {
    open.current = false;
    if (open.copies) open.copies->answer_with(nullptr);
  }
  current_exchanges_ = unfinished_ = 0;
  sender_ = nullptr;
}

void InboundAcks::forget_all() {
  for (auto exchange = exchanges_.begin(); exchange != exchanges_.end();) exchange = close(exchange);
  unanswered_ = {};
}

void InboundAcks::forget_inherited() {
  for (auto exchange = exchanges_.begin(); exchange != exchanges_.end();) {
    exchange = exchange->second.current ? std::next(exchange) : close(exchange);
  }
  unanswered_ = {};
}

InboundAcks::Exchanges::iterator InboundAcks::close(Exchanges::iterator exchange) {
  if (exchange->second.current) --current_exchanges_;
  if (exchange->second.stored) {
    last_close_ =
        services_.writes.note(ExchangeChange{{session_, traits_.direction, exchange->first}, false});
  }
  return exchanges_.erase(exchange);
}

void InboundAcks::close(codec::PacketId id) {
  if (const auto exchange = exchanges_.find(id); exchange != exchanges_.end()) close(exchange);
}

bool InboundAcks::is_owed(AckKind kind, codec::PacketId id) {
  if (!index_ && owed() > max_searched) {
    index_ = std::make_unique<decltype(index_)::element_type>();
    for (const OwedAcks* list : {&acks_, &completions_}) {
      for (const OwedAck& ack : *list) index_->emplace(ack.kind, ack.packet_id);
    }
  }
  if (index_) return index_->contains({kind, id});
  return std::ranges::any_of(kind == AckKind::pubcomp ? completions_ : acks_,
                             [&](const OwedAck& ack) { return ack.packet_id == id && ack.kind == kind; });
}

void InboundAcks::acknowledge_again(AckKind kind, codec::PacketId id) {
  OwedAck& ack = append(acks_, kind, id);
  ack.ready = true;
  ack.ticket = services_.writes.latest();
}

bool InboundAcks::absorb_repeat(const codec::Publish& publish) {
  const codec::PacketId id = publish.packet_id;
  if (publish.qos == QoS::at_least_once) {
    if (publish.dup && is_owed(AckKind::puback, id)) return true;  // an impatient sender
    if (unanswered_.empty()) return false;
    // After one repeat has passed, all must: the last word has to stay the last.
    const std::uint64_t copy = repeat_fingerprint(id, publish.topic, publish.payload);
    // The broker leaves out those that have expired meanwhile.
    while (!unanswered_.empty() && !(publish.dup && unanswered_.back() == copy)) unanswered_.pop_back();
    if (unanswered_.empty()) return false;
    unanswered_.pop_back();
    acknowledge_again(AckKind::puback, id);
    acks_.back().fingerprint = copy;
    ++unfinished_;
    return true;
  }
  const auto exchange = exchanges_.find(id);
  if (exchange == exchanges_.end()) return false;
  if (is_owed(AckKind::pubrec, id)) return true;
  // DUP proves nothing either way: some brokers never set it, and a first copy can be lost.
  if (exchange->second.fingerprint != packet_fingerprint(id, publish.topic, publish.payload)) {
    close(exchange);
    return false;
  }
  // A crash came before all of its copies were stored, so it is routed to the rest.
  if (!exchange->second.current && !exchange->second.served.empty()) return false;
  if (!std::exchange(exchange->second.current, true)) {
    ++current_exchanges_;
    ++unfinished_;
  }
  if (const std::shared_ptr<Fanout>& copies = exchange->second.copies) {
    copies->answer_with(&append(acks_, AckKind::pubrec, id));
  } else {
    acknowledge_again(AckKind::pubrec, id);
  }
  return true;
}

OwedAck& InboundAcks::owe(const codec::Publish& publish) {
  ++unfinished_;
  if (publish.qos == QoS::at_least_once) return append(acks_, AckKind::puback, publish.packet_id);
  if (!traits_.sender_repeats_faithfully && exchanges_.size() - current_exchanges_ >= max_exchanges) {
    forget_inherited();
  }
  Open& open = exchanges_[publish.packet_id];
  open.fingerprint = packet_fingerprint(publish.packet_id, publish.topic, publish.payload);
  open.current = true;
  ++current_exchanges_;
  return append(acks_, AckKind::pubrec, publish.packet_id);
}

OwedAck& InboundAcks::owe(const std::shared_ptr<Fanout>& original) {
  original->add_copy();
  OwedAck& ack = append(acks_, AckKind::puback, 0);
  ack.original = original;
  return ack;
}

void InboundAcks::on_pubrel(codec::PacketId id) {
  const auto exchange = exchanges_.find(id);
  if (exchange == exchanges_.end() && is_owed(AckKind::pubcomp, id)) return;  // an impatient sender
  // One from an earlier connection takes a place in its sender's window too.
  if (exchange == exchanges_.end() || !exchange->second.current) ++unfinished_;
  close(id);
  OwedAck& ack = append(completions_, AckKind::pubcomp, id);
  ack.ready = true;
  // The sender reuses the id after PUBCOMP, and must not be taken for repeating itself after a crash.
  ack.ticket = last_close_;
}

Ticket InboundAcks::note_stored(const OwedAck& ack) {
  if (ack.kind != AckKind::pubrec) return 0;
  const auto exchange = exchanges_.find(ack.packet_id);
  if (exchange == exchanges_.end()) return 0;
  exchange->second.stored = true;
  return services_.writes.note(
      ExchangeChange{{session_, traits_.direction, ack.packet_id, exchange->second.fingerprint}, true});
}

std::shared_ptr<Fanout> InboundAcks::fan_out(OwedAck& ack, SessionHandle& sender, codec::ReasonCode reason) {
  const auto exchange = ack.kind == AckKind::pubrec ? exchanges_.find(ack.packet_id) : exchanges_.end();
  Open* open = exchange == exchanges_.end() ? nullptr : &exchange->second;
  const bool is_stored = open != nullptr && !services_.quota.disk_full();
  ack.copies =
      std::make_shared<Fanout>(*this, ack, sender, reason, is_stored ? services_.writes.save_meta() : 0,
                               open != nullptr ? std::exchange(open->served, {}) : std::vector<SessionId>());
  if (is_stored) services_.copying.emplace_back(open->copies = ack.copies);
  return ack.copies;
}

Ticket InboundAcks::note_copied(codec::PacketId id, const Fanout& fanout,
                                const std::vector<SessionId>& served) {
  const auto exchange = exchanges_.find(id);
  if (exchange == exchanges_.end() || exchange->second.copies.get() != &fanout) return 0;
  Open& open = exchange->second;
  open.stored = true;
  if (served.empty()) open.copies.reset();
  return services_.writes.note(
      ExchangeChange{{session_, traits_.direction, id, open.fingerprint, served}, true});
}

OwedAcks::const_iterator InboundAcks::locate(const OwedAck& ack) const {
  return std::ranges::find_if(acks_, [&](const OwedAck& other) { return &other == &ack; });
}

void InboundAcks::cancel(const OwedAck& ack) {
  if (const auto original = ack.original.lock()) original->on_copy_settled(ack, session_);
  if (ack.kind == AckKind::pubrec) close(ack.packet_id);
  recycle(acks_, locate(ack));
}

bool InboundAcks::settle(OwedAck& ack, Ticket ticket, codec::ReasonCode reason, std::string_view properties) {
  ack.ready = true;
  ack.ticket = ticket;
  if (traits_.holds_copies()) {
    ack.reason = reason;
    if (const auto original = std::exchange(ack.original, {}).lock())
      original->on_copy_settled(ack, session_);
    return false;
  }
  if (!sender_->speaks_5()) return false;
  ack.reason = reason;
  ack.properties = properties;
  if (ack.kind == AckKind::pubrec && is_failure(reason)) {
    close(ack.packet_id);
    ack.ticket = std::max(ticket, last_close_);
  }
  return true;
}

void InboundAcks::move_ahead(const OwedAck& ack) {
  const auto blocked = std::ranges::find_if(acks_, [](const OwedAck& other) { return !other.ready; });
  const auto moving = locate(ack);
  if (blocked != acks_.end() && blocked != moving) acks_.splice(blocked, acks_, moving);
}

void InboundAcks::move_behind(const OwedAck& ack) {
  acks_.splice(acks_.end(), acks_, locate(ack));
}

OwedAck& InboundAcks::append(OwedAcks& list, AckKind kind, codec::PacketId id) {
  OwedAcks& spare = services_.spare_acks;
  if (index_) index_->emplace(kind, id);
  if (spare.empty()) spare.emplace_back();
  list.splice(list.end(), spare, spare.begin());
  return list.back() = {.kind = kind, .packet_id = id, .since = services_.clock.now()};
}

void InboundAcks::recycle(OwedAcks& list, OwedAcks::const_iterator ack) {
  if (owed() == 1) index_.reset();
  if (index_) index_->erase(index_->find({ack->kind, ack->packet_id}));
  OwedAcks& spare = services_.spare_acks;
  if (spare.size() < max_spare_acks && ack->properties.empty()) {
    spare.splice(spare.begin(), list, ack);
  } else {
    list.erase(ack);
  }
}

bool InboundAcks::flush_both() {
  const bool waits = flush_list(acks_);
  if (waits && owed() >= nearly_a_window) services_.writes.press();
  return flush_list(completions_) || waits;
}

bool InboundAcks::may_send(const OwedAck& ack) const {
  return ack.ready &&
         (services_.writes.committed(ack.ticket) || (ack.only_history && services_.quota.disk_stuck()));
}

bool InboundAcks::flush_list(OwedAcks& list) {
  bool waits = false;
  // Its sender would repeat only the earlier message on such a topic, and so undo the later one.
  std::set<std::uint32_t> passed_topics;
  const auto pass = [&](const OwedAck& ack) {
    if (ack.routed_topic != 0) passed_topics.insert(ack.routed_topic);
  };
  for (auto position = list.begin(); position != list.end();) {
    const auto ack = position++;
    if (!may_send(*ack)) {
      waits = waits || ack->ready;
      // On a full disk, what has passed a message that needs the disk must not use up its sender's window.
      if (!services_.quota.disk_full() || (ack->ready && ack->kind != AckKind::pubrec)) break;
      pass(*ack);
      continue;
    }
    if (traits_.holds_copies()) {
      recycle(list, ack);
      continue;
    }
    if (ack != list.begin() && (ack->kind != AckKind::puback || ack->fingerprint != 0 ||
                                passed_topics.contains(ack->routed_topic))) {
      pass(*ack);
      continue;
    }
    sender_->send(codec::Ack{ack->kind, ack->packet_id, ack->reason, codec::Properties(ack->properties)});
    if (unfinished_ > 0 && (ack->kind != AckKind::pubrec || is_failure(ack->reason))) --unfinished_;
    recycle(list, ack);
  }
  return waits;
}

void InboundAcks::check_invariants() const {
  require(sender_ != nullptr || owed() == 0 || traits_.holds_copies(),
          "nothing is owed to a sender that has gone");
  require(!index_ || index_->size() == owed(), "the index lists every owed acknowledgement");
  const auto current =
      std::ranges::count_if(exchanges_, [](const auto& open) { return open.second.current; });
  require(std::cmp_equal(current, current_exchanges_), "the exchanges of this connection are counted");
}

}  // namespace freshgate::core
