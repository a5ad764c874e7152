//! The DDL that gives a member its table in an archive, with types that hold all its values.

use super::{Family, Server};
use crate::record::keep_private;
use crate::values::sizes;
use crate::{Table, ValueType};
use stride_base::{Engine, Error, Result};
use stride_db::{Tx, args};
use stride_model::layout::Column;

/// The longest name that PostgreSQL keeps whole, in bytes, and that MySQL takes, in characters.
const LONGEST_NAME: [usize; 2] = [63, 64];
/// How many characters fit in one of InnoDB's keys, with room to spare.
const KEY_CHARACTERS: usize = 750;

/// What an archive's table lacks.
#[derive(Default)]
pub struct Definition {
    pub statements: Vec<String>,
    /// The table, quoted, if they make it.
    made: Option<String>,
    /// Whether its rows are for the account alone, as row-level security guards those that it is given.
    is_guarded: bool,
}

impl Definition {
    pub fn makes_table(&self) -> bool {
        self.made.is_some()
    }

    pub async fn run(&self, tx: &mut Tx) -> Result<()> {
        for sql in &self.statements {
            tx.script(sql).await?;
        }
        match self.made.as_ref().filter(|_| tx.engine() == Engine::Postgres) {
            Some(table) => keep_private(tx, table, self.is_guarded).await,
            None => Ok(()),
        }
    }
}

fn in_postgres(kind: &ValueType) -> String {
    match kind {
        ValueType::Decimal { digits, places } => return format!("numeric({digits},{places})"),
        ValueType::Bool => "boolean",
        ValueType::Int32 => "integer",
        ValueType::Int64 => "bigint",
        ValueType::Unsigned64 => "numeric(20,0)",
        ValueType::AnyDecimal => "numeric",
        ValueType::Float32 => "real",
        ValueType::Float64 => "double precision",
        ValueType::Date => "date",
        ValueType::Clock => "timestamp",
        ValueType::Moment => "timestamptz",
        ValueType::TimeOfDay => "time",
        ValueType::Duration => "interval",
        ValueType::Uuid => "uuid",
        ValueType::Json => "json",
        ValueType::Bytes => "bytea",
        ValueType::Text | ValueType::TextOrNumber | ValueType::List(_) => "text",
    }
    .into()
}

/// `width` is given for a column that is in a key. MySQL's own JSON would round long numbers, and its TIMESTAMP ends
/// in 2038.
fn in_mysql(kind: &ValueType, width: Option<usize>, server: Server) -> String {
    let collation = if server.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
    match (kind, width) {
        (ValueType::Bool, _) => "BOOLEAN".into(),
        (ValueType::Int32, _) => "INT".into(),
        (ValueType::Int64, _) => "BIGINT".into(),
        (ValueType::Unsigned64, _) => "BIGINT UNSIGNED".into(),
        (ValueType::Decimal { digits: digits @ ..=65, places: places @ ..=30 }, _) => {
            format!("DECIMAL({digits},{places})")
        }
        (ValueType::Float32 | ValueType::Float64, _) => "DOUBLE".into(),
        (ValueType::Date, _) => "DATE".into(),
        (ValueType::Clock | ValueType::Moment, _) => "DATETIME(6)".into(),
        (ValueType::TimeOfDay | ValueType::Duration, _) => "TIME(6)".into(),
        (ValueType::Uuid, _) => "CHAR(36) COLLATE ascii_bin".into(),
        (ValueType::Bytes, Some(width)) => format!("VARBINARY({width})"),
        (ValueType::Bytes, None) => "LONGBLOB".into(),
        (_, Some(width)) => format!("VARCHAR({width}) COLLATE {collation}"),
        (_, None) => format!("LONGTEXT COLLATE {collation}"),
    }
}

/// A column of any numeric type would round a decimal, or an integer that is above 2^63, to a float.
fn in_sqlite(kind: &ValueType) -> &'static str {
    match kind {
        ValueType::Bool | ValueType::Int32 | ValueType::Int64 => "INTEGER",
        ValueType::Unsigned64 => "",
        ValueType::Float32 | ValueType::Float64 => "REAL",
        ValueType::Bytes => "BLOB",
        _ => "TEXT",
    }
}

impl Family {
    /// The member's own key if it has one, and then the columns by which it is joined.
    fn archive_keys(&self, member: usize) -> Vec<Vec<String>> {
        let mut keys = vec![Vec::from_iter(self.table(member).identity().into_iter().map(|column| column.name))];
        let own =
            self.members[member].links.iter().map(|link| link.columns.iter().map(|(own, _)| own.clone()).collect());
        let links = self.members.iter().flat_map(|child| &child.links).filter(|link| link.parent == member);
        let referred = links.map(|link| link.columns.iter().map(|(_, referred)| referred.clone()).collect());
        for key in own.chain(referred).collect::<Vec<Vec<_>>>() {
            if !keys.iter().any(|known| known.starts_with(&key)) {
                keys.push(key);
            }
        }
        keys
    }

    /// The column's own type, if the archive's server has it.
    async fn own_type(&self, tx: &mut Tx, server: Server, table: &Table, column: &Column) -> Result<Option<String>> {
        let declared = table.declared(column);
        let has_type = "SELECT COUNT(*) FROM pg_type WHERE format_type(oid, -1) = ?";
        Ok(match (server.engine, &column.collation) {
            _ if server != self.server => None,
            (Engine::Postgres, _) => {
                (tx.number(has_type, args![&column.type_name]).await? > 0).then(|| declared.into())
            }
            (Engine::MySql, Some(collation)) => Some(format!("{declared} COLLATE {collation}")),
            // Outside a STRICT table, that name would turn digits into numbers.
            (Engine::Sqlite, _) if column.type_name == "any" => Some(String::new()),
            (Engine::Sqlite, _) => Some(format!("{declared}{}", table.collate_clause(column))),
            (Engine::MySql, None) => Some(declared.into()),
        })
    }

    /// The type that a column has in an archive that Stride makes.
    pub async fn archive_type(&self, tx: &mut Tx, member: usize, column: &Column) -> Result<String> {
        self.type_on(Server::of(tx).await?, tx, member, column).await
    }

    async fn type_on(&self, server: Server, tx: &mut Tx, member: usize, column: &Column) -> Result<String> {
        let (table, keys) = (self.table(member), self.archive_keys(member));
        if let Some(own) = self.own_type(tx, server, table, column).await? {
            return Ok(own);
        }
        let kind = table.value_type(self.engine(), column);
        let room = keys.iter().filter(|key| key.contains(&column.name)).map(|key| KEY_CHARACTERS / key.len()).min();
        let is_sized = column.type_name.contains("char") && self.engine() != Engine::Sqlite;
        let own = sizes(table.declared(column)).first().filter(|_| is_sized).map(|size| size.unsigned_abs() as usize);
        Ok(match server.engine {
            Engine::Postgres => in_postgres(&kind),
            Engine::MySql => in_mysql(&kind, room.map(|room| own.unwrap_or(room).min(room)), server),
            Engine::Sqlite => in_sqlite(&kind).into(),
        })
    }

    /// `tx` is on the archive's database. Every column outside the key may be NULL, so that the source can drop it.
    pub async fn definition(&self, tx: &mut Tx, member: usize, name: &[String]) -> Result<Definition> {
        let (table, server, engine) = (self.table(member), Server::of(tx).await?, tx.engine());
        let (bare, made) = (name.last().map_or("", String::as_str), Table::find(tx, name).await?);
        if (engine == Engine::Postgres && bare.len() > LONGEST_NAME[0]) || bare.chars().count() > LONGEST_NAME[1] {
            return Err(Error::usage(format!("{bare:?} is too long for a table's name"), "shorten the `suffix`"));
        }
        let (keys, mut columns) = (self.archive_keys(member), Vec::new());
        for column in &table.columns {
            if made.as_ref().is_none_or(|made| made.find_column(&column.name).is_none()) {
                let null = if keys[0].contains(&column.name) && made.is_none() { "NOT NULL" } else { "NULL" };
                columns.push(format!(
                    "{} {} {null}",
                    engine.quote(&column.name),
                    self.type_on(server, tx, member, column).await?
                ));
            }
        }
        if let Some(made) = made {
            let statements = columns.iter().map(|column| format!("ALTER TABLE {} ADD {column}", made.sql())).collect();
            return Ok(Definition { statements, ..Definition::default() });
        }
        let quoted =
            |names: &[String], between| names.iter().map(|name| engine.quote(name)).collect::<Vec<_>>().join(between);
        let (sql, mut indexes) = (quoted(name, "."), Vec::new());
        columns.extend((!keys[0].is_empty()).then(|| format!("PRIMARY KEY ({})", quoted(&keys[0], ", "))));
        for (number, key) in keys.iter().map(|key| quoted(key, ", ")).enumerate().skip(1) {
            match engine {
                Engine::MySql => columns.push(format!("INDEX ({key})")),
                Engine::Postgres => indexes.push(format!("CREATE INDEX ON {sql} ({key})")),
                Engine::Sqlite => {
                    let [index, table] = [&format!("{bare}_stride_{number}"), bare].map(|name| engine.quote(name));
                    indexes.push(format!("CREATE INDEX {index} ON {table} ({key})"));
                }
            }
        }
        let options = if engine == Engine::MySql { " ENGINE=InnoDB" } else { "" };
        let statements = [vec![format!("CREATE TABLE {sql} ({}){options}", columns.join(", "))], indexes].concat();
        Ok(Definition { statements, made: Some(sql), is_guarded: self.members[member].is_guarded })
    }
}
