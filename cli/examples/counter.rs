//! A `stride` with one small handler for each thing that a handler can do. The tests drive it.

use serde::{Deserialize, Serialize};
use std::io::Write;
use std::time::Duration;
use stride::{Context, Failure, Handler, Handlers};

#[derive(Deserialize, Serialize)]
struct Counter {
    id: i64,
    n: i64,
}

fn counted(rows: Vec<Counter>) -> Vec<Counter> {
    rows.into_iter().map(|Counter { id, n }| Counter { id, n: n + 1 }).collect()
}

/// Adds a line to `notes.txt` in the working directory.
fn note(context: &Context, what: &str) -> std::io::Result<()> {
    let mut file = std::fs::File::options().create(true).append(true).open("notes.txt")?;
    file.write_all(format!("{what} {}\n", context.node()).as_bytes())
}

/// Adds 1 to each row's `n`.
struct Count;

impl Handler for Count {
    type Input = Counter;
    type Output = Counter;

    async fn handle(&self, _: &Context, rows: Vec<Counter>) -> Result<Vec<Counter>, Failure> {
        Ok(counted(rows))
    }
}

/// The same for rows that have a `note`, which it gives back too.
struct CountWhole;

#[derive(Deserialize, Serialize)]
struct Noted {
    id: i64,
    n: i64,
    note: String,
}

impl Handler for CountWhole {
    type Input = Noted;
    type Output = Noted;

    async fn handle(&self, _: &Context, rows: Vec<Noted>) -> Result<Vec<Noted>, Failure> {
        Ok(rows.into_iter().map(|row| Noted { n: row.n + 1, ..row }).collect())
    }
}

/// Counts on another thread, and notes each call of its listeners.
struct Listen;

impl Handler for Listen {
    type Input = Counter;
    type Output = Counter;

    async fn before(&self, context: &Context) -> Result<(), Failure> {
        context.log("about to count");
        Ok(note(context, "before")?)
    }

    async fn handle(&self, context: &Context, rows: Vec<Counter>) -> Result<Vec<Counter>, Failure> {
        tracing::info!("counting {} rows", rows.len());
        note(context, "handle")?;
        context.blocking(|| counted(rows)).await
    }

    async fn after(&self, context: &Context) {
        note(context, "after").ok();
    }
}

/// Counts, but at a row whose `n` is negative it fails in the way that the parameter `fault` names.
/// With `stall`, it never begins.
struct Fail;

impl Handler for Fail {
    type Input = Counter;
    type Output = Counter;

    async fn before(&self, context: &Context) -> Result<(), Failure> {
        if context.param::<String>("fault").is_ok_and(|fault| fault == "stall") {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn handle(&self, context: &Context, rows: Vec<Counter>) -> Result<Vec<Counter>, Failure> {
        for Counter { id, .. } in rows.iter().filter(|row| row.n < 0) {
            note(context, "fault")?;
            let message = format!("row {id} is negative");
            match context.param::<String>("fault")?.as_str() {
                "panic" => panic!("{message}"),
                "skip" => context.skip([id], message),
                "retry" => return Err(Failure::retry_after(message, Duration::from_millis(100))),
                "block" => std::thread::sleep(Duration::from_secs(3_600)),
                "wait" => {
                    context.cancelled().await;
                    note(context, "cancelled")?;
                }
                _ => return Err(Failure::give_up(message)),
            }
        }
        Ok(counted(rows))
    }
}

/// Has no table. Each call fetches the first line of `queue.txt`, until none is left.
struct Drain;

impl Handler for Drain {
    type Input = ();
    type Output = Counter;

    async fn handle(&self, context: &Context, _: Vec<()>) -> Result<Vec<Counter>, Failure> {
        let queue = std::fs::read_to_string("queue.txt")?;
        let Some((first, rest)) = queue.split_once('\n') else { return Ok(Vec::new()) };
        std::fs::write("queue.txt", rest)?;
        note(context, context.idempotency_key())?;
        context.call_again();
        Ok(vec![Counter { id: first.parse()?, n: 1 }])
    }
}

/// Only waits, for the parameter `milliseconds`.
struct Wait;

impl Handler for Wait {
    type Input = ();
    type Output = ();

    async fn handle(&self, context: &Context, _: Vec<()>) -> Result<Vec<()>, Failure> {
        std::thread::sleep(Duration::from_millis(context.param("milliseconds")?));
        Ok(Vec::new())
    }
}

fn main() -> std::process::ExitCode {
    let handlers = Handlers::new().with("count", Count).with("listen", Listen).with("fail", Fail);
    stride::main(handlers.with("count_whole", CountWhole).with("drain", Drain).with("wait", Wait))
}
