// Keeps the broker's retained values up to date. Its queue does not do that: QoS 0 is left out of it, and
// overtakes it. So once the backlog is over every connection subscribes again, and a value that is not
// replayed has been cleared. Some brokers replay nothing for a wildcard, so such a topic is first asked for
// by its name.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/routing/bridge_map.hpp"
#include "core/routing/own_login.hpp"
#include "core/routing/retained_store.hpp"

namespace freshgate::core {

class RetainedSync {
 public:
  RetainedSync(OwnLogin& login, const BridgeMap& map, const RetainedStore& store)
      : login_(login), map_(map), store_(store) {}

  void on_connected(bool session_present);
  // Topics are local ones.
  void on_retained_here(std::string_view topic);

  enum class Finding : std::uint8_t {
    live,
    replay,
    nothing_new,  // a replay of what is known, or of what the spool is about to replace
  };
  // For a message from the broker with the retain flag.
  Finding on_retained_there(const Message& message);
  // For one without the flag that is taken to be retained all the same.
  void on_replaced_there(const Message& message);
  // This site's own message is replacing the broker's value.
  void on_written(const Message& message);

  bool spool_has_backlog() const;
  // Returns the topics that have turned out to be cleared.
  std::vector<std::string> step(Alarm& alarm);

 private:
  enum class Round : std::uint8_t { none, awaiting_backlog, by_filters, by_names };
  using Topics = std::set<std::string, std::less<>>;

  BrokerLink& broker() const { return login_.session().broker; }
  Instant now() const { return login_.session().clock().now(); }
  void begin_by_filters();
  void subscribe_again();
  void step_between_rounds(Alarm& alarm);
  bool may_be_replay(std::string_view topic) const;
  void begin(Round round);
  void note(Topics& topics, std::string_view topic) const;
  bool has_round_ended(Alarm& alarm);
  bool differs_from_known(const Message& message, Retainer retainer) const;
  bool is_in_flight(std::string_view topic) const;
  bool is_unconfirmed(std::string_view topic) const;
  void ask_by_names();

  OwnLogin& login_;
  const BridgeMap& map_;
  const RetainedStore& store_;
  Topics heard_;         // since the last subscription by filters
  Topics changed_here_;  // likewise, of topics that cross both ways
  Topics doubted_;       // values that the filters did not bring, or that may have come out of order
  std::vector<std::string> asked_;  // those of them that this round is about
  // When QoS 0 last changed a topic, by its hash. A collision costs one needless question.
  std::vector<Instant> last_qos_0_ = std::vector<Instant>(1024, long_ago);
  Instant last_replay_ = long_ago;  // or the last moment at which one was certain to be on its way
  Instant replays_end_ = never;
  Round round_ = Round::none;
  std::uint8_t interrupted_askings_ = 0;
  bool pinged_ = false;            // since last_replay_
  bool spool_was_behind_ = false;  // when the filters were sent
  bool wants_another_round_ = false;
};

}  // namespace freshgate::core
