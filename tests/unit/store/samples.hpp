// Records in which no member has its default, and comparisons for those that have none of their own.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "core/model/batch.hpp"
#include "proxy/store/database.hpp"
#include "proxy/store/fields.hpp"

namespace freshgate::store::test {

using namespace std::literals;
using namespace core;
using Sequences = std::vector<Sequence>;

inline const std::string awkward = "'\"; DROP TABLE x; --\0\xFF%"s;

inline Instant at(std::int64_t ms) {
  return Instant(Duration(ms));
}

inline UnixTime wall(std::int64_t ms) {
  return UnixTime(Duration(ms));
}

inline Message message(SessionId session, Sequence sequence, Progress progress = {}, std::size_t size = 10) {
  return {.key = {session, Direction::to_device, sequence},
          .topic = "t",
          .payload = std::string(size, 'p'),
          .progress = progress};
}

inline Batch writing(Batch batch = {}) {
  batch.meta = Meta{};
  return batch;
}

// `count` messages for session 1, from sequence `first`.
inline Batch filling(Sequence first, std::size_t count, std::size_t size) {
  Batch batch = writing({.sessions = {{.id = 1}}});
  for (std::size_t i = 0; i < count; ++i)
    batch.messages.push_back(message(1, first + i, {.due = at(9)}, size));
  return batch;
}

inline Batch erasing(Sequence first, std::size_t count) {
  Batch batch = writing();
  for (std::size_t i = 0; i < count; ++i) batch.erased.push_back({1, Direction::to_device, first + i});
  return batch;
}

inline bool same(const Message& a, const Message& b) {
  const auto rest = [](const Message& m) {
    const Progress& p = m.progress;
    return std::tie(m.key, m.topic, m.payload, p.stage, p.packet_id, p.due, p.command, p.replaceable,
                    p.observed, p.owns_id, p.ahead, p.journaled, p.replaced);
  };
  return fields(a) == fields(b) && rest(a) == rest(b);
}

// What tests/unit/store/version_1.sql holds. Members that were added since keep their defaults here.
inline Batch version_1_contents() {
  const SessionRecord record{
      .id = 7,
      .upstream = "main",
      .client_id = awkward,
      .identity = {"", "CN=gate"},
      .identity_tag = ~0ULL,
      .login_valid = true,
      .has_password = true,
      .password_hash = "hash",
      .certificate_names_id = true,
      .enhanced_auth = true,
      .version = codec::Version::v3_1,
      .bridge = true,
      .keep_alive_s = 65535,
      .connect_properties = "in",
      .connack_properties = "out",
      .will = Will{"status", "offline", "wp", codec::QoS::exactly_once, true},
      .will_state = WillState::maybe_published,
      .expiry_s = 0xFFFFFFFF,
      .present = true,
      .lost = true,
      .clean_pending = true,
      .hold_stopped = true,
      .subscriptions_unknown = true,
      .subscriptions = {{"a/#",
                         {codec::QoS::at_least_once, true, true, codec::RetainHandling::do_not_send},
                         9,
                         Sync::unsubscribe},
                        {.filter = "b"}},
      .presence = Presence::cut_off,
      .linked = true,
      .left_at = at(-5),
      .login_ended = never,
      .caught_up = at(6),
      .flows = {FlowRecord{3, DropReason::session_ended, {1, 65535}, true}, FlowRecord{4}},
      .url_tag = 8,
      .will_at_broker = true,
      .subscriptions_doubted = true};
  const Message spooled{.key = {7, Direction::from_device, 12},
                        .topic = awkward,
                        .payload = awkward + "payload",
                        .properties = "\x02\0\0\0\x09"s,
                        .qos = codec::QoS::exactly_once,
                        .retain = true,
                        .origin = Origin::notice,
                        .maybe_run = true,
                        .arrived = at(100),
                        .arrived_wall = wall(1'700'000'000'123),
                        .clock_trusted = true,
                        .backlog = 4ms,
                        .stall = 5ms,
                        .rule = "gate",
                        .deadline = at(900),
                        .deadline_reason = DropReason::ttl_exceeded,
                        .progress = {Stage::released, 65535, at(800), true, true, true}};
  return {.sessions = {record, {.id = 8}},
          .messages = {{.key = {7, Direction::to_device, 11}}, spooled},
          .exchanges = {{{7, Direction::from_device, 40000, ~0ULL}, true}},
          .ids = {{7, ~1ULL, at(5000)}, {7, 2, at(6000)}},
          .state_values =
              {{"main", awkward, "on", "sp", codec::QoS::at_least_once, at(1), wall(2), at(3), {{~0ULL, 5}}}},
          .drops = {{wall(77), "main", awkward, Direction::from_device, "a/b", "gate", DropReason::duplicate,
                     true, -3ms, "id-1", "why"}},
          .meta = Meta{13, at(200), ~2ULL, {{"boot-a", at(0), std::nullopt}, {"boot-b", at(50), wall(99)}}}};
}

}  // namespace freshgate::store::test
