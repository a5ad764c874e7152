//! Finding and locking a piece's rows, and telling which of them others hold.

use crate::{Scope, Selection, form};
use std::collections::HashMap;
use stride_base::keys::{Key, Span};
use stride_base::{Engine, Kind, Result};
use stride_db::{Statement, Tx};
use stride_model::layout::Class;
use stride_template::Template;

/// More rows than this are counted, and not listed.
const MOST_LISTED: u64 = 200_000;

/// What the rows are locked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    Change,
    Deletion,
}

/// Some rows of the job's table.
pub struct Found {
    pub count: u64,
    /// What tells each from all others, if the table has that.
    pub tokens: Option<Vec<Key>>,
}

/// What came of locking the rows that were free.
pub struct Probe {
    pub locked: u64,
    /// The keys of those that others hold.
    pub held: Vec<Key>,
}

impl Lock {
    pub fn clause(self, tx: &Tx) -> &'static str {
        if self == Self::Change { tx.syntax().for_change } else { tx.syntax().for_update }
    }
}

/// Those of `all` that `some` does not account for.
fn without(all: Vec<Key>, some: &[Key]) -> Vec<Key> {
    let mut counts = HashMap::<_, i64>::new();
    some.iter().for_each(|key| *counts.entry(key).or_default() += 1);
    let is_left = |key: &Key| counts.get_mut(key).is_none_or(|count| std::mem::replace(count, *count - 1) <= 0);
    all.into_iter().filter(is_left).collect()
}

impl Scope {
    async fn find_with(&self, tx: &mut Tx, rows: Selection<'_>, ending: &str) -> Result<Found> {
        let identity = self.qualified(&self.layout()?.identity);
        let tokens = identity.iter().map(|column| self.dialect().token(column)).chain(["1".into()]);
        let mut select = tx.statement("");
        self.write_select(&mut select, &tokens.collect::<Vec<_>>().join(", "), rows)?;
        select.push(ending);
        let (rows, positions) = (tx.fetch(select).await?, Vec::from_iter(0..identity.len()));
        let tokens = rows.iter().map(|row| row.key(&positions)).collect::<Option<_>>();
        Ok(Found { count: rows.len() as u64, tokens: tokens.filter(|_| !identity.is_empty()) })
    }

    pub async fn count_of(&self, tx: &mut Tx, rows: Selection<'_>) -> Result<u64> {
        let mut select = tx.statement("");
        self.write_select(&mut select, "COUNT(*)", rows)?;
        tx.fetch(select).await?.only().parse()
    }

    /// Finds the span's rows, and locks none.
    pub async fn find(&self, tx: &mut Tx, span: &Span) -> Result<Found> {
        let found = self.find_with(tx, Selection::Span(span), &format!(" LIMIT {MOST_LISTED}")).await?;
        if found.count == MOST_LISTED {
            return Ok(Found { count: self.count_of(tx, Selection::Span(span)).await?, tokens: None });
        }
        // Unlocked, a row may have gone. The list is then not used.
        let is_whole = self.finds_again(tx, span, &found).await?;
        Ok(Found { tokens: found.tokens.filter(|_| is_whole), ..found })
    }

    async fn finds_again(&self, tx: &mut Tx, span: &Span, found: &Found) -> Result<bool> {
        let is_plain = self.layout()?.identity.iter().all(|column| column.class == Class::Integer);
        match found.tokens.as_deref().filter(|tokens| !is_plain && !tokens.is_empty()) {
            Some(tokens) => Ok(self.count_of(tx, Selection::Locked(span, tokens)).await? >= found.count),
            None => Ok(true),
        }
    }

    /// InnoDB would wait for the row that ends its scan, though this transaction has all the span's. SKIP LOCKED may
    /// pass over one of those too, if another holds its entry in an index, so they are counted.
    async fn lock_after_probe(&self, tx: &mut Tx, span: &Span, lock: Lock) -> Result<Option<Found>> {
        if self.held.is_none() || self.engine != Engine::MySql {
            return Ok(None);
        }
        let found = self.find_with(tx, Selection::Span(span), &format!("{} SKIP LOCKED", lock.clause(tx))).await?;
        let all = self.count_of(tx, Selection::Span(span)).await?;
        Ok((found.count >= all).then_some(found))
    }

    /// Finds and locks the span's rows.
    pub async fn lock(&self, tx: &mut Tx, span: &Span, lock: Lock) -> Result<Found> {
        let found = match self.lock_after_probe(tx, span, lock).await? {
            Some(found) => found,
            None => self.find_with(tx, Selection::Span(span), lock.clause(tx)).await?,
        };
        if !self.finds_again(tx, span, &found).await? {
            let message = "the rows that were locked are not all found again by their primary key";
            return Err(Kind::Permanent
                .error(message)
                .help("write one statement, or report this with the table's DDL"));
        }
        if self.layout()?.is_secured {
            self.check_none_hidden(tx, span, lock, &found).await?;
        }
        Ok(found)
    }

    /// A lock passes over the rows that row-level security lets the account read, but not change.
    async fn check_none_hidden(&self, tx: &mut Tx, span: &Span, lock: Lock, locked: &Found) -> Result<()> {
        let seen = self.find_with(tx, Selection::Span(span), "").await?;
        let Some(others) = seen.tokens.zip(locked.tokens.as_ref()).map(|(seen, locked)| without(seen, locked)) else {
            return Ok(());
        };
        // They may only be new.
        let others = Selection::Among(span, &others);
        if self.find_with(tx, others, lock.clause(tx)).await?.count >= self.count_of(tx, others).await? {
            return Ok(());
        }
        let message = "row-level security lets the account read some of the job's rows, but not lock or change them";
        Err(Kind::Permanent.error(message).help("widen its UPDATE policy, or leave those rows out with `where`"))
    }

    async fn keys_of(&self, tx: &mut Tx, span: &Span, ending: &str) -> Result<Vec<Key>> {
        self.keys_where(tx, Selection::Span(span), |to| Ok(_ = to.push(ending))).await
    }

    /// The keys of the rows for which the condition is false or NULL.
    pub async fn failing(&self, tx: &mut Tx, rows: Selection<'_>, condition: &Template) -> Result<Vec<Key>> {
        let fails = |to: &mut Statement| {
            self.write(to.push(" AND ("), condition, Selection::Nothing)?;
            Ok(_ = to.push(") IS NOT TRUE"))
        };
        self.keys_where(tx, rows, fails).await
    }

    async fn keys_where(
        &self,
        tx: &mut Tx,
        rows: Selection<'_>,
        ending: impl FnOnce(&mut Statement) -> Result<()>,
    ) -> Result<Vec<Key>> {
        let (key, mut select) = (self.qualified(&self.layout()?.key), tx.statement(""));
        let (list, forms): (Vec<_>, Vec<_>) = key.iter().map(|(name, column)| self.readable(name, column)).unzip();
        self.write_select(&mut select, &list.join(", "), rows)?;
        ending(&mut select)?;
        let (mut rows, positions) = (tx.fetch(select).await?, Vec::from_iter(0..key.len()));
        form::restore(&mut rows, &forms, self.zone)?;
        Ok(rows.iter().map(|row| row.key(&positions).unwrap_or(Key::NULL)).collect())
    }

    /// Locks the span's free rows, and waits for none. No span has more than `most` rows.
    pub async fn probe(&self, tx: &mut Tx, span: &Span, lock: Lock, most: Option<u64>) -> Result<Probe> {
        let (rows, skipping) = (Selection::Span(span), format!("{} SKIP LOCKED", lock.clause(tx)));
        let mut to = tx.statement("SELECT n, CASE WHEN n = ");
        self.write_select(to.bind(most.map_or(-1, |most| most as i64)).push(" THEN n ELSE ("), "COUNT(*)", rows)?;
        to.push(") END FROM (");
        if self.engine == Engine::Postgres {
            self.write_select(to.push("SELECT COUNT(*) AS n FROM ("), "1", rows)?;
            to.push(format!("{skipping}) AS free) AS counted"));
        } else {
            self.write_select(&mut to, "COUNT(*) AS n", rows)?;
            to.push(format!("{skipping}) AS counted"));
        }
        let mut counts = tx.fetch(to).await?.only();
        let (locked, all) = (counts.parse()?, counts.parse::<u64>()?);
        if all <= locked {
            return Ok(Probe { locked, held: Vec::new() });
        }
        let (all, free) = (self.keys_of(tx, span, "").await?, self.keys_of(tx, span, &skipping).await?);
        let (mut held, mut seen) = (without(all, &free), std::collections::HashSet::new());
        held.retain(|key| seen.insert(key.clone()));
        Ok(Probe { locked: free.len() as u64, held })
    }
}
