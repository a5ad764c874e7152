// The console: signs in, picks the page that the URL names, and keeps it up to date.

import { get, identify, me, Refusal } from "./api.js";
import { load as auditPage } from "./audit-page.js";
import { $, chosen, link, note, patch, say, valuesOf } from "./dom.js";
import { load as jobPage } from "./job-page.js";
import { load as jobsPage } from "./jobs-page.js";
import { drawMap } from "./map.js";
import { load as nodesPage } from "./nodes-page.js";
import { load as runPage } from "./run-page.js";
import { load as runsPage } from "./runs-page.js";
import { forPage, plural } from "./words.js";

const POLL_MS = 1000;
const OVERDUE_MS = 3000;
/** @type {Map<string, PageLoader>} */
const VIEWS = new Map(Object.entries({ runs: runsPage, audit: auditPage, nodes: nodesPage }));

/** @type {number | undefined} */
let timer;
let round = 0;
let shownPage = "";

/** @type {(choice: Record<string, string>) => [string, PageLoader]} */
function pageOf({ view, run, job }) {
  const named = VIEWS.get(view);
  if (named) return [view, named];
  if (run !== undefined) return [`run ${run}`, runPage];
  return job ? [`job ${job}`, jobPage] : ["jobs", jobsPage];
}

/** @type {(nodes: Member[]) => string} */
function cluster(nodes) {
  const consumers = nodes.filter((node) => node.role === "consumer").length;
  const leaderless = nodes.some((node) => node.leader) ? "" : ", no leader";
  return `${plural(nodes.length - consumers, "producer")}, ${plural(consumers, "consumer")}${leaderless}`;
}

/** @type {(error: unknown) => Child[]} */
function nothingThere(error) {
  if (!(error instanceof Refusal && [400, 404].includes(error.status))) throw error;
  return [note("bad missing", forPage(error.message.replace(/\n`stride .*/, ""))), link({}, "All jobs")];
}

/** @type {(isAdmitted: boolean) => void} */
function reveal(isAdmitted) {
  for (const id of ["page", "menu", "sign-out"]) $(id).hidden = !isAdmitted;
  $("sign-in").hidden = isAdmitted;
  say("me", isAdmitted && me ? `${me.name}, ${me.role}` : null);
}

function askForToken() {
  $("token-refused").hidden = !sessionStorage.getItem("token");
  sessionStorage.removeItem("token");
  $("page").replaceChildren();
  say("trouble", null);
  reveal(false);
  $("token").focus();
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began, [name, load]] = [++round, performance.now(), pageOf(chosen())];
  const overdue = setTimeout(() => say("trouble", "Not up to date: the server is slow to answer."), OVERDUE_MS);
  const loaded = await identify()
    .then(() => Promise.all([get("nodes"), load(chosen()).catch(nothingThere)]))
    .catch((error) => error);
  clearTimeout(overdue);
  if (mine !== round) return;
  if (loaded.status === 401) return askForToken();
  // A slow store is asked less often, and a hidden tab does not ask.
  const rest =
    loaded instanceof Error ? POLL_MS : Math.min(Math.max(POLL_MS, 2 * (performance.now() - began)), OVERDUE_MS);
  timer = setTimeout(() => document.hidden || refresh(), rest);
  if (loaded instanceof Error) return say("trouble", `Not up to date, and trying again: ${loaded.message}`);
  say("trouble", null);
  say("cluster", cluster(loaded[0]));
  reveal(true);
  if (name !== shownPage) {
    $("page").replaceChildren();
    $("page").focus({ preventScroll: true });
    scrollTo(0, 0);
    [shownPage, document.title] = [name, `Stride: ${name}`];
  }
  patch($("page"), ...loaded[1]);
  drawMap();
}

/** The link that a producer prints holds the token, which must not stay in the address bar. */
function takeToken() {
  const { token } = chosen();
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", valuesOf(event.target).token.trim());
  /** @type {HTMLFormElement} */ (event.target).reset();
  refresh();
};
$("sign-out").onclick = () => {
  sessionStorage.removeItem("token");
  location.reload();
};
addEventListener("hashchange", () => {
  takeToken();
  $("refusal").hidden = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  refresh();
});
addEventListener("stale", refresh);
addEventListener("resize", drawMap);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);
document.addEventListener("visibilitychange", () => document.hidden || !$("sign-in").hidden || refresh());
takeToken();
refresh();
