//! Finds keys by walking their index, in all the tables that share them.

use crate::Scope;
use crate::form::{self, Form};
use std::ops::Range;
use stride_base::keys::{Bounds, Key, Span};
use stride_base::{Engine, Kind, Result};
use stride_db::{Statement, Tx};
use stride_model::layout::{Class, Column};

/// MySQL sorts by the start of a long value alone, unless it is told otherwise.
const WHOLE_VALUES: &str = "SET SESSION max_sort_length = 65536, sort_buffer_size = 16777216";

/// Which keys are wanted.
struct Walk<'a> {
    bounds: Option<&'a Bounds>,
    /// Only those that compare so with these keys.
    tests: &'a [(&'a str, &'a Key)],
    /// Counted from the least, or else from the greatest.
    places: Range<u64>,
    from_end: bool,
}

impl Walk<'_> {
    fn order<'n>(&self, names: impl Iterator<Item = &'n String>) -> String {
        let direction = if self.from_end { " DESC" } else { "" };
        names.map(|name| format!("{name}{direction}")).collect::<Vec<_>>().join(", ")
    }
}

impl Scope {
    /// Whether any of the tables has a row with a NULL key.
    pub async fn has_nulls(&self, tx: &mut Tx) -> Result<bool> {
        let layout = self.layout()?;
        let shared = layout.shared.iter().map(|(table, column)| (table, column));
        for (table, column) in layout.key.iter().map(|column| (&layout.table, column)).chain(shared) {
            let is_null = self.dialect().is_null(&self.engine.quote(&column.name), true);
            if column.nullable
                && tx.run(tx.statement(format!("SELECT 1 FROM {table} WHERE {is_null} LIMIT 1"))).await? > 0
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether another table has a key in these columns that lies outside `bounds`, or has any if there are none.
    pub async fn reaches_beyond(
        &self,
        tx: &mut Tx,
        table: &str,
        columns: &[String],
        bounds: Option<&Bounds>,
    ) -> Result<bool> {
        let names = columns.iter().map(|name| self.engine.quote(name));
        let key: Vec<_> = names.zip(&self.layout()?.key).collect();
        let mut to = tx.statement(format!("SELECT 1 FROM {table} WHERE "));
        match bounds {
            Some(bounds) => {
                self.dialect().compare(&mut to, &key, "<", &bounds.start);
                self.dialect().compare(to.push(" OR "), &key, ">", &bounds.end);
            }
            None => _ = to.push(self.dialect().is_null(&key[0].0, false)),
        }
        to.push(" LIMIT 1");
        Ok(tx.run(to).await? > 0)
    }

    /// The key of the row at `offset`.
    pub async fn walk(&self, tx: &mut Tx, bounds: Option<&Bounds>, offset: u64, from_end: bool) -> Result<Option<Key>> {
        self.sound_key(tx, &Walk { bounds, tests: &[], places: offset..offset + 1, from_end }).await
    }

    /// The first `count` keys inside `bounds`.
    pub async fn first_keys(&self, tx: &mut Tx, bounds: &Bounds, count: u64) -> Result<Vec<Key>> {
        self.keys(tx, &Walk { bounds: Some(bounds), tests: &[], places: 0..count, from_end: false }).await
    }

    /// The keys, in order, of the first `count` rows that have one of those that are listed.
    pub(crate) async fn listed_keys(&self, tx: &mut Tx, count: u64) -> Result<Vec<Key>> {
        self.keys(tx, &Walk { bounds: None, tests: &[], places: 0..count, from_end: false }).await
    }

    /// The greatest key inside `bounds` that is less than `key`.
    pub async fn key_before(&self, tx: &mut Tx, bounds: &Bounds, key: &Key) -> Result<Option<Key>> {
        let (bounds, tests) = (bounds.up_to(key.clone()), &[("<", key)]);
        self.sound_key(tx, &Walk { bounds: Some(&bounds), tests, places: 0..1, from_end: true }).await
    }

    /// A key that can be a bound: bound in its turn, it finds its row again, and lies where the walk looked for it.
    async fn sound_key(&self, tx: &mut Tx, walk: &Walk<'_>) -> Result<Option<Key>> {
        let mut unfound = Vec::new();
        while let Some(key) = self.keys(tx, walk).await?.pop() {
            if (self.layout()?.has_ids() && key.integer().is_some()) || self.is_found(tx, walk, &key).await? {
                return Ok(Some(key));
            }
            // A row that was deleted just now is not read again.
            if unfound.iter().filter(|earlier| **earlier == key).count() == 2 {
                let message = format!("the key {key} does not find its own row again, so it cannot bound a chunk");
                return Err(Kind::Permanent.error(message).help("choose another `key`"));
            }
            unfound.push(key);
        }
        Ok(None)
    }

    async fn is_found(&self, tx: &mut Tx, walk: &Walk<'_>, key: &Key) -> Result<bool> {
        let mut tests = walk.tests.to_vec();
        if let Some(bounds) = walk.bounds {
            tests.extend([(bounds.start_operator(), &bounds.start), ("<=", &bounds.end)]);
        }
        let own = Walk { bounds: Some(&Bounds::only(key.clone())), tests: &tests, places: 0..1, from_end: false };
        Ok(!self.unfiltered().keys(tx, &own).await?.is_empty())
    }

    pub(crate) fn readable(&self, name: &str, column: &Column) -> (String, Form) {
        self.dialect().readable(name, &column.type_name, column.collation.as_deref())
    }

    /// One table's keys in order, under the names k0, k1, ….
    fn write_keys_of(
        &self,
        to: &mut Statement,
        table: &str,
        columns: &[Column],
        walk: &Walk<'_>,
        is_own: bool,
    ) -> Result<()> {
        let (dialect, key) = (self.dialect(), self.qualified(columns));
        to.push("SELECT ").each(key.iter().enumerate(), ", ", |to, (at, (name, column))| {
            let value = if dialect.is_carried_readable(column) { self.readable(name, column).0 } else { name.clone() };
            to.push(format!("{value} AS k{at}"));
        });
        to.push(format!(" FROM {table} AS {} WHERE ", self.qualifier()));
        match walk.bounds {
            Some(bounds) => self.write_span(to, &key, &Span::Keys(bounds.clone())),
            None if let Some(listed) = &self.listed => dialect.one_of(to, &key, listed),
            None => _ = to.each(&key, " AND ", |to, (name, _)| _ = to.push(dialect.is_null(name, false))),
        }
        for (operator, other) in walk.tests {
            dialect.compare(to.push(" AND "), &key, operator, other);
        }
        if is_own {
            self.write_filter(to)?;
        }
        to.push(format!(" ORDER BY {}", walk.order(key.iter().map(|(name, _)| name))));
        Ok(())
    }

    async fn keys(&self, tx: &mut Tx, walk: &Walk<'_>) -> Result<Vec<Key>> {
        let layout = self.layout()?;
        if self.engine == Engine::MySql
            && layout.key.iter().any(|column| column.collation.is_some() || column.class == Class::Bytes)
        {
            tx.script(WHOLE_VALUES).await?;
        }
        let names: Vec<_> = (0..layout.key.len()).map(|at| format!("k{at}")).collect();
        let mut forms = Vec::new();
        let mut to = tx.statement("SELECT ");
        to.each(names.iter().zip(&layout.key), ", ", |to, (name, column)| {
            let (readable, form) = self.readable(name, column);
            let value = if self.dialect().is_carried_readable(column) { name } else { &readable };
            to.push(format!("{value} AS r{name}"));
            forms.push(form);
        });
        // A table that is alone can skip its own rows. Several are merged first.
        let (count, offset) = (walk.places.end - walk.places.start, walk.places.start);
        let (inner, outer) = if layout.shared.is_empty() { (offset, 0) } else { (0, offset) };
        let shared = layout.shared.iter().map(|(table, column)| (table, std::slice::from_ref(column)));
        let tables = [(&layout.table, layout.key.as_slice())].into_iter().chain(shared).enumerate();
        to.push(" FROM (").try_each(tables, " UNION ALL ", |to, (number, (table, columns))| {
            self.write_keys_of(to.push("SELECT * FROM ("), table, columns, walk, number == 0)?;
            to.push(format!(" LIMIT {} OFFSET {inner}) AS t{number}", count + outer));
            Result::<()>::Ok(())
        })?;
        to.push(format!(") AS walked ORDER BY {} LIMIT {count} OFFSET {outer}", walk.order(names.iter())));
        let mut rows = tx.fetch(to).await?;
        rows.columns = layout.key_names();
        form::restore(&mut rows, &forms, self.zone)?;
        let positions: Vec<_> = (0..names.len()).collect();
        Ok(rows.iter().filter_map(|row| row.key(&positions)).collect())
    }
}
