// `freshgate fleet`: watches many gateways and gives them orders, through their broker.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/config/url.hpp"
#include "proxy/net/tls.hpp"

namespace freshgate::cli {

inline constexpr int exit_site_failed = 1;

// Empty text means not given.
struct BrokerLogin {
  config::Url url;
  net::TlsClientOptions tls;
  std::string client_id;
  std::string user_name;
  std::string password_file;
};

struct FleetCommand {
  enum class Name : std::uint8_t { status, push, cancel };

  Name name = Name::status;
  BrokerLogin broker;
  std::vector<std::string> to;  // control topics, in which + stands for a level
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  bool json = false;
  bool prometheus = false;

  // For orders.
  std::string key_file;
  std::string policy_file;
  std::string id;
  std::optional<std::chrono::milliseconds> valid_for;
  std::uint32_t first = 0;
  std::chrono::milliseconds pause{0};
};

// Both return the exit status, and throw on bad input or if the broker cannot be used.
int show_fleet(const FleetCommand& command);
int give_orders(const FleetCommand& command);

}  // namespace freshgate::cli
