// What the console reads of the API's answers, and the types that its files share.

interface Run {
  id: number;
  job: string;
  state: string;
  flow: number | null;
  started_by: string;
  timer: string | null;
  scheduled_at: string;
  started_at: string | null;
  finished_at: string | null;
  ranges: { total: number; done: number; failed: number };
  parts: Run["ranges"];
  sources: { source: string; parts: Run["parts"]; rows: number; waiting_on: string | null; error: string | null }[];
  rows: number;
  skipped: { key: string | string[]; error: string; source?: string; table?: string }[];
  skipped_count: number;
  failures: { range: number; keys: string | null; error: string }[];
  flow_state: string | null;
  params: Record<string, unknown>;
  unused_params: string[];
  seconds: number | null;
  fleet: boolean;
  sealed: boolean;
  undo: { rows: number; until: string | null } | null;
  progress: number;
  undone: { by: number; state: string } | null;
  undoes: number | null;
  restores: boolean;
  tables: Record<string, number> | null;
  waiting_on: string | null;
  passed_over: { node: string; error: string }[];
  error: string | null;
}

interface Job {
  name: string;
  state: string;
  table: string | null;
  pool: string;
  timezone: string;
  triggers: { trigger: string }[];
  needs: string[];
  timers: number;
  leads_flow: boolean;
  unfinished: number[];
  error: string | null;
  description: string | null;
  owner: string | null;
  next: string | null;
  last_run: Pick<Run, "id" | "state" | "scheduled_at"> | null;
}

interface Flow {
  id: number;
  job: string;
  state: string;
  jobs: { job: string; run: number | null; state: string; needs: string[]; depth: number }[];
}

interface Member {
  node: string;
  role: string;
  leader: boolean;
  pool: string | null;
  ranges: number;
  threads: number;
  version: string;
  started_at: string;
  failing: Record<string, string>;
}

interface Stretch {
  state: string;
  count: number;
}

interface Part {
  source: string;
  table: string;
  state: string;
  rows: number;
  error: string | null;
}

interface JobPage extends Job {
  definition: string;
  params: Record<string, string | null>;
  next_times: string[];
  retired: boolean;
}

interface Me {
  name: string;
  role: string;
  now: string;
}

interface AuditLine {
  id: number;
  at: string;
  actor: string;
  action: string;
  job: string | null;
  run: number | null;
  reason: string | null;
  refused: string | null;
  params: Record<string, unknown>;
  detail: Record<string, unknown>;
}

interface LogLine {
  id: number;
  at: string;
  node: string | null;
  range: number | null;
  text: string;
  dropped?: number;
}

interface RunEvent extends Pick<LogLine, "at" | "node" | "range"> {
  event: string;
  actor: string | null;
  detail: string | null;
}

interface Preview {
  tried: boolean;
  rows: number;
  chunks: number;
  estimated_rows: number;
  estimated_seconds: number;
  sample: { columns: [string, number][]; lines: string[][] } | null;
  tables: { table: string; rows: number | null }[];
  notes: string[];
  warnings: string[];
  objections: string[];
}

/** What is falsy is left out. */
type Child = Node | string | false | null | undefined;
type Attributes = Record<string, string | number | boolean | ((event: Event) => unknown)>;
/** A query, or the choices in a URL. What is falsy is left out. */
type Values = Record<string, string | number | null | undefined>;
/** Reads what a page shows for the choices in its URL. */
type PageLoader = (choice: Record<string, string>) => Promise<Child[]>;
