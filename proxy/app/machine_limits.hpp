// The defaults of those limits that follow the size of the machine. Nothing here measures it.
#pragma once

#include <cstdint>

#include "proxy/config/config.hpp"

namespace freshgate::app {

// Unless max_connections was given. A `memory` of 0 is unknown.
void fit_connections(config::Limits& limits, std::uint64_t memory);

// store_size, unless that was given. It only grows, so a disk that others fill for a while takes nothing
// away.
class StoreLimit {
 public:
  explicit StoreLimit(std::uint64_t stored_at_start);

  bool follows_disk(const config::Limits& limits) const;
  // `space` is what is free on the disk, with what the store has already. Returns whether `limits` changed.
  bool fit(config::Limits& limits, std::uint64_t space);

 private:
  std::uint64_t size_;
};

}  // namespace freshgate::app
