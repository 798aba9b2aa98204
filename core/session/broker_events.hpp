// What an open broker connection's packets, and its end, mean for the rest of its session.
#pragma once

#include <cstddef>
#include <string_view>

#include "core/session/session_parts.hpp"

namespace freshgate::core {

class BrokerEvents {
 public:
  explicit BrokerEvents(SessionParts& session) : session_(session) {}

  void attach(AcceptedLink link, bool session_present);
  // Watches it, and takes an orderly close a step further.
  void tend(Alarm& alarm);
  void on_packet(const codec::Packet& packet);
  void on_oversize(const codec::Publish& publish, std::size_t size);
  void on_malformed(const codec::Publish& publish, std::string_view fault);
  void on_fault(const codec::Error& error);
  void on_gone(Closure closure, const codec::Disconnect* disconnect, std::string_view why);
  void after_close();

 private:
  void on_publish(codec::Publish publish);
  void on_pingresp();
  void disconnect();
  bool will_only_follows() const;
  bool blames_own_packets();
  void on_closed(bool in_order);

  SessionParts& session_;
};

}  // namespace freshgate::core
