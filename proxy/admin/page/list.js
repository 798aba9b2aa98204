// A table that refreshes in place, with buttons to page through it, and the search form above it.
import { ask, withQuery } from "./api.js";
import { button, byId, enable, fill, formById, make, onSubmit, refreshNow, reveal } from "./dom.js";
import { recall, remember } from "./place.js";

const PAGE_SIZE = "50";

/**
 * @param {string | undefined} local a time from a form, which counts in minutes
 * @param {number} offsetMs
 */
const instant = (local, offsetMs) => local && new Date(new Date(local).getTime() + offsetMs).toISOString();

/** @template T */
export class List {
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** The cursor of each page before this one and of this one. @type {string[]} */
  #cursors = [];
  /** @type {string | null} */
  #next = null;
  #top = make("div", {});
  #body = make("tbody", {});
  #empty = make("p", { class: "empty" });
  #page = make("span", { class: "muted" });
  #back = button("Previous", () => this.#turn(this.#cursors.slice(0, -1)));
  #forward = button("Next", () => this.#next && this.#turn([...this.#cursors, this.#next]));
  #pager = make("div", { class: "pager" }, this.#page, this.#back, this.#forward);
  #id;
  #table;
  #columns;
  #keyOf;

  /**
   * @param {string} id of the element that it goes into
   * @param {Column<T>[]} columns
   * @param {(item: T) => unknown} keyOf
   */
  constructor(id, columns, keyOf) {
    this.#id = id;
    this.#columns = columns;
    this.#keyOf = keyOf;
    const titles = columns.map(({ title, kind = "" }) => make("th", { scope: "col", class: kind }, title));
    this.#table = make("table", {}, make("thead", {}, make("tr", {}, ...titles)), this.#body);
    byId(id).append(this.#top, this.#table, this.#empty, this.#pager);
    this.enter();
  }

  /** Empties it, and turns to the page that it had at this point of the browser's history. */
  enter() {
    this.#cursors = recall(this.#id) ?? [];
    this.#pager.hidden = true;
    this.show([], "…");
  }

  /** For a list that is known to have nothing. @param {string} emptyText */
  clear(emptyText) {
    this.#cursors = [];
    this.#pager.hidden = true;
    this.show([], emptyText);
  }

  /**
   * Fetches and shows the present page, and returns the whole answer.
   * @param {{path: string, query: Query, key: string, emptyText: string}} source
   * @param {AbortSignal} signal
   */
  async load({ path, query, key, emptyText }, signal) {
    const page = await ask(withQuery(path, { ...query, limit: PAGE_SIZE, cursor: this.#cursors.at(-1) }), { signal });
    const isAlone = this.#cursors.length === 0 && page.next === null;
    this.#next = page.next;
    this.show(page[key], isAlone ? emptyText : "Nothing on this page.");
    this.#pager.hidden = isAlone;
    fill(this.#page, `Page ${this.#cursors.length + 1}`);
    enable(this.#back, this.#cursors.length > 0);
    enable(this.#forward, page.next !== null);
    return page;
  }

  /**
   * @param {T[]} items
   * @param {string} emptyText
   */
  show(items, emptyText) {
    const rows = new Map(items.map((item) => this.#row(item)));
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    // Moving a row would take the focus out of it, so only new ones are placed.
    let place = this.#body.firstChild;
    for (const row of rows.values()) {
      if (row === place) place = row.nextSibling;
      else this.#body.insertBefore(row, place);
    }
    this.#rows = rows;
    this.#table.hidden = items.length === 0;
    this.#empty.hidden = items.length > 0;
    fill(this.#empty, emptyText);
  }

  /**
   * @param {T} item
   * @returns {[string, HTMLElement]}
   */
  #row(item) {
    const key = JSON.stringify(this.#keyOf(item));
    const row = this.#rows.get(key) ?? make("tr", {});
    const cells = this.#columns.map(({ title, kind = "", cell }) =>
      make("td", { class: kind, "data-label": title }, make("div", {}, ...[cell(item)].flat())));
    fill(row, ...cells);
    return [key, row];
  }

  /** @param {string[]} cursors */
  #turn(cursors) {
    this.#cursors = cursors;
    this.#next = null;
    remember(this.#id, cursors);
    reveal(this.#top);
    refreshNow();
  }
}

/** A view's search form. Its values live in the address, so that a search can be linked to and gone back to. */
export class Filter {
  /** @type {Record<string, string>} */
  values = {};
  #form;

  /** @param {string} view */
  constructor(view) {
    this.#form = formById(`${view}-filter`);
    onSubmit(this.#form, (fields) => (location.hash = withQuery(`#/${view}`, fields)));
  }

  /** With its times as the API takes them. */
  get query() {
    return { ...this.values, since: instant(this.values.since, 0), until: instant(this.values.until, 59_999) };
  }

  get isSet() {
    return Object.values(this.values).some((value) => value.trim());
  }

  /** @param {URLSearchParams} parameters */
  read(parameters) {
    for (const field of this.#form.elements) {
      if (!(field instanceof HTMLInputElement || field instanceof HTMLSelectElement)) continue;
      field.value = parameters.get(field.name) ?? "";
      if (field instanceof HTMLInputElement && field.type === "checkbox") field.checked = field.value !== "";
      this.values[field.name] = field.value;
    }
  }
}
