//! What a trial does to its chunk's rows, compared in memory. A record would take DDL, which commits on MySQL.

use crate::{Applied, Piece, verify};
use serde::Serialize;
use serde::ser::SerializeMap;
use std::collections::HashMap;
use stride_base::keys::Key;
use stride_base::{Engine, Kind, Result};
use stride_db::{MAX_CHUNK_BYTES, RowRef, Rows, Tx, Value};
use stride_model::job::Mode;
use stride_model::part::Part;
use stride_model::spec::Work;
use stride_table::{Lock, Reader, Relation, Scope, Selection, Table};
use stride_template::{Template, parse_name};

/// How many rows of each kind of change are shown.
const SAMPLE: usize = 10;

/// Columns with a value each, in the table's order.
#[derive(Debug, Default)]
pub struct Cells<T>(pub Vec<(String, T)>);

#[derive(Debug, Serialize)]
pub struct Change {
    pub key: Key,
    /// None for a new row. For one that is updated, only the columns that change.
    pub before: Option<Cells<Value>>,
    /// None for a row that is deleted.
    pub after: Option<Cells<Value>>,
}

#[derive(Debug, Default, Serialize)]
pub struct Changes {
    pub updated: u64,
    pub deleted: u64,
    /// The rows that `write` inserts, or puts in another table.
    pub written: u64,
    /// In how many of those rows each column changes.
    pub columns: Cells<u64>,
    pub sample: Vec<Change>,
}

impl<T: Serialize> Serialize for Cells<T> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(column, value)| map.serialize_entry(column, value))?;
        map.end()
    }
}

/// A chunk's rows as they were before the work.
pub struct Before {
    scope: Scope,
    reader: Reader,
    tokens: Vec<Key>,
    rows: Rows,
    identity: Vec<String>,
}

fn cells(columns: &[String], row: RowRef<'_>, places: impl Iterator<Item = usize>) -> Option<Cells<Value>> {
    Some(Cells(places.map(|at| (columns[at].clone(), row.at(at).into())).collect()))
}

/// Whether the work may update or delete rows of the job's table.
pub async fn changes_own_table(tx: &mut Tx, part: &Part) -> Result<bool> {
    let (Some(layout), spec) = (part.layout(), &part.spec) else { return Ok(false) };
    if let Work::Removal(_) = spec.work {
        return Ok(true);
    }
    let mut changed = Vec::new();
    for sql in spec.work.statements() {
        let changes = Template::parse(sql, tx.engine())?.changes();
        if changes.is_empty() {
            return Ok(true);
        }
        changed.extend(changes.into_iter().map(|change| change.table.parts));
    }
    let written = spec.work.write().filter(|write| spec.writes_to_its_source() && write.mode != Mode::Insert);
    changed.extend(written.map(|write| parse_name(&write.table)).transpose()?);
    if changed.is_empty() {
        return Ok(false);
    }
    let own = Table::load(tx, &layout.table).await?.relation;
    for name in changed {
        if Relation::find(tx, &name).await?.is_some_and(|table| table.is(&own)) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Before {
    /// Reads the piece's rows, under lock if the work `changes` them. Nothing tells them apart if it returns none.
    pub async fn take(tx: &mut Tx, piece: &Piece<'_>, changes: bool) -> Result<Option<Self>> {
        let scope = piece.narrowed(&Scope::of(tx, piece.part).await?);
        let (layout, engine): (_, Engine) = (scope.layout()?, tx.engine());
        let found = if changes {
            scope.lock(tx, &piece.span, Lock::Change).await?
        } else {
            scope.find(tx, &piece.span).await?
        };
        let Some(tokens) = found.tokens else { return Ok(None) };
        let mut names: Vec<_> = layout.identity.iter().map(|column| column.name.clone()).collect();
        let identity = names.clone();
        if changes {
            let others = Table::load(tx, &layout.table).await?.columns.into_iter().map(|column| column.name);
            names.extend(others.filter(|name| !identity.contains(name)));
        }
        let list = names.iter().map(|name| format!("{0} AS {0}", engine.quote(name))).collect::<Vec<_>>().join(", ");
        let reader = scope.reader(tx, &format!("SELECT {list} FROM {} WHERE {{chunk}}", scope.table()?)).await?;
        let rows = scope.read(tx, &reader, Selection::Locked(&piece.span, &tokens), MAX_CHUNK_BYTES).await?;
        Ok(Some(Self { scope, reader, tokens, rows, identity }))
    }

    pub async fn compare(&self, tx: &mut Tx, piece: &Piece<'_>) -> Result<Changes> {
        let now = self.scope.read(tx, &self.reader, self.rows(piece), MAX_CHUNK_BYTES).await?;
        let keys = |rows: &Rows| match rows.keys(&self.identity) {
            None if !rows.is_empty() => Err(Kind::Failed.error("the rows lack their key")),
            keys => Ok(keys.unwrap_or_default()),
        };
        let now: HashMap<_, _> = keys(&now)?.into_iter().zip(now.iter()).collect();
        let (columns, mut changes) = (&self.rows.columns, Changes::default());
        let (mut counts, mut rows): (_, Vec<_>) =
            (vec![0; columns.len()], keys(&self.rows)?.into_iter().zip(self.rows.iter()).collect());
        rows.sort_by_key(|(key, _)| key.as_ref().and_then(Key::integer));
        for (key, before) in rows {
            let (after, key) = (now.get(&key).copied(), key.unwrap_or(Key::NULL));
            let differing: Vec<_> =
                (0..columns.len()).filter(|at| after.is_none_or(|after| after.at(*at) != before.at(*at))).collect();
            // Each column that changes is in the sample at least once.
            let is_new = after.is_some() && differing.iter().any(|at| counts[*at] == 0);
            let count = match after {
                None => &mut changes.deleted,
                Some(_) if differing.is_empty() => continue,
                Some(_) => &mut changes.updated,
            };
            *count += 1;
            if *count <= SAMPLE as u64 || is_new {
                let shown = |row: RowRef<'_>| cells(columns, row, differing.iter().copied());
                changes.sample.push(Change { key, before: shown(before), after: after.and_then(shown) });
            }
            differing.iter().filter(|_| after.is_some()).for_each(|at| counts[*at] += 1);
        }
        changes.columns = Cells(columns.iter().cloned().zip(counts).filter(|(_, count)| *count > 0).collect());
        Ok(changes)
    }

    fn rows<'s>(&'s self, piece: &'s Piece<'_>) -> Selection<'s> {
        Selection::Locked(&piece.span, &self.tokens)
    }
}

/// The keys of the rows that `verify`, as this part has it, is not true of.
pub async fn failing(tx: &mut Tx, piece: &Piece<'_>, part: &Part, before: Option<&Before>) -> Result<Vec<Key>> {
    if part.spec.verify().is_none() {
        return Ok(Vec::new());
    }
    let scope = piece.narrowed(&Scope::of(tx, piece.part).await?);
    let Some(condition) = verify::condition(tx, part, &scope).await? else { return Ok(Vec::new()) };
    scope.failing(tx, before.map_or(Selection::Span(&piece.span), |before| before.rows(piece)), &condition).await
}

impl Changes {
    /// The rows that a trial gave to `write`, where they do not update the job's own.
    pub fn of_written(part: &Part, applied: &Applied) -> Option<Self> {
        let rows = applied.returned.as_ref()?;
        let keys = rows.keys(&part.key_names()).unwrap_or_else(|| vec![None; rows.len()]);
        let shown = |(number, (key, row)): (i128, (Option<Key>, RowRef<'_>))| Change {
            key: key.unwrap_or_else(|| Key(vec![format!("#{number}")])),
            before: None,
            after: cells(&rows.columns, row, 0..rows.columns.len()),
        };
        let written = rows.len() as u64;
        Some(Self {
            written,
            columns: Cells(rows.columns.iter().map(|column| (column.clone(), written)).collect()),
            sample: (1..).zip(keys.into_iter().zip(rows.iter())).take(SAMPLE).map(shown).collect(),
            ..Self::default()
        })
    }
}
