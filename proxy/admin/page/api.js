// Talks to the API.
import { token } from "./token.js";

const TIMEOUT_MS = 35_000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer
   * @param {Findings} body
   */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }

  /** Then what was asked for may have been done all the same. A reverse proxy says so with 502 and 504. */
  get isUnanswered() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

/**
 * Leaves out what is empty.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const text = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return text.toString() ? `${path}?${text}` : path;
}

/**
 * Throws ApiError for anything but success.
 * @param {string} path below api/v1/
 * @param {{method?: string, body?: string, headers?: Record<string, string>, signal?: AbortSignal, timeoutMs?: number}} options
 * @returns {Promise<any>}
 */
export async function ask(path, { signal, headers, timeoutMs = TIMEOUT_MS, ...options } = {}) {
  const limit = new AbortController();
  const abort = () => limit.abort();
  const timer = setTimeout(abort, timeoutMs);
  signal?.addEventListener("abort", abort);
  let response, text;
  try {
    // Relative, so that the page also works below a path of a reverse proxy.
    response = await fetch(`api/v1/${path}`, {
      ...options,
      headers: { ...headers, Authorization: `Bearer ${token.get()}` },
      signal: limit.signal,
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, { error: "The gateway does not answer." });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
  signal?.throwIfAborted();
  if (response.ok) return JSON.parse(text);
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new ApiError(response.status, isJson ? JSON.parse(text) : { error: `The answer was HTTP ${response.status}.` });
}

/** What the API said, as a sentence. @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  // A file name or a place such as policy:7 keeps its spelling.
  return (/^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text) + (/[.?]$/.test(text) ? "" : ".");
}

/** The same for a request that is not repeated, so that it stays true when the gateway is back. @param {unknown} error */
export function outcomeOf(error) {
  return error instanceof ApiError && error.status === 0 ? "The gateway did not answer. Try again." : sentence(error);
}
