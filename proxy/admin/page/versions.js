// The versions of the policy: the one in force, the one in the file, and earlier ones to compare and bring back.
import { ask, outcomeOf } from "./api.js";
import { diff } from "./diff.js";
import { badge, button, byId, choices, fill, make, notice, reveal } from "./dom.js";
import { size, time } from "./format.js";
import { List } from "./list.js";

/** The two that were last fetched. An id always names the same text. @type {Version[]} */
let known = [];

/** @type {(id: string, signal?: AbortSignal) => Promise<Version>} */
const fetchVersion = async (id, signal) =>
  known.find((version) => version.id === id) ?? ask(`policy/versions/${id}`, { signal });

/**
 * Null while a save is under way, or if the policy changed between the requests.
 * @param {AbortSignal} signal
 * @returns {Promise<Standing | null>}
 */
export async function fetchStanding(signal) {
  /** @type {Versions} */
  const versions = await ask("policy/versions", { signal });
  if (versions.changing) return null;
  try {
    const inForce = await fetchVersion(versions.in_force, signal);
    const isEdited = versions.in_file !== null && versions.in_file !== versions.in_force;
    const inFile = isEdited ? await fetchVersion(String(versions.in_file), signal) : null;
    known = inFile ? [inForce, inFile] : [inForce];
    return { versions, inForce, inFile };
  } catch (error) {
    if (/** @type {{status?: number}} */ (error).status === 404) return null;
    throw error;
  }
}

/** The list of kept versions. */
export class History {
  /** @type {Version | null} */
  #inForce = null;
  #open;
  /** @type {List<KeptVersion>} */
  #list = new List("versions-list", [
    { title: "Kept", kind: "short", cell: (item) => time(item.time_ms) },
    { title: "Size", kind: "short", cell: (item) => size(item.bytes) },
    {
      title: "",
      kind: "number",
      cell: ({ id }) => (id === this.#inForce?.id ? badge("good", "In force") : button("Compare", () => this.#compare(id))),
    },
  ], (item) => item.id);

  /** @param {(text: string) => void} open puts a text into the editor */
  constructor(open) {
    this.#open = open;
  }

  /** @param {Standing} standing */
  show({ versions, inForce }) {
    if (inForce.id !== this.#inForce?.id) fill(byId("version-shown"));
    this.#inForce = inForce;
    this.#list.show(versions.kept, "None is kept.");
  }

  /** @param {string} id */
  async #compare(id) {
    const shown = await fetchVersion(id).then(({ text }) => notice("info",
      make("p", {}, "Going back to this version would change the policy in force like this:"),
      diff(this.#inForce?.text ?? "", text),
      choices(button("Open in the editor", () => this.#open(text)))), (error) => notice("bad", outcomeOf(error)));
    byId("version-shown").replaceChildren(shown);
    reveal(shown);
  }
}
