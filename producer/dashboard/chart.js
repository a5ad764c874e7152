// A bar for each run, the oldest first.

import { h, quiet, shape } from "./dom.js";

const [STEP, HEIGHT, LEAST_BARS] = [10, 60, 30];

/** @type {(title: string, runs: Run[], measure: (run: Run) => number, worded: (value: number) => string) => HTMLElement} */
export function chart(title, runs, measure, worded) {
  const most = Math.max(...runs.map(measure));
  const bars = runs.toReversed().map((run, at) => {
    const height = Math.max((HEIGHT * measure(run)) / (most || 1), 1);
    const words = shape("title", {}, `run ${run.id}, ${run.state}: ${worded(measure(run))}`);
    return shape(
      "rect",
      { class: `state ${run.state}`, x: at * STEP, y: HEIGHT - height, width: STEP - 2, height },
      words,
    );
  });
  const viewBox = `0 0 ${Math.max(runs.length, LEAST_BARS) * STEP} ${HEIGHT}`;
  const frame = { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": `${title} of each run below` };
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", {}, `${title} `, quiet(`up to ${worded(most)}`)),
    shape("svg", frame, ...bars),
  );
}
