//! Following a run until it rests, and doing its work here when there is no cluster.

use crate::output;
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::Arc;
use std::time::{Duration, Instant};
use stride_common::node::Node;
use stride_common::run::RunId;
use stride_common::service::{self, Readiness, Trouble};
use stride_common::store::RunView;
use stride_common::wake::{POLL, Topic};
use stride_common::{Kind, Result, queue};
use stride_consumer::Handlers;
use stride_consumer::internal::Consumer;
use stride_producer::control;
use stride_producer::duties::{Lead, notify, prune};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// How often progress is written where there is no terminal to draw on.
const LINE_EVERY: Duration = Duration::from_secs(5);

struct Progress {
    bar: ProgressBar,
    /// When the run was first seen, with its rows and done ranges then.
    first: Option<(Instant, i64, i64)>,
    written: Instant,
}

impl Progress {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24.green} {wide_msg}").unwrap_or(ProgressStyle::default_bar());
        Self { bar: ProgressBar::new(1).with_style(style), first: None, written: Instant::now() }
    }

    fn show(&mut self, view: &RunView) {
        let (done, total) = (view.ranges.done, view.ranges.total);
        let (since, first_rows, first_done) = *self.first.get_or_insert((Instant::now(), view.rows, done));
        let mut text = format!("run {}: {done}/{total} ranges, {} rows", view.id, output::count(view.rows));
        if let Some(what) = &view.waiting_on {
            text += &format!("; waiting on: {}", output::plain(what));
        } else if done > first_done {
            let seconds = since.elapsed().as_secs_f64();
            let left = Duration::try_from_secs_f64(seconds * (total - done) as f64 / (done - first_done) as f64);
            let rate = output::count(((view.rows - first_rows) as f64 / seconds) as u64);
            text += &format!(", {rate} rows/s, {} left", output::duration(left.unwrap_or_default()));
        }
        if self.bar.is_hidden() && self.written.elapsed() > LINE_EVERY {
            self.written = Instant::now();
            eprintln!("{text}");
        }
        self.bar.set_length(total.max(1).unsigned_abs());
        self.bar.set_position(done.unsigned_abs());
        self.bar.set_message(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

async fn watch(node: &Node, id: RunId) -> Result<RunView> {
    let (mut rested, mut trouble) = (node.wake.listen(Topic::Rest), Trouble::of("reading the run"));
    let mut progress = Progress::new();
    loop {
        let asked = Instant::now();
        match node.store.run_view(id).await {
            Err(error) if error.kind == Kind::Missing => return Err(error),
            Ok(view) if view.state.is_at_rest() => return Ok(view),
            read => trouble.note(read).iter().for_each(|view| progress.show(view)),
        }
        // The view counts every range, which for a long run must not become the store's main work.
        rested.wait((50 * asked.elapsed()).clamp(POLL, 4 * POLL)).await;
    }
}

async fn embedded(node: &Arc<Node>, id: RunId, handlers: Handlers, interrupt: CancellationToken) -> Result<RunView> {
    let ((outbox, inbox), stop) = (queue::channel(), CancellationToken::new());
    let consumer = Consumer { node: node.clone(), handlers, address: None, ready: Readiness::default() };
    let lead = AbortOnDropHandle::new(tokio::spawn(Lead::new(node.clone(), outbox, None, Some(id)).run()));
    let drive = async {
        let _stop = stop.clone().drop_guard();
        tokio::select! {
            view = watch(node, id) => return view,
            () = interrupt.cancelled() => eprintln!("pausing; a second Ctrl-C ends this process at once, which is safe"),
            _ = lead => return Err(Kind::Failed.error("the run's scheduler stopped").help("run the command again")),
        }
        match control::pause(node, id).await {
            Err(error) if error.kind != Kind::Refused => Err(error),
            _ => node.store.run_view(id).await,
        }
    };
    let (view, ()) = tokio::try_join!(async { Ok(drive.await) }, consumer.run(inbox, stop.clone()))?;
    Trouble::of("notifying").note(notify::pass(node, Some(id)).await);
    Trouble::of("pruning").note(prune::pass(node, &mut Default::default()).await);
    view
}

pub async fn to_rest(node: &Arc<Node>, id: RunId, handlers: Handlers) -> Result<RunView> {
    let interrupt = service::stop_signal()?;
    if node.config.kafka.is_none() {
        return embedded(node, id, handlers, interrupt).await;
    }
    tokio::select! {
        view = watch(node, id) => view,
        () = interrupt.cancelled() => Err(Kind::Stopped
            .error(format!("stopped following run {id}, which goes on in the cluster"))
            .help(format!("`stride status {id}` shows it, and `stride pause {id}` stops it"))),
    }
}
