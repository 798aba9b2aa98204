// The step from observing to enforcing.
import { button, byId, choices, fill, make, notice } from "./dom.js";
import { editor } from "./editor.js";
import { count } from "./format.js";

const TOKENS = /\/\/.*|\/\*[^]*?\*\/|("mode"\s*:\s*)"observe"|"(?:[^"\\]|\\.)*"|[{}]/g;

/** A rule's own mode is left as it is. @param {string} text */
function enforcing(text) {
  let depth = 0;
  return text.replace(TOKENS, (token, key) => {
    depth += Number(token === "{") - Number(token === "}");
    return key && depth === 1 ? `${key}"enforce"` : token;
  });
}

/** @type {Status | null} */
let offeredFor = null;

function show() {
  const isOffered = offeredFor && offeredFor.policy.observing > 0 && enforcing(editor.text) !== editor.text;
  fill(byId("policy-rollout"), isOffered && offeredFor && notice("warn",
    `This policy only observes. Observing has so far let ${count(offeredFor.messages.observed, "message")} pass that enforcing drops. `,
    make("a", { href: "#/drops" }, "See the drops"),
    choices(button("Change the text to enforce", () => (editor.text = enforcing(editor.text))))));
}

/** @param {Status | null} status null unless the editor's policy can be saved */
export function offerToEnforce(status) {
  offeredFor = status;
  show();
}

editor.onChange(show);
