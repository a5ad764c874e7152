//! The rows that a query returned, or that are to be written.

use crate::packed::Packed;
use crate::{Row, Value, ValueRef};
use std::borrow::Cow;
use std::fmt;
use stride_base::Result;
use stride_base::keys::Key;

pub const MAX_ROW_BYTES: usize = 8 << 20;
pub const MAX_CHUNK_BYTES: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Rows {
    pub columns: Vec<String>,
    values: Packed,
    /// That of the first row.
    width: usize,
    count: usize,
}

/// One of some [`Rows`].
#[derive(Clone, Copy)]
pub struct RowRef<'a> {
    rows: &'a Rows,
    number: usize,
}

impl<'a> RowRef<'a> {
    #[inline]
    pub fn get(self, column: usize) -> Option<ValueRef<'a>> {
        (column < self.rows.width).then(|| self.rows.values.get(self.number * self.rows.width + column))
    }

    /// Like a slice's index, `column` must be one that the row has.
    #[inline]
    pub fn at(self, column: usize) -> ValueRef<'a> {
        self.get(column).expect("the position is that of a column")
    }

    pub fn values(self) -> impl ExactSizeIterator<Item = ValueRef<'a>> + DoubleEndedIterator {
        (0..self.rows.width).map(move |column| self.at(column))
    }

    pub fn size(self) -> usize {
        self.values().map(ValueRef::size).sum()
    }

    /// The key at `positions`, unless a part of it is NULL.
    pub fn key(self, positions: &[usize]) -> Option<Key> {
        positions.iter().map(|at| self.get(*at)?.text().map(Cow::into_owned)).collect::<Option<_>>().map(Key)
    }

    pub fn to_vec(self) -> Vec<Value> {
        self.values().map(Value::from).collect()
    }
}

impl From<RowRef<'_>> for Row {
    fn from(row: RowRef<'_>) -> Self {
        Self::new(row.to_vec())
    }
}

impl Rows {
    pub fn new(columns: Vec<String>) -> Self {
        Self { columns, ..Self::default() }
    }

    pub fn of<'a>(columns: Vec<String>, rows: impl IntoIterator<Item = RowRef<'a>>) -> Self {
        let mut all = Self::new(columns);
        all.extend(rows);
        all
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = RowRef<'_>> + DoubleEndedIterator + Clone {
        (0..self.count).map(|number| RowRef { rows: self, number })
    }

    pub fn first(&self) -> Option<RowRef<'_>> {
        self.iter().next()
    }

    pub fn to_list(&self) -> Vec<RowRef<'_>> {
        self.iter().collect()
    }

    /// What they count for towards a limit in bytes, with any values that have been replaced.
    pub fn size(&self) -> usize {
        self.values.size()
    }

    /// Every value, row after row.
    pub fn flat(&self) -> Vec<Value> {
        self.iter().flat_map(RowRef::values).map(Value::from).collect()
    }

    /// The answer to a query that has one row.
    pub fn only(&self) -> Row {
        Row::new(self.flat())
    }

    #[inline]
    pub(crate) fn push_value(&mut self, value: ValueRef<'_>) {
        self.values.push(value);
    }

    /// Makes a row of the values that have been pushed since the last.
    pub(crate) fn end_row(&mut self) {
        if self.count == 0 {
            self.width = self.values.len();
        }
        self.count += 1;
        self.values.resize(self.count * self.width);
    }

    /// Takes those values back instead.
    pub(crate) fn abandon_row(&mut self) -> Vec<Value> {
        let start = self.count * self.width;
        let values = (start..self.values.len()).map(|at| self.values.get(at).into()).collect();
        self.values.resize(start);
        values
    }

    pub fn push<'v>(&mut self, row: impl IntoIterator<Item = ValueRef<'v>>) {
        row.into_iter().for_each(|value| self.push_value(value));
        self.end_row();
    }

    /// Replaces each of a column's values for which `change` gives another.
    pub fn change(
        &mut self,
        column: usize,
        mut change: impl FnMut(ValueRef<'_>) -> Result<Option<Value>>,
    ) -> Result<()> {
        for number in 0..self.count {
            if let Some(value) = change(RowRef { rows: self, number }.at(column))? {
                self.values.set(number * self.width + column, value.view());
            }
        }
        Ok(())
    }

    /// Where each of `names` stands, if all of them are here.
    pub fn positions<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<Vec<usize>> {
        let position = |name: &String| {
            let exact = self.columns.iter().position(|column| column == name);
            exact.or_else(|| self.columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
        };
        names.into_iter().map(position).collect()
    }

    /// Each row's values in the named columns, if there are such columns.
    pub fn keys(&self, names: &[String]) -> Option<Vec<Option<Key>>> {
        let positions = self.positions(names)?;
        Some(self.iter().map(|row| row.key(&positions)).collect())
    }

    /// The rows whose values in the named columns pass `keep`. A column that is absent counts as NULL.
    pub fn filtered(&self, names: &[String], keep: impl Fn(&Option<Key>) -> bool) -> Self {
        let positions = self.positions(names);
        let is_kept = |row: &RowRef<'_>| keep(&positions.as_ref().and_then(|positions| row.key(positions)));
        Self::of(self.columns.clone(), self.iter().filter(is_kept))
    }
}

impl<'a> Extend<RowRef<'a>> for Rows {
    fn extend<I: IntoIterator<Item = RowRef<'a>>>(&mut self, rows: I) {
        rows.into_iter().for_each(|row| self.push(row.values()));
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        let are_equal = |(one, other): (RowRef<'_>, RowRef<'_>)| one.values().eq(other.values());
        self.columns == other.columns && self.count == other.count && self.iter().zip(other.iter()).all(are_equal)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entry(&self.columns).entries(self.iter().map(RowRef::to_vec)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_as_they_went_in_also_after_a_change_and_an_abandoned_row() {
        let first = [Value::Int(i64::MIN), "".into(), Value::Bytes(vec![0xff]), Value::Bool(true)];
        let second = [Value::Null, "订单".into(), Value::Bytes(Vec::new()), Value::Number("1e400".into())];
        let mut rows = Rows::default();
        rows.push(first.iter().map(Value::view));
        rows.push_value(ValueRef::Text("abandoned"));
        assert_eq!(rows.abandon_row(), ["abandoned".into()]);
        rows.push(second.iter().map(Value::view));
        assert_eq!(rows.flat(), [first.clone(), second.clone()].concat());

        rows.change(1, |value| Ok((value == ValueRef::Text("")).then(|| "longer".into()))).unwrap();
        assert_eq!(rows.first().unwrap().key(&[1, 2]), Some(Key(vec!["longer".into(), "\\xff".into()])));
        assert_eq!(rows.to_list()[1].to_vec(), second);
        assert_eq!(rows.first().unwrap().get(4), None);
    }
}
