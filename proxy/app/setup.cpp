// Translates the configuration for the session machines and the network.
#include "proxy/app/setup.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/runtime/fingerprint.hpp"
#include "proxy/app/machine_limits.hpp"
#include "proxy/net/system.hpp"

namespace freshgate::app {
namespace {

net::TlsContextPtr checked(net::Result<net::TlsContextPtr> result, const std::string& place) {
  if (!result) throw std::runtime_error(place + ": " + result.error);
  return std::move(result.value);
}

net::TlsContextPtr upstream_context(const config::Upstream& upstream) {
  if (std::ranges::none_of(upstream.urls, &config::Url::uses_tls)) return nullptr;
  net::TlsClientOptions options = upstream.tls;
  if (upstream.has_device_certificates()) options.cert = options.key = "";
  return checked(net::make_tls_client(options), "upstream " + upstream.name);
}

// It must stay one visible file name, whatever a certificate authority has signed.
bool is_plain_file_name(std::string_view id) {
  return !id.empty() && id.size() <= 200 && id.front() != '.' &&
         std::ranges::none_of(id,
                              [](unsigned char byte) { return byte == '/' || byte < 0x20 || byte == 0x7F; });
}

std::string with_client_id(std::string path, std::string_view id) {
  constexpr std::string_view placeholder = config::client_id_placeholder;
  for (auto at = path.find(placeholder); at != std::string::npos;
       at = path.find(placeholder, at + id.size())) {
    path.replace(at, placeholder.size(), id);
  }
  return path;
}

core::UpstreamSettings upstream_settings(const config::Upstream& upstream) {
  std::optional<codec::Version> protocol;
  if (upstream.protocol == config::Protocol::v5) protocol = codec::Version::v5;
  if (upstream.protocol == config::Protocol::v3_1_1) protocol = codec::Version::v3_1_1;
  std::vector<std::uint64_t> url_tags;
  url_tags.reserve(upstream.urls.size());
  for (const config::Url& url : upstream.urls) {
    // A query holds credentials, which change while the broker stays the same.
    const std::string path = url.path.substr(0, url.path.find('?'));
    url_tags.push_back(core::fingerprint(url.port, {url.host, path}));
  }
  return {.name = upstream.name,
          .url_tags = std::move(url_tags),
          .clients = upstream.clients,
          .protocol = protocol,
          .device_certificates = upstream.has_device_certificates(),
          .hold_for = upstream.hold_for,
          .offline_login = upstream.offline_login,
          .probe_interval = upstream.probe_interval,
          .connect_timeout = upstream.connect_timeout,
          .backlog_settle = upstream.backlog_settle,
          .spool_for = upstream.spool_for,
          .forget_after = upstream.forget_after,
          .connects_per_second = static_cast<std::uint32_t>(upstream.connect_rate),
          .publish_rate = static_cast<std::uint32_t>(upstream.publish_rate),
          .login = upstream.login,
          .bridge = upstream.bridge,
          .control =
              upstream.control ? std::optional(core::ControlTopics(upstream.control->topic)) : std::nullopt};
}

core::ClockMode clock_mode(config::ClockMode mode) {
  if (mode == config::ClockMode::assume_correct) return core::ClockMode::assume_correct;
  if (mode == config::ClockMode::require_sync) return core::ClockMode::require_sync;
  return core::ClockMode::automatic;
}

}  // namespace

Setup prepare(const config::Source& source) {
  Setup setup{.loaded = config::load(source)};
  fit_connections(setup.loaded.config.limits, net::usable_memory());
  for (const config::Listener& listener : setup.config().listeners) {
    setup.listener_tls.push_back(
        listener.tls ? checked(net::make_tls_server(*listener.tls), "listener " + listener.url.to_string())
                     : nullptr);
  }
  for (const config::Upstream& upstream : setup.config().upstreams) {
    setup.upstream_tls.push_back(upstream_context(upstream));
  }
  const config::Admin& admin = setup.config().admin;
  if (admin.enabled && admin.tls) setup.admin_tls = checked(net::make_tls_server(*admin.tls), "admin");
  return setup;
}

core::Settings session_settings(const config::Loaded& loaded) {
  const config::Limits& limits = loaded.config.limits;
  core::Settings settings{
      .limits = {.max_packet_size = limits.max_packet_size,
                 .max_devices = limits.max_devices,
                 .queue_messages = limits.queue_messages,
                 .queue_size = limits.queue_size,
                 .store_size = limits.store_size,
                 .drop_oldest = limits.when_full == config::WhenFull::drop_oldest,
                 .handshake_timeout = limits.handshake_timeout,
                 .login_failures_per_minute = static_cast<std::uint32_t>(limits.login_failures),
                 .max_subscriptions = limits.max_subscriptions,
                 .max_ids = limits.max_ids,
                 .max_state_values = limits.max_state_values,
                 .state_size = limits.state_size},
      .journal = {.enabled = loaded.config.journal.history > 0, .payloads = loaded.config.journal.payloads},
      .clock = clock_mode(loaded.config.clock),
      .policy = loaded.policy,
      .policy_fingerprint = core::fingerprint(loaded.policy_includes, {loaded.policy_text}),
      .access = loaded.access};
  for (const config::Upstream& upstream : loaded.config.upstreams) {
    settings.upstreams.push_back(upstream_settings(upstream));
  }
  return settings;
}

net::WebSocketOptions mqtt_over_websocket(std::string path) {
  return {.subprotocols = {"mqtt", "mqttv3.1"}, .path = std::move(path)};
}

net::ConnectOptions connect_options(const Setup& setup, const core::Destination& destination) {
  const config::Upstream& upstream = setup.config().upstreams[destination.upstream];
  const config::Url& url = upstream.urls[destination.url];
  // A little shorter than the dial's own, so that the failure names the step that hung.
  net::ConnectOptions options{.host = url.host,
                              .port = url.port,
                              .timeout = upstream.connect_timeout - upstream.connect_timeout / 50};
  if (upstream.proxy_protocol) {
    options.proxy_header = {
        net::Address::parse(std::string(destination.device_address), destination.device_port)};
  }
  if (destination.probe) return options;
  if (url.uses_websocket()) options.websocket = mqtt_over_websocket(url.path);
  if (!url.uses_tls()) return options;
  options.tls = setup.upstream_tls[destination.upstream];
  if (upstream.has_device_certificates() && destination.certificate_names_id &&
      is_plain_file_name(destination.client_id)) {
    options.cert = with_client_id(upstream.tls.cert, destination.client_id);
    options.key = with_client_id(upstream.tls.key, destination.client_id);
  }
  return options;
}

}  // namespace freshgate::app
