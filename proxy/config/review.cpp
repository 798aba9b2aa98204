// Finds settings that contradict each other, or that would quietly do nothing.
#include "proxy/config/review.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>

#include <unistd.h>

#include "proxy/net/address.hpp"
#include "util/document/reader.hpp"

namespace freshgate::config {
namespace {

using document::quote;
using Findings = std::vector<Finding>;

std::string item(const char* list, std::size_t index) {
  return std::string(list) + "[" + std::to_string(index) + "]";
}

std::optional<net::Address> address_of(const std::string& host) {
  return net::Address::parse(host == "localhost" ? "127.0.0.1" : host);
}

// Would a connection to `target` arrive at `listening`? Names are not resolved: DNS may be down at boot.
bool reaches(const Endpoint& target, const Endpoint& listening) {
  if (target.port != listening.port || target.port == 0) return false;
  const auto to = address_of(target.host);
  const auto on = address_of(listening.host);
  if (!to || !on) return target.host == listening.host;
  if (*to == *on) return true;
  return on->is_wildcard() && (to->is_v4() || !on->is_v4()) && to->is_local();
}

// IPv4 and IPv6 may each have a listener of their own on one port.
bool collide(const Endpoint& one, const Endpoint& other) {
  const auto first = address_of(one.host);
  const auto second = address_of(other.host);
  if (first && second && first->is_v4() != second->is_v4()) return false;
  return reaches(one, other) || reaches(other, one);
}

void review_listener(const Config& config, std::size_t index, Findings& findings) {
  const Listener& listener = config.listeners[index];
  const std::string path = item("listeners", index);
  const std::string url = listener.url.to_string();
  if (listener.url.uses_tls() && !listener.tls) {
    findings.push_back({true, path, url + R"( needs "tls", with "cert" and "key", in a configuration file)"});
  }
  if (!listener.url.uses_tls() && listener.tls) {
    findings.push_back({true, path + ".tls", url + " is not encrypted; use mqtts:// or wss://"});
  }
  if (!listener.url.uses_websocket() && !listener.origins.empty()) {
    findings.push_back(
        {true, path + ".origins", "no web page can connect to " + url + "; use ws:// or wss://"});
  }

  std::vector<std::string_view> names;
  names.reserve(config.upstreams.size());
  for (const Upstream& upstream : config.upstreams) names.emplace_back(upstream.name);
  if (!listener.upstream.empty() && std::find(names.begin(), names.end(), listener.upstream) == names.end()) {
    const auto nearest = document::nearest_name(listener.upstream, names);
    findings.push_back({true, path + ".upstream",
                        "no upstream is named " + quote(listener.upstream) +
                            (nearest ? "; did you mean " + quote(*nearest) + "?" : "")});
  }

  for (std::size_t earlier = 0; earlier < index; ++earlier) {
    if (!collide(listener.url.endpoint(), config.listeners[earlier].url.endpoint())) continue;
    findings.push_back({true, path + ".url", url + " uses the same port as " + item("listeners", earlier)});
  }
  if (config.admin.enabled && config.admin.listen_given &&
      collide(listener.url.endpoint(), config.admin.listen)) {
    findings.push_back({true, "admin.listen", "the listener " + url + " uses the same port"});
  }
}

void review_urls(const Config& config, const Upstream& upstream, const std::string& path,
                 Findings& findings) {
  for (const Url& url : upstream.urls) {
    for (const Listener& listener : config.listeners) {
      if (!reaches(url.endpoint(), listener.url.endpoint())) continue;
      findings.push_back({true, path + ".urls",
                          url.to_string() + " is freshgate's own listener, " + listener.url.to_string() +
                              "; if the broker runs on this machine, listen on another port"});
    }
  }
  const auto encrypted = static_cast<std::size_t>(std::count_if(
      upstream.urls.begin(), upstream.urls.end(), [](const Url& url) { return url.uses_tls(); }));
  if (upstream.tls_given && encrypted == 0) {
    findings.push_back({true, path + ".tls", "none of the URLs is encrypted; use mqtts:// or wss://"});
  } else if (encrypted > 0 && encrypted < upstream.urls.size()) {
    findings.push_back({false, path + ".urls",
                        "only some URLs are encrypted, so a failover can send passwords in the clear"});
  }
}

void review_upstreams(const Config& config, Findings& findings) {
  std::set<std::string_view> names;
  const Upstream* takes_all = nullptr;  // an earlier upstream without `clients`
  for (std::size_t index = 0; index < config.upstreams.size(); ++index) {
    const Upstream& upstream = config.upstreams[index];
    const std::string path = item("upstreams", index);
    if (!names.insert(upstream.name).second) {
      findings.push_back({true, path + ".name", "another upstream is already named " + quote(upstream.name)});
    }
    review_urls(config, upstream, path, findings);

    bool is_used = false;
    bool gets_certificates = false;
    for (const Listener& listener : config.listeners) {
      if (listener.upstream.empty() ? takes_all != nullptr : listener.upstream != upstream.name) continue;
      is_used = true;
      gets_certificates |= listener.tls && !listener.tls->client_ca.empty();
    }
    if (!is_used) {
      findings.push_back(
          {false, path,
           "no device can reach " + quote(upstream.name) + ": no listener names it" +
               (takes_all ? ", and " + quote(takes_all->name) + " takes every client first" : "")});
    } else if (upstream.has_device_certificates() && !gets_certificates) {
      findings.push_back({true, path + ".tls.cert",
                          R"({client_id} needs a listener with "client_ca": only a device's own certificate )"
                          "can prove its id"});
    }
    if (!upstream.has_device_certificates() &&
        upstream.tls.key.find(client_id_placeholder) != std::string::npos) {
      findings.push_back({true, path + ".tls.key", R"({client_id} must also be in "cert")"});
    }
    if (takes_all == nullptr && upstream.clients.empty()) takes_all = &upstream;
  }
}

void review_file(const std::string& file, const std::string& path, Findings& findings) {
  if (file.empty() || access(file.c_str(), R_OK) == 0) return;
  findings.push_back({true, path, "cannot read " + file + ": " + std::strerror(errno)});
}

// Expiry is only a warning: a gateway's clock may be what is wrong.
void review_dated_file(const std::string& file, const std::string& path,
                       std::string (*expiry_of)(const std::string&), Findings& findings) {
  if (file.empty()) return;
  review_file(file, path, findings);
  if (std::string expiry = expiry_of(file); !expiry.empty())
    findings.push_back({false, path, std::move(expiry)});
}

void review_server_files(const std::optional<net::TlsServerOptions>& tls, const std::string& path,
                         Findings& findings) {
  if (!tls) return;
  review_dated_file(tls->cert, path + ".tls.cert", net::expiry_of_certificates, findings);
  review_file(tls->key, path + ".tls.key", findings);
  review_file(tls->client_ca, path + ".tls.client_ca", findings);
  review_dated_file(tls->crl, path + ".tls.crl", net::expiry_of_revocation_lists, findings);
}

}  // namespace

Findings review(const Config& config) {
  Findings findings;
  for (std::size_t index = 0; index < config.listeners.size(); ++index)
    review_listener(config, index, findings);
  review_upstreams(config, findings);
  return findings;
}

Findings review_files(const Config& config) {
  Findings findings;
  for (std::size_t index = 0; index < config.listeners.size(); ++index) {
    review_server_files(config.listeners[index].tls, item("listeners", index), findings);
  }
  for (std::size_t index = 0; index < config.upstreams.size(); ++index) {
    const Upstream& upstream = config.upstreams[index];
    const std::string path = item("upstreams", index) + ".tls";
    if (upstream.login) {
      review_file(upstream.login->password_file, item("upstreams", index) + ".login.password_file", findings);
    }
    review_file(upstream.tls.ca, path + ".ca", findings);
    if (upstream.has_device_certificates()) continue;
    review_dated_file(upstream.tls.cert, path + ".cert", net::expiry_of_certificates, findings);
    review_file(upstream.tls.key, path + ".key", findings);
  }
  if (config.access) {
    review_file(config.access->password_file, "access.password_file", findings);
    review_file(config.access->acl_file, "access.acl_file", findings);
  }
  if (config.admin.enabled) review_server_files(config.admin.tls, "admin", findings);
  return findings;
}

}  // namespace freshgate::config
