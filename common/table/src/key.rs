//! The key by which a job cuts its table.

use crate::Table;
use stride_base::{Engine, Error, Result};
use stride_db::Tx;
use stride_model::job::Split;
use stride_model::layout::{Class, Column, Layout};
use stride_model::spec::Spec;
use stride_template::parse_name;

/// A job's layout, with the tables that it was read from.
pub struct Keyed {
    pub layout: Layout,
    pub table: Table,
    /// In the order of the layout's `shared`.
    pub shared: Vec<Table>,
}

impl Keyed {
    pub async fn of(tx: &mut Tx, spec: &Spec) -> Result<Self> {
        let rows = spec.coverage()?;
        let table = Table::load(tx, &rows.table).await?;
        let mut key = table.columns_named(if rows.key.is_empty() { table.primary_key() } else { &rows.key })?;
        if key.is_empty() {
            let help = "name an indexed column with `key`, or add a primary key";
            return Err(Error::usage(format!("the table {:?} has no primary key", table.name()), help));
        }
        for column in &mut key {
            check_order(tx, &table, column).await?;
        }
        let is_unique = table.is_unique(&key.iter().map(|column| column.name.clone()).collect::<Vec<_>>());
        let conditions = spec.shard_conditions(tx.engine())?;
        let layout = Layout {
            table: table.sql().into(),
            name: table.name().into(),
            unique: is_unique && !table.relation.has_heirs && rows.shares_key_with.is_empty(),
            identity: identity(&table, is_unique.then_some(&key))?,
            key,
            shared: Vec::new(),
            is_divided_by_job: !conditions.is_empty(),
            is_secured: table.relation.is_secured,
        };
        check_split(spec, &layout)?;
        let mut keyed = Self { layout, table, shared: Vec::new() };
        for other in &rows.shares_key_with {
            keyed.share(tx, other).await?;
        }
        Ok(keyed)
    }

    async fn share(&mut self, tx: &mut Tx, name: &str) -> Result<()> {
        let mut parts = parse_name(name)?;
        let (Some(column), [own], false) = (parts.pop(), self.layout.key.as_slice(), parts.is_empty()) else {
            let help = "write table.column, and give the job a `key` of one column";
            return Err(Error::usage(format!("cannot share the key with {name:?}"), help));
        };
        let table = Table::load_parts(tx, &parts).await?;
        let column = check_comparable(tx, own, &table, &column).await?;
        // Their keys are read by one UNION, and bound as the job's own.
        if tx.engine() != Engine::Sqlite
            && column.type_name != own.type_name
            && (own.class, column.class) != (Class::Integer, Class::Integer)
        {
            return Err(unlike(own, &table, &column));
        }
        self.layout.shared.push((table.sql().into(), column));
        self.shared.push(table);
        Ok(())
    }
}

/// The columns that tell the table's rows apart.
fn identity(table: &Table, unique_key: Option<&Vec<Column>>) -> Result<Vec<Column>> {
    let mut columns = table.columns_named(table.primary_key())?;
    if columns.is_empty() {
        columns = unique_key.cloned().unwrap_or_default();
    }
    // An heir may repeat its parent's keys.
    if table.relation.has_heirs && !columns.is_empty() {
        columns.push(Column { name: "tableoid".into(), type_name: "oid".into(), ..Column::default() });
    }
    Ok(columns)
}

fn check_split(spec: &Spec, layout: &Layout) -> Result<()> {
    if spec.coverage()?.split == Split::Ids && !layout.has_ids() {
        let help = "remove `split`, or write \"rows\"";
        return Err(Error::usage("`split = \"ids\"` needs a key of one integer column", help));
    }
    if spec.shards.is_some() && !layout.has_ids() && !layout.is_divided_by_job {
        let help = "give a `key` of one integer column, or a `where` that picks each shard's rows";
        return Err(Error::usage("`shards` takes the key modulo their number", help));
    }
    Ok(())
}

fn unlike(key: &Column, table: &Table, other: &Column) -> Error {
    let described = |column: &Column| match &column.collation {
        Some(collation) => format!("{} with the collation {collation}", column.type_name),
        None => column.type_name.clone(),
    };
    let (name, own) = (format!("{}.{}", table.name(), other.name), &key.name);
    let message =
        format!("{name} is {}, but the key {own} is {}, so they sort differently", described(other), described(key));
    Error::usage(message, "alter one column to the other's type and collation, or join the tables and write {chunk}")
}

/// A column as a key has it, provided that it can be one.
pub async fn key_column(tx: &mut Tx, table: &Table, name: &str) -> Result<Column> {
    let mut column = table.column(name)?.clone();
    check_order(tx, table, &mut column).await.map(|()| column)
}

/// A column of another table, provided that the key's bounds mean the same for it.
pub async fn check_comparable(tx: &mut Tx, key: &Column, table: &Table, name: &str) -> Result<Column> {
    let other = key_column(tx, table, name).await?;
    let is_number = |column: &Column| matches!(column.class, Class::Integer | Class::Decimal);
    let is_text = |column: &Column| ["char", "text"].iter().any(|word| column.type_name.contains(word));
    let is_alike = match tx.engine() {
        _ if is_number(key) && is_number(&other) => true,
        Engine::Sqlite => key.class == other.class,
        _ => key.type_name == other.type_name || (is_text(key) && is_text(&other) && key.operators == other.operators),
    };
    if is_alike && key.collation == other.collation { Ok(other) } else { Err(unlike(key, table, &other)) }
}

fn unordered(column: &Column, why: String) -> Error {
    let message = format!("the key {:?} cannot be ordered: {why}", column.name);
    Error::usage(message, "choose another `key`: an integer, decimal, UUID, text, binary or time column")
}

/// Refuses a column whose order and comparisons could disagree.
async fn check_order(tx: &mut Tx, table: &Table, column: &mut Column) -> Result<()> {
    if column.class == Class::Unordered {
        return Err(unordered(column, format!("its type is {}", column.type_name)));
    }
    if tx.engine() != Engine::Sqlite {
        return Ok(());
    }
    // A SQLite column holds whatever was put in it, so its ends say how to bind. No pragma gives its collation, but
    // a UNION takes that on.
    let (name, from) = (tx.engine().quote(&column.name), table.sql());
    let sql = format!(
        "SELECT typeof((SELECT min({name}) FROM {from})), typeof((SELECT max({name}) FROM {from})),
            CASE WHEN k = 'A' THEN 'NOCASE' WHEN k = 'a ' THEN 'RTRIM' END
         FROM (SELECT {name} AS k FROM {from} WHERE 0 UNION ALL SELECT 'a' LIMIT 1)"
    );
    let mut row = tx.script(&sql).await?.only();
    column.class = match (&*row.text()?, &*row.text()?) {
        ("null", _) => column.class,
        ("integer", "integer") => Class::Integer,
        ("integer" | "real", "integer" | "real") => Class::Decimal,
        ("text", "text") => Class::Other,
        ("blob", "blob") => Class::Bytes,
        (least, greatest) => return Err(unordered(column, format!("it holds both {least} and {greatest} values"))),
    };
    column.collation = row.maybe_text()?;
    Ok(())
}
