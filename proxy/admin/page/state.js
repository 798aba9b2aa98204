// The last values of state topics.
import { ask, outcomeOf } from "./api.js";
import { button, code, refreshNow, small } from "./dom.js";
import { countdown, payload, shortened, time, wholeSeconds } from "./format.js";
import { Filter, List } from "./list.js";

let severalUpstreams = false;

/** @param {StateValue} value */
async function clear({ topic, upstream }) {
  const question = `Forget the value of “${shortened(topic)}”? It is no longer served while the uplink is down. `
    + "A copy that the broker retains stays, and comes back when a device subscribes.";
  if (!confirm(question)) return;
  await ask("retained/clear", { method: "POST", body: JSON.stringify({ topic, upstream }) })
    .catch((error) => alert(outcomeOf(error)));
  refreshNow();
}

const filter = new Filter("state");
/** @type {List<StateValue>} */
const list = new List("state-list", [
  { title: "Topic", kind: "topic", cell: (item) => [code(shortened(item.topic)), severalUpstreams && small(item.upstream)] },
  { title: "Value", kind: "topic", cell: (item) => payload(item.payload) },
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
    const emptyText = filter.isSet ? "No value matches." : "No values. They are kept for rules whose kind is state.";
    return list.load({ path: "retained", query: filter.values, key: "values", emptyText }, signal);
  },
};
