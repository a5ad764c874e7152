// The dashboard: polls the API and shows its answers. Whatever the API says goes into text nodes, never markup.

const POLL_MS = 1000;
const RATE_WINDOW_MS = 30_000;
const MAX_JOBS = 100;
const MAX_RUNS = 15;
const MAX_ERRORS = 50;
const MAX_PARTS = 50;
const MAP_HEIGHT = 180;
const LARGEST_CELL = 22;
// In the order of painting, so that what matters most ends on top.
const RANGE_STATES = ["pending", "done", "parked", "sent", "running", "failed"];
/** @type {Record<string, string[]>} */
const CONTROLS = {
  queued: ["pause", "cancel"],
  running: ["pause", "cancel"],
  stopping: ["cancel"],
  paused: ["resume", "cancel"],
  partial: ["retry"],
  failed: ["retry"],
  cancelled: ["retry"],
};

/** @type {<Id extends string>(id: Id) => Elements[Id]} */
const $ = (id) => /** @type {Elements[typeof id]} */ (document.getElementById(id));
const choices = () => new URLSearchParams(location.hash.slice(1));
/** @type {(name: string) => string | null} */
const chosen = (name) => choices().get(name);
/** @type {() => Record<string, string>} */
const chosenJob = () => Object.fromEntries([...choices()].filter(([name, value]) => name === "job" && value));
/** @type {(run: Run) => boolean} */
const isMoving = (run) => ["queued", "running", "stopping"].includes(run.state);
/** @type {(name: string) => string} */
const jobPath = (name) => `jobs/${encodeURIComponent(name)}`;
/** @type {(stretches: Stretch[], state?: string) => number} */
const tally = (stretches, state) =>
  stretches.reduce((sum, stretch) => sum + (!state || stretch.state === state ? stretch.count : 0), 0);

/** @type {Shown} */
let shown = { jobs: [], runs: [], nodes: [], run: null, stretches: [], parts: [] };
/** @type {{ at: number, rows: number, ranges: number }[]} */
let samples = [];
let grid = { cell: 1, columns: 0 };
/** @type {number | undefined} */
let timer;
let round = 0;
// The paths of the commands that have not been answered yet.
/** @type {Set<string>} */
const underWay = new Set();

// The API

class Refusal extends Error {
  status = 0;
  doubt = false;
}

/** @type {(path: string, options?: RequestInit) => Promise<any>} */
async function api(path, options = {}) {
  const token = sessionStorage.getItem("token");
  // A header holds bytes, and the producer compares them with the token's UTF-8.
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`);
  const response = await fetch(`api/v1/${path}`, { headers, signal: AbortSignal.timeout(45_000), ...options });
  if (response.ok) return response.json();
  const { error, help, doubt } = await response.json().catch(() => ({ error: `HTTP status ${response.status}` }));
  throw Object.assign(new Refusal(help ? `${error}\n${help}` : error), { status: response.status, doubt });
}

/** @type {() => Promise<Shown>} */
async function load() {
  const query = new URLSearchParams({ limit: String(MAX_RUNS), ...chosenJob() });
  /** @type {[Job[], Run[], Member[]]} */
  const [jobs, runs, nodes] = await Promise.all([api("jobs"), api(`runs?${query}`), api("nodes")]);
  const id = chosen("run") ?? (runs.find((run) => run.state === "running") ?? runs[0])?.id;
  if (id === undefined) return { jobs, runs, nodes, run: null, stretches: [], parts: [] };
  try {
    const path = `runs/${encodeURIComponent(id)}`;
    const run = runs.find((run) => String(run.id) === String(id)) ?? (await api(path));
    const unchanged = !isMoving(run) && JSON.stringify(run) === JSON.stringify(shown.run);
    const stretches = unchanged ? shown.stretches : await api(`${path}/ranges`);
    const parts = unchanged ? shown.parts : run.sources.length ? await api(`${path}/parts?limit=${MAX_PARTS}`) : [];
    if (isMoving(run)) {
      // The map is the later answer, and the figures must agree with it.
      const [done, failed] = ["done", "failed"].map((state) => tally(stretches, state));
      run.ranges = { total: tally(stretches), done, failed };
    }
    const flow = run.flow === null ? undefined : await api(`flows/${run.flow}`);
    return { jobs, runs, nodes, run, stretches, parts, flow };
  } catch (error) {
    if (!(error instanceof Refusal && [400, 404].includes(error.status))) throw error;
    return { jobs, runs, nodes, run: null, stretches: [], parts: [], missing: error.message };
  }
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++round, performance.now()];
  const loaded = await load().catch((error) => error);
  if (mine !== round) return;
  if (loaded.status === 401) return askForToken();
  // A slow store is asked less often, and a hidden tab does not ask.
  timer = setTimeout(() => document.hidden || refresh(), Math.max(POLL_MS, 2 * (performance.now() - began)));
  if (loaded instanceof Error) return say("trouble", `Not up to date, and trying again: ${loaded.message}`);
  say("trouble", loaded.missing);
  sample(loaded.run);
  shown = loaded;
  reveal(true);
  render();
}

/** @type {(path: string, note: string, body?: object) => Promise<Run | null>} */
async function command(path, note, body) {
  underWay.add(path);
  say(note, null);
  render();
  try {
    return await api(path, { method: "POST", body: body && JSON.stringify(body) });
  } catch (error) {
    if (error instanceof Refusal && error.doubt && confirm(`${error.message}\n\nGo on?`)) {
      return await command(path, note, { ...body, yes: true });
    }
    say(note, /** @type {Error} */ (error).message);
    return null;
  } finally {
    await refresh();
    underWay.delete(path);
    render();
  }
}

/** @type {(admitted: boolean) => void} */
function reveal(admitted) {
  $("cards").hidden = !admitted;
  $("sign-in").hidden = admitted;
  $("sign-out").hidden = !admitted || !sessionStorage.getItem("token");
}

function askForToken() {
  $("token-refused").hidden = !sessionStorage.getItem("token");
  sessionStorage.removeItem("token");
  say("trouble", null);
  reveal(false);
  $("token").focus();
}

// Rate and time left

/**
 * With the done part of those that are at work.
 * @type {(run: Run) => number}
 */
const rangesDone = (run) => run.progress * run.ranges.total;

/** @type {(run: Run | null) => void} */
function sample(run) {
  if (run?.state !== "running" || run.id !== shown.run?.id) samples = [];
  if (run?.state !== "running") return;
  const at = performance.now();
  samples.push({ at, rows: run.rows, ranges: rangesDone(run) });
  while (samples.length > 2 && at - samples[1].at > RATE_WINDOW_MS) samples.shift();
}

/** @type {(run: Run) => number} */
function elapsed(run) {
  const end = run.finished_at ? Date.parse(run.finished_at) : Date.now();
  return Math.max(end - Date.parse(run.started_at ?? run.scheduled_at), 1) / 1000;
}

/**
 * Rows and ranges a second: lately, once the page has watched for long enough, and else since the start.
 * @type {(run: Run) => { rows: number, ranges: number }}
 */
function pace(run) {
  const mean = { rows: run.rows / elapsed(run), ranges: rangesDone(run) / elapsed(run) };
  const [first, last] = [samples[0], samples[samples.length - 1]];
  const seconds = first ? (last.at - first.at) / 1000 : 0;
  if (seconds < 5) return mean;
  // Ranges may each take longer than the window.
  return { rows: (last.rows - first.rows) / seconds, ranges: (last.ranges - first.ranges) / seconds || mean.ranges };
}

// Words

/** @type {(number: number) => string} */
const count = (number) => Math.round(number).toLocaleString("en");
/** @type {(number: number, noun: string) => string} */
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(seconds: number) => string} */
function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86_400)}d ${Math.floor(whole / 3600) % 24}h`;
}

// Elements

/** @type {(children: Child[]) => Node[]} */
const nodesOf = (children) =>
  children.flatMap((child) => (!child ? [] : child instanceof Node ? child : new Text(child)));

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => HTMLElement} */
function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Replaces only what differs, so that a refresh loses no focus, selection or click.
 * @type {(parent: ChildNode, ...children: Child[]) => void}
 */
function patch(parent, ...children) {
  const wanted = nodesOf(children);
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.appendChild(fresh);
    else if (!old.cloneNode().isEqualNode(fresh.cloneNode())) old.replaceWith(fresh);
    else if (!old.isEqualNode(fresh)) patch(old, ...fresh.childNodes);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @type {(id: string, text?: string | null) => void} */
function say(id, text) {
  $(id).hidden = !text;
  if ($(id).textContent !== text) $(id).textContent = text ?? "";
}

/** @type {(text: string) => HTMLElement} */
const quiet = (text) => h("span", { class: "quiet" }, text);
/** @type {(state: string) => HTMLElement} */
const badge = (state) => h("span", { class: `state ${state}` }, state);
/** @type {(name: string) => HTMLElement} */
const named = (name) => h("span", { class: "name", title: name }, name);
/** @type {(choice: Record<string, string>, ...children: Child[]) => HTMLElement} */
const link = (choice, ...children) => h("a", { href: `#${new URLSearchParams(choice)}` }, ...children);
/** @type {(whole: number, max: number, value?: number) => HTMLElement} */
const bar = (whole, max, value = whole) =>
  h("span", {}, `${count(whole)} / ${count(max)}`, h("progress", { value, max: Math.max(max, 1) }));

/** @type {(time: string) => HTMLElement} */
function moment(time) {
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  const span = duration(Math.abs(ahead));
  return h("time", { datetime: time, title: time }, ahead > 0 ? `in ${span}` : `${span} ago`);
}

/** @type {(label: string, action: string, path: string, subject?: string | number) => HTMLElement} */
function button(label, action, path, subject = "") {
  const attributes = { "data-action": action, "data-path": path, "data-subject": subject };
  return h("button", { ...attributes, class: action === "cancel" && "danger", disabled: underWay.has(path) }, label);
}

/** @type {(headings: string[], rows: Child[][], attributes?: Attributes) => HTMLElement} */
function table(headings, rows, attributes = {}) {
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  const body = h("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return h("table", attributes, h("thead", {}, row("th", headings)), body);
}

/** @type {(all: unknown[], limit: number) => Child} */
const more = (all, limit) => all.length > limit && h("p", { class: "quiet" }, `and ${count(all.length - limit)} more`);

// The map

function drawMap() {
  const canvas = $("map");
  const total = tally(shown.stretches);
  canvas.hidden = total === 0;
  const scale = devicePixelRatio;
  const width = Math.floor(canvas.clientWidth * scale);
  const pen = canvas.getContext("2d");
  if (width === 0 || !pen) return;

  let cell = Math.min(Math.round(LARGEST_CELL * scale), width);
  while (cell > 1 && Math.ceil(total / Math.floor(width / cell)) * cell > MAP_HEIGHT * scale) cell--;
  const columns = Math.floor(width / cell);
  const gap = cell < 5 ? 0 : Math.ceil(cell / 12);
  grid = { cell, columns };
  canvas.width = width;
  canvas.height = Math.ceil(total / columns) * cell;

  for (const state of RANGE_STATES) {
    pen.fillStyle = getComputedStyle(canvas).getPropertyValue(`--${state}`);
    // One failed range among 100,000 must still be seen.
    const size = Math.max(cell - gap, state === "failed" || state === "running" ? Math.round(4 * scale) : 1);
    let end = 0;
    for (const stretch of shown.stretches) {
      end += stretch.count;
      if (stretch.state !== state) continue;
      // Cells with no gap between them are painted a row at a time.
      for (let at = end - stretch.count, length = 0; at < end; at += length) {
        length = gap ? 1 : Math.min(end - at, columns - (at % columns));
        pen.fillRect((at % columns) * cell, Math.floor(at / columns) * cell, (length - 1) * cell + size, size);
      }
    }
  }
}

/** @type {(event: MouseEvent) => void} */
function point({ offsetX, offsetY }) {
  const [column, row] = [offsetX, offsetY].map((offset) => Math.floor((offset * devicePixelRatio) / grid.cell));
  const range = row * grid.columns + column;
  let end = 0;
  const stretch = shown.stretches.find(({ count }) => {
    end += count;
    return end > range;
  });
  $("pointed").textContent = stretch && column < grid.columns ? `range ${range}: ${stretch.state}` : "";
}

// The graph of a flow

const BOX = { width: 168, height: 26, across: 44, down: 8 };

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => Element} */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...nodesOf(children));
  return element;
}

/**
 * A column for each depth. In each, a job stands near the middle of its needs, so that few lines cross.
 * @type {(flow: Flow) => Map<string, { x: number, y: number }>}
 */
function places(flow) {
  /** @type {Map<string, { x: number, y: number }>} */
  const at = new Map();
  /** @type {(needs: string[]) => number} */
  const middle = (needs) => needs.reduce((sum, need) => sum + (at.get(need)?.y ?? 0), 0) / (needs.length || 1);
  for (let depth = 0; at.size < flow.jobs.length; depth++) {
    const column = flow.jobs.filter((job) => job.depth === depth).sort((a, b) => middle(a.needs) - middle(b.needs));
    column.forEach(({ job }, row) => {
      at.set(job, { x: depth * (BOX.width + BOX.across), y: row * (BOX.height + BOX.down) });
    });
  }
  return at;
}

/** @type {(flow: Flow) => Element} */
function graph(flow) {
  const at = places(flow);
  /** @type {(job: string) => { x: number, y: number }} */
  const place = (job) => at.get(job) ?? { x: 0, y: 0 };
  const lines = flow.jobs.flatMap(({ job, needs }) =>
    needs.map((need) => {
      const [from, to] = [place(need), place(job)];
      const [x, y, endY] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
      return shape("path", {
        d: `M${x} ${y}C${x + BOX.across / 2} ${y} ${to.x - BOX.across / 2} ${endY} ${to.x} ${endY}`,
      });
    }),
  );
  const boxes = flow.jobs.map(({ job, run, state, needs }) => {
    const box = shape(
      "g",
      { class: `state ${state}`, transform: `translate(${place(job).x} ${place(job).y})` },
      shape("title", {}, `${job}: ${state}${needs.length ? `; needs ${needs.join(", ")}` : ""}`),
      shape("rect", { width: BOX.width, height: BOX.height, rx: 5 }),
      shape("text", { x: 7, y: 17 }, job.length > 14 ? `${job.slice(0, 6)}…${job.slice(-7)}` : job),
      shape("text", { x: BOX.width - 7, y: 17, class: "standing" }, state),
    );
    return run === null ? box : shape("a", { href: `#run=${run}` }, box);
  });
  const width = Math.max(...[...at.values()].map(({ x }) => x)) + BOX.width + 2;
  const height = Math.max(...[...at.values()].map(({ y }) => y)) + BOX.height + 2;
  const frame = { class: "graph", width, height, viewBox: `-1 -1 ${width} ${height}`, "aria-label": "The flow's jobs" };
  return shape("svg", frame, ...lines, ...boxes);
}

// The sections

/** @type {(shown: Shown) => void} */
function renderFlow({ flow }) {
  $("flow").hidden = !flow;
  if (!flow) return;
  /** @type {(verb: string) => HTMLElement} */
  const control = (verb) =>
    button(`${verb[0].toUpperCase()}${verb.slice(1)} flow`, verb, `flows/${flow.id}/${verb}`, flow.id);
  const buttons = h("div", { class: "buttons" }, ...(CONTROLS[flow.state] ?? []).map(control));
  patch($("flow-title"), h("h2", {}, `Flow ${flow.id} of ${flow.job}`), badge(flow.state), buttons);
  patch($("flow-graph"), graph(flow));
}

/** @type {(run: Run) => HTMLElement[]} */
function figures(run) {
  const { total, done, failed } = run.ranges;
  const running = run.state === "running";
  const rate = run.started_at && (running || run.finished_at) ? pace(run) : null;
  // A fleet is cut as it goes, so its ranges do not tell what is left.
  const known = running && !run.sources.length && !run.waiting_on && rate !== null && rate.ranges > 0;
  return [
    run.sources.length
      ? ["Parts done", `${count(run.parts.done)} / ${count(run.parts.total)}`]
      : ["Ranges done", `${count(done)} / ${count(total)}`],
    ["Rows", count(run.rows)],
    ["Rows a second", rate && count(rate.rows)],
    run.finished_at
      ? ["Took", run.started_at && duration(elapsed(run))]
      : ["Time left", known && duration(Math.max(total - rangesDone(run) - failed, 0) / rate.ranges)],
    ["Failed ranges", count(failed)],
    // The store learns of them from the ledger when the run comes to rest.
    ["Skipped keys", !isMoving(run) && count(run.skipped_count)],
    ["Started", run.started_at && moment(run.started_at)],
    ["Started by", run.timer ? `timer ${run.timer}` : run.started_by],
  ].map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value || "–")));
}

/** @type {<Entry extends { error: string }>(heading: string, all: Entry[], subject: (entry: Entry) => string) => Child} */
function errors(heading, all, subject) {
  if (all.length === 0) return null;
  const rows = all.slice(0, MAX_ERRORS).map((entry) => [h("code", {}, subject(entry)), h("code", {}, entry.error)]);
  const listed = table([heading, "Error"], rows, { class: "errors" });
  return h("div", {}, listed, more(all, MAX_ERRORS));
}

/** @type {(run: Run, parts: Part[]) => Child} */
function fleet(run, parts) {
  if (run.sources.length === 0) return null;
  const sources = run.sources.map(({ source, parts, rows, waiting_on, error }) => [
    source,
    `${count(parts.done)} / ${count(parts.total)}`,
    count(parts.failed),
    count(rows),
    error ?? waiting_on,
  ]);
  const listed = parts.map((part) => [`${part.source}/${part.table}`, badge(part.state), count(part.rows), part.error]);
  const left = run.parts.total - parts.length;
  return h(
    "div",
    { class: "fleet" },
    table(["Source", "Parts done", "Failed", "Rows", "Note"], sources),
    table(["Part", "State", "Rows", "Error"], listed),
    left > 0 && h("p", { class: "quiet" }, `and ${count(left)} more`),
  );
}

/** @type {(shown: Shown) => void} */
function renderRun({ run, stretches, parts }) {
  $("run").hidden = !run;
  if (!run) return;
  /** @type {(verb: string) => HTMLElement} */
  const control = (verb) => button(verb[0].toUpperCase() + verb.slice(1), verb, `runs/${run.id}/${verb}`, run.id);
  patch(
    $("run-title"),
    h("h2", {}, `${run.job}, run ${run.id}`),
    badge(run.state),
    h("div", { class: "buttons" }, ...((!run.undone && CONTROLS[run.state]) || []).map(control)),
  );
  patch($("run-figures"), ...figures(run));

  /** @type {(state: string) => HTMLElement} */
  const entry = (state) => {
    const item = h("li", {}, `${count(tally(stretches, state))} ${state}`);
    item.style.setProperty("--swatch", `var(--${state})`);
    return item;
  };
  patch($("legend"), ...RANGE_STATES.filter((state) => tally(stretches, state)).map(entry));
  drawMap();

  patch(
    $("run-problems"),
    run.undoes !== null && h("p", { class: "note" }, `This is the undo of run ${run.undoes}.`),
    run.restores && h("p", { class: "note" }, "This run restores archived rows."),
    Object.keys(run.tables ?? {}).length > 1 &&
      h(
        "p",
        { class: "note" },
        `By table: ${Object.entries(run.tables ?? {})
          .slice(0, 50)
          .map(([table, rows]) => `${table} ${rows.toLocaleString()}`)
          .join(", ")}.`,
      ),
    run.undone && h("p", { class: "note warn" }, `Undone by run ${run.undone.by}: ${run.undone.state}.`),
    run.waiting_on && h("p", { class: "note warn" }, h("strong", {}, "Waiting on: "), run.waiting_on),
    ...run.passed_over.map(({ node, error }) =>
      h("p", { class: "note warn" }, h("strong", {}, `Passed over: ${node}: `), error),
    ),
    run.error && h("p", { class: "note bad" }, run.error),
    fleet(run, parts),
    errors(
      "Failed range",
      run.failures.filter(({ range }) => range < 0 || !run.sources.length),
      ({ range }) => (range < 0 ? "step" : String(range)),
    ),
    errors(
      "Skipped key",
      run.skipped,
      ({ key, source, table }) => [key].flat().join(", ") + (table ? ` of ${source}/${table}` : ""),
    ),
  );
}

/** @type {(shown: Shown) => void} */
function renderJobs({ jobs }) {
  const wanted = $("filter").value.toLowerCase();
  const matching = jobs.filter((job) => job.name.toLowerCase().includes(wanted));
  /** @type {(job: Job) => Child[]} */
  const cells = ({ name, state, table, pool, timezone, triggers, needs, timers, next, last_run: last }) => {
    const [verb, label] = state === "paused" ? ["resume", "Resume schedule"] : ["pause", "Pause schedule"];
    const switches = state === "paused" || (state === "active" && triggers.length > 0);
    return [
      link({ job: name }, named(name)),
      table ? named(table) : quiet("–"),
      pool,
      triggers.length > 0
        ? h("span", {}, named(triggers.map(({ trigger }) => trigger).join("; ")), " ", quiet(timezone))
        : quiet(needs.length > 0 ? `after ${needs.join(", ")}` : timers > 0 ? plural(timers, "timer") : "on demand"),
      state !== "active" ? badge(state) : next ? moment(next) : quiet("–"),
      last ? link({ run: String(last.id) }, badge(last.state), " ", moment(last.scheduled_at)) : quiet("never"),
      h(
        "div",
        { class: "buttons" },
        switches && button(label, "switch", `${jobPath(name)}/${verb}`),
        button("Run", "start", `${jobPath(name)}/runs`, name),
      ),
    ];
  };
  const headings = ["Job", "Table", "Pool", "Schedule", "Next run", "Last run", ""];
  const none = quiet(jobs.length > 0 ? "No job has such a name." : "None yet. Add one to stride.toml, and apply it.");
  patch(
    $("jobs"),
    matching.length > 0 ? table(headings, matching.slice(0, MAX_JOBS).map(cells)) : none,
    more(matching, MAX_JOBS),
  );
}

/** @type {(shown: Shown) => void} */
function renderRuns({ runs }) {
  const job = chosen("job");
  patch($("runs-title"), h("h2", {}, job ? `Runs of ${job}` : "Runs"), job && link({}, "All jobs"));
  /** @type {(run: Run) => Child[]} */
  const cells = (run) => [
    link({ ...chosenJob(), run: String(run.id) }, `${run.id} `, named(run.job)),
    badge(run.state),
    moment(run.scheduled_at),
    bar(run.ranges.done, run.ranges.total, rangesDone(run)),
  ];
  const headings = ["Run", "State", "Scheduled", "Ranges"];
  patch($("runs"), runs.length > 0 ? table(headings, runs.map(cells)) : quiet("None yet."));
}

/** @type {(shown: Shown) => void} */
function renderNodes({ nodes }) {
  /** @type {(member: Member) => Child[]} */
  const cells = ({ node, role, leader, pool, ranges, threads }) => [
    named(node),
    badge(leader ? "leader" : role === "producer" ? "standby" : role),
    pool,
    role === "consumer" && bar(ranges, threads),
  ];
  const headings = ["Node", "Role", "Pool", "Ranges / threads"];
  patch($("nodes"), nodes.length > 0 ? table(headings, nodes.map(cells)) : quiet("None is running."));
  const consumers = nodes.filter((node) => node.role === "consumer").length;
  const leaderless = nodes.some((node) => node.leader) ? "" : ", no leader";
  say("cluster", `${plural(nodes.length - consumers, "producer")}, ${plural(consumers, "consumer")}${leaderless}`);
}

function render() {
  for (const section of [renderRun, renderFlow, renderJobs, renderRuns, renderNodes]) section(shown);
}

// What people do

/** @type {(form: HTMLFormElement, submit: () => unknown) => void} */
function onSubmit(form, submit) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const submitter = /** @type {HTMLButtonElement} */ (form.querySelector("button:not([type])"));
    submitter.disabled = true;
    await submit();
    submitter.disabled = false;
  };
}

/** @type {(path: string, job: string) => void} */
function askToStart(path, job) {
  const form = $("start").firstElementChild;
  form.reset();
  say("start-title", `Run ${job}`);
  say("start-refusal", null);
  onSubmit(form, async () => {
    const lines = $("params")
      .value.split("\n")
      .filter((line) => line.trim());
    const wrong = lines.find((line) => !line.includes("="));
    if (wrong) return say("start-refusal", `"${wrong}" is not name=value`);
    const params = Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2).map((part) => part.trim())));
    const run = await command(path, "start-refusal", { params, new: $("anew").checked });
    if (!run) return;
    $("start").close();
    location.hash = `run=${run.id}`;
  });
  $("start").showModal();
}

/** @type {(path: string, run: string) => void} */
function askToCancel(path, run) {
  say("cancel-title", `Cancel run ${run}?`);
  onSubmit($("cancel").firstElementChild, () => {
    $("cancel").close();
    command(path, "refusal");
  });
  $("cancel").showModal();
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const { action, path = "", subject = "" } = target.dataset;
  if (!action) return;
  // The page would otherwise move on to another run as soon as this one stops.
  if (target.closest("#run") && !chosen("run")) {
    location.hash = String(new URLSearchParams({ ...chosenJob(), run: subject }));
  }
  if (action === "close") target.closest("dialog")?.close();
  else if (action === "start") askToStart(path, subject);
  else if (action === "cancel") askToCancel(path, subject);
  else command(path, "refusal");
});

onSubmit($("sign-in"), () => {
  sessionStorage.setItem("token", $("token").value.trim());
  $("sign-in").reset();
  return refresh();
});
$("sign-out").onclick = () => {
  sessionStorage.removeItem("token");
  location.reload();
};
$("filter").oninput = () => renderJobs(shown);
$("map").onmousemove = point;
$("map").onmouseleave = () => $("pointed").replaceChildren();
/** The link that a producer prints holds the token, which must not stay in the address bar. */
function takeToken() {
  const token = choices().get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

addEventListener("hashchange", () => {
  takeToken();
  say("refusal", null);
  scrollTo(0, 0);
  refresh();
});
addEventListener("resize", drawMap);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);
document.addEventListener("visibilitychange", () => document.hidden || !$("sign-in").hidden || refresh());
takeToken();
refresh();
