// Which members of each record are stored, in their order on disk.
//
// To store a new member, append it to its list: a record written before then is read with the member's
// default. Never remove or reorder. Once released, a change also needs a new version in schema.cpp, so that
// an older program refuses the file instead of forgetting the member.
#pragma once

#include <concepts>
#include <tuple>
#include <type_traits>

#include "core/model/records.hpp"

namespace freshgate::store {

// One list serves both the writer, which has a const record, and the reader.
template <typename T, typename Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

// The key, topic, payload and progress have columns of their own.
auto fields(Is<core::Message> auto& r) {
  return std::tie(r.properties, r.qos, r.retain, r.origin, r.maybe_run, r.arrived, r.arrived_wall,
                  r.clock_trusted, r.backlog, r.stall, r.rule, r.deadline, r.deadline_reason, r.number,
                  r.silence, r.sender, r.remote_topic, r.urgent);
}

// All but `served` have columns too, and are repeated here for the checksum.
auto fields(Is<core::Exchange> auto& r) {
  return std::tie(r.served, r.session, r.direction, r.packet_id, r.fingerprint);
}

auto fields(Is<core::Will> auto& r) {
  return std::tie(r.topic, r.payload, r.properties, r.qos, r.retain);
}

auto fields(Is<codec::SubscriptionOptions> auto& r) {
  return std::tie(r.qos, r.no_local, r.retain_as_published, r.retain_handling);
}

auto fields(Is<core::SubscriptionRecord> auto& r) {
  return std::tie(r.filter, r.options, r.identifier, r.sync, r.dormant);
}

auto fields(Is<core::Identity> auto& r) {
  return std::tie(r.user_name, r.certificate);
}

auto fields(Is<core::Void> auto& r) {
  return std::tie(r.before, r.reason);
}

auto fields(Is<core::FlowRecord> auto& r) {
  return std::tie(r.void_before, r.void_reason, r.withheld, r.forgotten, r.repeats, r.heard_since_restore,
                  r.earlier_voids, r.unretained_before);
}

auto fields(Is<core::SessionRecord> auto& r) {
  return std::tie(r.id, r.upstream, r.client_id, r.identity, r.identity_tag, r.login_valid, r.has_password,
                  r.password_hash, r.certificate_names_id, r.enhanced_auth, r.version, r.bridge,
                  r.keep_alive_s, r.connect_properties, r.connack_properties, r.will, r.will_state,
                  r.expiry_s, r.present, r.lost, r.clean_pending, r.hold_stopped, r.subscriptions_unknown,
                  r.subscriptions, r.presence, r.linked, r.left_at, r.login_ended, r.caught_up, r.flows,
                  r.url_tag, r.will_at_broker, r.subscriptions_doubted, r.own_login, r.standing,
                  r.login_unchecked, r.spool_heir, r.mailbox, r.address, r.port);
}

auto fields(Is<core::StateReader> auto& r) {
  return std::tie(r.identity_tag, r.fingerprint);
}

auto fields(Is<core::StateValue> auto& r) {
  return std::tie(r.upstream, r.topic, r.payload, r.properties, r.qos, r.arrived, r.arrived_wall, r.deadline,
                  r.readers, r.retainer, r.sender, r.clock_trusted, r.backlog, r.stall);
}

auto fields(Is<core::Drop> auto& r) {
  return std::tie(r.time, r.upstream, r.device, r.direction, r.topic, r.rule, r.reason, r.observed, r.age,
                  r.id, r.detail, r.age_is_bound, r.command);
}

auto fields(Is<core::Boot> auto& r) {
  return std::tie(r.id, r.start, r.wall_at_start, r.entered);
}

auto fields(Is<core::MessageKey> auto& r) {
  return std::tie(r.session, r.direction, r.sequence);
}

auto fields(Is<core::Unacknowledged> auto& r) {
  return std::tie(r.session, r.fingerprint);
}

auto fields(Is<core::ReceiptSubject> auto& r) {
  return std::tie(r.topic, r.properties, r.id, r.arrived, r.age_on_arrival, r.age_is_bound);
}

auto fields(Is<core::AwaitedReply> auto& r) {
  return std::tie(r.session, r.number, r.state, r.rule, r.within, r.response, r.parts, r.by_order,
                  r.written_at, r.due, r.subject);
}

auto fields(Is<core::ReplyWrite> auto& r) {
  return std::tie(r.settled, r.awaited);
}

auto fields(Is<core::ReplyChange> auto& r) {
  return std::tie(r.number, r.state);
}

auto fields(Is<core::JournalGap> auto& r) {
  return std::tie(r.cause, r.from, r.until);
}

auto fields(Is<core::JournalMeta> auto& r) {
  return std::tie(r.running, r.complete_until, r.last_change, r.unsure_from, r.sequels, r.reply_changes,
                  r.answered_early, r.marks);
}

auto fields(Is<core::Meta> auto& r) {
  return std::tie(r.next_sequence, r.written_at, r.policy_fingerprint, r.boots, r.shortest_expiry,
                  r.shortest_expiry_seen_at, r.about_to_send, r.about_to_acknowledge, r.journal,
                  r.restored_before);
}

}  // namespace freshgate::store
