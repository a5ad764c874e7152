//! How the runs that people ask for are added.

use crate::{Actor, Deed, Precedent, Store, StoredJob};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_db::{BATCH, args, list};
use stride_model::run::{Run, RunId, State};

/// What is known, under its job's lock, of a run that is asked for.
pub struct Situation {
    pub job: StoredJob,
    pub now: Millis,
    pub draft: Run,
    /// Where the draft is a flow's root, each root has the state of its flow.
    pub open: Vec<Run>,
    /// The run that has had the draft's time or date.
    pub owner: Option<Precedent>,
    /// The last ended run that did any work, and the last such of the draft's variant.
    pub last: [Option<Precedent>; 2],
    /// Those of `last` that have an undo, each with its state.
    pub undone: BTreeMap<RunId, State>,
    /// Where the draft's window would begin, and whether any variant has had a window.
    pub mark: Option<Millis>,
    pub has_marks: bool,
}

pub enum Choice {
    /// Adds the draft. Its variant's first window may begin at `since`.
    Add {
        since: Option<Millis>,
        is_awaited: bool,
    },
    Take(Found),
}

pub enum Found {
    /// A run that has work left.
    Unfinished(RunId),
    /// One that has had the time, so that nothing is to be started.
    Ended(Precedent),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backfilled {
    Queued(RunId),
    /// It would be queued, but this is a dry run.
    Free,
    Had(RunId),
    InEarlierWindow,
}

impl Store {
    /// Has `choose` decide on a `draft`. One that is added has the `listed` keys, and is then what is found.
    pub async fn choose_run(
        &self,
        name: &str,
        actor: &Actor,
        listed: &[String],
        draft: impl Fn(&StoredJob, Millis) -> Result<Run> + Sync,
        choose: impl Fn(&Situation) -> Result<Choice> + Sync,
    ) -> Result<Found> {
        despite_contention(|| async {
            let mut tx = self.write_with_keys(listed).await?;
            let (job, now) = (tx.lock_job(name).await?, tx.now().await?);
            let draft = draft(&job, now)?;
            tx.adopt_lone_roots(&[&draft]).await?;
            let last = [tx.last_worker(name, None).await?, tx.last_worker(name, Some(&draft.variant)).await?];
            let mut open = tx.lock_open_runs(name).await?;
            open.retain(Run::is_continued_by_command);
            if draft.spec.flow.is_some() {
                open = tx.with_open_flows(&job, open).await?;
            }
            let situation = Situation {
                undone: tx.undone_among(last.iter().flatten().map(|last| last.id)).await?,
                open,
                owner: tx.owner(&draft).await?,
                last,
                mark: tx.mark(&job, &draft).await?,
                has_marks: tx.has_marks(&job).await?,
                job,
                now,
                draft,
            };
            let (since, is_awaited) = match choose(&situation)? {
                Choice::Add { since, is_awaited } => (since, is_awaited),
                Choice::Take(found) => return tx.commit().await.map(|()| found),
            };
            if let Some(since) = since {
                tx.move_mark(&situation.draft, since).await?;
            }
            let added = tx.add_run(situation.draft).await?;
            let (id, is_restore) = (added.id, added.spec.work.restore().is_some());
            let deed = Deed::of_asking(if is_restore { "restore" } else { "run" }, &added);
            tx.audit(actor, [deed.with("where", added.spec.filter().filter(|_| is_restore).cloned())]).await?;
            tx.defer("UPDATE @runs SET awaited = ? WHERE id = ?", args![i64::from(is_awaited), id]).await?;
            tx.sign(actor);
            tx.put_listed(id, listed).await?;
            tx.admit(&[situation.job]).await?;
            tx.commit().await.map(|()| Found::Unfinished(id))
        })
        .await
    }

    /// Queues those of a job's drafts whose time no run has had.
    pub async fn backfill(&self, job: &str, actor: &Actor, drafts: &[Run], dry_run: bool) -> Result<Vec<Backfilled>> {
        let mut results = Vec::new();
        for drafts in drafts.chunks(BATCH) {
            results.extend(despite_contention(|| self.backfill_batch(job, actor, drafts, dry_run)).await?);
        }
        Ok(results)
    }

    async fn backfill_batch(&self, job: &str, actor: &Actor, drafts: &[Run], dry_run: bool) -> Result<Vec<Backfilled>> {
        let mut tx = self.write().await?;
        let stored = tx.lock_jobs(&[job].into()).await?;
        let near = tx.runs_near(&drafts.iter().collect::<Vec<_>>()).await?;
        let mark = match stored.first().zip(drafts.first()) {
            Some((stored, draft)) => tx.mark(stored, draft).await?,
            None => None,
        };
        let judge = |draft: &Run| match near.iter().rfind(|other| other.owns(draft)) {
            Some(owner) => Backfilled::Had(owner.id),
            None if draft.takes_window() && Some(draft.scheduled_at) <= mark => Backfilled::InEarlierWindow,
            None => Backfilled::Free,
        };
        if dry_run {
            return Ok(drafts.iter().map(judge).collect());
        }
        tx.adopt_lone_roots(&drafts.iter().collect::<Vec<_>>()).await?;
        let free: Vec<_> = drafts.iter().filter(|draft| judge(draft) == Backfilled::Free).cloned().collect();
        // A firing that was skipped did no work, so its time is free again.
        let times = list(free.iter().map(|draft| draft.scheduled_at));
        let sql = format!("UPDATE @runs SET slot = NULL WHERE job = ? AND slot IN ({times}) AND state = 'skipped'");
        tx.defer(&sql, args![job]).await?;
        let added = tx.add_runs(free).await?;
        tx.sign(actor);
        tx.audit(actor, added.iter().map(|run| Deed::of_asking("backfill", run))).await?;
        tx.admit(&stored).await?;
        tx.commit().await?;
        let queued =
            |draft: &Run| added.iter().find(|run| run.uuid == draft.uuid).map(|run| Backfilled::Queued(run.id));
        Ok(drafts.iter().map(|draft| queued(draft).unwrap_or_else(|| judge(draft))).collect())
    }
}
