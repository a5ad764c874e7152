//! The rows that users' code returns, gathered field by field from whatever form it has for them.

use crate::{Rows, Value, ValueRef};
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use stride_base::{Error, Kind, Result};

/// The field by which a handler says that it could not do a row.
pub(crate) const ERROR_FIELD: &str = "_error";
const MAX_COLUMNS: usize = 4_096;

#[derive(Debug, Default)]
pub struct Returned {
    pub rows: Rows,
    /// Each row that carried `_error`, with that error.
    pub refused: Vec<(Rows, String)>,
}

/// The row that is being gathered. Nearly every row has the first one's fields in their order, and goes straight into place.
pub(crate) struct Draft<'r> {
    returned: &'r mut Returned,
    in_place: usize,
    /// Its fields from the first that is out of that order.
    other: Vec<(String, Value)>,
    error: Option<String>,
}

fn one_row(fields: Vec<(String, Value)>) -> Rows {
    let (columns, values): (_, Vec<_>) = fields.into_iter().unzip();
    let mut rows = Rows::new(columns);
    rows.push(values.iter().map(Value::view));
    rows
}

impl Rows {
    /// Fails for rows that users' code could not give back as they are.
    pub fn check_for_code(&self) -> Result<()> {
        if self.columns.iter().any(|column| column == ERROR_FIELD) {
            let message = format!("`read` returns a column named {ERROR_FIELD}, which marks a row that failed");
            return Err(Kind::Permanent.error(message).help("rename it with AS"));
        }
        Ok(())
    }
}

impl Returned {
    pub(crate) fn draft(&mut self) -> Draft<'_> {
        Draft { returned: self, in_place: 0, other: Vec::new(), error: None }
    }

    /// What is wrong with the row that comes next.
    pub(crate) fn wrong(&self, why: impl std::fmt::Display) -> Error {
        Kind::Failed.error(format!("returned row {} {why}", self.rows.len() + self.refused.len() + 1))
    }
}

impl Draft<'_> {
    pub fn add(&mut self, name: &str, value: ValueRef<'_>) {
        let rows = &mut self.returned.rows;
        if name == ERROR_FIELD {
            self.error = value.text().map(Cow::into_owned);
        } else if self.other.is_empty() && rows.columns.get(self.in_place).is_some_and(|column| column == name) {
            rows.push_value(value);
            self.in_place += 1;
        } else if self.other.len() <= MAX_COLUMNS {
            self.other.push((name.into(), value.into()));
        }
    }

    pub fn abandon(self) {
        self.returned.rows.abandon_row();
    }

    pub fn finish(self) -> Result<()> {
        let Self { returned, in_place, other, error } = self;
        if error.is_none() && other.is_empty() && in_place == returned.rows.columns.len() {
            returned.rows.end_row();
            return Ok(());
        }
        let values = returned.rows.abandon_row();
        let fields: Vec<_> = returned.rows.columns.iter().cloned().zip(values).chain(other).collect();
        if fields.len() > MAX_COLUMNS {
            return Err(returned.wrong(format!("has more than {MAX_COLUMNS} fields")));
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(returned.wrong(format!("has the field {name:?} repeated")));
        }
        match error {
            Some(error) => returned.refused.push((one_row(fields), error)),
            None if returned.rows.is_empty() => returned.rows = one_row(fields),
            None => {
                let mut by_name: HashMap<_, _> = fields.into_iter().collect();
                let values: Option<Vec<_>> = returned.rows.columns.iter().map(|name| by_name.remove(name)).collect();
                let Some(values) = values.filter(|_| by_name.is_empty()) else {
                    let error = returned.wrong("has other fields than the first");
                    return Err(error.help("give every row the same fields; null is NULL"));
                };
                returned.rows.push(values.iter().map(Value::view));
            }
        }
        Ok(())
    }
}
