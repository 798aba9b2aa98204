// Catches void messages on their way out of a spool.
#include "core/session/spool_handover.hpp"

#include <utility>

namespace freshgate::core {

std::uint64_t SpoolHandover::pass_to(SessionId heir) {
  heir_ = heir;
  spool_.session().save();
  const MessageQueue& messages = spool_->messages();
  const std::uint64_t already_void =
      messages.voided().before > messages.cursor() ? messages.only_on_disk() : 0;
  const std::uint64_t stored = messages.usage().messages - already_void;
  return stored + spool_->drop_all(DropReason::identity_changed);
}

Ticket SpoolHandover::on_outcome(Entry& entry, const Outcome& outcome) {
  // An old will would say "offline" of a device that has come back since.
  if (outcome.kind != Outcome::Kind::dropped || outcome.reason != DropReason::identity_changed ||
      entry.origin == Origin::will) {
    return next_.on_outcome(entry, outcome);
  }
  if (entry.written && entry.qos == codec::QoS::exactly_once) {
    return next_.on_outcome(entry, {Outcome::Kind::dropped, DropReason::unconfirmed,
                                    "its QoS 2 exchange cannot be finished under another login"});
  }
  SessionHandle& session = spool_.session();
  MessageQueue& spool = heirs_.spool_of_heir(session.id(), heir_);
  if (std::exchange(heir_, spool.session().id()) != spool.session().id()) session.save();
  spool.take_over(static_cast<const Message&>(entry));
  return 0;
}

}  // namespace freshgate::core
