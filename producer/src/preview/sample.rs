//! A trial's changes as a reviewer reads them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stride_db::Value;
use stride_effect::preview::{Cells, Change, Changes};

/// Longer values are cut here, and whole in a preview's `changes`.
const WIDEST_VALUE: usize = 48;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub updated: u64,
    pub deleted: u64,
    pub written: u64,
    /// Each column that changes, and in how many rows.
    pub columns: Vec<(String, u64)>,
    /// A key, a column, and its value before and after.
    pub lines: Vec<[String; 4]>,
}

/// Text is quoted where it could be taken for something else, or its ends would not show.
fn shown(value: &Value, from: usize) -> String {
    let Some(text) = value.text() else { return "NULL".into() };
    let is_plain =
        !text.is_empty() && text.trim() == text && !text.contains(char::is_control) && !["NULL", "-"].contains(&&*text);
    let kept: String = text.chars().skip(from).take(WIDEST_VALUE).collect();
    let [before, after] =
        [from > 0, text.chars().count() > from + WIDEST_VALUE].map(|is_cut| if is_cut { "…" } else { "" });
    if is_plain { format!("{before}{kept}{after}") } else { format!("{before}{kept:?}{after}") }
}

/// Where two long values are shown from, so that what differs is in sight.
fn first_shown(before: Option<&Value>, after: Option<&Value>) -> usize {
    let Some((before, after)) = before.and_then(Value::text).zip(after.and_then(Value::text)) else { return 0 };
    let alike = before.chars().zip(after.chars()).take_while(|(one, other)| one == other).count();
    if alike < WIDEST_VALUE { 0 } else { alike - WIDEST_VALUE / 2 }
}

fn lines_of(Change { key, before, after }: &Change) -> Vec<[String; 4]> {
    let value = |cells: &Option<Cells<Value>>, at: usize| cells.as_ref().map(|cells| cells.0[at].1.clone());
    let columns = before.as_ref().or(after.as_ref()).into_iter().flat_map(|cells| &cells.0);
    let line = |(at, (column, _)): (usize, &(String, Value))| {
        let (before, after) = (value(before, at), value(after, at));
        let from = first_shown(before.as_ref(), after.as_ref());
        let [before, after] = [(before, "-"), (after, "(deleted)")]
            .map(|(value, none)| value.map_or(none.into(), |value| shown(&value, from)));
        [if at == 0 { key.to_string() } else { String::new() }, column.clone(), before, after]
    };
    columns.enumerate().map(line).collect()
}

impl From<&Changes> for Sample {
    fn from(Changes { updated, deleted, written, columns, sample }: &Changes) -> Self {
        let lines = sample.iter().flat_map(lines_of).collect();
        Self { updated: *updated, deleted: *deleted, written: *written, columns: columns.0.clone(), lines }
    }
}
