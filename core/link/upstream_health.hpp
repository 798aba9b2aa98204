// What is known of one upstream's health, and the pacing of the connections that the proxy makes by itself.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/link/connection.hpp"

namespace freshgate::core {

struct UpstreamView {
  std::string name;
  std::optional<bool> reachable;  // unknown before the first attempt
  std::size_t url = 0;            // the one that answered last, or that gave last_error
  std::size_t connections = 0;
  std::string last_error;
  bool is_site = false;
  std::optional<codec::ReasonCode> own_refusal;  // the broker's last answer to the gateway's own login
};

class UpstreamHealth final : public ConnectionOwner {
 public:
  // By id, since a session may be gone by the time that its answer comes.
  class Sessions {
   public:
    // Returns whether it has used its turn to connect.
    virtual bool take_turn(SessionId session) = 0;
    virtual void on_probed(SessionId session, bool broker_was_down) = 0;
    virtual void ping_one(const UpstreamHealth& upstream, std::size_t url) = 0;
    // Begins to close the connection that is held for one absent device: that of `client_id` if it can.
    virtual std::optional<SessionId> give_up_hold(const UpstreamHealth& upstream, std::size_t url,
                                                  std::string_view client_id) = 0;
    virtual bool has_connection(SessionId session) const = 0;
    // False if its hold is no longer one that has been given up.
    virtual bool resume_hold(SessionId session) = 0;

   protected:
    ~Sessions() = default;
  };

  UpstreamHealth(LinkServices& services, Sessions& sessions, std::size_t index, UpstreamSettings settings);

  const UpstreamSettings& settings() const { return settings_; }
  // It stays at one address, so that keys may view it.
  const std::string& name() const { return name_; }
  std::size_t index() const { return index_; }
  // Its addresses must stay the same.
  void reconfigure(UpstreamSettings settings) { settings_ = std::move(settings); }
  UpstreamView view() const;

  // Where a new connection starts, and in which version.
  std::size_t first_url() const;
  codec::Version version_for(std::size_t url) const;
  bool known_to_speak_5(std::size_t url) const { return urls_[url].spoke_5; }
  bool has_accepted_5(std::size_t url) const { return urls_[url].accepted_5; }
  bool is_down() const { return reachable_ == false; }
  // It has kept two connections with one client id and different identities open at once.
  bool keeps_identities_apart() const { return keeps_identities_apart_; }
  bool is_serving(std::size_t url) const {
    return connections_ > 0 && url == current_url_ && reachable_ == true;
  }

  void note_refused_5(std::size_t url);
  void note_failure(std::size_t url);
  void note_unreachable(std::size_t url, std::string_view why);
  void note_answer(std::size_t url, codec::Version version, Duration took);
  void set_own_refusal(std::optional<codec::ReasonCode> reason) { own_refusal_ = reason; }
  std::optional<codec::ReasonCode> own_refusal() const { return own_refusal_; }
  void note_accepted_5(std::size_t url) { urls_[url].accepted_5 = true; }
  void note_identities_kept_apart() { keeps_identities_apart_ = true; }
  void note_pingresp(std::size_t url) { ++urls_[url].pingresps; }
  std::uint64_t pingresps(std::size_t url) const { return urls_[url].pingresps; }
  void ping_one(std::size_t url) { sessions_.ping_one(*this, url); }
  void note_opened() { ++connections_; }
  void note_closed() { --connections_; }
  Instant last_answer() const { return last_answer_; }
  Duration last_answer_took() const { return last_answer_took_; }
  // It answers, but so slowly that devices are let in before it has.
  bool is_far_away() const { return reachable_ == true && last_answer_took_ >= std::chrono::seconds(1); }

  // At a broker that takes no more connections, a device that is here comes before those that are away.
  std::optional<SessionId> give_up_hold(std::size_t url, std::string_view client_id);
  bool has_connection(SessionId session) const { return sessions_.has_connection(session); }
  // The broker wanted something else, so they are held again, and no more are given up for a while.
  void note_given_up_in_vain(const std::vector<SessionId>& sessions);
  // Other holds are tried again after a while, one at a time. The second returns whether it was such a try.
  void note_connected(SessionId session);
  bool note_no_room(SessionId session);
  // After note_closed(), if the broker has closed it without a reason.
  void note_bare_close();
  // A login here has turned out to be its cause.
  void explain_bare_close();

  // Sessions::take_turn follows.
  void request_turn(SessionId session);
  // Sessions::on_probed follows, saying whether the broker was evidently down.
  void request_probe(SessionId session, std::size_t url);

  void step(Alarm& alarm) override;
  void on_open(Connection& connection) override;
  void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
  void on_fault(Connection& connection, const codec::Error& error) override;
  void on_lost(Connection& connection, Closure closure, std::string_view why) override;

 private:
  struct Url {
    Instant failed_at = long_ago;
    Instant refused_5_at = long_ago;
    std::uint64_t pingresps = 0;
    bool spoke_5 = false;
    bool accepted_5 = false;
  };

  Instant now() const { return services_.clock.now(); }
  void give_turns(Alarm& alarm);
  void note_given_up(SessionId session);
  void resume_a_hold(Alarm& alarm);
  void end_probe(bool down);
  void report(Severity severity, std::string_view message, std::string_view detail) const;

  LinkServices& services_;
  Sessions& sessions_;
  std::size_t index_;
  std::string name_;
  UpstreamSettings settings_;
  std::vector<Url> urls_;
  std::size_t current_url_ = 0;
  std::size_t connections_ = 0;
  std::optional<bool> reachable_;
  std::optional<codec::ReasonCode> own_refusal_;
  std::string last_error_;
  std::size_t last_error_url_ = 0;
  Instant last_answer_ = long_ago;
  Duration last_answer_took_{0};
  Instant keep_holds_until_ = long_ago;
  bool keeps_identities_apart_ = false;

  std::deque<SessionId> given_up_;  // the last is most worth holding
  SessionId resuming_ = 0;
  Instant resume_at_ = never;
  Duration resume_pause_{0};

  Instant last_bare_close_ = long_ago;
  Instant restarted_at_ = long_ago;

  std::deque<SessionId> turns_;  // each session at most once
  Instant next_turn_ = long_ago;
  std::size_t turns_given_ = 0;
  Duration backoff_{0};

  std::unique_ptr<Connection> probe_;
  std::vector<SessionId> awaiting_probe_;
  Instant probe_began_ = long_ago;
  Instant probe_ends_ = never;
  bool probe_open_ = false;
};

}  // namespace freshgate::core
