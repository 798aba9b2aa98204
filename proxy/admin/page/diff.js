// Shows how two texts differ, line by line.
import { make } from "./dom.js";

const CONTEXT_LINES = 2;
// Past this, the differing middle is shown as replaced whole, which is still true.
const MAX_COMPARISONS = 4_000_000;

/** @typedef {{kind: "same" | "removed" | "added", text: string}} Line */

/** @type {(kind: Line["kind"], texts: string[]) => Line[]} */
const marked = (kind, texts) => texts.map((text) => ({ kind, text }));

/** By their longest common subsequence. @type {(before: string[], after: string[]) => Line[]} */
function align(before, after) {
  /** @type {Line[]} */
  const lines = [];
  let [i, j] = [0, 0];
  if (before.length * after.length <= MAX_COMPARISONS) {
    const common = [...before, ""].map(() => new Uint16Array(after.length + 1));
    for (let a = before.length - 1; a >= 0; --a) {
      for (let b = after.length - 1; b >= 0; --b) {
        common[a][b] = before[a] === after[b] ? common[a + 1][b + 1] + 1 : Math.max(common[a + 1][b], common[a][b + 1]);
      }
    }
    while (i < before.length && j < after.length) {
      const kind = before[i] === after[j] ? "same" : common[i + 1][j] >= common[i][j + 1] ? "removed" : "added";
      lines.push({ kind, text: kind === "added" ? after[j] : before[i] });
      if (kind !== "added") ++i;
      if (kind !== "removed") ++j;
    }
  }
  return lines.concat(marked("removed", before.slice(i)), marked("added", after.slice(j)));
}

/** @type {(before: string[], after: string[]) => Line[]} */
function compare(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) ++head;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) ++tail;
  const middle = align(before.slice(head, before.length - tail), after.slice(head, after.length - tail));
  return marked("same", before.slice(0, head)).concat(middle, marked("same", before.slice(before.length - tail)));
}

/** @type {(before: string, after: string) => HTMLElement} */
export function diff(before, after) {
  const lines = compare(before.split(/\r?\n/), after.split(/\r?\n/));
  const isShown = (/** @type {number} */ index) =>
    lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(({ kind }) => kind !== "same");
  const box = make("div", { class: "diff" });
  lines.forEach(({ kind, text }, index) => {
    if (kind !== "same") box.append(kind === "added" ? make("ins", {}, `+ ${text}`) : make("del", {}, `- ${text}`));
    else if (isShown(index)) box.append(make("span", {}, `  ${text}`));
    else if (index > 0 && isShown(index - 1)) box.append(make("span", { class: "muted" }, "  …"));
  });
  return box.hasChildNodes() ? box : make("p", { class: "muted" }, "No line differs.");
}
