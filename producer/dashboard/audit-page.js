// Who has changed what.

import { get } from "./api.js";
import { card, field } from "./dom.js";
import { auditTable, filters, olderPager, PAGE, periodFields } from "./listings.js";

/** @type {PageLoader} */
export async function load({ job = "", run = "", actor = "", from = "", to = "", after }) {
  /** @type {AuditLine[]} */
  const lines = await get("audit", { job, run, actor, from, to, after, limit: PAGE + 1 });
  const fields = [
    field("job", "Job", { value: job }),
    field("run", "Run", { value: run }),
    field("actor", "Who", { value: actor }),
  ];
  return [
    card("audit", "Audit trail", filters(...fields, ...periodFields(from, to)), auditTable(lines), olderPager(lines)),
  ];
}
