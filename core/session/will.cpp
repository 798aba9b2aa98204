// The will's states, and the will as a message.
#include "core/session/will.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

Message will_as_message(const Will& will, const Clock& clock) {
  Message message{.key = {.direction = Direction::from_device},
                  .topic = will.topic,
                  .payload = will.payload,
                  .properties = will.properties,
                  .qos = will.qos,
                  .retain = will.retain,
                  .origin = Origin::will};
  clock.stamp_arrival(message);
  return message;
}

}  // namespace

LastWill::LastWill(const SessionRecord& record)
    : state_(record.will_state), at_broker_(record.will_at_broker) {
  replace(record.will);
}

void LastWill::write_to(SessionRecord& record) const {
  if (will_) record.will = *will_;
  record.will_state = state_;
  record.will_at_broker = at_broker_;
}

std::optional<Will> LastWill::vetted(const Settings& settings, const Clock& clock, std::string_view client_id,
                                     const Will* will) {
  if (will == nullptr) return std::nullopt;
  Judged message{will_as_message(*will, clock)};
  judge(settings, client_id, message);
  if (message.deadline <= clock.now()) return std::nullopt;
  std::string scratch;
  return Will{will->topic, will->payload,
              std::string(outgoing_properties(message, clock.now(), scratch).bytes()), will->qos,
              message.retain};
}

bool LastWill::may_come_twice(const Settings& settings, const Clock& clock,
                              std::string_view client_id) const {
  Judged message{will_as_message(*will_, clock)};
  judge(settings, client_id, message);
  return message.qos != codec::QoS::exactly_once && (!message.once_only() || message.observing());
}

Duration LastWill::delay(std::uint32_t session_expiry_s) const {
  if (!will_) return Duration{0};
  const codec::Properties properties(will_->properties);
  return std::chrono::seconds(
      std::min(properties.number(codec::PropertyId::will_delay_interval).value_or(0), session_expiry_s));
}

void LastWill::replace(std::optional<Will> will) {
  will_ = will ? std::make_unique<const Will>(std::move(*will)) : nullptr;
}

void LastWill::on_restart(Presence presence) {
  if (will_) state_ = presence == Presence::cut_off ? WillState::due : WillState::maybe_published;
}

bool LastWill::on_device_left(codec::ReasonCode reason, bool broker_has_it) {
  if (!will_ || reason == codec::ReasonCode::success) return at_broker_ = false;
  state_ = broker_has_it ? WillState::maybe_published : WillState::due;
  return broker_has_it;
}

// Mosquitto publishes no will when the next connection takes the session over.
void LastWill::after_disconnect(bool broker_closed) {
  if (maybe_published()) state_ = broker_closed ? WillState::none : WillState::due;
}

void LastWill::on_broker_lost(Loss loss, bool spool_is_empty) {
  state_ = WillState::none;
  if (loss == Loss::taken_over) return;
  if (loss == Loss::unseen_by_broker) state_ = WillState::maybe_published;
  // What the device published before may follow the broker's will out of the spool.
  if (!spool_is_empty) state_ = WillState::due;
}

Message LastWill::take(const Clock& clock) {
  state_ = WillState::none;
  Message message = will_as_message(*will_, clock);
  message.properties.clear();
  codec::PropertyWriter(message.properties)
      .copy(codec::Properties(will_->properties), {codec::PropertyId::will_delay_interval});
  return message;
}

void LastWill::check_invariants() const {
  require(will_ || state_ == WillState::none, "only a will can be due");
}

}  // namespace freshgate::core
