// The addresses on which devices connect.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "proxy/admin/server.hpp"
#include "proxy/app/connections.hpp"
#include "proxy/app/setup.hpp"
#include "proxy/net/connection_limits.hpp"
#include "proxy/net/listener.hpp"

namespace freshgate::app {

class Listeners {
 public:
  // Throws a sentence if an address cannot be had. `setup` is followed through reloads.
  Listeners(net::Loop& loop, Connections& connections, const Setup& setup);

  void on_reloaded();
  void announce() const;
  const std::vector<config::Url>& urls() const { return urls_; }
  void close() { listeners_.clear(); }
  admin::ConnectionCounts counts() const { return {limits_->count(), refused_}; }
  // Why freshgate must not connect to `target`, or nothing.
  std::string objection_to(const net::Address& target) const;

 private:
  void open(net::Loop& loop, std::size_t index);
  std::optional<std::size_t> upstream_of(std::size_t index) const;

  Connections& connections_;
  const Setup& setup_;
  std::shared_ptr<net::ConnectionLimits> limits_;
  std::vector<std::unique_ptr<net::Listener>> listeners_;
  std::vector<config::Url> urls_;  // as bound, and kept after close()
  std::uint64_t refused_ = 0;
};

}  // namespace freshgate::app
