//! A user's query, added to or wrapped so that each of its values comes back whole.

use crate::dialect::mysql::time::seconds_unless_repeated;
use crate::form::{self, Form};
use crate::{Relation, Scope, Selection};
use stride_base::{Engine, Kind, Result};
use stride_db::{ResultColumn, Rows, Tx};
use stride_template::Template;

#[derive(Clone, Debug)]
pub struct Reader {
    pub template: Template,
    /// The name and the type of each column that it returns.
    pub columns: Vec<String>,
    /// What stands before and after the query. Both are empty if no column needs them.
    wrapping: (String, String),
    /// The columns whose values are in others that were added after the last, in this order.
    replaced: Vec<usize>,
    forms: Vec<Form>,
    /// The columns that are left as PostgreSQL sends them, each with the number of its type.
    undecoded: Vec<(usize, u32)>,
}

impl Scope {
    pub async fn reader(&self, tx: &mut Tx, sql: &str) -> Result<Reader> {
        self.reader_leaving(tx, sql, |_| Vec::new()).await
    }

    /// The same, but the columns that `choose` picks come back as the bytes that PostgreSQL sends.
    pub async fn reader_leaving(
        &self,
        tx: &mut Tx,
        sql: &str,
        choose: impl FnOnce(&[ResultColumn]) -> Vec<usize>,
    ) -> Result<Reader> {
        let template = self.template(tx, sql).await?;
        let mut columns = tx.describe(&self.outline(tx, "", &template, &[])?).await?.columns;
        let named =
            columns.iter().map(|column| format!("{} {}", column.name, column.type_name).trim_end().into()).collect();
        let mut undecoded = Vec::new();
        for at in choose(&columns) {
            undecoded.extend(columns[at].declared.as_ref().map(|(number, _)| (at, *number)));
            // So it is selected as it is.
            columns[at].type_name = "bytea".into();
        }
        let forms = columns.iter().map(|column| self.readable_result("c", column).1).collect();
        let (wrapping, replaced) = Default::default();
        let mut reader = Reader { template, columns: named, wrapping, replaced, forms, undecoded };
        let unfit: Vec<_> = (0..columns.len()).filter(|at| self.readable_result("c", &columns[*at]).0 != "c").collect();
        if unfit.is_empty() {
            return Ok(reader);
        }
        let added = self.straight_from_tables(tx, unfit.iter().map(|at| &columns[*at]).collect()).await?;
        match added.and_then(|added| reader.template.also_selecting(&added)) {
            Some(sql) => (reader.template, reader.replaced) = (self.template(tx, &sql).await?, unfit),
            None => reader.wrapping = self.wrapping(&reader.template, &columns),
        }
        Ok(reader)
    }

    fn readable_result(&self, expression: &str, column: &ResultColumn) -> (String, Form) {
        self.dialect().readable(expression, &column.type_name, column.collation.as_deref())
    }

    /// A select list with these columns' readable forms, if each is a table's own. That is the only exact way on
    /// MySQL, where a derived table or a view turns a moment into a clock's reading and back.
    async fn straight_from_tables(&self, tx: &mut Tx, columns: Vec<&ResultColumn>) -> Result<Option<String>> {
        let mut list = Vec::new();
        for column in columns {
            let Some(origin) = &column.origin else { return Ok(None) };
            let table = Relation::find(tx, &[origin.schema.clone(), origin.table.clone()]).await?;
            if table.is_none_or(|table| table.is_view) {
                return Ok(None);
            }
            let name = format!("{}.{}", self.engine.quote(&origin.alias), self.engine.quote(&origin.column));
            list.push(self.readable_result(&name, column).0);
        }
        Ok(Some(list.join(", ")))
    }

    fn wrapping(&self, template: &Template, columns: &[ResultColumn]) -> (String, String) {
        let names: Vec<_> = (0..columns.len()).map(|at| format!("c{at}")).collect();
        let entry = |(name, column): (&String, &ResultColumn)| {
            let value = match self.readable_result(name, column) {
                (_, Form::Seconds) => seconds_unless_repeated(name),
                (value, _) => value,
            };
            format!("{value} AS {}", self.engine.quote(&column.name))
        };
        let list = names.iter().zip(columns).map(entry).collect::<Vec<_>>().join(", ");
        let names = names.join(", ");
        if self.engine != Engine::MySql {
            return (format!("SELECT {list} FROM ("), format!(") AS r({names})"));
        }
        // MariaDB keeps the order of an inner query only for its LIMIT.
        let limit = if template.ends_ordered() { format!(" LIMIT {}", u64::MAX) } else { String::new() };
        // In its usual mode, MySQL's derived table turns a date with a zero in it into 0000-00-00.
        let mode = "/*+ SET_VAR(sql_mode = 'ALLOW_INVALID_DATES') */";
        (format!("WITH stride_read({names}) AS ("), format!("{limit}) SELECT {mode} {list} FROM stride_read"))
    }

    /// Fails if the rows have more than `bytes`.
    pub async fn read(&self, tx: &mut Tx, reader: &Reader, rows: Selection<'_>, bytes: usize) -> Result<Rows> {
        let (before, after) = &reader.wrapping;
        let mut statement = self.render(tx, &reader.template, rows)?.prefixed(before);
        statement.push(after).undecoded.clone_from(&reader.undecoded);
        let mut rows = tx.fetch_within(statement, bytes).await?;
        reader.put_in_place(&mut rows)?;
        if let Some(at) = (1..rows.columns.len()).find(|at| rows.columns[..*at].contains(&rows.columns[*at])) {
            let message = format!("`read` returns {:?} twice", rows.columns[at]);
            return Err(Kind::Permanent.error(message).help("rename one with AS"));
        }
        form::restore(&mut rows, &reader.forms, self.zone)?;
        Ok(rows)
    }
}

impl Reader {
    pub fn returns(&self, name: &str) -> bool {
        let (name, spaced) = (name.to_lowercase(), format!("{} ", name.to_lowercase()));
        self.columns
            .iter()
            .map(|column| column.to_lowercase())
            .any(|column| column == name || column.starts_with(&spaced))
    }

    /// Moves the values of the added columns to those that they stand for.
    fn put_in_place(&self, rows: &mut Rows) -> Result<()> {
        let count = self.forms.len();
        if self.replaced.is_empty() {
            return Ok(());
        }
        if rows.columns.len() != count + self.replaced.len() {
            return Err(Kind::Failed.error("`read` returns other columns than when the run began"));
        }
        let place = |at| self.replaced.iter().position(|replaced| *replaced == at).map_or(at, |added| count + added);
        let (places, mut placed) = (Vec::from_iter((0..count).map(place)), Rows::new(rows.columns[..count].to_vec()));
        rows.iter().for_each(|row| placed.push(places.iter().map(|at| row.at(*at))));
        *rows = placed;
        Ok(())
    }
}
