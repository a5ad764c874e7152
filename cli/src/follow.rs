//! Following a run until it rests.

use crate::consent::control;
use crate::{output, stand_in};
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::Arc;
use std::time::{Duration, Instant};
use stride_base::{Error, Kind, Result};
use stride_consumer::Handlers;
use stride_consumer::internal::{Consumer, Topology};
use stride_model::member::Member;
use stride_model::run::RunId;
use stride_process::say;
use stride_process::server::Readiness;
use stride_process::{FailureLog, Node, program};
use stride_store::{POLL, RunView, Topic};
use tokio_util::sync::CancellationToken;

/// How often progress is written where there is no terminal to draw on.
const LINE_EVERY: Duration = Duration::from_secs(5);

struct Progress {
    bar: ProgressBar,
    /// When the run was first seen, with its rows and its progress then.
    first: Option<(Instant, i64, f64)>,
    written: Instant,
}

impl Progress {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24.green} {wide_msg}").unwrap_or(ProgressStyle::default_bar());
        Self { bar: ProgressBar::new(1_000).with_style(style), first: None, written: Instant::now() }
    }

    fn show(&mut self, view: &RunView) {
        let done = match view.run.spec.fleet {
            Some(_) => format!("{}/{} parts", view.parts.done, view.parts.total),
            None => format!("{}/{} ranges", view.ranges.done, view.ranges.total),
        };
        let (since, first_rows, first_share) = *self.first.get_or_insert((Instant::now(), view.rows, view.progress));
        let mut text = format!("run {}: {done}, {} rows", view.id, output::count(view.rows));
        if let Some(what) = &view.waiting_on {
            text += &format!("; waiting on: {}", output::plain(what));
        } else if view.progress > first_share {
            let seconds = since.elapsed().as_secs_f64();
            let left = Duration::try_from_secs_f64(seconds * (1.0 - view.progress) / (view.progress - first_share));
            let rate = output::count(((view.rows - first_rows) as f64 / seconds) as u64);
            text += &format!(", {rate} rows/s, {} left", output::duration(left.unwrap_or_default()));
        }
        if self.bar.is_hidden() && self.written.elapsed() > LINE_EVERY {
            self.written = Instant::now();
            say!("{text}");
        }
        self.bar.set_position((view.progress * 1_000.0) as u64);
        self.bar.set_message(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

async fn watch(node: &Node, id: RunId) -> Result<RunView> {
    let (mut rested, mut log) = (node.store.wake.listen(Topic::Rest), FailureLog::of("reading the run"));
    let mut progress = Progress::new();
    loop {
        let asked = Instant::now();
        match node.store.run_view(id).await {
            Err(error) if error.kind == Kind::Missing => return Err(error),
            Ok(view) if view.state.is_at_rest() => return Ok(view),
            read => log.note(read).iter().for_each(|view| progress.show(view)),
        }
        // The view counts every range, which for a long run must not become the store's main work.
        rested.wait((50 * asked.elapsed()).clamp(POLL, 4 * POLL)).await;
    }
}

fn left_to_cluster(id: RunId) -> Error {
    let help = format!("`stride status {id}` shows it, and `stride pause {id}` stops it");
    Kind::Stopped.error(format!("stopped following run {id}, which goes on in the cluster")).help(help)
}

/// Pauses the run, unless a cluster has it in hand.
async fn on_interrupt(node: &Node, own: &Member, id: RunId) -> Result<RunView> {
    let store = &node.store;
    if store.is_shared()
        && stand_in::has_leader(node).await?
        && !stand_in::is_needed(node, own, &store.run(id).await?).await?
    {
        return Err(left_to_cluster(id));
    }
    say!("pausing; a second Ctrl-C ends this process at once, which is safe");
    match control(node).pause(id).await {
        Err(error) if error.kind != Kind::Refused => Err(error),
        _ => store.run_view(id).await,
    }
}

async fn standing_by(node: &Arc<Node>, id: RunId, handlers: Handlers, interrupt: CancellationToken) -> Result<RunView> {
    let (consumer, done) =
        (Consumer::new(node.clone(), handlers, Topology::StandIn(id), None)?, CancellationToken::new());
    let own = consumer.member.clone();
    let follow = async {
        let _done = done.clone().drop_guard();
        let followed = async {
            match interrupt.run_until_cancelled(watch(node, id)).await {
                Some(view) => view,
                None => on_interrupt(node, &own, id).await,
            }
        };
        Ok(tokio::select! { view = followed => view, Err(error) = stand_in::lead(node, id) => Err(error) })
    };
    let (view, ()) = tokio::try_join!(follow, consumer.run(Readiness::default(), done.clone()))?;
    stand_in::tidy_up(node, id).await;
    view
}

pub async fn to_rest(node: &Arc<Node>, id: RunId, handlers: Handlers) -> Result<RunView> {
    let interrupt = program::stop_signal()?;
    if node.config.kafka.is_none() {
        return standing_by(node, id, handlers, interrupt).await;
    }
    interrupt.run_until_cancelled(watch(node, id)).await.ok_or_else(|| left_to_cluster(id))?
}
