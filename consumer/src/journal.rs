//! Gathers what handlers log, and sends it to the store in batches. Logging never waits, and a flood is only counted.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use stride_base::{Result, secret, time};
use stride_db::Rows;
use stride_effect::Private;
use stride_model::run::RunId;
use stride_process::FailureLog;
use stride_store::{LogLine, MAX_LOG_LINES, Store};

const SEND_EVERY: Duration = Duration::from_millis(250);
const LONGEST_LINE_CHARS: usize = 2_000;
/// Of a longer line, no more is looked at. It is far longer than what is kept, as a cut must not fall inside a secret.
const LONGEST_LINE_BYTES: usize = 32 << 10;
/// More than a run's log holds, so that nothing is dropped here that would have been kept.
const MOST_UNSENT_BYTES: usize = 3 << 20;

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One run's log on this consumer.
#[derive(Debug, Default)]
struct Log {
    /// With their bytes.
    unsent: Mutex<(Vec<LogLine>, usize)>,
    dropped: AtomicI64,
    is_full: AtomicBool,
    sending: tokio::sync::Mutex<()>,
}

/// The rows of a call. Their values are gathered only if it logs.
struct Given {
    rows: Arc<Rows>,
    key: Vec<String>,
    private: OnceLock<Private>,
}

impl Given {
    fn blank(&self, line: &str) -> String {
        let gather = || Private::of(&self.rows.columns, self.rows.iter(), &self.key, LONGEST_LINE_BYTES);
        self.private.get_or_init(gather).blank(line)
    }
}

impl std::fmt::Debug for Given {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows", self.rows.len())
    }
}

/// Writes in a run's log for one range.
#[derive(Clone, Debug)]
pub struct Pen {
    log: Arc<Log>,
    node: String,
    range: Option<i64>,
    given: Option<Arc<Given>>,
}

impl Pen {
    /// One that leaves out the values which these rows have outside their `key`.
    pub fn concealing(self, rows: Option<&Arc<Rows>>, key: Vec<String>) -> Self {
        Self { given: rows.map(|rows| Given { rows: rows.clone(), key, private: OnceLock::new() }.into()), ..self }
    }

    /// Takes whole lines.
    pub fn write(&self, text: &[u8]) {
        let lines = text.strip_suffix(b"\n").unwrap_or(text).split(|byte| *byte == b'\n');
        if self.log.is_full.load(Relaxed) {
            self.log.dropped.fetch_add(lines.count() as i64, Relaxed);
            return;
        }
        let (mut unsent, at) = (locked(&self.log.unsent), time::rfc3339(time::now()));
        for line in lines {
            if unsent.0.len() as i64 >= MAX_LOG_LINES || unsent.1 > MOST_UNSENT_BYTES {
                self.log.is_full.store(true, Relaxed);
                self.log.dropped.fetch_add(1, Relaxed);
                continue;
            }
            let masked = secret::mask(String::from_utf8_lossy(&line[..line.len().min(LONGEST_LINE_BYTES)]).trim_end());
            let masked = self.given.as_ref().map(|given| given.blank(&masked)).unwrap_or(masked);
            let mut text: String = masked.chars().take(LONGEST_LINE_CHARS).collect();
            text.extend((text.len() < masked.len()).then_some('…'));
            unsent.1 += text.len();
            unsent.0.push(LogLine {
                at: at.clone(),
                node: Some(self.node.clone()),
                range: self.range,
                text,
                ..LogLine::default()
            });
        }
    }
}

/// Cuts a stream into lines for a pen. What is left of the last is written when this is dropped.
pub struct LineWriter<'a> {
    pen: Option<&'a Pen>,
    unended: Vec<u8>,
}

impl<'a> LineWriter<'a> {
    pub fn new(pen: Option<&'a Pen>) -> Self {
        Self { pen, unended: Vec::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let Some(pen) = self.pen else { return };
        let (lines, rest) = bytes.split_at(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.unended.extend(lines);
            pen.write(&std::mem::take(&mut self.unended));
        }
        self.unended.extend(&rest[..rest.len().min(LONGEST_LINE_BYTES - self.unended.len())]);
    }
}

impl Drop for LineWriter<'_> {
    fn drop(&mut self) {
        self.pen.iter().filter(|_| !self.unended.is_empty()).for_each(|pen| pen.write(&self.unended));
    }
}

pub struct Journal {
    store: Store,
    logs: Mutex<HashMap<RunId, Arc<Log>>>,
}

impl Journal {
    pub fn new(store: Store) -> Self {
        Self { store, logs: Mutex::default() }
    }

    pub fn pen(&self, run: RunId, node: &str, range: Option<i64>) -> Pen {
        Pen { log: locked(&self.logs).entry(run).or_default().clone(), node: node.into(), range, given: None }
    }

    /// What the store does not take is kept for the next time.
    pub async fn send(&self, run: RunId) -> Result<()> {
        let Some(log) = locked(&self.logs).get(&run).cloned() else { return Ok(()) };
        let _turn = log.sending.lock().await;
        let (dropped, lines) = (log.dropped.load(Relaxed), locked(&log.unsent).0.clone());
        if lines.is_empty() && dropped == 0 {
            return Ok(());
        }
        let is_full = self.store.add_to_log(run, &lines, dropped).await?;
        let mut unsent = locked(&log.unsent);
        unsent.1 -= unsent.0.drain(..lines.len()).map(|line| line.text.len()).sum::<usize>();
        log.dropped.fetch_sub(dropped, Relaxed);
        log.is_full.fetch_or(is_full, Relaxed);
        Ok(())
    }

    pub async fn send_all(&self) -> Result<()> {
        let runs: Vec<_> = locked(&self.logs).keys().copied().collect();
        for run in runs {
            self.send(run).await?;
        }
        // One that has no pen gets no more lines.
        let is_spent = |log: &Arc<Log>| {
            Arc::strong_count(log) == 1 && locked(&log.unsent).0.is_empty() && log.dropped.load(Relaxed) == 0
        };
        locked(&self.logs).retain(|_, log| !is_spent(log));
        Ok(())
    }

    pub async fn keep_sending(&self) -> std::convert::Infallible {
        let mut failures = FailureLog::of("storing what handlers log");
        loop {
            tokio::time::sleep(SEND_EVERY).await;
            failures.note(self.send_all().await);
        }
    }
}
