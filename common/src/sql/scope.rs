//! A run's SQL made concrete: its parameters bound, and `{chunk}` filled in for one piece.

use super::template::Part;
use super::{Column, Engine, Layout, Statement, Template, Tx, Value, parse_name};
use crate::job::{Param, Params};
use crate::keys::{Bounds, Key, Span};
use crate::rows::Rows;
use crate::run::Run;
use crate::{Error, Kind, Result};

/// The rows of one transaction.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub span: &'a Span,
    /// Rows found and locked earlier in the transaction. They take the place of `where`.
    pub locked: Option<&'a [Key]>,
}

impl<'a> From<&'a Span> for Piece<'a> {
    fn from(span: &'a Span) -> Self {
        Self { span, locked: None }
    }
}

/// A SELECT, and the list that makes its columns readable where they need one.
#[derive(Clone, Debug)]
pub struct Reader {
    pub template: Template,
    conversion: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Scope {
    layout: Option<Layout>,
    /// What the job's SQL calls its table.
    qualifier: String,
    filter: Option<Template>,
    params: Params,
    /// This shard, and how many there are.
    shard: Option<(u32, u32)>,
}

impl Scope {
    pub async fn new(tx: &mut Tx, run: &Run, layout: Option<&Layout>) -> Result<Self> {
        let alias = run.job.alias.as_deref().map(parse_name).transpose()?.and_then(|mut parts| parts.pop());
        // PostgreSQL folds a bare alias to lower case, as it does in the job's own SQL.
        let folds = tx.engine() == Engine::Postgres && !run.job.alias.as_ref().is_some_and(|alias| alias.contains('"'));
        let alias = alias.map(|alias| if folds { alias.to_lowercase() } else { alias });
        let qualifier = tx.dialect().quote(alias.as_deref().or(layout.map(|layout| &*layout.name)).unwrap_or_default());
        let mut scope =
            Self { layout: layout.cloned(), qualifier, filter: None, params: run.params(None), shard: None };
        if let (Some(filter), Some(_)) = (&run.job.filter, layout) {
            let before = format!("SELECT 1 FROM {} WHERE ", scope.table()?);
            scope.filter = Some(scope.typed(tx, &before, Template::parse(filter, tx.engine())?).await?);
        }
        Ok(scope)
    }

    pub fn for_shard(&self, run: &Run, shard: Option<u32>) -> Self {
        Self { params: run.params(shard), shard: shard.zip(run.job.shards), ..self.clone() }
    }

    pub fn layout(&self) -> Result<&Layout> {
        self.layout.as_ref().ok_or_else(|| Kind::Failed.error("the job has no table"))
    }

    fn table(&self) -> Result<String> {
        Ok(format!("{} AS {}", self.layout()?.table, self.qualifier))
    }

    fn param(&self, name: &str) -> Result<&Param> {
        let missing = || Error::usage(format!("the parameter :{name} is not given"), "add it to the job's `params`");
        self.params.get(name).ok_or_else(missing)
    }

    pub async fn template(&self, tx: &mut Tx, sql: &str) -> Result<Template> {
        self.typed(tx, "", Template::parse(sql, tx.engine())?).await
    }

    /// Asks PostgreSQL which type each text parameter must have, as it would work out for a quoted literal.
    async fn typed(&self, tx: &mut Tx, before: &str, mut template: Template) -> Result<Template> {
        let params = template.params().map(|name| self.param(name)).collect::<Result<Vec<_>>>()?;
        let has_one_type = |param: &&Param| matches!(param, Param::Bool(_) | Param::Moment(_) | Param::Date(_));
        // With a table, asking also finds mistakes in the SQL before rows are blamed for them.
        let is_typed = params.is_empty() || (self.layout.is_none() && params.iter().all(has_one_type));
        if tx.engine() != Engine::Postgres || is_typed {
            return Ok(template);
        }
        let mut open: Vec<_> = params.iter().map(|param| matches!(param, Param::Text(_) | Param::Null)).collect();
        let mut numbers_are_open = false;
        tx.mark().await?;
        let types = loop {
            let error = match tx.describe(&self.outline(tx, before, &template, &open)?).await {
                Ok(description) => break description.parameters,
                Err(error) => error,
            };
            tx.undo().await.map_err(|_| error.clone())?;
            let undetermined = error.message.ends_with("42P18)").then(|| {
                let number = error.message.split_once('$')?.1.split(|c: char| !c.is_ascii_digit()).next()?;
                open.get_mut(number.parse::<usize>().ok()?.checked_sub(1)?).filter(|open| **open)
            });
            match undetermined.flatten() {
                // Nothing around it suggests a type, so it is text.
                Some(open) => *open = false,
                // `code = :n`, where the column is text and --param looked like a number.
                None if error.message.ends_with("42883)") && !numbers_are_open => {
                    numbers_are_open = true;
                    let numbers = params.iter().map(|param| matches!(param, Param::Integer(_) | Param::Decimal { .. }));
                    open.iter_mut().zip(numbers).for_each(|(open, number)| *open |= number);
                }
                None => return Err(error),
            }
        };
        let casts = template
            .parts
            .iter_mut()
            .filter_map(|part| if let Part::Param { cast, .. } = part { Some(cast) } else { None });
        for ((cast, inferred), open) in casts.zip(types).zip(open) {
            *cast = open.then_some(inferred);
        }
        Ok(template)
    }

    /// The statement without its bounds, and with one placeholder for each parameter. The `open` ones have no type.
    fn outline(&self, tx: &Tx, before: &str, template: &Template, open: &[bool]) -> Result<Statement> {
        let (mut to, mut open) = (tx.statement(before), open.iter());
        for part in &template.parts {
            match part {
                Part::Text(text) => _ = to.push(text),
                Part::Chunk | Part::Bounds(_) => _ = to.push("(TRUE)"),
                Part::Param { .. } if open.next() == Some(&true) => _ = to.bind(Value::Null),
                Part::Param { name, cast } => tx.dialect().bind_param(&mut to, self.param(name)?, cast.as_deref()),
            }
        }
        Ok(to)
    }

    pub async fn reader(&self, tx: &mut Tx, sql: &str) -> Result<Reader> {
        let template = self.template(tx, sql).await?;
        let columns = tx.describe(&self.outline(tx, "", &template, &[])?).await?.columns;
        let dialect = tx.dialect();
        let names: Vec<_> = (0..columns.len()).map(|at| format!("c{at}")).collect();
        let readable: Vec<_> =
            names.iter().zip(&columns).map(|(name, (_, kind))| dialect.readable(name, kind)).collect();
        let conversion = (readable != names).then(|| {
            let named =
                readable.iter().zip(&columns).map(|(value, (name, _))| format!("{value} AS {}", dialect.quote(name)));
            (format!("SELECT {} FROM (", named.collect::<Vec<_>>().join(", ")), format!(") AS r({})", names.join(", ")))
        });
        Ok(Reader { template, conversion })
    }

    pub async fn read(&self, tx: &mut Tx, reader: &Reader, piece: Piece<'_>, bytes: usize) -> Result<Rows> {
        let (before, after) = reader.conversion.clone().unwrap_or_default();
        let mut statement = self.render(tx, &reader.template, piece)?.prefixed(&before);
        statement.push(after);
        let rows = tx.fetch_within(statement, bytes).await?;
        match (1..rows.columns.len()).find(|at| rows.columns[..*at].contains(&rows.columns[*at])) {
            Some(at) => Err(Kind::Permanent
                .error(format!("`read` returns {:?} twice", rows.columns[at]))
                .help("rename one with AS")),
            None => Ok(rows),
        }
    }

    pub fn render(&self, tx: &Tx, template: &Template, piece: Piece<'_>) -> Result<Statement> {
        let mut statement = tx.statement("");
        self.write(&mut statement, template, piece)?;
        Ok(statement)
    }

    fn write(&self, to: &mut Statement, template: &Template, piece: Piece<'_>) -> Result<()> {
        for part in &template.parts {
            match part {
                Part::Text(text) => _ = to.push(text),
                Part::Param { name, cast } => to.dialect().bind_param(to, self.param(name)?, cast.as_deref()),
                Part::Chunk => self.chunk(to, piece)?,
                Part::Bounds(columns) => {
                    let key = &self.layout()?.key;
                    let names: Vec<_> = columns.split(',').map(|name| name.trim().to_owned()).collect();
                    if names.len() != key.len() {
                        let help = format!("name {} columns, one for each of the key's", key.len());
                        return Err(Error::usage(format!("{{bounds:{columns}}} does not match the key"), help));
                    }
                    self.span(to.push("("), &names.into_iter().zip(key).collect::<Vec<_>>(), piece.span);
                    to.push(")");
                }
            }
        }
        Ok(())
    }

    fn qualified<'a>(&self, to: &Statement, columns: &'a [Column]) -> Vec<(String, &'a Column)> {
        columns
            .iter()
            .map(|column| (format!("{}.{}", self.qualifier, to.dialect().quote(&column.name)), column))
            .collect()
    }

    fn chunk(&self, to: &mut Statement, piece: Piece<'_>) -> Result<()> {
        let layout = self.layout()?;
        let key = self.qualified(to, &layout.key);
        self.span(to.push("("), &key, piece.span);
        match (piece.locked, &self.filter) {
            (Some([]), _) => _ = to.push(" AND 1 = 0"),
            (Some(keys), _) => {
                let identity = self.qualified(to, &layout.identity);
                to.push(" AND (").each(&identity, ", ", |to, (name, _)| _ = to.push(name)).push(") IN ");
                to.dialect().key_list(to, &layout.identity, keys);
            }
            (None, Some(filter)) => {
                self.write(to.push(" AND ("), filter, piece)?;
                to.push(")");
            }
            (None, None) => {}
        }
        to.push(")");
        Ok(())
    }

    fn span(&self, to: &mut Statement, key: &[(String, &Column)], span: &Span) {
        match span {
            Span::Whole => _ = to.push("1 = 1"),
            Span::Nulls => {
                _ = to.push("(").each(key, " OR ", |to, (name, _)| _ = to.push(name).push(" IS NULL")).push(")")
            }
            Span::Keys(bounds) => {
                to.dialect().between(to, key, bounds);
                // A row comparison that its first column decides does not see a NULL in the others.
                for (name, _) in key.iter().skip(1).filter(|(_, column)| column.nullable) {
                    to.push(format!(" AND {name} IS NOT NULL"));
                }
                if let (Some((item, shards)), [(name, _)]) = (self.shard, key) {
                    to.push(format!(" AND ({name} % {shards} + {shards}) % {shards} = {item}"));
                }
            }
        }
    }

    /// Finds and locks the piece's rows. Without columns that tell rows apart there is no list, only the count.
    pub async fn lock(&self, tx: &mut Tx, span: &Span) -> Result<(u64, Option<Vec<Key>>)> {
        let identity = &self.layout()?.identity;
        let rows = self.select(tx, identity, span, tx.dialect().words().for_update).await?;
        let positions: Vec<_> = (0..identity.len()).collect();
        let keys = rows.values.iter().map(|row| Rows::key(row, &positions)).collect::<Option<_>>();
        Ok((rows.values.len() as u64, keys.filter(|_| !identity.is_empty())))
    }

    /// Some columns of the piece's rows.
    pub async fn select(&self, tx: &mut Tx, columns: &[Column], span: &Span, ending: &str) -> Result<Rows> {
        let mut to = tx.statement("SELECT ");
        for (name, column) in self.qualified(&to, columns) {
            to.push(tx.dialect().readable(&name, &column.type_name)).push(", ");
        }
        self.chunk(to.push(format!("1 FROM {} WHERE ", self.table()?)), span.into())?;
        to.push(ending);
        tx.fetch(to).await
    }

    /// Counts the piece's rows, up to `most`.
    pub async fn count(&self, tx: &mut Tx, span: &Span, most: u64) -> Result<u64> {
        let mut to = tx.statement(format!("SELECT COUNT(*) FROM (SELECT 1 AS one FROM {} WHERE ", self.table()?));
        self.chunk(&mut to, span.into())?;
        to.push(format!(" LIMIT {most}) AS counted"));
        let rows = tx.fetch(to).await?;
        Ok(if let Some(Value::Int(count)) = rows.values.concat().first() { count.unsigned_abs() } else { 0 })
    }

    /// The same scope without `where`, which an index alone can answer.
    pub fn unfiltered(&self) -> Self {
        Self { filter: None, ..self.clone() }
    }

    /// Whether any of the tables has a row with a NULL key.
    pub async fn has_nulls(&self, tx: &mut Tx) -> Result<bool> {
        let layout = self.layout()?;
        let shared = layout.shared.iter().map(|(table, column)| (table, column));
        for (table, column) in layout.key.iter().map(|column| (&layout.table, column)).chain(shared) {
            let probe = format!("SELECT 1 FROM {table} WHERE {} IS NULL LIMIT 1", tx.dialect().quote(&column.name));
            if column.nullable && tx.run(tx.statement(probe), true).await? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Walks the key's index, in all the tables that share it, and returns the key of the row at `offset`.
    pub async fn walk(&self, tx: &mut Tx, bounds: Option<&Bounds>, offset: u64, from_end: bool) -> Result<Option<Key>> {
        Ok(self.walk_below(tx, bounds, None, offset..offset + 1, from_end).await?.pop())
    }

    /// The first `count` keys inside `bounds`.
    pub async fn first_keys(&self, tx: &mut Tx, bounds: &Bounds, count: u64) -> Result<Vec<Key>> {
        self.walk_below(tx, Some(bounds), None, 0..count, false).await
    }

    /// The greatest key inside `bounds` that is less than `key`.
    pub async fn key_before(&self, tx: &mut Tx, bounds: &Bounds, key: &Key) -> Result<Option<Key>> {
        Ok(self.walk_below(tx, Some(bounds), Some(key), 0..1, true).await?.pop())
    }

    async fn walk_below(
        &self,
        tx: &mut Tx,
        bounds: Option<&Bounds>,
        below: Option<&Key>,
        places: std::ops::Range<u64>,
        from_end: bool,
    ) -> Result<Vec<Key>> {
        let (offset, count) = (places.start, places.end - places.start);
        let (layout, dialect) = (self.layout()?, tx.dialect());
        let order = |names: &mut dyn Iterator<Item = &String>| {
            names.map(|name| format!("{name}{}", if from_end { " DESC" } else { "" })).collect::<Vec<_>>().join(", ")
        };
        let names: Vec<_> = (0..layout.key.len()).map(|at| format!("k{at}")).collect();
        let readable = names
            .iter()
            .zip(&layout.key)
            .map(|(name, column)| format!("{} AS r{name}", dialect.readable(name, &column.type_name)));
        let mut to = tx.statement(format!("SELECT {} FROM (", readable.collect::<Vec<_>>().join(", ")));
        let shared = layout.shared.iter().map(|(table, column)| (table, std::slice::from_ref(column)));
        let alone = layout.shared.is_empty();
        for (number, (table, columns)) in [(&layout.table, layout.key.as_slice())].into_iter().chain(shared).enumerate()
        {
            let key = self.qualified(&to, columns);
            to.push(if number == 0 { "" } else { " UNION ALL " }).push("SELECT * FROM (SELECT ");
            to.each(key.iter().zip(&names), ", ", |to, ((column, _), name)| _ = to.push(format!("{column} AS {name}")));
            to.push(format!(" FROM {table} AS {} WHERE ", self.qualifier));
            match bounds {
                Some(bounds) => {
                    self.span(&mut to, &key, &Span::Keys(bounds.up_to(below.unwrap_or(&bounds.end).clone())))
                }
                None => _ = to.each(&key, " AND ", |to, (name, _)| _ = to.push(name).push(" IS NOT NULL")),
            }
            if let Some(below) = below {
                dialect.compare(to.push(" AND "), &key, "<", below);
            }
            if let Some(filter) = self.filter.as_ref().filter(|_| number == 0) {
                self.write(to.push(" AND ("), filter, (&Span::Whole).into())?;
                to.push(")");
            }
            let limit = if alone { format!("{count} OFFSET {offset}") } else { places.end.to_string() };
            to.push(format!(" ORDER BY {} LIMIT {limit}) AS t{number}", order(&mut key.iter().map(|(name, _)| name))));
        }
        to.push(format!(
            ") AS walked ORDER BY {} LIMIT {count} OFFSET {}",
            order(&mut names.iter()),
            if alone { 0 } else { offset }
        ));
        let positions: Vec<_> = (0..names.len()).collect();
        Ok(tx.fetch(to).await?.values.iter().filter_map(|row| Rows::key(row, &positions)).collect())
    }
}
