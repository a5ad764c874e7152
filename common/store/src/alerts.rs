//! Alerts on their way, and the deadlines that may make one. Each is written in the transaction that calls for it.

use crate::runs::is_unmoved;
use crate::tx::StoreTx;
use crate::{Store, StoredJob};
use serde::{Deserialize, Serialize};
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_db::{Row, Value, args};
use stride_model::lifecycle::{Fact, Input};
use stride_model::notify::Notify;
use stride_model::run::{Origin, Run, RunId, State};

/// One message for one listener.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    pub to: Notify,
    pub key: String,
    pub run: Option<RunId>,
    pub body: serde_json::Value,
}

pub struct Queued {
    id: i64,
    pub alert: Alert,
    pub age: Millis,
    pub tries: i64,
}

#[derive(Clone, Debug)]
pub struct Deadline {
    id: i64,
    pub due: Millis,
    pub job: String,
    /// The job's run, or its flow's root. None for a firing that a pause of the job has kept from being one.
    pub run: Option<RunId>,
    pub scheduled_at: Millis,
}

const DEADLINES: &str = "@deadlines (due, job, run_id, scheduled_at)";

impl StoreTx<'_> {
    /// `of_run` is the run or the flow whose stand-in may send them.
    pub(crate) async fn add_alerts(&mut self, alerts: &[Alert], of_run: Option<RunId>) -> Result<()> {
        let now = self.now().await?;
        let rows = alerts.iter().map(|alert| Ok(args![now, now, of_run, self.tx.storable(Value::json(alert)?)]));
        self.insert("@alerts (due, made_at, of_run, alert)", &rows.collect::<Result<Vec<_>>>()?).await
    }

    /// A root has those of its whole flow, whose other jobs may never get a run. A run for a past time counts from now.
    pub(crate) async fn watch_deadlines(&mut self, runs: &[Run]) -> Result<()> {
        let mut rows = Vec::new();
        for run in
            runs.iter().filter(|run| run.origin != Origin::Flow && (run.state != State::Skipped || run.was_dropped()))
        {
            let members = run.spec.members().filter(|_| run.leads_flow());
            for (job, deadline) in
                members.chain([(&run.name, &run.spec)]).filter_map(|(job, spec)| Some((job, spec.deadline?)))
            {
                let is_asked_for = matches!(run.origin, Origin::Manual | Origin::Backfill);
                let from = if is_asked_for { self.now().await? } else { run.scheduled_at };
                rows.push(args![from + deadline.millis(), job, run.id, run.scheduled_at]);
            }
        }
        self.insert(DEADLINES, &rows).await
    }

    /// That of the first firing that a paused job misses.
    pub(crate) async fn watch_missed_firing(&mut self, job: &StoredJob) -> Result<()> {
        let Some((at, deadline)) = job.missed_from.zip(job.spec.deadline) else { return Ok(()) };
        let due = at + deadline.millis();
        let earlier = "DELETE FROM @deadlines WHERE due = ? AND run_id IS NULL AND job = ?";
        self.defer(earlier, args![due, &job.name]).await?;
        self.insert(DEADLINES, &[args![due, &job.name, Value::Null, at]]).await
    }
}

impl Store {
    /// Queues a run's alerts, unless it has moved on or another process has done so.
    pub async fn report_run(&self, run: &Run, alerts: &[Alert]) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let is_due = |current: &Run| is_unmoved(run, current) && current.notify_at == run.notify_at;
            if let Some(current) = tx.lock_runs(&[run.id]).await?.pop().filter(is_due) {
                tx.transition(&[(current, Input::Fact(Fact::Reported))]).await?;
                tx.add_alerts(alerts, run.flow.or(Some(run.id))).await?;
            }
            tx.commit().await
        })
        .await
    }

    /// Queues alerts that are given once under this name.
    pub async fn alert_once(&self, name: &str, alerts: &[Alert]) -> Result<()> {
        let mut tx = self.write().await?;
        if tx.execute("{insert_new} INTO @settings VALUES (?, {now}){if_new}", args![format!("notice:{name}")]).await?
            > 0
        {
            tx.add_alerts(alerts, None).await?;
        }
        tx.commit().await
    }

    pub async fn due_alerts(&self, only: Option<RunId>) -> Result<Vec<Queued>> {
        let which = only.map(|run| format!(" AND of_run = {run}")).unwrap_or_default();
        let sql = format!(
            "SELECT id, alert, {{now}} - made_at, tries FROM @alerts WHERE due <= {{now}}{which} ORDER BY due, id LIMIT 50"
        );
        let read = |mut row: Row| Ok(Queued { id: row.int()?, alert: row.json()?, age: row.int()?, tries: row.int()? });
        self.query(&sql, args![]).await?.into_iter().map(read).collect()
    }

    /// Drops an alert, or has it tried `again_in` so long. `event` goes to its run's trace, and counts as a try.
    pub async fn settle_alert(
        &self,
        queued: &Queued,
        event: Option<(&str, Option<String>)>,
        again_in: Option<Millis>,
    ) -> Result<()> {
        let (mut tx, tries) = (self.write().await?, queued.tries + i64::from(event.is_some()));
        if let Some((run, (event, detail))) = queued.alert.run.zip(event)
            && tx.number("SELECT id FROM @runs WHERE id = ?", args![run]).await?.is_some()
        {
            tx.note_run(run, event, detail);
        }
        match again_in {
            Some(wait) => {
                tx.defer("UPDATE @alerts SET due = {now} + ?, tries = ? WHERE id = ?", args![wait, tries, queued.id])
                    .await?
            }
            None => tx.defer("DELETE FROM @alerts WHERE id = ?", args![queued.id]).await?,
        }
        tx.commit().await
    }

    pub async fn due_deadlines(&self, only: Option<RunId>) -> Result<Vec<Deadline>> {
        let which = only.map(|run| format!(" AND run_id = {run}")).unwrap_or_default();
        let sql = format!(
            "SELECT id, due, job, run_id, scheduled_at FROM @deadlines WHERE due <= {{now}}{which} ORDER BY due LIMIT 200"
        );
        let read = |mut row: Row| {
            Ok(Deadline {
                id: row.int()?,
                due: row.int()?,
                job: row.text()?,
                run: row.maybe_int()?.map(RunId),
                scheduled_at: row.int()?,
            })
        };
        self.query(&sql, args![]).await?.into_iter().map(read).collect()
    }

    /// Drops deadlines, each with the alerts that it has led to.
    pub async fn settle_deadlines(&self, settled: &[(Deadline, Vec<Alert>)]) -> Result<()> {
        let mut tx = self.write().await?;
        for (deadline, alerts) in settled {
            if tx.execute("DELETE FROM @deadlines WHERE id = ?", args![deadline.id]).await? > 0 {
                tx.add_alerts(alerts, deadline.run).await?;
            }
        }
        tx.commit().await
    }
}
