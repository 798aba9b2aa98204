// Rounds of replays, and what their silence means.
#include "core/routing/retained_sync.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

// Longer than the pauses of a broker that paces its replays.
constexpr Duration replay_pause = std::chrono::seconds(2);
// Until this long after a round the retain flag still marks a command as of any age.
constexpr Duration late_replays = std::chrono::seconds(10);
// AWS IoT allows a connection 50 subscriptions.
constexpr std::size_t names_per_round = 16;
// Hosted brokers refuse a subscription by closing the connection.
constexpr unsigned max_interrupted_askings = 3;

}  // namespace

bool RetainedSync::spool_has_backlog() const {
  const Flow& spool = *login_.session().flows.spool;
  return spool.any_only_on_disk() || spool.messages().has_unwritten_before(no_barrier);
}

// A broker that throttles may have passed it over, and gets it again later.
bool RetainedSync::is_in_flight(std::string_view topic) const {
  return std::ranges::any_of(login_.session().flows.spool->messages().in_flight(),
                             [&](const Entry& entry) { return entry.retain && entry.topic == topic; });
}

void RetainedSync::on_connected(bool session_present) {
  if (round_ == Round::by_names && interrupted_askings_ < max_interrupted_askings) ++interrupted_askings_;
  begin_by_filters();
  if (session_present && round_ == Round::by_filters) round_ = Round::awaiting_backlog;
}

void RetainedSync::begin_by_filters() {
  heard_.clear();
  changed_here_.clear();
  doubted_.clear();
  asked_.clear();
  wants_another_round_ = false;
  replays_end_ = never;
  if (!map_.remote_filters().empty()) begin(Round::by_filters);
}

void RetainedSync::subscribe_again() {
  std::vector<std::string> filters;
  for (const BridgeMap::Crossing& filter : map_.remote_filters()) filters.push_back(filter.topic);
  login_.subscribe_also(filters);
  begin_by_filters();
}

void RetainedSync::begin(Round round) {
  round_ = round;
  last_replay_ = now();
  spool_was_behind_ = spool_has_backlog();
  pinged_ = false;
}

// Twice what the store can hold. Beyond that, whatever it holds is still noted.
void RetainedSync::note(Topics& topics, std::string_view topic) const {
  constexpr std::size_t longest_topic = 1024;
  const std::size_t limit = 2 * login_.session().services.flows.settings.limits.max_state_values;
  if ((topics.size() < limit && topic.size() <= longest_topic) || store_.find(topic) != nullptr)
    topics.emplace(topic);
}

void RetainedSync::on_retained_here(std::string_view topic) {
  if ((round_ != Round::none || now() < replays_end_) && broker().is_open()) note(changed_here_, topic);
}

// Before MQTT 5 only replays have the flag.
bool RetainedSync::may_be_replay(std::string_view topic) const {
  return now() < replays_end_ || !broker().connection()->speaks_5() || std::ranges::count(asked_, topic) > 0;
}

void RetainedSync::on_replaced_there(const Message& message) {
  if (round_ != Round::none) note(heard_, message.topic);
  // While it waited or was on its way, this site's own value may have replaced it at the broker.
  if (differs_from_known(message, Retainer::device) &&
      (message.backlog + message.stall > Duration{0} || is_in_flight(message.topic)))
    wants_another_round_ = true;
  Instant& last_qos_0 = last_qos_0_[fingerprint(0, {message.topic}) % last_qos_0_.size()];
  if (message.qos == codec::QoS::at_most_once) {
    last_qos_0 = now();
  } else if (last_qos_0 > now() - std::max(message.backlog, message.stall) - replay_pause) {
    note(doubted_, message.topic);
  }
}

void RetainedSync::on_written(const Message& message) {
  if (differs_from_known(message, Retainer::broker)) wants_another_round_ = true;
}

bool RetainedSync::differs_from_known(const Message& message, Retainer retainer) const {
  const StateValue* known = store_.find(message.topic);
  return known != nullptr && known->retainer == retainer && !same_content(*known, message) &&
         map_.to_remote(message.topic);
}

RetainedSync::Finding RetainedSync::on_retained_there(const Message& message) {
  const bool both_ways = map_.to_remote(message.topic).has_value();
  const bool is_first = round_ != Round::none && !heard_.contains(message.topic);
  on_replaced_there(message);
  if (!may_be_replay(message.topic)) {
    // What waits in the spool may yet replace it at the broker.
    if (both_ways && (spool_has_backlog() || is_in_flight(message.topic))) wants_another_round_ = true;
    return Finding::live;
  }
  if (is_first) {
    last_replay_ = now();
    pinged_ = false;
  }
  const StateValue* known = store_.find(message.topic);
  if (known != nullptr && same_content(*known, message)) return Finding::nothing_new;
  const bool may_be_newer_here = both_ways && (known == nullptr || known->retainer == Retainer::device);
  if (!may_be_newer_here ||
      !(spool_was_behind_ || changed_here_.contains(message.topic) || is_in_flight(message.topic)))
    return Finding::replay;
  wants_another_round_ = true;
  return Finding::nothing_new;
}

// Silence counts only if a ping then shows that the connection was alive.
bool RetainedSync::has_round_ended(Alarm& alarm) {
  if (!login_.session().requests.empty() || broker().is_behind() || broker().connection()->paused()) {
    last_replay_ = never;
    pinged_ = false;
    return false;
  }
  last_replay_ = std::min(last_replay_, now());
  if (!alarm.reached(last_replay_ + replay_pause) || broker().awaits_pingresp()) return false;
  if (pinged_) return true;
  broker().ping();
  pinged_ = broker().awaits_pingresp();
  return false;
}

bool RetainedSync::is_unconfirmed(std::string_view topic) const {
  const StateValue* value = store_.find(topic);
  return value != nullptr && value->retainer == Retainer::broker && !heard_.contains(topic);
}

void RetainedSync::step_between_rounds(Alarm& alarm) {
  if (round_ == Round::none && alarm.reached(replays_end_)) {
    heard_.clear();
    changed_here_.clear();
  }
  if (broker().is_behind() || !login_.session().requests.empty()) return;
  if (round_ == Round::awaiting_backlog) return subscribe_again();
  if (!doubted_.empty()) return ask_by_names();
  if (wants_another_round_ && now() >= replays_end_ && !spool_has_backlog()) subscribe_again();
}

std::vector<std::string> RetainedSync::step(Alarm& alarm) {
  if (!broker().is_connected()) return {};
  if (round_ <= Round::awaiting_backlog) {
    step_between_rounds(alarm);
    return {};
  }
  if (!has_round_ended(alarm)) return {};
  if (round_ == Round::by_filters) {
    store_.visit_all([&](const StateValue& value) {
      if (is_unconfirmed(value.topic)) doubted_.insert(value.topic);
    });
    replays_end_ = now() + late_replays;
    if (interrupted_askings_ >= max_interrupted_askings) asked_.assign(doubted_.begin(), doubted_.end());
  } else {
    interrupted_askings_ = 0;
  }
  std::vector<std::string> cleared = std::exchange(asked_, {});
  std::erase_if(cleared, [&](const std::string& topic) { return !is_unconfirmed(topic); });
  ask_by_names();
  return cleared;
}

void RetainedSync::ask_by_names() {
  if (interrupted_askings_ >= max_interrupted_askings) doubted_.clear();
  std::vector<std::string> names;
  while (!doubted_.empty() && asked_.size() < names_per_round) {
    const std::string& topic = asked_.emplace_back(std::move(doubted_.extract(doubted_.begin()).value()));
    heard_.erase(topic);
    // One that is no longer bridged has no name, and nothing would ever bring it up to date.
    for (std::string& name : map_.remote_names(topic)) names.push_back(std::move(name));
  }
  if (round_ == Round::by_names || !names.empty()) login_.subscribe_also(names);
  round_ = Round::none;
  if (!asked_.empty()) begin(Round::by_names);
  login_.session().handle.touch();
}

}  // namespace freshgate::core
