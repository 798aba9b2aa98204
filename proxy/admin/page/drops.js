// The drop history.
import { badge, byId, code, fill, make, small } from "./dom.js";
import { shortened, span, time } from "./format.js";
import { deviceLink } from "./links.js";
import { Filter, List } from "./list.js";
import { explanationOf, labelOf, REASONS } from "./reasons.js";

/** @param {Drop} drop */
function reasonCell({ reason, observed }) {
  return [badge(observed ? "warn" : "bad", labelOf(reason), reason), observed && small("only observed")];
}

/**
 * @param {string} id of the element that it goes into
 * @returns {List<Drop>}
 */
export const dropList = (id) => new List(id, [
  { title: "Time", kind: "short", cell: (drop) => time(drop.time_ms) },
  {
    title: "Device",
    kind: "name",
    cell: (drop) => [drop.direction === "from_device" && "from ", deviceLink(drop.device, drop.device_key, drop.upstream)],
  },
  { title: "Topic", kind: "topic", cell: (drop) => [code(shortened(drop.topic)), drop.id && small(`id ${drop.id}`)] },
  { title: "Rule", kind: "rule", cell: (drop) => drop.rule },
  { title: "Reason", kind: "short", cell: reasonCell },
  { title: "Age", kind: "number", cell: (drop) => (drop.age_ms === null ? "unknown" : `${drop.age_is_bound ? "at most " : ""}${span(drop.age_ms)}`) },
  { title: "Why", kind: "prose", cell: (drop) => explanationOf(drop.reason, drop.detail) },
], (/** @type {Drop} */ drop) => drop.number);

byId("drops-reason").append(...Object.keys(REASONS).map((reason) => make("option", { value: reason }, labelOf(reason))));
const filter = new Filter("drops");
const list = dropList("drops-list");

/** @type {View} */
export const drops = {
  tab: "drops",
  pause_ms: 1500,
  enter(parameters) {
    filter.read(parameters);
    list.enter();
    fill(byId("drops-device-name"), shortened(parameters.get("device") ?? ""));
    byId("drops-device").hidden = !parameters.get("device");
  },
  refresh(_, signal) {
    const emptyText = filter.isSet
      ? "No drop matches. A missing message may still be waiting, or may have been delivered; Commands tells which. "
        + "For a device with a clean session, the broker discards it unseen, unless its rule has a mailbox."
      : "Nothing has been dropped.";
    return list.load({ path: "drops", query: filter.query, key: "drops", emptyText }, signal);
  },
};
