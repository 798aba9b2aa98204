// A close without a CONNACK comes from a broker that objects to that CONNECT, from one that is full, or from
// a tunnel or load balancer with nothing behind it. Only the last is an outage. This finds out which it was.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "core/link/upstream_health.hpp"

namespace freshgate::core {

class CloseInquiry final : public ConnectionOwner {
 public:
  enum class Finding : std::uint8_t {
    pending,
    answers,  // another CONNECT gets its CONNACK
    full,     // it gets none, but the connections that are open still work
    down,
  };

  // `asker` takes a step once there is a finding.
  CloseInquiry(LinkServices& services, UpstreamHealth& upstream, const Destination& destination,
               Actor& asker);

  Finding finding() const { return finding_; }

  void step(Alarm& alarm) override;
  void on_open(Connection& connection) override;
  void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
  void on_fault(Connection& connection, const codec::Error& error) override;
  void on_lost(Connection& connection, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  void ask_open_connections();
  void conclude(Finding finding);

  LinkServices& services_;
  UpstreamHealth& upstream_;
  Actor& asker_;
  std::size_t url_;
  std::unique_ptr<Connection> connection_;
  Instant deadline_;
  std::uint64_t pingresps_before_ = 0;
  Finding finding_ = Finding::pending;
};

}  // namespace freshgate::core
