// The history of drops: bounded, and searched without an index, since each index would cost writes.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "proxy/store/listings.hpp"
#include "proxy/store/sqlite.hpp"

namespace freshgate::store {

class DropTable {
 public:
  explicit DropTable(Connection& connection) : connection_(connection) {}

  void set_limit(std::uint64_t rows) { limit_ = rows; }
  // Inside the caller's transaction, which must also store the returned id in `meta`.
  DropId append(const std::vector<core::Drop>& drops);
  DropPage search(const DropSearch& search);

 private:
  DropId newest();
  DropId last_forgotten(DropId newest_id) const { return newest_id > limit_ ? newest_id - limit_ : 0; }

  Connection& connection_;
  std::uint64_t limit_ = std::numeric_limits<std::uint64_t>::max();
};

}  // namespace freshgate::store
