// How old a message is, and so when it dies: the policy's verdict as a deadline on the gateway's clock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/runtime/clock.hpp"
#include "policy/rule.hpp"
#include "policy/verdict.hpp"

namespace freshgate::core {

// How long a message may have been on its way before it arrived.
struct Unseen {
  Duration backlog{0};  // at the broker
  Duration stall{0};    // in a connection
  Duration silence{0};  // since the way was last shown to be free of stalls
};

// A message, with what the policy in force makes of it. A reload judges every one again.
struct Judged : Message {
  const policy::Rule* matched = nullptr;
  Duration age_on_arrival{0};
  std::string id;
  Instant observed_deadline = never;  // what the deadline would be if the rule were enforced
  DropReason observed_reason = DropReason::expired;
  enum class Age : std::uint8_t {
    measured,
    bounded,
    unknown,  // it is from before a reboot, and no trusted clock says how long ago
  } age_is = Age::measured;

  bool observing() const { return matched != nullptr && matched->mode == policy::Mode::observe; }
  bool is_command() const { return matched != nullptr && matched->kind == policy::Kind::command; }
  bool guarded() const { return is_command() && !observing(); }
  bool once_only() const { return matched != nullptr && !matched->resend; }
  bool age_is_bound() const { return age_is == Age::bounded; }
  Duration age(Instant now) const { return age_on_arrival + (now - arrived); }
  policy::Message view(std::string_view client_id) const {
    // A site's spool holds the messages of all its devices.
    if (key.direction == Direction::from_device && !sender.empty()) client_id = sender;
    return {client_id, topic, payload, codec::Properties(properties), retain};
  }
};

// Among copies that differ only in their receivers. The payload is then read once for a run under one rule.
using SharedVerdict = std::optional<policy::Verdict>;

// Judges it as of its arrival. Its deadline only ever comes closer, unless its rule now merely observes.
policy::Verdict judge(const Settings& settings, std::string_view client_id, Judged& message,
                      SharedVerdict* shared = nullptr);
// Moves a message from an earlier boot by the time that the gateway's clock missed. False if that is unknown.
bool correct_for_reboots(const Clock& clock, Message& message);
// The properties to send: as they came, with the seconds that remain. They may live in `scratch`.
codec::Properties outgoing_properties(const Message& message, Instant now, std::string& scratch);
// Such as "12.3 s".
std::string seconds_text(Duration duration);

}  // namespace freshgate::core
