// Every run, by job, state and time.

import { get } from "./api.js";
import { card, field, h } from "./dom.js";
import { filters, OPEN_STATES, olderPager, PAGE, periodFields, runsTable } from "./listings.js";

const STATES = [
  ["", "any"],
  [OPEN_STATES, "unfinished"],
  ["failed,partial", "failed or partial"],
  ...`${OPEN_STATES},succeeded,partial,failed,cancelled,skipped`.split(",").map((state) => [state, state]),
];

/** @type {PageLoader} */
export async function load({ job = "", state = "", from = "", to = "", after }) {
  /** @type {Run[]} */
  const runs = await get("runs", { job, state, from, to, after, limit: PAGE + 1 });
  const options = STATES.map(([value, label]) => h("option", { value, selected: value === state }, label));
  const states = h("label", {}, "State", h("select", { name: "state" }, ...options));
  const form = filters(field("job", "Job", { value: job }), states, ...periodFields(from, to));
  return [card("runs", "Runs", form, runsTable(runs, "No run is like that."), olderPager(runs))];
}
