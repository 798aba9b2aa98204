// The box that tries a message against the policy in the editor.
import { ApiError, ask, outcomeOf, sentence } from "./api.js";
import { byId, code, fact, fill, formById, make, notice, onSubmit, reveal } from "./dom.js";
import { editor } from "./editor.js";
import { withLine } from "./findings.js";
import { span, time } from "./format.js";
import { explanationOf, labelOf } from "./reasons.js";

const form = formById("try-form");
/** Counts changes, so that a late answer is not taken for the verdict on what is there now. */
let edition = 0;

/** @param {Record<string, string>} fields */
function trialOf({ topic, payload, client, expiry, retain, direction, user_properties, now, waited, where }) {
  return {
    topic,
    payload,
    client,
    direction,
    retain: Boolean(retain),
    expiry: expiry ? Number(expiry) : undefined,
    user_properties: user_properties.split(/\r?\n/).filter(Boolean),
    now: now ? new Date(now).toISOString() : undefined,
    [where]: waited.trim().toLowerCase() || undefined,
    policy: editor.text,
  };
}

/**
 * @param {Explanation} result
 * @returns {[Tone, string]}
 */
function headline({ reason, would_drop, mode, rule }) {
  if (reason) return ["bad", `Drop: ${labelOf(reason)}`];
  if (would_drop) return ["warn", `Only observed, so it is delivered. Enforcing would drop it: ${labelOf(would_drop)}`];
  if (mode === "observe") return ["warn", "Only observed, so it is delivered. Enforcing would deliver it too"];
  return rule === null ? ["info", "Deliver, unchecked: no rule matches"] : ["good", "Deliver"];
}

/** @param {Explanation} result */
function verdictNotice(result) {
  const [tone, words] = headline(result);
  const reason = result.reason ?? result.would_drop;
  const deadline = (/** @type {number | null} */ ms) => (ms === null ? "none" : `${span(ms - result.now_ms)} after it arrives`);
  return notice(tone,
    make("strong", {}, words),
    reason && make("p", {}, explanationOf(reason, result.detail)),
    make("dl", { class: "facts" },
      fact("Rule", result.rule !== null && `${result.rule} (${result.kind})`),
      !reason && (result.mode === "observe"
        ? fact("Deadline if enforced", deadline(result.enforced_deadline_ms))
        : fact("Deadline", deadline(result.deadline_ms))),
      fact("Issued", result.issued_at_ms !== null && time(result.issued_at_ms)),
      fact("Command id", result.id),
      fact("Retain flag", result.clear_retain && "removed"),
      ...result.notices.map((sent) => fact("Notice", code(`${sent.topic}\n${sent.payload}`), "wide"))));
}

/** @param {HTMLElement} result */
function showResult(result) {
  fill(byId("try-result"), result);
  reveal(byId("try-result"));
}

/** @param {unknown} error */
function showError(error) {
  const { field: key = "", problem = "" } = error instanceof ApiError ? error.body : {};
  if (key === "policy") return showResult(notice("bad", `Mend the policy first. ${withLine(problem)}`));
  const field = form.elements.namedItem(key === "backlog" ? "waited" : key);
  if (!(field instanceof HTMLElement)) return showResult(notice("bad", outcomeOf(error)));
  field.closest("details")?.setAttribute("open", "");
  field.setAttribute("aria-invalid", "true");
  field.after(make("span", { id: "try-error", class: "field-error", role: "alert" }, sentence(problem)));
  field.focus();
}

function clear() {
  ++edition;
  fill(byId("try-result"));
  document.getElementById("try-error")?.remove();
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
}

onSubmit(form, async (fields) => {
  clear();
  const asked = edition;
  try {
    const result = await ask("explain", { method: "POST", body: JSON.stringify(trialOf(fields)) });
    if (asked === edition) showResult(verdictNotice(result));
  } catch (error) {
    if (asked === edition) showError(error);
  }
});
// A verdict on another message, or under another policy, would mislead.
form.addEventListener("input", clear);
editor.onChange(clear);
