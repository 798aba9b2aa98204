// URLs, every key, the cross-checks, flags, and loading from real files.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include <doctest/doctest.h>
#include <unistd.h>

#include "policy/policy.hpp"
#include "proxy/config/load.hpp"
#include "proxy/config/parse.hpp"
#include "tests/unit/config/folder.hpp"
#include "tests/unit/config/support.hpp"

namespace freshgate::config {
namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;
using testing::error_of;
using testing::Folder;

Config parse(const std::string& text) {
  const document::Document file = document::parse(text, "c.json");
  return parse_config(document::Node(file).object(top_level_keys()), "/etc/fg");
}

// In `keys`, BROKER stands for a valid "upstreams" and PEM for a "cert" and "key" that can be read.
Loaded load_keys(std::string keys) {
  const std::pair<std::string, std::string> words[] = {{"BROKER", R"("upstreams": [{"urls": ["mqtt://b"]}])"},
                                                       {"PEM", R"("cert": "/dev/null", "key": "/dev/null")"}};
  for (const auto& [word, text] : words) {
    for (std::size_t at = 0; (at = keys.find(word)) != std::string::npos;)
      keys.replace(at, word.size(), text);
  }
  return load(document::parse("{" + keys + "}", "c.json"));
}

TEST_CASE("a URL gets its defaults") {
  const std::pair<const char*, Url> rows[] = {
      {"mqtt://Broker.Example", {Scheme::mqtt, "broker.example", 1883}},
      {" MQTTS://b/ ", {Scheme::mqtts, "b", 8883}},
      {"ssl://10.0.0.1:1", {Scheme::mqtts, "10.0.0.1", 1}},
      {"tcp://my_broker:65535", {Scheme::mqtt, "my_broker", 65535}},
      {"mqtt://[::1]", {Scheme::mqtt, "::1", 1883}},
      {"mqtt://[FE80::1%25eth0]:9", {Scheme::mqtt, "fe80::1%eth0", 9}},
      {"ws://b", {Scheme::ws, "b", 80, "/mqtt"}},
      {"ws://b:9001/", {Scheme::ws, "b", 9001, "/"}},
      {"wss://[::1]/A/b?token=x:y", {Scheme::wss, "::1", 443, "/A/b?token=x:y"}},
  };
  for (const auto& [text, expected] : rows) {
    CAPTURE(text);
    CHECK(parse_broker_url(text) == expected);
  }
  CHECK(parse_broker_url("wss://[::1]/a?token=x").to_string() == "wss://[::1]:443/a");
  CHECK(parse_listener_url("ws://0.0.0.0:0").to_string() == "ws://0.0.0.0:0");
  CHECK(parse_endpoint("[::]:1") == Endpoint{"::", 1});
}

TEST_CASE("a bad URL is refused with its cause, and without its password") {
  const std::pair<const char*, const char*> rows[] = {
      {"broker:1883", "starts with mqtt://"},  {"http://b", "unknown scheme"},
      {"mqtt://", "host is missing"},          {"mqtt://:1883", "host is missing"},
      {"mqtt://b:", "port must be"},           {"mqtt://b:65536", "port must be"},
      {"mqtt://b:-1", "port must be"},         {"mqtt://b:0", "cannot be 0"},
      {"mqtt://::1", "needs brackets"},        {"mqtt://[::1", "not a"},
      {"mqtt://[b]", "not an IPv6"},           {"mqtt://[::1]x", "not an IPv6"},
      {"mqtt://10.1", "not an IPv4"},          {"mqtt://192.168.001.010", "not an IPv4"},
      {"mqtt://a b", "not a host name"},       {"mqtt://b/topic", "only ws"},
      {"ws://b/a\r\nX: y", "percent-encode"},  {"mqtt://u:secret@b", "no user name"},
      {"mqtt://u:secret/x@b", "no user name"}, {"mqtt://u:secret?x@b", "%40"},
  };
  for (const auto& row : rows) {
    const std::string error = error_of([&] { parse_broker_url(row.first); });
    CAPTURE(error);
    CHECK(error.find(row.second) != std::string::npos);
    CHECK(error.find("secret") == std::string::npos);
  }
  for (const char* text : {"8383", "localhost", ":8383", "http://localhost:8383"}) {
    CHECK_THROWS_AS(parse_endpoint(text), std::invalid_argument);
  }
}

TEST_CASE("every key reaches its own setting") {
  const Config config = parse(R"({
    "listeners": [{"url": "wss://[::]:1/x", "upstream": "u",
                   "tls": {"cert": "c", "key": "./k", "client_ca": "/ca", "crl": "../crl"}}],
    "upstreams": [{"name": "u", "urls": ["mqtts://a", "ws://b"], "clients": "g*", "protocol": 5,
                   "tls": {"ca": "a", "cert": "{client_id}.crt", "key": "k", "alpn": ["x"], "server_name": "S"},
                   "hold_for": 0, "offline_login": 2, "probe_interval": "3s", "connect_timeout": 4,
                   "backlog_settle": "5ms", "spool_for": "1m", "forget_after": "2m", "connect_rate": 7,
                   "publish_rate": 9, "proxy_protocol": true}],
    "state_dir": "state//", "clock": "require_sync",
    "admin": {"listen": "[::1]:2", "tls": {"cert": "ac", "key": "ak"}, "hosts": ["GW.lan", "[::2]"],
              "private_network": true},
    "limits": {"max_packet_size": "1KiB", "max_devices": 1, "queue_messages": 2, "queue_size": 3,
               "store_size": "8GiB", "when_full": "drop_oldest", "max_connections": 5,
               "max_connections_per_address": 6, "handshake_timeout": 7, "login_failures": 8,
               "max_subscriptions": 9, "max_ids": 10, "max_state_values": 11, "state_size": 12, "drop_history": 0},
    "journal": {"history": 13, "payloads": false},
    "log": {"level": "error", "format": "json", "payloads": true}})");
  CHECK(testing::dump(config) ==
        "listener=wss://[::]:1/x>u\nserver_tls=/etc/fg/c,/etc/fg/k,/ca,/etc/fg/../crl\n"
        "name=u\nurl=mqtts://a:8883\nurl=ws://b:80/mqtt\nclient=g*\nprotocol=1\n"
        "client_tls=/etc/fg/a,/etc/fg/{client_id}.crt,/etc/fg/k,s\nalpn=x\n"
        "hold_for=0\noffline_login=2000\nprobe_interval=3000\nconnect_timeout=4000\nbacklog_settle=5\n"
        "spool_for=60000\nforget_after=120000\nconnect_rate=7\npublish_rate=9\nproxy_protocol=1\n"
        "state_dir=/etc/fg/state\n"
        "admin=[::1]:2\nserver_tls=/etc/fg/ac,/etc/fg/ak,,\nprivate_network=1\nhost=gw.lan\nhost=::2\n"
        "max_packet_size=1024\nmax_devices=1\nqueue_messages=2\nqueue_size=3\nstore_size=8589934592\n"
        "when_full=1\nmax_connections=5\nmax_connections_per_address=6\nhandshake_timeout=7000\n"
        "login_failures=8\nmax_subscriptions=9\nmax_ids=10\nmax_state_values=11\nstate_size=12\n"
        "drop_history=0\nhistory=13\njournal_payloads=0\nclock=2\nlevel=3\nformat=1\npayloads=1\n");
  CHECK((config.limits.store_size_given && config.limits.max_connections_given &&
         config.limits.max_connections_per_address_given));
  const Limits defaults = load_keys(R"(BROKER, "limits": {})").config.limits;
  CHECK(!(defaults.store_size_given || defaults.max_connections_given ||
          defaults.max_connections_per_address_given));
  CHECK(config.admin.listen_given);
  CHECK(!load_keys("BROKER").config.admin.listen_given);
  CHECK(!load_keys(R"(BROKER, "admin": false)").config.admin.enabled);
}

TEST_CASE("a wrong or contradictory configuration is refused at the key to blame") {
  const std::pair<const char*, std::string> rows[] = {
      {R"("listeners": [{"url": "mqtt://0.0.0.0"}])", R"(1: the key "upstreams" is missing)"},
      {R"("rules": [])", " this is a policy, not a configuration"},
      {R"("upstreams": [])", "1: upstreams: the list must not be empty"},
      {"BROKER,\n\"limits\": {\"max_devices\": 0}", "2: limits.max_devices: expected a whole number from 1"},
      {R"(BROKER, "limits": {"max_packet_size": "1GiB"})", "1: limits.max_packet_size: expected at most"},
      {R"(BROKER, "state_dir": "~/state")", "1: state_dir: ~ and $VARIABLE are not expanded"},
      {R"(BROKER, "state_dir": "a\u0000b")", "1: state_dir: the path has a control character"},
      {R"(BROKER, "policy": "/no/p.json")", "1: policy: /no/p.json: cannot read it"},
      {R"(BROKER, "policy": {"rule": []})", R"(1: policy.rule: unknown key "rule"; did you mean "rules"?)"},
      {"BROKER, \"listeners\": [\n{\"url\": \"mqtt://0.0.0.0\",\n\"upstream\": \"mian\"}]",
       R"(3: listeners[0].upstream: no upstream is named "mian"; did you mean "main"?)"},
      {R"(BROKER, "listeners": [{"url": "wss://0.0.0.0"}])",
       R"(1: listeners[0]: wss://0.0.0.0:443 needs "tls")"},
      {R"(BROKER, "listeners": [{"url": "mqtt://0.0.0.0", "tls": {PEM}}])",
       "1: listeners[0].tls: mqtt://0.0.0.0:1883 is not encrypted"},
      {R"(BROKER, "listeners": [{"url": "mqtts://0.0.0.0", "tls": {PEM, "crl": "x"}}])",
       "1: listeners[0].tls.crl: a revocation list needs"},
      {R"(BROKER, "listeners": [{"url": "mqtts://0.0.0.0", "tls": {PEM, "client_ca": "/no/ca"}}])",
       "1: listeners[0].tls.client_ca: cannot read /no/ca"},
      {R"(BROKER, "listeners": [{"url": "mqtt://127.0.0.1"}, {"url": "ws://0.0.0.0:1883"}])",
       "1: listeners[1].url: ws://0.0.0.0:1883 uses the same port"},
      {R"(BROKER, "admin": {"listen": "localhost:1883"})", "1: admin.listen: the listener"},
      {R"("upstreams": [{"urls": ["mqtt://localhost"]}])",
       "1: upstreams[0].urls: mqtt://localhost:1883 is freshgate's own"},
      {R"("upstreams": [{"urls": ["mqtt://127.0.0.1:5"]}], "listeners": [{"url": "mqtt://[::]:5"}])",
       "1: upstreams[0].urls: mqtt://127.0.0.1:5 is freshgate's own"},
      {R"("upstreams": [{"urls": ["mqtt://b"], "tls": {PEM}}])",
       "1: upstreams[0].tls: none of the URLs is encrypted"},
      {R"("upstreams": [{"urls": ["mqtt://b"], "tls": {}}])",
       "1: upstreams[0].tls: none of the URLs is encrypted"},
      {R"("upstreams": [{"urls": ["mqtts://b"], "tls": {"cert": "c"}}])",
       R"(1: upstreams[0].tls: the key "key" is missing)"},
      {R"("upstreams": [{"urls": ["mqtts://b"], "tls": {"cert": "{client_id}", "key": "k"}}])",
       "1: upstreams[0].tls.cert: {client_id} needs a listener"},
      {R"("upstreams": [{"urls": ["mqtts://b"], "tls": {"cert": "c", "key": "{client_id}"}}])",
       "1: upstreams[0].tls.key: {client_id} must also"},
      {R"("upstreams": [{"urls": ["mqtt://a"]}, {"urls": ["mqtt://b"]}])",
       R"(1: upstreams[0]: the key "name" is missing)"},
      {R"("upstreams": [{"name": "a", "urls": "mqtt://a"}, {"name": "a", "urls": "mqtt://b"}])",
       "1: upstreams[1].name: another upstream"},
  };
  for (const auto& row : rows) {
    const std::string expected = "c.json:" + row.second;
    CHECK(error_of([&] { load_keys(row.first); }).substr(0, expected.size()) == expected);
  }
}

TEST_CASE("lists are bounded") {
  std::string urls;
  for (int i = 0; i < 65; ++i) urls += R"("mqtt://b",)";
  CHECK(error_of([&] {
          load_keys(R"("upstreams": [{"urls": [)" + urls + "]}]");
        }).ends_with("at most 64 entries"));
}

TEST_CASE("a doubtful configuration gets one warning, and a sound one none") {
  const std::pair<const char*, std::string> rows[] = {
      {R"(BROKER, "admin": {"listen": "0.0.0.0:8383"})", ""},
      {R"("upstreams": [{"urls": ["mqtts://a", "mqtt://b"]}])", "c.json:1: upstreams[0].urls: only some"},
      {R"("upstreams": [{"name": "a", "urls": "mqtt://a"}, {"name": "b", "urls": "mqtt://b"}])",
       "c.json:1: upstreams[1]: no device can reach"},
      {R"("upstreams": [{"name": "a", "urls": "mqtt://a", "clients": "a*"}, {"name": "b", "urls": "mqtt://b"}])",
       ""},
      {R"(BROKER, "admin": {"listen": "0.0.0.0:8383", "tls": {PEM}})", ""},
      {R"(BROKER, "listeners": [{"url": "mqtt://0.0.0.0"}, {"url": "mqtt://[::]"}, {"url": "ws://[::]:0"}, {"url": "mqtt://[::]:0"}])",
       ""},
      {R"("upstreams": [{"urls": ["mqtt://127.0.0.1"]}], "listeners": [{"url": "mqtt://127.0.0.2"}])", ""},
      {R"("upstreams": [{"urls": ["mqtts://b"], "tls": {"cert": "{client_id}.crt", "key": "{client_id}.key"}}],
          "listeners": [{"url": "mqtts://0.0.0.0", "tls": {PEM, "client_ca": "/dev/null"}}])",
       ""},
  };
  for (const auto& [keys, expected] : rows) {
    const Strings warnings = load_keys(keys).warnings;
    CAPTURE(keys);
    REQUIRE(warnings.size() == (expected.empty() ? 0 : 1));
    if (!expected.empty()) CHECK(warnings[0].substr(0, expected.size()) == expected);
  }
}

TEST_CASE("a probe_interval that a command's life cannot afford is named") {
  const auto warnings = [](const std::string& interval) {
    return load_keys(R"("upstreams": [{"urls": ["mqtt://b"], "probe_interval": )" + interval +
                     R"(}], "policy": {"rules": [{"topics": ["a"], "kind": "command", "ttl": 30}]})")
        .warnings;
  };
  CHECK(warnings("15").empty());
  REQUIRE(warnings("60").size() == 1);
  CHECK(warnings("60")[0].find("is 1m, so a stall could outlast a command's life of 30s") !=
        std::string::npos);
  CHECK_FALSE(load_keys("BROKER").config.upstreams[0].probe_interval);
}

TEST_CASE("loading again sees the files as they are now") {
  Folder folder;
  const std::string rules =
      R"({"rules": [{"name": "r", "topics": ["a"], "kind": "command", "ttl": 9}] /* why */)";
  const std::string policy_path = folder.write("p.json", rules + "}");
  const Source source{
      .file = folder.write("c.json", R"({"upstreams": [{"urls": ["mqtt://b"]}], "policy": "p.json",
                                                        "state_dir": "s", "log": {"level": "error"}})"),
      .log_level = "debug"};
  const Loaded first = load(source);
  CHECK(first.policy_path == policy_path);
  CHECK(first.policy_text == rules + "}");
  CHECK(first.policy->rule_named("r") != nullptr);
  CHECK(first.config.state_dir == folder.path + "/s");
  CHECK(first.config.log.level == log::Level::debug);

  folder.write("p.json", rules + ",\n\"tests\": [{\"topic\": \"a\", \"expect\": \"drop\"}]}");
  CHECK(error_of([&] { load(source); }).starts_with(policy_path + ":2: tests[0]: expected drop"));
  CHECK(load_settings(source).state_dir == first.config.state_dir);

  const Loaded inlined = load_keys("BROKER, \"policy\": " + rules + "}");
  CHECK(inlined.policy_text == rules + "}");
  CHECK(inlined.policy_path.empty());
}

TEST_CASE("flags alone give the same as the smallest file") {
  const Loaded loaded = load(Source{.upstream_urls = {"mqtt://b"}});
  CHECK(testing::dump(loaded.config) == testing::dump(load_keys("BROKER").config));
  CHECK(loaded.config.listeners[0].url.to_string() == "mqtt://0.0.0.0:1883");
  CHECK(loaded.policy->rules().empty());
  CHECK(!load(Source{.upstream_urls = {"mqtt://b"}, .admin = "off"}).config.admin.enabled);
  CHECK(load(Source{.upstream_urls = {"mqtt://b"}, .admin = "[::1]:9"}).config.admin.listen_given);

  const std::pair<Source, std::string> rows[] = {
      {{}, "give --config FILE or --upstream URL"},
      {{.upstream_urls = {"b"}}, "--upstream: a URL starts with"},
      {{.upstream_urls = {"mqtt://127.0.0.1"}},
       "--upstream: mqtt://127.0.0.1:1883 is freshgate's own listener"},
      {{.upstream_urls = {"mqtt://b"}, .listen_urls = {"mqtts://0.0.0.0"}},
       "--listen: mqtts://0.0.0.0:8883 needs"},
      {{.upstream_urls = {"mqtt://b"}, .admin = "127.0.0.1:1883"}, "--admin: the listener"},
      {{.upstream_urls = {"mqtt://b"}, .log_level = "warning"},
       R"(--log-level: unknown value "warning"; did you mean "warn"?)"},
  };
  for (const auto& row : rows)
    CHECK(error_of([&] { load(row.first); }).substr(0, row.second.size()) == row.second);
}

TEST_CASE("the state folder comes from the environment") {
  setenv("STATE_DIRECTORY", "/run/one:/run/two", 1);
  CHECK(default_state_dir() == "/run/one");
  unsetenv("STATE_DIRECTORY");
  setenv("XDG_STATE_HOME", "/xdg", 1);
  CHECK(default_state_dir() == (geteuid() == 0 ? "/var/lib/freshgate" : "/xdg/freshgate"));
  setenv("XDG_STATE_HOME", "relative", 1);
  setenv("HOME", "/home/u", 1);
  CHECK(default_state_dir() == (geteuid() == 0 ? "/var/lib/freshgate" : "/home/u/.local/state/freshgate"));
}

TEST_CASE("only addresses, upstream names and the state folder need a restart") {
  const Config running = parse(R"({"upstreams": [{"urls": ["mqtt://a"]}], "state_dir": "s"})");
  const auto changes = [&](const char* text) { return changes_needing_restart(running, parse(text)); };
  CHECK(changes(R"({"upstreams": [{"urls": ["tcp://A:1883"], "hold_for": 1}], "state_dir": "/etc/fg/./s/",
                    "listeners": [{"url": "mqtt://0.0.0.0", "upstream": "main"}], "limits": {"max_ids": 1},
                    "admin": {"listen": "127.0.0.1:8383", "hosts": ["gw"]}})")
            .empty());
  CHECK(changes(R"({"upstreams": [{"name": "b", "urls": ["mqtt://a"]}], "state_dir": "t", "admin": false,
                    "listeners": [{"url": "mqtt://0.0.0.0"}, {"url": "ws://0.0.0.0"}]})") ==
        Strings{"listeners[].url", "upstreams[].name", "state_dir", "admin.listen"});
  CHECK(changes(R"({"upstreams": [{"urls": ["mqtt://a", "mqtt://b"]}], "state_dir": "s"})") ==
        Strings{"upstreams[].urls"});
}

}  // namespace
}  // namespace freshgate::config
