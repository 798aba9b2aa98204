// Where the reader is in a view. It lives in the browser's history, so Back and a reload return there.
const SAVE_DELAY_MS = 300;

let saveTimer = 0;
/**
 * The address of the view that has its content. Until then the window's position means nothing, and Back changes the
 * history's entry a moment before the view.
 * @type {string | null}
 */
let restoredAt = null;

/** @type {(name: string) => any} */
export const recall = (name) => history.state?.[name];
/** @type {(name: string, value: unknown) => void} */
export const remember = (name, value) => history.replaceState({ ...history.state, [name]: value }, "");

/** @param {string | null} [link] the address of the link by which the view is left */
function save(link) {
  clearTimeout(saveTimer);
  if (restoredAt === location.href) remember("position", { top: scrollY, link });
}

export function leavePlace() {
  clearTimeout(saveTimer);
  restoredAt = null;
}

export function restorePlace() {
  if (restoredAt !== null) return;
  restoredAt = location.href;
  const position = recall("position");
  if (!position) return;
  const links = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("section:not([hidden]) a"));
  [...links].find((link) => link.getAttribute("href") === position.link)?.focus({ preventScroll: true });
  scrollTo(0, position.top);
}

history.scrollRestoration = "manual";
window.addEventListener("scroll", () => {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(save, SAVE_DELAY_MS);
});
document.addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("a");
  if (link) save(link.getAttribute("href"));
});
