// Reads and reviews the three keys, and loads the files that they name.
#include "proxy/config/site.hpp"

#include <algorithm>

#include "codec/topic.hpp"
#include "proxy/config/parse.hpp"
#include "util/document/text.hpp"

namespace freshgate::config {
namespace {

using document::Node;
using document::Object;
using document::quote;

const std::string& mqtt_string(const Node& node) {
  if (!codec::is_valid_string(node.nonempty_string()))
    node.fail("MQTT allows at most 65535 bytes, and no NUL");
  return node.string();
}

template <typename Seconds>
void read_seconds(const Object& object, std::string_view key, Seconds& seconds, Duration min, Duration max) {
  const auto node = object.find(key);
  if (!node) return;
  const Duration duration = node->duration(min, max);
  if (duration.count() % 1000 != 0) node->fail("MQTT counts this in whole seconds");
  seconds = static_cast<Seconds>(duration.count() / 1000);
}

core::BridgedTopic read_bridged_topic(const Node& node) {
  using enum core::BridgeDirection;
  const Object object = node.object({"filter", "direction", "local_prefix", "remote_prefix", "qos"});
  core::BridgedTopic topic{.filter = object.require("filter").string()};
  if (const auto direction = object.find("direction")) {
    topic.direction = direction->choice<core::BridgeDirection>({{"in", in}, {"out", out}, {"both", both}});
  }
  if (const auto prefix = object.find("local_prefix")) topic.local_prefix = prefix->string();
  if (const auto prefix = object.find("remote_prefix")) topic.remote_prefix = prefix->string();
  if (const auto qos = object.find("qos")) topic.qos = static_cast<codec::QoS>(qos->integer(0, 2));
  if (const auto problem = problem_of(topic)) node.fail(*problem);
  return topic;
}

std::optional<std::string> problem_on_side(const std::string& key, const std::string& prefix,
                                           const std::string& filter) {
  if (prefix.find_first_of("+#") != std::string::npos) return quote(key) + " cannot have a wildcard";
  const std::string whole = prefix + filter;
  if (!codec::is_valid_topic_filter(whole)) {
    return quote(key) + " and the filter make " + quote(whole) + ", which is not a topic filter" +
           (prefix.ends_with('/') ? "" : "; end the prefix with /");
  }
  if (codec::shared_filter(whole)) return quote(whole) + " is a shared subscription, which cannot be bridged";
  return std::nullopt;
}

void review_own_login(const Config& config, std::size_t index, std::vector<Finding>& findings) {
  const Upstream& upstream = config.upstreams[index];
  const std::string path = "upstreams[" + std::to_string(index) + "]";
  if (upstream.bridge && !upstream.login) {
    findings.push_back(
        {true, path + ".bridge", R"(a bridge needs "login", with the gateway's own "client_id")"});
  }
  if (upstream.bridge && !config.access) {
    findings.push_back({true, path + ".bridge",
                        R"(a bridge needs "access" at the top level, which says who may log in here: )"
                        R"({"password_file": FILE} or {"anonymous": true})"});
  }
  if (!upstream.login) return;
  if (!upstream.bridge && !upstream.control)
    findings.push_back({false, path + ".login", R"(nothing uses it without "bridge" or "control")"});
  if (!upstream.bridge && !(upstream.login->state_topic + upstream.login->local_state_topic).empty())
    findings.push_back({true, path + ".login", R"(a state topic needs "bridge")"});
  if (upstream.control && !upstream.login->state_topic.empty()) {
    findings.push_back({true, path + ".login.state_topic",
                        R"(a connection has one will, and "control" needs it; its status says as much)"});
  }
  if (upstream.has_device_certificates()) {
    findings.push_back({true, path + ".tls.cert",
                        R"({client_id} cannot be used with "login": name the gateway's own file)"});
  }
  for (std::size_t earlier = 0; earlier < index; ++earlier) {
    const Upstream& other = config.upstreams[earlier];
    if (other.login && other.login->client_id == upstream.login->client_id &&
        std::ranges::find_first_of(other.urls, upstream.urls) != other.urls.end()) {
      findings.push_back(
          {true, path + ".login.client_id",
           quote(other.name) + " uses it at the same broker, so each would throw the other out"});
    }
  }
}

void review_access(const Config& config, const Access& access, std::vector<Finding>& findings) {
  const bool uses_certificates = access.certificate_user != policy::CertificateUser::none;
  if (std::ranges::none_of(config.upstreams, [](const Upstream& one) { return one.bridge.has_value(); })) {
    findings.push_back(
        {true, "access", R"(it would protect nothing: without "bridge", the broker decides who may log in)"});
  }
  if (access.password_file.empty() && !access.anonymous && !uses_certificates) {
    findings.push_back(
        {true, "access",
         R"(nobody could log in; give "password_file", "certificate_user" or "anonymous": true)"});
  }
  const auto asks_for_certificates = [](const Listener& one) {
    return one.tls && !one.tls->client_ca.empty();
  };
  if (uses_certificates && std::ranges::none_of(config.listeners, asks_for_certificates)) {
    findings.push_back({true, "access.certificate_user",
                        R"(no listener has "client_ca", so no device shows a certificate)"});
  }
}

std::string read_topic_name(const Node& node) {
  std::string topic = mqtt_string(node);
  if (topic.find_first_of("+#") != std::string::npos)
    node.fail("a topic to publish on cannot have a wildcard");
  return topic;
}

bool names_users(const policy::Acl& acl) {
  const auto has_user = [](const policy::AclEntry& entry) {
    return entry.filter.find("%u") != std::string::npos;
  };
  return acl.of_user.size() > acl.of_user.count("") || std::ranges::any_of(acl.patterns, has_user);
}

}  // namespace

Login read_login(const Node& node, const std::string& folder) {
  for (const Node& member : node.members()) {
    if (member.key() == "password")
      member.fail(R"(put the password in a file, and name it in "password_file")");
  }
  const Object object = node.object({"client_id", "username", "password_file", "keep_alive", "session_expiry",
                                     "state_topic", "local_state_topic"});
  Login login;
  login.client_id = mqtt_string(object.require("client_id"));
  if (const auto name = object.find("username")) login.user_name = mqtt_string(*name);
  if (const auto file = object.find("password_file")) {
    if (!login.user_name) file->fail(R"(a password needs "username")");
    login.password_file = read_path(*file, folder);
  }
  using std::chrono::seconds;
  read_seconds(object, "keep_alive", login.keep_alive_s, seconds(1), seconds(UINT16_MAX));
  read_seconds(object, "session_expiry", login.session_expiry_s, {}, std::chrono::days(3650));
  if (const auto topic = object.find("state_topic")) login.state_topic = read_topic_name(*topic);
  if (const auto topic = object.find("local_state_topic")) login.local_state_topic = read_topic_name(*topic);
  return login;
}

std::vector<core::BridgedTopic> read_bridge(const Node& node) {
  const bool is_list = node.type() == document::Type::array;
  const std::vector<Node> entries = is_list ? node.list() : std::vector{node};
  if (entries.size() > max_bridged_topics) {
    node.fail("the list can have at most " + std::to_string(max_bridged_topics) + " entries");
  }
  std::vector<core::BridgedTopic> topics;
  topics.reserve(entries.size());
  for (const Node& entry : entries) topics.push_back(read_bridged_topic(entry));
  return topics;
}

Access read_access(const Node& node, const std::string& folder) {
  using enum policy::CertificateUser;
  const Object object = node.object({"password_file", "acl_file", "anonymous", "certificate_user"});
  Access access;
  if (const auto file = object.find("password_file")) access.password_file = read_path(*file, folder);
  if (const auto file = object.find("acl_file")) access.acl_file = read_path(*file, folder);
  if (const auto anonymous = object.find("anonymous")) access.anonymous = anonymous->boolean();
  if (const auto name = object.find("certificate_user")) {
    access.certificate_user = name->choice<policy::CertificateUser>(
        {{"none", none}, {"common_name", common_name}, {"subject", subject}});
  }
  return access;
}

std::optional<std::string> problem_of(const core::BridgedTopic& topic) {
  if (topic.filter.empty() && (topic.local_prefix.empty() || topic.remote_prefix.empty())) {
    return R"(an empty filter maps one topic, so it needs both "local_prefix" and "remote_prefix")";
  }
  if (!topic.filter.empty() && !codec::is_valid_topic_filter(topic.filter)) {
    return quote(topic.filter) +
           " is not a topic filter: + and # each take a whole level, and # only the last";
  }
  if (auto problem = problem_on_side("local_prefix", topic.local_prefix, topic.filter)) return problem;
  return problem_on_side("remote_prefix", topic.remote_prefix, topic.filter);
}

std::vector<Finding> review_site(const Config& config) {
  std::vector<Finding> findings;
  for (std::size_t index = 0; index < config.upstreams.size(); ++index)
    review_own_login(config, index, findings);
  if (config.access) review_access(config, *config.access, findings);
  return findings;
}

policy::TextFile read_text_file(const std::string& path) {
  return {path, document::to_utf8(document::read_file(path), path)};
}

std::string load_password(const std::string& path) {
  std::string password = read_text_file(path).text;
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (password.empty())
    throw document::Error({path}, "the file is empty; write the broker's password into it");
  if (password.size() > codec::max_string_size || password.find_first_of("\r\n") != std::string::npos) {
    throw document::Error({path}, "the file must hold only the password, on one line of at most 65535 bytes");
  }
  return password;
}

std::shared_ptr<const policy::Access> load_access(const Access& settings,
                                                  std::vector<std::string>& warnings) {
  policy::Access access{.anonymous = settings.anonymous, .certificate_user = settings.certificate_user};
  if (!settings.password_file.empty()) {
    access.passwords = policy::read_password_file(read_text_file(settings.password_file), warnings);
  }
  if (!settings.acl_file.empty()) {
    access.acl =
        std::make_shared<policy::Acl>(policy::read_acl_file(read_text_file(settings.acl_file), warnings));
    if (!access.passwords && access.certificate_user == policy::CertificateUser::none &&
        names_users(*access.acl)) {
      warnings.push_back(document::describe(
          {settings.acl_file}, R"(without "password_file", any client can take any user's name and rights)"));
    }
  }
  return std::make_shared<policy::Access>(std::move(access));
}

}  // namespace freshgate::config
