// The graph of a flow.

import { shape } from "./dom.js";

const BOX = { width: 168, height: 26, across: 44, down: 8 };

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
export function graph(flow) {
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
