// The API, and what it says of the token and the time.

const READ_MS = 10_000;
const COMMAND_MS = 600_000;
const ROLES = ["viewer", "operator", "admin"];

export class Refusal extends Error {
  status = 0;
  doubt = false;
}

/** @type {Me | null} */
export let me = null;
let clockAhead = 0;

/** The store's time, whatever the browser's clock says. */
export const now = () => Date.now() + clockAhead;
/** @type {(role: string) => boolean} */
export const hasRole = (role) => ROLES.indexOf(me?.role ?? "") >= ROLES.indexOf(role);
/** @type {(name: string) => string} */
export const jobPath = (name) => `jobs/${encodeURIComponent(name)}`;

/** @type {(path: string, options: RequestInit) => Promise<any>} */
async function send(path, options) {
  const token = sessionStorage.getItem("token");
  // A header holds bytes, and the producer compares them with the token's UTF-8.
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`);
  const response = await fetch(`api/v1/${path}`, { headers, ...options }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.ok) return response.json();
  const { error, help, doubt } = await response.json().catch(() => ({ error: `HTTP status ${response.status}` }));
  throw Object.assign(new Refusal(help ? `${error}\n${help}` : error), { status: response.status, doubt });
}

/** @type {(values: Values) => string} */
export const queryOf = (values) =>
  String(
    new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))),
  );

/** @type {(path: string, query?: Values) => Promise<any>} */
export const get = (path, query = {}) => send(`${path}?${queryOf(query)}`, { signal: AbortSignal.timeout(READ_MS) });

/** @type {(path: string, body: object) => Promise<any>} */
export const post = (path, body) =>
  send(path, { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(COMMAND_MS) });

/**
 * Null for what is gone, or is not this token's to see.
 * @type {(path: string) => Promise<any>}
 */
export const find = (path) =>
  get(path).catch((error) => ([403, 404].includes(error.status) ? null : Promise.reject(error)));

export async function identify() {
  me = /** @type {Me} */ (await get("me"));
  clockAhead = Date.parse(me.now) - Date.now();
}
