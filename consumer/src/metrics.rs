//! The consumer's metrics.

use prometheus::{HistogramVec, IntCounterVec, IntGauge, histogram_opts, opts};
use std::sync::LazyLock;
use stride_process::server::register;

fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(opts!(name, help), labels))
}

pub static RANGES: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("stride_ranges_completed_total", "Ranges done", &["job_name"]));
pub static CHUNKS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("stride_chunks_total", "Chunks that were done, failed or returned", &["job_name", "outcome"])
});
pub static ROWS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("stride_rows_total", "Rows committed", &["job_name"]));
pub static DROPPED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("stride_messages_dropped_total", "Messages that led to no work", &["reason"]));
pub static BUSY: LazyLock<IntGauge> =
    LazyLock::new(|| register(IntGauge::new("stride_threads_busy", "Threads at work")));
pub static DURATION: LazyLock<HistogramVec> = LazyLock::new(|| {
    let buckets = vec![0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 300.0];
    let options = histogram_opts!("stride_chunk_duration_seconds", "The time that a chunk held a thread", buckets);
    register(HistogramVec::new(options, &["job_name"]))
});

pub fn init() {
    BUSY.set(0);
    for reason in ["unreadable", "stale"] {
        DROPPED.with_label_values(&[reason]);
    }
}

/// Counts a thread as busy for as long as it lives.
pub struct Busy(());

impl Busy {
    pub fn start() -> Self {
        BUSY.inc();
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.dec();
    }
}
