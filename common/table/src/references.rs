//! The foreign keys that refer to a table.

use crate::{Relation, Table};
use stride_base::{Engine, Result};
use stride_db::{Tx, args};

#[derive(Clone, Debug)]
pub struct Reference {
    /// The table that has the key.
    pub schema: String,
    pub table: String,
    /// Each of its columns, with the one that it refers to.
    pub columns: Vec<(String, String)>,
    /// Whether it changes its own rows when the one that they refer to is deleted, or updated.
    pub acts_on_delete: bool,
    pub acts_on_update: bool,
}

/// Given a schema and a table, in order: the key, its schema and table, a column, the one referred to, and its two rules.
fn query(engine: Engine) -> &'static str {
    match engine {
        // A partition has its parent's keys too, and is referred to where its parent is.
        Engine::Postgres => {
            "WITH own AS (SELECT format('%I.%I', ?::text, ?::text)::regclass AS id)
            SELECT k.oid::text, n.nspname::text, c.relname::text, a.attname::text, b.attname::text,
                k.confdeltype IN ('c', 'n', 'd'), k.confupdtype IN ('c', 'n', 'd')
            FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
            CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY pair(own, referred, place)
            JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = pair.own
            JOIN pg_attribute b ON b.attrelid = k.confrelid AND b.attnum = pair.referred
            WHERE k.contype = 'f' AND k.confrelid IN (SELECT id FROM own UNION SELECT relid FROM own, pg_partition_tree(id))
              AND NOT EXISTS (SELECT FROM pg_constraint up WHERE up.oid = k.conparentid AND up.confrelid IN
                (SELECT id FROM own UNION SELECT relid FROM own, pg_partition_tree(id)))
            ORDER BY k.oid, pair.place"
        }
        // MariaDB shows the rules only to an account that has more than SELECT. One that is unknown may act.
        Engine::MySql => {
            "SELECT CONCAT_WS('.', k.table_schema, k.table_name, k.constraint_name), k.table_schema, k.table_name,
                k.column_name, k.referenced_column_name, COALESCE(r.delete_rule NOT IN ('RESTRICT', 'NO ACTION'), 1),
                COALESCE(r.update_rule NOT IN ('RESTRICT', 'NO ACTION'), 1)
            FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
                ON r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name
            WHERE k.referenced_table_schema = ? AND k.referenced_table_name = ? ORDER BY 1, k.ordinal_position"
        }
        Engine::Sqlite => {
            "SELECT t.name || '.' || k.id, 'main', t.name, k.\"from\", k.\"to\", k.on_delete NOT IN ('RESTRICT', 'NO ACTION'),
                k.on_update NOT IN ('RESTRICT', 'NO ACTION')
            FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
            WHERE t.type = 'table' AND ? = 'main' AND k.\"table\" = ? COLLATE NOCASE ORDER BY 1, k.seq"
        }
    }
}

impl Reference {
    /// Its table, quoted.
    pub fn sql(&self, engine: Engine) -> String {
        format!("{}.{}", engine.quote(&self.schema), engine.quote(&self.table))
    }
}

impl Relation {
    /// Changes with the foreign keys that refer to it. MariaDB would open every table of the server, so on MySQL it
    /// covers only those of its own schema.
    pub(crate) async fn referrers(&self, tx: &mut Tx) -> Result<String> {
        let sql = match tx.engine() {
            Engine::MySql => {
                "SELECT CONCAT_WS('.', table_name, constraint_name, column_name) FROM information_schema.key_column_usage
                WHERE table_schema = ? AND referenced_table_name = ? ORDER BY 1"
            }
            engine => query(engine),
        };
        tx.query(sql, args![&self.schema, &self.name]).await?.iter_mut().map(stride_db::Row::text).collect()
    }
}

impl Table {
    /// Those that the account may see.
    pub async fn references(&self, tx: &mut Tx) -> Result<Vec<Reference>> {
        let (mut references, mut last) = (Vec::<Reference>::new(), None);
        for mut row in tx.look_up(query(tx.engine()), args![&self.relation.schema, self.name()]).await? {
            let (key, schema, table, own, referred) =
                (row.text()?, row.text()?, row.text()?, row.text()?, row.maybe_text()?);
            if last.replace(key.clone()) != Some(key) {
                let (acts_on_delete, acts_on_update) = (row.flag()?, row.flag()?);
                references.push(Reference { schema, table, columns: Vec::new(), acts_on_delete, acts_on_update });
            }
            if let Some(Reference { columns, .. }) = references.last_mut() {
                // SQLite names none where it is the primary key's.
                let referred = referred.or_else(|| self.primary_key().get(columns.len()).cloned());
                columns.push((own, referred.unwrap_or_default()));
            }
        }
        Ok(references)
    }
}
