// Numbers, times and payloads as people read them.
import { code, make, small } from "./dom.js";

const BINARY_BYTES_SHOWN = 24;
const NAME_LETTERS_SHOWN = 120;

/** @type {Record<string, number>} */
const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const QUOTED = /"(?:[^"\\]|\\.)*"/;
const UTC_TIME = /\b\d{4}-\d\d-\d\dT[\d:.]+Z/;
const DURATION = /(?<=^| )(?:(?:\d+(?:\.\d+)?(?:ms|[dhms]))+|\d+\.\d s)(?=$|[ ,;])/;
const TERSE = new RegExp(`${QUOTED.source}|(${UTC_TIME.source})|(${DURATION.source})`, "g");

export const number = (/** @type {number} */ value) => value.toLocaleString("en");

/** @type {(value: number, noun: string) => string} */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} ms */
export function span(ms) {
  const seconds = Math.floor(Math.abs(ms) / 1000);
  if (seconds < 1) return `${ms} ms`;
  if (ms < 0) return `-${seconds} s`;
  if (seconds < 60) return `${seconds} s`;
  /** @type {(size: number, unit: string, partSize: number, partUnit: string) => string} */
  const twoUnits = (size, unit, partSize, partUnit) => {
    const part = Math.floor((seconds % size) / partSize);
    return `${Math.floor(seconds / size)} ${unit}${part ? ` ${part} ${partUnit}` : ""}`;
  };
  if (seconds < 3600) return twoUnits(60, "min", 1, "s");
  return seconds < 86_400 ? twoUnits(3600, "h", 60, "min") : twoUnits(86_400, "d", 3600, "h");
}

/** For what ticks while it is looked at. */
export const wholeSeconds = (/** @type {number} */ ms) => span(Math.max(1000, ms));

/** A client id or a topic can have 65,535 bytes. @param {string} name */
export function shortened(name) {
  const letters = [...name];
  if (letters.length <= NAME_LETTERS_SHOWN) return name;
  return `${letters.slice(0, NAME_LETTERS_SHOWN - 20).join("")}…${letters.slice(-19).join("")}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In powers of 1000, as carriers count. @param {number} bytes */
export function dataSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** Local, and without the date if that is today's. @param {number} unixMs */
export function time(unixMs) {
  const date = new Date(unixMs);
  if (Number.isNaN(date.getTime())) return "out of range";
  const two = (/** @type {number} */ value) => String(value).padStart(2, "0");
  const clock = [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":");
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock : `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} ${clock}`;
}

/** Rewrites the times and durations in one of the gateway's sentences, apart from what it quotes. @param {string} text */
export function plainWords(text) {
  return text.replace(TERSE, (found, utc, duration) => {
    if (utc) return time(Date.parse(utc));
    if (!duration) return found;
    const terms = [...found.matchAll(/([\d.]+) ?(ms|[dhms])/g)];
    const ms = Math.round(terms.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit], 0));
    // Whole seconds would make "1.9 s ago, and max_age is 1.5 s" a riddle.
    return ms >= 1000 && ms < 60_000 ? `${Number((ms / 1000).toFixed(1))} s` : span(ms);
  });
}

/** @param {Payload} value */
export function payload({ size: bytes, encoding, preview, cut }) {
  if (bytes === 0) return [small("empty")];
  if (encoding === "text") return [code(preview + (cut ? "…" : "")), cut && small(size(bytes))];
  const start = preview.slice(0, 2 * BINARY_BYTES_SHOWN).replace(/..(?!$)/g, "$& ");
  return [code(start + (bytes > BINARY_BYTES_SHOWN ? " …" : "")), small(`binary, ${size(bytes)}`)];
}

/** @param {Timed} message */
export function countdown({ age_ms, remaining_ms }) {
  if (remaining_ms === null) return [small("no limit")];
  const bar = { max: String(Math.max(1, age_ms + remaining_ms)), value: String(remaining_ms), "aria-hidden": "true" };
  return [span(Math.max(1, Math.ceil(remaining_ms / 1000)) * 1000), make("progress", bar)];
}
