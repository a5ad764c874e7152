//! The command line.

use stride_process::program::Flags;
use stride_process::server::Listen;

/// Runs a job over every row of a big table, on a schedule, exactly once. Start with `stride demo`.
#[derive(clap::Parser)]
#[command(name = "stride", version)]
pub struct Arguments {
    #[command(flatten)]
    pub flags: Flags,
    #[command(flatten)]
    pub remote: Remote,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
pub struct Remote {
    /// Go through a producer's API, with the token in STRIDE_TOKEN and no file
    #[arg(long, global = true, value_name = "URL", env = "STRIDE_SERVER", hide_env_values = true)]
    pub server: Option<String>,
    /// Why, for the audit trail
    #[arg(long, global = true, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(clap::Args)]
pub struct Listing {
    /// Only those from this time or date on, in UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// Only those up to this time or date
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// How many to pass over
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub offset: u32,
    /// How many [default: 20; with --json, 10000]
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct CheckArguments {
    /// Only this job, and what it uses
    pub job: Option<String>,
    /// Only what needs no server and no variable
    #[arg(long)]
    pub offline: bool,
    /// Also send a test message to each `notify`
    #[arg(long, conflicts_with = "offline")]
    pub notify: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// How many items a listing shows.
    pub fn or_usual(self, limit: Option<u32>) -> u32 {
        limit.unwrap_or(if self.json { stride_store::MAX_LISTED } else { 20 })
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Consent {
    /// Go on in spite of a doubt
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Scope {
    /// Take a flow's root run alone, and not the whole flow
    #[arg(long)]
    pub only: bool,
}

#[derive(Clone, clap::Args)]
pub struct Selection {
    /// The job's name
    pub job: String,
    /// Set a parameter; may be repeated
    #[arg(long = "param", value_name = "K=V", value_parser = pair)]
    pub params: Vec<(String, String)>,
    /// The time that the run is for; if a run has had it, that one is followed or reported [default: now]
    #[arg(long, value_name = "TIME")]
    pub scheduled_at: Option<String>,
    /// Where the first window of :run.since begins [default: 1970]
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Do this key alone; a composite key is a JSON array
    #[arg(long, allow_hyphen_values = true)]
    pub key: Option<String>,
    /// Do only the keys in this file: a plain list, or CSV; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    pub keys: Option<std::path::PathBuf>,
    /// The file's column that holds the key; repeat it for a composite key [default: the key's own name]
    #[arg(long = "column", value_name = "NAME", requires = "keys")]
    pub columns: Vec<String>,
    /// Do these parts alone; may be repeated, and may have *
    #[arg(long = "part", value_name = "SOURCE/TABLE")]
    pub parts: Vec<String>,
    /// Take a job of a flow alone: wait for no need, and start no other job
    #[arg(long)]
    pub only: bool,
    /// For a restore: its condition, and its run.
    #[arg(skip)]
    pub restore: Option<(Option<String>, Option<i64>)>,
}

#[derive(clap::Args)]
pub struct RestoreArguments {
    /// The name of a job that has an `archive`
    job: String,
    /// Only the rows of the job's table that pass this, as the archive has them [default: all]
    #[arg(long = "where", value_name = "SQL")]
    filter: Option<String>,
    /// Only the files that this run wrote
    #[arg(long, value_name = "RUN")]
    run: Option<i64>,
    /// Set a parameter of --where; may be repeated
    #[arg(long = "param", value_name = "K=V", value_parser = pair)]
    params: Vec<(String, String)>,
    /// Only the row with this primary key; a composite key is a JSON array
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Only the primary keys in this file: a plain list, or CSV; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    keys: Option<std::path::PathBuf>,
    /// The file's column that holds the key; repeat it for a composite key [default: the key's own name]
    #[arg(long = "column", value_name = "NAME", requires = "keys")]
    columns: Vec<String>,
    /// Only these parts; may be repeated, and may have *
    #[arg(long = "part", value_name = "SOURCE/TABLE")]
    parts: Vec<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    consent: Consent,
    /// Return once the run is stored
    #[arg(long)]
    detach: bool,
    /// Pause after this many chunks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Show the tables and their rows, try one chunk, and roll it back
    #[arg(long, conflicts_with_all = ["detach", "limit"])]
    dry_run: bool,
}

impl From<RestoreArguments> for RunArguments {
    fn from(given: RestoreArguments) -> Self {
        let RestoreArguments { job, filter, run, params, key, keys, columns, parts, .. } = given;
        let RestoreArguments { format, consent, detach, limit, dry_run, .. } = given;
        let restore = Some((filter, run));
        let selection =
            Selection { job, params, scheduled_at: None, since: None, key, keys, columns, parts, only: false, restore };
        Self {
            selection,
            format,
            consent,
            detach,
            limit,
            undo: false,
            dry_run,
            new: false,
            amend: false,
            at: None,
            name: None,
        }
    }
}

#[derive(clap::Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub consent: Consent,
    /// Return once the run is stored
    #[arg(long)]
    pub detach: bool,
    /// Pause after this many chunks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Record what the run changes, so that `stride undo` can take it back
    #[arg(long)]
    pub undo: bool,
    /// Run one chunk, show what changes, and roll it back; call only code that is pure
    #[arg(long, conflicts_with_all = ["detach", "limit", "new", "amend"])]
    pub dry_run: bool,
    /// Do every row, even those that an earlier run committed
    #[arg(long)]
    pub new: bool,
    /// Do the unfinished run's remaining rows as the file has the job now
    #[arg(long, conflicts_with = "new")]
    pub amend: bool,
    /// Set a timer, and return: the run waits until this time, or for a length such as +30m
    #[arg(long, value_name = "TIME", conflicts_with = "dry_run")]
    pub at: Option<String>,
    /// The timer's name; the same name again moves it, and once it has started only reports it
    #[arg(long, conflicts_with = "dry_run")]
    pub name: Option<String>,
}

#[derive(clap::Args)]
pub struct BackfillArguments {
    /// The job's name
    pub job: String,
    /// The period's start, in the job's zone unless it has an offset
    #[arg(long, value_name = "TIME")]
    pub from: String,
    /// The period's end, which has passed; a date stands for its whole day
    #[arg(long, value_name = "TIME")]
    pub to: String,
    /// Only say what would be queued
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Settle a table of orders through a kill, and undo that; needs no service
    Demo {
        /// How many orders
        #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(..=100_000_000))]
        rows: u32,
    },
    /// Write a commented stride.toml
    Init,
    /// Check the file, connections, tables, keys, indexes, rights and SQL; change nothing
    Check(CheckArguments),
    /// Print the JSON Schema of stride.toml, for editors
    Schema,
    /// Show the ranges that a run would have; change nothing
    Plan {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        format: Format,
    },
    /// Start a run of a job, or continue its unfinished one, and follow it
    Run(RunArguments),
    /// Run the scheduler, a consumer and the console in one process
    Serve {
        #[command(flatten)]
        listen: Listen,
    },
    /// Run a consumer alone, as stride-consumer does, with this program's handlers
    Consume {
        #[command(flatten)]
        listen: Listen,
    },
    /// Store the file's jobs
    Apply {
        /// Retire the stored jobs that the file lacks
        #[arg(long)]
        prune: bool,
        /// Only say what would change
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the stored jobs and their triggers
    Jobs(Format),
    /// List runs, newest first
    Runs {
        /// Only this job's
        job: Option<String>,
        /// Only those in these states, as in failed,partial
        #[arg(long)]
        state: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show a stored job: its definition and its next times
    Show {
        /// The job's name
        job: String,
        #[command(flatten)]
        format: Format,
    },
    /// List who has changed what, newest first
    Audit {
        /// Only this job's
        job: Option<String>,
        /// Only this run's
        #[arg(long)]
        #[arg(value_parser = run_number)]
        run: Option<i64>,
        /// Only those of this token, or of this user@host
        #[arg(long)]
        actor: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show what a run's handlers have logged
    Logs {
        /// The run's number
        #[arg(value_parser = run_number)]
        run: i64,
        /// Go on until the run rests; with --json, print an object on each line
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List a job's timers that wait, the next one first
    Timers {
        /// The job's name
        job: String,
        /// List those that have started or were cancelled, newest first
        #[arg(long)]
        past: bool,
        /// Show the one of this name
        #[arg(long, conflicts_with_all = ["past", "offset", "limit"])]
        name: Option<String>,
        /// How many to pass over
        #[arg(long, value_name = "N", default_value_t = 0)]
        offset: u32,
        /// How many [default: 20; with --json, 10000]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        #[command(flatten)]
        format: Format,
    },
    /// Show a run
    Status {
        /// The run's number
        #[arg(value_parser = run_number)]
        run: i64,
        /// List its parts, those that failed first
        #[arg(long)]
        parts: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show a flow, with how each of its jobs stands
    Flow {
        /// The number of any of its runs
        #[arg(value_parser = run_number)]
        run: i64,
        #[command(flatten)]
        format: Format,
    },
    /// Show who did which range of a run, when, and how it ended
    Events {
        /// The run's number
        #[arg(value_parser = run_number)]
        run: i64,
        #[command(flatten)]
        format: Format,
    },
    /// List the keys that a run has skipped, with their errors
    Skipped {
        /// The run's number
        #[arg(value_parser = run_number)]
        run: i64,
        /// How many to pass over
        #[arg(long, value_name = "N", default_value_t = 0)]
        offset: u32,
        /// How many to list [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        #[command(flatten)]
        format: Format,
    },
    /// List the producers and consumers that are up
    Nodes(Format),
    /// Pause a job's schedule, a run or a flow
    Pause {
        /// A job's name or a run's number
        target: String,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: Format,
    },
    /// Resume a job's schedule, a run or a flow
    Resume {
        /// A job's name or a run's number
        target: String,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        consent: Consent,
    },
    /// End a run, a flow, or a timer that has not started; what it committed stays
    Cancel {
        /// The run's number or, with --name, the job's name
        target: String,
        /// The timer's name
        #[arg(long, conflicts_with = "abandon")]
        name: Option<String>,
        /// End it even if its database is gone for good; if it has ended, give up the rows left in its window
        #[arg(long)]
        abandon: bool,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: Format,
    },
    /// Redo only what a run or a flow did not commit, and follow it
    Retry {
        /// The run's number
        #[arg(value_parser = run_number)]
        run: i64,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        consent: Consent,
    },
    /// Take back what a run with `undo` has committed, and follow that
    Undo {
        /// The run's number
        #[arg(value_parser = run_number)]
        run: i64,
        /// Overwrite what has been written since
        #[arg(long)]
        force: bool,
        /// Take nothing back, and drop the run's record
        #[arg(long, conflicts_with_all = ["force", "detach"])]
        forget: bool,
        /// Return once the undo is stored
        #[arg(long)]
        detach: bool,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        consent: Consent,
    },
    /// Bring archived rows back with their children, and follow that
    Restore(RestoreArguments),
    /// Queue a run for each schedule time in a period, ends included
    Backfill(BackfillArguments),
    /// Print a cron expression's next times, which needs no file; or a job's, with its calendar
    Next {
        /// Five fields (crontab), or six or seven (Quartz), in quotes
        #[arg(required_unless_present = "job")]
        cron: Option<String>,
        /// A job of the file
        #[arg(long, conflicts_with_all = ["cron", "timezone"])]
        job: Option<String>,
        /// An IANA zone
        #[arg(long, value_name = "ZONE", default_value = "UTC")]
        timezone: String,
        /// Start after this time [default: now]
        #[arg(long, value_name = "TIME")]
        after: Option<String>,
        /// How many times
        #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        count: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or("write NAME=VALUE")
}

fn run_number(text: &str) -> Result<i64, String> {
    text.parse().map_err(|_| format!("a run goes by its number; `stride runs {text}` lists those of a job"))
}
