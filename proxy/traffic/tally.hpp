// What is known of the messages on one topic or filter, in one direction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/model/time.hpp"

namespace freshgate::traffic {

using core::Duration;
using core::Instant;
using policy::Direction;

struct Sample {
  policy::Message view() const { return {device, topic, payload, codec::Properties(properties), retain}; }
  std::size_t bytes() const { return device.size() + topic.size() + payload.size() + properties.size(); }

  std::string device;
  std::string topic;
  std::string payload;
  std::string properties;
  std::size_t payload_size = 0;
  bool whole = true;  // nothing above was cut
  bool retain = false;
  bool clock_trusted = true;
  Instant at;
  core::UnixTime wall;
};

// Counts in this minute and the one before.
class Rate {
 public:
  void add(Instant at, std::uint64_t count = 1);
  void add(const Rate& other);
  std::uint64_t in_last_minute(Instant now) const;

 private:
  Instant start_;
  std::uint64_t current_ = 0;
  std::uint64_t previous_ = 0;
};

// The Message Expiry Intervals that were met, in seconds.
struct Expiries {
  void add(const Expiries& other);

  std::uint64_t count = 0;
  std::uint32_t least = UINT32_MAX;
  std::uint32_t most = 0;
};

struct Tally {
  // Takes its counts and all its samples.
  void absorb(Tally&& other);
  void keep_latest_samples(std::size_t most);
  const Sample& latest() const;

  Direction direction = Direction::to_device;
  std::string label;  // a rule's name, or whatever else must not be folded together
  std::string filter;
  std::uint64_t count = 0;
  std::uint64_t retained = 0;
  Expiries expiries;
  Rate rate;
  Instant last;
  std::vector<Sample> samples;  // never empty
};

}  // namespace freshgate::traffic
