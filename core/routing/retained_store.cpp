// Keeps, bounds, expires and writes retained messages.
#include "core/routing/retained_store.hpp"

#include <algorithm>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

// QoS 0 is promised nothing, so a value that changes all the time need not wear the flash each time.
constexpr Duration retained_write_behind = std::chrono::seconds(5);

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

RetainedStore::RetainedStore(LinkServices& links, FlowServices& flows, std::string upstream,
                             std::vector<StateValue> stored)
    : links_(links), flows_(flows), upstream_(std::move(upstream)) {
  for (StateValue& value : stored) {
    Slot& slot = tree_[value.topic];
    slot.on_disk = true;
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
                   .arrived = message.arrived,
                   .arrived_wall = message.arrived_wall,
                   .deadline = message.deadline,
                   .retainer = retainer,
                   .sender = std::string(sender),
                   .clock_trusted = message.clock_trusted,
                   .backlog = message.backlog,
                   .stall = message.stall};
  Slot* old = tree_.find(value.topic);
  if (old != nullptr && old->value->arrived > value.arrived) return 0;  // it waited in a spool
  const bool clears = value.payload.empty();
  if (clears || !has_room(value, old)) {
    if (!clears) {
      const std::string detail = "limits.max_state_values or limits.state_size is reached, on " + value.topic;
      links_.host.report({Severity::warning, "message not retained", upstream_, value.sender, detail});
    }
    // The old value is wrong in either case.
    if (erase(value.topic) || unsaved_.contains(value.topic)) return save_by(due);
    return promised ? last_save_ : 0;
  }

  // Devices repeat their state all day. Only its age would change on the disk.
  const bool repeats = old != nullptr && old->on_disk && old->value->deadline == never &&
                       value.deadline == never && old->value->qos == value.qos &&
                       old->value->retainer == retainer && same_content(*old->value, message);
  Slot& slot = old != nullptr ? *old : tree_[value.topic];
  if (old != nullptr) vacate(slot);
  fill(slot, std::move(value));
  if (repeats && !unsaved_.contains(message.topic)) return promised ? last_save_ : 0;
  unsaved_.try_emplace(message.topic, slot.on_disk);
  return save_by(due);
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
  const bool has_row = unsaved_.try_emplace(name, slot->on_disk).first->second;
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
    unsaved_.try_emplace(value->topic, slot.on_disk);
    save_by(now());
  }
}

Ticket RetainedStore::save_by(Instant moment) {
  if (moment < save_at_) links_.scheduler.touch(*this);
  save_at_ = std::min(save_at_, moment);
  // The step that writes it comes before the batch is taken.
  return moment <= now() && !flows_.quota.disk_full() ? flows_.writes.save_meta() : 0;
}

void RetainedStore::step(Alarm& alarm) {
  while (!by_deadline_.empty() && alarm.reached(by_deadline_.begin()->first.first)) {
    if (erase(by_deadline_.begin()->second->value->topic)) save_by(now() + retained_write_behind);
  }
  if (save_at_ == never || !(alarm.reached(save_at_) || stopping_)) return;
  if (!flows_.quota.disk_full()) return save();
  save_at_ = stopping_ ? never : now() + retained_write_behind;
  alarm.set(save_at_);
}

void RetainedStore::save() {
  save_at_ = never;
  for (const auto& [topic, has_row] : std::exchange(unsaved_, {})) {
    Slot* slot = tree_.find(topic);
    last_save_ = flows_.writes.note(slot != nullptr ? *slot->value
                                                    : StateValue{.upstream = upstream_, .topic = topic});
    if (slot != nullptr) slot->on_disk = true;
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
    require(slot.on_disk || unsaved_.contains(slot.value->topic), "a retained value is going to be written");
    ++count;
    bytes += retained_size(*slot.value);
    expiring += slot.expiry_key.first != never ? 1 : 0;
  });
  require(count == count_ && bytes == bytes_ && expiring == by_deadline_.size(),
          "retained values are counted");
}

}  // namespace freshgate::core
