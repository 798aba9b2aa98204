// Shared by the configuration tests.
#pragma once

#include <string>

#include "proxy/config/config.hpp"

namespace freshgate::config::testing {

// Every setting as a line "key=value", so that two configurations can be compared as text.
inline std::string dump(const Config& config) {
  std::string out;
  const auto text = [&](const char* key, const std::string& value) { out += key + ("=" + value) + "\n"; };
  const auto number = [&](const char* key, auto value) {
    text(key, std::to_string(static_cast<long long>(value)));
  };
  const auto server_tls = [&](const std::optional<net::TlsServerOptions>& tls) {
    if (tls) text("server_tls", tls->cert + "," + tls->key + "," + tls->client_ca + "," + tls->crl);
  };
  for (const Listener& listener : config.listeners) {
    text("listener", listener.url.to_string() + ">" + listener.upstream);
    server_tls(listener.tls);
  }
  for (const Upstream& upstream : config.upstreams) {
    text("name", upstream.name);
    for (const Url& url : upstream.urls) text("url", url.to_string());
    for (const std::string& glob : upstream.clients) text("client", glob);
    number("protocol", upstream.protocol);
    const net::TlsClientOptions& tls = upstream.tls;
    text("client_tls", tls.ca + "," + tls.cert + "," + tls.key + "," + tls.server_name);
    for (const std::string& name : tls.alpn) text("alpn", name);
    number("hold_for", upstream.hold_for.count());
    number("offline_login", upstream.offline_login.count());
    number("probe_interval", upstream.probe_interval.value_or(Duration{0}).count());
    number("connect_timeout", upstream.connect_timeout.count());
    number("backlog_settle", upstream.backlog_settle.count());
    number("spool_for", upstream.spool_for.count());
    number("forget_after", upstream.forget_after.count());
    number("connect_rate", upstream.connect_rate);
    number("publish_rate", upstream.publish_rate);
    number("proxy_protocol", upstream.proxy_protocol ? 1 : 0);
    if (const auto& login = upstream.login) {
      text("login", login->client_id + "," + login->user_name.value_or("") + "," + login->password_file);
      number("keep_alive", login->keep_alive_s);
      number("session_expiry", login->session_expiry_s);
    }
    if (const auto& control = upstream.control) {
      text("control", control->topic);
      number("interval", control->interval.count());
    }
    for (const auto& topic : upstream.bridge.value_or(std::vector<core::BridgedTopic>())) {
      text("bridged", topic.local_filter() + "," + topic.remote_filter());
      number("direction", topic.direction);
      number("qos", topic.qos);
    }
  }
  if (const auto& access = config.access) {
    text("access", access->password_file + "," + access->acl_file);
    number("anonymous", access->anonymous);
    number("certificate_user", access->certificate_user);
  }
  text("state_dir", config.state_dir);
  text("admin", config.admin.enabled ? config.admin.listen.to_string() : "off");
  server_tls(config.admin.tls);
  number("private_network", config.admin.private_network);
  for (const std::string& host : config.admin.hosts) text("host", host);
  const Limits& limits = config.limits;
  number("max_packet_size", limits.max_packet_size);
  number("max_devices", limits.max_devices);
  number("queue_messages", limits.queue_messages);
  number("queue_size", limits.queue_size);
  number("store_size", limits.store_size);
  number("when_full", limits.when_full);
  number("max_connections", limits.max_connections);
  number("max_connections_per_address", limits.max_connections_per_address);
  number("handshake_timeout", limits.handshake_timeout.count());
  number("login_failures", limits.login_failures);
  number("max_subscriptions", limits.max_subscriptions);
  number("max_ids", limits.max_ids);
  number("max_state_values", limits.max_state_values);
  number("state_size", limits.state_size);
  number("drop_history", limits.drop_history);
  number("history", config.journal.history);
  number("journal_payloads", config.journal.payloads);
  number("clock", config.clock);
  number("level", config.log.level);
  number("format", config.log.format);
  number("payloads", config.log.payloads);
  return out;
}

}  // namespace freshgate::config::testing
