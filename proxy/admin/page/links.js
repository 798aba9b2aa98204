// Links that several views have.
import { withQuery } from "./api.js";
import { make } from "./dom.js";
import { shortened } from "./format.js";

// As much of an id as the drop history and the journal keep.
export const KEPT_ID = /^.{0,256}/su;

/** @type {(id: string, key: string, upstream: string, session?: number) => HTMLElement} */
export const deviceLink = (id, key, upstream, session) =>
  make("a", { href: withQuery("#/device", { id: KEPT_ID.exec(id)?.[0], upstream, key, session: session?.toString() }) },
    shortened(id));
