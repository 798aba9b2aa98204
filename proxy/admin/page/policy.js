// Edits the policy, tells of every change made elsewhere, and saves without overwriting what has not been seen.
import { ApiError, ask, outcomeOf, sentence, withQuery } from "./api.js";
import { diff } from "./diff.js";
import { badge, button, byId, choices, enable, fill, make, notice, onPress, refreshNow, reveal } from "./dom.js";
import { editor } from "./editor.js";
import { checkIfOwed, withLine } from "./findings.js";
import { offerToEnforce } from "./rollout.js";
import "./trial.js";
import { fetchStanding, History } from "./versions.js";

const SAVED = "Saved and in force. Messages that already wait are judged again: an enforced rule can bring their "
  + "deadline forward, but a longer one counts only for new messages.";

/** What the gateway last said. @type {Standing | null} */
let standing = null;
/** The version in force that the text in the editor began from. @type {Version} */
let base = { id: "", text: "" };
/** The edited file that was opened in the editor, and so may be saved over. @type {string | null} */
let openedFile = null;
/**
 * The save that has had no answer. Only the policy in force can tell how it went, and even after it was
 * found `missing` there, the request may still be on its way.
 */
let attempt = /** @type {{text: string, stage: "sent" | "lost" | "missing"} | null} */ (null);
/** A text that waits for the editor to be filled, to take its place. @type {string | null} */
let proposed = null;

const isEdited = () => !editor.holds(base.text);
const mayDiscard = () => !isEdited() || confirm("Discard your edits of the policy?");
const paragraph = (/** @type {string} */ text) => make("p", {}, text);
const setOutcome = (/** @type {HTMLElement[]} */ ...notices) => byId("policy-outcome").replaceChildren(...notices);

/** @param {HTMLElement} outcome of what the user has just asked for */
function tell(outcome) {
  setOutcome(outcome);
  reveal(outcome);
}

function updateButtons() {
  const fileDiffers = standing?.inFile || standing?.versions.file_error;
  const settled = fileDiffers ? badge("warn", "In force, but the file differs") : badge("good", "In force");
  fill(byId("policy-state"), standing && (isEdited() ? badge("warn", "Not saved") : settled));
  enable(byId("policy-save"), isEdited() && !standing?.versions.read_only && attempt?.stage !== "sent");
  enable(byId("policy-revert"), isEdited());
}

/** @param {string} text */
function open(text) {
  if (!mayDiscard()) return false;
  editor.text = text;
  reveal(editor.element);
  return true;
}

/** @param {Version} version */
function adopt(version) {
  base = version;
  openedFile = null;
  editor.text = version.text;
}

/** Puts the policy in force into the editor. False if the user would rather keep their edits. */
export function discardEdits() {
  if (!mayDiscard()) return false;
  if (standing) adopt(standing.inForce);
  showStanding();
  return true;
}

/** Goes to the editor, with this text in it but not saved. @param {string} text */
export function propose(text) {
  proposed = text;
  location.hash = "#/policy";
}

function openFile() {
  if (!standing?.inFile || !open(standing.inFile.text)) return;
  base = standing.inForce;
  openedFile = standing.inFile.id;
  showStanding();
}

async function reloadFiles() {
  try {
    await ask("reload", { method: "POST" });
    tell(notice("good", "The files were read again, and are in force."));
  } catch (error) {
    tell(notice("bad", outcomeOf(error)));
  }
  refreshNow();
}

/**
 * @param {string} inForceId the version in force that the user knows of
 * @param {string | null | undefined} inFileId the same for the file, if it differs
 */
async function save(inForceId, inFileId) {
  if (attempt?.stage === "sent") return;
  const text = editor.text;
  attempt = { text, stage: "sent" };
  setOutcome(notice("plain", "Saving…"));
  updateButtons();
  try {
    const headers = { "Content-Type": "application/json", "If-Match": `"${inForceId}"` };
    const { etag } = await ask(withQuery("policy", { in_file: inFileId }), { method: "PUT", body: text, headers });
    const inForce = { id: JSON.parse(etag), text };
    if (standing) standing = { ...standing, inForce, inFile: null };
    onSaved(inForce);
  } catch (error) {
    attempt = error instanceof ApiError && error.isUnanswered ? { text, stage: "lost" } : null;
    tell(attempt ? notice("warn", "There was no answer, so it is not known yet whether it was saved.") : refusal(error));
  }
  updateButtons();
  refreshNow();
}

/** @param {Version} version */
function onSaved(version) {
  [base, openedFile, attempt] = [version, null, null];
  showStanding();
  tell(notice("good", SAVED));
}

/** @param {unknown} error */
function refusal(error) {
  if (error instanceof ApiError && (error.status === 412 || error.body.changed_on_disk)) {
    return notice("warn", "Not saved: the policy was changed elsewhere. Look at that change, and choose.");
  }
  const isInvalid = error instanceof ApiError && error.status === 422;
  return notice("bad", `Not saved. ${isInvalid ? "The earlier policy is still in force." : sentence(error)}`);
}

/** @param {Standing} present */
function changesElsewhere({ versions, inForce, inFile }) {
  const changes = [];
  if (inForce.id !== base.id) {
    changes.push(paragraph("Another policy was put in force while you were editing:"), diff(base.text, inForce.text));
  }
  if (inFile && inFile.id !== openedFile) {
    changes.push(paragraph("The file has an edit that is not in force:"), diff(base.text, inFile.text));
    if (inFile.error) changes.push(paragraph(`It cannot be put in force. ${withLine(inFile.error)}`));
  }
  if (versions.file_error) changes.push(paragraph(`${sentence(versions.file_error)} The next start would fail.`));
  return changes;
}

// The buttons act on what is shown when they are pressed.
const saveOverTheirs = () => standing && save(standing.inForce.id, standing.versions.in_file ?? "none");

function showStanding() {
  if (!standing) return;
  const { versions, inForce, inFile } = standing;
  const changes = changesElsewhere(standing);
  const overwrite = isEdited() ? "Save mine over theirs" : "Write the policy in force to the file";
  fill(byId("policy-standing"),
    changes.length > 0 && notice("warn", ...changes, choices(
      inForce.id !== base.id && button("Discard mine and load theirs", discardEdits),
      inFile && !inFile.error && !isEdited() && button("Put the file in force", reloadFiles),
      inFile && button("Open the file in the editor", openFile),
      !versions.read_only && button(overwrite, saveOverTheirs))),
    versions.read_only !== null && notice("info", `It cannot be saved from here: ${versions.read_only}.`));
  updateButtons();
}

/** Takes the editor along to the policy in force, unless that would lose an edit. @param {Version} inForce */
function follow(inForce) {
  const lost = attempt?.text.replaceAll("\r", "");
  if (lost === inForce.text.replaceAll("\r", "")) return onSaved(inForce);
  if (attempt?.stage === "lost") {
    attempt.stage = "missing";
    setOutcome(notice("bad", "Not saved. The gateway answers again, and your text is not in force."));
  }
  if (inForce.id === base.id) return;
  if (base.id === "") return adopt(inForce);
  if (editor.holds(inForce.text)) return onSaved(inForce);
  if (isEdited()) return;
  const earlier = base.text;
  adopt(inForce);
  setOutcome(notice("warn", paragraph("Another policy was put in force, and the editor now shows it:"),
    diff(earlier, inForce.text), choices(button("Bring back the text I had", () => open(earlier)))));
}

const history = new History(open);

editor.onChange(() => {
  if (!attempt || attempt.stage === "missing") setOutcome();
  showStanding();
});
editor.element.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  byId("policy-save").click();
});
window.addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());
onPress(byId("policy-save"), () => save(base.id, openedFile));
onPress(byId("policy-revert"), discardEdits);
onPress(byId("policy-reload"), reloadFiles);

/** @type {View} */
export const policy = {
  tab: "policy",
  async refresh(status, signal) {
    fill(byId("policy-file"), status.policy.file);
    checkIfOwed();
    const present = await fetchStanding(signal);
    if (!present || attempt?.stage === "sent") return;
    standing = present;
    follow(present.inForce);
    if (proposed !== null) open(proposed);
    proposed = null;
    offerToEnforce(present.versions.read_only ? null : status);
    editor.element.readOnly = false;
    showStanding();
    history.show(present);
  },
};
