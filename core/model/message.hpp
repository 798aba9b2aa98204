// A message as the gateway stores it. Enum numbers are stored: only append.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "codec/packets.hpp"
#include "core/model/payload.hpp"
#include "core/model/time.hpp"
#include "policy/drop_reason.hpp"

namespace freshgate::core {

using policy::Direction;  // to_device is a device's queue, from_device its spool
using policy::DropReason;

constexpr std::size_t index_of(Direction direction) {
  return static_cast<std::size_t>(direction);
}

// Both come from one counter that only grows.
using SessionId = std::uint64_t;
using Sequence = std::uint64_t;

struct MessageKey {
  SessionId session = 0;
  Direction direction = Direction::to_device;
  Sequence sequence = 0;  // its place in the order, which can change until it is stored
  auto operator<=>(const MessageKey&) const = default;
};

// Who made it: the other end of a connection, or the gateway.
enum class Origin : std::uint8_t { sender, notice, will, state_value };

enum class Stage : std::uint8_t {
  fresh,
  sent,      // it has a packet id, and the receiver may have it
  released,  // QoS 2: the receiver has it, and only PUBREL remains
};

// The part of a stored message that can change.
struct Progress {
  Stage stage = Stage::fresh;
  codec::PacketId packet_id = 0;
  Instant due = never;  // when it must be looked at again: its deadline, as far as that is known
  bool command = false;
  bool replaceable = false;  // by a later message on its topic
  bool observed = false;     // observe mode has recorded that it would have been dropped
  bool owns_id = false;      // it is no duplicate, so its id is free again if it is dropped unsent
  bool ahead = false;        // it overtakes, or precedes on its topic one that does
  bool journaled = false;    // its story has begun
  bool replaced = false;     // its receiver has taken a later one on its topic, and has not answered this one
};

struct Message {
  MessageKey key;
  std::string topic;
  Payload payload;
  std::string properties;  // an MQTT 5 block, as it arrived
  codec::QoS qos = codec::QoS::at_most_once;
  bool retain = false;
  Origin origin = Origin::sender;
  bool maybe_run = false;         // an earlier copy may have reached the receiver
  bool predates_restore = false;  // not stored: it may have been delivered after the backup was made

  // Enough of the arrival to judge it again under another policy.
  Instant arrived;
  UnixTime arrived_wall;
  bool clock_trusted = false;
  Duration backlog{0};
  Duration stall{0};
  Duration silence{0};
  // Not stored: time between boots that has been taken off `arrived` and `deadline`. Each load does so anew.
  Duration correction{0};

  // Fixed on arrival.
  std::string rule;
  Instant deadline = never;
  DropReason deadline_reason = DropReason::expired;
  Sequence number = 0;  // its first sequence, and its name for life; 0 if that is key.sequence

  // At a site.
  std::string sender;        // the device that published it; empty for the broker and the gateway
  std::string remote_topic;  // its name at the broker, if that differs
  bool urgent = false;       // it goes ahead in the spool that all devices share

  Progress progress;

  policy::Arrival arrival(bool require_sync) const {
    return {key.direction, arrived_wall, clock_trusted, require_sync, backlog, stall, silence};
  }
  void set_correction(Duration missed) {
    const Duration more = missed - std::exchange(correction, missed);
    arrived -= more;
    if (deadline != never) deadline -= more;
  }
  // For one of its moments that is kept elsewhere, and corrected there.
  Instant uncorrected(Instant moment) const { return moment == never ? never : moment + correction; }
  const std::string& wire_topic() const { return remote_topic.empty() ? topic : remote_topic; }

  // What it counts against a quota. The constant stands for its row, so that empty messages are not free.
  std::uint64_t size() const {
    return topic.size() + payload.size() + properties.size() + sender.size() + remote_topic.size() + 64;
  }
};

}  // namespace freshgate::core
