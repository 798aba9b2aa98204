// Writes the policy that the numbers stand for.
#include "tests/sim/rules.hpp"

#include <array>
#include <functional>

#include "policy/load.hpp"

namespace freshgate::sim {

std::string_view name_of(Sort sort) {
  constexpr std::array names{"plain", "status",  "denied", "event", "state",
                             "live",  "command", "dated",  "once",  "toggle"};
  return names.at(static_cast<std::size_t>(sort));
}

std::optional<Duration> Rules::ttl_of(Sort sort) const {
  if (is_command(sort)) return command_ttl;
  return sort == Sort::event ? std::optional(event_ttl) : std::nullopt;
}

std::string Rules::text() const {
  if (mode == Mode::none) return R"({"rules": []})";
  const auto duration = [](Duration value) { return '"' + std::to_string(value.count()) + "ms\""; };
  const auto rule = [](Sort sort, const std::string& keys) {
    const std::string name(name_of(sort));
    return R"({"name": ")" + name + R"(", "topics": ["+/+/)" + name + R"(/+"], )" + keys + "},\n";
  };
  const std::string command =
      R"("kind": "command", "notify": {"topic": "notice/{client_id}"}, "ttl": )" + duration(command_ttl);
  return std::string(enforced() ? "{" : R"({"mode": "observe", )") + "\"rules\": [\n" +
         rule(Sort::event, R"("kind": "event", "ttl": )" + duration(event_ttl)) +
         rule(Sort::state, R"("kind": "state")") + rule(Sort::live, R"("kind": "event", "queue": "none")") +
         rule(Sort::command,
              command + (overtake ? R"(, "overtake": true)" : "") +
                  R"(, "reply": {"topics": ["answer/+"], "id": {"field": "/re"}, "within": "2s",
           "command_id": {"field": "/n"}, "rejected_when": {"field": "/error", "exists": true}})") +
         rule(Sort::dated,
              command + R"(, "timestamp": {"field": "/at", "max_age": )" + duration(max_age) + "}") +
         rule(Sort::once, command + R"(, "id": {"field": "/id"})") +
         rule(Sort::toggle, command + R"(, "resend": false)") + "]}";
}

std::string_view topic_in_notice(std::string_view payload) {
  constexpr std::string_view key = R"("topic":")";
  const std::string_view rest = payload.substr(payload.find(key) + key.size());
  return rest.substr(0, rest.find('"'));
}

void set_policy(core::Settings& settings, const std::string& text) {
  settings.policy = policy::load_policy(text, "policy.json").policy;
  settings.policy_fingerprint = std::hash<std::string>{}(text);
}

}  // namespace freshgate::sim
