// Opens the listeners, and keeps their certificates and limits current.
#include "proxy/app/listeners.hpp"

#include <algorithm>
#include <stdexcept>

#include "proxy/log/log.hpp"

namespace freshgate::app {

Listeners::Listeners(net::Loop& loop, Connections& connections, const Setup& setup)
    : connections_(connections), setup_(setup), limits_(std::make_shared<net::ConnectionLimits>(0, 0)) {
  for (std::size_t index = 0; index < setup.config().listeners.size(); ++index) open(loop, index);
  on_reloaded();
}

void Listeners::open(net::Loop& loop, std::size_t index) {
  const std::vector<config::Listener>& all = setup_.config().listeners;
  const config::Url& url = all[index].url;
  net::ListenOptions options{
      .host = url.host, .port = url.port, .tls = setup_.listener_tls[index], .limits = limits_};
  // "::" would take the IPv4 port too.
  options.ipv6_only = std::ranges::any_of(all, [&](const config::Listener& other) {
    return other.url.port == url.port && other.url.host.find(':') == std::string::npos;
  });
  if (url.uses_websocket()) options.websocket = mqtt_over_websocket("/");
  options.on_accept = [this, index](net::StreamPtr stream) {
    connections_.accept(std::move(stream), index, upstream_of(index));
  };
  options.on_refused = [this](const net::Address& peer, const std::string& why) {
    ++refused_;
    log::warn("connection refused", {{"address", peer.host()}, {"detail", why}});
  };
  auto listener = net::Listener::open(loop, std::move(options));
  if (!listener) throw std::runtime_error(listener.error);
  urls_.emplace_back(url).port = listener.value->port();
  listeners_.push_back(std::move(listener.value));
}

std::optional<std::size_t> Listeners::upstream_of(std::size_t index) const {
  const config::Config& config = setup_.config();
  const auto found =
      std::ranges::find(config.upstreams, config.listeners[index].upstream, &config::Upstream::name);
  if (found == config.upstreams.end()) return std::nullopt;
  return found - config.upstreams.begin();
}

std::string Listeners::objection_to(const net::Address& target) const {
  const auto answers = [&](const auto& listener) { return listener->answers_at(target); };
  if (std::ranges::none_of(listeners_, answers)) return {};
  return "that is freshgate's own listener (name the broker in the upstream's URL; if it runs on this "
         "machine, listen on another port)";
}

void Listeners::on_reloaded() {
  const config::Limits& limits = setup_.config().limits;
  limits_->set(limits.max_connections, limits.max_connections_per_address);
  for (std::size_t index = 0; index < listeners_.size(); ++index) {
    listeners_[index]->set_tls(setup_.listener_tls[index]);
    listeners_[index]->set_origins(setup_.config().listeners[index].origins);
    listeners_[index]->set_handshake_timeout(limits.handshake_timeout);
  }
  connections_.set_listener_tls(setup_.listener_tls);
}

void Listeners::announce() const {
  for (const config::Url& url : urls_) log::info("listening", {{"url", url.to_string()}});
}

}  // namespace freshgate::app
