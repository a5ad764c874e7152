//! Finds a family in the catalogue, and refuses one whose rows could not be taken whole.

use super::{Family, Link, Member};
use crate::{Reference, Relation, Table};
use stride_base::{Engine, Error, Kind, Result, list_of};
use stride_db::{Tx, args};
use stride_model::layout::{Class, Column};
use stride_model::spec::{Children, ListedChild};

/// The members so far, in the order in which they were found.
struct Search {
    members: Vec<Member>,
    follows_all: bool,
}

/// An entry of `children` that names a column.
struct Joined {
    child: usize,
    column: String,
    parent: Option<Vec<String>>,
}

fn is_named(relation: &Relation, name: &[String]) -> bool {
    [&relation.schema, &relation.name].into_iter().eq(name)
}

/// A PostgreSQL partition stands for its whole table, through which its rows come back.
async fn whole_table(tx: &mut Tx, schema: &str, table: &str) -> Result<Vec<String>> {
    let sql = "SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE pg_class.oid = (SELECT pg_partition_root(c.oid) FROM pg_class c JOIN pg_namespace m ON m.oid = c.relnamespace
            WHERE m.nspname = ? AND c.relname = ?)";
    if tx.engine() == Engine::Postgres
        && let Some(mut row) = tx.look_up(sql, args![schema, table]).await?.pop()
    {
        return Ok(vec![row.text()?, row.text()?]);
    }
    Ok(vec![schema.into(), table.into()])
}

/// MySQL shows no foreign key of a table that the account has no right on. Only to an account that has one on a whole
/// schema does it say that a table is not there.
async fn check_sees_schema(tx: &mut Tx, schema: &str) -> Result<()> {
    let schema = Engine::MySql.quote(schema);
    tx.mark("schema").await?;
    match tx.script(&format!("SELECT 1 FROM {schema}.stride_no_such_table")).await {
        Err(error) if error.kind == Kind::Denied => Err(Error::usage(
            format!(
                "the account may not see every table of {schema}, and so every foreign key that a delete would set off"
            ),
            format!("GRANT SELECT ON {schema}.*"),
        )),
        Err(error) if error.kind != Kind::Missing => Err(error),
        _ => tx.undo("schema").await,
    }
}

fn uncovered(reference: &Reference, child: &str, parent: &Table) -> Error {
    let columns = list_of(reference.columns.iter().map(|(own, _)| own));
    let harm = if reference.acts_on_delete { "change its rows unseen" } else { "leave its rows behind" };
    Error::usage(
        format!(
            "{child:?} ({columns}) refers to {:?}, and is not among the job's children, so a delete would {harm}",
            parent.name()
        ),
        format!("set children = \"all\", or list {child:?} in `children`"),
    )
}

/// Whether a column is most likely named after the table, as `order_id` is after `orders`.
fn is_named_after(column: &str, table: &Table) -> bool {
    let (column, name) = (column.to_lowercase(), table.name().to_lowercase());
    let stem = column.trim_end_matches("id").trim_end_matches('_').trim_end_matches('y');
    !stem.is_empty() && (name.contains(stem) || table.primary_key().iter().any(|key| key.to_lowercase() == column))
}

fn are_comparable(engine: Engine, one: &Column, other: &Column) -> bool {
    let is_number = |column: &Column| matches!(column.class, Class::Integer | Class::Decimal);
    let is_text = |column: &Column| ["char", "text"].iter().any(|word| column.type_name.contains(word));
    (is_number(one) && is_number(other))
        || (is_text(one) && is_text(other) && one.collation == other.collation)
        || (one.type_name == other.type_name && one.collation == other.collation)
        || (engine == Engine::Sqlite && one.class == other.class)
}

impl Search {
    fn table(&self, member: usize) -> &Table {
        &self.members[member].table
    }

    fn place_of(&self, name: &[String]) -> Option<usize> {
        self.members.iter().position(|member| is_named(&member.table.relation, name))
    }

    async fn add(&mut self, tx: &mut Tx, name: &[String]) -> Result<usize> {
        let missing = || Kind::Missing.error(format!("the table {:?} does not exist", name.join(".")));
        self.members.push(Member::find(tx, name, true).await?.ok_or_else(missing)?);
        Ok(self.members.len() - 1)
    }

    /// A name with no schema is that of a table beside the job's.
    async fn resolve(&self, tx: &mut Tx, name: &[String]) -> Result<Option<Vec<String>>> {
        let beside = [&[self.table(0).relation.schema.clone()], name].concat();
        match Relation::find(tx, if name.len() == 1 { &beside } else { name }).await? {
            Some(found) => whole_table(tx, &found.schema, &found.name).await.map(Some),
            None => Ok(None),
        }
    }

    async fn add_listed(&mut self, tx: &mut Tx, entry: &ListedChild) -> Result<Option<Joined>> {
        let (name, parent) = entry.names()?;
        let as_table = if name.len() < 3 && parent.is_none() { self.resolve(tx, &name).await? } else { None };
        let (table, column) = match (as_table, name.split_last()) {
            (Some(table), _) => (Some(table), None),
            (None, Some((column, table))) if !table.is_empty() => {
                (self.resolve(tx, table).await?, Some(column.clone()))
            }
            _ => (None, None),
        };
        let Some(table) = table else {
            let message = format!("`children` has {:?}, and there is no such table", entry.0);
            return Err(Kind::Missing.error(message).help("write table, or table.column where it has no foreign key"));
        };
        let child = match self.place_of(&table) {
            Some(known) => known,
            None => self.add(tx, &table).await?,
        };
        Ok(column.map(|column| Joined { child, column, parent }))
    }

    fn link(&mut self, child: usize, link: Link) {
        let links = &mut self.members[child].links;
        match links.iter_mut().find(|known| (known.parent, &known.columns) == (link.parent, &link.columns)) {
            Some(known) => known.is_enforced |= link.is_enforced,
            None => links.push(link),
        }
    }

    async fn follow_keys(&mut self, tx: &mut Tx, parent: usize) -> Result<()> {
        for reference in self.table(parent).references(tx).await? {
            let name = whole_table(tx, &reference.schema, &reference.table).await?;
            let child = match self.place_of(&name) {
                Some(known) => known,
                None if self.follows_all => self.add(tx, &name).await?,
                None => return Err(uncovered(&reference, &name[1], self.table(parent))),
            };
            let spelt = |(own, referred): &(String, String)| {
                Ok((self.table(child).column(own)?.name.clone(), self.table(parent).column(referred)?.name.clone()))
            };
            let columns = reference.columns.iter().map(spelt).collect::<Result<_>>()?;
            // A partition's key holds for no other partition. SQLite's holds only in sessions that ask for it.
            let is_enforced = name[1] == reference.table && tx.engine() != Engine::Sqlite;
            self.link(child, Link { parent, columns, is_enforced });
        }
        Ok(())
    }

    /// The column of the job's table that a child's column holds, where the entry does not say.
    fn implied_parent(&self, child: usize, column: &Column) -> Result<String> {
        let (root, own) = (self.table(0), format!("{}.{}", self.table(child).name(), column.name));
        let unclear = |why: String| Error::usage(why, format!("say what it holds: \"{own} = TABLE.COLUMN\""));
        let mut others = (1..self.members.len()).filter(|other| *other != child).map(|other| self.table(other));
        if !is_named_after(&column.name, root)
            && let Some(other) = others.find(|other| is_named_after(&column.name, other))
        {
            return Err(unclear(format!("{own} seems to refer to {:?}, and not to {:?}", other.name(), root.name())));
        }
        let namesake = root.find_column(&column.name).map(|found| vec![found.name.clone()]);
        match namesake.filter(|name| root.is_unique(name)).as_deref().unwrap_or(root.primary_key()) {
            [only] => Ok(only.clone()),
            _ => Err(unclear(format!("{:?} has no primary key of one column for {own} to hold", root.name()))),
        }
    }

    async fn join(&mut self, tx: &mut Tx, Joined { child, column, parent }: Joined) -> Result<()> {
        let own = self.table(child).column(&column)?.clone();
        let has_key = |link: &Link| link.columns.iter().any(|(column, _)| *column == own.name);
        let (parent, referred) = match parent.as_deref().and_then(<[_]>::split_last) {
            None if self.members[child].links.iter().any(has_key) => return Ok(()),
            None => (0, self.implied_parent(child, &own)?),
            Some((referred, table)) => {
                let found = self.resolve(tx, table).await?.and_then(|table| self.place_of(&table));
                let message = format!("{:?} is neither the job's table nor one of its children", table.join("."));
                (found.ok_or_else(|| Error::usage(message, "list it in `children`"))?, referred.clone())
            }
        };
        let referred = self.table(parent).column(&referred)?.clone();
        if !are_comparable(tx.engine(), &own, &referred) {
            let [own, referred] = [(child, own), (parent, referred)].map(|(member, column)| {
                format!("{}.{}, a {}", self.table(member).name(), column.name, column.type_name)
            });
            let message = format!("{own}, does not compare exactly with {referred}");
            return Err(Error::usage(message, "check the names; or give the two one type and collation"));
        }
        self.link(child, Link { parent, columns: vec![(own.name, referred.name)], is_enforced: false });
        Ok(())
    }

    fn check_member(&self, at: usize) -> Result<()> {
        let (Member { table, links, .. }, name) = (&self.members[at], self.table(at).name());
        let refuse = |what: &str, help: &str| Err(Error::usage(format!("{name:?} {what}"), help));
        table.relation.check_holds_rows(at > 0)?;
        if at > 0 && links.is_empty() {
            let help = format!("name the column that does: \"{name}.COLUMN\"");
            return refuse("has no foreign key to the job's table, or to another of its children", &help);
        }
        for Link { parent, columns, .. } in links {
            let (own, referred): (Vec<_>, Vec<_>) = columns.iter().cloned().unzip();
            if *parent == at {
                let what = format!("refers to itself by {}, so a row may have its children in any chunk", list_of(own));
                return refuse(&what, "drop that foreign key, or delete with `sql`");
            }
            if !self.table(*parent).is_unique(&referred) {
                let (referred, parent) = (list_of(referred), self.table(*parent).name());
                let what = format!(
                    "refers to {referred} of {parent:?}, which is not unique, so a row could have many parents"
                );
                return refuse(&what, "give it a unique index");
            }
        }
        Ok(())
    }

    /// Puts each member after all its parents.
    fn into_order(self) -> Result<Vec<Member>> {
        let mut order: Vec<usize> = Vec::new();
        let is_due = |order: &[usize], at: &usize| {
            !order.contains(at) && self.members[*at].links.iter().all(|link| order.contains(&link.parent))
        };
        while let Some(next) = (0..self.members.len()).find(|at| is_due(&order, at)) {
            order.push(next);
        }
        if order.len() < self.members.len() {
            return Err(self.cycle(&order));
        }
        let placed = |at: &usize| {
            let mut member = self.members[*at].clone();
            for link in &mut member.links {
                link.parent = order.iter().position(|old| *old == link.parent).unwrap_or_default();
            }
            member
        };
        Ok(order.iter().map(placed).collect())
    }

    /// Every member that is not `placed` has a parent that is not.
    fn cycle(&self, placed: &[usize]) -> Error {
        let is_left = |at: &usize| !placed.contains(at);
        let (mut walked, mut next) = (Vec::new(), (0..self.members.len()).find(is_left));
        while let Some(at) = next.filter(|at| !walked.contains(at)) {
            walked.push(at);
            next = self.members[at].links.iter().map(|link| link.parent).find(is_left);
        }
        let names =
            walked.iter().copied().skip_while(|at| Some(*at) != next).chain(next).map(|at| self.table(at).name());
        let message = format!("the tables refer to each other in a cycle: {}", names.collect::<Vec<_>>().join(" -> "));
        Error::usage(message, "drop one of those foreign keys, or delete with `sql`")
    }
}

impl Relation {
    /// Refuses what is no plain table. With `must_see_all`, also one whose rows may be hidden from the account.
    pub fn check_holds_rows(&self, must_see_all: bool) -> Result<()> {
        let (what, help) = match self {
            Self { is_view: true, .. } => ("is a view", "name the table under it"),
            Self { has_heirs: true, .. } => ("has tables that inherit from it", "give each of those a job of its own"),
            Self { is_transactional: false, .. } => {
                ("is unlogged, foreign or has no transactions, so a crash could lose its rows", "make it a plain table")
            }
            Self { is_secured: true, .. } if must_see_all => {
                ("has row-level security, which may hide rows from the account", "use an account with BYPASSRLS")
            }
            _ => return Ok(()),
        };
        Err(Error::usage(format!("{:?} {what}", self.name), help))
    }
}

impl Family {
    pub async fn find(tx: &mut Tx, table: &[String], children: &Children) -> Result<Self> {
        let (mut search, mut joined) = (Search { members: Vec::new(), follows_all: children.follow_keys }, Vec::new());
        search.add(tx, table).await?;
        for entry in &children.listed {
            joined.extend(search.add_listed(tx, entry).await?);
        }
        let mut next = 0;
        while next < search.members.len() {
            search.follow_keys(tx, next).await?;
            next += 1;
        }
        for entry in joined {
            search.join(tx, entry).await?;
        }
        let schemas = search.members.iter().map(|member| &member.table.relation.schema);
        for schema in schemas.collect::<std::collections::BTreeSet<_>>() {
            if tx.engine() == Engine::MySql {
                check_sees_schema(tx, schema).await?;
            }
        }
        (0..search.members.len()).try_for_each(|at| search.check_member(at))?;
        Self::of(tx, search.into_order()?).await
    }
}
