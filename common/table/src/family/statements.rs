//! The statements that lock, read, copy and delete a family's rows, one path at a time.

use super::{Family, Link, Path};
use crate::dialect::{self, postgres};
use crate::{Scope, Selection, Table, ValueType, form};
use stride_base::keys::{Key, Span};
use stride_base::time::Zone;
use stride_base::{Engine, Result};
use stride_db::{Rows, Statement, Tx};
use stride_model::layout::Column;

/// The rows of the family's first table that a statement starts from.
#[derive(Clone, Copy)]
pub enum Roots<'a> {
    /// At most so many that the transaction has locked. The scope is [`bare`](Scope::bare).
    Locked(&'a Scope, Selection<'a>, u64),
    /// Those that the job's `where` picks.
    Matching(&'a Scope, &'a Span),
    Keyed(&'a [Column], &'a [Key]),
}

const IN_UTC: &str = "SELECT set_config('stride.zone', current_setting('TimeZone'), true); SET LOCAL TimeZone = 'UTC'";
const IN_OWN_ZONE: &str = "SELECT set_config('TimeZone', current_setting('stride.zone'), true)";

/// Whether a PostgreSQL column's text may depend on the session's zone, as that of an array, a range or a record can.
fn may_spell_moments(column: &Column) -> bool {
    let is_plain = ["text", "character varying", "character"].contains(&&*column.type_name);
    !is_plain && ValueType::of(Engine::Postgres, column, "") == ValueType::Text
}

fn alias(member: usize) -> String {
    format!("stride_{member}")
}

impl Family {
    fn quoted(&self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.engine().quote(&column.name)).collect::<Vec<_>>().join(", ")
    }

    /// `FROM` and `WHERE` for the roots alone.
    fn write_roots(&self, to: &mut Statement, roots: Roots<'_>) -> Result<()> {
        let table = self.table(0).sql();
        match roots {
            Roots::Locked(scope, rows, count) => {
                scope.write_chunk(to.push(format!(" FROM {table} WHERE ")), rows)?;
                // InnoDB would go on to the row that ends its scan, and wait for the piece that has that.
                to.push(if self.engine() == Engine::MySql { format!(" LIMIT {count}") } else { String::new() });
            }
            Roots::Matching(scope, span) => {
                scope.write_chunk(to.push(format!(" FROM {} WHERE ", scope.table()?)), Selection::Span(span))?
            }
            Roots::Keyed(columns, keys) => {
                let named: Vec<_> = columns.iter().map(|column| (self.engine().quote(&column.name), column)).collect();
                dialect::of(self.engine()).one_of(to.push(format!(" FROM {table} WHERE ")), &named, keys);
            }
        }
        Ok(())
    }

    /// The roots as a table, with the columns that anything below them needs.
    fn write_root_table(&self, to: &mut Statement, roots: Roots<'_>) -> Result<()> {
        let links = self.members.iter().flat_map(|member| &member.links).filter(|link| link.parent == 0);
        let referred = links.flat_map(|link| &link.columns).map(|(_, referred)| self.table(0).column(referred));
        let mut names = std::collections::BTreeSet::new();
        for column in self.key.iter().chain(&self.identity).map(Ok).chain(referred) {
            names.insert(self.engine().quote(&column?.name));
        }
        to.push("(SELECT ").each(names, ", ", |to, name| _ = to.push(format!("{name} AS {name}")));
        self.write_roots(to, roots)?;
        to.push(format!(") AS {}", alias(0)));
        Ok(())
    }

    /// The parent's column stands first, as in SQLite its collation then decides.
    fn joining(&self, (member, own): (usize, &str), link: &Link, parent: &str) -> Result<String> {
        let equal = |(column, referred): &(String, String)| {
            let (column, referred) = (self.table(member).column(column)?, self.table(link.parent).column(referred)?);
            let [column_name, referred_name] = [column, referred].map(|column| self.engine().quote(&column.name));
            Ok(format!("{parent}.{referred_name} {} {own}.{column_name}", postgres::operator(referred, "=")))
        };
        Ok(link.columns.iter().map(equal).collect::<Result<Vec<_>>>()?.join(" AND "))
    }

    fn join_word(&self) -> &'static str {
        match self.engine() {
            Engine::Postgres => "JOIN",
            Engine::MySql => "STRAIGHT_JOIN",
            Engine::Sqlite => "CROSS JOIN",
        }
    }

    fn step_condition(&self, (member, link): (usize, usize)) -> Result<String> {
        let link = &self.members[member].links[link];
        self.joining((member, &alias(member)), link, &alias(link.parent))
    }

    /// The roots, joined down these steps.
    fn write_joins(&self, to: &mut Statement, roots: Roots<'_>, steps: &[(usize, usize)]) -> Result<()> {
        self.write_root_table(to, roots)?;
        for step @ (member, _) in steps {
            let (table, condition) = (self.table(*member).sql(), self.step_condition(*step)?);
            to.push(format!(" {} {table} AS {} ON {condition}", self.join_word(), alias(*member)));
        }
        Ok(())
    }

    /// Whether the row at the end of a path is reached by it: from the statement's own root, or else from another.
    fn is_reached(&self, path: &Path, from_own_root: bool) -> Result<String> {
        let is_outer = |member| member == path.member || (member == 0 && from_own_root);
        let name = |member| if is_outer(member) { alias(member) } else { format!("stride_other_{member}") };
        let mut conditions = Vec::new();
        for (member, link) in &path.steps {
            let link = &self.members[*member].links[*link];
            conditions.push(self.joining((*member, &name(*member)), link, &name(link.parent))?);
        }
        if !from_own_root {
            let columns = self.identity.iter().map(|column| (column.name.clone(), column.name.clone())).collect();
            let same = self.joining((0, &name(0)), &Link { parent: 0, columns, is_enforced: false }, &alias(0))?;
            conditions.push(format!("NOT ({same})"));
        }
        let inner = path.steps.iter().map(|(member, _)| *member).chain([0]).filter(|member| !is_outer(*member));
        let tables: Vec<_> = inner.map(|member| format!("{} AS {}", self.table(member).sql(), name(member))).collect();
        Ok(match (tables.join(", "), conditions.join(" AND ")) {
            (tables, conditions) if tables.is_empty() => format!("(({conditions}) IS TRUE)"),
            (tables, conditions) => format!("EXISTS (SELECT 1 FROM {tables} WHERE {conditions})"),
        })
    }

    /// `FROM` and `WHERE` for the rows that a path reaches, and no earlier one does.
    fn write_rows(&self, to: &mut Statement, roots: Roots<'_>, path: &Path) -> Result<()> {
        if path.member == 0 {
            return self.write_roots(to, roots);
        }
        self.write_joins(to.push(" FROM "), roots, &path.steps)?;
        to.push(" WHERE 1 = 1");
        for earlier in self.paths_to(path.member).take_while(|other| other.steps != path.steps) {
            to.push(format!(" AND NOT {}", self.is_reached(earlier, true)?));
        }
        Ok(())
    }

    /// A member's column, as a statement on a path to `end` names it.
    fn column_on(&self, end: &Path, member: usize, column: &Column) -> String {
        let name = self.engine().quote(&column.name);
        if end.member == 0 { name } else { format!("{}.{name}", alias(member)) }
    }

    async fn counted(tx: &mut Tx, select: Statement) -> Result<u64> {
        let mut to = select.prefixed("SELECT COUNT(*) FROM (");
        to.push(") AS counted");
        tx.fetch(to).await?.only().parse()
    }

    pub async fn count(&self, tx: &mut Tx, roots: Roots<'_>, path: &Path) -> Result<u64> {
        let mut to = tx.statement("SELECT 1 AS one");
        self.write_rows(&mut to, roots, path)?;
        Self::counted(tx, to).await
    }

    /// Locks and counts a child's rows. `ending` may say not to wait.
    pub async fn lock(&self, tx: &mut Tx, roots: Roots<'_>, path: &Path, ending: &str) -> Result<u64> {
        let is_on_mysql = self.engine() == Engine::MySql;
        let mut to = tx.statement(if is_on_mysql { "SELECT COUNT(*)" } else { "SELECT 1 AS one" });
        self.write_rows(&mut to, roots, path)?;
        let of = if self.engine() == Engine::Postgres { format!(" OF {}", alias(path.member)) } else { String::new() };
        to.push(format!("{}{of}{ending}", tx.syntax().for_update));
        if is_on_mysql { tx.fetch(to).await?.only().parse() } else { Self::counted(tx, to).await }
    }

    /// InnoDB lets a child be added unless its parent's entry is locked in the very index that its key refers to.
    pub async fn lock_referred_indexes(&self, tx: &mut Tx, roots: Roots<'_>, path: &Path, ending: &str) -> Result<()> {
        let (table, links) = (self.table(path.member), self.members.iter().flat_map(|member| &member.links));
        for link in
            links.filter(|link| link.parent == path.member && link.is_enforced && self.engine() == Engine::MySql)
        {
            let referred: Vec<_> = link.columns.iter().map(|(_, referred)| referred.clone()).collect();
            let itself = Link { columns: referred.iter().cloned().zip(referred.clone()).collect(), ..link.clone() };
            let same = self.joining((path.member, "stride_again"), &itself, &alias(path.member))?;
            for index in table.secondary_indexes_for(&referred) {
                let mut to = tx.statement("SELECT COUNT(*) FROM ");
                self.write_joins(&mut to, roots, &path.steps)?;
                let (table, index) = (table.sql(), Engine::MySql.quote(index));
                to.push(format!(
                    " STRAIGHT_JOIN {table} AS stride_again FORCE INDEX ({index}) ON {same} FOR UPDATE{ending}"
                ));
                tx.fetch(to).await?;
            }
        }
        Ok(())
    }

    async fn fetch(&self, tx: &mut Tx, columns: Vec<(String, &Column)>, rest: Statement, bytes: usize) -> Result<Rows> {
        let readable = |(name, column): &(String, &Column)| {
            dialect::of(self.engine()).readable(name, &column.type_name, column.collation.as_deref())
        };
        let (list, forms): (Vec<_>, Vec<_>) = columns.iter().map(readable).unzip();
        let needs_utc = self.engine() == Engine::Postgres && columns.iter().any(|(_, it)| may_spell_moments(it));
        if needs_utc {
            tx.script(IN_UTC).await?;
        }
        let mut rows = tx.fetch_within(rest.prefixed(&format!("SELECT {}", list.join(", "))), bytes).await?;
        if needs_utc {
            tx.script(IN_OWN_ZONE).await?;
        }
        rows.columns = columns.iter().map(|(_, column)| column.name.clone()).collect();
        form::restore(&mut rows, &forms, Zone::utc())?;
        Ok(rows)
    }

    /// Each row has these columns, and then the key of its root. Moments are in UTC.
    pub async fn read(
        &self,
        tx: &mut Tx,
        roots: Roots<'_>,
        path: &Path,
        columns: &[Column],
        bytes: usize,
    ) -> Result<Rows> {
        let own = columns.iter().map(|column| (self.column_on(path, path.member, column), column));
        let list = own.chain(self.key.iter().map(|column| (self.column_on(path, 0, column), column))).collect();
        let mut rest = tx.statement("");
        self.write_rows(&mut rest, roots, path)?;
        // Under REPEATABLE READ, a plain read would show them as they were before they were locked.
        let must_lock = self.engine() == Engine::MySql && matches!(roots, Roots::Locked(..));
        rest.push(if must_lock { " FOR UPDATE" } else { "" });
        self.fetch(tx, list, rest, bytes).await
    }

    /// The keys of the roots that share a row with another root, each with the member that has that row.
    pub async fn sharing(&self, tx: &mut Tx, roots: Roots<'_>) -> Result<Vec<(Key, usize)>> {
        let (mut sharing, positions) = (Vec::new(), Vec::from_iter(0..self.key.len()));
        for path in &self.paths {
            let others = self.paths_to(path.member).filter(|other| other.steps.last() != path.steps.last());
            let tests = others.map(|other| self.is_reached(other, false)).collect::<Result<Vec<_>>>()?;
            if tests.is_empty() {
                continue;
            }
            let mut rest = tx.statement(" FROM ");
            self.write_joins(&mut rest, roots, &path.steps)?;
            rest.push(format!(" WHERE {}", tests.join(" OR ")));
            let key = self.key.iter().map(|column| (self.column_on(path, 0, column), column)).collect();
            let rows = self.fetch(tx, key, rest, stride_db::MAX_CHUNK_BYTES).await?;
            sharing.extend(rows.iter().map(|row| (row.key(&positions).unwrap_or(Key::NULL), path.member)));
        }
        Ok(sharing)
    }

    /// Copies rows inside the database, each of the `columns` to the one at its place among the table's.
    pub async fn copy(
        &self,
        tx: &mut Tx,
        roots: Roots<'_>,
        path: &Path,
        columns: &[Column],
        (table, theirs): (&Table, &[Column]),
    ) -> Result<u64> {
        let (or_abort, overriding) = match self.engine() {
            Engine::Postgres => ("", " OVERRIDING SYSTEM VALUE"),
            Engine::MySql => ("", ""),
            Engine::Sqlite => (dialect::sqlite::or_abort(table), ""),
        };
        let mut to =
            tx.statement(format!("INSERT{or_abort} INTO {} ({}){overriding}", table.sql(), self.quoted(theirs)));
        to.push(" SELECT ").each(columns, ", ", |to, column| _ = to.push(self.column_on(path, path.member, column)));
        self.write_rows(&mut to, roots, path)?;
        tx.run_exactly(to).await
    }

    pub async fn delete(&self, tx: &mut Tx, roots: Roots<'_>, path: &Path) -> Result<u64> {
        let (table, own, mut to) = (self.table(path.member), alias(path.member), tx.statement("DELETE"));
        match (path.steps.split_last(), self.engine()) {
            (None, _) => self.write_roots(&mut to, roots)?,
            (Some((last, above)), Engine::Postgres) => {
                self.write_joins(to.push(format!(" FROM {} AS {own} USING ", table.sql())), roots, above)?;
                to.push(format!(" WHERE {}", self.step_condition(*last)?));
            }
            (_, Engine::MySql) => self.write_joins(to.push(format!(" {own} FROM ")), roots, &path.steps)?,
            (_, Engine::Sqlite) => {
                let identity = table.row_identity();
                to.push(format!(" FROM {} WHERE ({}) IN (SELECT ", table.sql(), self.quoted(&identity)));
                to.each(&identity, ", ", |to, column| _ = to.push(self.column_on(path, path.member, column)));
                self.write_joins(to.push(" FROM "), roots, &path.steps)?;
                to.push(")");
            }
        }
        tx.run(to).await
    }
}
