// The ledger of orders, kept as orders.json in the state folder.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "proxy/net/timer.hpp"
#include "proxy/net/worker.hpp"
#include "proxy/orders/ledger.hpp"

namespace freshgate::app {

std::string new_secret();

class LedgerFile {
 public:
  // These two wait for the disk.
  // A gateway that was `restored` from a backup has had orders that a new file knows nothing of.
  LedgerFile(net::Loop& loop, const std::string& state_dir, bool restored);
  ~LedgerFile();
  LedgerFile(const LedgerFile&) = delete;
  LedgerFile& operator=(const LedgerFile&) = delete;

  const orders::Ledger& ledger() const { return ledger_; }
  // A save must follow.
  orders::Ledger& change();

  // `done` is given the error, or nothing once the ledger would survive a power cut. A save that fails is
  // tried again within a minute.
  void save(std::function<void(const std::string& error)> done = nullptr);
  // At most once a minute: anybody at the broker can cause a refusal, and must not wear the flash out.
  void save_sparingly();

 private:
  std::string path_;
  orders::Ledger ledger_;
  std::uint64_t changes_ = 0;
  std::uint64_t saved_changes_ = 0;
  net::Timer pause_;
  std::optional<net::Worker> worker_;
};

}  // namespace freshgate::app
