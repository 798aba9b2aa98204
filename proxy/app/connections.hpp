// Joins network streams to the gateway, as its links.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/gateway/gateway.hpp"
#include "proxy/app/machine_clocks.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/timer.hpp"

namespace freshgate::app {

class Connections {
 public:
  Connections(net::Loop& loop, MachineClocks& clocks);
  ~Connections();

  void serve(core::Gateway& gateway) { gateway_ = &gateway; }
  void set_max_packet_size(std::size_t bytes);

  // By listener; null where there is none. Devices whose certificates these refuse are disconnected.
  void set_listener_tls(std::vector<net::TlsContextPtr> contexts);

  void accept(net::StreamPtr stream, std::size_t listener, std::optional<std::size_t> upstream);
  core::Transport& connect(net::ConnectOptions options, core::Connection& peer);

  // Frees those that have ended. Not from within one of their callbacks.
  void collect();
  bool empty() const;

 private:
  class Connection;

  Connection& add();
  void check_some_certificates();

  net::Loop& loop_;
  MachineClocks& clocks_;
  core::Gateway* gateway_ = nullptr;
  net::Marks marks_;
  std::list<Connection> open_;
  std::list<Connection> ended_;
  std::vector<net::TlsContextPtr> listener_tls_;
  std::list<Connection>::iterator unchecked_;  // the first in `open_` that `listener_tls_` has yet to judge
  net::Timer checking_{loop_, [this] { check_some_certificates(); }};
};

}  // namespace freshgate::app
