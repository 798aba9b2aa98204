// Which orders a gateway takes, whatever the clocks say and however often it restarts.
#include "proxy/orders/ledger.hpp"

#include "tests/unit/orders/keys.hpp"
#include "util/text.hpp"

namespace freshgate::orders::testing {
namespace {

using namespace std::chrono_literals;

constexpr Millis today = 1'800'000'000s;
constexpr Millis a_year = 24h * 365;

struct Desk {
  std::string policy(Millis issued, Order order = {}) const {
    order.to = order.to.empty() ? "site" : order.to;
    order.subject = "{}";
    order.issued = issued;
    return seal(order, key);
  }
  std::string cancel(Millis issued, const std::string& mark = "") const {
    return policy(issued, {.kind = Kind::cancel, .life = 5min, .mark = mark});
  }
  // Restarts before and after, so that nothing counts unless it is in the file.
  std::string give(const std::string& bytes, Result end = Result::done) {
    ledger = Ledger::read(ledger.text());
    const auto [answer, order] = ledger.judge(bytes, "site", trusted, now);
    if (!order) {
      ledger.refuse(answer);
      return std::string(name_of(answer.result));
    }
    ledger.begin(*order, answer);
    ledger.finish(order->kind, answer.id, end, "");
    ledger = Ledger::read(ledger.text());
    return "taken";
  }
  void pass(Millis span) {
    now.since_boot += span;
    now.wall += span;
  }

  config::testing::Folder folder;
  PrivateKey key = PrivateKey::read(folder.write("key", private_pem));
  std::vector<PublicKey> trusted = PublicKey::read(folder.write("pub", public_pem));
  Ledger ledger{"secret"};
  Moment now{"boot 1", 1h, today, true};
};

TEST_CASE_FIXTURE(Desk, "no order is taken with any byte changed, added or missing") {
  const std::string order = policy(today);
  const auto is_taken = [this](const std::string& bytes) {
    return ledger.judge(bytes, "site", trusted, now).order.has_value();
  };
  for (std::size_t at = 0; at < order.size(); ++at) {
    std::string changed = order;
    changed[at] ^= 1;
    CHECK_FALSE(is_taken(changed));
    CHECK_FALSE(is_taken(order.substr(0, at)));
  }
  CHECK(give(order + " ") == "forged");
  CHECK(give(order) == "taken");
}

TEST_CASE_FIXTURE(Desk, "an order needs a trusted key, and this gateway's name") {
  CHECK(give(policy(today, {.to = "site2"})) == "misaddressed");
  CHECK(give(seal({.to = "site", .subject = "{}"},
                  PrivateKey::read(folder.write("other", other_private_pem)))) == "forged");
  trusted.clear();
  CHECK(give(policy(today)) == "off");
  CHECK(ledger.refused_total() == 3);
}

TEST_CASE_FIXTURE(Desk, "a signed text that is not wholly understood is no order") {
  const std::string start = R"({"format": "freshgate-order-1", "to": "site", "issued_ms": 1)";
  for (const std::string& body :
       {std::string("a release note"), start + "}", start + R"(, "cancel": "a"})",
        start + R"(, "policy": "{}", "path": "/etc/x"})", start + R"(, "policy": "{}", "to": "site"})",
        std::string(R"({"to": "site", "issued_ms": 1, "policy": "{}"})")}) {
    CAPTURE(body);
    CHECK(give("freshgate-order-1 " + key.public_key().name() + ' ' + util::to_hex(key.sign(body)) + '\n' +
               body) == "malformed");
  }
}

TEST_CASE_FIXTURE(Desk, "a policy is taken once, and none that is older, whatever the gateway's clock says") {
  SUBCASE("right") {}
  SUBCASE("in 1970") {
    now = {"boot 2", 5s, 5s, false};
  }
  SUBCASE("ahead, and trusted") {
    now.wall += a_year;
  }
  const std::string order = policy(today);
  CHECK(give(order, Result::failed) == "taken");
  CHECK(give(order) == "replayed");
  std::string respelt = order;
  for (std::size_t at = 35; at < order.find('\n'); ++at)
    respelt[at] = static_cast<char>(std::toupper(order[at]));
  CHECK(give(respelt) == "replayed");
  CHECK(give(policy(today - 1ms)) == "older");
  for (int day = 1; day <= 40; ++day) CHECK(give(policy(today + 24h * day)) == "taken");
  CHECK(give(order) == "older");
}

TEST_CASE_FIXTURE(Desk, "a signer's clock that was ahead locks nobody out, and its order cannot come back") {
  const std::string ahead = policy(today + a_year);
  const std::string withheld = policy(today + 1s, {.follows = {Envelope(ahead).id()}});
  CHECK(give(ahead) == "taken");
  CHECK(give(policy(today + 2s)) == "older");
  CHECK(give(policy(today + 2s, {.follows = {"unseen", Envelope(ahead).id()}})) == "taken");
  CHECK(give(ahead) == "replayed");
  CHECK(give(withheld) == "older");
}

TEST_CASE_FIXTURE(Desk, "a policy that a crash left unfinished is taken again, and a cancellation is not") {
  const std::string order = policy(today);
  CHECK(give(order, Result::begun) == "taken");
  CHECK(give(order) == "taken");
  CHECK(give(order) == "replayed");
  CHECK(ledger.taken(Kind::policy).size() == 1);
  CHECK(give(cancel(today), Result::begun) == "taken");
  CHECK(give(cancel(today)) == "replayed");
}

TEST_CASE_FIXTURE(Desk, "a mark gives an order's age, whatever either clock says") {
  SUBCASE("right") {}
  SUBCASE("untrusted") {
    now.clock_trusted = false;
  }
  SUBCASE("behind by as much as the wait") {
    now.wall -= 5min;
  }
  SUBCASE("ahead") {
    now.wall += a_year;
  }
  const std::string mark = ledger.mark(now);
  pass(5min);
  CHECK(give(cancel(today - a_year, mark)) == "taken");
  pass(1ms);
  CHECK(give(cancel(today, mark)) == "stale");
  CHECK(give(cancel(today + a_year, mark)) == "stale");
}

TEST_CASE_FIXTURE(Desk, "a mark of another boot or gateway, or one that is made up, says nothing") {
  now.clock_trusted = false;
  const std::string own = ledger.mark(now);
  CHECK(give(cancel(today, Ledger("another").mark(now))) == "unknown_age");
  pass(1h);
  CHECK(give(cancel(today, "7200000" + own.substr(own.find('.')))) == "unknown_age");
  now = {"boot 2", 1h, today, false};
  CHECK(give(cancel(today, own)) == "unknown_age");
}

TEST_CASE_FIXTURE(Desk, "without a mark only a trusted clock shows an order to be fresh") {
  CHECK(give(cancel(today - 5min)) == "taken");
  CHECK(give(cancel(today - 5min - 1ms)) == "stale");
  CHECK(give(cancel(today + 1min)) == "unknown_age");
  CHECK(give(policy(today - 2h, {.life = 1h})) == "stale");
  now.clock_trusted = false;
  CHECK(give(cancel(today)) == "unknown_age");
  CHECK(give(policy(today, {.life = 1h})) == "unknown_age");
}

TEST_CASE_FIXTURE(Desk,
                  "cancellations may overtake each other, and none is taken twice once it is forgotten") {
  CHECK(give(cancel(today - 1s)) == "taken");
  CHECK(give(cancel(today - 2s)) == "taken");
  for (int i = 0; i < 40; ++i) CHECK(give(cancel(today + Millis(i))) == "taken");
  CHECK(give(cancel(today - 1s)) == "older");
  CHECK(give(cancel(today + 39ms)) == "replayed");
}

TEST_CASE_FIXTURE(Desk, "after the ledger's loss only an order given since is taken") {
  const std::string before = policy(today, {.mark = ledger.mark(now)});
  ledger = Ledger::after_loss("new secret");
  CHECK(give(before) == "older");
  CHECK(give(cancel(today)) == "older");
  CHECK(give(policy(today + 1s, {.mark = ledger.mark(now)})) == "taken");
  CHECK(give(before) == "older");
  CHECK(give(policy(today + 2s)) == "taken");
}

TEST_CASE_FIXTURE(Desk, "a flood of forgeries is counted, and pushes out no order") {
  CHECK(give(policy(today)) == "taken");
  for (int i = 0; i < 50; ++i) give("junk \xFF" + std::to_string(i));
  CHECK(ledger.refused_total() == 50);
  CHECK(ledger.refusals().size() == 32);
  CHECK(give(policy(today)) == "replayed");
}

}  // namespace
}  // namespace freshgate::orders::testing
