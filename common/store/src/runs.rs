//! Runs as rows: how they are read, locked, added and saved.

use crate::tx::StoreTx;
use crate::{Store, Topic};
use std::collections::{BTreeSet, HashMap};
use stride_base::{Error, Kind, Result};
use stride_db::{Row, Tx, Value, args, list};
use stride_model::run::{Origin, Run, RunId, State, Totals};
use uuid::Uuid;

/// It leaves out the timers that wait.
pub(crate) const IS_OPEN: &str = "state IN ('queued', 'running', 'stopping', 'paused')";
/// The runs that `overlap` counts.
pub(crate) const TAKES_TURNS: &str = "state IN ('queued', 'running', 'stopping', 'paused') AND origin <> 'timer'";
/// The stored state of a queued timer, so that no search for other runs meets a million of them.
const WAITING: &str = "waiting";

const COLUMNS: &str = "id, uuid, job, origin, one_key, scheduled_at, definition, state, outcome, resumes, stage, epoch, \
    opened, gates, round_no, revision, since_at, started_at, finished_at, planned, range_count, chunk_count, allowance, \
    chunk_limit, row_count, chunks_done, skipped_count, held, problem, error, notify_at, worked, resumed_at, sealed, \
    doubted, consent, conflict_count, written_count, late_count, given, variant, anew, sources, only_parts, \
    key_count, missing, undoes, undone_by, forgotten, record_rows, record_bytes, moved, consumers, timer, flow";

fn read(store: &Store, row: &mut Row) -> Result<Run> {
    Ok(Run {
        id: RunId(row.column("id")?.int()?),
        uuid: row.column("uuid")?.parse()?,
        name: row.column("job")?.text()?,
        origin: row.column("origin")?.parse()?,
        given: row.column("given")?.json::<Option<_>>()?.unwrap_or_default(),
        variant: row.column("variant")?.text()?,
        is_anew: row.column("anew")?.flag()?,
        listing: row.column("one_key")?.maybe_text()?,
        only_parts: row.column("only_parts")?.json::<Option<_>>()?.unwrap_or_default(),
        sources: row.column("sources")?.json::<Option<_>>()?.unwrap_or_default(),
        key_count: row.column("key_count")?.maybe_int()?,
        missing: row.column("missing")?.maybe_int()?,
        undoes: row.column("undoes")?.maybe_int()?.map(RunId),
        undone_by: row.column("undone_by")?.maybe_int()?.map(RunId),
        is_forgotten: row.column("forgotten")?.flag()?,
        scheduled_at: row.column("scheduled_at")?.int()?,
        spec: store.spec(row.column("definition")?.text()?)?,
        state: match row.column("state")?.text()? {
            word if word == WAITING => State::Queued,
            word => {
                word.parse().map_err(|_| Kind::Failed.error(format!("the store holds the unknown state {word:?}")))?
            }
        },
        timer: row.column("timer")?.json()?,
        flow: row.column("flow")?.maybe_int()?.map(RunId),
        consumers: row.column("consumers")?.json::<Option<_>>()?.unwrap_or_default(),
        outcome: row.column("outcome")?.maybe_parse()?,
        resumes: row.column("resumes")?.flag()?,
        stage: row.column("stage")?.parse()?,
        is_doubted: row.column("doubted")?.flag()?,
        has_consent: row.column("consent")?.flag()?,
        epoch: row.column("epoch")?.int()?,
        opened: row.column("opened")?.int()?,
        gates: row.column("gates")?.json::<Option<_>>()?.unwrap_or_default(),
        round: row.column("round_no")?.int()?,
        revision: row.column("revision")?.int()?,
        since: row.column("since_at")?.int()?,
        started_at: row.column("started_at")?.maybe_int()?,
        finished_at: row.column("finished_at")?.maybe_int()?,
        is_planned: row.column("planned")?.flag()?,
        ranges: row.column("range_count")?.int()?,
        chunks: row.column("chunk_count")?.int()?,
        allowance: row.column("allowance")?.maybe_int()?,
        chunk_limit: row.column("chunk_limit")?.maybe_int()?,
        totals: Totals {
            rows: row.column("row_count")?.int()?,
            chunks_done: row.column("chunks_done")?.int()?,
            skipped: row.column("skipped_count")?.int()?,
            conflicts: row.column("conflict_count")?.int()?,
            written: row.column("written_count")?.int()?,
            late: row.column("late_count")?.int()?,
            record_rows: row.column("record_rows")?.int()?,
            record_bytes: row.column("record_bytes")?.int()?,
        },
        tables: row.column("moved")?.json::<Option<_>>()?.unwrap_or_default(),
        held: row.column("held")?.maybe_text()?,
        problem: row.column("problem")?.maybe_text()?,
        error: row.column("error")?.maybe_text()?,
        notify_at: row.column("notify_at")?.maybe_int()?,
        worked: row.column("worked")?.int()?,
        resumed_at: row.column("resumed_at")?.maybe_int()?,
        is_sealed: row.column("sealed")?.flag()?,
    })
}

/// The columns that are written once, or when a timer is moved.
fn fixed(run: &Run, tx: &Tx) -> Result<Vec<(&'static str, Value)>> {
    Ok(vec![
        ("uuid", run.uuid.into()),
        ("job", (&run.name).into()),
        ("origin", run.origin.to_string().into()),
        ("variant", (&run.variant).into()),
        ("full_variant", run.full_variant().into()),
        ("run_date", run.date().into()),
        ("anew", i64::from(run.is_anew).into()),
        ("one_key", run.listing.clone().into()),
        ("only_parts", Value::json(&run.only_parts)?),
        ("key_count", run.key_count.into()),
        ("undoes", run.undoes.into()),
        ("scheduled_at", run.scheduled_at.into()),
        // Its index lets a trigger's time have only one run.
        ("slot", (run.is_firing() && run.origin != Origin::Flow).then_some(run.scheduled_at).into()),
        ("flow", run.flow.into()),
        ("timer", tx.storable(run.timer.as_ref().map(Value::json).transpose()?)),
    ])
}

fn changing(run: &Run, tx: &Tx) -> Result<Vec<(&'static str, Value)>> {
    Ok(vec![
        ("definition", run.spec.definition().into()),
        ("state", if run.is_waiting_timer() { WAITING.into() } else { run.state.to_string().into() }),
        ("shown", i64::from(run.is_shown()).into()),
        ("consumers", tx.storable(Value::json(&run.consumers)?)),
        ("outcome", run.outcome.map(|state| state.to_string()).into()),
        ("resumes", i64::from(run.resumes).into()),
        ("stage", run.stage.to_string().into()),
        ("epoch", run.epoch.into()),
        ("opened", run.opened.into()),
        ("gates", Value::json(&run.gates)?),
        ("sources", tx.storable(Value::json(&run.sources)?)),
        ("round_no", run.round.into()),
        ("revision", run.revision.into()),
        ("since_at", run.since.into()),
        ("started_at", run.started_at.into()),
        ("finished_at", run.finished_at.into()),
        ("planned", i64::from(run.is_planned).into()),
        ("range_count", run.ranges.into()),
        ("chunk_count", run.chunks.into()),
        ("allowance", run.allowance.into()),
        ("chunk_limit", run.chunk_limit.into()),
        ("row_count", run.totals.rows.into()),
        ("chunks_done", run.totals.chunks_done.into()),
        ("skipped_count", run.totals.skipped.into()),
        ("conflict_count", run.totals.conflicts.into()),
        ("written_count", run.totals.written.into()),
        ("late_count", run.totals.late.into()),
        ("record_rows", run.totals.record_rows.into()),
        ("record_bytes", run.totals.record_bytes.into()),
        ("moved", tx.storable(Value::json(&run.tables)?)),
        ("missing", run.missing.into()),
        ("undone_by", run.undone_by.into()),
        ("forgotten", i64::from(run.is_forgotten).into()),
        ("given", Value::json(&run.given)?),
        ("doubted", i64::from(run.is_doubted).into()),
        ("consent", i64::from(run.has_consent).into()),
        ("held", tx.storable(run.held.clone())),
        ("problem", tx.storable(run.problem.clone())),
        ("error", tx.storable(run.error.clone())),
        ("notify_at", run.notify_at.into()),
        ("worked", run.worked.into()),
        ("resumed_at", run.resumed_at.into()),
        ("sealed", i64::from(run.is_sealed).into()),
    ])
}

/// Each change of a run gives it another. It is random, since a restored store would repeat a count.
fn new_stamp() -> i64 {
    fastrand::i64(1..)
}

pub(crate) fn no_run(id: RunId) -> Error {
    Kind::Missing.error(format!("there is no run {id}")).help("`stride runs` lists them")
}

pub(crate) fn moved_on() -> Error {
    Kind::Stopped.error("the run has moved on")
}

/// Whether a run is still at the epoch and in the state at which it was read.
pub(crate) fn is_unmoved(read: &Run, current: &Run) -> bool {
    (current.uuid, current.epoch, current.state) == (read.uuid, read.epoch, read.state)
}

/// A condition to follow another, if only one run and its flow are meant.
pub(crate) fn and_only(only: Option<RunId>) -> String {
    only.map(|id| format!(" AND (id = {id} OR flow = {id})")).unwrap_or_default()
}

impl StoreTx<'_> {
    /// Runs, each with the rest of its row: the `extra` columns, which are read by name.
    pub(crate) async fn runs_with(
        &mut self,
        extra: &str,
        condition: &str,
        args: Vec<Value>,
    ) -> Result<Vec<(Run, Row)>> {
        let rows = self.query(&format!("SELECT {COLUMNS}{extra} FROM @runs r WHERE {condition}"), args).await?;
        rows.into_iter().map(|mut row| Ok((read(self.store, &mut row)?, row))).collect()
    }

    pub async fn runs(&mut self, condition: &str, args: Vec<Value>) -> Result<Vec<Run>> {
        Ok(self.runs_with("", condition, args).await?.into_iter().map(|(run, _)| run).collect())
    }

    pub(crate) async fn runs_by_id(&mut self, ids: BTreeSet<RunId>) -> Result<Vec<Run>> {
        if ids.is_empty() { Ok(Vec::new()) } else { self.runs(&format!("id IN ({})", list(ids)), args![]).await }
    }

    pub(crate) async fn lock_runs(&mut self, ids: &[RunId]) -> Result<Vec<Run>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = self
            .runs_with(", {now} AS now_at", &format!("id IN ({}) ORDER BY id{{for_update}}", list(ids)), args![])
            .await?;
        if let Some((_, row)) = found.first_mut() {
            self.now = self.now.or(row.column("now_at")?.maybe_int()?);
        }
        Ok(found.into_iter().map(|(run, _)| run).collect())
    }

    pub(crate) async fn lock_run(&mut self, id: RunId) -> Result<Run> {
        self.lock_runs(&[id]).await?.pop().ok_or_else(|| no_run(id))
    }

    pub(crate) async fn lock_unmoved(&mut self, run: &Run) -> Result<Run> {
        self.lock_runs(&[run.id]).await?.pop().filter(|current| is_unmoved(run, current)).ok_or_else(moved_on)
    }

    pub(crate) async fn lock_open_runs(&mut self, job: &str) -> Result<Vec<Run>> {
        self.runs(&format!("job = ? AND {IS_OPEN} ORDER BY id + 0{{for_update}}"), args![job]).await
    }

    fn wake_for(&mut self, old: &Run, new: &Run) {
        self.wake(&[if new.state.is_at_rest() { Topic::Rest } else { Topic::Runs }]);
        if new.takes_work() {
            self.wake(&[Topic::Ranges]);
        }
        let is_interrupted = !new.takes_work() && new.outcome != Some(State::Succeeded);
        if old.takes_work() && (is_interrupted || new.revision != old.revision) {
            self.wake(&[Topic::Stop]);
        }
    }

    /// Writes what differs between each locked run and its new self. Runs that change alike share a statement.
    pub(crate) async fn save_runs(&mut self, changes: &[(&Run, &Run)]) -> Result<()> {
        let mut alike: Vec<(Vec<_>, Vec<RunId>)> = Vec::new();
        for (old, new) in changes {
            let pairs = changing(old, &self.tx)?.into_iter().zip(changing(new, &self.tx)?);
            let differing: Vec<_> = pairs.filter(|(old, new)| old != new).map(|(_, new)| new).collect();
            if differing.is_empty() {
                continue;
            }
            self.wake_for(old, new);
            match alike.iter_mut().find(|(known, _)| *known == differing) {
                Some((_, ids)) => ids.push(new.id),
                None => alike.push((differing, vec![new.id])),
            }
        }
        for (differing, ids) in alike {
            let (names, values): (Vec<_>, Vec<_>) = differing.into_iter().unzip();
            self.update_runs(&ids, &names, values).await?;
        }
        Ok(())
    }

    async fn update_runs(&mut self, ids: &[RunId], columns: &[&str], values: Vec<Value>) -> Result<()> {
        let set = list(columns.iter().map(|name| format!("{name} = ?")));
        self.defer(&format!("UPDATE @runs SET {set}, stamp = {} WHERE id IN ({})", new_stamp(), list(ids)), values)
            .await
    }

    pub(crate) async fn save_whole(&mut self, run: &Run) -> Result<()> {
        let columns = fixed(run, &self.tx)?.into_iter().chain(changing(run, &self.tx)?);
        let (names, values): (Vec<_>, Vec<_>) = columns.unzip();
        self.update_runs(&[run.id], &names, values).await
    }

    /// Inserts drafts, under their jobs' locks. Returns those whose scheduled time had no run yet.
    pub(crate) async fn add_runs(&mut self, mut drafts: Vec<Run>) -> Result<Vec<Run>> {
        let (mut names, mut rows) = (Vec::new(), Vec::new());
        for draft in &drafts {
            let values;
            let columns = fixed(draft, &self.tx)?.into_iter().chain(changing(draft, &self.tx)?);
            (names, values) = columns.chain([("stamp", new_stamp().into())]).unzip();
            rows.push(values);
        }
        if rows.is_empty() {
            return Ok(drafts);
        }
        let last = self.number("SELECT MAX(id) FROM @runs", args![]).await?.unwrap_or(0);
        self.insert_new(&format!("@runs ({})", list(names)), &rows).await?;
        let added = self.query("SELECT uuid, id FROM @runs WHERE id > ?", args![last]).await?;
        let ids: HashMap<Uuid, _> =
            added.into_iter().map(|mut row| Ok((row.parse()?, RunId(row.int()?)))).collect::<Result<_>>()?;
        drafts.retain(|draft| ids.contains_key(&draft.uuid));
        for run in &mut drafts {
            run.id = ids[&run.uuid];
            self.note_run(run.id, run.state, run.error.clone());
        }
        self.enter_in_flows(&mut drafts).await?;
        self.watch_deadlines(&drafts).await?;
        if drafts.iter().any(|run| !run.is_waiting_timer()) {
            self.wake(&[Topic::Runs]);
        }
        if drafts.iter().any(|run| run.notify_at.is_some()) {
            self.wake(&[Topic::Rest]);
        }
        Ok(drafts)
    }

    /// The same for one draft, which must be taken.
    pub(crate) async fn add_run(&mut self, draft: Run) -> Result<Run> {
        let added = self.add_runs(vec![draft]).await?.pop();
        added.ok_or_else(|| Kind::Failed.error("the store did not take the run"))
    }
}

impl Store {
    pub async fn run(&self, id: RunId) -> Result<Run> {
        self.read_one().await?.runs_by_id([id].into()).await?.pop().ok_or_else(|| no_run(id))
    }

    pub async fn open_runs(&self, job: &str) -> Result<Vec<Run>> {
        self.read_one().await?.runs(&format!("job = ? AND {IS_OPEN} ORDER BY id + 0"), args![job]).await
    }

    pub async fn due_notifications(&self, only: Option<RunId>) -> Result<Vec<Run>> {
        let due = format!("notify_at <= {{now}}{} ORDER BY notify_at LIMIT 20", and_only(only));
        self.read_one().await?.runs(&due, args![]).await
    }
}
