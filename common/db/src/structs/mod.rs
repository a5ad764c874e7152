//! Rows as a Rust handler's own types, with no JSON in between. A type sees what it would see in JSON.

mod from_rows;
mod into_rows;

/// The start of the names by which `serde_json`'s own types, such as `RawValue`, ask it for their text.
const PRIVATE_TO_JSON: &str = "$serde_json::private::";

#[cfg(test)]
mod tests {
    use crate::{Returned, Rows, ValueRef};
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Serialize};
    use serde_json::value::RawValue;
    use std::collections::BTreeMap;

    #[derive(Debug, Deserialize, Serialize)]
    enum Status {
        Paid,
    }

    #[derive(Debug, Deserialize, Serialize)]
    struct Id(u64);

    #[derive(Debug, Deserialize, Serialize)]
    struct Order {
        id: Id,
        wide: i128,
        rate: f32,
        whole: f64,
        status: Status,
        note: Option<String>,
        open: Option<bool>,
        exact: Box<RawValue>,
        #[serde(default)]
        tags: Vec<String>,
    }

    #[derive(Debug, Deserialize, Serialize)]
    struct Open {
        id: u64,
        #[serde(flatten)]
        rest: BTreeMap<String, serde_json::Value>,
    }

    const LINE: &str = r#"{"id":18446744073709551615,"wide":-7,"rate":0.1,"whole":3,"status":"Paid","note":null,"open":true,"exact":0.12345678901234567890123,"more":"\"é"}"#;

    fn agrees_with_json<T: DeserializeOwned + Serialize + std::fmt::Debug>() {
        let rows = Returned::from_lines(format!("{LINE}\n{LINE}").as_bytes()).unwrap().rows;
        let (direct, by_json) = (rows.to_structs::<T>().unwrap(), serde_json::from_str::<T>(LINE).unwrap());
        assert_eq!(format!("{:?}", direct[1]), format!("{by_json:?}"));
        let line = serde_json::to_string(&by_json).unwrap();
        let by_json = Returned::from_lines(format!("{line}\n{line}").as_bytes()).unwrap();
        assert_eq!(Returned::from_structs(direct, true).unwrap().rows, by_json.rows);
    }

    #[test]
    fn a_type_gets_and_gives_what_it_would_through_json() {
        agrees_with_json::<Order>();
        agrees_with_json::<Option<Order>>();
        agrees_with_json::<Open>();
        agrees_with_json::<serde_json::Value>();
        agrees_with_json::<Box<RawValue>>();
    }

    #[test]
    fn a_float_that_is_no_number_does_not_become_null() {
        let floats = [f64::NAN, f64::NEG_INFINITY].map(|x| BTreeMap::from([("x", x)]));
        let rows = Returned::from_structs(floats.into(), true).unwrap().rows;
        assert_eq!(rows.flat(), ["NaN".into(), "-Infinity".into()]);
        assert_eq!(rows.to_structs::<BTreeMap<String, f64>>().unwrap()[1]["x"], f64::NEG_INFINITY);
    }

    #[test]
    fn a_value_that_does_not_fit_names_its_column_and_what_is_no_row_is_refused_where_it_would_be_written() {
        let mut rows = Rows::new(vec!["id".into()]);
        rows.push([ValueRef::Int(-1)]);
        assert!(rows.to_structs::<Open>().unwrap_err().to_string().contains("the column \"id\""));
        assert!(Returned::from_structs(vec![7], true).unwrap_err().message.contains("row 1 is not a JSON object"));
        assert!(Returned::from_structs(vec![()], false).unwrap().rows.is_empty());
        let refused = vec![serde_json::json!({"id": 1}), serde_json::json!({"id": 2, "_error": "no"})];
        assert_eq!(Returned::from_structs(refused, false).unwrap().refused[0].1, "no");
    }
}
