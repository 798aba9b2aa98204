// A configuration with everything it names read and checked, so that putting it in force cannot fail.
#pragma once

#include <optional>
#include <vector>

#include "core/runtime/host.hpp"
#include "core/runtime/settings.hpp"
#include "proxy/config/load.hpp"
#include "proxy/net/stream.hpp"

namespace freshgate::app {

struct Setup {
  config::Loaded loaded;
  std::vector<net::TlsContextPtr> listener_tls;  // by position; null where there is none
  std::vector<net::TlsContextPtr> upstream_tls;
  net::TlsContextPtr admin_tls;

  const config::Config& config() const { return loaded.config; }
};

// Reads files, on any thread. Throws a sentence that names the cause.
Setup prepare(const config::Source& source);

core::Settings session_settings(const config::Loaded& loaded);
net::ConnectOptions connect_options(const Setup& setup, const core::Destination& destination);
net::WebSocketOptions mqtt_over_websocket(std::string path);

}  // namespace freshgate::app
