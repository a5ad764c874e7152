//! A run's action made ready to run: its SQL parsed and typed, and the table that it writes to looked up.

use crate::handler::Handlers;
use crate::piece::{Piece, Prepared};
use std::time::{Duration, Instant};
use stride_common::Result;
use stride_common::db::{Db, Session, Tag};
use stride_common::db::{Isolation, Settings};
use stride_common::effect::{Target, may_commit};
use stride_common::job::{Action, Feed};
use stride_common::keys::Span;
use stride_common::node::Node;
use stride_common::range::{AFTER, BEFORE, Extent};
use stride_common::run::Run;
use stride_common::table::{Reader, Scope};
use stride_common::template::Template;

pub struct Task {
    pub action: Action,
    /// The job's source, where this consumer uses it.
    pub source: Option<(Db, Scope)>,
    pub sql: Vec<Template>,
    pub reader: Option<Reader>,
    pub target: Option<Target>,
    pub is_step: bool,
    /// The settings of its pieces, but for their tag.
    pub session: Session,
}

impl Task {
    pub async fn new(node: &Node, run: &Run, range: i64) -> Result<Self> {
        let job = &run.job;
        let step = [(BEFORE, &job.before), (AFTER, &job.after)].into_iter().find(|(number, _)| *number == range);
        let action = step.map_or_else(|| job.action(), |(_, action)| action.clone().unwrap_or_default());
        let is_step = step.is_some();
        let compares = job.write.as_ref().is_some_and(|write| !write.if_unchanged.is_empty());
        let session = run.writing(action.calls_out() && !is_step && (job.lock_rows || compares));
        let mut task = Self { action, source: None, sql: Vec::new(), reader: None, target: None, is_step, session };
        let layout = run.plan.as_ref().filter(|_| !task.is_step).map(|plan| &plan.layout);
        let read = job.read.as_ref().filter(|_| !task.is_step && job.feed == Feed::Pull);
        let write = job.write.as_ref().filter(|_| !task.is_step);
        let writes_here = write.is_some() && job.writes_to_its_source();
        if read.is_some() || !task.action.sql.is_empty() || writes_here {
            let db = node.sources.of(job)?;
            let mut tx = db.begin(run.reading()).await?;
            let scope = Scope::new(&mut tx, run, layout).await?;
            for sql in task.action.sql.iter() {
                let template = Template::parse(sql, db.engine())?;
                task.session.settings = Settings::Users;
                task.session.guards_commit |= may_commit(&mut tx, &template).await?;
                // No locked keys hold such a list together.
                if task.action.sql.len() > 1 && (layout.is_none() || template.has_bounds()) {
                    task.session.isolation = Isolation::Snapshot;
                }
                // A step's statement may use a table that the one before it makes, and is typed when its turn comes.
                if layout.is_some() {
                    task.sql.push(scope.template(&mut tx, sql).await?);
                }
            }
            if let Some(read) = read {
                task.reader = Some(scope.reader(&mut tx, read).await?);
            }
            tx.commit().await?;
            task.source = Some((db, scope));
        }
        if let (Some(write), Some(source)) = (write, job.write_source()) {
            task.target = Some(Target::new(node.sources.named(source)?, run, layout, write).await?);
        }
        Ok(task)
    }

    /// The database whose transaction holds the effect, if any does.
    pub fn effect_db(&self, run: &Run) -> Option<&Db> {
        let in_source = !self.action.sql.is_empty() || (run.job.lock_rows && !self.is_step);
        self.target.as_ref().map(|target| &target.db).or(self.source.as_ref().filter(|_| in_source).map(|(db, _)| db))
    }
}

/// What a chunk did before it was rolled back.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Trial {
    pub rows: i64,
    pub took: Duration,
    /// Whether the job's action was left out, since no rollback could undo it.
    pub calls_out: bool,
}

/// Runs one chunk and rolls it back, without the ledger and without calling out.
pub async fn rehearse(node: &Node, run: &Run, extent: &Extent, span: &Span) -> Result<Trial> {
    let mut pulled = stride_common::job::Job::clone(&run.job);
    pulled.feed = Feed::Pull;
    let run = &Run { job: pulled.into(), ..run.clone() };
    let task = Task::new(node, run, 0).await?;
    let (handlers, context) = (Handlers::new(), crate::Context::new(run, &node.id, extent.shard, span));
    let piece = Piece::new(node, &handlers, run, &task, span, context, None);
    let (started, calls_out) = (Instant::now(), task.action.calls_out());
    let rows = match task.effect_db(run).filter(|_| !calls_out) {
        None => piece.read().await?.map_or(0, |rows| rows.values.len() as i64),
        Some(db) => {
            let prepared: Option<Prepared> = piece.prepare().await?;
            let tag = Some(Tag { run: run.uuid, range: 0, attempt: 0 });
            let mut tx = db.begin(Session { tag, ..task.session }).await?;
            let effect = async {
                let effect = piece.apply(&mut tx, prepared.as_ref()).await?;
                tx.check_constraints().await.map(|()| effect)
            };
            let effect = effect.await;
            tx.rollback().await;
            effect?.rows
        }
    };
    Ok(Trial { rows, took: started.elapsed(), calls_out })
}
