//! A run's SQL made concrete: its parameters bound, and `{chunk}` filled in for one piece.

use crate::dialect::{self, Dialect, Named};
use std::sync::Arc;
use stride_base::keys::{Key, Span};
use stride_base::time::Zone;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{Statement, Tx};
use stride_model::layout::{Column, Layout};
use stride_model::param::{Param, Params};
use stride_model::part::Part;
use stride_template::{Segment, Template, parse_name};

/// The rows that `{chunk}` stands for.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// Those in the span that `where` picks.
    Span(&'a Span),
    /// Those that were found and locked earlier in the transaction, whatever `where` now says of them.
    Locked(&'a Span, &'a [Key]),
    /// Those that were found earlier, and that `where` still picks.
    Among(&'a Span, &'a [Key]),
    /// None, and `{bounds:…}` holds none either.
    Nothing,
}

impl<'a> Selection<'a> {
    pub fn of(span: &'a Span, locked: Option<&'a [Key]>) -> Self {
        locked.map_or(Self::Span(span), |keys| Self::Locked(span, keys))
    }
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub(crate) engine: Engine,
    pub(crate) layout: Option<Layout>,
    /// What the job's SQL calls its table.
    name: String,
    pub(crate) filter: Option<Template>,
    params: Params,
    /// This shard, and how many there are, where they divide the keys by their remainder.
    shard: Option<(u32, u32)>,
    /// Where given, the only keys that a span holds.
    only: Option<Arc<[Key]>>,
    /// The same, for a chunk of listed keys.
    pub(crate) listed: Option<Arc<[Key]>>,
    /// Given once a probe has locked a span's free rows: the keys that others hold, which it leaves out.
    pub(crate) held: Option<Arc<[Key]>>,
    /// The zone in which moments are shown.
    pub(crate) zone: Zone,
}

/// PostgreSQL folds a bare alias to lower case, as it does in the job's own SQL.
fn alias_name(alias: &str, engine: Engine) -> Result<String> {
    let name = parse_name(alias)?.pop().unwrap_or_default();
    Ok(if engine == Engine::Postgres && !alias.contains('"') { name.to_lowercase() } else { name })
}

impl Scope {
    pub async fn of(tx: &mut Tx, part: &Part) -> Result<Self> {
        Self::with_layout(tx, part, part.layout()).await
    }

    /// For a part that has no plan yet, or for SQL that is not about its table.
    pub async fn with_layout(tx: &mut Tx, part: &Part, layout: Option<&Layout>) -> Result<Self> {
        let engine = tx.engine();
        let alias = part.spec.rows.as_ref().and_then(|rows| rows.alias.as_deref());
        let alias = alias.map(|alias| alias_name(alias, engine)).transpose()?;
        let mut scope = Self {
            engine,
            layout: layout.cloned(),
            name: alias.or(layout.map(|layout| layout.name.clone())).unwrap_or_default(),
            filter: None,
            params: part.params(None),
            shard: None,
            only: None,
            listed: None,
            held: None,
            zone: part.spec.zone(),
        };
        if let (Some(filter), Some(_)) = (part.spec.filter(), layout) {
            scope.filter = Some(scope.condition(tx, filter).await?);
        }
        Ok(scope)
    }

    pub fn for_shard(&self, part: &Part, shard: Option<u32>) -> Self {
        let by_remainder = self.layout.as_ref().is_some_and(|layout| !layout.is_divided_by_job);
        let remainder = shard.zip(part.spec.shard_count()).filter(|_| by_remainder);
        Self { params: part.params(shard), shard: remainder, ..self.clone() }
    }

    pub fn with_params(self, params: Params) -> Self {
        Self { params, ..self }
    }

    pub fn only(self, keys: Option<Arc<[Key]>>) -> Self {
        Self { only: keys, ..self }
    }

    pub fn listed(self, keys: Option<Arc<[Key]>>) -> Self {
        Self { listed: keys, ..self }
    }

    pub fn after_probe(self, held: &[Key]) -> Self {
        Self { held: Some(held.into()), ..self }
    }

    /// The same scope without `where`, which an index alone can answer.
    pub fn unfiltered(&self) -> Self {
        Self { filter: None, ..self.clone() }
    }

    /// For rows that are locked already: without `where`, and for statements that give the table no alias.
    pub fn bare(&self) -> Result<Self> {
        Ok(Self { name: self.layout()?.name.clone(), ..self.unfiltered() })
    }

    /// The same, leaving out these keys too.
    pub fn without(self, keys: impl Iterator<Item = Key>) -> Self {
        let held = self.held.iter().flat_map(|held| held.iter().cloned()).chain(keys).collect();
        Self { held: Some(held), ..self }
    }

    /// Whether `where` reads any table.
    pub fn filter_has_query(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| !filter.tables().is_empty())
    }

    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        dialect::of(self.engine)
    }

    pub fn layout(&self) -> Result<&Layout> {
        self.layout.as_ref().ok_or_else(|| Kind::Failed.error("the job has no table"))
    }

    /// What the job's SQL calls its table.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same, quoted.
    pub fn qualifier(&self) -> String {
        self.engine.quote(&self.name)
    }

    /// The job's table, as a FROM clause has it.
    pub fn table(&self) -> Result<String> {
        Ok(format!("{} AS {}", self.layout()?.table, self.qualifier()))
    }

    pub fn param(&self, name: &str) -> Result<&Param> {
        let missing = || Error::usage(format!("the parameter :{name} is not given"), "add it to the job's `params`");
        self.params.get(name).ok_or_else(missing)
    }

    pub fn render(&self, tx: &Tx, template: &Template, rows: Selection<'_>) -> Result<Statement> {
        let mut statement = tx.statement("");
        self.write(&mut statement, template, rows)?;
        Ok(statement)
    }

    pub fn write(&self, to: &mut Statement, template: &Template, rows: Selection<'_>) -> Result<()> {
        for part in &template.segments {
            match part {
                Segment::Text(text) => _ = to.push(text),
                Segment::Param { name, cast } => self.dialect().bind_param(to, self.param(name)?, cast.as_deref()),
                Segment::Chunk => self.write_chunk(to, rows)?,
                Segment::Bounds(columns) => self.write_bounds(to, columns, rows)?,
            }
        }
        Ok(())
    }

    pub(crate) fn qualified<'a>(&self, columns: &'a [Column]) -> Vec<Named<'a>> {
        let named = |column: &'a Column| (format!("{}.{}", self.qualifier(), self.engine.quote(&column.name)), column);
        columns.iter().map(named).collect()
    }

    fn write_bounds(&self, to: &mut Statement, columns: &str, rows: Selection<'_>) -> Result<()> {
        let key = &self.layout()?.key;
        let names: Vec<_> = columns.split(',').map(|name| name.trim().to_owned()).collect();
        if names.len() != key.len() {
            let help = format!("name {} columns, one for each of the key's", key.len());
            return Err(Error::usage(format!("{{bounds:{columns}}} does not match the key"), help));
        }
        to.push("(");
        match rows {
            Selection::Span(span) | Selection::Locked(span, _) | Selection::Among(span, _) => {
                self.write_span(to, &names.into_iter().zip(key).collect::<Vec<_>>(), span);
            }
            Selection::Nothing => _ = to.push("1 = 0"),
        }
        to.push(")");
        Ok(())
    }

    /// Writes what `{chunk}` becomes.
    pub fn write_chunk(&self, to: &mut Statement, rows: Selection<'_>) -> Result<()> {
        let layout = self.layout()?;
        to.push("(");
        match rows {
            Selection::Nothing | Selection::Locked(_, []) | Selection::Among(_, []) => _ = to.push("1 = 0"),
            // Every id of the span is there, so no other row can come into it.
            Selection::Locked(span, tokens) | Selection::Among(span, tokens)
                if layout.width(span) == Some(tokens.len() as u64) =>
            {
                self.write_span(to, &self.qualified(&layout.key), span)
            }
            Selection::Locked(span, tokens) | Selection::Among(span, tokens) => {
                self.write_span(to, &self.qualified(&layout.key), span);
                self.dialect().among(to.push(" AND "), &self.qualified(&layout.identity), tokens);
            }
            Selection::Span(span) => self.write_span(to, &self.qualified(&layout.key), span),
        }
        if matches!(rows, Selection::Span(_) | Selection::Among(..)) {
            self.write_filter(to)?;
        }
        to.push(")");
        Ok(())
    }

    /// Adds `where` to a condition.
    pub(crate) fn write_filter(&self, to: &mut Statement) -> Result<()> {
        if let Some(filter) = &self.filter {
            self.write(to.push(" AND ("), filter, Selection::Span(&Span::Whole))?;
            to.push(")");
        }
        Ok(())
    }

    pub(crate) fn write_span(&self, to: &mut Statement, key: &[Named<'_>], span: &Span) {
        let dialect = self.dialect();
        match span {
            Span::Whole => _ = to.push("1 = 1"),
            Span::Nulls => {
                _ = to.push("(").each(key, " OR ", |to, (name, _)| _ = to.push(dialect.is_null(name, true))).push(")")
            }
            Span::Keys(bounds) => {
                dialect.between(to, key, bounds);
                // A row comparison that its first column decides does not see a NULL in the others.
                for (name, _) in key.iter().skip(1).filter(|(_, column)| column.nullable) {
                    to.push(format!(" AND {}", dialect.is_null(name, false)));
                }
                if let (Some((item, shards)), [(name, _)]) = (self.shard, key) {
                    to.push(format!(" AND ({name} % {shards} + {shards}) % {shards} = {item}"));
                }
                for keys in self.only.iter().chain(&self.listed) {
                    dialect.one_of(to.push(" AND "), key, keys);
                }
                if let Some(held) = self.held.as_ref().filter(|held| !held.is_empty()) {
                    dialect.one_of(to.push(" AND NOT "), key, held);
                }
            }
        }
    }

    /// Adds `SELECT list FROM` these rows.
    pub(crate) fn write_select(&self, to: &mut Statement, list: &str, rows: Selection<'_>) -> Result<()> {
        self.write_chunk(to.push(format!("SELECT {list} FROM {} WHERE ", self.table()?)), rows)
    }

    pub fn select(&self, tx: &Tx, list: &str, span: &Span) -> Result<Statement> {
        let mut to = tx.statement("");
        self.write_select(&mut to, list, Selection::Span(span)).map(|()| to)
    }

    /// Counts the span's rows, up to `most`.
    pub async fn count(&self, tx: &mut Tx, span: &Span, most: u64) -> Result<u64> {
        let mut to = self.select(tx, "1 AS one", span)?.prefixed("SELECT COUNT(*) FROM (");
        to.push(format!(" LIMIT {most}) AS counted"));
        tx.fetch(to).await?.only().parse()
    }
}
