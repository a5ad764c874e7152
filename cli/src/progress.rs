//! The bar, or the lines, that show how far a followed run or flow has come.

use crate::output;
use indicatif::{ProgressBar, ProgressStyle};
use std::collections::HashSet;
use std::time::{Duration, Instant};
use stride_base::{count, counted};
use stride_model::flow::Standing;
use stride_model::run::State;
use stride_process::say;
use stride_store::{FlowView, RunView};

/// How often progress is written where there is no terminal to draw on.
const LINE_EVERY: Duration = Duration::from_secs(5);
/// Of a flow's jobs that are at work.
const MOST_NAMED: usize = 6;

pub struct Progress {
    bar: ProgressBar,
    /// When the run was first seen, with its rows and its progress then.
    first: Option<(Instant, i64, f64)>,
    written: Instant,
    /// The jobs of a flow whose end has been shown.
    ended: HashSet<String>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24.green} {wide_msg}").unwrap_or(ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(1_000).with_style(style),
            first: None,
            written: Instant::now(),
            ended: HashSet::new(),
        }
    }

    pub fn show(&mut self, view: &RunView) {
        let done = match view.fleet {
            true => format!("{}/{} parts", view.parts.done, view.parts.total),
            false => format!("{}/{} ranges", view.ranges.done, view.ranges.total),
        };
        let (since, first_rows, first_share) = *self.first.get_or_insert((Instant::now(), view.rows, view.progress));
        let mut text = format!("run {}: {done}, {} rows", view.id, count(view.rows));
        if let Some(what) = &view.waiting_on {
            text += &format!("; waiting on: {}", output::plain(what));
        } else if view.progress > first_share {
            let seconds = since.elapsed().as_secs_f64();
            let left = Duration::try_from_secs_f64(seconds * (1.0 - view.progress) / (view.progress - first_share));
            let rate = count(((view.rows - first_rows) as f64 / seconds) as u64);
            text += &format!(", {rate} rows/s, {} left", output::duration(left.unwrap_or_default()));
        }
        self.draw(view.progress, text);
    }

    pub fn show_flow(&mut self, flow: &FlowView) {
        let count = |state| flow.jobs.iter().filter(|job| job.state == Standing::Has(state)).count();
        let mut text = format!("flow {}: {}/{} jobs", flow.id, count(State::Succeeded), flow.jobs.len());
        for job in flow
            .jobs
            .iter()
            .filter(|job| matches!(job.state, Standing::Has(state) if !state.is_at_rest()))
            .take(MOST_NAMED)
        {
            text += &format!("; {} {:.0}%, {}", job.job, 100.0 * job.progress, counted(job.rows, "row"));
            text.extend(job.waiting_on.iter().map(|what| format!(", waiting on: {what}")));
        }
        for job in &flow.jobs {
            if matches!(job.state, Standing::Has(state) if state.is_at_rest()) && self.ended.insert(job.job.clone()) {
                self.bar.println(output::plain(&format!("{}: {}; {}", job.job, job.state, counted(job.rows, "row"))));
            }
        }
        self.draw(flow.jobs.iter().map(|job| job.progress).sum::<f64>() / flow.jobs.len() as f64, output::plain(&text));
    }

    fn draw(&mut self, share: f64, text: String) {
        if self.bar.is_hidden() && self.written.elapsed() > LINE_EVERY {
            self.written = Instant::now();
            say!("{text}");
        }
        self.bar.set_position((share * 1_000.0) as u64);
        self.bar.set_message(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
