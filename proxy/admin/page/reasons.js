// What each drop reason means, in a few words and in a sentence.
import { sentence } from "./api.js";
import { plainWords } from "./format.js";

/** @type {Record<string, [string, string]>} */
export const REASONS = {
  expired: ["Expired", "Its own Message Expiry Interval ran out."],
  ttl_exceeded: ["Waited too long", "It was older than the rule's ttl."],
  unknown_age: ["Age unknown", "It may have waited too long while the gateway could not see the broker."],
  expiry_missing: ["No expiry", "The rule demands a Message Expiry Interval, and it had none."],
  timestamp_stale: ["Too old", "The time in the message was too long ago."],
  timestamp_future: ["Dated ahead", "The time in the message was in the future."],
  timestamp_missing: ["No timestamp", "It had no time where the rule looks for one."],
  timestamp_invalid: ["Unreadable timestamp", "The time in the message could not be read."],
  clock_untrusted: ["Clock not trusted", "Its age could not be known, because the gateway's clock was not synchronised."],
  retained_command: ["Retained command", "It was a retained command."],
  duplicate: ["Duplicate", "The device already had a command with this id."],
  unconfirmed: ["Never acknowledged", "It was sent but never acknowledged. The device may have run it."],
  superseded: ["Replaced", "A later message on the same topic replaced it."],
  not_queued: ["Not queued", "The device was away, and the rule queues nothing."],
  queue_full: ["No room", "There was no room for it."],
  too_large: ["Too large", "It was larger than the receiver accepts."],
  upstream_refused: ["Refused by the broker", "The broker refused it."],
  session_ended: ["Session ended", "The device's session ended while it was waiting."],
  identity_changed: ["Identity changed", "Another identity logged in under this client id."],
  purged: ["Purged", "An operator purged the queue."],
  cancelled: ["Cancelled", "An operator cancelled it."],
  not_authorized: ["Not authorized", "The ACL forbids it, or it is the will of a removed user."],
  malformed: ["Malformed", "The broker sent it in a packet that cannot be read."],
};

export const labelOf = (/** @type {string} */ reason) => REASONS[reason]?.[0] ?? reason;

/** @type {(reason: string, detail: string | null) => string} */
export const explanationOf = (reason, detail) => (detail ? sentence(plainWords(detail)) : (REASONS[reason]?.[1] ?? ""));
