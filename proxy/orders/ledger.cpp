// The checks on an order, in their order, and the ledger's file.
#include "proxy/orders/ledger.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::orders {
namespace {

using document::format_duration;

constexpr std::size_t max_taken = 32;  // of each kind
constexpr std::size_t max_refusals = 32;
constexpr std::size_t max_detail_bytes = 400;
constexpr Millis clock_tolerance = std::chrono::seconds(5);

constexpr std::array<std::string_view, 14> result_names{
    "begun",        "done",     "failed", "not_found", "off",         "forged",       "malformed",
    "misaddressed", "replayed", "older",  "stale",     "unknown_age", "not_recorded", "busy"};

Answer read_answer(const document::Object& object) {
  Answer answer{.id = object.require("id").string(),
                .key = object.require("key").string(),
                .time = Millis(object.require("time_ms").integer(INT64_MIN, INT64_MAX)),
                .result = static_cast<Result>(
                    object.require("result").index_in({result_names.begin(), result_names.end()})),
                .detail = object.require("detail").string()};
  if (const document::Node kind = object.require("kind"); kind.type() != document::Type::null)
    answer.kind = kind.choice<Kind>({{"policy", Kind::policy}, {"cancel", Kind::cancel}});
  return answer;
}

document::Object answer_object(const document::Node& node) {
  return node.object({"id", "kind", "key", "time_ms", "result", "detail", "issued_ms"});
}

}  // namespace

std::string_view name_of(Result result) {
  return result_names.at(static_cast<std::size_t>(result));
}

util::Json Answer::json() const {
  return {{"id", id},
          {"kind", kind ? util::Json(name_of(*kind)) : util::Json()},
          {"key", key},
          {"time_ms", time.count()},
          {"result", name_of(result)},
          {"detail", detail}};
}

Ledger Ledger::read(std::string_view text) {
  const document::Document file = document::parse(text, {});
  const document::Object top =
      document::Node(file).object({"secret", "policy", "cancel", "refusals", "refused_total"});
  Ledger ledger(top.require("secret").nonempty_string());
  for (const Kind kind : {Kind::policy, Kind::cancel}) {
    const document::Object object = top.require(name_of(kind)).object({"floor_ms", "taken"});
    Lane& lane = ledger.lane(kind);
    lane.floor.reset();
    if (const auto floor = object.find("floor_ms")) lane.floor = Millis(floor->integer(-1, INT64_MAX));
    for (const document::Node& node : object.require("taken").list()) {
      lane.taken.push_back(read_answer(answer_object(node)));
      lane.issued.emplace_back(answer_object(node).require("issued_ms").integer(0, INT64_MAX));
    }
  }
  for (const document::Node& node : top.require("refusals").list())
    ledger.refusals_.push_back(read_answer(answer_object(node)));
  ledger.refused_total_ = top.require("refused_total").integer(0, INT64_MAX);
  return ledger;
}

Ledger Ledger::after_loss(std::string secret) {
  Ledger ledger(std::move(secret));
  for (Lane& lane : ledger.lanes_) lane.floor.reset();
  return ledger;
}

std::string Ledger::text() const {
  util::Json json{{"secret", secret_}, {"refused_total", refused_total_}, {"refusals", util::Json::array()}};
  for (const Answer& answer : refusals_) json["refusals"].push_back(answer.json());
  for (const Kind kind : {Kind::policy, Kind::cancel}) {
    const Lane& own = lane(kind);
    util::Json& object = json[name_of(kind)] = {{"taken", util::Json::array()}};
    if (own.floor) object["floor_ms"] = own.floor->count();
    for (std::size_t i = 0; i < own.taken.size(); ++i)
      object["taken"].emplace_back(own.taken[i].json())["issued_ms"] = own.issued[i].count();
  }
  return util::json_text(json) + '\n';
}

std::string Ledger::mark(const Moment& now) const {
  const std::string time = std::to_string(now.since_boot.count()) + '.';
  return time + short_mac(secret_, time + std::string(now.boot_id));
}

// Nothing unless it is this gateway's own, from this boot.
std::optional<Millis> Ledger::age_of_mark(const std::string& quoted, const Moment& now) const {
  Millis::rep made = 0;
  std::from_chars(quoted.data(), quoted.data() + quoted.size(), made);
  if (Millis(made) > now.since_boot || quoted != mark({now.boot_id, Millis(made)})) return std::nullopt;
  return now.since_boot - Millis(made);
}

std::optional<Ledger::Objection> Ledger::check_sequence(const Order& order, const std::string& id,
                                                        const Moment& now) const {
  const Lane& own = lane(order.kind);
  const Answer* last = own.taken.empty() ? nullptr : &own.taken.back();
  if (last != nullptr && last->id == id && last->result == Result::begun && order.kind == Kind::policy)
    return std::nullopt;
  if (std::ranges::count(own.taken, id, &Answer::id) > 0)
    return Objection{Result::replayed, "this order has been taken before"};
  if (!own.floor) {
    if (age_of_mark(order.mark, now)) return std::nullopt;
    return Objection{Result::older,
                     "the record of earlier orders was lost, so this may be one of them; give it again while "
                     "the gateway is online"};
  }
  // Whoever knew the last order signed after it, whatever either signer's clock said.
  if (order.issued > *own.floor || (last != nullptr && std::ranges::count(order.follows, last->id) > 0))
    return std::nullopt;
  return Objection{Result::older, "it is dated " + format_duration(*own.floor - order.issued) +
                                      " before an order that has been taken"};
}

std::optional<Ledger::Objection> Ledger::check_age(const Order& order, const Moment& now) const {
  if (!order.life) return std::nullopt;
  std::optional<Millis> age = age_of_mark(order.mark, now);
  if (!age) {
    if (!now.clock_trusted)
      return Objection{Result::unknown_age, "its age is unknown: this gateway's clock is not synchronised"};
    age = now.wall - order.issued;
    if (*age < -clock_tolerance)
      return Objection{Result::unknown_age, "its age is unknown: it is dated " + format_duration(-*age) +
                                                " ahead of this gateway's clock"};
  }
  if (*age <= *order.life) return std::nullopt;
  return Objection{Result::stale, "it is " + format_duration(*age) + " old, and was valid for " +
                                      format_duration(*order.life)};
}

Ledger::Verdict Ledger::judge(std::string_view bytes, std::string_view own_topic,
                              const std::vector<PublicKey>& trusted, const Moment& now) const {
  const Envelope envelope(bytes);
  Answer answer{.id = envelope.id(), .key = envelope.key_name(), .time = now.wall};
  const auto refused = [&answer](Result result, std::string_view detail) {
    answer.result = result;
    answer.detail = document::utf8_prefix(detail, max_detail_bytes);
    return Verdict{answer};
  };
  if (trusted.empty()) return refused(Result::off, "this gateway takes no orders: it has no trusted_keys");
  if (const auto why = envelope.why_forged(trusted)) return refused(Result::forged, *why);
  Order order;
  try {
    order = envelope.read();
  } catch (const document::Error& error) {
    return refused(Result::malformed, error.what());
  }
  answer.kind = order.kind;
  if (order.to != own_topic) return refused(Result::misaddressed, "it is for " + document::quote(order.to));
  if (const auto objection = check_sequence(order, answer.id, now))
    return refused(objection->result, objection->detail);
  if (const auto objection = check_age(order, now)) return refused(objection->result, objection->detail);
  return {std::move(answer), std::move(order)};
}

void Ledger::begin(const Order& order, Answer answer) {
  Lane& own = lane(order.kind);
  if (!own.taken.empty() && own.taken.back().id == answer.id) return;
  own.taken.push_back(std::move(answer));
  own.issued.push_back(order.issued);
  // Only the newest policy counts. Cancellations may come in any order, for as long as each is remembered.
  if (order.kind == Kind::policy || !own.floor)
    own.floor = std::max(own.floor.value_or(order.issued), order.issued);
  if (own.taken.size() <= max_taken) return;
  own.floor = std::max(*own.floor, own.issued.front());
  own.taken.pop_front();
  own.issued.pop_front();
}

void Ledger::finish(Kind kind, const std::string& id, Result result, std::string_view detail) {
  std::deque<Answer>& answers = lane(kind).taken;
  const auto answer = std::ranges::find(answers, id, &Answer::id);
  if (answer == answers.end()) return;
  answer->result = result;
  answer->detail = document::utf8_prefix(detail, max_detail_bytes);
}

void Ledger::refuse(Answer answer) {
  ++refused_total_;
  if (refusals_.size() == max_refusals) refusals_.pop_front();
  refusals_.push_back(std::move(answer));
}

bool Ledger::has_refused(const Answer& answer) const {
  return std::ranges::any_of(
      refusals_, [&](const Answer& known) { return known.id == answer.id && known.result == answer.result; });
}

}  // namespace freshgate::orders
