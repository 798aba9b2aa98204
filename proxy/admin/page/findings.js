// Checks the text in the editor while it is typed, and shows what is wrong with it.
import { ask, sentence } from "./api.js";
import { button, byId, choices, notice } from "./dom.js";
import { editor } from "./editor.js";
import { count } from "./format.js";

const CHECK_DELAY_MS = 400;

let timer = 0;
/** The last check failed for a reason other than the text. */
let unchecked = false;

export const withLine = (/** @type {string} */ problem) => problem.replace(/^policy:(?=\d)/, "Line ");

/** @param {string} problem */
function problemNotice(problem) {
  const line = Number(/^policy:(\d+)/.exec(problem)?.[1]);
  if (!line) return notice("bad", sentence(problem));
  return notice("bad", withLine(problem), choices(button(`Go to line ${line}`, () => editor.goTo(line))));
}

/** @param {Findings} findings */
function show({ error, failures, rules = 0, tests = 0, warnings = [] }) {
  const passed = tests === 0 ? "no tests" : `${count(tests, "test")} passed`;
  const verdict = error
    ? (failures ?? [error]).map(problemNotice)
    : [notice("plain", `The text in the editor is valid: ${count(rules, "rule")}, ${passed}.`)];
  byId("policy-findings").replaceChildren(...verdict, ...warnings.map((warning) => notice("warn", withLine(warning))));
  byId("policy-findings").ariaBusy = null;
  editor.element.setAttribute("aria-invalid", String(Boolean(error)));
}

async function check() {
  const text = editor.text;
  unchecked = false;
  const findings = await ask("policy/check", { method: "POST", body: text }).catch((error) => {
    unchecked = ![413, 422].includes(error.status);
    return error.body;
  });
  if (text === editor.text) show(findings);
}

export const checkIfOwed = () => unchecked && check();

editor.onChange(() => {
  byId("policy-findings").ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(check, CHECK_DELAY_MS);
});
