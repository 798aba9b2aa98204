// The journal: what became of each command.
import { ask, outcomeOf } from "./api.js";
import { button, byId, code, fill, make, notice, refreshNow, small } from "./dom.js";
import { payload, shortened } from "./format.js";
import { deviceLink } from "./links.js";
import { Filter, List } from "./list.js";
import { gapWords, outcomeBadge, OUTCOMES, timeline } from "./story.js";

const GAPS_SHOWN = 3;

/** @param {Command} command */
async function cancel({ number, topic }) {
  if (!confirm(`Cancel command ${number}, on “${shortened(topic)}”? That cannot be undone.`)) return;
  try {
    await ask(`commands/${number}`, { method: "DELETE" });
  } catch (error) {
    alert(outcomeOf(error));
  }
  refreshNow();
}

/** @param {Command} command */
function parties({ client_id, sender, device_key, upstream }) {
  const link = deviceLink(client_id ?? sender ?? "", device_key, upstream);
  return client_id === null ? ["from ", link] : [link, sender !== null && small(`from ${shortened(sender)}`)];
}

/** @param {Command} command */
const contents = (command) => [
  code(shortened(command.topic)),
  command.payload && make("div", { class: "muted" }, ...payload(command.payload)),
  small([`No. ${command.number}`, command.id !== null && `id ${shortened(command.id)}`, `rule ${command.rule}`,
    ...command.user_properties.map(([name, value]) => `${name}=${value}`)].filter(Boolean).join(" · ")),
];

/** One that was written and not acknowledged may be waiting to be sent again. @param {Command} command */
const mayWait = ({ outcome, qos }) => outcome === "queued" || (outcome === "sent" && qos > 0);

/** @type {Column<Command>[]} */
const COLUMNS = [
  { title: "Device", kind: "name", cell: parties },
  { title: "Command", kind: "topic", cell: contents },
  {
    title: "Outcome",
    kind: "short",
    cell: (item) => [outcomeBadge(item), mayWait(item) && make("div", { class: "act" }, button("Cancel…", () => cancel(item)))],
  },
  { title: "Story", kind: "story", cell: timeline },
];

/**
 * @param {string} id of the element that it goes into
 * @param {"Device"} [without] a column
 * @returns {List<Command>}
 */
export const commandList = (id, without) =>
  new List(id, COLUMNS.filter(({ title }) => title !== without), (/** @type {Command} */ item) => item.number);

/** Those that fall into the time that the page covers. @param {CommandPage} page */
export function gapNotices({ commands: shown, gaps, next }) {
  const start = next === null ? -Infinity : (shown.at(-1)?.time_ms ?? -Infinity);
  return gaps.filter((gap) => gap.until_ms >= start).slice(0, GAPS_SHOWN).map((gap) => notice("warn", gapWords(gap)));
}

byId("commands-outcome").append(...Object.entries(OUTCOMES).map(([value, [, label]]) => make("option", { value }, label)));
const filter = new Filter("commands");
const list = commandList("commands-list");

/** @type {View} */
export const commands = {
  tab: "commands",
  enter(parameters) {
    filter.read(parameters);
    list.enter();
    fill(byId("commands-gaps"));
    fill(byId("commands-device-name"), shortened(parameters.get("device") ?? ""));
    byId("commands-device").hidden = !parameters.get("device");
  },
  async refresh(_, signal) {
    const emptyText = filter.isSet
      ? "No command matches. One that was sent while a device with a clean session was away never came here, unless its rule has a mailbox."
      : "No command has passed yet. A message is one if its rule is of the kind “command”.";
    const started = performance.now();
    const page = await list.load({ path: "commands", query: filter.query, key: "commands", emptyText }, signal);
    fill(byId("commands-gaps"), ...gapNotices(page));
    // A search for words reads the whole journal, which must not keep a small gateway busy.
    this.pause_ms = Math.max(0, 10 * (performance.now() - started) - 1000);
  },
};
