// The connections that the proxy makes by itself: to hold, to drain a spool, or for a device that is cut off.
#include <algorithm>

#include "core/session/deadline.hpp"
#include "core/session/session.hpp"
#include "core/session/upstream.hpp"

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;
using codec::ReasonCode;

constexpr Duration min_backoff = 2s;  // so that even with jitter a second lies between two connects
constexpr Duration max_backoff = 60s;

}  // namespace

bool Session::may_connect() const {
  return context_.stopping_since == never && upstream_settings().url_count() > 0 && record_.login_valid &&
         !record_.enhanced_auth && (!record_.has_password || password_) && !record_.hold_stopped;
}

bool Session::wants_broker() const {
  if (!may_connect()) return false;
  return device_ || why_not_held().empty() || !spool_.empty() || wipe_due_ ||
         (record_.present && subscriptions_.any_unsynced());
}

std::uint32_t Session::remaining_expiry_s() const {
  if (!record_.present) return 0;
  if (device_ || record_.expiry_s == session_never_expires) return record_.expiry_s;
  return static_cast<std::uint32_t>(std::max<std::int64_t>(
      std::chrono::ceil<std::chrono::seconds>(session_end() - context_.now).count(), 0));
}

void Session::steer_uplink(Alarm& alarm) {
  const Instant left_at = context_.timeline.corrected(record_.left_at);
  if (!device_ && record_.present && !is_idle()) alarm.reached(left_at + upstream_settings().hold_for);
  if (broker_) {
    if (!farewell_ && !wants_broker()) begin_farewell({});
    return;
  }
  if (doubt_ == Doubt::unasked && expected_.empty()) {
    record_.hold_stopped = false;
    const bool matters = wants_broker();
    record_.hold_stopped = true;
    doubt_ = Doubt::asked;
    if (matters || record_.present) upstream_.request_probe(id(), url_);
  }
  if (!wants_broker()) return context_.scheduler.retire(std::move(dial_));
  if (dial_ || turn_requested_ || !expected_.empty()) return;
  // Connecting would cancel a will that the broker is still delaying.
  const bool will_pending = !device_ && record_.present && record_.will_at_broker && will_delay() > 0ms;
  if (!alarm.reached(std::max(retry_at_, will_pending ? left_at + will_delay() + 2s : long_ago))) return;
  turn_requested_ = true;
  upstream_.request_turn(id());
}

// The session has a past that this gateway did not see: subscriptions, and messages that reached the device.
void Session::note_use_elsewhere() {
  expect_any_command();
  repeats_.assume_all();
}

void Session::on_probed(bool broker_was_down) {
  if (doubt_ != Doubt::asked) return;
  doubt_ = Doubt::none;
  if (broker_was_down) {
    record_.hold_stopped = false;
    fruitless_drains_ = 0;
    save();
  } else {
    note_use_elsewhere();
    report(Severity::info, "holding stopped",
           "the broker closed the connection, and may have given the session away");
  }
  context_.scheduler.touch(*this);
}

// Had the broker lost the session, the CONNACK that said so is gone, and the next one will say "present".
void Session::on_connect_unanswered() {
  if (broker_ || !record_.present || record_.subscriptions.empty()) return;
  if (!std::exchange(record_.subscriptions_doubted, true)) save();
}

bool Session::take_turn() {
  turn_requested_ = false;
  context_.scheduler.touch(*this);
  if (broker_ || dial_ || !expected_.empty() || context_.now < retry_at_ || !wants_broker()) return false;
  Greeting greeting{.client_id = client_id(),
                    .user_name = record_.identity.user_name,
                    .password = password_,
                    .properties = record_.connect_properties,
                    .keep_alive_s = record_.keep_alive_s,
                    .expiry_s = remaining_expiry_s(),
                    .clean_start = record_.clean_pending || !record_.present,
                    .resumes = record_.present,
                    .bridge = record_.bridge,
                    .certificate_names_id = record_.certificate_names_id};
  if (device_) greeting.will = vet_will(context_, client_id(), record_.will);
  dial_ = std::make_unique<Dial>(context_, upstream_, std::move(greeting), static_cast<Dial::Caller&>(*this));
  return true;
}

void Session::back_off() {
  backoff_ = std::clamp(2 * backoff_, min_backoff, max_backoff);
  retry_at_ = context_.now + context_.jittered(backoff_);
}

void Session::on_accepted(const codec::Connack& connack, Uplink uplink) {
  context_.scheduler.retire(std::move(dial_));
  const bool session_missing = !connack.session_present && !uplink.clean_start && !record_.clean_pending;
  remember_limits(connack.properties);
  if (record_.will_state == WillState::doubtful) spool_will();
  if (session_missing) subscriptions_.clear();
  attach_broker(std::move(uplink), connack.session_present);
  // It has ended here meanwhile. The empty one that this connection began must not pass for it.
  if (!record_.present && !connack.session_present && broker_outlives_) deny_session();
  if (!session_missing || !record_.present) return;

  // The queue stays: its messages were acknowledged, and are as good as they were.
  report(Severity::warning, "session lost",
         "the broker no longer has it, so the device must subscribe again");
  deny_session();
  if (device_)
    dismiss_device(ReasonCode::unspecified_error, "the broker has lost the session; subscribe again");
}

void Session::on_refused(const codec::Connack& connack) {
  context_.scheduler.retire(std::move(dial_));
  context_.scheduler.touch(*this);
  report(Severity::warning, "broker refused the connection", describe(connack.reason));
  back_off();
  if (refuses_credentials(connack.reason)) return revoke_login();
  const bool passing =
      connack.reason == ReasonCode::server_unavailable || connack.reason == ReasonCode::server_busy ||
      connack.reason == ReasonCode::quota_exceeded || connack.reason == ReasonCode::connection_rate_exceeded;
  if (device_ && !passing) dismiss_device(ReasonCode::unspecified_error, "the broker has refused its login");
}

void Session::on_unreachable() {
  context_.scheduler.retire(std::move(dial_));
  context_.scheduler.touch(*this);
  // The upstream backs off for all of its sessions together.
  retry_at_ = context_.now + 1s;
}

}  // namespace freshgate::core
