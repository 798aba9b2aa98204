// A Rig whose gateway is a site: "to/#" comes in, "from/#" goes out and "both/#" does both, under "site/".
#pragma once

#include <memory>
#include <string>
#include <utility>

#include <doctest/doctest.h>

#include "tests/unit/core/rig.hpp"

namespace freshgate::sim {

struct SiteRig {
  explicit SiteRig(const std::string& more_keys = "") : rig(more_keys) {
    using enum core::BridgeDirection;
    rig.upstream().login = {.client_id = "site"};
    rig.upstream().bridge = {
        {"to/#", in, "", "site/"}, {"from/#", out, "", "site/"}, {"both/#", both, "", "site/"}};
    set_access({.anonymous = true});
  }

  void set_access(policy::Access access, const std::string& acl = "") {
    std::vector<std::string> warnings;
    if (!acl.empty())
      access.acl = std::make_shared<policy::Acl>(policy::read_acl_file({"acl", acl}, warnings));
    rig.machine.settings.access = std::make_shared<policy::Access>(std::move(access));
  }
  // Waits until the first replay is long over.
  void start() {
    rig.machine.start();
    rig.wait(30s);
  }
  Puppet& device(const std::string& id, std::string_view filter = "",
                 codec::SubscriptionOptions options = {.qos = QoS::exactly_once}) {
    Puppet& puppet = rig.connect({.id = id});
    REQUIRE(puppet.is_accepted());
    if (!filter.empty()) puppet.send(codec::Subscribe{1, {{filter, options}}, {}});
    rig.wait(0ms);
    return puppet;
  }
  // Returns whether it is acknowledged at once.
  bool publish(Puppet& sender, const Letter& letter) {
    const std::size_t before = acks(sender);
    sender.send(letter, letter.qos == QoS::at_most_once ? 0 : ++last_id);
    rig.wait(0ms);
    return acks(sender) > before;
  }
  static std::size_t acks(const Puppet& sender) {
    return std::ranges::count_if(sender.heard, [](const std::string& line) {
      return line.starts_with("PUBACK") || line.starts_with("PUBREC");
    });
  }
  // As "topic=payload", separated by spaces.
  std::string retained() const {
    std::string text;
    rig.machine.gateway().visit_state_values([&](const core::StateValue& value) {
      text += (text.empty() ? "" : " ") + value.topic + "=" + value.payload;
      return true;
    });
    return text;
  }
  void outage(Duration span) {
    rig.broker.go_down(span, true);
    rig.wait(0ms);
  }

  Rig rig;
  PacketId last_id = 0;
};

}  // namespace freshgate::sim
