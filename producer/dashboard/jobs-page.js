// The first page: the runs that have not ended, and the jobs.

import { get } from "./api.js";
import { scheduleButtons } from "./commands.js";
import { badge, card, field, h, link, moment, quiet, table } from "./dom.js";
import { filters, OPEN_STATES, PAGE, pager, runsTable } from "./listings.js";
import { plural } from "./words.js";

/** @type {(job: Job) => Child} */
export function scheduleOf({ triggers, timezone, needs, timers }) {
  if (triggers.length > 0)
    return h("span", {}, triggers.map(({ trigger }) => trigger).join("; "), " ", quiet(timezone));
  return quiet(needs.length > 0 ? `after ${needs.join(", ")}` : timers > 0 ? plural(timers, "timer") : "on demand");
}

/** @type {(job: Job) => Child[]} */
const cells = (job) => [
  link({ job: job.name }, job.name),
  h("div", { class: "buttons" }, ...scheduleButtons(job)),
  scheduleOf(job),
  job.state !== "active" ? badge(job.state) : job.next ? moment(job.next) : quiet("–"),
  job.last_run
    ? link({ run: job.last_run.id }, badge(job.last_run.state), " ", moment(job.last_run.scheduled_at))
    : quiet("never"),
];

/** @type {PageLoader} */
export async function load({ name = "", offset }) {
  /** @type {[Job[], Run[]]} */
  const [found, open] = await Promise.all([
    get("jobs", { name, offset, limit: PAGE + 1 }),
    get("runs", { state: OPEN_STATES, limit: PAGE + 1 }),
  ]);
  const jobs = found.slice(0, PAGE);
  const none = name ? "No job has such a name." : "None yet. Add one to stride.toml, and apply it.";
  const allOpen = open.length > PAGE && link({ view: "runs", state: OPEN_STATES }, "All unfinished runs");
  return [
    card("open", "Unfinished runs", h("div", { class: "window" }, runsTable(open, "None."), allOpen)),
    card(
      "jobs",
      "Jobs",
      filters(field("name", "Name", { type: "search", value: name })),
      jobs.length
        ? table(
            ["Job", "", "Schedule", "Next run", "Last run"],
            jobs.map(cells),
            jobs.map((job) => job.name),
          )
        : quiet(none),
      pager("offset", Number(offset ?? 0), found.length > PAGE),
    ),
  ];
}
