// Parses URLs and HOST:PORT. A URL library would refuse IPv6 zones, and could not say which part is wrong.
#include "proxy/config/url.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>

#include <arpa/inet.h>

#include "proxy/net/address.hpp"
#include "util/document/reader.hpp"
#include "util/text.hpp"

namespace freshgate::config {
namespace {

using document::quote;
using util::lower_case;
using util::trimmed;

struct SchemeName {
  std::string_view name;
  Scheme scheme;
  std::uint16_t default_port;
};

// In the order of Scheme; then the spellings that Paho's users know.
constexpr SchemeName schemes[] = {
    {"mqtt", Scheme::mqtt, 1883}, {"mqtts", Scheme::mqtts, 8883}, {"ws", Scheme::ws, 80},
    {"wss", Scheme::wss, 443},    {"tcp", Scheme::mqtt, 1883},    {"ssl", Scheme::mqtts, 8883},
    {"tls", Scheme::mqtts, 8883},
};

[[noreturn]] void fail(const std::string& problem) {
  throw std::invalid_argument(problem);
}

bool consists_of(std::string_view text, std::string_view allowed) {
  return text.find_first_not_of(allowed) == std::string_view::npos;
}

// `literal` may end in a zone, as in fe80::1%eth0, which a URL writes as %25eth0.
std::string parse_ipv6(std::string_view literal) {
  const std::size_t percent = std::min(literal.find('%'), literal.size());
  const std::string address = lower_case(literal.substr(0, percent));
  std::string zone(literal.substr(percent));
  if (zone.size() > 3 && zone.starts_with("%25")) zone.erase(1, 2);
  in6_addr parsed{};
  const bool valid = consists_of(address, "0123456789abcdef:.") && zone.size() != 1 &&
                     consists_of(lower_case(zone), "%abcdefghijklmnopqrstuvwxyz0123456789._-") &&
                     inet_pton(AF_INET6, address.c_str(), &parsed) == 1;
  if (!valid) fail(quote(literal) + " is not an IPv6 address");
  return address + zone;
}

Endpoint parse_authority(std::string_view text, std::optional<std::uint16_t> default_port) {
  const bool bracketed = text.starts_with('[');
  if (!bracketed && std::count(text.begin(), text.end(), ':') > 1) {
    fail("an IPv6 address needs brackets, as in [::1]:1883");
  }
  const std::size_t colon = text.find(':', bracketed ? text.find(']') : 0);
  Endpoint endpoint{parse_host(text.substr(0, colon))};
  if (colon == std::string_view::npos) {
    if (!default_port) fail("the port is missing; write HOST:PORT, as in 127.0.0.1:8383");
    endpoint.port = *default_port;
    return endpoint;
  }
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), endpoint.port);
  if (error != std::errc() || end != port.data() + port.size()) {
    fail("the port must be a number up to 65535, not " + quote(port));
  }
  return endpoint;
}

Url parse_url(std::string_view text) {
  text = trimmed(text);
  // Anywhere before the query, because a password may itself hold a slash.
  if (text.substr(0, text.find('?')).find('@') != std::string_view::npos) {
    fail("a URL takes no user name or password: each device logs in to the broker with its own");
  }
  const std::size_t separator = text.find("://");
  if (separator == std::string_view::npos) {
    fail("a URL starts with mqtt://, mqtts://, ws:// or wss://, as in mqtt://broker.example:1883");
  }
  const std::string name = lower_case(text.substr(0, separator));
  const auto* known = std::find_if(std::begin(schemes), std::end(schemes),
                                   [&](const SchemeName& entry) { return entry.name == name; });
  if (known == std::end(schemes)) fail("unknown scheme " + quote(name) + "; use mqtt, mqtts, ws or wss");

  text.remove_prefix(separator + 3);
  const std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  const std::string_view path = text.substr(authority.size());
  if (path.find('@') != std::string_view::npos) fail("write @ in a URL's query as %40");
  Endpoint endpoint = parse_authority(authority, known->default_port);
  Url url{known->scheme, std::move(endpoint.host), endpoint.port};

  if (!url.uses_websocket()) {
    if (!path.empty() && path != "/") fail("only ws:// and wss:// URLs have a path");
    return url;
  }
  // It goes into an HTTP request line as it is.
  if (std::any_of(path.begin(), path.end(),
                  [](unsigned char byte) { return byte <= ' ' || byte > '~' || byte == '#'; })) {
    fail("percent-encode spaces, # and characters beyond ASCII in the path");
  }
  url.path = path.starts_with('?') ? "/" + std::string(path) : std::string(path);
  return url;
}

}  // namespace

std::string Endpoint::to_string() const {
  return net::host_and_port(host, port);
}

std::string Url::to_string() const {
  return std::string(schemes[static_cast<std::size_t>(scheme)].name) + "://" + endpoint().to_string() +
         path.substr(0, path.find('?'));
}

std::string parse_host(std::string_view text) {
  if (text.empty()) fail("the host is missing; to listen on every address, write 0.0.0.0 or [::]");
  if (text.starts_with('[') && text.ends_with(']')) return parse_ipv6(text.substr(1, text.size() - 2));
  if (std::count(text.begin(), text.end(), ':') > 1) return parse_ipv6(text);

  std::string host = lower_case(text);
  const bool is_name = host.size() <= 253 && consists_of(host, "abcdefghijklmnopqrstuvwxyz0123456789._-") &&
                       !host.starts_with('.') && host.find("..") == std::string::npos;
  if (!is_name) fail(quote(text) + " is not a host name or an address");
  // The resolver would read 10.1 as 10.0.0.1, and 010 as octal.
  in_addr parsed{};
  if (consists_of(host, "0123456789.") && inet_pton(AF_INET, host.c_str(), &parsed) != 1) {
    fail(quote(text) + " is not an IPv4 address: four numbers up to 255, without leading zeros");
  }
  return host;
}

Url parse_listener_url(std::string_view text) {
  Url url = parse_url(text);
  if (url.path.find('?') != std::string::npos) fail("a listener's URL has no query");
  return url;
}

Url parse_broker_url(std::string_view text) {
  Url url = parse_url(text);
  if (url.port == 0) fail("a broker's port cannot be 0");
  if (url.uses_websocket() && url.path.empty()) url.path = "/mqtt";
  return url;
}

Endpoint parse_endpoint(std::string_view text) {
  if (text.find_first_of("/@") != std::string_view::npos) fail("write only HOST:PORT, as in 127.0.0.1:8383");
  if (consists_of(text, "0123456789")) fail("write HOST:PORT, as in 127.0.0.1:8383");
  return parse_authority(trimmed(text), std::nullopt);
}

}  // namespace freshgate::config
