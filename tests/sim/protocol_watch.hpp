// Holds the gateway to MQTT's rules on one connection.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string_view>

#include "tests/sim/wire.hpp"

namespace freshgate::sim {

class ProtocolWatch {
 public:
  void on_read(const codec::Packet& packet);
  // The rule that writing this breaks, or nothing.
  std::string_view on_written(const codec::Packet& packet, std::size_t size, bool upstream);

  bool is_window_full() const { return in_flight_.size() == receive_maximum_; }
  bool awaits_answers() const { return !in_flight_.empty() || subacks_awaited_ > 0; }
  bool said_goodbye() const { return said_goodbye_; }

 private:
  void read_limits(codec::Properties properties);
  std::string_view check_publish(const codec::Publish& publish);
  std::string_view check_ack(const codec::Ack& ack);

  bool greeted_ = false;
  bool may_resend_ = false;  // on the same connection, which MQTT 5 forbids
  bool said_goodbye_ = false;
  std::size_t receive_maximum_ = 65'535;
  std::size_t max_packet_size_ = codec::max_remaining_length;
  std::uint32_t topic_alias_maximum_ = 0;
  std::map<PacketId, AckKind> in_flight_;  // with the answer that the gateway waits for
  std::multiset<std::pair<PacketId, AckKind>> owed_;
  std::multiset<PacketId> subacks_owed_;
  std::size_t subacks_awaited_ = 0;
  std::size_t pongs_owed_ = 0;
};

}  // namespace freshgate::sim
