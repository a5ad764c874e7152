//! The text of a PostgreSQL array that has one dimension.

/// Its elements, unless it has more dimensions, or bounds of its own.
pub fn array_elements(text: &str) -> Option<Vec<Option<String>>> {
    let (mut rest, mut elements) = (text.strip_prefix('{')?.strip_suffix('}')?.chars().peekable(), Vec::new());
    while rest.peek().is_some() {
        let mut element = String::new();
        let is_quoted = rest.next_if_eq(&'"').is_some();
        loop {
            match (rest.next(), is_quoted) {
                (Some('\\'), true) => element.push(rest.next()?),
                (Some('"'), true) => break rest.next_if_eq(&',').map_or((), drop),
                (Some(',') | None, false) => break,
                (Some('{'), false) | (None, true) => return None,
                (Some(character), _) => element.push(character),
            }
        }
        elements.push((is_quoted || element != "NULL").then_some(element));
    }
    Some(elements)
}

pub fn array_text(elements: impl Iterator<Item = Option<String>>) -> String {
    let quoted = |element: String| format!("\"{}\"", element.replace('\\', "\\\\").replace('"', "\\\""));
    format!("{{{}}}", elements.map(|element| element.map_or("NULL".into(), quoted)).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_survive_their_text_and_other_shapes_are_not_read() {
        let elements = [Some("a"), None, Some("NULL"), Some(""), Some("x,\"{y}\\")].map(|text| text.map(String::from));
        assert_eq!(array_elements(r#"{a,NULL,"NULL","","x,\"{y}\\"}"#).unwrap(), elements);
        assert_eq!(array_elements(&array_text(elements.iter().cloned())).unwrap(), elements);
        assert_eq!(["{}", "{{1},{2}}", "[0:1]={1,2}"].map(array_elements), [Some(Vec::new()), None, None]);
    }
}
