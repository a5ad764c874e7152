// Filters, paging, and the tables that several pages share.

import { queryOf } from "./api.js";
import { badge, bar, chosen, field, h, link, linked, moment, quiet, table, valuesOf } from "./dom.js";
import { count, duration } from "./words.js";

export const PAGE = 50;
export const OPEN_STATES = "queued,running,stopping,paused";

/**
 * A form whose fields go into the URL.
 * @type {(...fields: Child[]) => HTMLElement}
 */
export function filters(...fields) {
  /** @type {(event: Event) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = queryOf({ view: chosen().view, ...valuesOf(event.target) });
  };
  return h("form", { class: "filters", "data-key": location.hash, onsubmit }, ...fields, h("button", {}, "Filter"));
}

/** @type {(from: string, to: string) => Child[]} */
export const periodFields = (from, to) => [
  field("from", "From (UTC)", { value: from, placeholder: "2027-01-31 02:00" }),
  field("to", "To", { value: to, placeholder: "2027-01-31" }),
];

/** @type {(label: string, choice: Values | false) => HTMLElement} */
const step = (label, choice) => h("span", {}, choice ? link({ ...chosen(), ...choice }, label) : quiet(label));

/**
 * For a list whose offset the URL holds under `name`.
 * @type {(name: string, offset: number, hasMore: boolean, size?: number) => Child}
 */
export const pager = (name, offset, hasMore, size = PAGE) =>
  (offset > 0 || hasMore) &&
  h(
    "nav",
    { class: "pager", id: `${name}-pager` },
    step("Previous", offset > 0 && { [name]: String(Math.max(offset - size, 0)) }),
    quiet(`from ${count(offset + 1)}`),
    step("Next", hasMore && { [name]: offset + size }),
  );

/**
 * For a list that goes from the newest back, and was asked for one more than a page.
 * @type {(items: { id: number }[]) => HTMLElement}
 */
export const olderPager = (items) =>
  h(
    "nav",
    { class: "pager" },
    step("Newest", !!chosen().after && { after: null }),
    step("Older", items.length > PAGE && { after: items[PAGE - 1].id }),
  );

/** @type {(all: Run[], none: string) => HTMLElement} */
export function runsTable(all, none) {
  const runs = all.slice(0, PAGE);
  /** @type {(run: Run) => Child[]} */
  const cells = (run) => [
    link({ run: run.id }, `${run.id} ${run.job}`),
    badge(run.state),
    moment(run.scheduled_at),
    run.started_by,
    run.seconds !== null && duration(run.seconds),
    count(run.rows),
    bar(run.ranges.done, run.ranges.total, run.progress * run.ranges.total),
    h("span", { class: "brief" }, ...linked(run.waiting_on ?? run.error ?? "")),
  ];
  const headings = ["Run", "State", "Scheduled", "By", "Worked", "Rows", "Ranges", "Note"];
  return runs.length
    ? table(
        headings,
        runs.map(cells),
        runs.map(({ id }) => id),
      )
    : quiet(none);
}

/** @type {(line: AuditLine) => string} */
function particulars({ refused, params, detail }) {
  const named = Object.entries({ ...detail }).concat(Object.entries(params));
  const given = named.map(([name, value]) => `${name} = ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return [...(refused ? [`refused: ${refused}`] : []), ...given].join("; ");
}

/** @type {(all: AuditLine[]) => HTMLElement} */
export function auditTable(all) {
  const lines = all.slice(0, PAGE);
  /** @type {(line: AuditLine) => Child[]} */
  const cells = (line) => [
    moment(line.at),
    line.actor,
    line.refused ? h("s", {}, line.action) : line.action,
    line.job && link({ job: line.job }, line.job),
    line.run !== null && link({ run: line.run }, String(line.run)),
    line.reason,
    particulars(line),
  ];
  const headings = ["When", "Who", "What", "Job", "Run", "Reason", "Detail"];
  return lines.length
    ? table(
        headings,
        lines.map(cells),
        lines.map(({ id }) => id),
      )
    : quiet("No change by a person.");
}
