// What the ready policies' own tests cannot say: resends, ids and replies.
#include "policy/ready.hpp"

#include "policy/judge.hpp"
#include "reply_support.hpp"

namespace freshgate::policy::test {
namespace {

LoadedPolicy ready(const std::string& name) {
  return load_policy(R"({"include": ")" + name + R"("})", "");
}

TEST_CASE("what adds up is not resent, and what sets a value is") {
  const std::string rows[][4] = {
      {"tasmota", "cmnd/lamp/Dimmer", "+", "50"},
      {"tasmota", "cmnd/lamp/dimmer2", "-10", "10"},
      {"zigbee2mqtt", "zigbee2mqtt/lamp/set", R"({"brightness_step": 40})", R"({"brightness": 40})"},
      {"home-assistant", "homeassistant/switch/pump/set", "TOGGLE", "ON"},
      {"esphome", "shed/switch/pump/command", "TOGGLE", "ON"},
  };
  for (const auto& row : rows) {
    CAPTURE(row[2]);
    const auto policy = ready(row[0]).policy;
    CHECK_FALSE(policy->match({.topic = row[1], .payload = row[2]})->resend);
    const Rule* absolute = policy->match({.topic = row[1], .payload = row[3]});
    CHECK((absolute->resend && absolute->mailbox));
  }
}

TEST_CASE("a ThingsBoard device's own request has no id") {
  const auto policy = ready("thingsboard").policy;
  const Message request{.topic = "v1/devices/me/rpc/request/2"};
  CHECK(judge(*policy, request, {.direction = Direction::to_device}).id == "2");
  CHECK(judge(*policy, request, {.direction = Direction::from_device}).id == "");
}

TEST_CASE("each system's answer is understood") {
  // The policy, a command, an answer, and what that says.
  const std::string rows[][6] = {
      {"tasmota", "cmnd/pump/POWER", "ON", "stat/pump/RESULT", R"({"POWER": "ON"})", "executed"},
      {"tasmota", "farm/pump/cmnd/Powr", "ON", "farm/pump/stat/RESULT", R"({"Command": "Unknown"})",
       "rejected"},
      {"zigbee2mqtt", "zigbee2mqtt/barn/fan/set", "{}", "zigbee2mqtt/barn/fan", "{}", "executed"},
      {"zigbee2mqtt", "zigbee2mqtt/barn/fan/set", "{}", "zigbee2mqtt/barn/lamp", "{}", ""},
      {"zigbee2mqtt", "zigbee2mqtt/bridge/request/device/remove", R"({"transaction": 5})",
       "zigbee2mqtt/bridge/response/device/remove", R"({"transaction": 5, "status": "error"})", "rejected"},
      {"homie", "homie/boiler/burner/power/set", "true", "homie/boiler/burner/power", "true", "executed"},
      {"homie", "homie/5/boiler/burner/power/set", "true", "homie/5/boiler/burner/power", "true", "executed"},
      {"shelly", "shellies/shed/rpc", R"({"id": 3, "src": "hub", "method": "Cover.Open"})", "hub/rpc",
       R"({"id": 3, "error": {"code": -109}})", "rejected"},
      {"thingsboard", "v2/r/req/j/7", "{}", "v2/r/res/j/7", "{}", "executed"},
      {"thingsboard", "v1/devices/me/rpc/request/7", "{}", "v1/devices/me/rpc/response/8", "{}", ""},
      {"vda5050", "uagv/v2/acme/17/instantActions", R"({"actions": [{"actionId": "a"}]})",
       "uagv/v2/acme/17/state", R"({"actionStates": [{"actionId": "a", "actionStatus": "RUNNING"}]})",
       "pending"},
      {"aws-iot", "$aws/commands/things/g/executions/e/request/json", "{}",
       "$aws/commands/things/g/executions/e/response/json", R"({"status": "TIMED_OUT"})", "rejected"},
      {"aws-iot", "$aws/commands/things/g/executions/e/request/cbor", "",
       "$aws/commands/things/g/executions/e/response/cbor", "\xA1\x66status\x69SUCCEEDED", "executed"},
      {"aws-iot", "$aws/things/g/shadow/update/delta", "{}", "$aws/things/g/shadow/update",
       R"({"state": {"reported": {}}})", "executed"},
      {"azure-iot-hub", "$iothub/methods/POST/open/?$rid=1", "{}", "$iothub/methods/res/500/?$rid=1", "{}",
       "rejected"},
      {"sparkplug-b", "spBv1.0/plant/NCMD/line1", "\x12\x14Node Control/Rebirth",
       "spBv1.0/plant/NBIRTH/line1", "", "executed"},
      {"home-assistant", "homeassistant/cover/shed/door/set", "OPEN", "homeassistant/cover/shed/door/state",
       "open", "executed"},
      {"esphome", "shed/cover/door/position/command", "40", "shed/cover/door/position/state", "40",
       "executed"},
  };
  for (const auto& row : rows) {
    CAPTURE(row[1]);
    Conversation device(ready(row[0]));
    REQUIRE(device.gets(row[1], row[2]));
    CHECK(device.says(row[3], row[4]) == (row[5].empty() ? "" : "1 " + row[5]));
  }
}

}  // namespace
}  // namespace freshgate::policy::test
