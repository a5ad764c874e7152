//! A family: a job's table, and the tables whose rows go with its rows.
//!
//! A child's rows are never listed. Each statement finds them by joining down from the job's rows. Rows that are locked
//! cannot leave that set, so two statements that count the same have met the same rows.

mod defining;
mod finding;
mod keyed;
mod statements;

pub use defining::Definition;
pub use keyed::{Bereft, KeyedRows};
pub use statements::Roots;

use crate::dialect::mysql::time;
use crate::record::has_row_security;
use crate::{Glance, Relation, Table};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::Tx;
use stride_model::layout::{Column, Layout};

/// The most ways from the job's table to its children. Each costs a piece some statements.
const MOST_PATHS: usize = 500;

/// How a child's rows name their parent.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// Its place among the members.
    pub parent: usize,
    /// Each of the child's columns, with the parent's.
    pub columns: Vec<(String, String)>,
    /// Whether the database refuses a child whose parent is gone.
    pub is_enforced: bool,
}

#[derive(Clone)]
pub struct Member {
    pub table: Table,
    /// None for the job's table.
    pub links: Vec<Link>,
    /// What a glance showed of its columns and of the keys that refer to it, before either was read.
    shape: String,
    referrers: Option<String>,
    /// Whether it has row-level security, even if that does not apply to the account.
    is_guarded: bool,
}

/// One way from the job's table down to a member.
#[derive(Clone, Debug)]
pub struct Path {
    pub member: usize,
    /// Each member on the way, and which of its links leads there.
    steps: Vec<(usize, usize)>,
}

#[derive(Clone)]
pub struct Family {
    /// Parents first, so the job's table is the first.
    pub members: Vec<Member>,
    /// In the order of their members.
    pub paths: Vec<Path>,
    server: Server,
    /// The job's key, by which a row of its table is named, and what tells those rows apart.
    key: Vec<Column>,
    identity: Vec<Column>,
}

/// Two that are the same have the same types.
#[derive(Clone, Copy, PartialEq)]
struct Server {
    engine: Engine,
    is_mariadb: bool,
}

impl Server {
    async fn of(tx: &mut Tx) -> Result<Self> {
        let engine = tx.engine();
        let is_mariadb =
            engine == Engine::MySql && tx.script("SELECT VERSION()").await?.only().text()?.contains("MariaDB");
        Ok(Self { engine, is_mariadb })
    }
}

async fn shape(tx: &mut Tx, relation: &Relation) -> Result<String> {
    Ok(Glance::at(tx, std::slice::from_ref(relation)).await?.shape)
}

impl Member {
    async fn find(tx: &mut Tx, name: &[String], has_children: bool) -> Result<Option<Self>> {
        let Some(relation) = Relation::find(tx, name).await? else { return Ok(None) };
        let shape = shape(tx, &relation).await?;
        let referrers = if has_children { Some(relation.referrers(tx).await?) } else { None };
        let table = Table::load_parts(tx, name).await?;
        let is_guarded = has_row_security(tx, &table).await?;
        Ok(Some(Self { table, links: Vec::new(), shape, referrers, is_guarded }))
    }

    /// Its namesake in an archive, if that is there.
    pub async fn twin(&self, tx: &mut Tx, name: &[String]) -> Result<Option<Self>> {
        Ok(Self::find(tx, name, false).await?.map(|twin| twin.linked_as(self)))
    }

    pub fn linked_as(self, other: &Self) -> Self {
        Self { links: other.links.clone(), ..self }
    }
}

impl Path {
    /// The link by which it reaches its member.
    pub fn link<'f>(&self, family: &'f Family) -> Option<&'f Link> {
        self.steps.last().map(|(member, link)| &family.members[*member].links[*link])
    }
}

fn paths(members: &[Member]) -> Result<Vec<Path>> {
    let mut paths = vec![Path { member: 0, steps: Vec::new() }];
    for (member, links) in members.iter().map(|member| &member.links).enumerate() {
        for (at, link) in links.iter().enumerate() {
            let to_parent = paths.iter().filter(|path| path.member == link.parent);
            let longer = to_parent.map(|path| Path { member, steps: [&path.steps[..], &[(member, at)]].concat() });
            paths.extend(longer.collect::<Vec<_>>());
            if paths.len() > MOST_PATHS {
                let message = format!("the table has its children by more than {MOST_PATHS} ways");
                return Err(Error::usage(message, "give some of the children a job of their own, and run that first"));
            }
        }
    }
    Ok(paths)
}

impl Family {
    /// Members that are in order, as those of another family's [`twin`](Member::twin)s are.
    pub async fn of(tx: &mut Tx, members: Vec<Member>) -> Result<Self> {
        let (key, identity) = Default::default();
        Ok(Self { paths: paths(&members)?, members, server: Server::of(tx).await?, key, identity })
    }

    /// The same, with the key of the job that cuts its first table.
    pub fn keyed(self, layout: &Layout) -> Self {
        Self { key: layout.key.clone(), identity: layout.identity.clone(), ..self }
    }

    /// Without the members that are not `kept`, and those that only they lead to. Also tells where each one was.
    pub fn retaining(&self, kept: &[bool]) -> Result<(Self, Vec<usize>)> {
        let (mut members, mut places) = (Vec::new(), Vec::new());
        for (at, member) in self.members.iter().enumerate().filter(|(at, _)| kept[*at]) {
            let moved = |link: &Link| Some(Link { parent: places.binary_search(&link.parent).ok()?, ..link.clone() });
            let links: Vec<_> = member.links.iter().filter_map(moved).collect();
            if at == 0 || !links.is_empty() {
                members.push(Member { links, ..member.clone() });
                places.push(at);
            }
        }
        Ok((Self { paths: paths(&members)?, members, ..self.clone() }, places))
    }

    pub fn engine(&self) -> Engine {
        self.server.engine
    }

    pub fn table(&self, member: usize) -> &Table {
        &self.members[member].table
    }

    pub fn paths_to(&self, member: usize) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(move |path| path.member == member)
    }

    /// Whether a column of another family has the very type of this one.
    pub fn has_type_of(&self, (member, own): (usize, &Column), other: &Self, theirs: &Column) -> bool {
        self.server == other.server
            && self.table(member).declared(own).eq_ignore_ascii_case(other.table(member).declared(theirs))
            && own.collation == theirs.collation
    }

    /// Has MySQL keep a zero date, and a moment in an hour that comes twice, for the rest of the transaction.
    pub async fn keep_values_exact(&self, tx: &mut Tx) -> Result<()> {
        let has_moments = self.members.iter().flat_map(|member| &member.table.columns).any(Column::is_moment);
        match self.engine() {
            Engine::MySql => time::keep_exact(tx, has_moments).await.map(drop),
            Engine::Postgres => tx.defer("SET LOCAL jit = off", Vec::new(), None).await,
            Engine::Sqlite => Ok(()),
        }
    }

    /// To be called once the transaction has changed the tables, as it then keeps them from being altered.
    pub async fn check_unaltered(&self, tx: &mut Tx) -> Result<()> {
        for Member { table: Table { relation, .. }, shape: was, referrers, .. } in &self.members {
            let has_same_children = referrers.is_none() || *referrers == Some(relation.referrers(tx).await?);
            if !has_same_children || shape(tx, relation).await? != *was {
                let name = &relation.name;
                return Err(
                    Kind::Outdated.error(format!("{name:?} was altered during the run, and is looked at again"))
                );
            }
        }
        Ok(())
    }
}
