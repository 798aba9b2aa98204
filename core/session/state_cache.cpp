// Keeps, serves, expires and writes behind the values of state topics.
#include "core/session/state_cache.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "core/runtime/fingerprint.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration write_behind = 1s;
constexpr Duration sweep_spacing = 1s;
// A doubted value is not served. It stays this long only to spare the disk, since it usually comes again.
constexpr Duration time_to_deliver = 2s;

std::uint64_t size_of(const StateValue& value) {
  return value.topic.size() + value.payload.size() + value.properties.size() +
         value.readers.size() * sizeof(StateReader);
}

std::uint64_t fingerprint_of(const StateValue& value) {
  std::string properties;  // without the expiry, which differs for each reader
  codec::PropertyWriter(properties)
      .copy(codec::Properties(value.properties), {codec::PropertyId::message_expiry_interval});
  return fingerprint(0, {value.payload, properties});
}

// Readers are sorted by tag.
template <class Readers>
auto place_of(Readers& readers, std::uint64_t tag) {
  return std::ranges::lower_bound(readers, tag, {}, &StateReader::identity_tag);
}

}  // namespace

StateCache::StateCache(Host& host, const Clock& clock, Scheduler& scheduler, WriteBatch& writes,
                       const Quota& quota, const Settings& settings, std::vector<StateValue> stored)
    : host_(host), clock_(clock), scheduler_(scheduler), writes_(writes), quota_(quota), settings_(settings) {
  std::ranges::sort(stored, {}, &StateValue::arrived);
  for (StateValue& value : stored) insert(std::move(value))->row = Row::right;
  sweep_at_ = clock.now();
  scheduler.touch(*this);
}

StateCache::Slots::iterator StateCache::insert(StateValue value) {
  const std::uint64_t print = fingerprint_of(value);
  const auto slot = slots_.insert(slots_.end(), {std::move(value), print});
  by_topic_.emplace(Key{slot->value.topic, slot->value.upstream}, slot);
  bytes_ += size_of(slot->value);
  return slot;
}

void StateCache::erase_row(Slot& slot) {
  if (std::exchange(slot.row, Row::none) != Row::none)
    writes_.note(StateValue{.upstream = slot.value.upstream, .topic = slot.value.topic});
}

void StateCache::erase(Slots::iterator slot) {
  erase_row(*slot);
  bytes_ -= size_of(slot->value);
  by_topic_.erase({slot->value.topic, slot->value.upstream});
  slots_.erase(slot);
}

void StateCache::mark_changed(Slot& slot) {
  slot.changed = true;
  if (save_at_ == never) save_at_ = clock_.now() + write_behind;
  scheduler_.touch(*this);
}

void StateCache::on_delivered(const Reader& reader, const codec::Publish& publish,
                              const Screening& screening) {
  if (screening.objected_to) update(reader, publish, screening, true);
  if (screening.result == Screening::Result::passed) update(reader, publish, screening, false);
}

void StateCache::update(const Reader& reader, const codec::Publish& publish, const Screening& screening,
                        bool dropped) {
  const bool is_state = screening.rule != nullptr && screening.rule->kind == policy::Kind::state;
  // A state rule with a condition on the payload does not match the message that clears its value.
  if (!dropped && (is_state || publish.payload.empty())) return keep(reader, publish, screening.deadline);
  // Commands and events may share a topic with a value. Retained, they have replaced it at the broker.
  if (screening.rule == nullptr || is_state || publish.retain) outdate(reader, publish.topic);
}

void StateCache::keep(const Reader& from, const codec::Publish& publish, Instant deadline) {
  const auto [upstream, identity_tag] = from;
  StateValue value{.upstream = std::string(upstream),
                   .topic = std::string(publish.topic),
                   .payload = std::string(publish.payload),
                   .qos = publish.qos,
                   .arrived = clock_.now(),
                   .arrived_wall = clock_.wall(),
                   .deadline = deadline};
  codec::PropertyWriter(value.properties)
      .copy(publish.properties, {codec::PropertyId::subscription_identifier});
  const StateReader reader{identity_tag, fingerprint_of(value)};
  Row row = Row::none;
  if (const auto found = by_topic_.find({publish.topic, upstream}); found != by_topic_.end()) {
    Slot& old = *found->second;
    const auto known = place_of(old.value.readers, identity_tag);
    if (old.fingerprint == reader.fingerprint && old.value.deadline == value.deadline &&
        known != old.value.readers.end() && *known == reader) {
      old.delivered_at = writes_.next_sequence();
      old.doubted_for = {};
      return slots_.splice(slots_.end(), slots_, found->second);
    }
    if (old.fingerprint == reader.fingerprint) value.qos = std::max(value.qos, old.value.qos);
    bytes_ -= old.value.readers.size() * sizeof(StateReader);
    value.readers = std::exchange(old.value.readers, {});
    if (!value.payload.empty()) row = std::exchange(old.row, Row::none);
    if (row == Row::right && (old.fingerprint != reader.fingerprint || value.deadline < old.value.deadline))
      row = Row::wrong;
    erase(found->second);
  }
  if (value.payload.empty()) return;
  const auto place = place_of(value.readers, identity_tag);
  if (place != value.readers.end() && place->identity_tag == identity_tag) {
    *place = reader;
  } else {
    value.readers.insert(place, reader);
  }
  sweep_at_ = std::min(sweep_at_, std::max(value.deadline, clock_.now() + sweep_spacing));
  Slot& slot = *insert(std::move(value));
  slot.row = row;
  slot.delivered_at = writes_.next_sequence();
  mark_changed(slot);
  trim();
}

void StateCache::trim() {
  while (slots_.size() > settings_.limits.max_state_values || bytes_ > settings_.limits.state_size) {
    host_.report({Severity::warning,
                  "state value forgotten",
                  slots_.front().value.upstream,
                  {},
                  "limits.max_state_values or limits.state_size is reached"});
    erase(slots_.begin());
  }
}

Instant StateCache::deadline_of(const StateValue& value) const {
  if (value.deadline == never) return never;
  return value.deadline - clock_.timeline().missed_since(value.arrived).value_or(Duration{0});
}

std::vector<StateCache::Slots::iterator> StateCache::matching(const Reader& reader,
                                                              std::string_view filter) const {
  std::string_view prefix = filter.substr(0, filter.find_first_of("+#"));
  if (prefix.ends_with('/')) prefix.remove_suffix(1);  // "a/#" matches "a"
  std::vector<Slots::iterator> slots;
  for (auto found = by_topic_.lower_bound({prefix, {}});
       found != by_topic_.end() && found->first.first.starts_with(prefix); ++found) {
    const Slot& slot = *found->second;
    const auto known = place_of(slot.value.readers, reader.identity_tag);
    if (known != slot.value.readers.end() && *known == StateReader{reader.identity_tag, slot.fingerprint} &&
        slot.value.upstream == reader.upstream &&
        std::ranges::count(slot.doubted_for, reader.identity_tag) == 0 &&
        codec::topic_matches(filter, slot.value.topic)) {
      slots.push_back(found->second);
    }
  }
  return slots;
}

void StateCache::on_subscribed(const Reader& reader, std::string_view filter, Sequence sent_at) {
  for (const auto slot : matching(reader, filter)) {
    // Some brokers send what they retain before the SUBACK.
    if (slot->delivered_at > sent_at) continue;
    slot->doubted_for.push_back(reader.identity_tag);
    doubts_end_at_ = std::min(doubts_end_at_, clock_.now() + time_to_deliver);
    scheduler_.touch(*this);
  }
}

void StateCache::settle_doubts() {
  doubts_end_at_ = never;
  for (auto position = slots_.begin(); position != slots_.end();) {
    const auto slot = position++;
    const std::size_t count = slots_.size();
    for (const std::uint64_t tag : std::exchange(slot->doubted_for, {})) {
      if (slots_.size() == count) remove_reader(slot, tag);
    }
  }
}

std::vector<Message> StateCache::read(const Reader& reader, std::string_view client_id,
                                      const SubscriptionRecord& subscription) const {
  std::vector<Message> messages;
  for (const auto slot : matching(reader, subscription.filter)) {
    const StateValue& value = slot->value;
    if (deadline_of(value) <= clock_.now()) continue;
    const policy::Rule* rule = settings_.policy->match(
        {client_id, value.topic, value.payload, codec::Properties(value.properties), true});
    if (rule == nullptr || rule->kind != policy::Kind::state) continue;
    Message& message = messages.emplace_back(Message{.topic = value.topic,
                                                     .payload = value.payload,
                                                     .properties = value.properties,
                                                     .qos = std::min(value.qos, subscription.options.qos),
                                                     .retain = true,
                                                     .origin = Origin::state_value,
                                                     .arrived = value.arrived,
                                                     .arrived_wall = value.arrived_wall,
                                                     .clock_trusted = true,
                                                     .deadline = value.deadline});
    correct_for_reboots(clock_, message);
    if (subscription.identifier != 0)
      codec::PropertyWriter(message.properties)
          .add(codec::PropertyId::subscription_identifier, subscription.identifier);
  }
  return messages;
}

void StateCache::visit_all(const std::function<bool(const StateValue&)>& visit) const {
  for (const auto& [key, slot] : by_topic_) {
    if (deadline_of(slot->value) > clock_.now() && !visit(slot->value)) return;
  }
}

void StateCache::remove_reader(Slots::iterator slot, std::uint64_t identity_tag) {
  std::vector<StateReader>& readers = slot->value.readers;
  const auto reader = place_of(readers, identity_tag);
  if (reader == readers.end() || reader->identity_tag != identity_tag) return;
  readers.erase(reader);
  bytes_ -= sizeof(StateReader);
  if (slot->row == Row::right) slot->row = Row::wrong;
  readers.empty() ? erase(slot) : mark_changed(*slot);
}

void StateCache::outdate(const Reader& reader, std::string_view topic) {
  const auto found = by_topic_.find({topic, reader.upstream});
  if (found != by_topic_.end()) remove_reader(found->second, reader.identity_tag);
}

bool StateCache::clear(std::string_view upstream, std::string_view topic) {
  const auto found = by_topic_.find({topic, upstream});
  if (found == by_topic_.end()) return false;
  erase(found->second);
  return true;
}

void StateCache::forget_reader(std::uint64_t identity_tag) {
  for (auto position = slots_.begin(); position != slots_.end();) remove_reader(position++, identity_tag);
}

void StateCache::step(Alarm& alarm) {
  trim();
  if (alarm.reached(doubts_end_at_) || stopping_) settle_doubts();
  if (alarm.reached(sweep_at_)) {
    sweep_at_ = never;
    for (auto position = slots_.begin(); position != slots_.end();) {
      const auto slot = position++;
      const Instant deadline = deadline_of(slot->value);
      if (deadline <= clock_.now()) {
        erase(slot);
      } else {
        sweep_at_ = std::min(sweep_at_, std::max(deadline, clock_.now() + sweep_spacing));
      }
    }
    alarm.set(sweep_at_);
  }

  if (save_at_ == never || !(alarm.reached(save_at_) || stopping_)) return;
  if (quota_.disk_full() || (writes_.congested() && !stopping_)) {
    // A full disk takes no new value, but must not keep the old one.
    if (quota_.disk_full()) {
      for (Slot& slot : slots_) {
        if (slot.row == Row::wrong) erase_row(slot);
      }
    }
    save_at_ = stopping_ ? never : clock_.now() + write_behind;
    return alarm.set(save_at_);
  }
  save_at_ = never;
  for (Slot& slot : slots_) {
    if (!std::exchange(slot.changed, false)) continue;
    slot.row = Row::right;
    writes_.note(slot.value);
  }
}

void StateCache::stop() {
  stopping_ = true;
  scheduler_.touch(*this);
}

void StateCache::check_invariants() const {
  std::uint64_t bytes = 0;
  for (const Slot& slot : slots_) {
    require(!slot.value.payload.empty() && !slot.value.readers.empty(),
            "a kept value has a payload and a reader");
    bytes += size_of(slot.value);
  }
  require(bytes == bytes_ && slots_.size() == by_topic_.size(), "state values are counted");
}

}  // namespace freshgate::core
