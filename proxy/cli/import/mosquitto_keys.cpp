// One table. A key without a remark is read by the import wherever it has an effect.
#include "proxy/cli/import/mosquitto_keys.hpp"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "util/document/reader.hpp"

namespace freshgate::cli {
namespace {

std::vector<MosquittoKey> make_keys() {
  using enum KeyScope;
  using enum ConfLine::Fate;
  using Names = std::initializer_list<std::string_view>;
  std::vector<MosquittoKey> keys;
  const auto read = [&](KeyScope scope, Names names) {
    for (const std::string_view name : names) keys.push_back({.name = name, .scope = scope});
  };
  const auto unused = [&](KeyScope scope, Names names, ConfLine::Fate fate, std::string_view remark,
                          std::string_view our_value = {}) {
    for (const std::string_view name : names) keys.push_back({name, scope, fate, remark, our_value});
  };

  read(general,
       {"include_dir", "per_listener_settings", "clientid_prefixes", "max_packet_size", "message_size_limit",
        "max_queued_messages", "max_queued_bytes", "global_max_connections", "persistent_client_expiration"});
  read(access, {"allow_anonymous", "password_file", "acl_file"});
  read(default_listener, {"port", "bind_address"});
  read(listener, {"listener", "protocol", "socket_domain", "bind_interface", "mount_point", "psk_hint",
                  "cafile", "capath", "certfile", "keyfile", "crlfile", "require_certificate",
                  "use_identity_as_username", "use_subject_as_username"});
  read(bridge, {"connection",
                "address",
                "addresses",
                "topic",
                "remote_clientid",
                "clientid",
                "remote_username",
                "username",
                "remote_password",
                "password",
                "cleansession",
                "keepalive_interval",
                "bridge_session_expiry_interval",
                "bridge_protocol_version",
                "bridge_cafile",
                "bridge_capath",
                "bridge_tls_use_os_certs",
                "bridge_certfile",
                "bridge_keyfile",
                "bridge_alpn",
                "notifications",
                "notification_topic",
                "notifications_local_only"});

  unused(general, {"pid_file", "user"}, needless, "that is up to the service manager");
  unused(general,
         {"log_dest", "log_type", "log_facility", "log_timestamp", "log_timestamp_format",
          "connection_messages", "websockets_log_level"},
         needless, R"(the log goes to standard error; see "log")");
  unused(general, {"autosave_interval", "autosave_on_changes", "persistence_file", "persistence_location"},
         needless, R"(what must survive is written at once, to "state_dir")");
  unused(
      general, {"persistence"}, lost,
      "freshgate keeps its own state, and starts without Mosquitto's retained messages, sessions and queues",
      "false");
  unused(general,
         {"max_inflight_messages", "max_inflight_bytes", "memory_limit", "set_tcp_nodelay", "retry_interval",
          "store_clean_interval", "websockets_headers_size", "packet_buffer_size"},
         needless, "freshgate sizes its own windows and buffers");
  unused(general, {"allow_duplicate_messages"}, lost, "overlapping filters bring one copy", "false");
  unused(general, {"check_retain_source"}, lost, "a retained message stays when its sender loses access",
         "false");
  unused(general, {"global_max_clients"}, lost, R"(see "max_devices" in "limits")", "-1");
  unused(general, {"max_keepalive"}, lost, "each device keeps the Keep Alive that it asks for", "65535");
  unused(general, {"queue_qos0_messages"}, lost,
         R"(QoS 0 waits for the uplink, but for a device only under a rule with "mailbox")", "false");
  unused(general, {"retain_available"}, lost, "retained messages are kept, except commands", "true");
  unused(general, {"sys_interval"}, lost, "there are no $SYS topics; see /metrics", "0");
  unused(general, {"upgrade_outgoing_qos"}, lost, "a message is never sent above its own QoS", "false");
  unused(general, {"enable_control_api"}, lost, "there are no $CONTROL topics; see the HTTP API", "false");

  constexpr std::string_view no_plugins =
      "there are no plugins, so its users and its limits on topics are GONE";
  unused(access, {"plugin", "auth_plugin"}, lost, no_plugins);
  unused(general, {"global_plugin", "plugin_load"}, lost, no_plugins);
  unused(access, {"plugin_opt_*", "auth_opt_*", "auth_plugin_deny_special_chars", "plugin_use"}, lost,
         "there are no plugins");
  unused(access, {"psk_file"}, lost, "there are no pre-shared keys");
  unused(access, {"allow_zero_length_clientid"}, lost, "a client without an id is given one", "true");
  unused(access, {"auto_id_prefix"}, lost, "assigned client ids have freshgate's own form");

  constexpr std::string_view tls_is_fixed = "TLS is 1.2 or 1.3, with the system's ciphers";
  unused(listener, {"ciphers", "ciphers_tls1.3", "dhparamfile"}, lost, tls_is_fixed);
  unused(listener, {"tls_version"}, lost, tls_is_fixed, "tlsv1.2");
  unused(listener, {"tls_engine", "tls_engine_kpass_sha1", "tls_keyform"}, lost,
         "keys are read from PEM files", "pem");
  unused(listener, {"http_dir"}, lost, "no files are served");
  unused(listener, {"max_connections"}, lost,
         R"("max_connections" in "limits" is for all listeners together)", "-1");
  unused(listener, {"max_qos"}, lost, "every QoS is taken", "2");
  unused(listener, {"max_topic_alias", "max_topic_alias_broker"}, needless, "a device may set 32 aliases");
  unused(listener, {"use_username_as_clientid"}, lost,
         "a device keeps its own client id, so write %u for %c in the ACL", "false");
  unused(listener, {"listener_allow_anonymous", "listener_auto_id_prefix", "accept_protocol_versions"}, lost,
         "all listeners let in the same clients");
  unused(listener, {"websockets_origin"}, lost, R"(name the page in the listener's "origins")");
  unused(listener, {"enable_proxy_protocol", "proxy_protocol_v2_require_tls"}, lost,
         "there is no PROXY protocol");
  unused(listener, {"disable_client_cert_date_checks"}, lost, "a certificate's dates are checked", "false");

  unused(bridge, {"local_clientid", "local_username", "local_password", "local_cleansession"}, needless,
         "the bridge does not log in here, and what waits to leave is kept");
  unused(bridge, {"try_private", "bridge_attempt_unsubscribe"}, needless,
         "freshgate keeps echoes and unbridged topics out by itself");
  unused(bridge, {"restart_timeout", "bridge_reload_type"}, needless,
         "freshgate reconnects by itself, and backs off");
  unused(bridge, {"bridge_receive_maximum", "bridge_max_topic_alias", "bridge_tcp_*"}, needless,
         "freshgate sizes its own windows and timeouts");
  unused(bridge, {"start_type", "idle_timeout", "threshold"}, lost, "the uplink is always connected",
         "automatic");
  unused(bridge, {"round_robin"}, lost, "addresses are tried in their order", "false");
  unused(
      bridge, {"bridge_insecure"}, lost,
      R"(the broker's name is always verified; if its certificate has another, set "server_name" in "tls")",
      "false");
  unused(bridge, {"bridge_tls_version"}, lost, tls_is_fixed, "tlsv1.2");
  unused(bridge, {"bridge_ciphers", "bridge_ciphers_tls1.3"}, lost, tls_is_fixed);
  unused(bridge, {"bridge_identity", "bridge_psk"}, lost,
         "there are no pre-shared keys; the broker must show a certificate");
  unused(bridge, {"bridge_require_ocsp"}, lost, "OCSP is not checked", "false");
  unused(bridge, {"bridge_bind_address"}, lost, "the routing table chooses the address");
  unused(bridge, {"bridge_max_packet_size"}, lost,
         R"("max_packet_size" in "limits" is for devices and broker alike)", "0");
  unused(bridge, {"bridge_outgoing_retain"}, lost, "the retain flag is removed only if an MQTT 5 broker asks",
         "true");
  return keys;
}

const std::vector<MosquittoKey>& all_keys() {
  static const std::vector<MosquittoKey> keys = make_keys();
  return keys;
}

}  // namespace

std::string_view MosquittoKey::present_name() const {
  if (name == "addresses") return "address";
  if (name == "clientid") return "remote_clientid";
  if (name == "username") return "remote_username";
  if (name == "password") return "remote_password";
  if (name == "auth_plugin") return "plugin";
  return name;
}

const MosquittoKey* find_mosquitto_key(std::string_view name) {
  const auto key = std::ranges::find_if(all_keys(), [&](const MosquittoKey& known) {
    return known.name.ends_with('*') ? name.starts_with(known.name.substr(0, known.name.size() - 1))
                                     : name == known.name;
  });
  return key == all_keys().end() ? nullptr : &*key;
}

std::string describe_unknown_key(std::string_view name) {
  std::vector<std::string_view> names;
  names.reserve(all_keys().size());
  for (const MosquittoKey& key : all_keys()) names.push_back(key.name);
  const auto nearest = document::nearest_name(name.substr(0, name.find_first_of("=:")), names);
  return "it does not begin with a key of Mosquitto's and a space" +
         (nearest ? "; did you mean " + document::quote(*nearest) + "?" : "");
}

void judge_unread(ConfLine& line) {
  const MosquittoKey& key = *find_mosquitto_key(line.key);
  const bool as_here = !line.value.empty() && line.word() == key.our_value;
  line.fate = as_here ? ConfLine::Fate::carried : key.fate;
  line.remark = key.remark;
}

}  // namespace freshgate::cli
