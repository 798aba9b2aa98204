// The first view: uplink, clock, policy, devices and traffic at a glance.
import { ask } from "./api.js";
import { drawChart } from "./chart.js";
import { byId, fill, make, notice, small } from "./dom.js";
import { dropList } from "./drops.js";
import { count, dataSize, number, size, span, time } from "./format.js";
import { uplinkState } from "./health.js";

const latest = dropList("latest-drops");

/** @type {(title: string, tone: Tone | null, value: string, detail: string) => HTMLElement} */
const tile = (title, tone, value, detail) => make("div", { class: "card" },
  make("h2", {}, title), make("p", { class: tone ? `dot ${tone}` : "" }, value), small(detail));

/** @type {(upstream: Upstream, index: number, all: Upstream[]) => HTMLElement} */
function uplinkTile(upstream, _, all) {
  const { name, url, reachable, last_error, check } = upstream;
  const failure = check?.result === "answered" && reachable === false && `; the last login failed: ${last_error}`;
  const unclear = check?.result === "closed" && !upstream.connections && " takes connections, but hangs up on a check";
  return tile(all.length > 1 ? `Uplink ${name}` : "Uplink", ...uplinkState(upstream), url + (failure || unclear || ""));
}

/** @param {Status} status */
function clockTile({ clock }) {
  const detail = `${time(clock.now_ms)} at the gateway`;
  if (!clock.trusted) return tile("Clock", "warn", "Not trusted", detail);
  return tile("Clock", "good", clock.synchronised ? "Synchronised" : "Assumed right", detail);
}

/** @param {Status} status */
function policyTile({ policy: { rules, observing } }) {
  if (rules === 0) return tile("Policy", "plain", "No rules", "Only a message's own expiry applies");
  if (observing === 0) return tile("Policy", "good", "Enforcing", count(rules, "rule"));
  if (observing === rules) return tile("Policy", "warn", "Observing", `${count(rules, "rule")}, none enforced`);
  return tile("Policy", "warn", "Partly observing", `${observing} of ${rules} rules not enforced`);
}

/** @param {Status} status */
function devicesTile({ devices }) {
  const catchingUp = devices.catching_up ? `, ${number(devices.catching_up)} catching up` : "";
  const away = `${number(devices.holding + devices.parked)} away${catchingUp}`;
  return tile("Devices", null, `${number(devices.relaying + devices.cut_off)} connected`, away);
}

/** @param {Status} status */
function waitingTile({ queued, spooled, store }) {
  const room = `${size(queued.bytes + spooled.bytes)} of ${size(store.limit_bytes)}`;
  const outward = spooled.messages ? `; ${number(spooled.messages)} for the broker` : "";
  return tile("Waiting", null, count(queued.messages + spooled.messages, "message"), room + outward);
}

/** @param {Status} status */
function dataTile({ upstreams }) {
  const uses = upstreams.map(({ data }) => data);
  const used = `${dataSize(uses.reduce((sum, use) => sum + use.sent_bytes + use.received_bytes, 0))} since the start`;
  if (uses.some((use) => use.month_bytes === null)) return tile("Data", null, "Measuring", `${used}; a month's follows shortly`);
  const month = dataSize(uses.reduce((sum, use) => sum + (use.month_bytes ?? 0), 0));
  return tile("Data", null, `${month} a month`, `At the rate of the last ${span(uses[0].measured_ms)}; ${used}`);
}

/** @type {View} */
export const overview = {
  tab: "overview",
  async refresh(status, signal) {
    const { delivered, dropped } = status.messages;
    fill(byId("about"), `Version ${status.version}, up ${span(status.uptime_ms)}`);
    fill(byId("tiles"), ...status.upstreams.map(uplinkTile),
      clockTile(status), policyTile(status), devicesTile(status), waitingTile(status), dataTile(status));
    fill(byId("first-step"), status.policy.rules === 0 && notice("info", "No rule stops a stale command yet. ",
      make("a", { href: "#/topics" }, "See what passes, and get a policy for it")));
    const passed = delivered.to_device + delivered.from_device;
    fill(byId("totals"), `Since the start: ${number(passed)} delivered, ${number(dropped)} dropped`);
    const [activity, history] = await Promise.all([ask("activity", { signal }), ask("drops?limit=5", { signal })]);
    drawChart(activity);
    latest.show(history.drops, "Nothing has been dropped.");
  },
};
