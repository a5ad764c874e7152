//! Which server, database and tables a session has before it.

use crate::{Relation, dialect};
use std::collections::HashMap;
use stride_base::{Engine, Kind, Result};
use stride_db::{Row, Tx, Value, args};
use stride_model::facts::{SourceFacts, TableFacts};

/// What one query tells of a session and some tables. It means nothing but that it is the same, or is not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Glance {
    /// Changes if the server, the session or a table may be another.
    pub place: String,
    /// Changes with a table's columns.
    pub shape: String,
}

impl Glance {
    pub async fn at(tx: &mut Tx, tables: &[Relation]) -> Result<Self> {
        let (sql, mut glance) = (dialect::of(tx.engine()).catalogue().glance, Self::default());
        let names = |table: &Relation| vec![args![&table.schema, &table.name]; sql.matches('?').count() / 2].concat();
        let names: Vec<Value> = tables.iter().flat_map(names).collect();
        if tables.is_empty() {
            return Ok(glance);
        }
        for mut row in tx.query(&vec![sql; tables.len()].join(" UNION ALL "), names).await? {
            glance.place += &row.maybe_text()?.unwrap_or_default();
            glance.shape += &row.maybe_text()?.unwrap_or_default();
        }
        Ok(glance)
    }
}

async fn of_postgres(tx: &mut Tx) -> Result<SourceFacts> {
    let sql = "SELECT current_database(), has_function_privilege('pg_control_system()', 'execute'), concat_ws(' ',
        extract(timezone FROM to_timestamp(1768435200))::int, extract(timezone FROM to_timestamp(1784073600))::int)";
    let mut row = tx.script(sql).await?.only();
    let (database, may_ask, zone) = (row.text()?, row.flag()?, row.text()?);
    let sql = "SELECT concat(system_identifier, '/', oid) FROM pg_control_system(), pg_database
        WHERE datname = current_database()";
    let server = if may_ask { tx.script(sql).await?.only().text()? } else { String::new() };
    Ok(SourceFacts { server, database, zone, ..SourceFacts::default() })
}

async fn of_mysql(tx: &mut Tx) -> Result<SourceFacts> {
    let sql = "SHOW GLOBAL VARIABLES WHERE variable_name IN
        ('server_uuid', 'server_id', 'hostname', 'port', 'gtid_executed', 'gtid_slave_pos')";
    let answer = tx.script(sql).await?;
    let pairs = answer.iter().map(Row::from);
    let variables: HashMap<_, _> = pairs.map(|mut row| Ok((row.text()?, row.text()?))).collect::<Result<_>>()?;
    let value = |name: &str| variables.get(name).cloned().unwrap_or_default();
    // MariaDB has no UUID.
    let (server, log_name) = match variables.get("server_uuid") {
        Some(uuid) => (uuid.clone(), uuid.clone()),
        None => (format!("{}:{}", value("hostname"), value("port")), format!("-{}-", value("server_id"))),
    };
    let sql = "SELECT DATABASE(), CONCAT_WS(' ', FROM_UNIXTIME(1768435200), FROM_UNIXTIME(1784073600))";
    let mut row = tx.script(sql).await?.only();
    Ok(SourceFacts {
        server,
        log_name: Some(log_name),
        history: value("gtid_executed") + &value("gtid_slave_pos"),
        database: row.maybe_text()?.unwrap_or_default(),
        zone: row.text()?,
        ..SourceFacts::default()
    })
}

/// All but the tables.
pub async fn source_facts(tx: &mut Tx) -> Result<SourceFacts> {
    match tx.engine() {
        Engine::Postgres => of_postgres(tx).await,
        Engine::MySql => of_mysql(tx).await,
        Engine::Sqlite => {
            let file = tx.script("SELECT file FROM pragma_database_list WHERE name = 'main'").await?;
            Ok(SourceFacts { server: file.only().text()?, ..SourceFacts::default() })
        }
    }
}

async fn first_number(tx: &mut Tx, sql: &str, values: Vec<Value>) -> Result<Option<i64>> {
    tx.first(sql, values).await?.map_or(Ok(None), |mut row| row.maybe_int())
}

/// InnoDB's number for the table, if the account has PROCESS. It reads the whole
/// dictionary, in which a name's unusual characters are escaped.
async fn innodb_number(tx: &mut Tx, table: &Relation) -> Result<Option<i64>> {
    for list in ["innodb_tables", "innodb_sys_tables"] {
        tx.mark("number").await?;
        let sql = format!("SELECT table_id FROM information_schema.{list} WHERE BINARY name = BINARY ?");
        match first_number(tx, &sql, args![format!("{}/{}", table.schema, table.name)]).await {
            Err(error) if error.kind == Kind::Denied || error.has_code("1109") => tx.undo("number").await?,
            found => return found,
        }
    }
    Ok(None)
}

/// With `is_followed`, also what would show another table under its name. Unless it `is_thorough`, MySQL's tables are
/// told apart only by the second in which they were made.
pub async fn table_facts(tx: &mut Tx, table: &Relation, is_followed: bool, is_thorough: bool) -> Result<TableFacts> {
    let mut facts = TableFacts { name: format!("{}.{}", table.schema, table.name), ..TableFacts::default() };
    match tx.engine() {
        _ if !is_followed => {}
        Engine::Postgres => {
            facts.number = first_number(tx, "SELECT to_regclass(?)::oid::bigint", args![&table.sql]).await?
        }
        Engine::Sqlite => {
            let sql = "SELECT rowid FROM sqlite_schema WHERE name = ? AND type <> 'trigger'";
            facts.number = first_number(tx, sql, args![&table.name]).await?;
        }
        Engine::MySql => {
            let sql = "SELECT CAST(UNIX_TIMESTAMP(create_time) AS SIGNED) FROM information_schema.tables
                WHERE table_schema = ? AND table_name = ?";
            facts.made_at = first_number(tx, sql, args![&table.schema, &table.name]).await?;
            if is_thorough {
                facts.number = innodb_number(tx, table).await?;
            }
        }
    }
    Ok(facts)
}

/// PostgreSQL's oldest transaction under way. A row that is older is, until it changes, what a read now sees.
pub async fn horizon(tx: &mut Tx) -> Result<i64> {
    tx.number("SELECT txid_snapshot_xmin(txid_current_snapshot()) % 4294967296", args![]).await
}
