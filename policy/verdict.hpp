// The verdict on one message, and what it is judged by.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "codec/properties.hpp"
#include "policy/drop_reason.hpp"

namespace freshgate::policy {

using Duration = std::chrono::milliseconds;
using UnixTime = std::chrono::sys_time<Duration>;

// A gap whose start is unknown. Small enough that sums of a few cannot overflow.
inline constexpr Duration endless = std::chrono::hours(24 * 365 * 1000);

// An age as people and programs are told it: an endless one is unknown.
inline std::optional<std::int64_t> known_age_ms(Duration age) {
  return age < endless ? std::optional(age.count()) : std::nullopt;
}

struct Rule;

enum class Direction : std::uint8_t { to_device, from_device };

struct Message {
  std::string_view client_id;
  std::string_view topic;
  std::string_view payload;
  codec::Properties properties;
  bool retain = false;
};

// What the gateway knows at the moment a message arrives.
struct Arrival {
  Direction direction = Direction::to_device;
  UnixTime wall_time;
  bool clock_trusted = true;
  bool require_sync = false;
  Duration backlog{0};  // it may have waited this long at the broker, which counted its expiry down
  Duration stall{0};    // it may have been stuck this long on the uplink, where nothing counted
  Duration silence{0};  // no stall is known of, but nothing has shown for this long that there was none
};

// How long a message may still live after its arrival, and the reason to record when that has passed.
// It is dead once `remaining` has fully elapsed.
struct Lifetime {
  Duration remaining{0};
  DropReason reason = DropReason::expired;
};

// Always the verdict of an enforcing rule: the caller applies observe mode.
struct Verdict {
  const Rule* rule = nullptr;
  std::optional<DropReason> drop;
  // The earliest of all limits; zero or negative for a message that is dropped as too old. An expiry of 0
  // from the broker gives one millisecond ("now or never"); from a device it sets no limit.
  std::optional<Lifetime> lifetime;
  // What Message Expiry alone allows. This much applies in observe mode too.
  std::optional<Duration> own_lifetime;
  bool clear_retain = false;
  std::optional<UnixTime> issued_at;
  Duration age{0};            // on arrival
  bool age_is_bound = false;  // it is the most that the age can be, not a measurement
  // The command's own expiry, if only probes of the uplink can keep it from being late.
  std::optional<Duration> life_to_protect;
  std::string id;      // the command id, if the rule names a source and the message has one
  std::string detail;  // for a drop, a sentence with the numbers behind it
};

}  // namespace freshgate::policy
