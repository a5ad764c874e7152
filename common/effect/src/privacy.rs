//! Takes rows' values out of errors. Users' code and triggers may repeat them, and errors are stored and sent on.

use stride_base::Error;
use stride_db::{RowRef, Rows, ValueRef};

/// Shorter values would be mistaken for ordinary words and numbers, and tell little.
const SHORTEST_TEXT: usize = 4;
const SHORTEST_NUMBER: usize = 5;

/// Blanks `value` wherever it is not part of a longer word.
fn blank(text: &str, value: &str) -> String {
    let (mut blanked, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(value) {
        let is_inside =
            text[..at].ends_with(char::is_alphanumeric) || text[at + value.len()..].starts_with(char::is_alphanumeric);
        if !is_inside {
            blanked += &text[from..at];
            blanked.push('…');
            from = at + value.len();
        }
    }
    blanked + &text[from..]
}

/// The text without the values that these rows have outside their `key`.
pub(crate) fn text_without<'a>(
    text: &str,
    columns: &[String],
    rows: impl IntoIterator<Item = RowRef<'a>>,
    key: &[String],
) -> String {
    let is_key: Vec<_> =
        columns.iter().map(|column| key.iter().any(|name| name.eq_ignore_ascii_case(column))).collect();
    let mut found = Vec::new();
    for (value, _) in rows.into_iter().flat_map(|row| row.values().zip(&is_key)).filter(|(_, is_key)| !**is_key) {
        let shortest = match value {
            ValueRef::Null | ValueRef::Bool(_) => continue,
            ValueRef::Int(_) => SHORTEST_NUMBER,
            _ => SHORTEST_TEXT,
        };
        let Some(plain) = value.text().filter(|plain| (shortest..=text.len()).contains(&plain.len())) else { continue };
        let json = serde_json::Value::from(&*plain).to_string();
        found.extend(
            [&json[1..json.len() - 1], &plain].into_iter().filter(|form| text.contains(form)).map(String::from),
        );
    }
    found.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    found.dedup();
    found.iter().fold(text.into(), |text, value| blank(&text, value))
}

pub(crate) fn error_without(error: Error, rows: &Rows, key: &[String]) -> Error {
    Error { message: text_without(&error.message, &rows.columns, rows.iter(), key), ..error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_go_and_keys_and_other_words_stay() {
        let columns = ["id", "name", "card", "n"].map(String::from);
        let mut rows = Rows::default();
        rows.push([
            ValueRef::Int(123_456),
            ValueRef::Text("Anna \"A\""),
            ValueRef::Int(4_111_111_111),
            ValueRef::Int(1),
        ]);
        let said = r#"row 123456: {"name": "Anna \"A\""} paid by 4111111111, not 41111111112, at line 1"#;
        let left = text_without(said, &columns, rows.iter(), &columns[..1]);
        assert_eq!(left, r#"row 123456: {"name": "…"} paid by …, not 41111111112, at line 1"#);
    }
}
