// The fixed defaults are those of a large machine. A small one gets less.
#include "proxy/app/machine_limits.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::app {
namespace {

// Unread output, the messages that wait each way when memory is tight, and TLS on both sides.
constexpr std::uint64_t memory_per_connection = 128U << 10U;
constexpr std::uint64_t largest_store = config::Limits{}.store_size;
constexpr std::uint64_t smallest_store = 32 * config::mebibyte;

}  // namespace

void fit_connections(config::Limits& limits, std::uint64_t memory) {
  if (limits.max_connections_given || memory == 0) return;
  limits.max_connections = static_cast<std::size_t>(
      std::clamp<std::uint64_t>(memory / memory_per_connection, 2, limits.max_connections));
  // Or one address could take every place.
  if (!limits.max_connections_per_address_given)
    limits.max_connections_per_address = limits.max_connections / 2;
}

// What is stored leaves the tenth for commands free.
StoreLimit::StoreLimit(std::uint64_t stored_at_start)
    : size_(std::min(stored_at_start + stored_at_start / 8, largest_store)) {}

// Under drop_oldest, a lower quota would erase messages that the disk has room for.
bool StoreLimit::follows_disk(const config::Limits& limits) const {
  return !limits.store_size_given && limits.when_full == config::WhenFull::wait && size_ < largest_store;
}

bool StoreLimit::fit(config::Limits& limits, std::uint64_t space) {
  // A message that is larger than the quota is dropped, and does not wait for room.
  const std::uint64_t least = std::max(smallest_store, std::uint64_t{2} * limits.max_packet_size);
  const std::uint64_t wanted = std::min(std::max(space / 2, least), largest_store);
  // In large steps, since each one makes every session look at its settings.
  if (wanted > size_ + size_ / 4 || wanted == largest_store) size_ = wanted;
  return std::exchange(limits.store_size, size_) != size_;
}

}  // namespace freshgate::app
