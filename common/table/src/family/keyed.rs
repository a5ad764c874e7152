//! Rows that are known by a list of their keys, which can be stored and used by another process later.

use crate::dialect::{self, Named, postgres};
use crate::{Table, form, key_column};
use serde::{Deserialize, Serialize};
use stride_base::keys::Key;
use stride_base::time::Zone;
use stride_base::{Engine, Kind, Result};
use stride_db::{Statement, Tx};
use stride_model::layout::Column;

/// The most keys in a statement.
const BATCH: usize = 1_000;

/// All the rows of a table that have one of these keys.
#[derive(Serialize, Deserialize)]
pub struct KeyedRows {
    /// Its schema, unless that is the session's own, and its name.
    pub table: Vec<String>,
    pub columns: Vec<String>,
    pub keys: Vec<Key>,
    pub count: u64,
}

/// Parents that are gone, and a table that may still be given children of theirs, as no foreign key keeps those out.
#[derive(Serialize, Deserialize)]
pub struct Bereft {
    pub parent: Vec<String>,
    pub child: Vec<String>,
    /// Each of the child's columns, with the parent's.
    pub columns: Vec<(String, String)>,
    pub keys: Vec<Key>,
}

fn having(tx: &Tx, start: &str, columns: &[Named<'_>], keys: &[Key]) -> Statement {
    let mut to = tx.statement(format!("{start} WHERE "));
    dialect::of(tx.engine()).one_of(&mut to, columns, keys);
    to
}

impl KeyedRows {
    /// Its columns, as they must be bound. In SQLite, only their values tell.
    pub async fn columns_in(&self, tx: &mut Tx, table: &Table) -> Result<Vec<Column>> {
        let mut columns = table.columns_named(&self.columns)?;
        for column in &mut columns {
            if tx.engine() == Engine::Sqlite {
                *column = key_column(tx, table, &column.name).await?;
            }
        }
        Ok(columns)
    }

    pub fn batches(&self) -> impl Iterator<Item = &[Key]> {
        self.keys.chunks(BATCH)
    }

    async fn statements(&self, tx: &mut Tx, table: &Table, verb: &str) -> Result<Vec<Statement>> {
        let (columns, start) = (self.columns_in(tx, table).await?, format!("{verb} FROM {}", table.sql()));
        let named: Vec<_> = columns.iter().map(|column| (tx.engine().quote(&column.name), column)).collect();
        Ok(self.batches().map(|keys| having(tx, &start, &named, keys)).collect())
    }

    /// Fails unless the keys find just the rows that they are meant for.
    pub async fn check_found(&self, tx: &mut Tx, table: &Table) -> Result<()> {
        let mut found = 0;
        for statement in self.statements(tx, table, "SELECT COUNT(*)").await? {
            found += tx.fetch(statement).await?.only().parse::<u64>()?;
        }
        if found == self.count { Ok(()) } else { Err(self.miscount(found)) }
    }

    fn miscount(&self, found: u64) -> stride_base::Error {
        let (table, columns, count) = (self.table.join("."), self.columns.join(", "), self.count);
        let message = format!("in {table:?}, the {columns} of {count} rows find {found}");
        Kind::Data.error(message).help("give the table a primary key whose values tell its rows apart")
    }

    /// Some of the rows may be gone already, but it never takes more than were meant.
    pub async fn delete(&self, tx: &mut Tx) -> Result<()> {
        let (Some(table), mut deleted) = (Table::find(tx, &self.table).await?, 0) else { return Ok(()) };
        for statement in self.statements(tx, &table, "DELETE").await? {
            deleted += tx.run(statement).await?;
        }
        if deleted <= self.count { Ok(()) } else { Err(self.miscount(deleted)) }
    }
}

impl Bereft {
    /// The keys of the parents that are still gone, and have children all the same.
    pub async fn with_children(&self, tx: &mut Tx) -> Result<Vec<Key>> {
        let (engine, parent) = (tx.engine(), Table::load_parts(tx, &self.parent).await?);
        let child = Table::load_parts(tx, &self.child).await?;
        let (mut named, mut equal, mut list, mut forms) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (own, referred) in &self.columns {
            let (own, referred) = (child.column(own)?, parent.column(referred)?);
            let name = format!("child.{}", engine.quote(&own.name));
            equal.push(format!("parent.{} {} {name}", engine.quote(&referred.name), postgres::operator(referred, "=")));
            let (readable, form) = dialect::of(engine).readable(&name, &own.type_name, own.collation.as_deref());
            list.push(readable);
            forms.push(form);
            named.push((name, referred));
        }
        let (start, mut found) =
            (format!("SELECT DISTINCT {} FROM {} AS child", list.join(", "), child.sql()), Vec::new());
        for keys in self.keys.chunks(BATCH) {
            let mut select = having(tx, &start, &named, keys);
            select.push(format!(
                " AND NOT EXISTS (SELECT 1 FROM {} AS parent WHERE {})",
                parent.sql(),
                equal.join(" AND ")
            ));
            let (mut rows, positions) = (tx.fetch(select).await?, Vec::from_iter(0..named.len()));
            form::restore(&mut rows, &forms, Zone::utc())?;
            found.extend(rows.iter().filter_map(|row| row.key(&positions)));
        }
        Ok(found)
    }
}
