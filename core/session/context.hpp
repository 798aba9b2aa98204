// What the machines of one gateway share.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/gateway/views.hpp"
#include "core/runtime/host.hpp"
#include "core/runtime/settings.hpp"
#include "core/session/entry.hpp"
#include "core/session/input_budget.hpp"
#include "core/session/journal.hpp"
#include "core/session/scheduler.hpp"
#include "core/session/timeline.hpp"

namespace freshgate::core {

class Lobby;
class Passwords;
class Registry;
class StateValues;
class Sweeper;
class Upstream;

// Announced to devices and to the broker.
inline constexpr std::uint16_t receive_maximum = 1024;
inline constexpr std::uint16_t topic_alias_maximum = 32;
inline constexpr std::uint32_t session_never_expires = UINT32_MAX;

struct Context {
  Context(Host& its_host, Settings its_settings, const Meta& meta, const std::string& boot_id,
          const Clocks& clocks);
  ~Context();

  const Limits& limits() const { return settings.limits; }
  const policy::Policy& policy() const { return *settings.policy; }
  bool trusts(const Clocks& clocks) const {
    return clocks.synchronised || settings.clock == ClockMode::assume_correct;
  }
  // Between half of `delay` and all of it.
  Duration jittered(Duration delay) const;
  // With this much held in memory, every lane makes do with less.
  bool memory_is_tight() const { return message_bytes > (16U << 20U); }

  Host& host;
  Settings settings;
  Timeline timeline;
  Instant now;
  UnixTime wall;
  bool clock_trusted;
  bool disk_full = false;
  Instant stopping_since = never;

  Scheduler scheduler;
  Journal journal;
  Counters counters;
  Sequence next_sequence;
  std::uint64_t stored_bytes = 0;
  std::size_t message_bytes = 0;  // in memory
  InputBudget login_input;        // apart, so that strangers cannot crowd out devices that have been let in
  InputBudget device_input;

  Entries spare_entries;
  Receipts spare_receipts;
  std::string scratch;

  std::vector<std::unique_ptr<Upstream>> upstreams;  // the configured ones, then those that only records name
  std::unique_ptr<Passwords> passwords;
  std::unique_ptr<StateValues> state_values;
  std::unique_ptr<Sweeper> sweeper;
  std::unique_ptr<Registry> sessions;
  std::unique_ptr<Lobby> lobby;
};

constexpr std::size_t index_of(Direction direction) {
  return static_cast<std::size_t>(direction);
}

}  // namespace freshgate::core
