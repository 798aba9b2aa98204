// What a device's packets, and its leaving, mean for the rest of its session.
#pragma once

#include <string_view>

#include "core/session/session_parts.hpp"

namespace freshgate::core {

class DeviceEvents {
 public:
  explicit DeviceEvents(SessionParts& session) : session_(session) {}

  void on_packet(const codec::Packet& packet);
  void on_gone(const codec::Disconnect& disconnect, std::string_view why);
  void reject(const codec::Error& error);
  void dismiss(codec::ReasonCode reason, std::string_view why);
  void displace(const codec::Disconnect* disconnect, std::string_view why);

 private:
  void on_subscribe(const codec::Subscribe& subscribe);
  void on_disconnect(const codec::Disconnect& disconnect);
  void detach();

  SessionParts& session_;
};

}  // namespace freshgate::core
