// `login`, `bridge` and `access`, and the files that they name.
#include "proxy/config/site.hpp"

#include <doctest/doctest.h>

#include "proxy/config/load.hpp"
#include "proxy/config/mosquitto_hash.hpp"
#include "tests/unit/config/folder.hpp"
#include "util/json.hpp"

namespace freshgate::config {
namespace {

using Standing = policy::Identity::Standing;
using testing::error_of;

Loaded load_site(const std::string& upstream_keys, const std::string& access = R"({"anonymous": true})") {
  return load(document::parse(R"({"upstreams": [{"urls": ["mqtt://b"], )" + upstream_keys + "}]" +
                                  (access.empty() ? "" : R"(, "access": )" + access) + "}",
                              FRESHGATE_SOURCE_DIR "/tests/data/access/c.json"));
}

std::string bridging(const std::string& entries) {
  return R"("login": {"client_id": "g"}, "bridge": [)" + entries + "]";
}

policy::Access access_with_acl(const std::string& text) {
  std::vector<std::string> warnings;
  return {.acl = std::make_shared<policy::Acl>(policy::read_acl_file({"acl", text}, warnings))};
}

TEST_CASE("a site's keys are read, with their defaults") {
  testing::Folder folder;
  const std::string file = folder.write("cloud", "\xEF\xBB\xBF pass word \r\n");
  const Loaded loaded = load_site(
      R"("login": {"client_id": "site-7", "username": "u", "keep_alive": "5m", "password_file": ")" + file +
      R"("}, "bridge": [{"filter": "a/#"}, {"filter": "", "direction": "both", "qos": 2,
                         "local_prefix": "here", "remote_prefix": "there"}])");
  const Upstream& upstream = loaded.config.upstreams[0];
  const Login login = upstream.login.value_or(Login{});
  CHECK(login.password == " pass word ");
  CHECK(login.keep_alive_s == 300);
  CHECK(login.session_expiry_s == 604'800);
  CHECK(upstream.bridge == std::vector<core::BridgedTopic>{
                               {"a/#", core::BridgeDirection::out, "", "", codec::QoS::at_least_once},
                               {"", core::BridgeDirection::both, "here", "there", codec::QoS::exactly_once}});
  CHECK(loaded.warnings.empty());
  CHECK(load_site(bridging("")).config.upstreams[0].bridge.has_value());
  CHECK(error_of([&] {
          load_password(folder.write("two", "user\nhunter2\n"));
        }).ends_with("at most 65535 bytes"));
  CHECK(error_of([&] { load_password(folder.write("none", "\n")); }).find("is empty") != std::string::npos);
}

TEST_CASE("a site that could not work is refused with the cause") {
  const std::string open = R"({"anonymous": true})";
  const std::array<std::string, 3> rows[] = {
      {R"("bridge": [])", open, R"(bridge: a bridge needs "login")"},
      {bridging(""), "", R"(bridge: a bridge needs "access")"},
      {R"("name": "n")", open, "access: it would protect nothing"},
      {bridging(""), R"({"acl_file": "acl"})", "access: nobody could log in"},
      {bridging(""), R"({"certificate_user": "subject"})", R"(no listener has "client_ca")"},
      {bridging(""), R"({"password_file": "absent"})", "access.password_file: cannot read"},
      {bridging(""), R"({"anonymous": true, "acl_file": "passwd"})", "passwd:2: a line must begin with"},
      {bridging(R"({"filter": "a/#/b"})"), open, R"("a/#/b" is not a topic filter)"},
      {bridging(R"({"filter": "a", "local_prefix": "+/"})"), open,
       R"("local_prefix" cannot have a wildcard)"},
      {bridging(R"({"filter": "#", "remote_prefix": "s"})"), open, "end the prefix with /"},
      {bridging(R"({"filter": "", "remote_prefix": "s"})"), open, "needs both"},
      {bridging(R"({"filter": "$share/g/a"})"), open, "shared subscription"},
      {R"("login": {"client_id": "g", "password": "p"})", "", "put the password in a file"},
      {R"("login": {"client_id": "g", "password_file": "p"})", "", R"(a password needs "username")"},
      {R"("login": {"client_id": "g", "state_topic": "up"})", "", R"(a state topic needs "bridge")"},
      {R"("login": {"client_id": "g", "keep_alive": 1.5})", "", "whole seconds"},
      {bridging("") + R"(, "name": "a"}, {"name": "b", "urls": ["mqtt://b"], )" + bridging(""), open,
       "each would throw the other out"},
  };
  for (const auto& row : rows) {
    const std::string error = error_of([&] { load_site(row[0], row[1]); });
    CHECK_MESSAGE(error.find(row[2]) != std::string::npos, error);
  }
}

TEST_CASE("a reload can change the gateway's password and who gets in, but not its id or topics") {
  const Config running = load_site(bridging("")).config;
  const auto changes = [&](const std::string& keys) {
    return changes_needing_restart(running, load_site(keys, R"({"password_file": "passwd"})").config);
  };
  CHECK(changes(R"("login": {"client_id": "g", "username": "u"}, "bridge": [])").empty());
  CHECK(changes(R"("login": {"client_id": "h"}, "bridge": [{"filter": "#"}])") ==
        std::vector<std::string>{"upstreams[].login.client_id", "upstreams[].bridge"});
}

// tests/e2e/test_access_files.py holds Mosquitto to the same table.
TEST_CASE("the password and ACL files mean what they do to Mosquitto") {
  const Loaded loaded =
      load_site(bridging(""), R"({"password_file": "passwd", "acl_file": "acl", "anonymous": true})");
  const auto cases =
      util::Json::parse(document::read_file(FRESHGATE_SOURCE_DIR "/tests/data/access/cases.json"));
  for (const auto& row : cases["logins"]) {
    const policy::Identity identity = loaded.access->identify(row[0].get<std::string>(), std::nullopt);
    const bool accepted = identity.standing == Standing::needs_password
                              ? matches_mosquitto_hash(row[1].get<std::string>(), identity.hash)
                              : identity.standing == Standing::admitted;
    CHECK_MESSAGE(accepted == row[2].get<bool>(), row.dump());
  }
  for (const auto& row : cases["rights"]) {
    const auto may = loaded.access->for_client(row[0].get<std::string>(), row[1].get<std::string>());
    const auto topic = row[2].get<std::string>();
    const std::string rights =
        std::string(may.may_receive(topic) ? "r" : "") + (may.may_publish(topic) ? "w" : "");
    CHECK_MESSAGE(rights == row[3].get<std::string>(), row.dump());
  }
  REQUIRE(loaded.warnings.size() == 4);
  CHECK(loaded.warnings[1].find("passwd:15: this user cannot log in: the password is not hashed") !=
        std::string::npos);
  for (const std::string& warning : loaded.warnings) CHECK(warning.find("secret") == std::string::npos);
}

TEST_CASE("nobody gets in by default, and a certificate's name cannot be claimed") {
  const policy::CertifiedNames certificate{"pump", "CN=pump,O=Farm"};
  CHECK(policy::Access{}.identify("", std::nullopt).standing == Standing::refused);
  CHECK(policy::Access{}.identify("pump", certificate).standing == Standing::refused);
  CHECK_FALSE(policy::Permissions().may_receive("a"));
  CHECK_FALSE(policy::Permissions().may_publish("a"));

  policy::Access access{.anonymous = true};
  CHECK(access.identify("any", certificate) == policy::Identity{Standing::admitted, "any"});
  access.certificate_user = policy::CertificateUser::common_name;
  CHECK(access.identify("other", certificate) == policy::Identity{Standing::admitted, "pump"});
  CHECK(access.identify("pump", std::nullopt) == policy::Identity{Standing::admitted, ""});
  CHECK(access.identify("pump", policy::CertifiedNames{"", "O=Farm"}).standing == Standing::refused);
  access.certificate_user = policy::CertificateUser::subject;
  CHECK(access.identify("", certificate).user == "CN=pump,O=Farm");
}

TEST_CASE("the server's own topics are out of a wildcard's and a client id's reach") {
  CHECK_FALSE(access_with_acl("topic #").for_client("", "c").may_receive("$SYS/x"));
  CHECK_FALSE(access_with_acl("pattern %c/#").for_client("", "$SYS").may_receive("$SYS/x"));
  CHECK_FALSE(policy::Permissions::everything().may_publish("$SYS/x"));
  CHECK_FALSE(policy::Permissions::everything().may_publish("$share/g/x"));
  CHECK(policy::Permissions::everything().may_publish("$SYS/broker/connection/shed/state"));
}

TEST_CASE("a subscription is of use if something under it may be read") {
  const auto may = access_with_acl("topic read a/+/c\ntopic write w\npattern in/%c/#").for_client("", "me");
  for (const char* filter : {"#", "a/b/+", "+/+/c", "in/me", "$share/g/in/+/x"})
    CHECK(may.may_subscribe(filter));
  for (const char* filter : {"w", "a/b", "a/b/c/d", "in/you/#", "$SYS/#"})
    CHECK_FALSE(may.may_subscribe(filter));
}

TEST_CASE("a wrong line in an ACL is named") {
  const std::pair<const char*, const char*> rows[] = {
      {"# c\r\n\r\ntopic", "acl:3: the topic is missing"},
      {"user", "acl:1: the user name is missing"},
      {"topic raed a", R"(acl:1: "raed" is not read)"},
      {"topic read a/# # why", R"(acl:1: "a/# # why" is not a topic filter)"},
      {"user a\rtopic read \xE9", "acl:2: this line is not UTF-8"},
  };
  for (const auto& row : rows) CHECK(error_of([&] { access_with_acl(row.first); }).starts_with(row.second));
}

TEST_CASE("a new hash is salted, and matches only its password") {
  const std::string hash = make_mosquitto_hash("secret");
  CHECK(matches_mosquitto_hash("secret", hash));
  CHECK_FALSE(matches_mosquitto_hash("", hash));
  CHECK(hash != make_mosquitto_hash("secret"));
  for (std::size_t size = 0; size < hash.size(); ++size)
    CHECK_FALSE(matches_mosquitto_hash("secret", hash.substr(0, size)));
}

}  // namespace
}  // namespace freshgate::config
