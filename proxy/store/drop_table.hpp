// The history of drops: bounded fairly, and searched without an index, since each index would cost writes.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "proxy/store/listings.hpp"
#include "proxy/store/sqlite.hpp"

namespace freshgate::store {

// Commands and other messages each have a history of their own size. Within one, a device's drops are its
// share.
class DropTable {
 public:
  explicit DropTable(Connection& connection) : connection_(connection) {}

  void set_limit(std::uint64_t rows) { limit_ = rows; }
  // Inside the caller's transaction, which must also store the returned id in `meta`.
  DropId append(const std::vector<core::Drop>& drops);
  DropPage search(const DropSearch& search);
  // For the migration from version 1, which had no shares.
  void share_out_all();

 private:
  using Totals = std::array<std::uint64_t, 2>;  // of other messages, and of commands

  DropId newest();
  Totals read_totals();
  void write_totals(const Totals& totals);
  void add_to_share(DropId id, const core::Drop& drop, Totals& totals);
  void forget_one(bool command, Totals& totals);

  Connection& connection_;
  std::uint64_t limit_ = std::numeric_limits<std::uint64_t>::max();
};

}  // namespace freshgate::store
