//! The file as a TOML tree that remembers its lines, so that an error can say where its key stands.

use crate::files::{File, Files};
use crate::merging::{self, Misplaced, SqlFile};
use crate::preparing::{prepare, table};
use serde::de::DeserializeOwned;
use std::cell::Cell;
use stride_base::error::suggest;
use stride_base::{Error, Kind, Result};
use toml::Spanned;
use toml::de::DeTable;

pub(super) struct Document<'a> {
    files: &'a Files,
    pub sql_files: Vec<SqlFile>,
    root: Spanned<DeTable<'a>>,
    /// Where the last error was pointed.
    blamed: Cell<usize>,
}

/// Removes the innermost keys that stand at an offset, but no part of a job's key.
fn remove_at(keys: &mut DeTable<'_>, offset: usize, path: &[String], removed: &mut Vec<Vec<String>>) {
    let mut blamed = Vec::new();
    for (key, value) in keys.iter_mut() {
        let (path, before) = ([path, &[key.get_ref().to_string()]].concat(), removed.len());
        let is_here = key.span().contains(&offset) || value.span().contains(&offset);
        if let Some(inner) = table(value).filter(|_| path.len() < 3 || path[2] == "calendar") {
            remove_at(inner, offset, &path, removed);
            removed.iter_mut().for_each(|path| path.truncate(3));
        }
        if is_here && removed.len() == before {
            blamed.push(key.get_ref().to_string());
            removed.push(path);
        }
    }
    blamed.iter().for_each(|key| _ = keys.remove(key.as_str()));
}

impl<'a> Document<'a> {
    pub fn parse(files: &'a Files) -> Result<Self> {
        let (document, unknown_calendars) = Self::parse_leniently(files)?;
        unknown_calendars.into_iter().next().map_or(Ok(document), Err)
    }

    fn gather(&mut self) -> Result<()> {
        let files = self.files;
        for file in &files.0 {
            let tree = DeTable::parse(&file.text).map_err(|error| self.explain_syntax(file, &error))?;
            match file.start {
                0 => self.root = tree,
                start => merging::merge(self.root.get_mut(), tree.into_inner(), start, files)
                    .map_err(|wrong| self.at_offset(wrong.0, wrong.1))?,
            }
        }
        self.sql_files = self.read_sql_files().map_err(|wrong| self.at_offset(wrong.0, wrong.1))?;
        Ok(())
    }

    fn read_sql_files(&mut self) -> Result<Vec<SqlFile>, Misplaced> {
        let files = self.files;
        let mut sql_files = Vec::new();
        for (section, value) in self.root.get_mut().iter_mut() {
            let jobs: Vec<_> = match (section.get_ref().as_ref(), table(value)) {
                ("defaults", Some(defaults)) => vec![defaults],
                ("jobs", Some(jobs)) => jobs.iter_mut().filter_map(|(_, job)| table(job)).collect(),
                _ => Vec::new(),
            };
            for job in jobs {
                merging::read_sql_files(job, files, &mut sql_files)?;
            }
        }
        Ok(sql_files)
    }

    /// A job loses a `calendar` that the file lacks, and there is an error for each.
    pub fn parse_leniently(files: &'a Files) -> Result<(Self, Vec<Error>)> {
        let mut document =
            Self { files, sql_files: Vec::new(), root: Spanned::new(0..0, DeTable::new()), blamed: Cell::new(0) };
        document.gather()?;
        let unknown_calendars = prepare(document.root.get_mut());
        let unknown_calendars =
            unknown_calendars.into_iter().map(|(error, offset)| document.at_offset(error, offset)).collect();
        Ok((document, unknown_calendars))
    }

    /// Tells whether it was there.
    pub fn remove(&mut self, path: &[&str]) -> bool {
        let Some((last, parents)) = path.split_last() else { return false };
        let parent = parents.iter().try_fold(self.root.get_mut(), |parent, step| parent.get_mut(*step).and_then(table));
        parent.is_some_and(|parent| parent.remove(*last).is_some())
    }

    /// Takes out the key that an error points at, wherever it has been copied to. Returns the paths that it had.
    pub fn remove_blamed(&mut self, error: &Error) -> Vec<Vec<String>> {
        let mut offset = self.blamed.get();
        // The error may be of another reading of the same text, which knows only its line.
        if let Some(location) = error.location.as_deref().filter(|at| !at.ends_with(&self.files.location(offset))) {
            offset = self.files.offset_of(location).unwrap_or(offset);
        }
        let mut removed = Vec::new();
        remove_at(self.root.get_mut(), offset, &[], &mut removed);
        removed
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(toml::de::Deserializer::from(self.root.clone())).map_err(|error| self.explain(&error, 0))
    }

    /// Names what text pasted from a web page brings along, and an editor does not show.
    fn explain_syntax(&self, file: &File, error: &toml::de::Error) -> Error {
        let before = file.text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let line = file.text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or_default();
        let help = if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "the line has a no-break or wide space: type a plain one"
        } else if line.contains(['“', '”', '‘', '’']) {
            "the line has curly quotes: type straight ones"
        } else if line.starts_with("```") {
            "remove the Markdown fence"
        } else {
            return self.explain(error, file.start);
        };
        self.explain(error, file.start).help(help)
    }

    /// Words a TOML error without quoting the file, whose line may hold a password.
    fn explain(&self, error: &toml::de::Error, start: usize) -> Error {
        let message = error.message();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let explained = if let Some(kind) = message.strip_prefix("unknown ").filter(|rest| rest.contains("expected")) {
            let given = quoted.next().unwrap_or_default();
            let kind = if kind.starts_with("field") { "key" } else { "value" };
            Error::usage(format!("unknown {kind} `{given}`"), suggest(given, quoted))
        } else if let Some((given, wanted)) =
            message.strip_prefix("invalid type: ").and_then(|m| m.rsplit_once(", expected "))
        {
            let given = given.split([' ', '`']).next().unwrap_or_default();
            let help = match wanted {
                "a string" => "put it in quotes; a duration needs its unit, as in \"10s\"",
                "a sequence" => "write a list, as in [\"python3\", \"settle.py\"]",
                "a boolean" => "write true or false, without quotes",
                "u32" | "u64" | "i32" | "usize" => "write a whole number, without quotes",
                _ => "write a table: a [section], or { key = value }",
            };
            Error::usage(format!("this key does not take a value of the type {given}"), help)
        } else {
            match message.split_once("; ") {
                Some((message, help)) => Error::usage(message, help),
                None => Kind::Usage.error(message),
            }
        };
        self.at_offset(explained, start + error.span().map_or(0, |span| span.start))
    }

    fn at_offset(&self, mut error: Error, offset: usize) -> Error {
        let named: Vec<_> = self.sql_files.iter().filter(|file| file.offset == offset).collect();
        let about = named.iter().find_map(|file| Some((file, file.line_about(&error.message)?)));
        let in_sql = about
            .or(named.first().map(|file| (file, 1)))
            .map(|(file, line)| format!("{}:{line}, named at ", file.path.display()));
        error.location = Some((in_sql.unwrap_or_default() + &self.files.location(offset)).into());
        self.blamed.set(offset);
        error
    }

    /// Points `error` at the deepest key of `path` that the file has.
    pub fn locate(&self, error: Error, path: &[&str]) -> Error {
        let mut table = Some(self.root.get_ref());
        let mut offset = 0;
        for step in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*step)) else { break };
            offset = key.span().start;
            table = value.get_ref().as_table();
        }
        self.at_offset(error, offset)
    }
}
