// Acknowledges a sender's messages.
#include "core/session/inbox.hpp"

#include <algorithm>

#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

using codec::AckKind;
using codec::QoS;

constexpr std::size_t max_spare_receipts = 1024;
constexpr std::size_t max_searched = 64;
// Of a device's exchanges from earlier connections, which it may never finish.
constexpr std::size_t max_exchanges = 4 * std::size_t{receive_maximum};

}  // namespace

std::uint64_t packet_fingerprint(codec::PacketId id, std::string_view topic, std::string_view payload) {
  return fingerprint(id, {topic, payload});
}

void Inbox::restore(const Exchange& exchange) {
  exchanges_[exchange.packet_id] = {.fingerprint = exchange.fingerprint, .stored = true};
}

void Inbox::detach() {
  // A device may have lost its state and reused the id, so only a broker's word is taken for a repeat.
  if (direction_ == Direction::to_device) {
    std::vector<std::uint64_t> owed;
    for (const Receipt& receipt : receipts_) {
      if (receipt.fingerprint != 0) owed.push_back(receipt.fingerprint);
    }
    unanswered_.insert(unanswered_.end(), owed.rbegin(), owed.rend());
  }
  receipts_.clear();
  completions_.clear();
  index_.reset();
  for (auto& [id, open] : exchanges_) open.current = false;
  current_exchanges_ = unfinished_ = 0;
  sender_ = nullptr;
}

void Inbox::forget_all() {
  for (auto exchange = exchanges_.begin(); exchange != exchanges_.end();) exchange = close(exchange);
  unanswered_ = {};
}

void Inbox::forget_inherited() {
  for (auto exchange = exchanges_.begin(); exchange != exchanges_.end();) {
    exchange = exchange->second.current ? std::next(exchange) : close(exchange);
  }
  unanswered_ = {};
}

Inbox::Exchanges::iterator Inbox::close(Exchanges::iterator exchange) {
  if (exchange->second.current) --current_exchanges_;
  if (exchange->second.stored) {
    last_close_ = context_.journal.note(ExchangeChange{{session_, direction_, exchange->first}, false});
  }
  return exchanges_.erase(exchange);
}

void Inbox::close(codec::PacketId id) {
  if (const auto exchange = exchanges_.find(id); exchange != exchanges_.end()) close(exchange);
}

bool Inbox::is_owed(AckKind kind, codec::PacketId id) {
  if (!index_ && owed() > max_searched) {
    index_ = std::make_unique<decltype(index_)::element_type>();
    for (const Receipts* list : {&receipts_, &completions_}) {
      for (const Receipt& receipt : *list) index_->emplace(receipt.kind, receipt.packet_id);
    }
  }
  if (index_) return index_->contains({kind, id});
  return std::ranges::any_of(
      kind == AckKind::pubcomp ? completions_ : receipts_,
      [&](const Receipt& receipt) { return receipt.packet_id == id && receipt.kind == kind; });
}

void Inbox::acknowledge_again(AckKind kind, codec::PacketId id) {
  Receipt& receipt = append(receipts_, kind, id);
  receipt.ready = true;
  receipt.ticket = context_.journal.latest();
}

bool Inbox::absorb_repeat(const codec::Publish& publish) {
  const codec::PacketId id = publish.packet_id;
  if (publish.qos == QoS::at_least_once) {
    if (publish.dup && is_owed(AckKind::puback, id)) return true;  // an impatient sender
    if (unanswered_.empty()) return false;
    // After one repeat has passed, all must: the last word has to stay the last.
    const std::uint64_t copy = packet_fingerprint(id, publish.topic, publish.payload);
    // The broker leaves out those that have expired meanwhile.
    while (!unanswered_.empty() && !(publish.dup && unanswered_.back() == copy)) unanswered_.pop_back();
    if (unanswered_.empty()) return false;
    unanswered_.pop_back();
    acknowledge_again(AckKind::puback, id);
    receipts_.back().fingerprint = copy;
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
  if (!std::exchange(exchange->second.current, true)) {
    ++current_exchanges_;
    ++unfinished_;
  }
  acknowledge_again(AckKind::pubrec, id);
  return true;
}

Receipt& Inbox::owe(const codec::Publish& publish) {
  ++unfinished_;
  if (publish.qos == QoS::at_least_once) return append(receipts_, AckKind::puback, publish.packet_id);
  if (direction_ == Direction::from_device && exchanges_.size() - current_exchanges_ >= max_exchanges) {
    forget_inherited();
  }
  exchanges_[publish.packet_id] = {
      .fingerprint = packet_fingerprint(publish.packet_id, publish.topic, publish.payload), .current = true};
  ++current_exchanges_;
  return append(receipts_, AckKind::pubrec, publish.packet_id);
}

void Inbox::on_pubrel(codec::PacketId id) {
  if (!exchanges_.contains(id) && is_owed(AckKind::pubcomp, id)) return;  // an impatient sender
  close(id);
  Receipt& receipt = append(completions_, AckKind::pubcomp, id);
  receipt.ready = true;
  // The sender reuses the id after PUBCOMP, and must not be taken for repeating itself after a crash.
  receipt.ticket = last_close_;
}

void Inbox::note_stored(const Receipt& receipt) {
  if (receipt.kind != AckKind::pubrec) return;
  const auto exchange = exchanges_.find(receipt.packet_id);
  if (exchange == exchanges_.end()) return;
  exchange->second.stored = true;
  context_.journal.note(
      ExchangeChange{{session_, direction_, receipt.packet_id, exchange->second.fingerprint}, true});
}

Receipts::const_iterator Inbox::locate(const Receipt& receipt) const {
  return std::ranges::find_if(receipts_, [&](const Receipt& other) { return &other == &receipt; });
}

void Inbox::cancel(const Receipt& receipt) {
  if (receipt.kind == AckKind::pubrec) close(receipt.packet_id);
  recycle(receipts_, locate(receipt));
}

bool Inbox::settle(Receipt& receipt, Ticket ticket, codec::ReasonCode reason, std::string_view properties) {
  receipt.ready = true;
  receipt.ticket = ticket;
  if (!sender_->speaks_5()) return false;
  receipt.reason = reason;
  receipt.properties = properties;
  if (receipt.kind == AckKind::pubrec && is_failure(reason)) {
    close(receipt.packet_id);
    receipt.ticket = std::max(ticket, last_close_);
  }
  return true;
}

void Inbox::move_ahead(const Receipt& receipt) {
  const auto blocked = std::ranges::find_if(receipts_, [](const Receipt& other) { return !other.ready; });
  const auto moving = locate(receipt);
  if (blocked != receipts_.end() && blocked != moving) receipts_.splice(blocked, receipts_, moving);
}

Receipt& Inbox::append(Receipts& list, AckKind kind, codec::PacketId id) {
  Receipts& spare = context_.spare_receipts;
  if (index_) index_->emplace(kind, id);
  if (spare.empty()) spare.emplace_back();
  list.splice(list.end(), spare, spare.begin());
  return list.back() = {.kind = kind, .packet_id = id, .since = context_.now};
}

void Inbox::recycle(Receipts& list, Receipts::const_iterator receipt) {
  if (owed() == 1) index_.reset();
  if (index_) index_->erase(index_->find({receipt->kind, receipt->packet_id}));
  Receipts& spare = context_.spare_receipts;
  if (spare.size() < max_spare_receipts && receipt->properties.empty()) {
    spare.splice(spare.begin(), list, receipt);
  } else {
    list.erase(receipt);
  }
}

bool Inbox::flush_both() {
  const bool waits = flush_list(receipts_);
  return flush_list(completions_) || waits;
}

bool Inbox::flush_list(Receipts& list) {
  while (!list.empty() && list.front().ready) {
    const Receipt& receipt = list.front();
    if (!context_.journal.committed(receipt.ticket) && !(receipt.only_history && context_.disk_full)) {
      return true;
    }
    sender_->send(
        codec::Ack{receipt.kind, receipt.packet_id, receipt.reason, codec::Properties(receipt.properties)});
    if (unfinished_ > 0 && (receipt.kind != AckKind::pubrec || is_failure(receipt.reason))) --unfinished_;
    recycle(list, list.begin());
  }
  return false;
}

}  // namespace freshgate::core
