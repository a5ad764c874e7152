//! A program under test, running or ended.

use super::{get, wait_for, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use tempfile::NamedTempFile;

/// One of the workspace's programs, such as `stride-consumer` or `examples/settle`.
/// `STRIDE_PROGRAMS` names a directory with another build of them.
pub fn program(name: &str) -> PathBuf {
    let built = || Path::new(env!("CARGO_BIN_EXE_stride")).with_file_name(name);
    std::env::var_os("STRIDE_PROGRAMS").map_or_else(built, |directory| Path::new(&directory).join(name))
}

#[derive(Debug)]
pub struct Output {
    /// 128 and the signal's number, if one ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        Self { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that either stream has the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.has(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn has(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in:\n{}\n{}", self.stdout, self.stderr))
    }
}

/// Killed when it is dropped. If the test is failing, the end of its log is printed.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Whether a name that `stride nodes` or `stride events` shows is this process's.
    pub fn is(&self, node: &serde_json::Value) -> bool {
        node.as_str().is_some_and(|node| node.split(':').nth(1) == Some(&self.id().to_string()))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let status = wait_for("the process ends", || self.child.try_wait().unwrap());
        std::process::Output { status, stdout: std::fs::read(&self.stdout).unwrap(), stderr: self.log().into() }.into()
    }

    /// Where a service answers HTTP.
    pub fn url(&self) -> String {
        wait_for("the service listens", || {
            let log = self.log();
            assert!(!log.lines().any(|line| line.starts_with("error: ")), "{log}");
            Some(log.split_once("listening on ")?.1.split_once('\n')?.0.split('"').next()?.into())
        })
    }

    pub fn is_ready(&self) -> bool {
        get(&format!("{}/readyz", self.url())).is_some_and(|(status, _)| status == 200)
    }

    pub fn ready(self) -> Self {
        wait_until("the service is ready", || self.is_ready());
        self
    }

    /// The sum of the series that start with `name`, which may include labels.
    pub fn metric(&self, name: &str) -> f64 {
        let page = get(&format!("{}/metrics", self.url())).unwrap().1;
        let named = |line: &&str| line.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '{', ',', '}']));
        page.lines().filter(named).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- process {}\n{}", self.id(), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
