//! Locks a piece's rows with all their children, parents first, and at last deletes just those.

use super::load::{self, Batch, Load};
use crate::facts::Lookout;
use crate::locking::{self, Locking, Way};
use crate::{Applied, Piece};
use std::collections::HashSet;
use stride_base::keys::{Key, Span};
use stride_base::{Engine, Kind, Result};
use stride_db::{Db, MAX_CHUNK_BYTES, Tx};
use stride_model::layout::Column;
use stride_model::part::Part;
use stride_table::{Family, Lock, Roots, Scope, Selection};

/// The tables that a part's rows leave.
pub(crate) struct Taker {
    pub family: Family,
    pub scope: Scope,
    locking: Locking,
    lookout: Option<Lookout>,
    /// Those that are read, for each member.
    columns: Vec<Vec<Column>>,
    /// For each path.
    handles: Vec<Vec<String>>,
}

/// The rows that a piece has locked.
pub(crate) struct Taken<'a> {
    taker: &'a Taker,
    span: &'a Span,
    scope: Scope,
    /// None if they are all that the span can hold.
    tokens: Option<Vec<Key>>,
    /// How many each member has.
    pub counts: Vec<u64>,
    deferred: Vec<Key>,
    conflicts: Vec<(Key, String)>,
}

fn changed_meanwhile(table: &str) -> stride_base::Error {
    Kind::Contention
        .error(format!("rows of {table:?} came or changed while a piece was taking them, and it is tried again"))
}

impl Taker {
    /// The `lookout` was posted before the `family` was found. That is the `live` one, or its twin in an archive.
    pub async fn new(db: &Db, part: &Part, lookout: Option<Lookout>, family: Family, live: &Family) -> Result<Self> {
        let mut tx = db.begin(part.reading()).await?;
        let scope = Scope::of(&mut tx, part).await?;
        tx.commit().await?;
        // An archive may fill a column of its own, such as the time when a row came.
        let columns_of = |member: usize| {
            let is_moved =
                |column: &&Column| column.filling.is_none() || live.table(member).find_column(&column.name).is_some();
            family.table(member).columns.iter().filter(is_moved).cloned().collect()
        };
        Ok(Self {
            columns: (0..family.members.len()).map(columns_of).collect(),
            handles: live.paths.iter().map(|path| load::handle(live, path)).collect(),
            locking: Locking::new(db, part, &scope, Lock::Deletion).await?,
            family: family.keyed(scope.layout()?),
            scope,
            lookout,
        })
    }

    pub async fn take<'a>(&'a self, tx: &mut Tx, piece: &'a Piece<'_>) -> Result<Taken<'a>> {
        let Way { scope, held, locked } =
            self.locking.make_way(tx, piece.narrowed(&self.scope), piece, piece.may_defer).await?;
        let (span, mut counts) = (&piece.span, vec![0; self.family.members.len()]);
        let tokens = match locked.filter(|locked| Some(*locked) == locking::width(piece)) {
            Some(all) => {
                counts[0] = all;
                None
            }
            None => {
                let found = scope.lock(tx, span, Lock::Deletion).await?;
                counts[0] = found.count;
                let untold = || Kind::Permanent.error("no key tells the table's rows apart").help("add a primary key");
                Some(found.tokens.ok_or_else(untold)?)
            }
        };
        let mut taken =
            Taken { taker: self, span, scope: scope.bare()?, tokens, counts, deferred: held, conflicts: Vec::new() };
        if taken.is_empty() {
            return Ok(taken);
        }
        taken.lock_children(tx).await?;
        // `where` may ask about the children, which could change until now.
        let picked = taken.tokens.as_deref().map_or(Selection::Span(span), |tokens| Selection::Among(span, tokens));
        if scope.filter_has_query() && scope.count_of(tx, picked).await? != taken.counts[0] {
            return Err(changed_meanwhile(self.family.table(0).name()));
        }
        self.family.keep_values_exact(tx).await?;
        let shared = |(key, member): (Key, usize)| {
            let (child, root) = (self.family.table(member).name(), self.family.table(0).name());
            (key, format!("a row of {child:?} is its child, and that of another row of {root:?} too"))
        };
        let sharing = self.family.sharing(tx, taken.roots()).await?;
        taken.leave(tx, sharing.into_iter().map(shared).collect()).await?;
        Ok(taken)
    }

    /// To be called once the transaction has used the tables.
    pub async fn check_unaltered(&self, tx: &mut Tx, part: &Part) -> Result<()> {
        if let Some(lookout) = &self.lookout {
            lookout.check(tx, part).await?;
        }
        self.family.check_unaltered(tx).await
    }
}

impl Taken<'_> {
    pub fn is_empty(&self) -> bool {
        self.counts[0] == 0
    }

    pub fn family(&self) -> &Family {
        &self.taker.family
    }

    pub fn roots(&self) -> Roots<'_> {
        Roots::Locked(&self.scope, Selection::of(self.span, self.tokens.as_deref()), self.counts[0])
    }

    /// In a deadlock InnoDB ends the application's transaction, so there no child is waited for.
    async fn lock_children(&mut self, tx: &mut Tx) -> Result<()> {
        let (family, mut counts) = (self.family(), vec![0; self.counts.len()]);
        let ending = if family.engine() == Engine::MySql && self.taker.locking.can_probe { " NOWAIT" } else { "" };
        for path in &family.paths {
            counts[path.member] += match path.member {
                0 => self.counts[0],
                _ => family.lock(tx, self.roots(), path, ending).await?,
            };
            family.lock_referred_indexes(tx, self.roots(), path, ending).await?;
        }
        self.counts = counts;
        Ok(())
    }

    /// Leaves the rows of these keys where they are, with their children, and names them.
    pub async fn leave(&mut self, tx: &mut Tx, mut conflicts: Vec<(Key, String)>) -> Result<()> {
        let mut seen = HashSet::new();
        conflicts.retain(|(key, _)| seen.insert(key.clone()));
        if conflicts.is_empty() {
            return Ok(());
        }
        self.conflicts.extend(conflicts);
        self.scope = self.scope.clone().without(seen.into_iter());
        // Rows that have no key cannot be told apart by it.
        let left = match self.span {
            Span::Keys(_) => self.family().count(tx, self.roots(), &self.family().paths[0]).await?,
            Span::Nulls | Span::Whole => 0,
        };
        if left == self.counts[0] {
            return Err(Kind::Permanent
                .error("a row that must stay is not found again by its key")
                .help("choose another `key`"));
        }
        self.counts.fill(0);
        self.counts[0] = left;
        if self.is_empty() { Ok(()) } else { self.lock_children(tx).await }
    }

    /// Fails unless a statement for each path has met the rows that are locked, and no others.
    pub fn check_counts(&self, met: &[u64]) -> Result<()> {
        let Some(member) = (0..met.len()).find(|member| met[*member] != self.counts[*member]) else { return Ok(()) };
        let (table, met, locked) = (self.family().table(member).name(), met[member], self.counts[member]);
        if met > locked {
            return Err(changed_meanwhile(table));
        }
        let error =
            Kind::Data.error(format!("of {locked} rows of {table:?} that were locked, only {met} could be moved"));
        Err(error.help("has it, or its archive, a trigger, a rule or a policy that keeps or drops rows?"))
    }

    pub async fn read(&self, tx: &mut Tx) -> Result<Load> {
        let (Taker { family, columns, handles, .. }, mut load, mut room) = (self.taker, Load::new(), MAX_CHUNK_BYTES);
        for (path, handle) in family.paths.iter().zip(handles).filter(|(path, _)| self.counts[path.member] > 0) {
            let columns = &columns[path.member];
            let rows = family.read(tx, self.roots(), path, columns, room).await.map_err(|error| match error.kind {
                Kind::TooLarge => Kind::TooLarge.error("a row with its children is over the limit of 64 MiB"),
                _ => error,
            })?;
            room = room.saturating_sub(rows.size());
            let columns = columns.iter().map(|column| column.name.clone()).collect();
            load.extend((!rows.is_empty()).then(|| Batch {
                member: path.member,
                columns,
                handle: handle.clone(),
                rows,
            }));
        }
        self.check_counts(&load::counts(&load, self.counts.len())).map(|()| load)
    }

    /// Children first. Each table is counted before its parent goes, which could take others with it.
    pub async fn delete(&self, tx: &mut Tx) -> Result<()> {
        let mut met = self.counts.clone();
        for member in (0..met.len()).rev().filter(|_| !self.is_empty()) {
            met[member] = 0;
            for path in self.family().paths_to(member) {
                met[member] += self.family().delete(tx, self.roots(), path).await?;
            }
            self.check_counts(&met)?;
        }
        tx.check_constraints().await
    }

    /// Adds the keys that it has left.
    pub fn report(self, applied: Applied) -> Applied {
        Applied { deferred: self.deferred, conflicts: self.conflicts, ..applied }
    }
}
