// The producers and consumers that are up.

import { get } from "./api.js";
import { badge, bar, card, moment, quiet, table } from "./dom.js";

/** @type {(member: Member) => Child[]} */
const cells = ({ node, role, leader, pool, ranges, threads, version, started_at, failing }) => [
  node,
  badge(leader ? "leader" : role === "producer" ? "standby" : role),
  pool,
  role === "consumer" && bar(ranges, threads),
  version,
  moment(started_at),
  Object.entries(failing)
    .map(([job, error]) => `${job}: ${error}`)
    .join("; "),
];

/** @type {PageLoader} */
export async function load() {
  /** @type {Member[]} */
  const nodes = await get("nodes");
  const headings = ["Node", "Role", "Pool", "Ranges / threads", "Version", "Started", "Failing at"];
  return [card("nodes", "Nodes", nodes.length ? table(headings, nodes.map(cells)) : quiet("None is running."))];
}
