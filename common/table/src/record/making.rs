//! Makes a record ahead of the work, since DDL commits on MySQL; and finds, measures and drops a run's records.

use super::{CHANGE, Columns, NUMBER, Record, column_name, joined};
use crate::Table;
use std::time::Duration;
use stride_base::{Engine, Kind, Result};
use stride_db::{Db, Row, Session, Tx, args};
use stride_model::layout::Column;
use uuid::Uuid;

const PATIENT: Session = Session { timeout: Duration::from_secs(600), ..Session::OWN_BULK };

/// Default privileges may have given others rights on a table that was just made.
const OTHERS_WITH_RIGHTS: &str = "SELECT DISTINCT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = ?::text::regclass AND grantee <> relowner";

/// A record that is there.
pub struct Kept(String);

fn prefix(run: Uuid) -> String {
    format!("stride_undo_{}_", &run.simple().to_string()[..20])
}

/// A type that holds every value of the column, and NULL.
fn twin_type(column: &Column, declared: &str, engine: Engine) -> String {
    // Twice a table's strings would pass MySQL's limit on a row.
    let own = match (engine, &*column.type_name) {
        (Engine::Sqlite, _) => return String::new(),
        (Engine::Postgres, _) => return declared.into(),
        (_, "char" | "varchar" | "enum" | "set") => "mediumtext",
        (_, "varbinary") => "mediumblob",
        _ => declared,
    };
    format!("{own}{} NULL", column.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default())
}

pub(crate) async fn has_row_security(tx: &mut Tx, table: &Table) -> Result<bool> {
    let sql = "SELECT relrowsecurity::int FROM pg_class WHERE oid = ?::text::regclass";
    Ok(tx.engine() == Engine::Postgres && tx.number(sql, args![table.sql()]).await? == 1)
}

/// Leaves a PostgreSQL table that was just made to its owner alone.
pub(crate) async fn keep_private(tx: &mut Tx, table: &str, needs_row_security: bool) -> Result<()> {
    for mut row in tx.query(OTHERS_WITH_RIGHTS, args![table]).await? {
        tx.script(&format!("REVOKE ALL ON {table} FROM {}", row.text()?)).await?;
    }
    // With no policy, only its owner sees a row.
    if needs_row_security {
        tx.script(&format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")).await?;
    }
    Ok(())
}

impl Record {
    pub fn name_for(run: Uuid, part: i64) -> String {
        format!("{}{part}", prefix(run))
    }

    /// Makes the record in the table's own schema, or adds the columns that it lacks.
    pub async fn make(db: &Db, table: &Table, name: &str, columns: &Columns) -> Result<()> {
        let (mut tx, engine, identity) = (db.begin(Session::OWN_BULK).await?, db.engine(), table.identity());
        let schema = &table.relation.schema;
        let (sql, made) = (
            format!("{}.{}", engine.quote(schema), engine.quote(name)),
            Table::find(&mut tx, &[schema.clone(), name.into()]).await?,
        );
        let all = [("key", &identity), ("old", &columns.old), ("new", &columns.new)].into_iter();
        let all =
            all.flat_map(|(prefix, columns)| columns.iter().map(move |column| (column_name(prefix, column), column)));
        let lacking =
            all.filter(|(name, _)| made.as_ref().is_none_or(|made| made.columns.iter().all(|own| own.name != *name)));
        let lacking: Vec<_> = lacking
            .map(|(name, column)| {
                format!("{} {}", engine.quote(&name), twin_type(column, table.declared(column), engine))
            })
            .collect();
        if made.is_some() {
            for column in lacking {
                tx.script(&format!("ALTER TABLE {sql} ADD {column}")).await?;
            }
            return tx.commit().await;
        }
        let (number, options) =
            (if engine == Engine::Sqlite { "INTEGER" } else { "BIGINT" }, tx.syntax().spell("{options}"));
        // With room in its page for a row's second version, the new values are added without a new index entry.
        let is_updated = engine == Engine::Postgres && !columns.old.is_empty() && !columns.new.is_empty();
        let options = if is_updated { " WITH (fillfactor = 45)" } else { &options };
        let own = [format!("{NUMBER} {number} NOT NULL PRIMARY KEY"), format!("{CHANGE} CHAR(1) NOT NULL")];
        tx.script(&format!("CREATE TABLE {sql} ({}){options}", joined(own.into_iter().chain(lacking), ", "))).await?;
        if engine == Engine::Postgres {
            let is_guarded = has_row_security(&mut tx, table).await?;
            keep_private(&mut tx, &sql, is_guarded).await?;
        }
        tx.commit().await
    }
}

impl Kept {
    /// All the run's records that are in this database, whatever any store knows of them.
    pub async fn of(db: &Db, run: Uuid) -> Result<Vec<Self>> {
        let sql = match db.engine() {
            Engine::Postgres => "SELECT schemaname::text, tablename::text FROM pg_tables WHERE tablename LIKE ?",
            Engine::MySql => "SELECT table_schema, table_name FROM information_schema.tables WHERE table_name LIKE ?",
            Engine::Sqlite => "SELECT 'main', name FROM sqlite_schema WHERE type = 'table' AND name LIKE ?",
        };
        let rows = db.begin(Session { writes: false, ..PATIENT }).await?.query(sql, args![prefix(run) + "%"]).await?;
        let quoted =
            |mut row: Row| Ok(Self(format!("{}.{}", db.engine().quote(&row.text()?), db.engine().quote(&row.text()?))));
        rows.into_iter().map(quoted).collect()
    }

    /// Its rows, and the bytes that it takes.
    pub async fn size(&self, db: &Db) -> Result<(i64, i64)> {
        let (Self(sql), mut tx) = (self, db.begin(Session { writes: db.engine() != Engine::Sqlite, ..PATIENT }).await?);
        let parts = stride_template::parse_name(sql)?;
        let rows = tx.script(&format!("SELECT COUNT(*) FROM {sql}")).await?.only().int()?;
        let bytes = match db.engine() {
            Engine::Postgres => {
                // Without statistics, an undo would sort a range's rows for each chunk that it cuts.
                tx.script(&format!("ANALYZE {sql} ({NUMBER})")).await?;
                "SELECT pg_total_relation_size(format('%I.%I', ?::text, ?::text)::regclass)"
            }
            Engine::Sqlite => "SELECT SUM(pgsize) FROM dbstat WHERE schema = ? AND name = ? AND aggregate = TRUE",
            Engine::MySql => {
                tx.script(&format!("ANALYZE LOCAL TABLE {sql}")).await?;
                "SELECT data_length FROM information_schema.tables WHERE table_schema = ? AND table_name = ?"
            }
        };
        let bytes = tx.number(bytes, parts.iter().map(Into::into).collect()).await?;
        tx.commit().await.map(|()| (rows, bytes))
    }

    pub async fn erase(&self, db: &Db) -> Result<()> {
        let mut tx = db.begin(PATIENT).await?;
        // SQLite would leave the values in its free pages.
        let (before, after) = if db.engine() == Engine::Sqlite {
            ("PRAGMA secure_delete = ON; ", "; PRAGMA secure_delete = OFF")
        } else {
            ("", "")
        };
        match tx.script(&format!("{before}DROP TABLE {}{after}", self.0)).await {
            Err(error) if error.kind == Kind::Missing => Ok(()),
            Err(error) => Err(error),
            Ok(_) => tx.commit().await,
        }
    }
}
