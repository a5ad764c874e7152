//! What a job's runs have had and done. A small record of each outlives its pruning, so that no time is done twice.

use crate::Store;
use crate::runs::IS_OPEN;
use crate::tx::StoreTx;
use std::collections::HashSet;
use stride_base::Result;
use stride_base::time::Millis;
use stride_db::{Row, Value, args, list, marks};
use stride_model::range::BEFORE;
use stride_model::run::{Run, RunId, State};
use uuid::Uuid;

/// A root stands for its whole flow.
pub(crate) const WHOLE_STATE: &str = "COALESCE((SELECT f.state FROM @flows f WHERE f.id = r.id), r.state)";
const COLUMNS: &str = "id, job, variant, scheduled_at, since_at, state, row_count, awaited, full_variant, run_date";
/// How far apart two zones can put the same date.
const ZONES_APART: Millis = 26 * 3_600_000;

/// A run for all its job's rows, which may have been pruned.
#[derive(Clone, Debug)]
pub struct Precedent {
    pub id: RunId,
    pub job: String,
    pub variant: String,
    pub scheduled_at: Millis,
    pub since: Millis,
    pub state: State,
    pub rows: i64,
    /// Whether the command that followed it has not reported its end.
    pub is_awaited: bool,
    /// Empty for a run of the first format.
    full_variant: String,
    date: String,
    pub is_pruned: bool,
    /// Whether it holds its time against any other firing, though it may have been skipped.
    pub(crate) has_slot: bool,
}

/// Whether an ended run may have committed anything, be it only its `before`.
fn has_worked() -> String {
    format!(
        "(state IN ('succeeded', 'partial') OR r.row_count > 0 OR r.chunks_done > 0 OR EXISTS (SELECT 1 FROM @ranges b
            WHERE b.run_id = r.id AND b.range_no = {BEFORE} AND b.attempt > 0 AND b.state <> 'failed'))"
    )
}

impl Precedent {
    fn read(mut row: Row) -> Result<Self> {
        Ok(Self {
            id: RunId(row.int()?),
            job: row.text()?,
            variant: row.text()?,
            scheduled_at: row.int()?,
            since: row.int()?,
            state: row.parse()?,
            rows: row.int()?,
            is_awaited: row.flag()?,
            full_variant: row.text()?,
            date: row.text()?,
            is_pruned: row.flag()?,
            has_slot: row.flag()?,
        })
    }

    /// Whether it had the draft's date, in the zone that its job had then.
    pub fn has_date_of(&self, draft: &Run) -> bool {
        let (first, last) = draft.spec.zone().day_of(draft.scheduled_at);
        if self.date.is_empty() { (first..=last).contains(&self.scheduled_at) } else { self.date == draft.date() }
    }

    pub(crate) fn has_params_of(&self, draft: &Run) -> bool {
        self.full_variant == draft.full_variant()
    }

    /// Whether it has had the time or the date that the draft is for.
    pub(crate) fn owns(&self, draft: &Run) -> bool {
        let has_time = if draft.spec.timing.owns_dates {
            self.has_date_of(draft)
        } else {
            self.scheduled_at == draft.scheduled_at
        };
        let has_values = || {
            self.variant == draft.variant
                || (!self.full_variant.is_empty() && self.full_variant == draft.full_variant())
        };
        self.job == draft.name && self.state != State::Skipped && has_time && has_values()
    }
}

impl StoreTx<'_> {
    /// Those that meet a condition, oldest first. `live` and `pruned` follow it, and may order and limit each kind.
    async fn precedents(
        &mut self,
        both: &str,
        [live, pruned]: [&str; 2],
        values: Vec<Value>,
    ) -> Result<Vec<Precedent>> {
        let own = COLUMNS.replace("state", &format!("{WHOLE_STATE} AS state"));
        let sql = format!(
            "SELECT * FROM (SELECT {own}, 0 AS gone, CASE WHEN slot IS NULL THEN 0 ELSE 1 END AS held FROM @runs r
                WHERE one_key IS NULL AND shown = 1 AND {both}{live}) AS kept
             UNION ALL SELECT * FROM (SELECT {COLUMNS}, 1 AS gone, 0 AS held FROM @pruned
                WHERE listed = 0 AND {both}{pruned}) AS dropped ORDER BY 1"
        );
        self.query(&sql, [values.clone(), values].concat()).await?.into_iter().map(Precedent::read).collect()
    }

    /// The runs that may own any of the drafts' times.
    pub(crate) async fn runs_near(&mut self, drafts: &[&Run]) -> Result<Vec<Precedent>> {
        let mut found = Vec::new();
        // A day of a job that fires every second would be many.
        for owns_dates in [false, true] {
            let drafts = drafts.iter().filter(|draft| draft.spec.timing.owns_dates == owns_dates);
            let names: HashSet<_> = drafts.clone().map(|draft| &draft.name).collect();
            let spans = drafts.map(|draft| draft.spec.times_owned(draft.scheduled_at));
            let Some((first, last)) = spans.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))) else { continue };
            let near = format!("job IN ({}) AND scheduled_at BETWEEN ? AND ?", marks(names.len()));
            let slack = if owns_dates { ZONES_APART } else { 0 };
            let values = names.into_iter().map(Value::from).chain(args![first - slack, last + slack]).collect();
            found.extend(self.precedents(&near, ["", ""], values).await?);
        }
        Ok(found)
    }

    /// The latest run that has had the draft's time.
    pub(crate) async fn owner(&mut self, draft: &Run) -> Result<Option<Precedent>> {
        Ok(self.runs_near(&[draft]).await?.into_iter().rfind(|other| other.owns(draft)))
    }

    /// The job's last ended run that did any work, of any variant or of one.
    pub(crate) async fn last_worker(&mut self, job: &str, variant: Option<&str>) -> Result<Option<Precedent>> {
        let which = if variant.is_some() { "job = ? AND variant = ?" } else { "job = ?" };
        let live = format!(" AND NOT {IS_OPEN} AND {} ORDER BY id DESC LIMIT 1", has_worked());
        let values = [job].into_iter().chain(variant).map(Value::from).collect();
        Ok(self.precedents(which, [&live, " AND worked = 1 ORDER BY id DESC LIMIT 1"], values).await?.pop())
    }

    pub(crate) async fn record_pruned(&mut self, ids: &str) -> Result<()> {
        let sql = format!(
            "{{insert_new}} INTO @pruned SELECT id, uuid, job, variant, CASE WHEN one_key IS NULL THEN 0 ELSE 1 END,
                CASE WHEN {} THEN 1 ELSE 0 END, scheduled_at, since_at, {WHOLE_STATE}, row_count, awaited, full_variant, run_date
             FROM @runs r WHERE id IN ({ids}) AND started_at IS NOT NULL
                AND (origin <> 'timer' OR one_key IS NULL){{if_new}}",
            has_worked()
        );
        self.defer(&sql, args![]).await
    }

    async fn uuids(&mut self, condition: &str, values: Vec<Value>) -> Result<HashSet<Uuid>> {
        let sql =
            format!("SELECT uuid FROM @runs WHERE {condition} UNION ALL SELECT uuid FROM @pruned WHERE {condition}");
        self.query(&sql, [values.clone(), values].concat()).await?.iter_mut().map(Row::parse).collect()
    }
}

impl Store {
    /// Whether the latest run that has had the draft's time has succeeded.
    pub async fn has_succeeded(&self, draft: &Run) -> Result<bool> {
        Ok(self.read().await?.owner(draft).await?.is_some_and(|owner| owner.state == State::Succeeded))
    }

    /// The UUIDs of the runs that have or had these numbers.
    pub async fn uuids_of(&self, runs: &[RunId]) -> Result<HashSet<Uuid>> {
        if runs.is_empty() {
            return Ok(HashSet::new());
        }
        self.read_one().await?.uuids(&format!("id IN ({})", list(runs)), args![]).await
    }

    /// Those of a job's runs that were started here.
    pub async fn known(&self, job: &str, runs: impl Iterator<Item = Uuid>) -> Result<HashSet<Uuid>> {
        let condition = format!("job = ? AND uuid IN ({})", list(runs.map(|uuid| format!("'{uuid}'"))));
        self.read_one().await?.uuids(&condition, args![job]).await
    }

    /// Those of these runs that have ended, and have not been pruned.
    pub async fn ended_among(&self, job: &str, runs: &[Uuid]) -> Result<Vec<Run>> {
        let uuids = list(runs.iter().map(|uuid| format!("'{uuid}'")));
        self.read_one().await?.runs(&format!("job = ? AND uuid IN ({uuids}) AND NOT {IS_OPEN}"), args![job]).await
    }

    /// A later run that has done, or is to do, what this one has left.
    pub async fn successor(&self, run: &Run) -> Result<Option<Precedent>> {
        if run.undoes.is_some() || run.spec.work.moves_rows() || run.is_small_timer() {
            return Ok(None);
        }
        let (timing, (first, last)) = (run.spec.timing, run.spec.zone().day_of(run.scheduled_at));
        let (same_rows, values) = match () {
            () if timing.has_windows => (
                "variant = ? AND since_at < ? AND scheduled_at > ? AND started_at IS NOT NULL",
                args![&run.variant, run.scheduled_at, run.started_at.map(|_| run.since)],
            ),
            () if timing.names_date => {
                ("(run_date = ? OR run_date = '' AND scheduled_at BETWEEN ? AND ?)", args![run.date(), first, last])
            }
            () if run.spec.rows.is_none() => ("(anew = 1 OR scheduled_at = ?)", args![run.scheduled_at]),
            () => ("1 = 1", args![]),
        };
        let sql = format!(
            "SELECT {COLUMNS}, 0, 0 FROM @runs r WHERE job = ? AND shown = 1 AND id > ? AND key_count IS NULL AND undoes IS NULL
             AND (origin <> 'timer' OR one_key IS NULL) AND {same_rows}
             AND ({IS_OPEN} OR {}) ORDER BY id LIMIT 1",
            has_worked()
        );
        self.query(&sql, [args![&run.name, run.id], values].concat()).await?.pop().map(Precedent::read).transpose()
    }

    /// Notes that a command follows the run, or that it has reported where the run came to rest.
    pub async fn set_awaited(&self, run: RunId, is_awaited: bool) -> Result<()> {
        let mut tx = self.write().await?;
        for table in ["@runs", "@pruned"] {
            tx.defer(&format!("UPDATE {table} SET awaited = ? WHERE id = ?"), args![i64::from(is_awaited), run])
                .await?;
        }
        tx.commit().await
    }
}
