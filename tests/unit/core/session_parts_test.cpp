// The parts of a session, each by itself.
#include <doctest/doctest.h>

#include "core/session/holding.hpp"
#include "core/session/will.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

template <class Part>
Part after_restart(const Part& part) {
  SessionRecord record;
  part.write_to(record);
  return Part(record);
}

LastWill a_will(std::uint32_t delay_s = 0) {
  Will will{.topic = "status", .payload = "offline"};
  codec::PropertyWriter(will.properties).add(codec::PropertyId::will_delay_interval, delay_s);
  return LastWill({.will = will});
}

Login login_with(std::optional<std::string> password) {
  return {.identity = {.user_name = "user"}, .password = std::move(password)};
}

Credentials accepted(const Login& login) {
  Credentials credentials({.identity = login.identity});
  if (credentials.accept(login, true))
    credentials.on_hashed(credentials.password_to_hash().value_or(""), "hash");
  return credentials;
}

TEST_CASE("LastWill: a goodbye cancels it, and a loss leaves it to whoever has it") {
  LastWill polite = a_will();
  CHECK_FALSE(polite.on_device_left(ReasonCode::success, true));
  CHECK_FALSE((polite.is_due() || polite.maybe_published()));

  LastWill cut_off = a_will();
  CHECK_FALSE(cut_off.on_device_left(ReasonCode::disconnect_with_will, false));
  CHECK(after_restart(cut_off).is_due());

  for (const bool broker_closed : {true, false}) {
    LastWill relayed = a_will();
    CHECK(relayed.on_device_left(ReasonCode::disconnect_with_will, true));
    relayed.after_disconnect(broker_closed);
    CHECK(relayed.is_due() == !broker_closed);
  }
}

TEST_CASE("LastWill: the end of its broker connection") {
  using enum LastWill::Loss;
  struct Row {
    LastWill::Loss loss;
    bool spool_is_empty, due, maybe_published;
  };
  for (const Row& row : {Row{taken_over, false, false, false}, Row{seen_by_broker, true, false, false},
                         Row{seen_by_broker, false, true, false}, Row{unseen_by_broker, true, false, true}}) {
    LastWill will = a_will();
    will.on_broker_lost(row.loss, row.spool_is_empty);
    CHECK(will.is_due() == row.due);
    CHECK(will.maybe_published() == row.maybe_published);
  }
}

TEST_CASE("LastWill: a restart, and a delay that the session's end cuts short") {
  for (const Presence presence : {Presence::cut_off, Presence::relaying}) {
    LastWill will = a_will();
    will.on_restart(presence);
    CHECK(will.is_due() == (presence == Presence::cut_off));
    CHECK(will.maybe_published() == (presence == Presence::relaying));
  }
  CHECK(a_will(30).delay(3600) == Duration{30s});
  CHECK(a_will(30).delay(10) == Duration{10s});
}

TEST_CASE("Credentials: only the very login that was accepted matches") {
  using enum Credentials::Match;
  const Credentials credentials = accepted(login_with("secret"));
  CHECK(credentials.matches(login_with("secret")) == yes);
  for (const char* guess : {"", "secre", "secretsecret", "Secret"})
    CHECK(credentials.matches(login_with(guess)) == no);
  CHECK(credentials.matches(login_with(std::nullopt)) == no);
  CHECK(credentials.matches({.identity = {.user_name = "other"}, .password = "secret"}) == no);
  CHECK(credentials.matches({.identity = {"user", "a certificate"}, .password = "secret"}) == no);
}

TEST_CASE("Credentials: a restart keeps the hash and never the password") {
  Credentials credentials = after_restart(accepted(login_with("secret")));
  CHECK(credentials.state() == Credentials::State::hash_only);
  CHECK_FALSE(credentials.password());
  CHECK(credentials.matches(login_with("anything")) == Credentials::Match::ask_hash);
  credentials.recognise(login_with("secret"));
  CHECK(credentials.matches(login_with("anything")) == Credentials::Match::no);
  CHECK(after_restart(accepted(login_with(std::nullopt))).state() == Credentials::State::in_memory);
}

TEST_CASE("Credentials: a hash of an earlier password is of no use") {
  Credentials credentials = accepted(login_with("secret"));
  CHECK(credentials.accept(login_with("new"), true));
  CHECK_FALSE(credentials.on_hashed("secret", "late"));
  CHECK(credentials.password_hash().empty());
}

TEST_CASE("Credentials: a login while cut off stays unchecked through a restart and a refusal") {
  Credentials credentials = accepted(login_with("secret"));
  CHECK_FALSE(credentials.unchecked());
  credentials.accept_offline(login_with("secret"));
  credentials.revoke();
  const Credentials later = after_restart(credentials);
  CHECK(later.unchecked());
  CHECK(later.password_hash().empty());
  CHECK(later.matches(login_with("secret")) == Credentials::Match::no);
}

TEST_CASE("Lifetime: a Clean Start is owed until the broker has had it") {
  Lifetime lifetime({});
  lifetime.begin_locally();
  lifetime.on_device_accepted();
  CHECK((after_restart(lifetime).present() && after_restart(lifetime).owes_clean_start()));
  SUBCASE("it ends first") {
    lifetime.end();
    CHECK((!lifetime.present() && after_restart(lifetime).owes_clean_start()));
  }
  lifetime.on_broker_connected();
  CHECK_FALSE(lifetime.owes_clean_start());
}

TEST_CASE("Lifetime: a lost session is denied once, and only our own is wiped") {
  Lifetime lifetime({.present = true});
  lifetime.on_lost();
  CHECK(after_restart(lifetime).lost());
  lifetime.on_device_accepted();
  CHECK_FALSE(lifetime.lost());
  lifetime.end_here_only(false);
  CHECK(lifetime.state() == Lifetime::State::ended_at_gateway);
  lifetime.end_here_only(true);
  CHECK(lifetime.state() == Lifetime::State::ended_needs_wipe);
}

TEST_CASE("Ownership: a close is forgiven three times for a cause, and never without one") {
  Ownership ownership({});
  for (int round = 0; round < 2; ++round) {
    ownership.on_cause_removed();
    for (int close = 0; close < 3; ++close) ownership.on_bare_close(true);
    CHECK(ownership.is_ours());
  }
  ownership.on_bare_close(true);
  CHECK(ownership.state() == Ownership::State::suspect);
  CHECK(after_restart(ownership).state() == Ownership::State::elsewhere);
  ownership.reclaim();
  ownership.on_bare_close(false);
  CHECK_FALSE(ownership.is_ours());
}

TEST_CASE("Ownership: a contest counts from the first rival") {
  Ownership ownership({});
  CHECK_FALSE(ownership.is_newly_contested(Instant{}));
  ownership.contest(Instant{});
  ownership.contest(Instant{4s});
  CHECK(ownership.is_newly_contested(Instant{4999ms}));
  CHECK_FALSE(ownership.is_newly_contested(Instant{5s}));
  CHECK(ownership.is_contested());
}

TEST_CASE("holding: each reason stops it by itself, and has its words") {
  UpstreamSettings upstream;
  SessionRecord record{.login_valid = true, .present = true};
  bool lasting = true;
  bool crowded = false;
  Duration will_delay{0};
  Duration away_for = upstream.hold_for - 1ms;
  Holding expected = Holding::held;
  const auto expect = [&](Holding reason, auto& cause, const auto& value) {
    expected = reason;
    cause = value;
  };
  SUBCASE("none") {}
  SUBCASE("clean") {
    expect(Holding::clean_session, lasting, false);
  }
  SUBCASE("ended") {
    expect(Holding::no_session, record.present, false);
  }
  SUBCASE("lost") {
    expect(Holding::lost_at_broker, record.lost, true);
  }
  SUBCASE("no upstream") {
    expect(Holding::no_upstream, upstream.url_tags, std::vector<std::uint64_t>{});
  }
  SUBCASE("challenge") {
    expect(Holding::enhanced_authentication, record.enhanced_auth, true);
  }
  SUBCASE("refused") {
    expect(Holding::login_refused, record.login_valid, false);
  }
  SUBCASE("password") {
    expect(Holding::password_unknown, record.has_password, true);
  }
  SUBCASE("moved") {
    expect(Holding::used_elsewhere, record.hold_stopped, true);
  }
  SUBCASE("delay") {
    expect(Holding::will_delay, will_delay, 1s);
  }
  SUBCASE("over") {
    expect(Holding::hold_for_over, away_for, upstream.hold_for);
  }
  SUBCASE("crowded") {
    expect(Holding::crowded_out, crowded, true);
  }
  SUBCASE("shared") {
    expect(Holding::shared_subscription, record.subscriptions,
           std::vector<SubscriptionRecord>{{"$share/g/t"}});
  }
  Ownership ownership(record);
  if (crowded) ownership.crowd_out();
  CHECK(holding(upstream, Lifetime(record), Credentials(record), ownership, Subscriptions(record), lasting,
                will_delay, away_for) == expected);
  CHECK(why_not(expected).empty() == (expected == Holding::held));
}

}  // namespace
}  // namespace freshgate::core
