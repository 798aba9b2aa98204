// Listens, keeps the connections within their number, and tells commands where to find the proxy.
#include "proxy/admin/server.hpp"

#include <algorithm>

#include "proxy/admin/connection.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/files.hpp"
#include "proxy/admin/state_files.hpp"
#include "proxy/log/log.hpp"
#include "proxy/net/listener.hpp"
#include "util/json.hpp"

namespace freshgate::admin {
namespace {

constexpr std::size_t max_connections = 64;

// A wildcard cannot be connected to.
std::string reachable_host(const net::Address& address) {
  const std::string host = address.host();
  return host == "0.0.0.0" || host == "::" ? "127.0.0.1" : host;
}

}  // namespace

struct Server::State {
  std::unique_ptr<net::Listener> listen(const config::Endpoint& endpoint, net::TlsContextPtr tls,
                                        bool token_only);
  void accept(net::StreamPtr stream, bool token_only);
  void apply(const config::Admin& settings, bool uses_tls);
  void announce();

  std::shared_ptr<Context> context;
  std::string state_dir;
  Access access;
  std::string url;
  std::unique_ptr<net::Listener> listener;
  // Beside TLS, a plain port on loopback that demands the token for everything. With it the commands work
  // whatever name the certificate has, and when it has expired, which is when they are needed.
  std::unique_ptr<net::Listener> local_listener;
  std::optional<HeldFile> address;
  std::vector<std::shared_ptr<Connection>> connections;  // oldest first
};

std::unique_ptr<net::Listener> Server::State::listen(const config::Endpoint& endpoint, net::TlsContextPtr tls,
                                                     bool token_only) {
  auto opened = net::Listener::open(context->loop, {.host = endpoint.host,
                                                    .port = endpoint.port,
                                                    .tls = std::move(tls),
                                                    .on_accept = [this, token_only](net::StreamPtr stream) {
                                                      accept(std::move(stream), token_only);
                                                    }});
  if (!opened) throw std::runtime_error("admin.listen: " + opened.error);
  return std::move(opened.value);
}

void Server::State::accept(net::StreamPtr stream, bool token_only) {
  if (connections.size() == max_connections) {
    // Making room, rather than refusing, keeps idle connections from locking the operator out.
    const auto idle =
        std::ranges::find_if(connections, [](const auto& other) { return !other->is_working(); });
    log::warn("too many HTTP connections", {{"limit", max_connections}});
    if (idle == connections.end()) return;
    connections.erase(idle);
  }
  const auto on_end = [this](const Connection& ended) {
    std::erase_if(connections, [&](const auto& other) { return other.get() == &ended; });
  };
  connections.push_back(
      std::make_shared<Connection>(*context, access, std::move(stream), token_only, on_end));
}

void Server::State::apply(const config::Admin& settings, bool uses_tls) {
  access.network_is_safe = uses_tls || settings.private_network;
  access.hosts = settings.hosts;
  access.hosts.push_back(settings.listen.host);
  // A certificate is seldom for an address, so prefer a name that the operator gave.
  const bool named = uses_tls && !settings.hosts.empty();
  const std::string host = named                                       ? settings.hosts.front()
                           : net::Address::parse(settings.listen.host) ? reachable_host(listener->address())
                                                                       : settings.listen.host;
  const std::string next = (uses_tls ? "https://" : "http://") + net::host_and_port(host, listener->port());
  if (next == url) return;
  url = next;
  try {
    if (uses_tls && !local_listener) local_listener = listen({"127.0.0.1", 0}, nullptr, true);
    announce();
  } catch (const std::runtime_error& error) {
    log::warn("commands will not find this proxy", {{"detail", error.what()}});
  }
}

void Server::State::announce() {
  const net::Address& plain = (local_listener ? local_listener : listener)->address();
  const util::Json where{{"url", url}, {"host", reachable_host(plain)}, {"port", plain.port}};
  address.emplace(state_dir + address_file, util::json_text(where) + '\n');
}

Server::Server(net::Loop& loop, Backend& backend, const config::Admin& settings, net::TlsContextPtr tls,
               const std::string& state_dir)
    : state_(std::make_unique<State>()) {
  state_->context = std::make_shared<Context>(loop, backend);
  state_->state_dir = state_dir;
  state_->listener = state_->listen(settings.listen, nullptr, false);
  state_->access.token = load_token(state_dir + token_file);
  reconfigure(settings, std::move(tls));
}

Server::~Server() = default;

void Server::reconfigure(const config::Admin& settings, net::TlsContextPtr tls) {
  state_->apply(settings, tls != nullptr);
  state_->listener->set_tls(std::move(tls));
}

std::shared_ptr<Context> Server::context() const {
  return state_->context;
}

std::string Server::url() const {
  return state_->url;
}

}  // namespace freshgate::admin
