//! Takes rows' values out of errors and logs. Users' code and triggers may repeat them, and both are stored and sent on.

use stride_base::Error;
use stride_db::{RowRef, Rows, ValueRef};

/// Shorter values would be mistaken for ordinary words and numbers, and tell little.
const SHORTEST_TEXT: usize = 4;
const SHORTEST_NUMBER: usize = 5;

/// The values that some rows have outside their key, in order.
pub struct Private(Vec<String>);

impl Private {
    /// Leaves out those of more than `longest` bytes, which cannot be in the texts that are to come.
    pub fn of<'a>(
        columns: &[String],
        rows: impl IntoIterator<Item = RowRef<'a>>,
        key: &[String],
        longest: usize,
    ) -> Self {
        let is_key: Vec<_> =
            columns.iter().map(|column| key.iter().any(|name| name.eq_ignore_ascii_case(column))).collect();
        let mut values = Vec::new();
        for (value, _) in rows.into_iter().flat_map(|row| row.values().zip(&is_key)).filter(|(_, is_key)| !**is_key) {
            let shortest = match value {
                ValueRef::Null | ValueRef::Bool(_) => continue,
                ValueRef::Int(_) => SHORTEST_NUMBER,
                _ => SHORTEST_TEXT,
            };
            let Some(plain) = value.text().filter(|plain| (shortest..=longest).contains(&plain.len())) else {
                continue;
            };
            let json = serde_json::Value::from(&*plain).to_string();
            values.extend(Some(&json[1..json.len() - 1]).filter(|escaped| *escaped != plain).map(String::from));
            values.push(plain.into_owned());
        }
        values.sort_unstable();
        values.dedup();
        Self(values)
    }

    /// The length of the longest value that the text begins with, and that is not the start of a longer word there.
    fn at_start_of(&self, text: &str) -> Option<usize> {
        let mut start = text.as_bytes();
        loop {
            // Any value that begins the text also begins the last one that does not sort after it.
            let nearest = self.0[..self.0.partition_point(|value| value.as_bytes() <= start)].last()?;
            let shared = nearest.bytes().zip(start).take_while(|(one, other)| one == *other).count();
            if shared == nearest.len() && !text[shared..].starts_with(char::is_alphanumeric) {
                return Some(shared);
            }
            start = &start[..shared.min(nearest.len() - 1)];
        }
    }

    /// Blanks each value, wherever it is not part of a longer word.
    pub fn blank(&self, text: &str) -> String {
        let (mut blanked, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let may_begin = !blanked.ends_with(char::is_alphanumeric);
            let (shown, length) = may_begin
                .then(|| self.at_start_of(rest))
                .flatten()
                .map_or((next, next.len_utf8()), |length| ('…', length));
            blanked.push(shown);
            rest = &rest[length..];
        }
        blanked
    }
}

/// The text without the values that these rows have outside their `key`.
pub(crate) fn text_without<'a>(
    text: &str,
    columns: &[String],
    rows: impl IntoIterator<Item = RowRef<'a>>,
    key: &[String],
) -> String {
    Private::of(columns, rows, key, text.len()).blank(text)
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

    #[test]
    fn of_values_that_begin_alike_the_longest_whole_one_goes() {
        let mut rows = Rows::default();
        ["Anna", "Anna Lee", "Anna Lee-Ö", "Annb"].iter().for_each(|name| rows.push([ValueRef::Text(name)]));
        let left = text_without("Anna Leed, Anna Lee-Ä, Anna Lee-Ö, Annab", &["name".into()], rows.iter(), &[]);
        assert_eq!(left, "… Leed, …-Ä, …, Annab");
    }
}
