//! Finds a table or a view by its name, and the tables under a view.

use crate::dialect;
use stride_base::{Engine, Result};
use stride_db::{Row, Tx, args};
use stride_template::{Template, words};

/// More views than this, one over another, are not followed.
const MOST_RELATIONS: usize = 200;

/// A table or a view, without its columns.
#[derive(Clone, Debug)]
pub struct Relation {
    pub schema: String,
    pub name: String,
    /// Quoted, with its schema.
    pub sql: String,
    /// Whether its rows commit and roll back with a transaction. For a view, its tables tell.
    pub is_transactional: bool,
    pub is_view: bool,
    /// A view's query, if the account may see it. On SQLite, a table's CREATE statement too.
    pub definition: Option<String>,
    /// Whether PostgreSQL's older inheritance gives it rows that its indexes do not cover.
    pub has_heirs: bool,
    pub estimated_rows: Option<u64>,
    /// Whether row-level security applies to the account.
    pub is_secured: bool,
}

impl Relation {
    /// Finds it by its exact name or, failing that, in any letter case.
    pub async fn find(tx: &mut Tx, parts: &[String]) -> Result<Option<Self>> {
        let (schema, name) = match parts {
            [name] => (None, name),
            [.., schema, name] => (Some(schema), name),
            [] => return Ok(None),
        };
        let engine = tx.engine();
        // A consumer's MySQL URL may give the same database another name.
        let is_qualified = schema.is_some() || engine == Engine::Postgres;
        let (catalogue, mut rows) = (dialect::of(engine).catalogue(), Vec::new());
        for named in catalogue.named {
            if rows.is_empty() {
                rows = tx.look_up(&format!("{}{named}", catalogue.relations), args![schema, name]).await?;
            }
        }
        let found = rows.into_iter().map(|row| Self::read(row, is_qualified, engine)).collect::<Result<Vec<_>>>()?;
        let distance =
            |found: &Self| (found.name != *name, Some(&found.schema) != schema, found.name != name.to_lowercase());
        Ok(found.into_iter().min_by_key(distance))
    }

    fn read(mut row: Row, is_qualified: bool, engine: Engine) -> Result<Self> {
        let (schema, name) = (row.text()?, row.text()?);
        let prefix = if is_qualified { format!("{}.", engine.quote(&schema)) } else { String::new() };
        Ok(Self {
            sql: prefix + &engine.quote(&name),
            schema,
            name,
            is_transactional: row.flag()?,
            is_view: row.flag()?,
            definition: row.maybe_text()?.filter(|text| !text.is_empty()),
            has_heirs: row.flag()?,
            estimated_rows: row.maybe_int()?.and_then(|rows| rows.try_into().ok()),
            is_secured: row.flag()?,
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        (&self.schema, &self.name) == (&other.schema, &other.name)
    }

    /// The relation of this name and, if that is a view, all that it is a view of.
    pub async fn with_those_under(tx: &mut Tx, name: &[String]) -> Result<Vec<Self>> {
        let (mut names, mut found) = (vec![name.to_vec()], Vec::<Self>::new());
        while let Some(name) = names.pop().filter(|_| found.len() < MOST_RELATIONS) {
            let new = Self::find(tx, &name).await?.filter(|new| !found.iter().any(|known| known.is(new)));
            let tables = new.iter().filter_map(|new| new.view_query(tx.engine())).flat_map(|view| view.tables());
            names.extend(tables.map(|table| table.parts));
            found.extend(new);
        }
        Ok(found)
    }

    /// A view's query, if the account may see it and it can be read.
    pub fn view_query(&self, engine: Engine) -> Option<Template> {
        Template::parse(self.definition.as_ref().filter(|_| self.is_view)?, engine).ok()
    }

    /// Whether the words stand next to each other in its definition.
    pub fn is_defined_with(&self, wanted: &[&str]) -> bool {
        let words = self.definition.as_ref().and_then(|sql| words(sql, Engine::Sqlite)).unwrap_or_default();
        words.windows(wanted.len()).any(|found| found == wanted)
    }
}
