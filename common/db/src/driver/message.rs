//! Servers quote the values that they refuse. Those are users' data, and are taken out of what Stride repeats.

/// Words after which a quoted text is a name.
const BEFORE_NAME: [&str; 11] =
    ["column", "key", "constraint", "table", "relation", "field", "index", "type", "domain", "function", "view"];
/// What MySQL puts between a value and the names that follow it.
const AFTER_VALUE: [&str; 3] = [" for column ", " for key ", " for function "];

/// Blanks all from the first quote that opens no name to the last that can close it. A value may hold quotes itself.
pub(super) fn without_values(message: &str) -> String {
    let mut from = 0;
    while let Some(open) = message[from..].find(['\'', '"']).map(|at| from + at) {
        let (before, quote, rest) = (&message[..open], &message[open..=open], &message[open + 1..]);
        // As in "doesn't".
        if before.ends_with(char::is_alphabetic) {
            from = open + 1;
            continue;
        }
        let last_word = before.split_whitespace().next_back().unwrap_or_default().to_lowercase();
        if let Some(length) = rest.find(quote).filter(|_| BEFORE_NAME.contains(&&*last_word)) {
            from = open + length + 2;
            continue;
        }
        let named = AFTER_VALUE.iter().filter_map(|after| rest.rfind(&format!("{quote}{after}"))).max();
        let after = named.or_else(|| rest.rfind(quote)).map_or(quote, |close| &rest[close..]);
        return format!("{before}{quote}…{after}");
    }
    message.into()
}

#[cfg(test)]
mod tests {
    use super::without_values;

    #[test]
    fn values_go_and_names_stay() {
        for (said, kept) in [
            ("Duplicate entry 'o'hara@x' for key 't.email'", "Duplicate entry '…' for key 't.email'"),
            (
                "Incorrect integer value: 'a' for column 'n' at row 1",
                "Incorrect integer value: '…' for column 'n' at row 1",
            ),
            ("Truncated incorrect DOUBLE value: '4111 1111'", "Truncated incorrect DOUBLE value: '…'"),
            ("Truncated incorrect DOUBLE value: '4111 11", "Truncated incorrect DOUBLE value: '…'"),
            (r#"invalid input syntax for type integer: "a "b" c""#, r#"invalid input syntax for type integer: "…""#),
            (r#"value "70000" is out of range for type smallint"#, r#"value "…" is out of range for type smallint"#),
            ("Field 'n' doesn't have a default value", "Field 'n' doesn't have a default value"),
            (
                r#"new row for relation "t" violates check constraint "c""#,
                r#"new row for relation "t" violates check constraint "c""#,
            ),
        ] {
            assert_eq!(without_values(said), kept);
        }
    }
}
