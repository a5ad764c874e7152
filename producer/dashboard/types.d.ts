// What the dashboard reads of the API's answers, and the elements that it needs more of than an HTMLElement has.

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
  failures: { range: number; error: string }[];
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

interface Shown {
  jobs: Job[];
  runs: Run[];
  nodes: Member[];
  run: Run | null;
  stretches: Stretch[];
  parts: Part[];
  flow?: Flow;
  missing?: string;
}

/** What is falsy is left out. */
type Child = Node | string | false | null;
type Attributes = Record<string, string | number | boolean>;

interface Elements {
  [id: string]: HTMLElement;
  anew: HTMLInputElement;
  cancel: HTMLDialogElement & { firstElementChild: HTMLFormElement };
  filter: HTMLInputElement;
  map: HTMLCanvasElement;
  params: HTMLTextAreaElement;
  "sign-in": HTMLFormElement;
  start: Elements["cancel"];
  token: HTMLInputElement;
}
