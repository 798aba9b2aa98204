// Keeps, serves, expires and writes behind the values of state topics.
#include "core/session/state_values.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration write_behind = 1s;
constexpr Duration sweep_spacing = 1s;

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

StateValues::StateValues(Context& context, std::vector<StateValue> stored) : context_(context) {
  std::ranges::sort(stored, {}, &StateValue::arrived);
  for (StateValue& value : stored) insert(std::move(value))->on_disk = true;
  sweep_at_ = context.now;
  context.scheduler.touch(*this);
}

StateValues::Slots::iterator StateValues::insert(StateValue value) {
  const std::uint64_t print = fingerprint_of(value);
  const auto slot = slots_.insert(slots_.end(), {std::move(value), print});
  by_topic_.emplace(Key{slot->value.topic, slot->value.upstream}, slot);
  bytes_ += size_of(slot->value);
  return slot;
}

void StateValues::erase(Slots::iterator slot) {
  if (slot->on_disk) {
    context_.journal.note(StateValue{.upstream = slot->value.upstream, .topic = slot->value.topic});
  }
  bytes_ -= size_of(slot->value);
  by_topic_.erase({slot->value.topic, slot->value.upstream});
  slots_.erase(slot);
}

void StateValues::mark_changed(Slot& slot) {
  slot.changed = true;
  if (save_at_ == never) save_at_ = context_.now + write_behind;
  context_.scheduler.touch(*this);
}

void StateValues::keep(std::string_view upstream, std::uint64_t identity_tag, const Entry& entry) {
  StateValue value{.upstream = std::string(upstream),
                   .topic = entry.topic,
                   .payload = entry.payload,
                   .qos = entry.qos,
                   .arrived = entry.arrived,
                   .arrived_wall = entry.arrived_wall,
                   .deadline = entry.deadline};
  codec::PropertyWriter(value.properties)
      .copy(codec::Properties(entry.properties), {codec::PropertyId::subscription_identifier});
  const StateReader reader{identity_tag, fingerprint_of(value)};
  bool on_disk = false;
  if (const auto found = by_topic_.find({entry.topic, upstream}); found != by_topic_.end()) {
    Slot& old = *found->second;
    const auto known = place_of(old.value.readers, identity_tag);
    if (old.fingerprint == reader.fingerprint && old.value.deadline == value.deadline &&
        known != old.value.readers.end() && *known == reader) {
      return slots_.splice(slots_.end(), slots_, found->second);
    }
    if (old.fingerprint == reader.fingerprint) value.qos = std::max(value.qos, old.value.qos);
    bytes_ -= old.value.readers.size() * sizeof(StateReader);
    value.readers = std::exchange(old.value.readers, {});
    if (!value.payload.empty()) on_disk = std::exchange(old.on_disk, false);
    erase(found->second);
  }
  if (value.payload.empty()) return;
  const auto place = place_of(value.readers, identity_tag);
  if (place != value.readers.end() && place->identity_tag == identity_tag) {
    *place = reader;
  } else {
    value.readers.insert(place, reader);
  }
  sweep_at_ = std::min(sweep_at_, std::max(value.deadline, context_.now + sweep_spacing));
  Slot& slot = *insert(std::move(value));
  slot.on_disk = on_disk;
  mark_changed(slot);
  trim();
}

void StateValues::trim() {
  while (slots_.size() > context_.limits().max_state_values || bytes_ > context_.limits().state_size) {
    context_.host.report({Severity::warning,
                          "state value forgotten",
                          slots_.front().value.upstream,
                          {},
                          "limits.max_state_values or limits.state_size is reached"});
    erase(slots_.begin());
  }
}

Instant StateValues::deadline_of(const StateValue& value) const {
  if (value.deadline == never) return never;
  return value.deadline - context_.timeline.missed_since(value.arrived).value_or(Duration{0});
}

void StateValues::visit_readable(std::string_view upstream, std::uint64_t identity_tag,
                                 std::string_view filter,
                                 const std::function<void(const StateValue&)>& visit) const {
  std::string_view prefix = filter.substr(0, filter.find_first_of("+#"));
  if (prefix.ends_with('/')) prefix.remove_suffix(1);  // "a/#" matches "a"
  for (auto found = by_topic_.lower_bound({prefix, {}});
       found != by_topic_.end() && found->first.first.starts_with(prefix); ++found) {
    const Slot& slot = *found->second;
    const auto reader = place_of(slot.value.readers, identity_tag);
    if (reader != slot.value.readers.end() && *reader == StateReader{identity_tag, slot.fingerprint} &&
        slot.value.upstream == upstream && deadline_of(slot.value) > context_.now &&
        codec::topic_matches(filter, slot.value.topic)) {
      visit(slot.value);
    }
  }
}

void StateValues::visit_all(const std::function<bool(const StateValue&)>& visit) const {
  for (const auto& [key, slot] : by_topic_) {
    if (deadline_of(slot->value) > context_.now && !visit(slot->value)) return;
  }
}

void StateValues::remove_reader(Slots::iterator slot, std::uint64_t identity_tag) {
  std::vector<StateReader>& readers = slot->value.readers;
  const auto reader = place_of(readers, identity_tag);
  if (reader == readers.end() || reader->identity_tag != identity_tag) return;
  readers.erase(reader);
  bytes_ -= sizeof(StateReader);
  readers.empty() ? erase(slot) : mark_changed(*slot);
}

void StateValues::outdate(std::string_view upstream, std::uint64_t identity_tag, std::string_view topic) {
  const auto found = by_topic_.find({topic, upstream});
  if (found != by_topic_.end()) remove_reader(found->second, identity_tag);
}

void StateValues::forget_reader(std::uint64_t identity_tag) {
  for (auto position = slots_.begin(); position != slots_.end();) remove_reader(position++, identity_tag);
}

void StateValues::step(Alarm& alarm) {
  trim();
  if (alarm.reached(sweep_at_)) {
    sweep_at_ = never;
    for (auto position = slots_.begin(); position != slots_.end();) {
      const auto slot = position++;
      const Instant deadline = deadline_of(slot->value);
      if (deadline <= context_.now) {
        erase(slot);
      } else {
        sweep_at_ = std::min(sweep_at_, std::max(deadline, context_.now + sweep_spacing));
      }
    }
    alarm.set(sweep_at_);
  }
  const bool stopping = context_.stopping_since != never;
  if (save_at_ == never || !(alarm.reached(save_at_) || stopping)) return;
  if (context_.disk_full || (context_.journal.congested() && !stopping)) {
    save_at_ = stopping ? never : context_.now + write_behind;
    return alarm.set(save_at_);
  }
  save_at_ = never;
  for (Slot& slot : slots_) {
    if (!std::exchange(slot.changed, false)) continue;
    slot.on_disk = true;
    context_.journal.note(slot.value);
  }
}

}  // namespace freshgate::core
