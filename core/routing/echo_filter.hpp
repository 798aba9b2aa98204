// MQTT 3.1.1 has no No Local, so such a broker sends a site's own messages back on topics that cross both
// ways.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <string_view>
#include <unordered_map>

#include "codec/packets.hpp"
#include "core/model/time.hpp"
#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {

class EchoFilter {
 public:
  // For each time that a message is written.
  void expect(std::string_view topic, std::string_view payload, Instant now) {
    if (order_.size() >= max_expected) forget_first();
    order_.push_back({fingerprint(0, {topic, payload}), now});
    ++counts_[order_.back().fingerprint].expected;
  }

  // True once for each of those, and for the broker's repeat of that packet.
  bool take(const codec::Publish& publish) {
    if (counts_.empty() && !publish.dup) return false;
    const std::uint64_t packet = fingerprint(publish.packet_id, {publish.topic, publish.payload});
    if (publish.dup && std::ranges::count(last_taken_, packet) > 0) return true;
    const auto found = counts_.find(fingerprint(0, {publish.topic, publish.payload}));
    if (found == counts_.end() || found->second.expected == 0) return false;
    if (last_taken_.size() >= max_repeated) last_taken_.pop_front();
    last_taken_.push_back(packet);
    --found->second.expected;
    ++found->second.taken;
    while (!order_.empty() && counts_[order_.front().fingerprint].taken > 0) forget_first();
    return true;
  }

  // These are not going to come back, and must not be taken for somebody else's message.
  void forget_before(Instant moment) {
    while (!order_.empty() && order_.front().written < moment) forget_first();
  }

 private:
  static constexpr std::size_t max_expected = 16'384;
  static constexpr std::size_t max_repeated = 1024;

  struct Written {
    std::uint64_t fingerprint;
    Instant written;
  };
  struct Counts {
    std::uint32_t expected = 0;
    std::uint32_t taken = 0;  // the earliest of their kind, and still in `order_`
  };

  void forget_first() {
    const auto found = counts_.find(order_.front().fingerprint);
    Counts& counts = found->second;
    --(counts.taken > 0 ? counts.taken : counts.expected);
    if (counts.taken + counts.expected == 0) counts_.erase(found);
    order_.pop_front();
  }

  std::list<Written> order_;
  std::deque<std::uint64_t> last_taken_;
  std::unordered_map<std::uint64_t, Counts> counts_;
};

}  // namespace freshgate::core
