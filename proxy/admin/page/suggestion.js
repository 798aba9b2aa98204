// Asks for a policy for the traffic seen, and shows each guess before it goes into the editor.
import { ask, outcomeOf } from "./api.js";
import { badge, byId, code, fill, make, notice, onPress, reveal } from "./dom.js";
import { count, shortened } from "./format.js";
import { propose } from "./policy.js";
import { labelOf } from "./reasons.js";

const KINDS = { system: "Guess: a ready policy fits", command: "Guess: commands", state: "Guess: state" };

let suggested = "";
/** Counts requests and visits, so that a late answer is not shown. */
let asked = 0;

const bullets = (/** @type {Child[][]} */ items) => make("ul", {}, ...items.map((item) => make("li", {}, ...item)));

/** @param {Guess} guess */
function guessCard({ name, kind, topics, reasons, doubts }) {
  return make("div", { class: "guess" },
    make("p", {}, make("strong", {}, name), " ", badge("info", KINDS[kind])),
    make("p", {}, code(topics.map(shortened).join("\n"))),
    bullets([...reasons.map((reason) => [reason]), ...doubts.map((doubt) => [make("strong", {}, "Check: "), doubt])]));
}

/** @param {Suggestion} suggestion */
function show({ policy, guesses, left_alone, would_stop }) {
  suggested = policy;
  byId("suggestion-open").hidden = guesses.length === 0;
  fill(byId("suggestion-body"),
    guesses.length === 0 && notice("plain", "Nothing that has passed looks like a command. Send each kind once, and ask again."),
    ...guesses.map(guessCard),
    would_stop.length > 0 && notice("warn", "Enforcing this would have dropped messages that were seen:",
      bullets(would_stop.map(({ topic, reason }) => [code(shortened(topic)), `: ${labelOf(reason)}`]))),
    left_alone.length > 0 && notice("plain", "These go to devices and get no rule. Add one for any that carries commands:",
      bullets(left_alone.map((filter) => [code(shortened(filter))]))));
}

export function forgetSuggestion() {
  byId("suggestion").hidden = true;
  return ++asked;
}

/** @param {number} rules how many are enforced now */
export function noteEnforcedRules(rules) {
  fill(byId("suggestion-warning"), rules > 0
    && notice("warn", `Saved as it is, it replaces the ${count(rules, "rule")} now enforced, and only observes.`));
}

onPress(byId("suggest"), async () => {
  const request = forgetSuggestion();
  try {
    const suggestion = await ask("suggestion");
    if (request === asked) show(suggestion);
  } catch (error) {
    byId("suggestion-open").hidden = true;
    fill(byId("suggestion-body"), notice("bad", outcomeOf(error)));
  }
  if (request !== asked) return;
  byId("suggestion").hidden = false;
  reveal(byId("suggestion-head"));
});
onPress(byId("suggestion-open"), () => propose(suggested));
