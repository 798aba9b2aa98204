// Describes a session.
#include "core/session/views.hpp"

#include "core/session/session_parts.hpp"

namespace freshgate::core {

namespace {

std::string note_on_absent(const SessionParts& session) {
  if (session.standing == Standing::forgotten) return "it is being forgotten";
  if (session.standing == Standing::apart)
    return "this spool was published under a password that the broker has not accepted since; release or "
           "purge it";
  if (session.standing == Standing::replaced) {
    return "the broker has given its session to another user name or certificate" +
           std::string(session.spool_is_stranded() ? "; release or purge its spool" : "");
  }
  std::string note(why_not(session.holding()));
  if (!session.spool_is_stranded()) return note;
  const bool lacks_password = session.credentials.state() == Credentials::State::hash_only;
  return note + (lacks_password ? "; without its password, its spool waits until it logs in again"
                                : "; its spool waits until it logs in again, or is released");
}

}  // namespace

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
  const FlowSlot& queue = session.flows.queue;
  const FlowSlot& spool = session.flows.spool;
  const auto unstored = [](const Flow* flow) { return flow == nullptr ? 0 : flow->messages().unstored(); };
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
                  .stranded = session.spool_is_stranded(),
                  .has_login = session.credentials.state() != Credentials::State::none,
                  .could_connect = session.could_connect() && session.ownership.is_ours(),
                  .standing = session.standing,
                  .stored = {queue.usage(), spool.usage()},
                  .unstored = {unstored(queue.if_awake()), unstored(spool.if_awake())},
                  .void_before = {queue.void_before(), spool.void_before()},
                  .subscriptions = session.subscriptions.all()};
  if (!session.device.is_connected()) {
    if (!session.local) view.note = note_on_absent(session);
    view.away_for = session.clock().now() - session.left_at();
  }
  if (session.profile.mailbox && view.note.empty())
    view.note = "its session is clean; the gateway keeps a mailbox for it";
  if (session.broker.is_open()) view.upstream_version = session.broker.connection()->version();
  if (session.broker.is_behind()) view.catching_up_for = session.broker.backlog();
  if (session.role == Role::served) {
    // There is no broker to tell, so nothing is pending.
    std::erase_if(view.subscriptions,
                  [](const SubscriptionRecord& known) { return known.sync == Sync::unsubscribe; });
    for (SubscriptionRecord& known : view.subscriptions) known.sync = Sync::done;
  }
  if (session.local) session.local->describe(view);
  return view;
}

void count_into(StatusView& status, const SessionParts& session) {
  if (session.role != Role::own_login) ++status.devices[static_cast<std::size_t>(state_of(session))];
  if (session.flows.any_full() && status.devices_full++ == 0) status.first_full = session.handle.client_id();
  // A backlog without commands in it is no cause for an alert.
  if (session.broker.is_behind() && session.commands() == Commands::expected) ++status.devices_catching_up;
  if (session.broker.is_stalled()) ++status.devices_stalled;
  if (session.spool_is_stranded() && status.devices_stranded++ == 0)
    status.first_stranded = session.handle.client_id();
  if (session.ownership.state() == Ownership::State::crowded_out && session.holding() == Holding::crowded_out)
    ++status.devices_crowded_out;
  for (const Flow* flow : {session.flows.queue.if_awake(), session.flows.spool.if_awake()}) {
    if (flow == nullptr) continue;
    Usage& total = status.stored[index_of(flow->messages().traits().direction)];
    total.messages += flow->messages().usage().messages;
    total.bytes += flow->messages().usage().bytes;
  }
}

}  // namespace freshgate::core
