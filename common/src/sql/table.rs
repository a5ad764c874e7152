//! What the catalogue says of a table, and the key by which a job cuts it.

use super::{Engine, Tx};
use crate::error::suggest;
use crate::job::{Job, Split};
use crate::{Error, Kind, Result, args};
use serde::{Deserialize, Serialize};

/// How a column's values must be bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Integer,
    Decimal,
    Time,
    Bytes,
    Other,
    /// No key can be made of it.
    Unordered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub class: Class,
    pub type_name: String,
    pub nullable: bool,
    pub collation: Option<String>,
}

#[derive(Clone, Debug)]
struct Index {
    name: String,
    columns: Vec<String>,
    unique: bool,
    primary: bool,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    /// Quoted, with its schema.
    pub sql: String,
    pub columns: Vec<Column>,
    pub transactional: bool,
    pub estimated_rows: Option<u64>,
    indexes: Vec<Index>,
}

/// Splits a dotted name. Any part may be quoted, in any engine's way.
pub fn parse_name(text: &str) -> Result<Vec<String>> {
    let wrong = || Error::usage(format!("cannot read the name {text:?}"), "write name, schema.name or \"a.b\".\"c\"");
    let mut parts = vec![String::new()];
    let mut characters = text.trim().chars().peekable();
    while let Some(character) = characters.next() {
        let Some(part) = parts.last_mut() else { break };
        match character {
            '.' => parts.push(String::new()),
            '"' | '`' | '[' if part.is_empty() => {
                let close = if character == '[' { ']' } else { character };
                loop {
                    match characters.next().ok_or_else(wrong)? {
                        next if next == close && characters.next_if_eq(&close).is_none() => break,
                        next => part.push(next),
                    }
                }
            }
            other => part.push(other),
        }
    }
    if parts.len() > 3 || parts.iter().any(|part| part.is_empty() || part.contains('\0')) {
        Err(wrong())
    } else {
        Ok(parts)
    }
}

impl Table {
    /// Finds a table by its exact name or, failing that, in any letter case.
    pub async fn find(tx: &mut Tx, parts: &[String]) -> Result<Option<Self>> {
        let (dialect, words) = (tx.dialect(), tx.dialect().words());
        let (schema, name) = match parts {
            [name] => (None, name),
            [schema, name] => (Some(schema), name),
            _ => return Ok(None),
        };
        let rows = tx.query(words.tables, args![schema, name]).await?;
        let found = rows.into_iter().map(|mut row| (row.text(), row.text(), row.flag(), row.maybe_int()));
        let best = found
            .min_by_key(|(space, table, ..)| (table != name, Some(space) != schema, *table != name.to_lowercase()));
        let Some((schema, name, transactional, estimate)) = best else { return Ok(None) };
        let columns = tx.query(words.columns, args![&schema, &name]).await?.into_iter().map(|mut row| {
            let (name, type_name) = (row.text(), row.text());
            Column {
                name,
                class: dialect.class(&type_name),
                type_name,
                nullable: row.flag(),
                collation: row.maybe_text(),
            }
        });
        let columns = columns.collect();
        let mut indexes: Vec<Index> = Vec::new();
        for mut row in tx.query(words.indexes, args![&schema, &name]).await? {
            let (name, column) = (row.text(), row.text());
            match indexes.last_mut().filter(|index| index.name == name) {
                Some(index) => index.columns.push(column),
                None => indexes.push(Index { name, columns: vec![column], unique: row.flag(), primary: row.flag() }),
            }
        }
        // A consumer's MySQL URL may give the same database another name.
        let qualified = parts.len() > 1 || tx.engine() == Engine::Postgres;
        let prefix = if qualified { format!("{}.", dialect.quote(&schema)) } else { String::new() };
        let (sql, estimated_rows) = (prefix + &dialect.quote(&name), estimate.and_then(|rows| rows.try_into().ok()));
        Ok(Some(Self { name, sql, columns, transactional, estimated_rows, indexes }))
    }

    pub async fn load(tx: &mut Tx, name: &str) -> Result<Self> {
        Self::load_parts(tx, &parse_name(name)?).await
    }

    async fn load_parts(tx: &mut Tx, parts: &[String]) -> Result<Self> {
        Self::find(tx, parts).await?.ok_or_else(|| {
            let help = "check its name and schema, the source's URL, and that the account may see it";
            Kind::Missing.error(format!("the table {:?} does not exist", parts.join("."))).help(help)
        })
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        let bare = parse_name(name).ok().and_then(|mut parts| parts.pop()).unwrap_or_default();
        let exact = |wanted: &str| self.columns.iter().find(|column| column.name == wanted);
        let any_case = || self.columns.iter().find(|column| column.name.to_lowercase() == bare.to_lowercase());
        exact(name).or_else(|| exact(&bare)).or_else(any_case).ok_or_else(|| {
            let help = suggest(name, self.columns.iter().map(|column| column.name.as_str()));
            Kind::Missing.error(format!("the table {:?} has no column {name:?}", self.name)).help(help)
        })
    }

    pub fn columns_named(&self, names: &[String]) -> Result<Vec<Column>> {
        names.iter().map(|name| self.column(name).cloned()).collect()
    }

    pub fn primary_key(&self) -> &[String] {
        self.indexes.iter().find(|index| index.primary).map_or(&[], |index| &index.columns)
    }

    /// Whether an index starts with these columns.
    pub fn is_indexed(&self, key: &[Column]) -> bool {
        let names: Vec<_> = key.iter().map(|column| column.name.clone()).collect();
        self.indexes
            .iter()
            .any(|index| index.columns.starts_with(&names) || (index.unique && names.starts_with(&index.columns)))
    }

    fn is_unique(&self, key: &[Column]) -> bool {
        let in_key = |name: &String| key.iter().any(|column| column.name == *name);
        self.indexes.iter().any(|index| index.unique && index.columns.iter().all(in_key))
    }
}

/// A job's table and key, as the leader found them. Consumers take it from the run's plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Quoted, with its schema.
    pub table: String,
    pub name: String,
    pub key: Vec<Column>,
    pub unique: bool,
    /// The columns that tell rows apart, if any do.
    pub identity: Vec<Column>,
    /// The other tables, quoted, and their columns that hold the same key.
    pub shared: Vec<(String, Column)>,
}

fn is_one_integer(key: &[Column]) -> bool {
    matches!(key, [Column { class: Class::Integer, .. }])
}

impl Layout {
    pub fn has_ids(&self) -> bool {
        is_one_integer(&self.key)
    }

    /// The layout, and its tables with the job's own first.
    pub async fn of(tx: &mut Tx, job: &Job, table: &str) -> Result<(Self, Vec<Table>)> {
        let table = Table::load(tx, table).await?;
        let mut key = table.columns_named(if job.key.is_empty() { table.primary_key() } else { &job.key })?;
        if key.is_empty() {
            let help = "name an indexed column with `key`, or add a primary key";
            return Err(Error::usage(format!("the table {:?} has no primary key", table.name), help));
        }
        for column in &mut key {
            check_order(tx, job, &table, column).await?;
        }
        let integer = is_one_integer(&key);
        if job.split == Split::Ids && !integer {
            let help = "remove `split`, or write \"rows\"";
            return Err(Error::usage("`split = \"ids\"` needs a key of one integer column", help));
        }
        if job.shards.is_some() && !integer {
            return Err(Error::usage(
                "`shards` takes the key modulo their number",
                "give a `key` of one integer column",
            ));
        }
        let unique = table.is_unique(&key);
        let mut identity = table.columns_named(table.primary_key())?;
        if identity.is_empty() && unique {
            identity = key.clone();
        }
        let (name, sql) = (table.name.clone(), table.sql.clone());
        let (mut tables, mut shared) = (vec![table], Vec::new());
        for other in job.shares_key_with.iter() {
            let mut parts = parse_name(other)?;
            let (Some(column), [own], false) = (parts.pop(), key.as_slice(), parts.is_empty()) else {
                let help = "write table.column, and give the job a `key` of one column";
                return Err(Error::usage(format!("cannot share the key with {other:?}"), help));
            };
            let table = Table::load_parts(tx, &parts).await?;
            let mut column = table.column(&column)?.clone();
            check_order(tx, job, &table, &mut column).await?;
            check_alike(tx, own, &column, other)?;
            shared.push((table.sql.clone(), column));
            tables.push(table);
        }
        Ok((Self { table: sql, name, unique: unique && shared.is_empty(), key, identity, shared }, tables))
    }

    pub fn key_names(&self) -> impl Iterator<Item = &String> {
        self.key.iter().map(|column| &column.name)
    }
}

fn check_alike(tx: &Tx, own: &Column, other: &Column, name: &str) -> Result<()> {
    let by_class = own.class == Class::Integer || tx.engine() == Engine::Sqlite;
    let same_type = if by_class { own.class == other.class } else { own.type_name == other.type_name };
    let word = |column: &Column| match &column.collation {
        Some(collation) => format!("{} with the collation {collation}", column.type_name),
        None => column.type_name.clone(),
    };
    if same_type && own.collation == other.collation {
        return Ok(());
    }
    let message =
        format!("{name} is {}, but the key {} is {}, so they sort differently", word(other), own.name, word(own));
    Err(Error::usage(message, "alter one column to the other's type and collation"))
}

/// Refuses a column whose order and comparisons could disagree.
async fn check_order(tx: &mut Tx, job: &Job, table: &Table, column: &mut Column) -> Result<()> {
    let refused = |why: String| {
        let message = format!("the key {:?} cannot be ordered: {why}", column.name);
        Err(Error::usage(message, "choose another `key`: an integer, decimal, UUID, text, binary or time column"))
    };
    if column.class == Class::Unordered {
        return refused(format!("its type is {}", column.type_name));
    }
    let offset = |at| crate::time::local(at, job.timezone.0) - crate::time::utc(at).naive_utc();
    let clocks_change =
        (1..12).any(|month| offset(crate::time::now() - month * 30 * 86_400_000) != offset(crate::time::now()));
    if tx.engine() == Engine::MySql && column.type_name == "timestamp" && clocks_change {
        return refused("a TIMESTAMP is compared in the job's zone, where an hour repeats each year".into());
    }
    // A SQLite column holds whatever was put in it, so its ends say how to bind.
    if tx.engine() == Engine::Sqlite {
        let (name, from) = (tx.dialect().quote(&column.name), &table.sql);
        let ends = format!("SELECT typeof((SELECT min({name}) FROM {from})), typeof((SELECT max({name}) FROM {from}))");
        let ends = tx.fetch(tx.statement(ends)).await?.values.concat();
        let ends: Vec<_> = ends.iter().filter_map(|end| end.text()).collect();
        // No pragma gives a column's collation, but a UNION takes it on.
        let collation = format!(
            "SELECT CASE WHEN k = 'A' THEN 'NOCASE' WHEN k = 'a ' THEN 'RTRIM' END
             FROM (SELECT {name} AS k FROM {from} WHERE 0 UNION ALL SELECT 'a' LIMIT 1)"
        );
        let collation = tx.fetch(tx.statement(collation)).await?.values.concat();
        column.collation = collation.first().and_then(|name| name.text()).map(Into::into);
        column.class = match (&*ends[0], &*ends[1]) {
            ("null", _) => column.class,
            ("integer", "integer") => Class::Integer,
            ("integer" | "real", "integer" | "real") => Class::Decimal,
            ("text", "text") => Class::Other,
            ("blob", "blob") => Class::Bytes,
            (least, greatest) => return refused(format!("it holds both {least} and {greatest} values")),
        };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::parse_name;

    #[test]
    fn names_are_read_in_every_engines_quotes() {
        for text in ["a.Order Items", "\"a\".\"Order Items\"", "`a`.`Order Items`", " a.[Order Items] "] {
            assert_eq!(parse_name(text).unwrap(), ["a", "Order Items"]);
        }
        assert_eq!(parse_name("\"a.\"\"b\"").unwrap(), ["a.\"b"]);
        assert!(["", "a..b", "\"a"].iter().all(|text| parse_name(text).is_err()));
    }
}
