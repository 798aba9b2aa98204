// The policies of a run, as plain numbers for the oracle and as text for the gateway.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/runtime/settings.hpp"
#include "tests/sim/engine.hpp"

namespace freshgate::sim {

// The third level of a topic, which chooses its rule.
enum class Sort : std::uint8_t {
  plain,    // no rule
  status,   // no rule: "online", and the will
  denied,   // no rule, but the broker refuses it
  event,    // `ttl`
  state,    // `queue: latest`
  live,     // `queue: none`
  command,  // `ttl` and `notify`, as all that follow
  dated,    // `timestamp`
  once,     // `id`
  toggle,   // `resend: false`
};

std::string_view name_of(Sort sort);
constexpr bool is_command(Sort sort) {
  return sort >= Sort::command;
}

struct Rules {
  enum class Mode : std::uint8_t { none, observe, enforce };
  static constexpr Duration max_future = 5s;

  Mode mode = Mode::enforce;
  Duration command_ttl = 5s;
  Duration event_ttl = 10s;
  Duration max_age = 5s;
  bool overtake = false;  // for Sort::command

  bool enforced() const { return mode == Mode::enforce; }
  // Whatever the mode.
  std::optional<Duration> ttl_of(Sort sort) const;
  std::string text() const;
};

// Of the command that it is about.
std::string_view topic_in_notice(std::string_view payload);
void set_policy(core::Settings& settings, const std::string& text);

}  // namespace freshgate::sim
