//! A piece's rows, on their way between the live tables and an archive.

use stride_base::keys::Key;
use stride_base::{Kind, Result};
use stride_db::{RowRef, Rows, Value};
use stride_model::layout::Column;
use stride_table::{Family, KeyedRows, Path, ValueType};

/// Some rows of one member.
pub(crate) struct Batch {
    pub member: usize,
    pub columns: Vec<String>,
    /// The columns by which its rows are known in an archive.
    pub handle: Vec<String>,
    /// Each has its `columns`, and then the key of its root.
    pub rows: Rows,
}

/// Parents first, and none that is empty.
pub(crate) type Load = Vec<Batch>;

/// A live table's primary key. The rows of a child that has none are known together, by their parent.
pub(crate) fn handle(live: &Family, path: &Path) -> Vec<String> {
    match (live.table(path.member).identity(), path.link(live)) {
        (identity, Some(link)) if identity.is_empty() => link.columns.iter().map(|(own, _)| own.clone()).collect(),
        (identity, _) => identity.into_iter().map(|column| column.name).collect(),
    }
}

pub(crate) fn counts(load: &Load, members: usize) -> Vec<u64> {
    let rows_of =
        |member| load.iter().filter(|batch| batch.member == member).map(|batch| batch.rows.len() as u64).sum();
    (0..members).map(rows_of).collect()
}

impl Batch {
    pub fn position(&self, name: &str) -> Result<usize> {
        let exact = self.columns.iter().position(|column| column == name);
        let found =
            exact.or_else(|| self.columns.iter().position(|column| column.to_lowercase() == name.to_lowercase()));
        found.ok_or_else(|| Kind::Permanent.error(format!("the archive lacks the column {name:?}, which is in a key")))
    }

    pub fn handle_positions(&self) -> Result<Vec<usize>> {
        self.handle.iter().map(|name| self.position(name)).collect()
    }

    pub fn root_key(&self, row: RowRef<'_>) -> Key {
        row.key(&Vec::from_iter(self.columns.len()..row.values().len())).unwrap_or(Key::NULL)
    }

    /// The type that a column has in the live table, if it is there.
    pub fn value_type(&self, live: &Family, name: &str) -> Option<ValueType> {
        let table = live.table(self.member);
        Some(table.value_type(live.engine(), table.find_column(name)?))
    }

    /// Its rows by their handles, as the family `within` spells those.
    pub fn keyed(&self, live: &Family, within: &Family) -> Result<KeyedRows> {
        let (table, mut parts) = (within.table(self.member), Vec::new());
        for name in &self.handle {
            parts.push((
                self.position(name)?,
                self.value_type(live, name).unwrap_or(ValueType::Text),
                table.column(name)?,
            ));
        }
        let key = |row: RowRef<'_>| {
            let text = |(at, kind, column): &(usize, ValueType, &Column)| {
                kind.adapted(row.at(*at), within.engine(), column)
                    .as_ref()
                    .map_or(row.at(*at), Value::view)
                    .text()
                    .map(String::from)
            };
            parts.iter().map(text).collect::<Option<_>>().map(Key)
        };
        let mut keys: Vec<_> = self.rows.iter().filter_map(key).collect();
        if live.table(self.member).identity().is_empty() {
            keys.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            keys.dedup();
        }
        Ok(KeyedRows {
            table: vec![table.name().into()],
            columns: self.handle.clone(),
            keys,
            count: self.rows.len() as u64,
        })
    }
}
