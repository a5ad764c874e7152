//! Tells which of a piece's rows the application has changed since they were read.

use crate::Seen;
use crate::target::Target;
use std::collections::{HashMap, HashSet};
use stride_base::keys::Key;
use stride_base::{Engine, Error, Result};
use stride_db::{Rows, Tx, ValueRef, args, list};
use stride_model::job::Mode;
use stride_model::layout::Column;
use stride_model::part::Part;
use stride_table::{Reader, Relation, Scope, Table};
use stride_template::{Template, words};

pub(super) struct Watch {
    /// Reads the stored columns behind `read`, where that does not give the same twice, or does not give the key.
    pub witness: Option<Reader>,
    /// `if_unchanged`.
    only: Vec<String>,
    moving: Vec<String>,
    /// Whether a row that nobody has written since the read is known to be unchanged. PostgreSQL tells a row's age.
    pub goes_by_age: bool,
}

/// Whether the SQL can depend on rows that are not the job's own, and whether on more than stored rows.
async fn dependence(tx: &mut Tx, template: &Template, own: &Relation) -> Result<(bool, bool)> {
    let (mut others, mut is_volatile) = (0, !template.is_timeless());
    let tables = template.tables();
    for name in &tables {
        let relation = Relation::find(tx, &name.parts).await?;
        if relation.as_ref().is_none_or(|relation| !relation.is(own)) {
            others += 1;
            is_volatile |= relation.is_none_or(|relation| relation.is_view);
        }
    }
    Ok((others > 0 || tables.len() > usize::from(template.is_query()), is_volatile))
}

/// The table's columns that `read` may depend on, or that find its rows. With no `read`, the code may use any.
fn used_columns<'t>(
    table: &'t Table,
    read: Option<&Template>,
    also: &[String],
    engine: Engine,
) -> Result<Vec<&'t Column>> {
    let words = read.and_then(|read| words(read.text(), engine));
    let takes_all =
        |words: &[String]| words.windows(2).any(|pair| pair[0] == "*" && (pair[1] == "from" || pair[1] == ","));
    let is_used = |column: &&Column| {
        words.as_ref().is_none_or(|words| takes_all(words) || words.contains(&column.name.to_lowercase()))
    };
    let mut used: Vec<_> = table.columns.iter().filter(is_used).collect();
    for name in also {
        let column = table.column(name)?;
        if !used.contains(&column) {
            used.push(column);
        }
    }
    Ok(used)
}

/// Each key's rows, with only these columns, in an order of their own.
fn by_key<'r>(rows: &'r Rows, key: &[String], columns: &[String]) -> HashMap<Key, Vec<Vec<ValueRef<'r>>>> {
    let (mut groups, positions) = (HashMap::<_, Vec<Vec<_>>>::new(), rows.positions(columns).unwrap_or_default());
    let keys = rows.keys(key).unwrap_or_else(|| vec![None; rows.len()]);
    for (key, row) in keys.into_iter().zip(rows.iter()) {
        groups.entry(key.unwrap_or(Key::NULL)).or_default().push(positions.iter().map(|at| row.at(*at)).collect());
    }
    for group in groups.values_mut().filter(|group| group.len() > 1) {
        group.sort_by_cached_key(|row| row.iter().map(|value| value.text()).collect::<Vec<_>>());
    }
    groups
}

/// Whether they are the same rows, in whatever order, but for the `moving` columns.
pub(super) fn are_alike(one: Option<&Rows>, other: Option<&Rows>, moving: &[String]) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    let steady: Vec<_> = one.columns.iter().filter(|name| !moving.contains(&name.to_lowercase())).cloned().collect();
    one.columns == other.columns && by_key(one, &[], &steady) == by_key(other, &[], &steady)
}

impl Watch {
    pub async fn new(
        tx: &mut Tx,
        part: &Part,
        scope: &Scope,
        target: &Target,
        reader: Option<&Reader>,
    ) -> Result<Self> {
        let (table, key, engine) = (Table::load(tx, &scope.layout()?.table).await?, part.key_names(), tx.engine());
        let read = part.spec.work.read().map(|read| Template::parse(&read.sql, engine)).transpose()?;
        let (mut reaches_others, mut is_volatile) = (false, true);
        if let Some(read) = &read {
            (reaches_others, is_volatile) = dependence(tx, read, &table.relation).await?;
        }
        let mut watch = Self {
            witness: None,
            only: target.watched.clone(),
            moving: target.moving.names.clone(),
            goes_by_age: false,
        };
        let returns = |name: &String| reader.is_some_and(|reader| reader.returns(name));
        if !target.is_own() {
            let stored =
                (0..).zip(&target.moving.stored).map(|(number, column)| format!("{column} AS stride_stored_{number}"));
            if let Some(sql) =
                read.filter(|_| !target.moving.stored.is_empty()).and_then(|read| read.also_selecting(&list(stored)))
            {
                watch.witness = Some(scope.reader(tx, &sql).await?);
            }
            let message = "`if_unchanged` needs its columns, and the job's key, in `read`";
            let is_whole = key.iter().chain(&watch.only).all(returns);
            return if is_whole { Ok(watch) } else { Err(Error::usage(message, "select them")) };
        }
        let is_plain =
            target.is_read_trusted && watch.only.iter().all(returns) && (!is_volatile || !watch.only.is_empty());
        if !is_plain {
            let used = used_columns(&table, read.as_ref(), &[&key[..], &target.on, &watch.only].concat(), engine)?;
            let list = used.iter().map(|column| engine.quote(&column.name)).collect::<Vec<_>>().join(", ");
            watch.witness =
                Some(scope.reader(tx, &format!("SELECT {list} FROM {} WHERE {{chunk}}", scope.table()?)).await?);
        }
        if let Some(filter) = part.spec.filter() {
            let (others, volatile) = dependence(tx, &Template::parse(filter, engine)?, &table.relation).await?;
            reaches_others |= others || volatile;
        }
        let has_ages = engine == Engine::Postgres && !table.relation.is_view && table.relation.is_transactional;
        watch.goes_by_age = has_ages
            && !reaches_others
            && target.mode() == Mode::Update
            && tx.number("SELECT has_table_privilege(?::text, 'SELECT')::int", args![table.sql()]).await? == 1;
        Ok(watch)
    }

    /// The keys whose rows differ, are gone or are new. Where no `read` says what the code used, the `written` columns count.
    pub fn changed(&self, key: &[String], before: &Seen, now: &Seen, written: &[String]) -> HashSet<Key> {
        let (empty, has_read) = (Rows::default(), before.given.is_some());
        let (before, now) = (before.keyed().unwrap_or(&empty), now.keyed().unwrap_or(&empty));
        if before == now {
            return HashSet::new();
        }
        let is_among = |names: &[String], column: &String| names.iter().any(|name| name.eq_ignore_ascii_case(column));
        let is_compared = |column: &&String| match &*self.only {
            [] if is_among(&self.moving, column) => false,
            [] => has_read || is_among(written, column),
            only => is_among(only, column),
        };
        let columns: Vec<_> = before.columns.iter().filter(is_compared).cloned().collect();
        let (before, now) = (by_key(before, key, &columns), by_key(now, key, &columns));
        before.keys().chain(now.keys()).filter(|key| before.get(key) != now.get(key)).cloned().collect()
    }
}
