// What `import mosquitto` makes of each kind of line.
#include "proxy/cli/import/import.hpp"

#include <algorithm>

#include <doctest/doctest.h>

#include "tests/unit/config/folder.hpp"
#include "util/json.hpp"

using namespace freshgate;
using config::testing::error_of;
using util::Json;

namespace {

const std::string a_bridge = "connection up\naddress cloud.example\n";
const std::string open_listener = "listener 1883\nallow_anonymous true\n";

struct Import {
  explicit Import(const std::string& text, cli::ImportCommand command = {}) {
    command.file = folder.write("mosquitto.conf", text);
    result = cli::translate_mosquitto(command, {.host_name = "pi"});
    json = Json::parse(result.configuration);
  }

  Json& upstream() { return json["upstreams"][0]; }
  // The numbers of the lines that are not carried over.
  std::string lost() const {
    std::string numbers;
    for (const std::string& note : result.notes) {
      const std::size_t start = note.find(':') + 1;
      if (note.find("not carried over") != std::string::npos)
        numbers += (numbers.empty() ? "" : " ") + note.substr(start, note.find(':', start) - start);
    }
    return numbers;
  }
  std::string urls() {
    std::string text;
    for (const Json& listener : json["listeners"])
      text += (text.empty() ? "" : " ") + listener["url"].get<std::string>();
    return text;
  }
  bool says(std::string_view words) const {
    return result.configuration.find(words) != std::string::npos ||
           std::ranges::any_of(result.notes,
                               [&](const auto& note) { return note.find(words) != std::string::npos; });
  }

  config::testing::Folder folder;
  cli::Imported result;
  Json json;
};

Json entry_for(const std::string& line) {
  return Import(a_bridge + "topic " + line + "\n").upstream()["bridge"].at(0);
}

std::string refusal_of(const std::string& text) {
  const std::string error = error_of([&] { Import{text}; });
  return error.substr(error.find(".conf") + 5);
}

}  // namespace

TEST_CASE("a bridge keeps Mosquitto's defaults") {
  Import import(open_listener + a_bridge + "topic tele/#\n");
  CHECK(import.json == Json::parse(R"({
    "listeners": [{"url": "mqtt://0.0.0.0:1883"}], "access": {"anonymous": true},
    "upstreams": [{"name": "up", "urls": ["mqtt://cloud.example:1883"], "login": {"client_id": "pi.up"},
                   "bridge": [{"filter": "tele/#", "direction": "out", "qos": 0}]}]})"));
  CHECK(import.lost().empty());
}

TEST_CASE("every form of a topic line") {
  CHECK(entry_for("# both") == Json::parse(R"({"filter": "#", "direction": "both", "qos": 0})"));
  CHECK(entry_for("a/+\tIN   2 # for pumps") ==
        Json::parse(R"({"filter": "a/+", "direction": "in", "qos": 2})"));
  CHECK(entry_for(R"(# in 1 "" far/)") ==
        Json::parse(R"({"filter": "#", "direction": "in", "qos": 1, "remote_prefix": "far/"})"));
  CHECK(entry_for(R"(a out 1 near/ "")") ==
        Json::parse(R"({"filter": "a", "direction": "out", "qos": 1, "local_prefix": "near/"})"));
  CHECK(entry_for(R"("" out 1 x y)") ==
        Json::parse(
            R"({"filter": "", "direction": "out", "qos": 1, "local_prefix": "x", "remote_prefix": "y"})"));
  CHECK(entry_for(R"("hall 2/#" in)")["filter"] == "hall 2/#");
  CHECK(Import(a_bridge + "topic a/#/b\ntopic $SYS/# out\ntopic $SYS/# in 0 far/ \"\"\n").lost() == "3 4");
}

TEST_CASE("a bridge's login, addresses and TLS") {
  Import import(
      "connection up # to the office\naddresses a.example:8883 fd00::1:8883 [fd00::2] # spare\nclientid site "
      "7\n"
      "username me\npassword two words # and more\ncleansession true\nkeepalive_interval 90\n"
      "bridge_protocol_version mqttv50\nbridge_cafile ca.crt\nbridge_certfile /c\nbridge_keyfile /k\n"
      "bridge_alpn x-mqtt\n",
      {.password_file = "/p"});
  Json expected = Json::parse(R"({
    "name": "up", "urls": ["mqtts://a.example:8883", "mqtts://[fd00::1]:8883", "mqtts://[fd00::2]:1883"],
    "protocol": "5", "tls": {"ca": "", "cert": "/c", "key": "/k", "alpn": ["x-mqtt"]},
    "login": {"client_id": "site 7", "username": "me", "keep_alive": "90s", "session_expiry": 0,
              "password_file": "/p"}, "bridge": []})");
  expected["tls"]["ca"] = import.folder.path + "/ca.crt";
  CHECK(import.upstream() == expected);
  CHECK(import.result.password == "two words # and more");
  CHECK(import.lost().empty());
  CHECK(import.says("cannot read /k"));
}

TEST_CASE("an encrypted bridge stays encrypted") {
  for (const char* line : {"bridge_capath /etc/ssl/certs/", "bridge_capath /own", "bridge_psk 00ff",
                           "bridge_tls_use_os_certs true"}) {
    CHECK(Import(a_bridge + line).upstream()["urls"][0] == "mqtts://cloud.example:1883");
  }
  CHECK(Import(a_bridge + "bridge_capath /own\nbridge_insecure true\nbridge_require_ocsp false").lost() ==
        "3 4");
}

TEST_CASE("a bridge's state goes on being published where a line asks for it") {
  const auto topics = [](const std::string& lines) {
    Import import(a_bridge + lines);
    CHECK(import.lost().empty());
    const Json& login = import.upstream()["login"];
    return login.value("state_topic", "") + "," + login.value("local_state_topic", "");
  };
  CHECK(topics("notifications true") ==
        "$SYS/broker/connection/pi.up/state,$SYS/broker/connection/pi.up/state");
  CHECK(topics("notification_topic site/7") == "site/7,site/7");
  CHECK(topics("notification_topic health\nnotifications_local_only true") == ",health");
  CHECK(topics("notification_topic health\nnotifications false") == ",");
  CHECK(Import(a_bridge + "notification_topic site/#").says("cannot have a wildcard"));
}

TEST_CASE("absent devices are forgotten as soon as before") {
  CHECK(Import("persistent_client_expiration 2m\n" + a_bridge).upstream()["forget_after"] == "1440h");
  CHECK(Import("persistent_client_expiration 1d\n" + a_bridge).upstream()["hold_for"] == "24h");
  CHECK(refusal_of("persistent_client_expiration 14\n" + a_bridge).find("one of h, d") != std::string::npos);
}

TEST_CASE("no secret is repeated, wherever it stands") {
  const Import import(
      a_bridge +
      "remote_username me\nremote_password hunter2\nlocal_password hunter2\nbridge_psk hunter2\n"
      "auth_opt_hunter2 hunter2\nremote_password=hunter2\nhunter2\n"
      "connection other\nremote_password hunter2\n");
  CHECK_FALSE(import.says("hunter2"));
  CHECK(import.lost() == "4 6 7 8 9 10 11");
  CHECK(refusal_of("connection up\naddress me:hunter2@cloud.example").find("hunter2") == std::string::npos);
}

TEST_CASE("one of several bridges is chosen") {
  const std::string two = a_bridge + "connection spare\naddress b.example\n";
  CHECK(Import(two).lost() == "3 4");
  CHECK(Import(two, {.connection = "spare"}).lost() == "1 2");
  CHECK(error_of([&] { Import(two, {.connection = "x"}); }).ends_with(R"(no `connection` is named "x")"));
}

TEST_CASE("listeners") {
  CHECK(Import(a_bridge).urls() == "mqtt://127.0.0.1:1883");
  CHECK(Import(a_bridge).json["access"] == Json{{"anonymous", true}});
  CHECK(Import("port 1884\nbind_address 10.0.0.1\nlistener 1885 ::1\n" + a_bridge).urls() ==
        "mqtt://10.0.0.1:1884 mqtt://[::1]:1885");
  CHECK(
      Import("listener 1883 # plain\nlistener 443\nprotocol websockets\ncertfile /c\nkeyfile /k\n" + a_bridge)
          .urls() == "mqtt://0.0.0.0:1883 wss://0.0.0.0:443");
  Import certified(
      "listener 8883\ncafile /ca\ncertfile /c\nkeyfile /k\ncrlfile /r\nrequire_certificate true\n"
      "use_identity_as_username true\n" +
      a_bridge);
  CHECK(certified.json["listeners"][0]["tls"] ==
        Json::parse(R"({"cert": "/c", "key": "/k", "client_ca": "/ca", "crl": "/r"})"));
  CHECK(certified.json["access"] == Json{{"certificate_user", "common_name"}});
}

TEST_CASE("nobody gets in who did not before") {
  CHECK(Import("listener 1883\n" + a_bridge).says("nobody could log in"));
  CHECK(Import(open_listener + "plugin /acl.so\n" + a_bridge).json["access"].empty());
  CHECK(Import(open_listener + "bind_interface eth1\n" + a_bridge).urls() == "mqtt://127.0.0.1:1883");
  CHECK(Import("clientid_prefixes pump-\n" + a_bridge).upstream()["clients"][0] == "pump-*");
  for (const char* lines :
       {"listener 1884\nmount_point guests/\n", "listener 1884\npsk_hint site\n",
        "listener 0 /run/mqtt\nmax_qos 2\n", "listener 1884\nrequire_certificate true\n"}) {
    Import import(std::string(open_listener).append(lines).append(a_bridge));
    CHECK(import.urls() == "mqtt://0.0.0.0:1883");
    CHECK(import.lost() == "3 4");
  }
}

TEST_CASE("of settings for each listener, the strictest count for all") {
  Import import(
      "per_listener_settings true\nlistener 1883 127.0.0.1\nallow_anonymous true\n"
      "listener 1884\npassword_file /staff\nacl_file /acl\nlistener 1885\npassword_file /guests\n" +
      a_bridge);
  CHECK(import.json["access"] == Json::parse(R"({"password_file": "/staff", "acl_file": "/acl"})"));
  CHECK(import.urls() == "mqtt://127.0.0.1:1883 mqtt://0.0.0.0:1884");
  CHECK(import.lost() == "3 7 8");

  const std::string tls = "cafile /ca\ncertfile /c\nkeyfile /k\nrequire_certificate true\n";
  CHECK(Import("password_file /p\nlistener 1\n" + tls + "use_subject_as_username true\nlistener 2\n" + tls +
               a_bridge)
            .urls() == "mqtts://0.0.0.0:1");
}

TEST_CASE("limits") {
  Import import("max_queued_messages 5000\nmessage_size_limit 2000\nmax_queued_bytes 0\n" + a_bridge);
  CHECK(import.json["limits"] == Json::parse(R"({"max_packet_size": 3024, "queue_messages": 5000})"));
  CHECK(import.lost() == "3");
}

TEST_CASE("included files are read in Mosquitto's order, each outside any bridge") {
  config::testing::Folder included;
  included.write("a.conf", "listener 2\nconnection up\naddress cloud.example\n");
  included.write("B.conf", "listener 3\ntopic stray/#\ninclude_dir /nowhere\n");
  included.write("A.conf", "listener 1\n");
  included.write("b.conf.old", "listener 4\n");
  Import import("include_dir " + included.path + "\n");
  CHECK(import.urls() == "mqtt://0.0.0.0:1 mqtt://0.0.0.0:2 mqtt://0.0.0.0:3");
  CHECK(import.says("B.conf:2: topic: not carried over"));
  CHECK(Import("include_dir /nowhere\n" + a_bridge).lost() == "1");
  CHECK(refusal_of("include_dir /nowhere\n").starts_with(":1: include_dir: there is no /nowhere"));
}

TEST_CASE("what Mosquitto would refuse is refused, with its line") {
  CHECK(refusal_of(open_listener).starts_with(": there is no bridge"));
  CHECK(refusal_of("connection up\n") == ":1: connection: this bridge has no `address`");
  CHECK(refusal_of(a_bridge + "cleansession yes") == ":3: cleansession: the value must be true or false");
  CHECK(
      refusal_of(a_bridge + "listener 70000").starts_with(":3: listener: the value must be a whole number"));
  CHECK(refusal_of(a_bridge + "topic a up") == ":3: topic: the direction must be in, out or both");
  CHECK(refusal_of(a_bridge + "topic # out near/ far/").starts_with(":3: topic: a QoS"));
  CHECK(refusal_of(a_bridge + "topic # out 1 “” far/").starts_with(":3: topic: it has curly quotes"));
  CHECK(refusal_of(a_bridge + "topic caf\xE9/#").starts_with(":3: topic: the value is not UTF-8"));
}
