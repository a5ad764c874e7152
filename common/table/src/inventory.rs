//! The names of all a source's tables, read at once, so that finding thousands costs no query each.

use std::collections::{BTreeSet, HashMap};
use stride_base::{Engine, Result};
use stride_db::{Row, Tx, Value, args, marks};

#[derive(Clone, Debug)]
pub struct Entry {
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    /// Whether its name alone finds it.
    is_at_hand: bool,
}

pub struct Inventory {
    /// Tells this server, and on PostgreSQL this database, from any other, a copy of it included.
    pub place: String,
    /// Where a table would be made.
    pub own_schema: String,
    /// By their names in lower case.
    entries: HashMap<String, Vec<Entry>>,
    /// The same, by schema too, as thousands of schemas may have one name.
    qualified: HashMap<(String, String), Vec<Entry>>,
    /// The tables that each is a partition or an heir of.
    parents: HashMap<(String, String), Vec<(String, String)>>,
}

const POSTGRES_TABLES: &str =
    "SELECT nspname::text, relname::text, relkind = 'v', nspname = ANY(current_schemas(false))
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    ORDER BY array_position(current_schemas(false), nspname)";
const POSTGRES_PARENTS: &str =
    "SELECT n.nspname::text, c.relname::text, m.nspname::text, p.relname::text FROM pg_inherits
    JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace m ON m.oid = p.relnamespace";

/// What tells this database from any other, and the schema in which the session makes tables.
pub async fn place(tx: &mut Tx) -> Result<(String, String)> {
    let sql = match tx.engine() {
        Engine::Postgres => {
            "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database()), current_schema()::text"
        }
        Engine::MySql => "SELECT CONCAT_WS(' ', @@hostname, @@port, @@server_id, @@datadir), DATABASE()",
        Engine::Sqlite => "SELECT file, name FROM pragma_database_list WHERE name = 'main'",
    };
    let mut row = tx.script(sql).await?.only();
    let (mut place, own_schema) = (row.text()?, row.maybe_text()?.unwrap_or_default());
    if tx.engine() == Engine::MySql {
        // MariaDB has its own from 10.5.26 on.
        let ids = tx.script("SHOW GLOBAL VARIABLES WHERE variable_name IN ('server_uuid', 'server_uid')").await?;
        place.extend(ids.iter().flat_map(|row| row.values()).filter_map(|id| id.text()));
    }
    Ok((place, own_schema))
}

async fn tables(tx: &mut Tx, schemas: &BTreeSet<String>) -> Result<Vec<Row>> {
    match tx.engine() {
        Engine::Postgres => tx.query(POSTGRES_TABLES, args![]).await,
        Engine::Sqlite => {
            tx.query(
                "SELECT 'main', name, type = 'view', 1 FROM sqlite_schema WHERE type IN ('table', 'view')",
                args![],
            )
            .await
        }
        // Its catalogue is slow to list, so only the schemas that are wanted are.
        Engine::MySql => {
            let mut rows = Vec::new();
            for schemas in Vec::from_iter(schemas).chunks(500) {
                let sql = format!(
                    "SELECT table_schema, table_name, table_type = 'VIEW', BINARY table_schema <=> BINARY DATABASE()
                     FROM information_schema.tables WHERE table_schema IN ({})",
                    marks(schemas.len())
                );
                rows.extend(tx.query(&sql, schemas.iter().copied().map(Value::from).collect()).await?);
            }
            Ok(rows)
        }
    }
}

impl Inventory {
    /// It has at least the tables of these schemas, and those that need none.
    pub async fn take(tx: &mut Tx, mut schemas: BTreeSet<String>) -> Result<Self> {
        let (place, own_schema) = place(tx).await?;
        schemas.insert(own_schema.clone());
        let (entries, qualified, parents) = Default::default();
        let mut inventory = Self { place, own_schema, entries, qualified, parents };
        for mut row in tables(tx, &schemas).await? {
            let entry = Entry { schema: row.text()?, name: row.text()?, is_view: row.flag()?, is_at_hand: row.flag()? };
            if entry.is_at_hand {
                inventory.entries.entry(entry.name.to_lowercase()).or_default().push(entry.clone());
            }
            inventory
                .qualified
                .entry((entry.schema.to_lowercase(), entry.name.to_lowercase()))
                .or_default()
                .push(entry);
        }
        if tx.engine() == Engine::Postgres {
            for mut row in tx.query(POSTGRES_PARENTS, args![]).await? {
                inventory.parents.entry((row.text()?, row.text()?)).or_default().push((row.text()?, row.text()?));
            }
        }
        Ok(inventory)
    }

    /// By its exact name or, failing that, in any letter case.
    pub fn find(&self, schema: Option<&str>, name: &str) -> Option<&Entry> {
        let lower = name.to_lowercase();
        let alike = match schema {
            Some(schema) => self.qualified.get(&(schema.to_lowercase(), lower.clone())),
            None => self.entries.get(&lower),
        };
        alike?.iter().min_by_key(|entry| (entry.name != name, Some(&*entry.schema) != schema, entry.name != lower))
    }

    pub fn parents(&self, table: &(String, String)) -> &[(String, String)] {
        self.parents.get(table).map_or(&[], Vec::as_slice)
    }

    /// The schemas in which the account sees any table.
    pub fn schemas(&self) -> BTreeSet<&str> {
        self.qualified.values().flatten().map(|entry| entry.schema.as_str()).collect()
    }
}
