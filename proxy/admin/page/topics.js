// What passes, folded into filters.
import { badge, byId, code, fill, notice, small } from "./dom.js";
import { count, number, payload, shortened, span, wholeSeconds } from "./format.js";
import { Filter, List } from "./list.js";
import { forgetSuggestion, noteEnforcedRules } from "./suggestion.js";

/** @param {Topic} topic */
function flagsCell({ count: all, retained, expiry }) {
  const share = (/** @type {number} */ some) => (some < all ? ` (${number(some)} of ${number(all)})` : "");
  const range = expiry && [...new Set([expiry.least_s, expiry.most_s].map((seconds) => span(1000 * seconds)))];
  return [retained > 0 && small(`retained${share(retained)}`),
    expiry && range && small(`expiry ${range.join(" to ")}${share(expiry.count)}`)];
}

/** @param {Topic} topic */
function ruleCell({ rule, kind, mode }) {
  if (rule === null) return badge("plain", "none");
  return [rule, small(mode === "observe" ? `${kind}, only observed` : kind)];
}

const filter = new Filter("topics");
/** @type {List<Topic>} */
const list = new List("topics-list", [
  { title: "Topic", kind: "topic", cell: (item) => code(shortened(item.filter)) },
  { title: "Direction", kind: "short", cell: (item) => (item.direction === "to_device" ? "To devices" : "From devices") },
  { title: "Rule", kind: "rule", cell: ruleCell },
  {
    title: "Messages",
    kind: "short",
    cell: (item) => [number(item.count),
      small(item.per_minute > 0 ? `${number(item.per_minute)} a minute` : `last ${wholeSeconds(item.idle_ms)} ago`)],
  },
  { title: "Flags", kind: "short", cell: flagsCell },
  {
    title: "Example",
    kind: "topic",
    cell: ({ example, filter: folded }) => [...payload(example.payload), example.topic !== folded && small(shortened(example.topic))],
  },
], (item) => [item.filter, item.direction, item.rule]);

/** @type {View} */
export const topics = {
  tab: "topics",
  pause_ms: 1500,
  enter(parameters) {
    filter.read(parameters);
    list.enter();
    forgetSuggestion();
  },
  async refresh(status, signal) {
    noteEnforcedRules(status.policy.rules - status.policy.observing);
    fill(byId("topics-since"), `Seen in the ${wholeSeconds(status.uptime_ms)} since the start`);
    const emptyText = filter.isSet ? "No topic matches." : "Nothing yet. Point a device at the gateway, and send it a command.";
    const { forgotten } = await list.load({ path: "topics", query: filter.values, key: "topics", emptyText }, signal);
    fill(byId("topics-forgotten"),
      forgotten > 0 && notice("info", `Not listed: ${count(forgotten, "message")} on rare topics, for lack of room.`));
  },
};
