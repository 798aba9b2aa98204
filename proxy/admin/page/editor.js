// The text area of the policy, with its line numbers.
import { byId, fill } from "./dom.js";

const area = /** @type {HTMLTextAreaElement} */ (byId("policy-text"));
const gutter = byId("policy-lines");
let usesCrlf = false;

function numberLines() {
  fill(gutter, area.value.split("\n").map((_, index) => index + 1).join("\n"));
  gutter.scrollTop = area.scrollTop;
}

area.addEventListener("input", numberLines);
area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));

export const editor = {
  element: area,

  // A text area knows only LF, and saving must not change every line of a file that was written on Windows.
  get text() {
    return usesCrlf ? area.value.replaceAll("\n", "\r\n") : area.value;
  },

  set text(text) {
    usesCrlf = text.includes("\r\n");
    area.value = text;
    area.dispatchEvent(new Event("input"));
  },

  holds: (/** @type {string} */ text) => area.value === text.replace(/\r\n?/g, "\n"),

  /** Hears of typing, and of a text that is put in. */
  onChange: (/** @type {() => void} */ listener) => area.addEventListener("input", listener),

  /** @param {number} line from 1 */
  goTo(line) {
    const lines = area.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((offset, text) => offset + text.length + 1, 0);
    area.focus();
    area.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
    area.scrollTop = (line - 1) * parseFloat(getComputedStyle(area).lineHeight) - area.clientHeight / 2;
  },
};
