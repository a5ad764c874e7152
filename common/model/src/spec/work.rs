//! What a job does. A new kind of job is a variant here, and a file in the `effect` layer.

use super::{Removal, Restore};
use crate::job::{Mode, Success};
use std::collections::BTreeMap;
use stride_base::{Error, Setting};

#[derive(Clone, Debug)]
pub enum Work {
    Sql(Sql),
    Copy(Copy),
    Call(Call),
    Undo(Undo),
    Removal(Removal),
    Restore(Restore),
    /// A stored job that this release cannot compile, and why.
    Unusable(Error),
}

/// Statements that run as one transaction.
#[derive(Clone, Debug, Default)]
pub struct Sql {
    pub statements: Vec<String>,
}

/// Rows that go straight from `read` to `write`.
#[derive(Clone, Debug)]
pub struct Copy {
    pub read: Read,
    pub write: Write,
}

/// Code outside the database, where no transaction can undo what it does.
#[derive(Clone, Debug)]
pub struct Call {
    pub code: Code,
    pub read: Option<Read>,
    pub write: Option<Write>,
    /// Whether the code has no outside effect, and so may be called again with other rows.
    pub is_pure: bool,
}

/// Takes back what another run has recorded. Its parts are that run's records.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Undo {
    /// The run that is taken back.
    pub of: uuid::Uuid,
    /// Whether it overwrites what has been written since.
    pub is_forced: bool,
}

#[derive(Clone, Debug)]
pub enum Code {
    Command(Program),
    Url(Service),
    Handler(String),
}

#[derive(Clone, Debug)]
pub struct Service {
    pub url: Setting,
    pub headers: BTreeMap<String, Setting>,
    pub success: Success,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub program: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, Setting>,
    pub cwd: Option<String>,
    /// Whether it stays running from one chunk to the next.
    pub is_worker: bool,
}

#[derive(Clone, Debug)]
pub struct Read {
    pub sql: String,
    pub reading: Reading,
}

/// Who runs `read`, and how.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// The consumer, ahead of the piece's transaction.
    Pulled,
    /// The consumer, in the piece's transaction, with the rows locked.
    Locked,
    /// The leader, which sends the rows with the range.
    Pushed,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub source: String,
    pub table: String,
    pub mode: Mode,
    pub on: Vec<String>,
    pub if_unchanged: Vec<String>,
    pub may_be_empty: bool,
}

impl Work {
    pub fn statements(&self) -> &[String] {
        if let Self::Sql(sql) = self { &sql.statements } else { &[] }
    }

    pub fn undo(&self) -> Option<&Undo> {
        if let Self::Undo(undo) = self { Some(undo) } else { None }
    }

    /// Whether it takes back what the job's own work has done. No edit of the job changes it.
    pub fn is_reversal(&self) -> bool {
        matches!(self, Self::Undo(_) | Self::Restore(_))
    }

    pub fn code(&self) -> Option<&Code> {
        if let Self::Call(call) = self { Some(&call.code) } else { None }
    }

    /// Whether it calls code that may do what no rollback takes back.
    pub fn has_outside_effect(&self) -> bool {
        matches!(self, Self::Call(call) if !call.is_pure)
    }

    pub fn read(&self) -> Option<&Read> {
        match self {
            Self::Copy(copy) => Some(&copy.read),
            Self::Call(call) => call.read.as_ref(),
            _ => None,
        }
    }

    pub fn write(&self) -> Option<&Write> {
        match self {
            Self::Copy(copy) => Some(&copy.write),
            Self::Call(call) => call.write.as_ref(),
            _ => None,
        }
    }

    pub fn is_pushed(&self) -> bool {
        self.read().is_some_and(|read| read.reading == Reading::Pushed)
    }

    /// Whether a piece locks its rows before it does anything to them.
    pub fn locks_rows(&self) -> bool {
        self.moves_rows()
            || self.statements().len() > 1
            || self.read().is_some_and(|read| read.reading == Reading::Locked)
    }

    /// The SQL that runs for each piece, with the key that gives it.
    pub fn piece_sql(&self) -> impl Iterator<Item = (&'static str, &String)> {
        self.statements().iter().map(|sql| ("sql", sql)).chain(self.read().map(|read| ("read", &read.sql)))
    }
}

impl Code {
    pub(super) fn settings(&self) -> Vec<&Setting> {
        match self {
            Self::Command(program) => program.env.values().collect(),
            Self::Url(Service { url, headers, .. }) => headers.values().chain([url]).collect(),
            Self::Handler(_) => Vec::new(),
        }
    }
}
