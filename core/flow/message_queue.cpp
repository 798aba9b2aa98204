// The books of a flow: each entry's list, memory, row and acknowledgement change together, and only here.
#include "core/flow/message_queue.hpp"

#include <array>

#include "core/flow/fanout.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using Kind = Outcome::Kind;

constexpr std::size_t max_spare_entries = 1024;
constexpr std::size_t max_spare_capacity = 1024;
// They pile up only while the disk does not answer.
constexpr std::size_t max_voids = 16;

std::size_t footprint(const Entry& entry) {
  return static_cast<std::size_t>(entry.size()) + sizeof(Entry);
}

std::size_t unshared_footprint(const Entry& entry) {
  return footprint(entry) - entry.payload.size() + entry.payload.unshared_size();
}

// In a site's spool, receipts and responses may use half of the tenth that is kept for commands.
bool fits_half_the_reserve(const FlowServices& services, const Usage& flow, std::uint64_t size) {
  const Limits& limits = services.settings.limits;
  const Usage with_the_rest{flow.messages + limits.queue_messages / 20, flow.bytes + limits.queue_size / 20};
  return services.quota.has_room(with_the_rest, size, Quota::Claim::command) &&
         services.quota.has_room(Usage{}, size + limits.store_size / 20, Quota::Claim::command);
}

void note_fingerprint(OwedAck& ack, const Entry& entry) {
  if (ack.kind == codec::AckKind::puback)
    ack.fingerprint = repeat_fingerprint(ack.packet_id, entry.topic, entry.payload);
}

// "Dropped" would invite a second "open" for a command that its device may have run.
void admit_doubt(const Entry& entry, Outcome& outcome) {
  const DropReason reason = outcome.reason;
  const bool is_answer = reason == DropReason::upstream_refused || reason == DropReason::duplicate;
  // A spool's messages then go on in another, and take their doubt along.
  const bool moves = reason == DropReason::identity_changed && entry.key.direction == Direction::from_device;
  if (!entry.is_command() || is_answer || moves || reason == DropReason::unconfirmed) return;
  outcome.detail = "it may have been received, but was never confirmed; " + std::string(name_of(reason)) +
                   ": " + outcome.detail;
  outcome.reason = DropReason::unconfirmed;
}

}  // namespace

MessageQueue::MessageQueue(FlowServices& services, const FlowTraits& traits, SessionHandle& session,
                           CommandIds& ids, OutcomeSink& sink, const FlowRecord& record)
    : services_(services),
      traits_(traits),
      session_(session),
      ids_(ids),
      sink_(sink),
      acks_(services, traits, session.id()),
      inflight_(record),
      voids_(record.earlier_voids) {
  if (record.void_before != 0) voids_.push_back({record.void_before, record.void_reason});
}

void MessageQueue::write_to(FlowRecord& record) const {
  record.void_before = voided().before;
  record.void_reason = voided().reason;
  if (!voids_.empty()) record.earlier_voids.assign(voids_.begin(), std::prev(voids_.end()));
  inflight_.write_to(record);
}

Entries& MessageQueue::list_of(Phase phase) {
  switch (phase) {
    case Phase::under_review:
      return services_.under_review;
    case Phase::arriving:
      return arriving_;
    case Phase::queued:
      return queued_;
    case Phase::awaiting_commit:
      return awaiting_commit_;
    case Phase::in_socket:
      return in_socket_;
    default:
      return in_flight_;
  }
}

Position MessageQueue::new_entry(Phase phase) {
  Entries& spare = services_.spare_entries;
  if (spare.empty()) spare.emplace_back();
  const auto entry = spare.begin();
  entry->phase = phase;
  list_of(phase).splice(list_of(phase).end(), spare, entry);
  return entry;
}

void MessageQueue::count_in(Entry& entry) {
  if (entry.payload.shared()) {
    services_.quota.payloads().share(entry.payload);
    ++large_payloads_;
  }
  (entry.owned() ? owned_bytes_ : relayed_bytes_) += footprint(entry);
  services_.quota.add_memory(unshared_footprint(entry));
}

Position MessageQueue::add(const codec::Publish& publish) {
  const auto entry = new_entry(Phase::arriving);
  entry->number = services_.writes.draw_sequence();
  entry->key = {session_.id(), traits_.direction, entry->number};
  entry->topic.assign(publish.topic);
  if (publish.payload.size() < Payload::large) {
    entry->payload.assign(publish.payload);
  } else {
    entry->payload = services_.quota.payloads().share(publish.payload);
  }
  entry->properties.assign(publish.properties.bytes());
  entry->qos = publish.qos;
  entry->retain = publish.retain;
  services_.clock.stamp_arrival(*entry);
  if (publish.qos != codec::QoS::at_most_once) entry->ack = &acks_.owe(publish);
  count_in(*entry);
  ++services_.counters.received[index_of(traits_.direction)];
  return entry;
}

Position MessageQueue::add(Message message) {
  const auto entry = new_entry(Phase::arriving);
  static_cast<Message&>(*entry) = std::move(message);
  entry->number = services_.writes.draw_sequence();
  entry->key = {session_.id(), traits_.direction, entry->number};
  count_in(*entry);
  return entry;
}

Position MessageQueue::add(const Message& original, const Copy& copy) {
  const auto entry = new_entry(Phase::arriving);
  static_cast<Message&>(*entry) = original;
  entry->number = services_.writes.draw_sequence();
  entry->key = {session_.id(), traits_.direction, entry->number};
  entry->properties.append(copy.more_properties);
  entry->qos = copy.qos;
  entry->retain = copy.retain;
  entry->urgent = copy.urgent;
  entry->sender.assign(copy.sender);
  entry->remote_topic.assign(copy.remote_topic);
  entry->progress = {.observed = original.progress.observed};
  count_in(*entry);
  return entry;
}

void MessageQueue::take_over(Message message) {
  message.key = {session_.id(), traits_.direction, services_.writes.draw_sequence()};
  message.progress.packet_id = 0;
  message.progress.due = std::min(message.deadline, message.arrived + session_.upstream().spool_for);
  ++only_on_disk_;
  ++usage_.messages;
  usage_.bytes += message.size();
  services_.quota.add_stored(message.size());
  evictable_ = Evictable::events;
  if (message.progress.ahead) overtaking_.on_stored(message.topic);
  last_put_ = services_.writes.put(std::move(message));
  renumber_arriving();
  session_.note_stored(last_put_);
  session_.touch();
}

Position MessageQueue::load(Message& message, Phase phase) {
  const auto entry = new_entry(phase);
  static_cast<Message&>(*entry) = std::move(message);
  if (entry->number == 0) entry->number = entry->key.sequence;
  entry->custody = Custody::owned;
  entry->written = entry->progress.stage != Stage::fresh;
  count_in(*entry);
  --only_on_disk_;
  return entry;
}

void MessageQueue::move(Position entry, Phase phase) {
  Entries& from = list_of(entry->phase);
  Entries& to = list_of(phase);
  if (entry->phase == Phase::release_due) --releases_due_;
  if (phase == Phase::release_due) ++releases_due_;
  entry->phase = phase;
  if (&from != &to) to.splice(to.end(), from, entry);
}

void MessageQueue::put_ahead(Position entry) {
  // What has been written before is sent again first, unless it is a later one on this topic.
  const auto stays = [&](const Entry& other) {
    if (other.topic == entry->topic && other.key.sequence > entry->key.sequence) return false;
    return other.written || (other.progress.ahead && !entry->written);
  };
  auto place = queued_.begin();
  while (place != entry && stays(*place)) ++place;
  entry->progress.ahead = true;
  for (auto next = place; next != entry;) {
    const auto earlier = next++;
    if (earlier->topic != entry->topic || earlier->key.sequence > entry->key.sequence) continue;
    earlier->progress.ahead = true;
    if (earlier == place) {
      ++place;
    } else {
      queued_.splice(place, queued_, earlier);
    }
  }
  if (place != entry) queued_.splice(place, queued_, entry);
}

void MessageQueue::rewind() {
  for (Entries* list : {&awaiting_commit_, &in_flight_}) {
    for (Entry& entry : *list) {
      inflight_.free_slot(entry);
      entry.phase = Phase::queued;
      entry.passed_over = entry.outdated = false;
    }
    queued_.splice(queued_.begin(), *list);
  }
  releases_due_ = 0;
}

void MessageQueue::readmit(const std::vector<Position>& entries) {
  if (entries.empty()) return;
  const auto first_new = arriving_.begin();
  for (const auto entry : entries) {
    entry->phase = Phase::arriving;
    arriving_.splice(first_new, queued_, entry);
  }
  renumber_arriving();
}

void MessageQueue::renumber_arriving() {
  for (Entry& entry : arriving_) entry.key.sequence = services_.writes.draw_sequence();
}

bool MessageQueue::is_will_among_others(const Entry& entry) const {
  return entry.origin == Origin::will && traits_.holds_copies();
}

Quota::Claim MessageQueue::claim_of(const Entry& entry) const {
  if (entry.origin == Origin::will && !is_will_among_others(entry)) return Quota::Claim::will;
  return entry.is_command() || entry.replacing == Replacing::yes ? Quota::Claim::command
                                                                 : Quota::Claim::ordinary;
}

bool MessageQueue::has_room(const Entry& entry) const {
  const Quota& quota = services_.quota;
  const Quota::Claim claim = claim_of(entry);
  const Usage used = charged();
  const Usage besides_wills = extra_wills_ ? extra_wills_->rest_of(used) : used;
  const auto fits_as_extra_will = [&] {
    static const ExtraWills none;
    return (extra_wills_ ? *extra_wills_ : none).admits(entry, used, services_.settings.limits) &&
           quota.has_room({}, entry.size(), Quota::Claim::will);
  };
  const bool within_quota =
      quota.has_room(claim == Quota::Claim::ordinary ? used : besides_wills, entry.size(), claim) ||
      (entry.urgent && fits_half_the_reserve(services_, besides_wills, entry.size())) ||
      (is_will_among_others(entry) && fits_as_extra_will());
  return within_quota && quota.disk_room_for(entry.size(), now()) == Quota::DiskRoom::enough;
}

// Once there is room again, a device can have said "online" again, and so needs another will.
void MessageQueue::note_extra_will(const Entry& entry) {
  if (!extra_wills_ && !is_will_among_others(entry)) return;
  if (services_.quota.has_room(charged(), entry.size(), Quota::Claim::ordinary)) return extra_wills_.reset();
  if (!is_will_among_others(entry)) return;
  if (!extra_wills_) extra_wills_ = std::make_unique<ExtraWills>();
  extra_wills_->add(entry);
}

bool MessageQueue::overflows() const {
  return lacked_bytes_ != 0 && usage_.messages > 0 && !services_.quota.disk_full() &&
         !services_.quota.has_room(charged(), lacked_bytes_, Quota::Claim::ordinary);
}

bool MessageQueue::could_have_room(const Entry& entry) const {
  return services_.quota.could_have_room(charged(), entry.is_command() ? 0 : command_bytes_, entry.size(),
                                         claim_of(entry));
}

void MessageQueue::charge(const Entry& entry) {
  if (entry.overdraws) {
    ++overdrawn_.messages;
    overdrawn_.bytes += entry.size();
    services_.quota.add_overdrawn(entry.size());
  } else {
    note_extra_will(entry);
    if (entry.is_command()) command_bytes_ += entry.size();
    services_.quota.add_stored(entry.size());
  }
  ++usage_.messages;
  usage_.bytes += entry.size();
}

void MessageQueue::discharge(const Entry& entry) {
  --usage_.messages;
  usage_.bytes -= entry.size();
  if (entry.overdraws) {
    --overdrawn_.messages;
    overdrawn_.bytes -= entry.size();
    services_.quota.remove_overdrawn(entry.size());
  } else {
    if (entry.is_command()) command_bytes_ -= std::min(command_bytes_, entry.size());
    command_bytes_ = std::min(command_bytes_, charged().bytes);
    services_.quota.remove_stored(entry.size());
  }
}

void MessageQueue::end_overdraft(Entry& entry) {
  discharge(entry);
  entry.overdraws = false;
  charge(entry);
}

// It is marked as sent, but cannot be written before that is committed.
bool MessageQueue::is_behind_the_open_batch(const Entry& entry) const {
  if (entry.phase != Phase::awaiting_commit || entry.written || entry.progress.packet_id == 0) return false;
  const auto first = std::ranges::find_if(awaiting_commit_, [&](const Entry& other) {
    return &other == &entry || services_.writes.is_open(other.ticket);
  });
  return &*first != &entry;
}

void MessageQueue::store(Entry& entry, bool stays_in_memory) {
  if (entry.matched != nullptr) entry.rule = entry.matched->name;
  entry.progress.replaceable = entry.queued_as(policy::QueueMode::latest);
  entry.progress.ahead = entry.progress.ahead || entry.overtakes();
  entry.progress.due = due(entry);
  if (!traits_.receiver_is_a_subscriber) {
    entry.progress.due = std::min(entry.progress.due, entry.arrived + session_.upstream().spool_for);
  }
  entry.custody = Custody::stored_unacked;
  report(entry, Milestone::storing);
  last_put_ = services_.writes.put(static_cast<const Message&>(entry));
  if (is_behind_the_open_batch(entry)) entry.ticket = services_.writes.update_before_sending(entry);
  if (entry.ack != nullptr) acks_.note_stored(*entry.ack);
  ids_.renew(entry);
  if (entry.copy_fingerprint != 0) ids_.remember_copy(entry.copy_fingerprint, entry);
  if (usage_.messages == 0) lacked_bytes_ = 0;
  charge(entry);
  ++services_.counters.stored[index_of(traits_.direction)];
  if (stays_in_memory) {
    cursor_ = std::max(cursor_, entry.key.sequence);
  } else {
    evictable_ = std::min(evictable_, entry.is_command() ? Evictable::only_commands : Evictable::events);
    if (entry.progress.ahead) overtaking_.on_stored(entry.topic);
  }
  session_.note_stored(last_put_);
}

void MessageQueue::own(Entry& entry) {
  if (OwedAck* ack = std::exchange(entry.ack, nullptr)) {
    if (traits_.sender_repeats_faithfully) note_fingerprint(*ack, entry);
    if (ack->fingerprint != 0 && services_.writes.is_open(last_put_))
      services_.writes.note(Unacknowledged{session_.id(), ack->fingerprint});
    acks_.settle(*ack, last_put_);
  }
  if (std::exchange(entry.custody, Custody::owned) == Custody::owned) return;
  relayed_bytes_ -= footprint(entry);
  owned_bytes_ += footprint(entry);
  look_again_by(due(entry));
  save_due(entry);
  if (!entry.written) report(entry, Milestone::waiting);
}

void MessageQueue::save_progress(Entry& entry) {
  entry.progress.due = due(entry);
  services_.writes.update(entry);
}

void MessageQueue::save_due(Entry& entry) {
  if (entry.stored() && entry.progress.due != due(entry)) save_progress(entry);
}

Instant MessageQueue::due(const Entry& entry) const {
  // MQTT demands that an exchange once begun is finished. Only commands break that rule.
  const Instant deadline = entry.written && !entry.guarded() ? never : entry.deadline;
  if (traits_.receiver_is_a_subscriber || !entry.owned()) return deadline;
  return std::min(deadline, entry.arrived + session_.upstream().spool_for);
}

void MessageQueue::unload(Position entry) {
  ++only_on_disk_;
  release_memory(entry);
}

void MessageQueue::observe(Entry& entry, DropReason reason, std::string detail) {
  if (std::exchange(entry.progress.observed, true)) return;
  if (detail.empty()) {
    detail = "it would have had " + seconds_text(entry.observed_deadline - entry.arrived) +
             " to live on arrival, and waited " + seconds_text(now() - entry.arrived);
  }
  sink_.on_observed(entry, {Kind::dropped, reason, std::move(detail)});
  if (entry.stored()) services_.writes.update(entry);
}

Ticket MessageQueue::finish(Position entry, Outcome outcome) {
  if (outcome.kind == Kind::dropped) {
    if (outcome.reason == DropReason::queue_full) lacked_bytes_ = static_cast<std::uint32_t>(entry->size());
    const bool may_have_run = entry->written || entry->maybe_run;
    if (may_have_run) admit_doubt(*entry, outcome);
    // The sender may try again with an id that its receiver never got.
    if (!may_have_run) ids_.forget(entry->id_fingerprints, entry->stored());
    if (entry->written && entry->progress.packet_id != 0 && inflight_.abandon(*entry)) session_.save();
  } else if (outcome.kind == Kind::returned || outcome.kind == Kind::discarded) {
    give_back(*entry);
  }
  const Ticket ticket = sink_.on_outcome(*entry, outcome);
  if (entry->ack != nullptr && outcome.kind == Kind::dropped) {
    answer_drop(*entry, outcome.reason, ticket);
  } else if (entry->ack != nullptr) {
    acks_.settle(*entry->ack, entry->ticket);
  }
  remove(entry, outcome.kind == Kind::dropped);
  return ticket;
}

void MessageQueue::pass_on(Position entry) {
  if (entry->progress.journaled) report(*entry, Milestone::routed);
  if (entry->ack != nullptr) acks_.settle(*entry->ack, 0);
  remove(entry, false);
}

void MessageQueue::remove(Position entry, bool dropped) {
  if (entry->stored()) erase_row(entry, dropped);
  release_memory(entry);
}

void MessageQueue::erase_row(Position entry, bool dropped) {
  const Ticket ticket = services_.writes.erase(entry->key);
  overtaking_.note_erased(entry->key.sequence, ticket);
  discharge(*entry);
  if (!dropped || services_.quota.disk_stuck()) return;
  last_drop_ = ticket;
  if (entry->phase == Phase::awaiting_commit && std::next(entry) != awaiting_commit_.end())
    std::next(entry)->ticket = ticket;
}

void MessageQueue::give_back(Entry& entry) {
  if (entry.ack != nullptr) acks_.cancel(*std::exchange(entry.ack, nullptr));
  ids_.forget(entry.id_fingerprints, false);
  if (entry.in_flight() && entry.written && inflight_.abandon(entry)) session_.save();
}

void MessageQueue::answer_drop(const Entry& entry, DropReason reason, Ticket ticket) {
  OwedAck& ack = *entry.ack;
  ack.only_history = !entry.stored();
  if (traits_.sender_repeats_faithfully) note_fingerprint(ack, entry);
  // A refusal ends a QoS 2 exchange. Were it lost, the sender's repeat would be forwarded as a new message.
  if (!traits_.sender_takes_refusals || (entry.written && entry.qos == codec::QoS::exactly_once)) {
    acks_.settle(ack, ticket);
    return;
  }
  std::string properties;
  codec::PropertyWriter(properties)
      .add(codec::PropertyId::reason_string, "dropped by freshgate: " + std::string(name_of(reason)));
  const codec::ReasonCode code = reason == DropReason::queue_full ? codec::ReasonCode::quota_exceeded
                                 : reason == DropReason::not_authorized
                                     ? codec::ReasonCode::not_authorized
                                     : codec::ReasonCode::implementation_specific_error;
  acks_.settle(ack, ticket, code, properties);
}

void MessageQueue::release_memory(Position entry) {
  (entry->owned() ? owned_bytes_ : relayed_bytes_) -= footprint(*entry);
  services_.quota.remove_memory(unshared_footprint(*entry));
  if (entry->payload.shared()) --large_payloads_;
  inflight_.free_slot(*entry);
  if (entry->phase == Phase::release_due) --releases_due_;
  ++departures_;

  Entries& list = list_of(entry->phase);
  Entries& spare = services_.spare_entries;
  if (spare.size() >= max_spare_entries ||
      entry->topic.capacity() + entry->payload.capacity() + entry->properties.capacity() >
          max_spare_capacity) {
    list.erase(entry);
    return;
  }
  static const Entry blank;
  *entry = blank;  // unlike a move, a copy leaves the strings their capacity
  spare.splice(spare.begin(), list, entry);
}

void MessageQueue::restore(const Usage& usage) {
  usage_ = usage;
  only_on_disk_ = usage.messages;
  overtaking_.on_unloaded();
  services_.quota.add_stored(usage.bytes);
}

void MessageQueue::write_off_missing() {
  usage_.messages -= std::exchange(only_on_disk_, 0);
  if (usage_.messages == 0) services_.quota.remove_stored(std::exchange(usage_.bytes, 0));
}

std::optional<DropReason> MessageQueue::why_void(Sequence sequence) const {
  const auto first = std::ranges::upper_bound(voids_, sequence, {}, &Void::before);
  return first == voids_.end() ? std::nullopt : std::optional(first->reason);
}

void MessageQueue::add_void(Void voided) {
  if (!voids_.empty() && (voids_.back().reason == voided.reason || voids_.size() >= max_voids))
    voids_.pop_back();
  voids_.push_back(voided);
  session_.save();
}

void MessageQueue::end_voids() {
  voids_ = std::vector<Void>();
  session_.save();
}

bool MessageQueue::can_rest() const {
  return empty() && voids_.empty() && services_.writes.committed(std::max(last_put_, last_drop_)) &&
         acks_.can_rest() && inflight_.can_rest() && overtaking_.can_rest();
}

bool MessageQueue::has_unwritten_before(Sequence sequence) const {
  const auto starts_before = [&](const Entries& list) {
    return !list.empty() && list.front().key.sequence < sequence;
  };
  return starts_before(awaiting_commit_) || starts_before(queued_) || starts_before(arriving_);
}

Instant MessageQueue::first_command_deadline() const {
  Instant first = never;
  for (const Entries* list : {&queued_, &arriving_}) {
    for (const Entry& entry : *list) {
      if (entry.guarded()) first = std::min(first, entry.deadline);
    }
  }
  return first;
}

std::size_t MessageQueue::unshared_bytes() const {
  std::size_t bytes = 0;
  for (const Entries* list : {&in_socket_, &in_flight_, &awaiting_commit_, &queued_, &arriving_}) {
    for (const Entry& entry : *list) bytes += unshared_footprint(entry);
  }
  return bytes;
}

std::size_t MessageQueue::unstored() const {
  std::size_t count = 0;
  for (const Entries* list : {&in_flight_, &awaiting_commit_, &queued_, &arriving_})
    count += std::ranges::count(*list, Custody::relayed, &Entry::custody);
  return count;
}

void MessageQueue::check_invariants() const {
  std::array<std::size_t, 2> bytes{};
  std::size_t stored = 0, slots = 0, releases = 0, unacknowledged = 0, overdrawn = 0;
  Sequence previous = 0;
  for (const auto& [list, phase] :
       {std::pair(&in_socket_, Phase::in_socket), std::pair(&in_flight_, Phase::awaiting_puback),
        std::pair(&awaiting_commit_, Phase::awaiting_commit), std::pair(&queued_, Phase::queued),
        std::pair(&arriving_, Phase::arriving)}) {
    for (const Entry& entry : *list) {
      require((entry.phase == Phase::in_socket ? entry.phase
                                               : std::min(entry.phase, Phase::awaiting_puback)) == phase,
              "an entry is in the list of its phase");
      require(entry.progress.ahead || phase == Phase::in_socket ||
                  std::exchange(previous, entry.key.sequence) < entry.key.sequence,
              "messages keep their order");
      require(!entry.owned() || entry.ack == nullptr, "an owned message's acknowledgement is settled");
      require(entry.stored() ? entry.key.sequence <= cursor_ || overtaking_.has_loaded(entry.key.sequence)
                             : entry.qos != codec::QoS::exactly_once || phase == Phase::arriving,
              "stored entries are within the cursor, and admitted QoS 2 is stored");
      require(phase <= Phase::queued ? !entry.holds_slot : has_receiver(),
              "only a receiver has messages on their way");
      require(!entry.in_flight() || entry.phase == Phase::refused || phase == Phase::in_socket ||
                  (entry.written && entry.progress.packet_id != 0),
              "what is in flight has been written");
      bytes[entry.owned() ? 1 : 0] += footprint(entry);
      stored += entry.stored() ? 1 : 0;
      overdrawn += entry.overdraws ? 1 : 0;
      slots += entry.holds_slot ? 1 : 0;
      releases += entry.phase == Phase::release_due ? 1 : 0;
      unacknowledged += entry.ack != nullptr ? 1 : 0;
    }
  }
  require(bytes == std::array{relayed_bytes_, owned_bytes_}, "a flow's memory is counted");
  require(stored + only_on_disk_ == usage_.messages,
          "every stored message is in memory or counted as only on disk");
  require(overdrawn == overdrawn_.messages && (overdrawn == 0 || has_receiver()),
          "only what is in memory for a receiver overdraws");
  require(slots == inflight_.slots_used() && releases == releases_due_, "slots and releases are counted");
  require(unacknowledged <= acks_.owed(), "every unacknowledged message is owed its acknowledgement");
  acks_.check_invariants();
  inflight_.check_invariants();
}

}  // namespace freshgate::core
