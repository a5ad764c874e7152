//! The tables of a part's archive.
//!
//! `stride_archives`, beside them, says whose rows each one holds, and under which root, so that no two tables share
//! one and no restore forgets a child.

use super::Live;
use crate::Sources;
use crate::inspect::rights::may_create;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Session, Tx, args};
use stride_model::spec::ArchiveTables;
use stride_table::{Definition, Family, Member, Relation};

const REGISTER: (&str, &str) = (
    "stride_archives",
    "archive_table VARCHAR(190) NOT NULL, root_table VARCHAR(190) NOT NULL, origin {text} NOT NULL, \
     PRIMARY KEY (archive_table, root_table)",
);
const LOOKING: Session = Session { writes: false, ..Session::OWN_BULK };

pub(crate) struct Tables<'a> {
    live: &'a Live,
    pub db: Db,
    /// For each member.
    names: Vec<Vec<String>>,
    is_at_home: bool,
}

/// A row of the register.
struct Entry {
    table: String,
    root: String,
    origin: String,
}

fn needs_owner(refusal: &str, statements: &[String]) -> Error {
    let message = format!("the account may not make or alter the archive's tables{refusal}");
    Error::usage(
        message,
        format!(
            "have their owner run this, and grant it SELECT, INSERT, UPDATE and DELETE:\n{};",
            statements.join(";\n")
        ),
    )
}

/// Makes one of Stride's own tables beside an archive, unless it is there.
pub(super) async fn define(db: &Db, (name, columns): (&str, &str)) -> Result<()> {
    let mut tx = db.begin(LOOKING).await?;
    let (found, sql) = (
        Relation::find(&mut tx, &[name.into()]).await?,
        tx.syntax().spell(&format!("CREATE TABLE {name} ({columns}){{options}}")),
    );
    tx.commit().await?;
    match if found.is_none() { db.define(&sql, Kind::Duplicate).await } else { Ok(()) } {
        Err(error) if error.kind == Kind::Denied => Err(needs_owner(&format!(": {}", error.message), &[sql])),
        defined => defined,
    }
}

impl<'a> Tables<'a> {
    pub fn new(sources: &Sources, live: &'a Live, given: &ArchiveTables) -> Result<Self> {
        let (source, members) = (given.source.as_deref().unwrap_or(&live.source), live.family.members.iter());
        let name = |(at, member): (usize, &Member)| {
            given.name_for(
                &live.source,
                Some(&member.table.relation.schema),
                member.table.name(),
                live.is_beside_root(at),
            )
        };
        // What the catalogue has said may be what `make` is about to change.
        let db = sources.named(source)?.with_memory(None);
        Ok(Self { live, db, names: members.enumerate().map(name).collect(), is_at_home: source == live.source })
    }

    /// A member's table, as the register names it.
    pub fn name(&self, member: usize) -> String {
        let schema = self.live.schema(member).filter(|_| self.is_at_home);
        schema.into_iter().chain(self.names[member].last().map(String::as_str)).collect::<Vec<_>>().join(".")
    }

    fn origin(&self, member: usize) -> String {
        let name = self.live.name(member).join(".");
        if self.is_at_home { name } else { format!("{}/{name}", self.live.source) }
    }

    /// The entries of these tables, and all those of their root.
    async fn entries(&self, tx: &mut Tx) -> Result<Vec<Entry>> {
        if Relation::find(tx, &[REGISTER.0.into()]).await?.is_none() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT archive_table, root_table, origin FROM stride_archives WHERE archive_table IN ({}) OR root_table = ?",
            stride_db::marks(self.names.len())
        );
        let names = (0..self.names.len()).chain([0]).map(|member| self.name(member).into()).collect();
        let read = |mut row: stride_db::Row| Ok(Entry { table: row.text()?, root: row.text()?, origin: row.text()? });
        tx.query(&sql, names).await?.into_iter().map(read).collect()
    }

    fn check_twin(&self, member: usize, twin: &Member, is_live_database: bool, entries: &[Entry]) -> Result<()> {
        let (relation, name, origin) = (&twin.table.relation, self.name(member), self.origin(member));
        if is_live_database && self.live.family.members.iter().any(|live| live.table.relation.is(relation)) {
            let message = format!("the archive's table {name:?} is one of the job's own tables");
            return Err(Error::usage(
                message,
                "give `archive` a database of its own, or another `suffix` and no foreign key to them",
            ));
        }
        relation.check_holds_rows(true).map_err(|error| error.context("in the archive"))?;
        if let Some(other) = entries.iter().find(|entry| entry.table == name && entry.origin != origin) {
            let help =
                "give `archive` a `suffix`; or if that is this table by an earlier name, change it in stride_archives";
            return Err(Error::usage(
                format!("the archive's table {name:?} holds the rows of {}, not of {origin}", other.origin),
                help,
            ));
        }
        if member == 0 && twin.table.primary_key().is_empty() {
            let key =
                self.live.family.table(0).identity().into_iter().map(|column| self.db.engine().quote(&column.name));
            let help = format!("ALTER TABLE {} ADD PRIMARY KEY ({});", relation.sql, stride_base::list_of(key));
            return Err(Error::usage(format!("the archive's table {name:?} has no primary key"), help));
        }
        Ok(())
    }

    /// Each member's table, if it is there, and the register's entries. Refuses a table that is not fit to be it.
    async fn find(&self, tx: &mut Tx) -> Result<(Vec<Option<Member>>, Vec<Entry>)> {
        if let Some(at) = (1..self.names.len()).find(|at| self.names[..*at].contains(&self.names[*at])) {
            let message = format!("two of the job's tables would have the one archive {:?}", self.name(at));
            return Err(Error::usage(message, "archive with a `suffix` in their own database, or to `files`"));
        }
        let (is_live_database, entries) =
            (stride_table::place(tx).await?.0 == self.live.place, self.entries(tx).await?);
        let mut twins = Vec::new();
        for (at, (member, name)) in self.live.family.members.iter().zip(&self.names).enumerate() {
            twins.push(member.twin(tx, name).await?);
            twins[at].iter().try_for_each(|twin| self.check_twin(at, twin, is_live_database, &entries))?;
        }
        Ok((twins, entries))
    }

    async fn definitions(&self, tx: &mut Tx) -> Result<Vec<Definition>> {
        let mut definitions = Vec::new();
        for (member, name) in self.names.iter().enumerate() {
            definitions.push(self.live.family.definition(tx, member, name).await?);
        }
        Ok(definitions)
    }

    /// Changes nothing.
    pub async fn check(&self) -> Result<()> {
        let mut tx = self.db.begin(LOOKING).await?;
        self.find(&mut tx).await?;
        let definitions = self.definitions(&mut tx).await?;
        tx.commit().await?;
        if definitions.iter().any(Definition::makes_table) && !may_create(&self.db).await? {
            return Err(needs_owner("", &Vec::from_iter(definitions.into_iter().flat_map(|needed| needed.statements))));
        }
        Ok(())
    }

    fn gone(&self, member: usize) -> Error {
        let error = Kind::Permanent
            .error(format!("the archive's table {:?} is gone, with the rows that it had", self.name(member)));
        error.help("put it back; or if that is meant, delete its rows in stride_archives")
    }

    async fn alter(&self, member: usize, definition: &Definition) -> Result<()> {
        let mut tx = self.db.begin(Session::OWN_BULK).await?;
        if definition.makes_table() {
            tx.execute("DELETE FROM stride_archives WHERE archive_table = ?", args![self.name(member)]).await?;
        }
        match definition.run(&mut tx).await {
            Ok(()) => tx.commit().await,
            Err(error) if error.kind == Kind::Denied => {
                Err(needs_owner(&format!(": {}", error.message), &definition.statements))
            }
            Err(error) if error.kind == Kind::Duplicate => {
                Err(Kind::Contention.error("another process is making the archive's tables"))
            }
            Err(error) => Err(error.context(format!("making the archive's table {:?}", self.name(member)))),
        }
    }

    /// Makes the tables and the columns that are missing. Only before a part has begun may a table that was there be.
    pub async fn make(&self, has_begun: bool) -> Result<Family> {
        define(&self.db, REGISTER).await?;
        let mut tx = self.db.begin(LOOKING).await?;
        let ((_, entries), definitions) = (self.find(&mut tx).await?, self.definitions(&mut tx).await?);
        tx.commit().await?;
        for (member, definition) in definitions.iter().enumerate() {
            let is_entered =
                entries.iter().any(|entry| (&entry.table, &entry.root) == (&self.name(member), &self.name(0)));
            if definition.makes_table() && is_entered && has_begun {
                return Err(self.gone(member));
            }
            if !definition.statements.is_empty() {
                self.alter(member, definition).await?;
            }
            if definition.makes_table() || !is_entered {
                let mut tx = self.db.begin(Session::OWN_BULK).await?;
                let sql = tx.syntax().spell("{insert_new} INTO stride_archives VALUES (?, ?, ?){if_new}");
                tx.execute(&sql, args![self.name(member), self.name(0), self.origin(member)]).await?;
                tx.commit().await?;
            }
        }
        let mut tx = self.db.begin(LOOKING).await?;
        let twins = self.find(&mut tx).await?.0.into_iter().enumerate();
        let twins = twins.map(|(member, twin)| twin.ok_or_else(|| self.gone(member))).collect::<Result<_>>()?;
        Family::of(&mut tx, twins).await
    }

    /// For a restore: the live tables that have an archive, and those archives.
    pub async fn restorable(&self) -> Result<(Live, Family)> {
        let mut tx = self.db.begin(LOOKING).await?;
        let (twins, entries) = self.find(&mut tx).await?;
        let (family, places) = self.live.family.retaining(&Vec::from_iter(twins.iter().map(Option::is_some)))?;
        for Entry { table, origin, .. } in entries.iter().filter(|entry| entry.root == self.name(0)) {
            match (0..self.names.len()).find(|member| self.name(*member) == *table) {
                Some(member) if places.contains(&member) => {}
                Some(member) => return Err(self.gone(member)),
                None => {
                    let message = format!(
                        "rows of {origin} were archived with these, and it is no longer one of the job's children"
                    );
                    return Err(Error::usage(
                        message,
                        "list it in `children`; or to leave them, delete its row in stride_archives",
                    ));
                }
            }
        }
        let relinked = |(at, live): (&usize, &Member)| Some(twins[*at].clone()?.linked_as(live));
        let twins = places
            .iter()
            .zip(&family.members)
            .map(relinked)
            .collect::<Option<Vec<_>>>()
            .filter(|twins| !twins.is_empty());
        let archive = Family::of(&mut tx, twins.ok_or_else(|| self.gone(0))?).await?;
        Ok((Live { family, ..self.live.clone() }, archive))
    }
}
