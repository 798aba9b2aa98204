// Says how the gateway and its uplinks are doing, and says so when that is not known.
import { badge, byId, fill, notice } from "./dom.js";
import { count, plainWords, time } from "./format.js";

const GRAVE_ALARMS = ["disk_full", "store_damaged", "queue_full"];

/** @type {number | null} */
let lastShown = null;

/**
 * @param {Upstream} upstream
 * @returns {[Tone, string]}
 */
export function uplinkState({ check, reachable, connections }) {
  if (check?.result === "answered") return ["good", "Reachable"];
  if (check?.result === "failed") return ["bad", "Unreachable"];
  if (check?.result === "silent") return ["bad", "Not answering"];
  // Some brokers hang up on a check, and so does a load balancer with nothing behind it.
  if (check?.result === "closed") return reachable && connections > 0 ? ["good", "Reachable"] : ["plain", "Unknown"];
  return ["plain", "Checking…"];
}

/** @param {Status} status */
function summary({ ready, alarms, upstreams }) {
  if (!ready) return badge("bad", "Not ready");
  if (alarms.length > 0) return badge("warn", count(alarms.length, "alarm"));
  const isKnown = upstreams.every((upstream) => uplinkState(upstream)[0] === "good");
  return isKnown ? badge("good", "Healthy") : badge("plain", "Uplink unknown");
}

/** @param {Status} status */
export function showHealth(status) {
  fill(byId("health"), summary(status));
  fill(byId("alarms"), ...status.alarms.map(({ name, text }) =>
    notice(GRAVE_ALARMS.includes(name) ? "bad" : "warn", plainWords(text))));
}

export function showFresh() {
  lastShown = Date.now();
  fill(byId("problem"));
  document.body.classList.remove("stale");
}

/** @param {string} cause a sentence */
export function showStale(cause) {
  const since = lastShown === null ? "" : ` What is shown is out of date, from ${time(lastShown)}.`;
  fill(byId("problem"), notice("bad", `${cause}${since}`));
  document.body.classList.add("stale");
}

export function showNoAnswer() {
  fill(byId("health"), badge("bad", "No answer"));
  showStale("The gateway does not answer; trying again.");
}
