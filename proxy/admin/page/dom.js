// Builds and updates elements. Text only ever becomes a text node, and the page's CSP refuses HTML from strings.

// Characters that hide themselves, or reverse the text around them.
// eslint-disable-next-line no-control-regex
const HIDDEN = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

/** @param {Child} child */
function nodesOf(child) {
  if (typeof child !== "string") return child ? [child] : [];
  const visible = child.replace(HIDDEN, (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return visible ? [document.createTextNode(visible)] : [];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flatMap(nodesOf));
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`The page has no element #${id}.`);
  return element;
}

export const formById = (/** @type {string} */ id) => /** @type {HTMLFormElement} */ (byId(id));

/**
 * Gives `parent` these children but keeps those that are the same already, so that a refresh takes away neither
 * the focus nor a selection, and a screen reader does not repeat itself.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const wanted = children.flatMap(nodesOf);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    if (!present[index]) parent.append(node);
    else if (!present[index].isEqualNode(node)) present[index].replaceWith(node);
  });
  present.slice(wanted.length).forEach((node) => node.remove());
}

export const code = (/** @type {string} */ text) => make("code", {}, text);
export const muted = (/** @type {Child[]} */ ...children) => make("span", { class: "muted" }, ...children);
export const small = (/** @type {Child[]} */ ...children) => make("small", {}, ...children);

/** @type {(tone: Tone, text: string, title?: string) => HTMLElement} */
export const badge = (tone, text, title = "") => make("span", { class: `badge ${tone}`, title }, text);

/** @type {(tone: Tone, ...children: Child[]) => HTMLElement} */
export const notice = (tone, ...children) => make("div", { class: `notice ${tone}` }, ...children);

export const choices = (/** @type {Child[]} */ ...buttons) => make("div", { class: "buttons" }, ...buttons);

/** Scrolls no further than it takes. */
export const reveal = (/** @type {Element} */ element) => element.scrollIntoView({ block: "nearest" });

/**
 * One entry of a <dl>; nothing without a value.
 * @type {(name: string, value: Child | Child[], kind?: string) => Child}
 */
export const fact = (name, value, kind = "") =>
  value && make("div", { class: kind }, make("dt", {}, name), make("dd", {}, ...[value].flat()));

/** @type {(text: string, action: () => void) => HTMLElement} */
export function button(text, action) {
  const element = make("button", { type: "button" }, text);
  onPress(element, action);
  return element;
}

// A button with the `disabled` attribute would lose the focus just after it was pressed.
/** @type {(element: HTMLElement, enabled: boolean) => void} */
export const enable = (element, enabled) => element.setAttribute("aria-disabled", String(!enabled));

/** @type {(element: HTMLElement, action: () => void) => void} */
export function onPress(element, action) {
  element.addEventListener("click", () => element.getAttribute("aria-disabled") === "true" || action());
}

/** @type {(form: HTMLFormElement, action: (fields: Record<string, string>) => void) => void} */
export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)])));
  });
}

/** Asks the page to fetch what it shows at once. */
export const refreshNow = () => window.dispatchEvent(new Event("refresh"));
