// The last values of state topics, and a site's retained messages.
import { ask, outcomeOf } from "./api.js";
import { button, code, refreshNow, small } from "./dom.js";
import { countdown, payload, shortened, time, wholeSeconds } from "./format.js";
import { Filter, List } from "./list.js";

let severalUpstreams = false;

/** @param {StateValue} value */
async function clear({ topic, upstream, retained_by }) {
  const consequence = retained_by === null
    ? "It is no longer served while the uplink is down. A copy that the broker retains stays, and comes back when a device subscribes."
    : "New subscribers no longer get it. A copy that the broker retains stays, and comes back with the next uplink connection if its topic is bridged in.";
  const question = `Forget the value of “${shortened(topic)}”? ${consequence}`;
  if (!confirm(question)) return;
  await ask("retained/clear", { method: "POST", body: JSON.stringify({ topic, upstream }) })
    .catch((error) => alert(outcomeOf(error)));
  refreshNow();
}

const filter = new Filter("state");
/** @type {List<StateValue>} */
const list = new List("state-list", [
  { title: "Topic", kind: "topic", cell: (item) => [code(shortened(item.topic)), severalUpstreams && small(item.upstream)] },
  { title: "Value", kind: "topic", cell: (item) => [...payload(item.payload), item.retained_by !== null && small(`retained by ${shortened(item.sender ?? "the broker")}`)] },
  { title: "Age", kind: "short", cell: (item) => [wholeSeconds(item.age_ms), small(`arrived ${time(item.arrived_ms)}`)] },
  { title: "Time left", kind: "short", cell: countdown },
  { title: "", kind: "number", cell: (item) => button("Clear…", () => clear(item)) },
], (item) => [item.topic, item.upstream]);

/** @type {View} */
export const state = {
  tab: "state",
  enter(parameters) {
    filter.read(parameters);
    list.enter();
  },
  refresh(status, signal) {
    severalUpstreams = status.upstreams.length > 1;
    const emptyText = filter.isSet ? "No value matches." : "No values. They are kept for rules whose kind is state, and for retained messages at a site.";
    return list.load({ path: "retained", query: filter.values, key: "values", emptyText }, signal);
  },
};
