//! The rows that a query returned, or that are to be written.

use crate::Value;
use std::borrow::Cow;
use stride_base::keys::Key;
use stride_base::{Kind, Result};

pub const MAX_ROW_BYTES: usize = 8 << 20;
pub const MAX_CHUNK_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub columns: Vec<String>,
    pub values: Vec<Vec<Value>>,
}

impl Rows {
    /// Where each of `names` stands, if all of them are here.
    pub fn positions<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<Vec<usize>> {
        let position = |name: &String| {
            let exact = self.columns.iter().position(|column| column == name);
            exact.or_else(|| self.columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
        };
        names.into_iter().map(position).collect()
    }

    pub fn slices(&self) -> Vec<&[Value]> {
        self.values.iter().map(Vec::as_slice).collect()
    }

    /// The key at `positions`, unless a part of it is NULL.
    pub fn key(row: &[Value], positions: &[usize]) -> Option<Key> {
        positions.iter().map(|at| row.get(*at)?.text().map(Cow::into_owned)).collect::<Option<_>>().map(Key)
    }

    /// Each row's values in the named columns, if there are such columns.
    pub fn keys(&self, names: &[String]) -> Option<Vec<Option<Key>>> {
        let positions = self.positions(names)?;
        Some(self.values.iter().map(|row| Self::key(row, &positions)).collect())
    }

    /// The rows whose values in the named columns pass `keep`. A column that is absent counts as NULL.
    pub fn filtered(&self, names: &[String], keep: impl Fn(&Option<Key>) -> bool) -> Self {
        let keys = self.keys(names).unwrap_or_else(|| vec![None; self.values.len()]);
        let values = self.values.iter().zip(keys).filter(|(_, key)| keep(key)).map(|(row, _)| row.clone()).collect();
        Self { columns: self.columns.clone(), values }
    }

    pub fn append(&mut self, other: &Self) -> Result<()> {
        match other.positions(&self.columns).filter(|positions| positions.len() == other.columns.len()) {
            _ if other.values.is_empty() => {}
            _ if self.values.is_empty() => self.clone_from(other),
            Some(at) => {
                self.values.extend(other.values.iter().map(|row| at.iter().map(|at| row[*at].clone()).collect()))
            }
            None => return Err(Kind::Failed.error("the returned rows do not all have the same fields")),
        }
        Ok(())
    }
}
