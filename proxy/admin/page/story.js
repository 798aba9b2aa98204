// A command's story as a timeline, in plain words.
import { badge, make, small } from "./dom.js";
import { payload, span, time } from "./format.js";
import { explanationOf, labelOf } from "./reasons.js";

/** @type {Record<Outcome, [Tone, string, string]>} */
export const OUTCOMES = {
  queued: ["info", "Queued", "It waits here"],
  sent: ["plain", "Sent", "It was written; nothing more is known"],
  delivered: ["good", "Delivered", "Its receiver acknowledged it"],
  refused: ["bad", "Refused", "Its receiver acknowledged it with a failure code"],
  executed: ["good", "Executed", "The device answered"],
  rejected: ["bad", "Rejected", "The device answered with a failure"],
  unanswered: ["warn", "Unanswered", "No answer came in time; the device may have run it"],
  dropped: ["bad", "Dropped", "The gateway dropped it"],
};
const TOO_OLD = ["expired", "ttl_exceeded"];

/** @param {Command} command */
export function outcomeBadge({ outcome, reason }) {
  // "Dropped" would invite a second "open".
  if (reason === "unconfirmed") return badge("warn", "May have run", explanationOf(reason, null));
  if (reason === "cancelled") return badge("plain", "Cancelled", explanationOf(reason, null));
  return badge(...OUTCOMES[outcome]);
}

/** @param {Command} command */
function absence({ away, outcome }) {
  if (!away) return "";
  if (away.until_ms !== null) return `; the device was away from ${time(away.from_ms)} to ${time(away.until_ms)}`;
  return `; the device ${outcome === "queued" ? "has been" : "had been"} away since ${time(away.from_ms)}`;
}

/** @param {Command} command */
function dropWords({ reason, age_ms, age_is_bound }) {
  if (reason === null) return "Dropped without an acknowledgement";
  const label = TOO_OLD.includes(reason) ? "Expired" : labelOf(reason);
  if (age_ms === null || age_ms === 0) return label;
  if (age_is_bound) return `${label}: it may have been up to ${span(age_ms)} old`;
  return TOO_OLD.includes(reason) ? `${label} after ${span(age_ms)}` : `${label}, ${span(age_ms)} after it was sent`;
}

/**
 * @param {Command} command
 * @param {CommandEvent} event
 */
function wordsOf(command, { outcome, time_ms }) {
  const receiver = command.client_id === null ? "the broker" : "the device";
  const sent = command.events.find((event) => event.outcome === "sent")?.time_ms ?? command.time_ms;
  const after = (/** @type {number} */ start) => span(Math.max(0, time_ms - start));
  const isLast = outcome === command.outcome;
  return {
    queued: !isLast ? "Queued" : command.away ? "Waiting" : `Waiting for ${receiver}`,
    sent: command.qos === 0 ? "Sent at QoS 0, which is never acknowledged" : isLast ? "Sent, and not acknowledged" : "Sent",
    delivered: `Delivered to ${receiver} after ${after(command.time_ms)}`,
    refused: `Refused by ${receiver}`,
    executed: `Executed: the device answered after ${after(sent)}`,
    rejected: `Rejected: the device answered after ${after(sent)}`,
    unanswered: isLast ? "No answer; the device may have run it all the same" : "No answer in time",
    dropped: dropWords(command),
  }[outcome];
}

/** What there is to add to the last event. @param {Command} command */
function particulars({ reply, reason, detail }) {
  if (reply) return [reply.payload && reply.payload.size > 0 && make("div", {}, ...payload(reply.payload))];
  return [(reason || detail) && small(explanationOf(reason ?? "", detail))];
}

/** @param {Command} command */
export function timeline(command) {
  const { events } = command;
  // An acknowledgement within the second says all that "sent" would.
  const shown = events.filter(({ outcome, time_ms }, index) =>
    !(outcome === "sent" && events[index + 1]?.outcome === "delivered" && events[index + 1].time_ms - time_ms < 1000));
  const absent = shown.find(({ outcome }) => outcome === "dropped") ?? shown[0];
  return make("ol", { class: "timeline" }, ...shown.map((event) =>
    make("li", { class: OUTCOMES[event.outcome][0] },
      make("time", {}, time(event.time_ms)),
      make("div", {}, wordsOf(command, event), event === absent && absence(command),
        ...(event === shown.at(-1) ? particulars(command) : [])))));
}

/** @param {Gap} gap */
export const gapWords = ({ cause, from_ms, until_ms }) => `Gap from ${time(from_ms)} to ${time(until_ms)}: ${cause === "crash"
  ? "freshgate stopped without warning in that time, and its last second may be missing."
  : "the disk was full or too slow, and commands are missing."}`;
