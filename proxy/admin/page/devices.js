// The list of devices, and one device with its queue and spool.
import { ApiError, ask, outcomeOf, withQuery } from "./api.js";
import { commandList, gapNotices } from "./commands.js";
import { badge, byId, code, enable, fact, fill, make, muted, onPress, refreshNow, small } from "./dom.js";
import { count, countdown, number, payload, shortened, size, span, time, wholeSeconds } from "./format.js";
import { deviceLink, KEPT_ID } from "./links.js";
import { Filter, List } from "./list.js";

/** @type {Record<Device["state"], [Tone, string, string]>} */
const STATES = {
  relaying: ["good", "Relaying", "Connected, and so is the broker"],
  holding: ["info", "Holding", "Away; the gateway collects its messages"],
  cut_off: ["warn", "Cut off", "Connected, and served without the broker"],
  parked: ["plain", "Parked", "Away; the gateway has no broker connection for it"],
  gone: ["plain", "Gone", "Its session has ended"],
};
const NEVER_EXPIRES = 0xffff_ffff;

/** Where sessions share a client id, the user name tells them apart. @type {(device: Device) => Child[]} */
const nameCell = ({ id, key, upstream, session, shares_id, user_name }) => shares_id
  ? [deviceLink(id, key, upstream, session), small(user_name === null ? "no user name" : shortened(user_name))]
  : [deviceLink(id, key, upstream)];

/** @param {Device} device */
function notes({ note, full, stalled, catching_up_ms }) {
  const catchingUp = catching_up_ms !== null && "catching up with the broker";
  const all = [note, full && "no room to store more", stalled && "the uplink is stalled", catchingUp];
  return all.filter(Boolean).join("; ");
}

const whereabouts = (/** @type {Device} */ { away_ms, address }) =>
  away_ms === null ? address : `away for ${wholeSeconds(away_ms)}`;

/** @type {(device: Device, lane: "queue" | "spool") => Child[]} */
const waitingCell = (item, lane) =>
  [number(item[lane].messages), item.unstored[lane] > 0 && small(`+${number(item.unstored[lane])} in memory`)];

const filter = new Filter("devices");
/** @type {List<Device>} */
const list = new List("devices-list", [
  { title: "Client id", kind: "name", cell: nameCell },
  { title: "State", cell: (item) => [badge(...STATES[item.state]), notes(item) && small(notes(item))] },
  { title: "Where", kind: "short", cell: whereabouts },
  { title: "MQTT", kind: "short", cell: (item) => item.protocol },
  { title: "Upstream", cell: (item) => item.upstream },
  { title: "Queue", kind: "number", cell: (item) => waitingCell(item, "queue") },
  { title: "Spool", kind: "number", cell: (item) => waitingCell(item, "spool") },
], (item) => [item.key, item.upstream, item.session]);

/** @type {View} */
export const devices = {
  tab: "devices",
  pause_ms: 1500,
  enter(parameters) {
    filter.read(parameters);
    list.enter();
  },
  refresh(_, signal) {
    const emptyText = filter.isSet
      ? "No device matches. One that has left is forgotten in time, but Commands and Drops still know of it."
      : "No device is connected or has a session here.";
    return list.load({ path: "devices", query: filter.values, key: "devices", emptyText }, signal);
  },
};

let shown = { id: "", key: "", upstream: "", session: "" };
// What a button changes is what the page shows, though the address may name no session.
let shownSession = "";

/** By its key where the address has one: an id such as `..` cannot be part of a path. @param {string} rest */
const shownSource = (rest) => ({
  path: `devices/${encodeURIComponent(shown.key || shown.id)}${rest}`,
  query: { upstream: shown.upstream, by: shown.key && "key", session: shown.session },
});

/** @type {(question: string, method: string, source: {path: string, query: Record<string, string>}) => Promise<void>} */
async function change(question, method, { path, query }) {
  const target = withQuery(path, { ...query, session: shownSession });
  if (!confirm(question)) return;
  try {
    await ask(target, { method });
  } catch (error) {
    alert(outcomeOf(error));
  }
  refreshNow();
}

onPress(byId("device-forget"), () => change(
  `Forget “${shortened(shown.id)}”, with its queue, its spool and its login? They cannot be brought back.`,
  "DELETE", shownSource("")));
onPress(byId("spool-release"), () => change(
  `Send this spool to the broker under the login that “${shortened(shown.id)}” has now, or has next?`,
  "POST", shownSource("/release")));

/** @type {Column<QueuedMessage>[]} */
const MESSAGE_COLUMNS = [
  { title: "Time left", kind: "short", cell: countdown },
  { title: "Topic", kind: "topic", cell: (item) => code(shortened(item.topic)) },
  { title: "Payload", kind: "name", cell: (item) => payload(item.payload) },
  { title: "Rule", kind: "rule", cell: (item) => item.rule },
  { title: "QoS", kind: "short", cell: (item) => [`${item.qos}`, item.stage !== "waiting" && small("unconfirmed")] },
  { title: "Arrived", kind: "short", cell: (item) => time(item.arrived_ms) },
];

/** What waits in one direction. */
class Lane {
  /**
   * @param {"queue" | "spool"} name
   * @param {string} direction
   */
  constructor(name, direction) {
    this.name = name;
    this.direction = direction;
    this.counted = { messages: 0, before: 0 };
    this.list = new List(`${name}-list`, MESSAGE_COLUMNS, (item) => item.sequence);
    onPress(byId(`${name}-purge`), () => this.purge());
  }

  get source() {
    const { path, query } = shownSource("/queue");
    return { path, query: { ...query, direction: this.direction } };
  }

  /**
   * @param {DeviceDetails} details
   * @param {AbortSignal} signal
   */
  async refresh(details, signal) {
    const { messages, bytes } = details[this.name];
    const unstored = details.unstored[this.name];
    this.counted = { messages: messages + unstored, before: details.next_number };
    const totals = [
      messages > 0 && `${count(messages, "message")}, ${size(bytes)}`,
      unstored > 0 && `not listed: ${count(unstored, "message")} only in memory`,
    ];
    const emptyText = unstored > 0 ? "Nothing is stored." : "Nothing is waiting.";
    fill(byId(`${this.name}-total`), totals.filter(Boolean).join("; "));
    enable(byId(`${this.name}-purge`), messages + unstored > 0);
    if (messages === 0) this.list.clear(emptyText);
    else await this.list.load({ ...this.source, key: "messages", emptyText }, signal);
  }

  purge() {
    const { messages, before } = this.counted;
    const what = `${count(messages, "message")} from the ${this.name} of “${shortened(shown.id)}”`;
    const question = `Drop ${what}? That cannot be undone. Whatever arrives from now on is kept.`;
    const { path, query } = this.source;
    return change(question, "DELETE", { path, query: { ...query, before: `${before}` } });
  }
}

const lanes = [new Lane("queue", "to_device"), new Lane("spool", "from_device")];

const latestCommands = commandList("device-commands-list", "Device");

/** The journal outlasts a session. @param {AbortSignal} signal */
async function showLatestCommands(signal) {
  /** @type {CommandPage} */
  const page = await ask(withQuery("commands", { device: shown.id, limit: "5" }), { signal });
  latestCommands.show(page.commands, "No command to or from this device is in the journal.");
  fill(byId("device-gaps"), ...(page.commands.length > 0 ? gapNotices(page).slice(0, 1) : []));
}

/** @param {DeviceDetails} details */
function showFacts(details) {
  const expiry = details.session_expiry_s;
  const session = expiry === NEVER_EXPIRES ? "never expires" : `kept for ${span(expiry * 1000)}`;
  const subscriptions = details.subscriptions.map(({ filter: topics, qos, pending }) =>
    make("div", {}, code(shortened(topics)), muted(` QoS ${qos}`, pending && `, yet to ${pending} at the broker`)));
  shownSession = `${details.session}`;
  enable(byId("device-forget"), details.away_ms !== null);
  byId("spool-release").hidden = !details.stranded;
  byId("device-namesakes").hidden = !details.shares_id;
  byId("device-namesakes").setAttribute("href", withQuery("#/devices", { search: KEPT_ID.exec(details.id)?.[0] }));
  fill(byId("device-name"), shortened(details.id));
  fill(byId("device-state"), badge(...STATES[details.state]), muted(` ${STATES[details.state][2]}`));
  fill(byId("device-facts"),
    fact("Where", whereabouts(details)),
    fact("MQTT", details.protocol),
    fact("Upstream", details.upstream),
    fact("Session", expiry === 0 ? "ends with the connection" : session),
    fact("User name", details.user_name),
    fact("Whole id", shortened(details.id) !== details.id && code(details.id), "wide"),
    fact("Note", notes(details), "wide"),
    fact("Certificate", details.certificate && details.certificate.subject, "wide"),
    fact("Issued by", details.certificate && details.certificate.issuer, "wide"),
    fact("Subscriptions", subscriptions.length > 0 ? subscriptions : "none known", "wide"));
}

/** @type {View} */
export const device = {
  tab: "devices",
  enter(parameters) {
    const named = (/** @type {string} */ name) => parameters.get(name) ?? "";
    shown = { id: named("id"), key: named("key"), upstream: named("upstream"), session: named("session") };
    fill(byId("device-name"), shortened(shown.id));
    fill(byId("device-state"));
    byId("device-drops").setAttribute("href", withQuery("#/drops", { device: shown.id }));
    byId("device-body").hidden = true;
    byId("device-commands").setAttribute("href", withQuery("#/commands", { device: shown.id }));
    fill(byId("device-gaps"));
    latestCommands.enter();
    for (const lane of lanes) lane.list.enter();
  },
  async refresh(_, signal) {
    const { path, query } = shownSource("");
    await showLatestCommands(signal);
    try {
      /** @type {DeviceDetails} */
      const details = await ask(withQuery(path, query), { signal });
      await Promise.all(lanes.map((lane) => lane.refresh(details, signal)));
      showFacts(details);
      byId("spool").hidden = details.spool.messages + details.unstored.spool === 0;
      byId("device-body").hidden = false;
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      fill(byId("device-state"), badge("plain", "Unknown"), muted(" It is not connected, and has no session here"));
      byId("device-body").hidden = true;
    }
  },
};
