// Every packet against bytes worked out from the specifications, and the table of malformed packets.
#include <fstream>
#include <vector>

#include <doctest/doctest.h>

#include "codec/decode.hpp"
#include "codec/encode.hpp"
#include "codec/framer.hpp"
#include "tests/unit/codec/hex.hpp"

namespace freshgate::codec::test {
namespace {

using namespace std::literals;
using enum Version;
using enum Sender;
using enum QoS;
using enum ReasonCode;

struct Example {
  Version version;
  Sender sender;
  std::string_view hex;
  Packet packet;
};

constexpr std::string_view expiry_10 = "\x02\0\0\0\x0A"sv;
constexpr std::string_view reason_no = "\x1F\0\x02no"sv;
constexpr std::string_view method_m = "\x15\0\x01m"sv;
constexpr std::string_view user_k_v = "\x26\0\x01k\0\x01v"sv;

Connect full_connect(Version version) {
  const bool has_properties = version == v5;
  return {.version = version,
          .clean_start = true,
          .keep_alive_s = 60,
          .client_id = "c",
          .user_name = "u",
          .password = "\0\xFF"sv,
          .will = Will{"w", "x", Properties(has_properties ? expiry_10 : ""), exactly_once, true},
          .properties = Properties(has_properties ? user_k_v : "")};
}

// Each decodes to its packet, and is what its packet encodes to.
std::vector<Example> canonical_examples() {
  const SubscriptionOptions all_options{exactly_once, true, true, RetainHandling::do_not_send};
  return {
      {v5, client,
       "1028 00044d515454 05 f6 003c 07 2600016b000176 000163 05020000000a 000177 000178 000175 000200ff",
       full_connect(v5)},
      {v3_1_1, client, "101a 00044d515454 04 f6 003c 000163 000177 000178 000175 000200ff",
       full_connect(v3_1_1)},
      {v3_1, client, "101c 00064d5149736470 03 f6 003c 000163 000177 000178 000175 000200ff",
       full_connect(v3_1)},
      {v3_1_1, client, "100c 00044d515454 84 00 0000 0000", Connect{.version = v3_1_1, .bridge = true}},
      {v3_1, client, "100e 00064d5149736470 83 00 0000 0000", Connect{.version = v3_1, .bridge = true}},
      {v3_1, client, "1026 00064d5149736470 03 00 0000 0018 787878787878787878787878787878787878787878787878",
       Connect{.version = v3_1, .client_id = "xxxxxxxxxxxxxxxxxxxxxxxx"}},
      {v5, client, "1010 00044d515454 05 40 0000 00 0000 000170", Connect{.password = "p"}},
      {v5, server, "2003 01 00 00", Connack{true}},
      {v5, server, "2008 00 87 05 1f00026e6f", Connack{false, not_authorized, Properties(reason_no)}},
      {v3_1_1, server, "2002 01 00", Connack{true}},
      {v3_1_1, server, "2002 00 01", Connack{false, unsupported_protocol_version}},
      {v3_1_1, server, "2002 00 02", Connack{false, client_identifier_not_valid}},
      {v3_1_1, server, "2002 00 03", Connack{false, server_unavailable}},
      {v3_1_1, server, "2002 00 04", Connack{false, bad_user_name_or_password}},
      {v3_1, server, "2002 00 05", Connack{false, not_authorized}},
      {v5, client, "3d0d 000174 1234 05020000000a 00ff",
       Publish{"t", "\0\xFF"sv, Properties(expiry_10), 0x1234, exactly_once, true, true}},
      {v5, client, "3006 0000 03230007", Publish{.properties = Properties("\x23\0\x07"sv)}},
      {v5, server, "3009 000174 05 0b01 0b8001",
       Publish{.topic = "t", .properties = Properties("\x0B\x01\x0B\x80\x01")}},
      {v5, server, "300a 000174 06 0102 08000123",
       Publish{.topic = "t", .properties = Properties("\x01\x02\x08\0\x01#"sv)}},
      {v3_1_1, server, "3207 00022f2f 0001 78", Publish{"//", "x", {}, 1, at_least_once}},
      {v3_1, client, "3103 000174", Publish{.topic = "t", .retain = true}},
      {v5, client, "4002 0001", Ack{AckKind::puback, 1}},
      {v5, server, "4003 0001 10", Ack{AckKind::puback, 1, no_matching_subscribers}},
      {v5, server, "4003 0001 95", Ack{AckKind::puback, 1, packet_too_large}},
      {v5, server, "5009 ffff 97 05 1f00026e6f",
       Ack{AckKind::pubrec, 65535, quota_exceeded, Properties(reason_no)}},
      {v5, client, "6203 0001 92", Ack{AckKind::pubrel, 1, packet_identifier_not_found}},
      {v5, client, "700b 0001 00 07 2600016b000176", Ack{AckKind::pubcomp, 1, success, Properties(user_k_v)}},
      {v3_1_1, client, "4002 0100", Ack{AckKind::puback, 256}},
      {v3_1_1, server, "5002 0001", Ack{AckKind::pubrec, 1}},
      {v3_1, client, "6202 0001", Ack{AckKind::pubrel, 1}},
      {v3_1, server, "7002 0001", Ack{AckKind::pubcomp, 1}},
      {v5, client, "8219 0001 05 0bffffff7f 000123 2e 000a2473686172652f672f2b 00",
       Subscribe{1, {{"#", all_options}, {"$share/g/+"}}, Properties("\x0B\xFF\xFF\xFF\x7F")}},
      {v3_1_1, client, "820c 0001 00072473686172652f 01", Subscribe{1, {{"$share/", {at_least_once}}}}},
      {v3_1, client, "8206 0001 000174 02", Subscribe{1, {{"t", {exactly_once}}}}},
      {v5, server, "9006 0001 00 00 02 87", Suback{1, {success, granted_qos_2, not_authorized}}},
      {v3_1_1, server, "9004 0001 01 80", Suback{1, {granted_qos_1, unspecified_error}}},
      {v3_1, server, "9003 0001 80", Suback{1, {unspecified_error}}},
      {v5, client, "a209 0001 00 000174 00012b", Unsubscribe{1, {"t", "+"}}},
      {v3_1_1, client, "a205 0001 000174", Unsubscribe{1, {"t"}}},
      {v3_1, client, "a205 0001 000174", Unsubscribe{1, {"t"}}},
      {v5, server, "b005 0001 00 00 11", Unsuback{1, {success, no_subscription_existed}}},
      {v3_1_1, server, "b002 0001", Unsuback{1}},
      {v3_1, server, "b002 0001", Unsuback{1}},
      {v5, client, "c000", Pingreq{}},
      {v3_1_1, client, "c000", Pingreq{}},
      {v3_1, client, "c000", Pingreq{}},
      {v5, server, "d000", Pingresp{}},
      {v3_1_1, server, "d000", Pingresp{}},
      {v3_1, server, "d000", Pingresp{}},
      {v5, client, "e000", Disconnect{}},
      {v5, client, "e001 04", Disconnect{disconnect_with_will}},
      {v5, server, "e007 8e 05 1f00026e6f", Disconnect{session_taken_over, Properties(reason_no)}},
      {v3_1_1, client, "e000", Disconnect{}},
      {v3_1, client, "e000", Disconnect{}},
      {v5, server, "f000", Auth{}},
      {v5, server, "f006 18 04 1500016d", Auth{continue_authentication, Properties(method_m)}},
      {v5, client, "f006 19 04 1500016d", Auth{reauthenticate, Properties(method_m)}},
  };
}

void check_decodes(const Example& example) {
  const std::string bytes = from_hex(example.hex);
  Packet decoded = Subscribe{7, {{"left/over"}}};
  CHECK(std::string(decode(bytes, example.version, example.sender, decoded).value_or(Error{}).text) == "");
  CHECK((decoded == example.packet));
}

void check_encodes(const Example& example) {
  std::string out = "before";
  encode(example.packet, example.version, out);
  CHECK(out == "before" + from_hex(example.hex));
}

std::vector<std::string> rows_of(const std::string& name) {
  std::ifstream table(FRESHGATE_SOURCE_DIR "/tests/data/" + name);
  std::vector<std::string> rows;
  for (std::string row; std::getline(table, row);) {
    if (!row.empty() && !row.starts_with('#')) rows.push_back(row);
  }
  return rows;
}

std::vector<std::string> fields_of(const std::string& row) {
  std::vector<std::string> fields(1);
  for (const char character : row) {
    if (character == '|') {
      fields.emplace_back();
    } else if (character != ' ') {
      fields.back() += character;
    }
  }
  return fields;
}

TEST_CASE("every packet encodes to its bytes and decodes back") {
  for (const Example& example : canonical_examples()) {
    INFO(std::string(example.hex));
    check_encodes(example);
    check_decodes(example);
  }
}

TEST_CASE("every truncation of a packet fails") {
  for (const Example& example : canonical_examples()) {
    const std::string bytes = from_hex(example.hex);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      INFO(std::string(example.hex), " cut to ", size);
      // On the heap and of the exact size, so that AddressSanitizer sees a read past the end.
      std::vector<char> cut(bytes.data(), bytes.data() + size);
      Packet packet;
      CHECK(decode({cut.data(), size}, example.version, example.sender, packet).has_value());
      if (size < 2) continue;
      // With its length corrected, the cut may be a shorter packet, but never the same one.
      cut[1] = static_cast<char>(size - 2);
      CHECK(
          (decode({cut.data(), size}, example.version, example.sender, packet) || packet != example.packet));
    }
  }
}

TEST_CASE("other lawful spellings decode") {
  const Example examples[] = {
      {v5, client, "4004 0001 00 00", Ack{AckKind::puback, 1}},
      {v5, client, "e002 00 00", Disconnect{}},
      {v5, server, "f002 00 00", Auth{}},
      {v5, server, "2002 00 01", Connack{false, unsupported_protocol_version}},
      {v5, server, "2002 00 84", Connack{false, unsupported_protocol_version}},
      {v5, client, "100c 00044d515454 04 00 0000 0000", Connect{.version = v3_1_1}},
      {v3_1_1, client, "3083 00 000174", Publish{.topic = "t"}},
      {v3_1, client, "6a02 0001", Ack{AckKind::pubrel, 1}},
      {v3_1, client, "8a06 0001 000174 f1", Subscribe{1, {{"t", {at_least_once}}}}},
      {v3_1, client, "3803 000174", Publish{.topic = "t"}},
      {v3_1, client, "100e 00064d5149736470 03 e9 0000 0000", Connect{.version = v3_1}},
      {v3_1, server, "2002 ff 00", Connack{}},
  };
  for (const Example& example : examples) {
    INFO(std::string(example.hex));
    check_decodes(example);
  }
}

TEST_CASE("what an older version lacks is translated or left out") {
  const Example examples[] = {
      {v3_1_1, server, "2002 00 05", Connack{true, banned, Properties(reason_no)}},
      {v3_1_1, server, "2002 00 05", Connack{false, bad_authentication_method}},
      {v3_1_1, server, "2002 00 03", Connack{false, quota_exceeded}},
      {v3_1, server, "2002 00 00", Connack{true}},
      {v3_1_1, client, "1011 00044d515454 04 c0 0000 0000 0000 000170",
       Connect{.version = v3_1_1, .password = "p"}},
      {v3_1_1, client, "100d 00044d515454 05 00 0000 00 0000", Connect{.bridge = true}},
      {v3_1_1, server, "3003 000174",
       Publish{.topic = "t", .properties = Properties(expiry_10), .dup = true}},
      {v3_1_1, server, "4002 0001", Ack{AckKind::puback, 1, not_authorized, Properties(reason_no)}},
      {v3_1_1, client, "8206 0001 000174 01", Subscribe{1, {{"t", {at_least_once, true, true}}}}},
      {v3_1, server, "9004 0001 80 02", Suback{1, {not_authorized, granted_qos_2}}},
      {v3_1_1, server, "b002 0001", Unsuback{1, {no_subscription_existed}}},
      {v3_1_1, client, "e000", Disconnect{disconnect_with_will}},
      {v3_1_1, client, "", Auth{continue_authentication, Properties(method_m)}},
  };
  for (const Example& example : examples) {
    INFO(std::string(example.hex));
    check_encodes(example);
  }
}

TEST_CASE("the Remaining Length is right at each of its boundaries, and the payload is not copied") {
  const std::pair<std::size_t, std::string_view> lengths[] = {{127, "7f"},           {128, "8001"},
                                                              {16'383, "ff7f"},      {16'384, "808001"},
                                                              {2'097'151, "ffff7f"}, {2'097'152, "80808001"}};
  for (const auto& [remaining, hex] : lengths) {
    const std::string payload(remaining - 4, 'x');
    const Publish sent{.topic = "t", .payload = payload};
    std::string bytes;
    encode(sent, v5, bytes);
    CHECK(bytes.starts_with(from_hex("30" + std::string(hex) + "000174")));
    CHECK(encoded_size(sent, v5) == bytes.size());
    Packet received;
    REQUIRE_FALSE(decode(bytes, v5, client, received).has_value());
    CHECK((std::get<Publish>(received) == sent));
    CHECK((std::get<Publish>(received).payload.data() == &bytes[bytes.size() - payload.size()]));
  }
}

TEST_CASE("a refused CONNECT leaves the version to answer in") {
  const std::pair<std::string_view, std::optional<Version>> refusals[] = {
      {"100d 00044d515454 05 01 0000 00 0000", v5},
      {"110d 00044d515454 05 00 0000 00 0000", v5},
      {"1009 00064d5149736470 03", v3_1},
      {"100c 00044d515454 06 00 0000 0000", v3_1_1},
      {"100c 00044d515458 04 00 0000 0000", std::nullopt},
      {"1006 00044d515454", std::nullopt}};
  for (const auto& [hex, version] : refusals) {
    INFO(std::string(hex));
    Packet packet = Connect{};
    CHECK(decode(from_hex(hex), v3_1_1, client, packet).has_value());
    const auto* connect = std::get_if<Connect>(&packet);
    CHECK(((connect != nullptr ? std::optional(connect->version) : std::nullopt) == version));
  }
}

TEST_CASE("each malformed packet is refused with its reason code") {
  const std::vector<std::string> rows = rows_of("malformed_packets.txt");
  for (const std::string& row : rows) {
    INFO(row);
    const std::vector<std::string> fields = fields_of(row);
    REQUIRE(fields.size() == 6);
    const Version version = fields[1] == "5" ? v5 : fields[1] == "3.1" ? v3_1 : v3_1_1;
    const std::string bytes = from_hex(fields[3]);
    std::string_view input = bytes;
    Framer framer;
    auto [frame, error] = framer.next(input, 1024);
    if (!error) {
      CHECK(frame.size() == bytes.size());
      Packet packet;
      error = decode(frame, version, fields[2] == "client" ? client : server, packet);
    }
    CHECK(static_cast<int>(error.value_or(Error{success}).code) == std::stoi(fields[4], nullptr, 16));
  }
  CHECK(rows.size() > 150);
}

TEST_CASE("each bent packet is taken for the one that was meant") {
  const std::vector<std::string> rows = rows_of("bent_packets.txt");
  for (const std::string& row : rows) {
    INFO(row);
    const std::vector<std::string> fields = fields_of(row);
    REQUIRE(fields.size() == 5);
    const Version version = fields[0] == "5" ? v5 : v3_1_1;
    const Sender sender = fields[1] == "client" ? client : server;
    const std::string meant = from_hex(fields[3]);
    Packet packet;
    REQUIRE_FALSE(decode(meant, version, sender, packet).has_value());
    check_decodes({version, sender, fields[2], packet});
    check_encodes({version, sender, fields[3], packet});
  }
  CHECK(rows.size() > 60);
}

TEST_CASE("properties are written, found and copied in order") {
  using enum PropertyId;
  std::string block;
  PropertyWriter(block)
      .add_user_property("b", "1")
      .add(payload_format_indicator, 1)
      .add(topic_alias, 0x0102)
      .add(message_expiry_interval, 0xFFFFFFFE)
      .add(subscription_identifier, 300)
      .add(correlation_data, "\0"sv)
      .add_user_property("a", "");
  CHECK(block == from_hex("26000162000131 0101 230102 02fffffffe 0bac02 09000100 260001610000"));

  const Properties properties(block);
  CHECK((properties.number(message_expiry_interval) == 0xFFFFFFFE));
  CHECK((properties.number(subscription_identifier) == 300));
  CHECK((properties.text(correlation_data) == "\0"sv));
  CHECK((properties.text(user_property) == "b"));
  CHECK((*properties.begin()).value.starts_with('1'));
  CHECK_FALSE(properties.text(content_type).has_value());

  std::string copy;
  PropertyWriter(copy).copy(properties, {topic_alias, message_expiry_interval});
  CHECK(copy == from_hex("26000162000131 0101 0bac02 09000100 260001610000"));
}

TEST_CASE("reading a damaged property block stops at the damage") {
  for (const std::string_view hex : {"0101 020000", "0101 04 0101", "0101 ff", "0101 26000161"}) {
    const std::string block = from_hex(hex);
    std::string copy;
    PropertyWriter(copy).copy(Properties(block));
    CHECK(copy == from_hex("0101"));
  }
}

TEST_CASE("an overlong string is cut between characters, and the packet stays whole") {
  const std::string text = std::string(max_string_size - 1, 'x') + "\xC3\xA9 and more";
  std::string block;
  PropertyWriter(block).add(PropertyId::reason_string, text);
  std::string bytes;
  encode(Disconnect{unspecified_error, Properties(block)}, v5, bytes);
  Packet packet;
  REQUIRE_FALSE(decode(bytes, v5, server, packet).has_value());
  CHECK(std::get<Disconnect>(packet).properties.text(PropertyId::reason_string)->size() ==
        max_string_size - 1);
}

TEST_CASE("codes and versions have names") {
  CHECK(std::string(describe(not_authorized)) == "not authorized");
  CHECK(std::string(describe(ReasonCode{0x7F})) == "unknown reason");
  CHECK(std::string(describe(v3_1_1)) == "3.1.1");
}

}  // namespace
}  // namespace freshgate::codec::test
