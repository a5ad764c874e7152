// A run's ranges, drawn in order.

import { $, h } from "./dom.js";
import { count } from "./words.js";

const MAP_HEIGHT = 180;
const LARGEST_CELL = 22;
// In the order of painting, so that what matters most ends on top.
const RANGE_STATES = ["pending", "done", "parked", "sent", "running", "failed"];

/** @type {Stretch[]} */
let shown = [];
let grid = { cell: 1, columns: 0 };

/** @type {(state?: string) => number} */
const tally = (state) =>
  shown.reduce((sum, stretch) => sum + (!state || stretch.state === state ? stretch.count : 0), 0);

export function drawMap() {
  const canvas = $("map");
  if (!(canvas instanceof HTMLCanvasElement)) return;
  canvas.onmousemove = point;
  const total = tally();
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
    for (const stretch of shown) {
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
  const stretch = shown.find(({ count }) => {
    end += count;
    return end > range;
  });
  $("map").title = stretch && column < grid.columns ? `range ${range}: ${stretch.state}` : "";
}

/** @type {(stretches: Stretch[]) => Child[]} */
export function mapOf(stretches) {
  shown = stretches;
  const entries = RANGE_STATES.filter((state) => tally(state));
  return [
    h("canvas", { id: "map", role: "img", "aria-label": "The run's ranges, in order", "aria-describedby": "legend" }),
    h("ul", { id: "legend" }, ...entries.map((state) => h("li", { class: state }, `${count(tally(state))} ${state}`))),
  ];
}
