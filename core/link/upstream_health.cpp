// Chooses among an upstream's addresses, paces connects, and finds out whether a broker is down.
#include "core/link/upstream_health.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration shun_failed_url = 60s;
constexpr Duration remember_refusal_of_5 = 10min;
constexpr Duration keep_holds_for = 1min;
// A try at a broker that is still full costs data.
constexpr Duration max_resume_pause = 1h;
// A restart closes all connections within this of each other. Devices that move do not.
constexpr Duration closed_together = 100ms;
// If they did after all, they are displaced only once.
constexpr Duration between_restarts = 10min;
constexpr Duration min_turn_spacing = 250ms;
constexpr Duration max_turn_spacing = 10s;
// A broker that is going down may still accept a connection, but it does not keep it.
constexpr Duration probe_watch = 500ms;

}  // namespace

UpstreamHealth::UpstreamHealth(LinkServices& services, Sessions& sessions, std::size_t index,
                               UpstreamSettings settings)
    : services_(services),
      sessions_(sessions),
      index_(index),
      name_(settings.name),
      settings_(std::move(settings)),
      urls_(settings_.url_count()) {}

UpstreamView UpstreamHealth::view() const {
  return {name(),       reachable_,  reachable_ == false ? last_error_url_ : current_url_,
          connections_, last_error_, settings_.bridge.has_value(),
          own_refusal_};
}

void UpstreamHealth::report(Severity severity, std::string_view message, std::string_view detail) const {
  services_.host.report({severity, message, name(), {}, detail});
}

std::size_t UpstreamHealth::first_url() const {
  const auto healthy = [&](const Url& url) { return now() - url.failed_at >= shun_failed_url; };
  // Sessions live at one broker, so stay with the one in use.
  if (connections_ > 0 && healthy(urls_[current_url_])) return current_url_;
  const auto found = std::ranges::find_if(urls_, healthy);
  return found == urls_.end() ? 0 : found - urls_.begin();
}

codec::Version UpstreamHealth::version_for(std::size_t url) const {
  if (settings_.protocol) return *settings_.protocol;
  const bool refused = now() - urls_[url].refused_5_at < remember_refusal_of_5;
  return refused ? codec::Version::v3_1_1 : codec::Version::v5;
}

void UpstreamHealth::note_refused_5(std::size_t url) {
  if (urls_[url].refused_5_at == long_ago) {
    report(Severity::warning, "falling back to MQTT 3.1.1",
           "the broker refuses MQTT 5, so messages carry no expiry; use ttl and timestamps");
  }
  urls_[url].refused_5_at = now();
  urls_[url].spoke_5 = urls_[url].accepted_5 = false;
}

void UpstreamHealth::note_failure(std::size_t url) {
  urls_[url].failed_at = now();
  // Whatever comes back at this address may be another broker.
  if (urls_[url].refused_5_at != long_ago) urls_[url].refused_5_at = now() - remember_refusal_of_5;
}

void UpstreamHealth::note_unreachable(std::size_t url, std::string_view why) {
  if (reachable_ != false || why != last_error_) report(Severity::warning, "broker unreachable", why);
  reachable_ = false;
  last_error_ = why;
  last_error_url_ = url;
}

void UpstreamHealth::note_answer(std::size_t url, codec::Version version, Duration took) {
  if (reachable_ != true) {
    report(Severity::info, "broker reachable", {});
    next_turn_ = std::min(next_turn_, now());
    resume_pause_ = keep_holds_for;
    resume_at_ = now() + resume_pause_;
    services_.scheduler.touch(*this);
  }
  reachable_ = true;
  last_error_.clear();
  last_answer_ = now();
  last_answer_took_ = took;
  backoff_ = 0ms;
  current_url_ = url;
  urls_[url].failed_at = long_ago;
  if (version == codec::Version::v5) urls_[url].spoke_5 = true;
}

std::optional<SessionId> UpstreamHealth::give_up_hold(std::size_t url, std::string_view client_id) {
  if (now() < keep_holds_until_) return std::nullopt;
  const std::optional<SessionId> session = sessions_.give_up_hold(*this, url, client_id);
  if (session) note_given_up(*session);
  return session;
}

void UpstreamHealth::note_given_up(SessionId session) {
  std::erase(given_up_, session);
  if (given_up_.size() >= services_.limits.max_devices) given_up_.pop_front();
  given_up_.push_back(session);
  resume_pause_ = std::clamp(2 * resume_pause_, keep_holds_for, max_resume_pause);
  resume_at_ = now() + resume_pause_;
  services_.scheduler.touch(*this);
}

void UpstreamHealth::resume_a_hold(Alarm& alarm) {
  if (given_up_.empty() || is_down() || !alarm.reached(resume_at_)) return;
  for (resuming_ = 0; resuming_ == 0 && !given_up_.empty(); given_up_.pop_back()) {
    if (sessions_.resume_hold(given_up_.back())) resuming_ = given_up_.back();
  }
  resume_at_ = now() + keep_holds_for;
  if (!given_up_.empty()) alarm.set(resume_at_);
}

void UpstreamHealth::note_connected(SessionId session) {
  if (session != resuming_) return;
  resuming_ = 0;
  resume_pause_ = 0ms;
  resume_at_ = now();
  services_.scheduler.touch(*this);
}

bool UpstreamHealth::note_no_room(SessionId session) {
  if (session != resuming_) return false;
  note_given_up(std::exchange(resuming_, 0));
  return true;
}

void UpstreamHealth::note_bare_close() {
  const bool with_another = now() - std::exchange(last_bare_close_, now()) <= closed_together;
  if (with_another && connections_ == 0 && now() - restarted_at_ >= between_restarts) restarted_at_ = now();
}

void UpstreamHealth::explain_bare_close() {
  if (std::exchange(last_bare_close_, long_ago) == restarted_at_) restarted_at_ = long_ago;
}

void UpstreamHealth::note_given_up_in_vain(const std::vector<SessionId>& sessions) {
  for (const SessionId session : sessions) sessions_.resume_hold(session);
  if (!sessions.empty()) keep_holds_until_ = now() + keep_holds_for;
}

void UpstreamHealth::request_turn(SessionId session) {
  turns_.push_back(session);
  services_.scheduler.touch(*this);
}

void UpstreamHealth::request_probe(SessionId session, std::size_t url) {
  awaiting_probe_.push_back(session);
  if (!probe_) {
    const Destination destination{.upstream = index_, .url = url, .probe = true};
    probe_ = std::make_unique<Connection>(services_, *this, destination);
    probe_open_ = false;
    probe_began_ = now();
    probe_ends_ = now() + settings_.connect_timeout;
  } else if (probe_open_) {
    probe_ends_ = now() + probe_watch;
  }
  services_.scheduler.touch(*this);
}

void UpstreamHealth::step(Alarm& alarm) {
  // After a hold-up the probe may be open, and not have had its turn yet.
  if (probe_ && !probe_open_ && services_.hold_ups.since() != never)
    probe_ends_ = std::max(probe_ends_, now() + probe_watch);
  if (probe_ && alarm.reached(probe_ends_)) end_probe(!probe_open_);
  resume_a_hold(alarm);
  give_turns(alarm);
}

void UpstreamHealth::give_turns(Alarm& alarm) {
  const std::size_t rate = std::max<std::size_t>(settings_.connects_per_second, 1);
  const std::size_t burst = std::max<std::size_t>(rate / 20, 1);
  while (!turns_.empty() && alarm.reached(next_turn_)) {
    const SessionId session = turns_.front();
    turns_.pop_front();
    if (!sessions_.take_turn(session)) continue;
    if (reachable_ == false) {
      // One session at a time finds out for all of them.
      backoff_ = std::clamp(backoff_ * 3 / 2, min_turn_spacing, max_turn_spacing);
      next_turn_ = now() + jittered(services_.host, backoff_);
    } else if (++turns_given_ % burst == 0) {
      next_turn_ = now() + Duration{1000 * burst / rate};
    }
  }
}

void UpstreamHealth::on_open(Connection& /*connection*/) {
  probe_open_ = true;
  probe_ends_ = now() + probe_watch;
}

void UpstreamHealth::on_packet(Connection& /*connection*/, const codec::Packet& /*packet*/,
                               std::string_view /*frame*/) {
  end_probe(false);
}

void UpstreamHealth::on_fault(Connection& /*connection*/, const codec::Error& /*error*/) {
  end_probe(false);
}

void UpstreamHealth::on_lost(Connection& /*connection*/, Closure closure, std::string_view why) {
  const bool may_be_full = probe_open_ && by_other_end(closure) && is_serving(0);
  if (urls_.size() == 1 && !may_be_full) note_unreachable(0, why);
  // During a hold-up, a broker that is up may have tired of waiting for CONNECT.
  end_probe(!probe_open_ || services_.hold_ups.since() == never);
}

void UpstreamHealth::end_probe(bool down) {
  services_.scheduler.retire(std::move(probe_));
  // A broker that is back at once, or a load balancer in front of it, takes the probe's connection.
  down = down || restarted_at_ >= probe_began_ - closed_together;
  for (const SessionId id : std::exchange(awaiting_probe_, {})) sessions_.on_probed(id, down);
}

}  // namespace freshgate::core
