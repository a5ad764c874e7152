//! Puts the jobs and calendars of included files, and the text of SQL files, into the main file's tree.

use crate::files::{Files, read_text};
use std::path::PathBuf;
use stride_base::Error;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// An error, and the offset that it is about.
pub(crate) type Misplaced = Box<(Error, usize)>;

pub(crate) struct SqlFile {
    pub path: PathBuf,
    pub text: String,
    /// That of the key which names it.
    pub offset: usize,
}

fn shift(value: &mut Spanned<DeValue<'_>>, by: usize) {
    let mut inner = std::mem::replace(value.get_mut(), DeValue::Boolean(false));
    match &mut inner {
        DeValue::Array(items) => items.iter_mut().for_each(|item| shift(item, by)),
        DeValue::Table(table) => *table = shifted(std::mem::take(table), by),
        _ => {}
    }
    *value = Spanned::new(value.span().start + by..value.span().end + by, inner);
}

fn shifted(table: DeTable<'_>, by: usize) -> DeTable<'_> {
    let mut moved = DeTable::new();
    for (key, mut value) in table {
        shift(&mut value, by);
        moved.insert(Spanned::new(key.span().start + by..key.span().end + by, key.into_inner()), value);
    }
    moved
}

/// `included` is the tree of the file that begins at `start`.
pub(crate) fn merge<'a>(
    root: &mut DeTable<'a>,
    included: DeTable<'a>,
    start: usize,
    files: &Files,
) -> Result<(), Misplaced> {
    for (section, value) in shifted(included, start) {
        let (span, kind) = (section.span(), section.get_ref().trim_end_matches('s').to_owned());
        let (DeValue::Table(entries), "jobs" | "calendars") = (value.into_inner(), section.get_ref().as_ref()) else {
            let message = format!(
                "an included file holds only [jobs.NAME] and [calendars.NAME], and not `{}`",
                section.get_ref()
            );
            return Err((Error::usage(message, "move that to the main file"), span.start).into());
        };
        let all = root.entry(section).or_insert_with(|| Spanned::new(span, DeValue::Table(DeTable::new())));
        let DeValue::Table(all) = all.get_mut() else { continue };
        for (name, entry) in entries {
            if let Some((first, _)) = all.get_key_value(name.get_ref().as_ref()) {
                let message = format!(
                    "the {kind} {:?} is defined twice, first at {}",
                    name.get_ref(),
                    files.location(first.span().start)
                );
                return Err((Error::usage(message, "rename or remove one"), name.span().start).into());
            }
            all.insert(name, entry);
        }
    }
    Ok(())
}

fn read_named(
    value: &mut Spanned<DeValue<'_>>,
    offset: usize,
    files: &Files,
    read: &mut Vec<SqlFile>,
) -> Result<(), Misplaced> {
    let named = match value.get_mut() {
        DeValue::Array(items) => return items.iter_mut().try_for_each(|item| read_named(item, offset, files, read)),
        DeValue::Table(table) => {
            table.get("file").and_then(|name| name.get_ref().as_str()).filter(|_| table.len() == 1)
        }
        _ => return Ok(()),
    };
    let Some(path) = named.map(|name| files.at(offset).beside(name)) else {
        return Err((Error::usage("this names no file of SQL", "write { file = \"fees.sql\" }"), offset).into());
    };
    let text = read_text(&path, "a path starts at the file that names it").map_err(|error| (error, offset))?;
    if text.trim().is_empty() {
        return Err((Error::usage(format!("{} is empty", path.display()), "write the statement in it"), offset).into());
    }
    *value.get_mut() = DeValue::String(text.trim_end().to_owned().into());
    read.push(SqlFile { path, text, offset });
    Ok(())
}

/// Puts its text in place of each `{ file = … }` of a job or a step.
pub(crate) fn read_sql_files(job: &mut DeTable<'_>, files: &Files, read: &mut Vec<SqlFile>) -> Result<(), Misplaced> {
    for (key, value) in job.iter_mut() {
        match key.get_ref().as_ref() {
            "sql" | "read" => read_named(value, key.span().start, files, read)?,
            "before" | "after" if let DeValue::Table(step) = value.get_mut() => read_sql_files(step, files, read)?,
            _ => {}
        }
    }
    Ok(())
}

impl SqlFile {
    /// The line of the first name in a message that the SQL has.
    pub fn line_about(&self, message: &str) -> Option<usize> {
        let quoted = message.split(['"', '`', '\'']).skip(1).step_by(2);
        let words = message
            .split([' ', ',', ';'])
            .filter(|word| word.starts_with([':', '{']) || word.chars().all(char::is_uppercase));
        let names = words.chain(quoted).filter(|name| name.len() > 1);
        names.filter_map(|name| self.text.lines().position(|line| line.contains(name))).next().map(|at| at + 1)
    }
}
