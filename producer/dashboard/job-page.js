// A job: its definition, next times and history, and the forms that run, preview and backfill it.

import { get, hasRole, jobPath, post } from "./api.js";
import { chart } from "./chart.js";
import { ask, button, give, reasonField, scheduleButtons } from "./commands.js";
import { badge, card, field, figures, h, link, linked, moment, note, quiet, table, tick } from "./dom.js";
import { scheduleOf } from "./jobs-page.js";
import { auditTable, olderPager, PAGE, runsTable } from "./listings.js";
import { count, duration, plural } from "./words.js";

const MOST_TIMERS = 20;

/** @type {(job: JobPage) => Child[]} */
const requestFields = (job) => [
  ...Object.entries(job.params).map(([name, value]) =>
    field(`param.${name}`, name, { value: value ?? "", required: value === null }),
  ),
  field("scheduled_at", "The time that it is for", { placeholder: "now" }),
  job.table && field("key", "Only this key", { placeholder: "all" }),
  (job.leads_flow || job.needs.length > 0) && tick("only", "This job alone, without its flow"),
];

/**
 * A parameter that is left as the job has it is not given.
 * @type {(job: JobPage, values: Record<string, string>) => object}
 */
function requestOf(job, values) {
  const given = Object.keys(job.params).map((name) => [name, values[`param.${name}`]]);
  const params = Object.fromEntries(given.filter(([name, value]) => value !== job.params[name]));
  return { params, scheduled_at: values.scheduled_at || null, key: values.key || undefined, only: !!values.only };
}

/** @type {(job: JobPage) => Promise<void>} */
async function askToRun(job) {
  /** @type {Run | null} */
  const run = await ask({
    title: `Run ${job.name}`,
    label: "Run",
    content: [
      quiet("If the job has an unfinished run, that one is continued."),
      ...requestFields(job),
      job.table && tick("undo", "Keep a record, so that it can be undone"),
      tick("new", "Do every row again, even if the last run did only some"),
      tick("amend", "Amend the unfinished run, to do the rest as the job is now"),
      reasonField(),
    ],
    submit: (values) => {
      const flags = { undo: !!values.undo, new: !!values.new, amend: !!values.amend, check: true };
      return give(`${jobPath(job.name)}/runs`, { ...requestOf(job, values), ...flags, reason: values.reason || null });
    },
  });
  if (run) location.hash = `run=${run.id}`;
}

/** @type {(preview: Preview) => Child[]} */
const previewed = ({
  tried,
  rows,
  chunks,
  estimated_rows,
  estimated_seconds,
  sample,
  tables,
  notes,
  warnings,
  objections,
}) => [
  ...objections.map((text) => note("bad", text)),
  ...warnings.map((text) => note("warn", text)),
  tried
    ? note(
        "",
        `One chunk had ${plural(rows, "row")}, and was rolled back. In all: about ${plural(estimated_rows, "row")} in ${plural(chunks, "chunk")}, in ${duration(estimated_seconds)}.`,
      )
    : note("", "The job has no action of its own."),
  tables.length > 0 &&
    table(
      ["Table", "Rows"],
      tables.map((one) => [one.table, one.rows !== null && count(one.rows)]),
    ),
  sample &&
    table(
      ["Column", "Rows changed"],
      sample.columns.map(([column, changed]) => [column, count(changed)]),
    ),
  sample && table(["Key", "Column", "Before", "After"], sample.lines),
  ...notes.map((text) => note("", text)),
];

/** @type {(job: JobPage) => unknown} */
function askToPreview(job) {
  const result = h("div", { id: "preview", "aria-live": "polite" });
  return ask({
    title: `Preview ${job.name}`,
    label: "Try one chunk",
    content: [...requestFields(job), result],
    submit: async (values) => {
      result.replaceChildren();
      result.append(h("div", {}, ...previewed(await post(`${jobPath(job.name)}/preview`, requestOf(job, values)))));
      return null;
    },
  });
}

/** @type {(job: JobPage) => unknown} */
function askToBackfill(job) {
  const path = `${jobPath(job.name)}/backfill`;
  return ask({
    title: `Backfill ${job.name}`,
    label: "List the times",
    content: [
      field("from", `From, in ${job.timezone}`, { required: true, placeholder: "2027-01-01" }),
      field("to", "To, included", { required: true, placeholder: "2027-01-31" }),
    ],
    submit: async ({ from, to }) => {
      /** @type {{ scheduled_at: string, queued: boolean, result: string }[]} */
      const times = await post(path, { from, to, dry_run: true });
      const listed = table(
        ["Time", "Result"],
        times.map((time) => [time.scheduled_at, time.result]),
      );
      return ask({
        title: `Queue ${plural(times.filter((time) => time.queued).length, "run")}?`,
        label: "Queue",
        content: [h("div", { class: "window" }, listed), reasonField()],
        submit: ({ reason }) => give(path, { from, to, reason: reason || null }),
      });
    },
  });
}

/** @type {(job: JobPage) => HTMLElement} */
function head(job) {
  const buttons = [
    button("start", "Run", !job.retired, () => askToRun(job)),
    button("preview", "Preview", true, () => askToPreview(job)),
    button("backfill", "Backfill", job.triggers.length > 0, () => askToBackfill(job)),
    ...scheduleButtons(job),
  ];
  return h(
    "section",
    { id: "job", class: "card" },
    h("div", { id: "job-title", class: "title" }, h("h2", {}, job.name), badge(job.retired ? "retired" : job.state)),
    hasRole("operator") && h("div", { class: "buttons controls" }, ...buttons, reasonField()),
    job.description && h("p", {}, job.description),
    figures("job-figures", [
      ["Table", job.table],
      ["Schedule", scheduleOf(job)],
      ["Pool", job.pool],
      ["Owner", job.owner],
    ]),
    job.error && note("bad", job.error),
    ...job.unfinished.map((run) =>
      note("warn", ...linked(`Only a retry of run ${run} does the rows left in its window.`)),
    ),
  );
}

/** @type {PageLoader} */
export async function load({ job: name, after }) {
  /** @type {[JobPage, Run[], AuditLine[]]} */
  const [job, runs, audit] = await Promise.all([
    get(jobPath(name)),
    get("runs", { job: name, after, limit: PAGE + 1 }),
    get("audit", { job: name, limit: 10 }),
  ]);
  /** @type {Run[]} */
  const timers = job.timers > 0 ? await get(`${jobPath(name)}/timers`, { limit: MOST_TIMERS }) : [];
  const worked = runs.slice(0, PAGE).filter((run) => run.seconds !== null);
  const charts = () => [
    chart("Duration", worked, (run) => run.seconds ?? 0, duration),
    chart("Rows", worked, (run) => run.rows, count),
  ];
  const timerRows = timers.map((run) => [
    link({ run: run.id }, run.timer ?? `run ${run.id}`),
    moment(run.scheduled_at),
  ]);
  return [
    head(job),
    job.next_times.length > 0 &&
      card(
        "next",
        "Next times",
        table(
          ["Time", "Due"],
          job.next_times.map((time) => [time, moment(time)]),
        ),
      ),
    timers.length > 0 &&
      card(
        "timers",
        `The next of ${plural(job.timers, "timer")}`,
        table(
          ["Timer", "Due"],
          timerRows,
          timers.map(({ id }) => id),
        ),
      ),
    card(
      "runs",
      "History",
      worked.length > 0 && h("div", { class: "charts" }, ...charts()),
      runsTable(runs, "It has no run yet."),
      olderPager(runs),
    ),
    card("definition", "Definition", h("pre", {}, job.definition)),
    card("audit", "Last changes", auditTable(audit), h("p", {}, link({ view: "audit", job: name }, "All changes"))),
  ];
}
