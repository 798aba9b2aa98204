// Remembers ids in memory and on disk, within limits.max_ids.
#include "core/flow/command_ids.hpp"

#include "core/flow/inbound_acks.hpp"
#include "core/runtime/fingerprint.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

constexpr std::size_t fingerprints_per_id = 2;

// Of two rules that agree in this, only the first ever applies to a device. Sums, as order means nothing.
std::uint64_t fingerprint_of_match(const policy::Rule& rule) {
  std::uint64_t sum = 0;
  for (const std::string& topic : rule.topics) sum += fingerprint(0, {topic});
  for (const policy::Condition& condition : rule.when) {
    const policy::Source& source = condition.source;
    const std::string kinds{static_cast<char>(source.type), static_cast<char>(source.format),
                            static_cast<char>(condition.test), static_cast<char>(condition.ignore_case)};
    const std::uint64_t test = fingerprint(static_cast<std::uint32_t>(source.number), {kinds, source.name});
    sum += test;
    for (const std::string& value : condition.values) sum += fingerprint(test, {value});
  }
  return sum;
}

}  // namespace

IdFingerprints CommandIds::fingerprints_of(const Entry& entry) {
  const auto under = [&](std::uint64_t seed, std::string_view name) {
    seed += index_of(entry.key.direction);
    // The devices that share a site's spool each have their own ids.
    if (entry.key.direction == Direction::from_device && !entry.sender.empty())
      return fingerprint(seed, {name, entry.id, entry.sender});
    return fingerprint(seed, {name, entry.id});
  };
  return {under(0, entry.matched->name), under(fingerprint_of_match(*entry.matched), {})};
}

std::uint64_t CommandIds::fingerprint_of_copy(const Entry& entry, codec::PacketId id) {
  return packet_fingerprint(id, entry.topic, entry.payload) + index_of(entry.key.direction);
}

void CommandIds::remember_copy(std::uint64_t copy, const Entry& entry) {
  using namespace std::chrono_literals;
  // A sender that never got an acknowledgement repeats itself within this time, if its message is still
  // alive.
  constexpr Duration repeat_window = 10min;
  const Duration life = entry.deadline == never ? Duration{24h} : entry.deadline - services_.clock.now();
  // Drops go on while the disk is stuck, and must not pile up writes.
  remember(copy, life + repeat_window, entry.once_only() || !services_.writes.congested());
}

void CommandIds::forget_copy(std::uint64_t copy) {
  if (contains(copy)) forget(copy, !services_.writes.congested());
}

void CommandIds::restore(const SeenId& id) {
  if (!table_) table_ = std::make_unique<Table>();
  erase(id.fingerprint);
  table_->until.emplace(id.fingerprint, id.until);
  table_->by_time.emplace(id.until, id.fingerprint);
}

bool CommandIds::contains(std::uint64_t id) const {
  if (!table_) return false;
  const auto found = table_->until.find(id);
  return found != table_->until.end() && found->second > services_.clock.now();
}

void CommandIds::remember(std::uint64_t id, Duration window, bool on_disk) {
  const Instant now = services_.clock.now();
  const SeenId seen{session_.id(), id, now + window};
  restore(seen);
  if (on_disk) services_.writes.note(seen);
  while (table_) {
    const auto [until, first] = *table_->by_time.begin();
    const bool early = until > now;
    if (early && table_->until.size() <= fingerprints_per_id * services_.settings.limits.max_ids) return;
    if (early) session_.report(Severity::warning, "command id forgotten early", "limits.max_ids is reached");
    forget(first, early);
  }
}

void CommandIds::remember(IdFingerprints id, Duration window, bool on_disk) {
  remember(id.by_name, window, on_disk);
  remember(id.by_match, window, on_disk);
}

void CommandIds::renew(const Entry& entry) {
  if (entry.id_fingerprints.any() && entry.matched != nullptr && entry.matched->id) {
    remember(entry.id_fingerprints, entry.matched->id->window, true);
  }
}

void CommandIds::forget(IdFingerprints id, bool on_disk) {
  if (!id.any()) return;
  forget(id.by_name, on_disk);
  forget(id.by_match, on_disk);
}

void CommandIds::forget(std::uint64_t id, bool on_disk) {
  if (on_disk) services_.writes.note(SeenId{session_.id(), id, long_ago});
  if (!table_) return;
  erase(id);
  if (table_->until.empty()) table_.reset();
}

void CommandIds::forget_expired(Alarm& alarm) {
  while (table_ && alarm.reached(table_->by_time.begin()->first))
    forget(table_->by_time.begin()->second, false);
}

void CommandIds::erase(std::uint64_t id) {
  if (const auto node = table_->until.extract(id)) table_->by_time.erase({node.mapped(), id});
}

void CommandIds::check_invariants() const {
  require(!table_ || (!table_->until.empty() && table_->until.size() == table_->by_time.size()),
          "every command id has one end");
}

}  // namespace freshgate::core
