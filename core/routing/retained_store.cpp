// Keeps, bounds, expires and writes retained messages.
#include "core/routing/retained_store.hpp"

#include <algorithm>

#include "core/flow/drop_history.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

// QoS 0 is promised nothing, so a value that changes all the time need not wear the flash each time.
constexpr Duration retained_write_behind = std::chrono::seconds(5);
// Values may grow by this much on a full disk. It fits the reserve, as the sessions' records do.
constexpr std::int64_t growth_on_a_full_disk = 256U << 10U;
constexpr Duration retained_full_for = std::chrono::hours(1);

// A level costs a node of the tree.
std::uint64_t retained_size(const StateValue& value) {
  constexpr std::uint64_t per_level = 64;
  return value.topic.size() + value.payload.size() + value.properties.size() + value.sender.size() +
         per_level * std::ranges::count(value.topic, '/');
}

std::string lasting_properties(std::string_view properties) {
  std::string lasting;
  codec::PropertyWriter(lasting).copy(
      codec::Properties(properties),
      {codec::PropertyId::message_expiry_interval, codec::PropertyId::subscription_identifier});
  return lasting;
}

Message message_of(const StateValue& value) {
  return {.topic = value.topic,
          .payload = value.payload,
          .properties = value.properties,
          .qos = value.qos,
          .retain = true,
          .origin = Origin::state_value,
          .arrived = value.arrived,
          .arrived_wall = value.arrived_wall,
          .clock_trusted = value.clock_trusted,
          .backlog = value.backlog,
          .stall = value.stall,
          .deadline = value.deadline,
          .sender = value.sender};
}

}  // namespace

bool same_content(const StateValue& value, const Message& message) {
  return std::string_view(value.payload) == std::string_view(message.payload) &&
         lasting_properties(value.properties) == lasting_properties(message.properties);
}

RetainedStore::RetainedStore(LinkServices& links, FlowServices& flows, const UpstreamSettings& upstream,
                             std::vector<StateValue> stored)
    : links_(links), flows_(flows), upstream_(upstream.name), own_client_id_(upstream.login->client_id) {
  for (StateValue& value : stored) {
    Slot& slot = tree_[value.topic];
    slot.row_size = retained_size(value);
    fill(slot, std::move(value));
  }
  review();
}

Instant RetainedStore::deadline_of(const StateValue& value) const {
  if (value.deadline == never) return never;
  return value.deadline - flows_.clock.timeline().missed_since(value.arrived).value_or(Duration{0});
}

const StateValue* RetainedStore::find(std::string_view topic) const {
  const Slot* slot = tree_.find(topic);
  return slot != nullptr && deadline_of(*slot->value) > now() ? slot->value.get() : nullptr;
}

RetainedStore::Selection RetainedStore::select(std::string_view filter) const {
  Selection selection;
  tree_.visit_topics(filter, [&](const Slot& slot) { selection.values.emplace_back(slot.value); });
  std::ranges::reverse(selection.values);
  return selection;
}

std::optional<Message> RetainedStore::as_message(const StateValue& value) const {
  if (deadline_of(value) <= now()) return std::nullopt;
  Message message = message_of(value);
  if (!correct_for_reboots(flows_.clock, message)) message.backlog = policy::endless;
  return message;
}

void RetainedStore::visit_all(const std::function<void(const StateValue&)>& visit) const {
  tree_.visit_all([&](const Slot& slot) {
    if (deadline_of(*slot.value) > now()) visit(*slot.value);
  });
}

bool RetainedStore::has_room(const StateValue& value, const Slot* old) const {
  const Limits& limits = flows_.settings.limits;
  const std::uint64_t freed = old != nullptr ? retained_size(*old->value) : 0;
  const std::uint64_t size = retained_size(value);
  return (old != nullptr || count_ < limits.max_state_values) &&
         (size <= freed || bytes_ - freed + size <= limits.state_size) && !codec::is_too_deep(value.topic);
}

Ticket RetainedStore::put(const Message& message, Retainer retainer, std::string_view sender) {
  const bool promised = message.qos != codec::QoS::at_most_once;
  const Instant due = promised ? now() : now() + retained_write_behind;
  StateValue value{.upstream = upstream_,
                   .topic = message.topic,
                   .payload = std::string(message.payload),
                   .properties = message.properties,
                   .qos = message.qos,
                   .arrived = message.uncorrected(message.arrived),
                   .arrived_wall = message.arrived_wall,
                   .deadline = message.uncorrected(message.deadline),
                   .retainer = retainer,
                   .sender = std::string(sender),
                   .clock_trusted = message.clock_trusted,
                   .backlog = message.backlog,
                   .stall = message.stall};
  Slot* old = tree_.find(value.topic);
  if (old != nullptr && old->value->arrived > value.arrived) return 0;  // it waited in a spool
  const bool clears = value.payload.empty();
  if (clears || !has_room(value, old)) {
    const Ticket record = clears ? 0 : refuse(value);
    // The old value is wrong in either case.
    if (erase(value.topic) || unsaved_.contains(value.topic))
      return std::max(record, save_change(value.topic, due));
    return promised ? std::max(record, last_save_) : 0;
  }

  // Devices repeat their state all day. Only its age would change on the disk.
  const bool repeats = old != nullptr && old->row_size != 0 && old->value->deadline == never &&
                       value.deadline == never && old->value->qos == value.qos &&
                       old->value->retainer == retainer && same_content(*old->value, message);
  Slot& slot = old != nullptr ? *old : tree_[value.topic];
  if (old != nullptr) vacate(slot);
  fill(slot, std::move(value));
  if (repeats && !unsaved_.contains(message.topic)) return promised ? last_save_ : 0;
  unsaved_.try_emplace(message.topic, slot.row_size);
  return save_change(message.topic, due);
}

Ticket RetainedStore::refuse(const StateValue& value) {
  // Or a device that repeats its state at QoS 0 would wear the flash with records.
  if (value.qos == codec::QoS::at_most_once && now() < last_record_ + retained_write_behind) return 0;
  last_record_ = now();
  if (codec::is_too_deep(value.topic))
    return record_loss(value, DropReason::too_large, "its topic has over 201 levels");
  last_refusal_ = {now(), retained_size(value)};
  return record_loss(value, DropReason::queue_full,
                     "limits.max_state_values or limits.state_size is reached");
}

Ticket RetainedStore::record_loss(const StateValue& value, DropReason reason, std::string_view cause) {
  const bool from_broker = value.retainer == Retainer::broker;
  Drop drop{.time = flows_.clock.wall(),
            .upstream = upstream_,
            .device = from_broker ? own_client_id_ : value.sender,
            .direction = from_broker ? Direction::to_device : Direction::from_device,
            .topic = value.topic,
            .reason = reason,
            .detail = "it was passed on, but is not retained: " + std::string(cause)};
  const bool promised = value.qos != codec::QoS::at_most_once;
  return record_drop(links_.host, flows_, std::move(drop), value.payload,
                     promised ? Awaited::by_acknowledgement : Awaited::by_nothing);
}

bool RetainedStore::is_full() const {
  const Limits& limits = flows_.settings.limits;
  return now() < last_refusal_.time + retained_full_for &&
         (count_ >= limits.max_state_values || bytes_ + last_refusal_.size > limits.state_size);
}

void RetainedStore::fill(Slot& slot, StateValue value) {
  ++count_;
  bytes_ += retained_size(value);
  slot.expiry_key = {deadline_of(value), ++serial_};
  slot.value = std::make_shared<const StateValue>(std::move(value));
  if (slot.expiry_key.first == never) return;
  by_deadline_.emplace(slot.expiry_key, &slot);
  links_.scheduler.touch(*this);
}

void RetainedStore::vacate(Slot& slot) {
  --count_;
  bytes_ -= retained_size(*slot.value);
  by_deadline_.erase(slot.expiry_key);
}

bool RetainedStore::erase(std::string_view topic) {
  Slot* slot = tree_.find(topic);
  if (slot == nullptr) return false;
  const std::string name(topic);  // `topic` may be the value's own
  const bool has_row = unsaved_.try_emplace(name, slot->row_size).first->second != 0;
  if (!has_row) unsaved_.erase(name);
  vacate(*slot);
  tree_.erase(name);
  return has_row;
}

bool RetainedStore::clear(std::string_view topic) {
  const bool existed = find(topic) != nullptr;
  if (erase(topic)) save_by(now());
  return existed;
}

void RetainedStore::review() {
  std::vector<std::shared_ptr<const StateValue>> values;
  tree_.visit_all([&](const Slot& slot) { values.push_back(slot.value); });
  for (const auto& value : values) {
    Judged judged{message_of(*value)};
    judged.key.direction =
        value->retainer == Retainer::device ? Direction::from_device : Direction::to_device;
    judge(flows_.settings, value->sender, judged);
    if (!judged.retain || flows_.settings.policy->forbids_retaining(judged.view({}))) {
      clear(value->topic);
      continue;
    }
    StateValue reviewed = *value;
    reviewed.deadline = std::min(value->deadline, judged.deadline);
    Slot& slot = *tree_.find(value->topic);
    if (deadline_of(reviewed) == slot.expiry_key.first) continue;
    vacate(slot);
    fill(slot, std::move(reviewed));
    if (slot.value->deadline == value->deadline) continue;
    unsaved_.try_emplace(value->topic, slot.row_size);
    save_by(now());
  }
}

bool RetainedStore::disk_takes(std::uint64_t size, std::uint64_t freed) const {
  if (!flows_.quota.disk_full()) return true;
  return !flows_.quota.disk_stuck() && !flows_.writes.congested() &&
         std::cmp_less_equal(size, growth_on_a_full_disk) &&
         growth_ + static_cast<std::int64_t>(size - freed) <= growth_on_a_full_disk;
}

Ticket RetainedStore::save_change(std::string_view topic, Instant due) {
  if (!flows_.quota.disk_full()) return save_by(due);
  save_by(now() + retained_write_behind);
  if (due > now()) return 0;
  save_one(unsaved_.find(topic));
  return last_save_;
}

Ticket RetainedStore::save_by(Instant moment) {
  if (moment < save_at_) links_.scheduler.touch(*this);
  save_at_ = std::min(save_at_, moment);
  // The step that writes it comes before the batch is taken.
  return moment <= now() ? flows_.writes.save_meta() : 0;
}

void RetainedStore::step(Alarm& alarm) {
  while (!by_deadline_.empty() && alarm.reached(by_deadline_.begin()->first.first)) {
    if (erase(by_deadline_.begin()->second->value->topic)) save_by(now() + retained_write_behind);
  }
  if (save_at_ == never || !(alarm.reached(save_at_) || stopping_)) return;
  for (auto unsaved = unsaved_.begin(); unsaved != unsaved_.end();) save_one(unsaved++);
  save_at_ = stopping_ || unsaved_.empty() ? never : now() + retained_write_behind;
  alarm.set(save_at_);
}

// A disk that does not take the new value must not keep the old one.
void RetainedStore::save_one(Unsaved::iterator unsaved) {
  const std::string& topic = unsaved->first;
  const std::uint64_t freed = std::exchange(unsaved->second, 0);
  Slot* slot = tree_.find(topic);
  const std::uint64_t needed = slot != nullptr ? retained_size(*slot->value) : 0;
  const bool is_written = slot != nullptr && disk_takes(needed, freed);
  if (is_written || freed != 0)
    last_save_ =
        flows_.writes.note(is_written ? *slot->value : StateValue{.upstream = upstream_, .topic = topic});
  const std::uint64_t size = is_written ? needed : 0;
  growth_ = flows_.quota.disk_full() ? growth_ + static_cast<std::int64_t>(size - freed) : 0;
  if (slot != nullptr) slot->row_size = size;
  if (slot == nullptr || is_written) {
    unsaved_.erase(unsaved);
  } else if (stopping_) {
    record_loss(*slot->value, DropReason::queue_full, "the gateway stopped with a full disk");
    erase(topic);
  }
}

void RetainedStore::stop() {
  stopping_ = true;
  links_.scheduler.touch(*this);
}

void RetainedStore::check_invariants() const {
  std::size_t count = 0, expiring = 0;
  std::uint64_t bytes = 0;
  tree_.visit_all([&](const Slot& slot) {
    require(slot.value && !slot.value->payload.empty(), "a retained value has a payload");
    require(slot.row_size != 0 || unsaved_.contains(slot.value->topic),
            "a retained value is going to be written");
    ++count;
    bytes += retained_size(*slot.value);
    expiring += slot.expiry_key.first != never ? 1 : 0;
  });
  require(count == count_ && bytes == bytes_ && expiring == by_deadline_.size(),
          "retained values are counted");
}

}  // namespace freshgate::core
