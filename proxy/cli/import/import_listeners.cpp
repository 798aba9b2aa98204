// Reads each listener, and then settles on the one `access` that all must share.
#include "proxy/cli/import/import_listeners.hpp"

#include <algorithm>
#include <stdexcept>

#include "proxy/config/url.hpp"

namespace freshgate::cli {
namespace {

struct Admittance {
  bool operator==(const Admittance&) const = default;
  bool is_open_to_all() const { return anonymous && acl_file.empty(); }

  std::string password_file;
  std::string acl_file;
  bool anonymous = false;
};

struct OldListener {
  const ConfSection* section = nullptr;
  std::vector<std::string> urls;
  util::Json tls;
  Admittance admittance;
  std::optional<std::string> certificate_user;  // set if it demands certificates; empty if they name no user
};

bool uses_plugin(const MosquittoConf& conf, const ConfSection& section) {
  return section.find("plugin") != nullptr || conf.general.find("global_plugin") != nullptr ||
         conf.general.find("plugin_load") != nullptr;
}

Admittance read_admittance(const MosquittoConf& conf, const ConfSection& listener) {
  const ConfSection& section = conf.access_by_listener ? listener : conf.general;
  Admittance admittance{.anonymous = section.take_flag("allow_anonymous")};
  if (const ConfLine* line = section.take("password_file")) admittance.password_file = line->path();
  if (const ConfLine* line = section.take("acl_file")) admittance.acl_file = line->path();
  if (admittance.anonymous && uses_plugin(conf, section)) {
    section.find("allow_anonymous")->lose("a plugin may have limited what such clients can do");
    admittance.anonymous = false;
  }
  return admittance;
}

// Why no listener of freshgate's can stand in for it, or nothing.
std::string obstacle_to(const ConfSection& section) {
  if (section.find("mount_point") != nullptr) return "there is no mount_point to keep its clients apart";
  if (section.find("psk_hint") != nullptr) return "there are no pre-shared keys";
  if (const ConfLine* protocol = section.take("protocol");
      protocol != nullptr && protocol->word() != "mqtt" && protocol->word() != "websockets") {
    return "it speaks neither MQTT nor WebSocket";
  }
  const bool has_certificate = section.find("certfile") != nullptr;
  const bool demands_certificates = section.take_flag("require_certificate");
  if (has_certificate != (section.find("keyfile") != nullptr) || (demands_certificates && !has_certificate))
    return "TLS needs both certfile and keyfile";
  if (demands_certificates && section.find("cafile") == nullptr)
    return "the devices' CAs must be in one file; name it in cafile";
  return {};
}

void read_tls(const ConfSection& section, OldListener& listener) {
  const ConfLine* certificate = section.take("certfile");
  if (certificate == nullptr) return;
  listener.tls = {{"cert", certificate->path()}, {"key", section.take("keyfile")->path()}};
  if (!section.take_flag("require_certificate")) return;
  listener.tls["client_ca"] = section.take("cafile")->path();
  if (ConfLine* folder = section.take("capath")) folder->lose("only the CAs in cafile are trusted");
  if (const ConfLine* list = section.take("crlfile")) listener.tls["crl"] = list->path();
  const bool by_subject = section.take_flag("use_subject_as_username");
  listener.certificate_user = section.take_flag("use_identity_as_username") ? "common_name"
                              : by_subject                                  ? "subject"
                                                                            : "";
}

std::vector<std::string> hosts_of(const ConfSection& section, const std::string& host, bool has_ipv6) {
  if (ConfLine* interface = section.take("bind_interface")) {
    interface->lose("a listener takes an address; write the interface's in place of 127.0.0.1");
    return {"127.0.0.1"};
  }
  const ConfLine* domain = section.take("socket_domain");
  if (!host.empty()) return {host.find(':') == std::string::npos || host[0] == '[' ? host : "[" + host + "]"};
  if (domain != nullptr) return {domain->word() == "ipv6" ? "[::]" : "0.0.0.0"};
  return has_ipv6 ? std::vector<std::string>{"0.0.0.0", "[::]"} : std::vector<std::string>{"0.0.0.0"};
}

std::optional<OldListener> read_listener(const MosquittoConf& conf, const ConfSection& section,
                                         bool has_ipv6) {
  std::string port = "1883";
  std::string host;
  if (const ConfLine* line = section.take("listener")) {
    port = std::to_string(line->number(0, UINT16_MAX));
    if (const std::vector<std::string> words = words_of(line->value); words.size() > 1) host = words[1];
  }
  if (const ConfLine* line = section.take("port")) port = std::to_string(line->number(1, UINT16_MAX));
  if (const ConfLine* line = section.take("bind_address")) host = line->word();
  if (const std::string obstacle = port == "0" ? "there are no Unix sockets" : obstacle_to(section);
      !obstacle.empty()) {
    section.lose_all("this listener is left out: " + obstacle);
    return std::nullopt;
  }

  OldListener listener{.section = &section, .admittance = read_admittance(conf, section)};
  read_tls(section, listener);
  std::string scheme = listener.tls.is_null() ? "mqtt://" : "mqtts://";
  if (ConfLine* protocol = section.take("protocol");
      protocol != nullptr && protocol->word() == "websockets") {
    scheme = listener.tls.is_null() ? "ws://" : "wss://";
    protocol->lose(R"(WebSocket is, but a web page can connect only once it is in the listener's "origins")");
  }
  for (const std::string& one : hosts_of(section, host, has_ipv6)) {
    try {
      listener.urls.push_back(std::string(scheme).append(one).append(":").append(port));
      config::parse_listener_url(listener.urls.back());
    } catch (const std::invalid_argument& error) {
      section.first().fail(error.what());
    }
  }
  return listener;
}

// Mosquitto opens its default listener beside the others only if a line has changed it.
bool is_opened(const ConfSection& section) {
  const auto has = [&](std::string_view key) { return section.find(key) != nullptr; };
  const ConfLine* limit = section.find("max_connections");
  return has("port") || has("bind_address") || has("certfile") || has("cafile") || has("capath") ||
         has("psk_hint") || has("mount_point") || has("socket_domain") || has("password_file") ||
         (limit != nullptr && limit->word() != "-1") ||
         (has("protocol") && section.find("protocol")->word() != "mqtt");
}

OldListener local_listener(const MosquittoConf& conf, std::vector<std::string>& advice) {
  advice.emplace_back(
      "there is no listener, so only this machine can connect, as with Mosquitto 2; for other devices, "
      "listen "
      "on 0.0.0.0 and say in \"access\" who may log in");
  OldListener listener{.section = &conf.default_listener,
                       .urls = {"mqtt://127.0.0.1:1883"},
                       .admittance = read_admittance(conf, conf.default_listener)};
  const ConfSection& section = conf.access_by_listener ? conf.default_listener : conf.general;
  if (section.find("allow_anonymous") == nullptr && !uses_plugin(conf, section))
    listener.admittance.anonymous = listener.admittance.password_file.empty();
  return listener;
}

std::vector<OldListener> read_listeners(const MosquittoConf& conf, bool has_ipv6,
                                        std::vector<std::string>& advice) {
  std::vector<const ConfSection*> sections;
  if (is_opened(conf.default_listener)) sections.push_back(&conf.default_listener);
  for (const ConfSection& section : conf.listeners) sections.push_back(&section);
  if (sections.empty()) return {local_listener(conf, advice)};
  std::vector<OldListener> listeners;
  for (const ConfSection* section : sections) {
    if (auto listener = read_listener(conf, *section, has_ipv6)) listeners.push_back(std::move(*listener));
  }
  return listeners;
}

// The strictest that lets anybody in. Among equals, the first.
Admittance shared_admittance(const std::vector<OldListener>& listeners) {
  const auto strictness = [](const OldListener& listener) {
    const Admittance& own = listener.admittance;
    if (own.anonymous) return own.acl_file.empty() ? 1 : 2;
    if (!own.password_file.empty()) return 4;
    return listener.certificate_user.value_or("").empty() ? 0 : 3;
  };
  return listeners.empty() ? Admittance{} : std::ranges::max_element(listeners, {}, strictness)->admittance;
}

bool can_share(const OldListener& listener, const Admittance& shared,
               const std::optional<std::string>& user) {
  if (listener.certificate_user && listener.certificate_user != user) return false;
  // A certificate that names the user settles the login by itself.
  if (!listener.certificate_user.value_or("").empty()) return listener.admittance.acl_file == shared.acl_file;
  return listener.admittance == shared || listener.admittance.is_open_to_all();
}

}  // namespace

ImportedListeners import_listeners(const MosquittoConf& conf, bool has_ipv6,
                                   std::vector<std::string>& advice) {
  const std::vector<OldListener> listeners = read_listeners(conf, has_ipv6, advice);
  const Admittance shared = shared_admittance(listeners);
  std::optional<std::string> certificate_user;
  ImportedListeners imported;
  for (const OldListener& listener : listeners) {
    if (!can_share(listener, shared, certificate_user ? certificate_user : listener.certificate_user)) {
      listener.section->lose_all(R"(this listener is left out: all share one "access", and its own differs)");
      continue;
    }
    if (listener.certificate_user) certificate_user = listener.certificate_user;
    if (listener.admittance != shared && listener.admittance.anonymous) {
      listener.section->find("allow_anonymous")
          ->lose(R"(all listeners share one "access", so another's passwords and ACL now apply here too)");
    }
    for (const std::string& url : listener.urls) {
      imported.listeners.push_back({{"url", url}});
      if (!listener.tls.is_null()) imported.listeners.back()["tls"] = listener.tls;
    }
  }
  if (imported.listeners.empty()) {
    imported.listeners.push_back({{"url", "mqtt://127.0.0.1:1883"}});
    advice.emplace_back("no listener could be carried over, so only this machine can connect");
  }
  if (!shared.password_file.empty()) imported.access["password_file"] = shared.password_file;
  if (!shared.acl_file.empty()) imported.access["acl_file"] = shared.acl_file;
  if (shared.anonymous) imported.access["anonymous"] = true;
  if (!certificate_user.value_or("").empty()) imported.access["certificate_user"] = certificate_user;
  return imported;
}

}  // namespace freshgate::cli
