// The command ids that one device has had, as fingerprints, each for its window.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/flow/flow_services.hpp"
#include "core/runtime/session_handle.hpp"

namespace freshgate::core {

class CommandIds {
 public:
  CommandIds(FlowServices& services, const SessionHandle& session) : services_(services), session_(session) {}

  // Each rule has ids of its own, since different senders may well count alike. It is still the same rule
  // with another name, or with other topics or conditions.
  static IdFingerprints fingerprints_of(const Entry& entry);

  // Of one packet, by which its sender's repeat of it is known.
  static std::uint64_t fingerprint_of_copy(const Entry& entry, codec::PacketId id);

  void restore(const SeenId& id);
  bool empty() const { return !table_; }
  bool contains(std::uint64_t id) const;
  bool contains(IdFingerprints id) const { return contains(id.by_name) || contains(id.by_match); }
  void remember(std::uint64_t id, Duration window, bool on_disk);
  void remember(IdFingerprints id, Duration window, bool on_disk);
  // For the window of its rule, from now, if it has an id.
  void renew(const Entry& entry);
  // For as long as its sender might repeat it.
  void remember_copy(std::uint64_t copy, const Entry& entry);
  void forget_copy(std::uint64_t copy);
  void forget(IdFingerprints id, bool on_disk);
  void forget_expired(Alarm& alarm);

  void check_invariants() const;

 private:
  struct Table {
    std::unordered_map<std::uint64_t, Instant> until;
    std::set<std::pair<Instant, std::uint64_t>> by_time;
  };

  void forget(std::uint64_t id, bool on_disk);
  void erase(std::uint64_t id);

  FlowServices& services_;
  const SessionHandle& session_;
  std::unique_ptr<Table> table_;  // most devices have none
};

}  // namespace freshgate::core
