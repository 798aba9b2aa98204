// Traffic on a virtual clock.
#pragma once

#include <doctest/doctest.h>

#include "policy/judge.hpp"
#include "policy/load.hpp"
#include "proxy/traffic/census.hpp"

namespace freshgate::traffic::test {

struct Extras {
  bool retain = false;
  std::optional<std::uint32_t> expiry;
  std::string properties;
};

struct Wire {
  void to(const std::string& device, const std::string& topic, const std::string& payload = "1",
          const Extras& extras = {}) {
    pass(Direction::to_device, device, topic, payload, extras);
  }
  void from(const std::string& device, const std::string& topic, const std::string& payload = "1",
            const Extras& extras = {}) {
    pass(Direction::from_device, device, topic, payload, extras);
  }
  void pass(Direction direction, const std::string& device, const std::string& topic,
            const std::string& payload, const Extras& extras) {
    core::Message message{.key = {.direction = direction},
                          .topic = topic,
                          .payload = payload,
                          .properties = extras.properties,
                          .retain = extras.retain,
                          .arrived = now,
                          .arrived_wall = wall(),
                          .clock_trusted = true};
    if (extras.expiry)
      codec::PropertyWriter(message.properties)
          .add(codec::PropertyId::message_expiry_interval, *extras.expiry);
    const policy::Verdict verdict =
        policy::judge(*rules, {device, topic, payload, {}, extras.retain}, {direction});
    if (verdict.clear_retain) message.retain = false;
    census.add(device, message, verdict);
  }
  core::UnixTime wall() const { return core::UnixTime(Duration(1772619635000)) + now.time_since_epoch(); }
  std::vector<Tally> listed() const { return by_rule(census.tallies(), *rules); }

  std::shared_ptr<const policy::Policy> rules = std::make_shared<const policy::Policy>();
  Census census;
  Instant now;
};

}  // namespace freshgate::traffic::test
