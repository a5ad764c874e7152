//! Sends what one thread logs, through `tracing` or `log`, to a listener as well.

use std::cell::RefCell;
use std::sync::Arc;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::{Layer, Registry};

pub type Listener = Arc<dyn Fn(&[u8]) + Send + Sync>;

thread_local! {
    static LISTENER: RefCell<Option<Listener>> = const { RefCell::new(None) };
}

struct ToListener;

impl std::io::Write for ToListener {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        LISTENER.with_borrow(|listener| listener.iter().for_each(|listener| listener(line)));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Ends a capture, also at a panic.
struct Capturing;

impl Drop for Capturing {
    fn drop(&mut self) {
        LISTENER.set(None);
    }
}

pub fn capturing<T>(listener: Option<Listener>, work: impl FnOnce() -> T) -> T {
    LISTENER.set(listener);
    let _capturing = Capturing;
    work()
}

pub(crate) fn layer() -> impl Layer<Registry> {
    let is_heard =
        dynamic_filter_fn(|event, _| *event.level() <= LevelFilter::INFO && LISTENER.with_borrow(Option::is_some));
    let lines =
        tracing_subscriber::fmt::layer().without_time().with_ansi(false).with_target(false).with_writer(|| ToListener);
    lines.with_filter(is_heard.with_max_level_hint(LevelFilter::INFO))
}
