// The sites that a command is for, and what each last said.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proxy/cli/fleet/broker_client.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/orders/order.hpp"

namespace freshgate::cli {

struct Site {
  enum class State : std::uint8_t {
    unknown,  // the broker has no status of it
    offline,
    retained,  // the broker has a status that says online, of any age
    heard,     // it has sent one since this command began
  };

  std::string topic;
  State state = State::unknown;
  Json status{"{}"};
  std::vector<std::string> earlier_orders;  // the retained policy order's id, and those that it follows
};

class Roster {
 public:
  // Connects, and reads the retained statuses. Throws if it finds no site.
  explicit Roster(const FleetCommand& command);

  BrokerClient& broker() { return broker_; }
  // In the order of their topics. None is added later.
  const std::vector<Site*>& sites() const { return sites_; }

  // Has them send their status now, and waits a while for that.
  void ask(const std::vector<Site*>& sites);
  void read_retained_orders();

  std::function<void(const Site&)> on_status;

 private:
  void on_message(const codec::Publish& publish);

  const FleetCommand& command_;
  std::map<std::string, Site, std::less<>> by_topic_;
  std::vector<Site*> sites_;
  BrokerClient broker_;
};

}  // namespace freshgate::cli
