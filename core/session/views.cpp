// Describes a session.
#include "core/session/views.hpp"

#include "core/session/session_parts.hpp"

namespace freshgate::core {

DeviceState state_of(const SessionParts& session) {
  if (session.role == Role::own_login)
    return session.broker.is_open() ? DeviceState::relaying : DeviceState::cut_off;
  if (session.role == Role::served && session.lifetime.present())
    return session.device.is_connected() ? DeviceState::relaying : DeviceState::holding;
  if (session.device.is_connected())
    return session.broker.is_open() ? DeviceState::relaying : DeviceState::cut_off;
  if (session.broker.is_connected() && session.lifetime.present()) return DeviceState::holding;
  // An orderly close is part of the state that it ends.
  if (session.broker.is_open() && session.reported != DeviceState::gone) return session.reported;
  return session.lifetime.present() || !session.flows.empty() ? DeviceState::parked : DeviceState::gone;
}

DeviceView view_of(const SessionParts& session) {
  const MessageQueue& queue = session.flows.queue.messages();
  const MessageQueue& spool = session.flows.spool.messages();
  DeviceView view{.id = session.handle.id(),
                  .upstream = session.handle.upstream().name,
                  .client_id = session.handle.client_id(),
                  .identity = session.credentials.identity(),
                  .state = state_of(session),
                  .address = std::string(session.device.address()),
                  .version = session.profile.version,
                  .session_expiry_s = session.profile.expiry_s,
                  .stalled = session.broker.is_stalled(),
                  .full = session.flows.any_full(),
                  .stored = {queue.usage(), spool.usage()},
                  .unstored = {queue.unstored(), spool.unstored()},
                  .void_before = {queue.voided().before, spool.voided().before},
                  .subscriptions = session.subscriptions.all()};
  if (!session.device.is_connected()) {
    if (!session.local) view.note = why_not(session.holding());
    view.away_for = session.clock().now() - session.left_at();
  }
  if (session.broker.is_open()) view.upstream_version = session.broker.connection()->version();
  if (session.broker.is_behind()) view.catching_up_for = session.broker.backlog();
  if (session.local) session.local->describe(view);
  return view;
}

void count_into(StatusView& status, const SessionParts& session) {
  if (session.role != Role::own_login) ++status.devices[static_cast<std::size_t>(state_of(session))];
  if (session.flows.any_full()) ++status.devices_full;
  if (session.broker.is_behind()) ++status.devices_catching_up;
  if (session.broker.is_stalled()) ++status.devices_stalled;
  for (const Flow* flow : {&session.flows.queue, &session.flows.spool}) {
    Usage& total = status.stored[index_of(flow->messages().traits().direction)];
    total.messages += flow->messages().usage().messages;
    total.bytes += flow->messages().usage().bytes;
  }
}

}  // namespace freshgate::core
