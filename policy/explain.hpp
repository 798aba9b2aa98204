// The verdict on a message that someone describes, and why: for the command line, the API and a policy's
// tests.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "policy/notice.hpp"
#include "policy/policy.hpp"
#include "policy/verdict.hpp"

namespace freshgate::document {
class Node;
class Object;
}  // namespace freshgate::document

namespace freshgate::policy {

struct Trial {
  std::string client_id;
  std::string topic;
  std::string payload;
  bool retain = false;
  std::optional<std::uint32_t> expiry_s;
  std::vector<std::pair<std::string, std::string>> user_properties;
  std::optional<std::string> correlation_data;
  std::optional<std::string> response_topic;
  std::optional<UnixTime> now;
  Direction direction = Direction::to_device;
  Duration backlog{0};
  Duration stall{0};
  Duration waited{0};  // in the gateway, after it arrived at `now`
  bool clock_trusted = true;
  bool require_sync = false;
};

// The keys of a trial in JSON: topic, payload or payload_hex, retain, expiry, user_properties, client, now
// and so on. The reader throws document::Error, and ignores any further keys of the object.
std::vector<std::string_view> trial_keys();
Trial read_trial(const document::Object& object);

// For `--now`: an epoch number, or a date and time with its offset. Throws std::invalid_argument.
UnixTime read_now(std::string_view text);

struct Explanation {
  std::optional<DropReason> drop;        // what happens, with observe mode applied
  std::optional<DropReason> would_drop;  // what observe mode lets pass
  std::optional<std::string> rule;
  std::optional<Kind> kind;
  Mode mode = Mode::enforce;
  UnixTime now;
  std::optional<UnixTime> issued_at;
  std::optional<UnixTime> deadline;
  std::optional<DropReason> deadline_reason;  // recorded if it is still waiting then
  std::optional<UnixTime> enforced_deadline;  // differs from `deadline` only in observe mode
  Duration age{0};
  bool clear_retain = false;
  std::string id;
  std::string detail;
  std::vector<Notice> notices;
};

// A message that MQTT cannot carry.
struct ImpossibleMessage : std::invalid_argument {
  ImpossibleMessage(std::string_view trial_key, const std::string& problem)
      : std::invalid_argument(problem), key(trial_key) {}
  std::string_view key;
};

// `now` counts unless the trial has its own. Throws ImpossibleMessage.
Explanation explain(const Policy& policy, const Trial& trial, UnixTime now);

nlohmann::ordered_json to_json(const Explanation& explanation);
// A few lines for a terminal, each ended. The first begins with "deliver" or "drop".
std::string to_text(const Explanation& explanation);

}  // namespace freshgate::policy
