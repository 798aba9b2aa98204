// The topics by which a gateway is watched and given orders, and what comes in on them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace freshgate::core {

inline constexpr std::string_view offline_status = R"({"online": false})";

struct ControlTopics {
  explicit ControlTopics(const std::string& site)
      : status(site + "/status"),
        ask(site + "/ask"),
        policy(site + "/orders/policy"),
        cancel(site + "/orders/cancel") {}

  bool has(std::string_view topic) const {
    return topic == status || topic == ask || topic == policy || topic == cancel;
  }

  std::string status;
  std::string ask;
  std::string policy;
  std::string cancel;
};

struct ControlEvent {
  enum class Kind : std::uint8_t { connected, asked, order };

  Kind kind = Kind::connected;
  std::string_view payload;
  bool may_be_repeat = false;  // the broker's own: a retained message for a new subscription, or a resend
};

}  // namespace freshgate::core
