//! Writes returned rows in bulk, after checking that they are the chunk's own.

use crate::piece::{Piece, Prepared};
use std::collections::{HashMap, HashSet};
use stride_common::job::{Mode, Write};
use stride_common::keys::{Key, Span};
use stride_common::rows::Rows;
use stride_common::run::Run;
use stride_common::sql::{Bulk, Column, Db, Session, Table, Tx, Value};
use stride_common::{Error, Kind, Result};

pub struct Target {
    pub db: Db,
    table: Table,
    mode: Mode,
    /// The columns that find a row.
    pub on: Vec<String>,
    /// `if_unchanged`.
    pub watched: Vec<String>,
    /// Whether it is the job's own table, or its namesake in another database.
    is_own: bool,
}

/// Where the returned fields go.
struct Fields<'a> {
    columns: Vec<&'a Column>,
    on: Vec<usize>,
}

fn same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// Whether the rows have integer keys that rise, and that were read in that order. Most do, and need no other check.
fn follow(read: &Rows, rows: &Rows, on: &[String]) -> bool {
    let (Some(&[from]), Some(&[at])) = (read.positions(on).as_deref(), rows.positions(on).as_deref()) else {
        return false;
    };
    let (mut read, mut last) = (read.values.iter(), None);
    rows.values.iter().all(|row| match row[at] {
        Value::Int(id) => last.replace(id) < Some(id) && read.any(|read| read[from] == row[at]),
        _ => false,
    })
}

impl Target {
    pub async fn new(db: Db, run: &Run, write: &Write) -> Result<Self> {
        let mut tx = db.begin(Session::reading(run)).await?;
        let table = Table::load(&mut tx, run.job.write_table().map_or("", String::as_str)).await?;
        tx.commit().await?;
        let layout = run.plan.as_ref().map(|plan| &plan.layout);
        let elsewhere = !run.job.writes_to_its_source();
        let is_own = layout.is_some_and(|layout| {
            layout.table == table.sql || (elsewhere && layout.name.eq_ignore_ascii_case(&table.name))
        });
        let key: Vec<_> = layout
            .iter()
            .filter(|layout| is_own && layout.unique)
            .flat_map(|layout| layout.key_names().cloned())
            .collect();
        let on = [&write.on[..], table.primary_key(), &key].into_iter().find(|on| !on.is_empty()).unwrap_or_default();
        let on: Vec<_> = table.columns_named(on)?.into_iter().map(|column| column.name).collect();
        if on.is_empty() && write.mode != Mode::Insert {
            return Err(Error::usage(
                format!("the table {:?} has no primary key", table.name),
                "name the columns that find a row in `write.on`",
            ));
        }
        Ok(Self { db, table, mode: write.mode, on, watched: write.if_unchanged.to_vec(), is_own })
    }

    /// Refuses a row that is given twice, or that belongs to another chunk and would be done again there.
    async fn check(&self, tx: &mut Tx, piece: &Piece<'_>, read: Option<&Rows>, rows: &Rows) -> Result<()> {
        if self.mode == Mode::Insert || read.is_some_and(|read| follow(read, rows, &self.on)) {
            return Ok(());
        }
        let lacking = || {
            Kind::Failed
                .error(format!("the returned rows lack {}, by which `write` finds them", self.on.join(", ")))
                .help("return it in every row")
        };
        let keys = rows.keys(&self.on).ok_or_else(lacking)?;
        let mut seen = HashSet::with_capacity(keys.len());
        for key in &keys {
            let key = key
                .as_ref()
                .ok_or_else(|| Kind::Failed.error(format!("a returned row has a null in {}", self.on.join(", "))))?;
            if !seen.insert(key) {
                return Err(Kind::Failed
                    .error(format!("the key {key} is returned twice"))
                    .help("return each row once"));
            }
        }
        if !self.is_own
            || *piece.span == Span::Whole
            || (self.mode == Mode::Upsert && !same_names(&self.on, &piece.key_names()))
        {
            return Ok(());
        }
        let here = piece.run.job.writes_to_its_source();
        let inside = match (read.and_then(|read| read.keys(&self.on)), piece.scope.as_ref().filter(|_| here)) {
            (Some(keys), _) => keys,
            (None, Some(scope)) => {
                let rows = scope.unfiltered().select(tx, &self.table.columns_named(&self.on)?, piece.span, "").await?;
                rows.values.iter().map(|row| Rows::key(row, &(0..self.on.len()).collect::<Vec<_>>())).collect()
            }
            (None, None) => return Ok(()),
        };
        inside.iter().flatten().for_each(|key| _ = seen.remove(key));
        match keys.iter().flatten().find(|key| seen.contains(key)) {
            Some(key) => Err(Kind::Failed
                .error(format!("the returned key {key} is outside the chunk"))
                .help("return only the chunk's rows, with their keys as they came")),
            None => Ok(()),
        }
    }

    /// The job's key that each returned row came from, if that can be told.
    fn owners(&self, key: &[String], read: Option<&Rows>, rows: &Rows) -> Option<Vec<Key>> {
        let through = |link: &[String]| -> Option<Vec<Key>> {
            let read = read.filter(|_| !link.is_empty() && !key.is_empty())?;
            let known: HashMap<_, _> = read.keys(link)?.into_iter().zip(read.keys(key)?).collect();
            rows.keys(link)?.iter().map(|link| known.get(link)?.clone()).collect()
        };
        let direct = || -> Option<Vec<Key>> {
            rows.keys(key).filter(|_| self.is_own && self.mode == Mode::Update && read.is_none())?.into_iter().collect()
        };
        through(key).or_else(|| through(&self.on)).or_else(direct)
    }

    /// Matches fields with columns. The job's key may come along, to say which row is whose, and is then left out.
    fn fields(&self, key: &[String], rows: &Rows) -> Result<(Fields<'_>, Option<Vec<usize>>)> {
        let (mut columns, mut kept) = (Vec::new(), Vec::new());
        for (at, name) in rows.columns.iter().enumerate() {
            match self.table.column(name) {
                Ok(column) if columns.contains(&column) => {
                    return Err(Kind::Failed.error(format!("the returned rows name {:?} twice", column.name)));
                }
                Ok(column) => {
                    columns.push(column);
                    kept.push(at);
                }
                Err(_) if key.iter().any(|key| key.eq_ignore_ascii_case(name)) => {}
                Err(error) => {
                    return Err(Error { kind: Kind::Failed, ..error.context("a returned row has an unknown field") });
                }
            }
        }
        let on: Vec<_> =
            self.on.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect();
        if columns.is_empty() || (self.mode == Mode::Update && on.len() == columns.len()) {
            return Err(Kind::Failed.error("the returned rows hold no column to write"));
        }
        Ok((Fields { columns, on }, (kept.len() < rows.columns.len()).then_some(kept)))
    }

    async fn put(&self, tx: &mut Tx, piece: &Piece<'_>, fields: &Fields<'_>, mut rows: &[Vec<Value>]) -> Result<()> {
        let here = piece.run.job.writes_to_its_source();
        let within = piece.span.bounds().filter(|_| self.is_own && here && same_names(&self.on, &piece.key_names()));
        while !rows.is_empty() {
            let (batch, rest) = rows.split_at(tx.dialect().batch(rows));
            let mut statement = tx.statement("");
            let Fields { columns, on } = fields;
            tx.dialect()
                .write(&mut statement, &Bulk { table: &self.table, mode: self.mode, columns, on, rows: batch, within });
            tx.run(statement, false).await?;
            rows = rest;
        }
        Ok(())
    }

    /// Writes all but the skipped keys' rows. Within `max_skipped`, keys that the database refuses join those.
    pub async fn write(&self, tx: &mut Tx, piece: &Piece<'_>, prepared: &mut Prepared) -> Result<()> {
        let (read, rows, key) = (prepared.read.as_deref(), &*prepared.returned, piece.key_names());
        if rows.values.is_empty() {
            return Ok(());
        }
        let (fields, kept) = self.fields(&key, rows)?;
        self.check(tx, piece, read, rows).await?;
        let project = |kept: Vec<usize>| {
            rows.values.iter().map(|row| kept.iter().map(|at| row[*at].clone()).collect()).collect::<Vec<_>>()
        };
        let projected = kept.map(project);
        let values = projected.as_ref().unwrap_or(&rows.values);
        let most = piece.run.job.max_skipped as usize;
        if most == 0 || piece.span.bounds().is_none() {
            return self.put(tx, piece, &fields, values).await;
        }
        let Some(owners) = self.owners(&key, read, rows) else {
            let help = "to let `max_skipped` find the row, have `read` and the returned rows both hold the job's key";
            // The key's other rows would be written now, and again by `retry`.
            let is_shared = piece.run.plan.as_ref().is_some_and(|plan| !plan.layout.unique);
            if let Some((key, error)) = prepared.skipped.first().filter(|_| is_shared) {
                let message = format!("cannot skip the key {key} ({error}): which returned rows are its is unknown");
                return Err(Kind::Failed.error(message).help(help));
            }
            return self
                .put(tx, piece, &fields, values)
                .await
                .map_err(|error| if error.blames_a_row() { error.help(help) } else { error });
        };
        let left: HashSet<_> = prepared.skipped.iter().map(|(key, _)| key.clone()).collect();
        let (mut groups, mut places) = (Vec::<(Key, Vec<Vec<Value>>)>::new(), HashMap::new());
        for (owner, row) in owners.into_iter().zip(values).filter(|(owner, _)| !left.contains(owner)) {
            let place = *places.entry(owner.clone()).or_insert(groups.len());
            if place == groups.len() {
                groups.push((owner, Vec::new()));
            }
            groups[place].1.push(row.clone());
        }
        let mut untried = vec![groups.as_slice()];
        // Past the budget, the ledger refuses the piece, so there is no use in going on.
        while let Some(part) = untried.pop().filter(|_| prepared.skipped.len() <= most) {
            tx.mark().await?;
            let rows: Vec<_> = part.iter().flat_map(|(_, rows)| rows.iter().cloned()).collect();
            let error = match self.put(tx, piece, &fields, &rows).await {
                Ok(()) => continue,
                Err(error) if error.blames_a_row() => error,
                Err(error) => return Err(error),
            };
            tx.undo().await.map_err(|_| error.clone())?;
            match part {
                [(key, _)] => prepared.skipped.push((key.clone(), error.to_string())),
                _ => untried.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_were_read_and_come_once_pass_unhashed() {
        let on = ["id".to_owned()];
        let rows =
            |ids: &[i64]| Rows { columns: on.to_vec(), values: ids.iter().map(|id| vec![(*id).into()]).collect() };
        for (ids, passes) in
            [(&[1, 2, 4][..], true), (&[4], true), (&[2, 2], false), (&[2, 3], false), (&[4, 1], false)]
        {
            assert_eq!(follow(&rows(&[1, 2, 2, 4]), &rows(ids), &on), passes, "{ids:?}");
        }
    }
}
