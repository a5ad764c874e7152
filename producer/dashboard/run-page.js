// A run: how far it has come, what went wrong, its flow, parts, log and audit lines.

import { find, get, hasRole, Refusal } from "./api.js";
import { ask, button, commandButton, give, reasonField } from "./commands.js";
import { badge, card, figures, h, link, linked, moment, note, quiet, table, tick } from "./dom.js";
import { graph } from "./graph.js";
import { auditTable, PAGE, pager } from "./listings.js";
import { mapOf } from "./map.js";
import { count, duration, plural } from "./words.js";

const LOG_PAGE = 200;

/** @type {(state: string) => boolean} */
const isMoving = (state) => ["queued", "running", "stopping"].includes(state);

/**
 * What has been read of the run in view. Its log only grows, and its map changes only with it.
 * @type {{ id: string, log: LogLine[], run: string, stretches: Stretch[] }}
 */
let known = { id: "", log: [], run: "", stretches: [] };

/** @type {(path: string, title: string) => unknown} */
const askToCancel = (path, title) =>
  ask({
    title: `Cancel ${title}?`,
    label: "Cancel it",
    content: [quiet("What it has committed stays. Retry does the rest."), reasonField()],
    submit: ({ reason }) => give(`${path}/cancel`, { reason: reason || null }),
  });

/** @type {(run: Run) => Promise<void>} */
async function askToUndo(run) {
  const words = `It takes back ${plural(run.undo?.rows ?? 0, "row")}, and names those that have been written since.`;
  /** @type {Run | null} */
  const undo = await ask({
    title: `Undo run ${run.id}?`,
    label: "Undo",
    content: [quiet(words), tick("force", "Overwrite what has been written since"), reasonField()],
    submit: ({ force, reason }) => give(`runs/${run.id}/undo`, { force: !!force, reason: reason || null }),
  });
  if (undo) location.hash = `run=${undo.id}`;
}

/** @type {(path: string, title: string, state: string, isSealed: boolean) => Child[]} */
const controls = (path, title, state, isSealed) => [
  commandButton("pause", "Pause", ["queued", "running"].includes(state), `${path}/pause`),
  commandButton("resume", "Resume", state === "paused", `${path}/resume`),
  button("cancel", "Cancel", isMoving(state) || state === "paused", () => askToCancel(path, title)),
  commandButton("retry", "Retry", ["partial", "failed", "cancelled"].includes(state) && !isSealed, `${path}/retry`),
];

/** @type {(run: Run) => [string, Child][]} */
function terms(run) {
  const { total, done, failed } = run.ranges;
  const seconds = run.seconds ?? 0;
  // A fleet is cut as it goes, so its ranges do not tell what is left.
  const isSteady = run.state === "running" && !run.fleet && !run.waiting_on && run.progress > 0;
  const isFired = ["trigger", "timer"].includes(run.started_by);
  const late =
    run.started_at &&
    isFired &&
    duration(Math.max(Date.parse(run.started_at) - Date.parse(run.scheduled_at), 0) / 1000);
  return [
    run.fleet
      ? ["Parts done", `${count(run.parts.done)} / ${count(run.parts.total)}`]
      : ["Ranges done", `${count(done)} / ${count(total)}`],
    ["Rows", count(run.rows)],
    ["Rows a second", seconds > 0 && count(run.rows / seconds)],
    ["Time at work", run.seconds !== null && duration(seconds)],
    ["Time left", isSteady && duration((seconds * (1 - run.progress)) / run.progress)],
    ["Failed ranges", count(failed)],
    // The store learns of them from the ledger when the run comes to rest.
    ["Skipped keys", !isMoving(run.state) && count(run.skipped_count)],
    ["Started by", run.timer ? `timer ${run.timer}` : run.started_by],
    ["Scheduled", moment(run.scheduled_at)],
    ["Started", run.started_at && moment(run.started_at)],
    ["Late by", late],
  ];
}

/** @type {(run: Run) => Child[]} */
function notes(run) {
  const params = Object.entries(run.params).filter(([name]) => !run.unused_params.includes(name));
  const tables = Object.entries(run.tables ?? {});
  return [
    run.waiting_on && note("warn", h("strong", {}, "Waiting on: "), ...linked(run.waiting_on)),
    run.error && note("bad", ...linked(run.error)),
    ...run.passed_over.map(({ node, error }) => note("warn", h("strong", {}, `Passed over: ${node}: `), error)),
    run.undone && note("warn", ...linked(`Undone by run ${run.undone.by}: ${run.undone.state}.`)),
    run.undoes !== null && note("", ...linked(`This is the undo of run ${run.undoes}.`)),
    run.undo?.until &&
      note("", `Its undo record has ${plural(run.undo.rows, "row")}, and is kept until ${run.undo.until}.`),
    run.restores && note("", "This run restores archived rows."),
    params.length > 0 && note("", `Parameters: ${params.map(([name, value]) => `${name} = ${value}`).join(", ")}`),
    tables.length > 1 && note("", `By table: ${tables.map(([name, rows]) => `${name} ${count(rows)}`).join(", ")}.`),
  ];
}

/** @type {(run: Run) => HTMLElement} */
function head(run) {
  // The controls of a root's run are its whole flow's.
  const [state, title] = run.flow_state ? [run.flow_state, `flow ${run.id}`] : [run.state, `run ${run.id}`];
  const canUndo = !!run.undo && !isMoving(run.state) && run.undone?.state !== "succeeded";
  const buttons = [
    ...controls(`runs/${run.id}`, title, state, run.sealed),
    button("undo", "Undo", canUndo, () => askToUndo(run)),
  ];
  return h(
    "section",
    { id: "run", class: "card" },
    h(
      "div",
      { id: "run-title", class: "title" },
      h("h2", {}, link({ job: run.job }, run.job), `, run ${run.id}`),
      badge(run.state),
    ),
    hasRole("operator") && h("div", { class: "buttons controls" }, ...buttons, reasonField()),
    figures("run-figures", terms(run)),
    ...mapOf(known.stretches),
    h("div", { id: "run-problems" }, ...notes(run)),
  );
}

/** @type {(flow: Flow) => HTMLElement} */
const flowCard = (flow) =>
  h(
    "section",
    { id: "flow", class: "card" },
    h("div", { id: "flow-title", class: "title" }, h("h2", {}, `Flow ${flow.id} of ${flow.job}`), badge(flow.state)),
    h("div", { class: "buttons controls" }, ...controls(`flows/${flow.id}`, `flow ${flow.id}`, flow.state, false)),
    h("div", { class: "scrolls" }, graph(flow)),
  );

/** @type {(run: Run) => Child} */
function sourcesCard({ sources }) {
  const rows = sources.map(({ source, parts, rows, waiting_on, error }) => [
    source,
    `${count(parts.done)} / ${count(parts.total)}`,
    count(parts.failed),
    count(rows),
    error ?? waiting_on,
  ]);
  return rows.length > 0 && card("sources", "Sources", table(["Source", "Parts done", "Failed", "Rows", "Note"], rows));
}

/**
 * A page of one of the run's listings, which `items` has one more than, unless it is the last.
 * @type {(name: string, title: string, headings: string[], offset: number, rows: Child[][]) => Child}
 */
const listing = (name, title, headings, offset, rows) =>
  (rows.length > 0 || offset > 0) &&
  card(name, title, table(headings, rows.slice(0, PAGE)), pager(name, offset, rows.length > PAGE));

/** @type {(offset: string | undefined) => Child} */
function logCard(offset) {
  const from = Number(offset ?? Math.max(known.log.length - LOG_PAGE, 0));
  const rows = known.log
    .slice(from, from + LOG_PAGE)
    .map((line) => [line.at, line.node, String(line.range ?? ""), h("code", {}, line.text)]);
  const lines = table(["Time", "Node", "Range", "Text"], rows);
  return rows.length > 0 && card("log", "Log", lines, pager("log", from, from + LOG_PAGE < known.log.length, LOG_PAGE));
}

/** @type {(path: string, run: Run) => Promise<void>} */
async function catchUp(path, run) {
  const mine = known;
  const kept = mine.log.filter((line) => !line.dropped);
  mine.log = [...kept, ...(await get(`${path}/logs`, { after: kept.at(-1)?.id }))];
  if (isMoving(run.state) || JSON.stringify(run) !== mine.run) mine.stretches = await get(`${path}/ranges`);
  mine.run = JSON.stringify(run);
}

/** @type {PageLoader} */
export async function load(choice) {
  if (!/^\d{1,18}$/.test(choice.run))
    throw Object.assign(new Refusal(`“${choice.run}” is no run's number.`), { status: 400 });
  if (known.id !== choice.run) known = { id: choice.run, log: [], run: "", stretches: [] };
  const path = `runs/${choice.run}`;
  /** @type {(name: string) => number} */
  const offset = (name) => Number(choice[name] ?? 0);
  /** @type {(name: string) => Promise<any[]>} */
  const page = (name) => get(`${path}/${name}`, { offset: offset(name), limit: PAGE + 1 });
  /** @type {Run} */
  const run = await get(path);
  /** @type {[Flow | null, Part[], Run["skipped"], RunEvent[], AuditLine[], unknown]} */
  const [flow, parts, skipped, events, audit] = await Promise.all([
    run.flow === null ? null : find(`flows/${run.flow}`),
    run.fleet ? page("parts") : [],
    run.skipped_count > 0 ? page("skipped") : [],
    page("events"),
    get("audit", { run: run.id, limit: PAGE }),
    catchUp(path, run),
  ]);
  const failures = run.failures
    .slice(offset("failures"))
    .map(({ range, keys, error }) => [range < 0 ? "step" : String(range), keys, error]);
  const keys = skipped.map(({ key, source, table, error }) => [
    [key].flat().join(", ") + (table ? ` of ${source}/${table}` : ""),
    error,
  ]);
  const partRows = parts.map((part) => [
    `${part.source}/${part.table}`,
    badge(part.state),
    count(part.rows),
    part.error,
  ]);
  const trace = events.map((one) => [one.at, one.event, String(one.range ?? ""), one.node ?? one.actor, one.detail]);
  return [
    head(run),
    flow && flowCard(flow),
    listing("failures", "Failed ranges", ["Range", "Keys", "Error"], offset("failures"), failures),
    listing("skipped", "Skipped keys", ["Key", "Error"], offset("skipped"), keys),
    sourcesCard(run),
    listing("parts", "Parts", ["Part", "State", "Rows", "Error"], offset("parts"), partRows),
    audit.length > 0 && card("audit", "Changes by people", auditTable(audit)),
    logCard(choice.log),
    listing("events", "Events", ["Time", "Event", "Range", "By", "Detail"], offset("events"), trace),
  ];
}
