//! What the tests and the benchmark stand on: servers, fresh databases, and Stride's processes.
#![allow(dead_code, unused_imports)]

mod database;
mod long_calls;
mod parquet;
mod payments;
mod process;
mod proxy;
mod services;
mod site;
mod slice;

pub use database::{Database, Engine, Session};
pub use long_calls::LongCalls;
pub use parquet::{archived_rows, files_under};
pub use payments::Payments;
pub use process::{Output, Process, program};
pub use proxy::{Fate, Point, Proxy};
pub use services::{Services, Started};
pub use site::Site;
pub use slice::sliced;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Generous, as the machine may be busy. A test that passes never waits this long.
pub const DEADLINE: Duration = Duration::from_secs(120);

pub fn block_on<T>(work: impl Future<Output = stride_base::Result<T>>) -> T {
    RUNTIME.block_on(work).unwrap_or_else(|error| panic!("{}", error.report()))
}

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// The certificate of an authority that has signed nothing.
static STRANGER: LazyLock<std::path::PathBuf> = LazyLock::new(|| {
    let file =
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(concat!(env!("CARGO_CRATE_NAME"), "-authority.pem"));
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=stranger -keyout /dev/null -out".split(' ');
    assert!(std::process::Command::new("openssl").args(request).arg(&file).output().unwrap().status.success());
    file
});

/// Waits for `probe` to give a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The status and the body, unless nothing answers.
pub fn get(url: &str) -> Option<(u16, String)> {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build().unwrap());
    RUNTIME.block_on(async {
        let answer = CLIENT.get(url).send().await.ok()?;
        Some((answer.status().as_u16(), answer.text().await.ok()?))
    })
}

/// Serves `routes` on loopback for as long as the tests run, and returns the base URL.
pub fn mock(routes: axum::Router) -> String {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(async { axum::serve(listener, routes).await });
    url
}

/// A URL for `notify`, and the bodies that have been posted to it.
pub fn listener() -> (String, impl Fn() -> Vec<serde_json::Value>) {
    let bodies = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let kept = bodies.clone();
    let note = move |axum::Json(body): axum::Json<serde_json::Value>| async move { kept.lock().unwrap().push(body) };
    (mock(axum::Router::new().fallback(note)), move || bodies.lock().unwrap().clone())
}

/// Has a process, and so a SQLite store, read its clock from a file such as `+86400`.
pub fn with_clock<'c>(command: &'c mut std::process::Command, file: &std::path::Path) -> &'c mut std::process::Command {
    static LIBRARY: LazyLock<String> = LazyLock::new(|| {
        let asked = std::process::Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
        String::from_utf8(asked.expect("faketime is installed: use scripts/test").stdout).unwrap().trim().into()
    });
    command.env("LD_PRELOAD", &*LIBRARY).env("FAKETIME_TIMESTAMP_FILE", file).env("FAKETIME_CACHE_DURATION", "1");
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("FAKETIME_FORCE_MONOTONIC_FIX", "0")
}

fn unique_name() -> String {
    format!("t{}", &uuid::Uuid::new_v4().simple().to_string()[..12])
}

/// Keys of a job on the table `t`: one statement that counts, and a list that counts twice.
pub const INC: &str = "sql = 'UPDATE t SET n = n + 1 WHERE {chunk}'";
pub const LIST: &str = "sql = ['UPDATE t SET n = n + 1 WHERE {chunk}', 'UPDATE t SET n = n + 1 WHERE {chunk}']";
/// A copy into `u`, and every column passed through a command and written back.
pub const COPY: &str = "read = 'SELECT * FROM t WHERE {chunk}'\nwrite = { table = 'u', mode = 'insert' }";
pub const CAT: &str = "read = 'SELECT * FROM t WHERE {chunk}'\ncommand = ['cat']\nwrite = {}";
