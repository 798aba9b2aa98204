// Reads the description of a message from JSON.
#include <limits>
#include <stdexcept>

#include "policy/explain.hpp"
#include "policy/read_choice.hpp"
#include "policy/time_reader.hpp"
#include "util/document/reader.hpp"
#include "util/text.hpp"

namespace freshgate::policy {
namespace {

using document::Node;
using document::Type;

std::string text_or_json(const Node& node) {
  return node.type() == Type::string ? node.string() : node.json();
}

std::string read_hex(const Node& node) {
  std::string digits = node.string();
  std::erase(digits, ' ');
  auto bytes = util::from_hex(digits);
  if (!bytes) node.fail("expected pairs of hexadecimal digits, such as \"08 96 01\"");
  return std::move(*bytes);
}

// An object is handier, but only "K=V" can give a name twice.
void read_user_properties(const Node& node, Trial& trial) {
  if (node.type() == Type::object) {
    for (const Node& member : node.members())
      trial.user_properties.emplace_back(member.key(), text_or_json(member));
    return;
  }
  for (const Node& entry : node.type() == Type::array ? node.list() : std::vector{node}) {
    const std::string& pair = entry.string();
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos) entry.fail("expected NAME=VALUE");
    trial.user_properties.emplace_back(pair.substr(0, equals), pair.substr(equals + 1));
  }
}

std::uint32_t read_expiry(const Node& node) {
  if (node.type() == Type::number) {
    return static_cast<std::uint32_t>(node.integer(0, std::numeric_limits<std::uint32_t>::max()));
  }
  const std::int64_t ms = node.duration().count();
  if (ms % 1000 != 0) node.fail("a Message Expiry Interval is a whole number of seconds");
  return static_cast<std::uint32_t>(ms / 1000);
}

void read_circumstances(const document::Object& object, Trial& trial) {
  if (const auto now = object.find("now")) {
    try {
      trial.now = read_now(text_or_json(*now));
    } catch (const std::invalid_argument& error) {
      now->fail(error.what());
    }
  }
  read_choice(object, "direction", direction_names, trial.direction);
  if (const auto backlog = object.find("backlog")) trial.backlog = backlog->duration();
  if (const auto stall = object.find("stall")) trial.stall = stall->duration();
  if (const auto waited = object.find("waited")) trial.waited = waited->duration();
  if (const auto trusted = object.find("clock_trusted")) trial.clock_trusted = trusted->boolean();
  if (const auto sync = object.find("require_sync")) trial.require_sync = sync->boolean();
}

}  // namespace

std::vector<std::string_view> trial_keys() {
  return {"topic",          "payload",         "payload_hex",   "retain",
          "expiry",         "user_properties", "user_property", "correlation_data",
          "response_topic", "client",          "now",           "direction",
          "backlog",        "stall",           "clock_trusted", "require_sync",
          "waited"};
}

Trial read_trial(const document::Object& object) {
  Trial trial;
  trial.topic = object.require("topic").string();
  if (const auto payload = object.find("payload")) trial.payload = text_or_json(*payload);
  if (const auto hex = object.find("payload_hex")) {
    if (object.has("payload")) hex->fail(R"(give either "payload" or "payload_hex")");
    trial.payload = read_hex(*hex);
  }
  if (const auto retain = object.find("retain")) trial.retain = retain->boolean();
  if (const auto expiry = object.find("expiry")) trial.expiry_s = read_expiry(*expiry);
  // The second is how the command line spells it.
  for (const std::string_view key : {"user_properties", "user_property"}) {
    if (const auto properties = object.find(key)) read_user_properties(*properties, trial);
  }
  if (const auto data = object.find("correlation_data")) trial.correlation_data = data->string();
  if (const auto topic = object.find("response_topic")) trial.response_topic = topic->string();
  if (const auto client = object.find("client")) trial.client_id = client->string();
  read_circumstances(object, trial);
  return trial;
}

UnixTime read_now(std::string_view text) {
  const auto time = read_time(text, {}).time;
  if (!time || std::chrono::abs(time->time_since_epoch()) > 8 * endless) {
    throw std::invalid_argument(document::quote(text) +
                                " is not a time; write one such as 2026-03-04T10:20:35Z, or an epoch number");
  }
  return *time;
}

}  // namespace freshgate::policy
