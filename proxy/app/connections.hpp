// Joins network streams to the gateway, as its links.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>

#include "core/gateway/gateway.hpp"
#include "proxy/app/machine_clocks.hpp"
#include "proxy/net/stream.hpp"

namespace freshgate::app {

class Connections {
 public:
  Connections(net::Loop& loop, MachineClocks& clocks);
  ~Connections();

  void serve(core::Gateway& gateway) { gateway_ = &gateway; }
  void set_max_packet_size(std::size_t bytes);

  void accept(net::StreamPtr stream, std::optional<std::size_t> upstream);
  core::Transport& connect(net::ConnectOptions options, core::Connection& peer);

  // Frees those that have ended. Not from within one of their callbacks.
  void collect();
  bool empty() const;

 private:
  class Connection;

  Connection& add();

  net::Loop& loop_;
  MachineClocks& clocks_;
  core::Gateway* gateway_ = nullptr;
  net::Marks marks_;
  std::list<Connection> open_;
  std::list<Connection> ended_;
};

}  // namespace freshgate::app
