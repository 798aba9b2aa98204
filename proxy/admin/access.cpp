// Keeps the token, and checks it, its way and the Host header.
#include "proxy/admin/access.hpp"

#include <algorithm>
#include <cerrno>

#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/admin/files.hpp"
#include "proxy/admin/http.hpp"
#include "proxy/log/log.hpp"
#include "proxy/net/system.hpp"
#include "util/document/reader.hpp"
#include "util/text.hpp"

namespace freshgate::admin {
namespace {

using util::lower_case;
using util::trimmed;

constexpr std::size_t shortest_token = 16;
constexpr std::size_t longest_token = 1024;

std::string make_token(const std::string& path) {
  char random[32];
  if (getentropy(random, sizeof random) != 0) {
    throw std::runtime_error("cannot make the admin token: " + net::error_text(errno));
  }
  std::string token = util::to_hex(random);
  try {
    replace_file(path, token + '\n');
  } catch (const std::runtime_error& error) {
    // A full disk is when health and metrics matter most.
    log::warn("the API cannot be used until a restart", {{"detail", error.what()}});
  }
  return token;
}

std::string name_in(std::string_view host) {
  if (host.starts_with('[')) return std::string(host.substr(1, host.find(']') - 1));
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return lower_case(host);
}

}  // namespace

std::string load_token(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return make_token(path);
  if ((file.st_mode & S_IRWXO) != 0 && chmod(path.c_str(), 0600) == 0) {
    log::warn("the admin token was open to every user, and no longer is", {{"file", path}});
  }
  std::string token(trimmed(document::read_file(path)));
  if (token.empty()) return make_token(path);
  const bool printable =
      std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; });
  if (!printable || token.size() < shortest_token || token.size() > longest_token) {
    throw std::runtime_error(
        path + " must hold one word of 16 to 1024 ASCII characters; delete it to get a new token");
  }
  return token;
}

void Access::check_way(const net::Address& peer) const {
  if (network_is_safe || peer.is_local()) return;
  throw Refusal(403,
                "the token would cross the network in the clear, so other machines get only /metrics, "
                "/healthz and /readyz; use an SSH tunnel, set admin.tls, or on a VPN admin.private_network");
}

// A foreign page can reach this port under its own DNS name, but never under a bare address.
void Access::check_host(const net::HttpRequest& request) const {
  const auto host = request.header("host");
  if (!host) {
    // Load balancers' health checks speak HTTP/1.0, without a Host; browsers never do.
    if (request.minor_version == 0 && request.header_items("host").empty()) return;
    throw Refusal(400, "the request needs exactly one Host header");
  }
  const std::string name = name_in(*host);
  if (name == "localhost" || net::Address::parse(name) || std::ranges::find(hosts, name) != hosts.end())
    return;
  throw Refusal(403, "this server does not answer to the name " + document::quote(name) +
                         "; use its address, or add the name to admin.hosts in the configuration");
}

void Access::check_token(const net::HttpRequest& request) const {
  constexpr std::string_view scheme = "bearer ";
  const std::string_view header = request.header("authorization").value_or("");
  if (lower_case(header.substr(0, scheme.size())) != scheme) {
    throw Refusal(401,
                  "send the header \"Authorization: Bearer TOKEN\", with the token from admin.token in the "
                  "state folder");
  }
  const std::string_view given = trimmed(header.substr(scheme.size()));
  if (given.size() != token.size() || CRYPTO_memcmp(given.data(), token.data(), token.size()) != 0) {
    throw Refusal(401, "the token is wrong; the right one is in admin.token in the state folder");
  }
}

}  // namespace freshgate::admin
