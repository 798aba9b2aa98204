// Reads and reviews it, and loads its keys.
#include "proxy/config/control.hpp"

#include "codec/topic.hpp"
#include "proxy/config/parse.hpp"

namespace freshgate::config {
namespace {

constexpr std::size_t max_control_topic_bytes = 200;
constexpr std::size_t max_key_files = 64;

}  // namespace

std::optional<std::string> problem_of_control_filter(const std::string& filter) {
  if (filter.find('#') != std::string::npos) return "# cannot be used; + stands for one level";
  if (filter.size() > max_control_topic_bytes)
    return "it can have at most " + std::to_string(max_control_topic_bytes) + " bytes";
  if (!codec::is_valid_topic_filter(filter) || codec::shared_filter(filter))
    return document::quote(filter) + " is not a topic";
  if (filter.ends_with('/')) return "leave out the / at the end";
  if (filter.ends_with("/status")) return "leave out /status, which is added to it";
  return std::nullopt;
}

Control read_control(const document::Node& node, const std::string& folder) {
  const document::Object object = node.object({"topic", "trusted_keys", "interval"});
  const document::Node topic = object.require("topic");
  Control control{.topic = topic.nonempty_string()};
  if (control.topic.find_first_of("+#") != std::string::npos)
    topic.fail("it names this one gateway, so it cannot have a wildcard");
  if (const auto problem = problem_of_control_filter(control.topic)) topic.fail(*problem);
  if (const auto interval = object.find("interval"))
    control.interval = interval->duration(std::chrono::seconds(1), std::chrono::days(1));
  if (const auto keys = object.find("trusted_keys")) {
    const std::vector<document::Node> files =
        keys->type() == document::Type::array ? keys->list() : std::vector{*keys};
    if (files.size() > max_key_files)
      keys->fail("the list can have at most " + std::to_string(max_key_files) + " entries");
    for (const document::Node& file : files) {
      if (file.string().find("-----BEGIN") != std::string::npos)
        file.fail("put the key in a file, and name that here");
      control.key_files.push_back(read_path(file, folder));
    }
  }
  return control;
}

std::vector<Finding> review_control(const Config& config) {
  std::vector<Finding> findings;
  for (std::size_t index = 0; index < config.upstreams.size(); ++index) {
    const Upstream& upstream = config.upstreams[index];
    if (!upstream.control) continue;
    const std::string path = "upstreams[" + std::to_string(index) + "].control";
    if (!upstream.login)
      findings.push_back({true, path, R"(it needs "login", with the gateway's own "client_id")"});
    if (&*upstream.control != control_of(config))
      findings.push_back({true, path, R"(only one upstream can have "control")"});
  }
  return findings;
}

void load_control(Loaded& loaded) {
  const Control* control = control_of(loaded.config);
  if (control == nullptr) return;
  for (const std::string& file : control->key_files) {
    for (orders::PublicKey& key : orders::PublicKey::read(file))
      loaded.trusted_keys.push_back(std::move(key));
  }
  if (!loaded.trusted_keys.empty() && loaded.policy_path.empty())
    loaded.warnings.emplace_back(
        R"(no order can replace the policy until it has a file of its own, named under "policy")");
}

const Control* control_of(const Config& config) {
  for (const Upstream& upstream : config.upstreams) {
    if (upstream.control) return &*upstream.control;
  }
  return nullptr;
}

}  // namespace freshgate::config
