//! What the catalogue says of a table's columns and indexes.

use crate::values::sizes;
use crate::{Relation, ValueType, dialect};
use stride_base::error::suggest;
use stride_base::{Engine, Kind, Result};
use stride_db::{Row, Tx, args};
use stride_model::layout::{Class, Column, Filling};
use stride_template::{parse_name, words};

#[derive(Clone, Debug)]
struct Index {
    name: String,
    /// A part that is an expression has no name.
    columns: Vec<String>,
    is_unique: bool,
    is_primary: bool,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub relation: Relation,
    pub columns: Vec<Column>,
    /// Each one's type with its sizes.
    declared: Vec<String>,
    /// SQLite's `rowid`, which no list of columns has.
    row_id: Option<Column>,
    indexes: Vec<Index>,
}

fn read_column(mut row: Row, relation: &Relation, engine: Engine) -> Result<(Column, String)> {
    let dialect = dialect::of(engine);
    let (name, type_name, declared) = (row.text()?, row.text()?, row.text()?);
    let (nullable, collation, operators) = (row.flag()?, row.maybe_text()?, row.maybe_text()?);
    let (how, expression) = (row.maybe_text()?, row.maybe_text()?.unwrap_or_default());
    let filling = match how.as_deref() {
        Some("counter") => Some(Filling::Counter { is_fixed: false }),
        Some("fixed counter") => Some(Filling::Counter { is_fixed: true }),
        Some("insert time") => Some(Filling::TimeOfInsert),
        Some("update time") => Some(Filling::TimeOfUpdate),
        Some(_) if engine == Engine::Sqlite => Some(Filling::Generated(declaration(relation, &name))),
        // MySQL escapes the quotes of its strings here.
        Some(_) => Some(Filling::Generated(words(&expression.replace("\\'", "'"), engine).unwrap_or_default())),
        None => None,
    };
    let (class, capacity) = (dialect.class(&type_name), dialect.capacity(&type_name, &sizes(&declared)));
    Ok((Column { name, class, type_name, nullable, collation, operators, capacity, filling }, declared))
}

/// The words that declare a column in SQLite's CREATE TABLE, which alone has a generated column's expression.
fn declaration(relation: &Relation, column: &str) -> Vec<String> {
    let words = relation.definition.as_ref().and_then(|sql| words(sql, Engine::Sqlite)).unwrap_or_default();
    let mut depth = 0;
    let divides = |word: &String| {
        depth += i32::from(word == "(") - i32::from(word == ")");
        depth == 1 && (word == "," || word == "(")
    };
    let own = words.split(divides).skip(1).find(|words| words.first() == Some(&column.to_lowercase()));
    own.map_or_else(Vec::new, |words| words[1..].to_vec())
}

async fn read_indexes(tx: &mut Tx, relation: &Relation) -> Result<Vec<Index>> {
    let mut indexes: Vec<Index> = Vec::new();
    for mut row in
        tx.look_up(dialect::of(tx.engine()).catalogue().indexes, args![&relation.schema, &relation.name]).await?
    {
        let (name, column) = (row.text()?, row.maybe_text()?.unwrap_or_default());
        match indexes.last_mut().filter(|index| index.name == name) {
            Some(index) => index.columns.push(column),
            None => {
                indexes.push(Index { name, columns: vec![column], is_unique: row.flag()?, is_primary: row.flag()? })
            }
        }
    }
    Ok(indexes)
}

impl Table {
    pub async fn find(tx: &mut Tx, parts: &[String]) -> Result<Option<Self>> {
        let Some(relation) = Relation::find(tx, parts).await? else { return Ok(None) };
        let engine = tx.engine();
        let rows = tx.look_up(dialect::of(engine).catalogue().columns, args![&relation.schema, &relation.name]).await?;
        let (columns, declared) =
            rows.into_iter().map(|row| read_column(row, &relation, engine)).collect::<Result<_>>()?;
        let mut table = Self { indexes: read_indexes(tx, &relation).await?, relation, columns, declared, row_id: None };
        table.drop_row_end();
        if engine == Engine::Sqlite {
            table.add_row_id();
        }
        Ok(Some(table))
    }

    /// MariaDB's system versioning adds the end of a row's time to each unique key. All current rows have the same.
    fn drop_row_end(&mut self) {
        let row_end = Some(Filling::Generated(vec!["row".into(), "end".into()]));
        for column in self.columns.iter().filter(|column| column.filling == row_end) {
            self.indexes.iter_mut().for_each(|index| index.columns.retain(|name| *name != column.name));
        }
        self.indexes.retain(|index| !index.columns.is_empty());
    }

    fn add_row_id(&mut self) {
        if self.relation.is_view || self.relation.is_defined_with(&["without", "rowid"]) {
            return;
        }
        let filling = Some(Filling::Counter { is_fixed: false });
        let primary = self.primary_key().to_vec();
        // An INTEGER PRIMARY KEY is the rowid under another name.
        match self.columns.iter_mut().find(|column| primary == [column.name.clone()] && column.type_name == "integer") {
            Some(column) => {
                column.filling = filling;
                self.row_id = Some(column.clone());
            }
            None => {
                let name = String::from("rowid");
                self.indexes.push(Index {
                    name: name.clone(),
                    columns: vec![name.clone()],
                    is_unique: true,
                    is_primary: false,
                });
                self.row_id = Some(Column {
                    name,
                    class: Class::Integer,
                    type_name: "integer".into(),
                    filling,
                    ..Column::default()
                });
            }
        }
    }

    pub async fn load(tx: &mut Tx, name: &str) -> Result<Self> {
        Self::load_parts(tx, &parse_name(name)?).await
    }

    pub async fn load_parts(tx: &mut Tx, parts: &[String]) -> Result<Self> {
        Self::find(tx, parts).await?.ok_or_else(|| {
            let help = "check its name and schema, the source's URL, and that the account may see it";
            Kind::Missing.error(format!("the table {:?} does not exist", parts.join("."))).help(help)
        })
    }

    /// A column's type with its sizes.
    pub fn declared<'t>(&'t self, column: &'t Column) -> &'t str {
        let at = self.columns.iter().position(|own| own.name == column.name);
        at.map_or(&column.type_name, |at| &self.declared[at])
    }

    pub fn value_type(&self, engine: Engine, column: &Column) -> ValueType {
        ValueType::of(engine, column, self.declared(column))
    }

    /// What gives a SQLite column its collation, if anything does.
    pub(crate) fn collate_clause(&self, column: &Column) -> String {
        let words = declaration(&self.relation, &column.name);
        let clause = words.windows(2).find(|words| words[0] == "collate" && ["nocase", "rtrim"].contains(&&*words[1]));
        clause.map(|words| format!(" COLLATE {}", words[1])).unwrap_or_default()
    }

    /// What tells the rows of any SQLite table apart.
    pub(crate) fn row_identity(&self) -> Vec<Column> {
        self.row_id.clone().map_or_else(|| self.identity(), |row_id| vec![row_id])
    }

    /// The indexes, but for the primary key, that InnoDB may have taken for a foreign key to these columns.
    pub(crate) fn secondary_indexes_for(&self, referred: &[String]) -> Vec<&str> {
        let leads = |index: &&Index| [&index.columns[..], self.primary_key()].concat().starts_with(referred);
        self.indexes.iter().filter(|index| !index.is_primary).filter(leads).map(|index| index.name.as_str()).collect()
    }

    /// The columns that tell its rows apart, whatever key a job cuts it by. With none, it has no such columns.
    pub fn identity(&self) -> Vec<Column> {
        let has_no_null = |index: &&Index| {
            index.columns.iter().all(|name| self.columns.iter().any(|column| column.name == *name && !column.nullable))
        };
        let unique = || self.indexes.iter().filter(|index| index.is_unique).find(has_no_null);
        let index =
            self.indexes.iter().find(|index| index.is_primary).or_else(unique).filter(|_| !self.relation.has_heirs);
        index.iter().flat_map(|index| &index.columns).filter_map(|name| self.find_column(name).cloned()).collect()
    }

    pub fn name(&self) -> &str {
        &self.relation.name
    }

    /// Quoted, with its schema.
    pub fn sql(&self) -> &str {
        &self.relation.sql
    }

    pub fn find_column(&self, name: &str) -> Option<&Column> {
        let bare = parse_name(name).ok().and_then(|mut parts| parts.pop()).unwrap_or_default();
        let exact = |wanted: &str| self.columns.iter().find(|column| column.name == wanted);
        let any_case = || self.columns.iter().find(|column| column.is_named(&bare));
        let row_id = || self.row_id.as_ref().filter(|_| ["rowid", "_rowid_", "oid"].contains(&&*bare.to_lowercase()));
        exact(name).or_else(|| exact(&bare)).or_else(any_case).or_else(row_id)
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        self.find_column(name).ok_or_else(|| {
            let help = suggest(name, self.columns.iter().map(|column| column.name.as_str()));
            Kind::Missing.error(format!("the table {:?} has no column {name:?}", self.name())).help(help)
        })
    }

    pub fn columns_named(&self, names: &[String]) -> Result<Vec<Column>> {
        names.iter().map(|name| self.column(name).cloned()).collect()
    }

    pub fn primary_key(&self) -> &[String] {
        self.indexes.iter().find(|index| index.is_primary).map_or(&[], |index| &index.columns)
    }

    /// Whether an index starts with these columns.
    pub fn is_indexed(&self, key: &[Column]) -> bool {
        let names: Vec<_> = key.iter().map(|column| column.name.clone()).collect();
        let leads =
            |index: &Index| index.columns.starts_with(&names) || (index.is_unique && names.starts_with(&index.columns));
        self.indexes.iter().any(leads)
    }

    /// Whether a unique index has these columns, or some of them.
    pub fn is_unique(&self, names: &[String]) -> bool {
        let is_named = |name: &String| names.iter().any(|given| given.to_lowercase() == name.to_lowercase());
        self.indexes.iter().any(|index| index.is_unique && index.columns.iter().all(is_named))
    }
}
