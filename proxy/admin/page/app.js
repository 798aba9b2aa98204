// Logs in, shows the view that the address names, and keeps it fresh.
import { ApiError, ask, sentence } from "./api.js";
import { commands } from "./commands.js";
import { device, devices } from "./devices.js";
import { byId, fill, formById, notice, onPress, onSubmit } from "./dom.js";
import { drops } from "./drops.js";
import { showFresh, showHealth, showNoAnswer, showStale } from "./health.js";
import { overview } from "./overview.js";
import { leavePlace, restorePlace } from "./place.js";
import { discardEdits, policy } from "./policy.js";
import { state } from "./state.js";
import { token } from "./token.js";
import { topics } from "./topics.js";

const VIEWS = new Map(Object.entries({ overview, commands, devices, device, topics, state, drops, policy }));
const STATUS_INTERVAL_MS = 1000;
// An answer that takes longer is still waited for, but what is shown meanwhile is marked as out of date.
const PATIENCE_MS = 2500;
// A request into a dead link must not hide that a new one would get through.
const STATUS_TIMEOUT_MS = 8000;

/** Null while logged out. @type {View | null} */
let view = null;
let viewDue = 0;
let round = new AbortController();
let timer = 0;

/** @param {ApiError} error */
function onTokenRefused(error) {
  token.refused();
  navigate();
  fill(byId("login-outcome"), token.get()
    ? notice("warn", "That link's token is no longer valid. You are still logged in.")
    : notice("bad", sentence(error)));
}

/** @param {unknown} error */
function showProblem(error) {
  if (!(error instanceof ApiError)) showStale(sentence(error));
  else if (error.status === 401) onTokenRefused(error);
  else if (error.isUnanswered) showNoAnswer();
  else showStale(sentence(error));
}

/**
 * @param {View} current
 * @param {AbortSignal} signal
 */
async function fetchAndShow(current, signal) {
  let late = setTimeout(() => signal.aborted || showNoAnswer(), PATIENCE_MS);
  try {
    // Only while it is asked like this does the gateway check on its brokers.
    const status = await ask("status?check=true", { signal, timeoutMs: STATUS_TIMEOUT_MS });
    clearTimeout(late);
    token.accepted();
    showHealth(status);
    if (performance.now() >= viewDue) {
      late = setTimeout(() => signal.aborted || showNoAnswer(), PATIENCE_MS);
      await current.refresh(status, signal);
      signal.throwIfAborted();
      viewDue = performance.now() + (current.pause_ms ?? 0);
    }
    showFresh();
    restorePlace();
  } finally {
    clearTimeout(late);
  }
}

async function poll() {
  clearTimeout(timer);
  round.abort();
  round = new AbortController();
  const { signal } = round;
  if (!view) return;
  if (document.hidden) return showStale("The page does not refresh in the background.");
  await fetchAndShow(view, signal).catch((error) => signal.aborted || showProblem(error));
  if (!signal.aborted) timer = setTimeout(poll, STATUS_INTERVAL_MS);
}

function refresh() {
  viewDue = 0;
  poll();
}

/** A token in the address must not stay there, to be seen, bookmarked or shared. */
function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  token.offer(location.hash);
  history.replaceState(null, "", location.pathname);
}

/** @param {string} name */
function showSection(name) {
  const section = byId(name);
  const wasShown = !section.hidden;
  const isFirst = document.querySelector("main > section:not([hidden])") === null;
  for (const other of [...VIEWS.keys(), "login"]) byId(other).hidden = other !== name;
  byId("nav").hidden = byId("session").hidden = name === "login";
  for (const link of byId("nav").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#/${view?.tab}` ? "page" : null;
  }
  const heading = section.querySelector("h1");
  document.title = `${heading?.textContent} · freshgate`;
  if (wasShown || isFirst) return;
  heading?.focus();
  scrollTo(0, 0);
}

function navigate() {
  leavePlace();
  takeTokenFromAddress();
  const [, wanted = "", query] = /^#\/(\w+)\??(.*)$/.exec(location.hash) ?? [];
  const name = !token.get() ? "login" : VIEWS.has(wanted) ? wanted : "overview";
  view = VIEWS.get(name) ?? null;
  view?.enter?.(new URLSearchParams(query));
  fill(byId("login-outcome"));
  if (!view) showFresh();
  showSection(name);
  refresh();
}

onSubmit(formById("login-form"), (fields) => {
  token.offer(fields.token);
  formById("login-form").reset();
  navigate();
});
onPress(byId("log-out"), () => {
  if (!discardEdits()) return;
  token.forget();
  location.reload();
});
window.addEventListener("hashchange", navigate);
window.addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
navigate();
