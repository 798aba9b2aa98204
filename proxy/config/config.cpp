// Defaults that depend on the environment, and what a reload cannot change.
#include "proxy/config/config.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include <unistd.h>

namespace freshgate::config {
namespace {

std::string absolute_path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[0] == '/' ? value : "";
}

template <typename Item, typename Member>
bool agree_on(Member member, const std::vector<Item>& left, const std::vector<Item>& right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [&](const Item& one, const Item& other) {
                      return std::invoke(member, one) == std::invoke(member, other);
                    });
}

}  // namespace

std::vector<std::string> changes_needing_restart(const Config& running, const Config& next) {
  std::vector<std::string> keys;
  if (!agree_on(&Listener::url, running.listeners, next.listeners)) keys.emplace_back("listeners[].url");
  if (!agree_on(&Upstream::name, running.upstreams, next.upstreams)) keys.emplace_back("upstreams[].name");
  // Open connections would stay with the old broker.
  if (!agree_on(&Upstream::urls, running.upstreams, next.upstreams)) keys.emplace_back("upstreams[].urls");
  const auto own_id = [](const Upstream& upstream) {
    return upstream.login ? upstream.login->client_id : "";
  };
  if (running.upstreams.size() == next.upstreams.size()) {
    if (!agree_on(own_id, running.upstreams, next.upstreams))
      keys.emplace_back("upstreams[].login.client_id");
    const auto state_topics = [](const Upstream& upstream) {
      const Login login = upstream.login.value_or(Login{});
      return std::pair(login.state_topic, login.local_state_topic);
    };
    if (!agree_on(state_topics, running.upstreams, next.upstreams))
      keys.emplace_back("upstreams[].login.state_topic");
    if (!agree_on(&Upstream::bridge, running.upstreams, next.upstreams))
      keys.emplace_back("upstreams[].bridge");
    const auto control_topic = [](const Upstream& upstream) {
      return upstream.control ? upstream.control->topic : "";
    };
    if (!agree_on(control_topic, running.upstreams, next.upstreams))
      keys.emplace_back("upstreams[].control.topic");
  }
  if (running.state_dir != next.state_dir) keys.emplace_back("state_dir");
  if (running.admin.enabled != next.admin.enabled ||
      (next.admin.enabled && running.admin.listen != next.admin.listen)) {
    keys.emplace_back("admin.listen");
  }
  return keys;
}

std::string default_state_dir() {
  // systemd separates several folders with colons.
  if (const std::string given = absolute_path_in("STATE_DIRECTORY"); !given.empty()) {
    return given.substr(0, given.find(':'));
  }
  if (geteuid() != 0) {
    if (const std::string xdg = absolute_path_in("XDG_STATE_HOME"); !xdg.empty()) return xdg + "/freshgate";
    if (const std::string home = absolute_path_in("HOME"); !home.empty())
      return home + "/.local/state/freshgate";
  }
  return "/var/lib/freshgate";
}

}  // namespace freshgate::config
