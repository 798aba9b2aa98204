// Keeps the token for as long as this tab is open.
const KEY = "freshgate-token";

/** The one that was in use before the present one was offered. @type {string | null} */
let earlier = null;

export const token = {
  get: () => sessionStorage.getItem(KEY),
  forget: () => sessionStorage.removeItem(KEY),

  /** @param {string} text the token, or the link that holds it, as it was pasted */
  offer(text) {
    const linked = /#token=([^&\s"'>]*)/.exec(text)?.[1];
    const given = linked === undefined ? text.trim() : (new URLSearchParams(`token=${linked}`).get("token") ?? "");
    earlier ??= token.get();
    // Whatever is not ASCII could not be sent in a header, and would look like a network failure.
    sessionStorage.setItem(KEY, given.replace(/[^!-~]/g, "?") || "?");
  },

  accepted() {
    earlier = null;
  },

  /** Goes back to the earlier one, if there is any, so that an old link logs nobody out. */
  refused() {
    if (earlier === null) token.forget();
    else sessionStorage.setItem(KEY, earlier);
    earlier = null;
  },
};
