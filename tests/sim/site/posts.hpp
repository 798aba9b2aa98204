// The true story of each message at a site: one Entry for each receiver that it is addressed to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "tests/sim/ledger.hpp"
#include "tests/sim/plan.hpp"

namespace freshgate::sim {

// A device's number, or this.
inline constexpr std::size_t cloud = 9;

// The first two levels of a topic.
enum class Address : std::uint8_t {
  one_device,   // to/ID: comes in
  all_devices,  // to/all: comes in
  broker,       // from/ID: goes out
  everyone,     // both/all: crosses both ways
};

struct Post {
  std::size_t sender = cloud;
  Entry common;                         // its arrivals at the gateway, and its acknowledgement
  std::map<std::size_t, Entry> copies;  // by receiver
  std::vector<std::size_t> subscribed;  // those receivers who were when it first arrived
  std::vector<Arrival> echoes;          // of a device's message, from the broker
  bool clear_dropped = false;           // the empty message that ended it as a retained value
};

class Posts {
 public:
  explicit Posts(const Plan& plan) : plan_(plan) {}

  // Gives `entry` its local topic and its payload. Its `device` is the one in the address, if any.
  Post& compose(std::size_t sender, Address address, Entry entry, Time now);
  Post* find(std::string_view payload);
  Entry* find(std::string_view payload, std::size_t receiver);
  // Of a command, whose topic is its own.
  Post& on_topic(std::string_view topic) {
    return posts_.at(std::stoul(std::string(topic.substr(topic.rfind('/') + 1))));
  }
  void note_notice(std::string_view topic, std::string_view payload, Entry::Notice fate);
  std::deque<Post>& all() { return posts_; }
  const std::deque<Post>& all() const { return posts_; }

 private:
  const Plan& plan_;
  std::deque<Post> posts_;
};

}  // namespace freshgate::sim
