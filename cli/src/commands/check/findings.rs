//! What `check` has found: printed as it is found or, for `--json`, at the end.

use crate::output::{self, line};
use serde::Serialize;
use stride_base::{Error, Kind, Result, counted};
use stride_process::say;

#[derive(Serialize)]
struct Finding {
    /// `ok`, `note` or `error`.
    level: &'static str,
    subject: String,
    message: String,
    help: Option<String>,
    location: Option<Box<str>>,
}

#[derive(Default)]
pub struct Findings {
    as_json: bool,
    all: Vec<Finding>,
    status: u8,
    pub problems: usize,
    pub is_file_sound: bool,
    pub is_store_sound: bool,
}

impl Findings {
    pub fn of_file(mistakes: &[Error], as_json: bool) -> Self {
        let mut findings = Self { as_json, is_file_sound: mistakes.is_empty(), ..Self::default() };
        for mistake in mistakes {
            findings.add_error("file", mistake);
            if !as_json {
                say!("{}", mistake.report());
            }
        }
        findings
    }

    fn add_error(&mut self, what: &str, error: &Error) {
        self.status = self.status.max(if error.kind == Kind::Unreachable { 1 } else { 2 });
        self.problems += 1;
        let Error { message, help, location, .. } = error.clone();
        self.all.push(Finding { level: "error", subject: what.into(), message, help, location });
    }

    fn add(&mut self, level: &'static str, what: &str, message: String) {
        self.show([format!("{level}: {what}: {message}")]);
        self.all.push(Finding { level, subject: what.into(), message, help: None, location: None });
    }

    /// Lines that only a person is given.
    pub fn show(&self, lines: impl IntoIterator<Item = String>) {
        if !self.as_json {
            lines.into_iter().for_each(line);
        }
    }

    /// What is no problem, and worth knowing.
    pub fn remark(&mut self, what: &str, message: impl ToString) {
        self.add("note", what, message.to_string());
    }

    /// Tells whether it is sound.
    pub fn note(&mut self, what: &str, result: Result<&str>) -> bool {
        match &result {
            Ok(said) => self.add("ok", what, said.to_string()),
            Err(error) => {
                let is_named = error.message.replace('"', "").contains(what);
                self.show([if is_named { error.report() } else { error.clone().context(what).report() }]);
                self.add_error(what, error);
            }
        }
        result.is_ok()
    }

    /// Returns the exit status.
    pub fn finish(self) -> Result<u8> {
        match self.problems {
            problems if self.as_json => {
                output::json(&serde_json::json!({ "problems": problems, "findings": self.all }))?
            }
            0 => line("no problems"),
            problems => line(counted(problems, "problem")),
        }
        Ok(self.status)
    }
}
