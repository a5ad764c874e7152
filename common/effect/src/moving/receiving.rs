//! Puts a piece's rows in the tables that receive them: never over a row that is there, and each value whole.

use super::Taken;
use super::load::{Batch, Load};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use stride_base::keys::Key;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::{RowRef, Tx, ValueRef};
use stride_model::job::Mode;
use stride_model::layout::{Class, Column};
use stride_table::{Family, Field, Limits, Role, Roots, Writer};

/// The transaction in which rows are taken, and that in which they are received.
pub(crate) enum Sides<'t> {
    Both(&'t mut Tx),
    Apart { taking: &'t mut Tx, receiving: &'t mut Tx },
}

impl Sides<'_> {
    fn taking(&mut self) -> &mut Tx {
        let (Self::Both(tx) | Self::Apart { taking: tx, .. }) = self;
        tx
    }

    fn receiving(&mut self) -> &mut Tx {
        let (Self::Both(tx) | Self::Apart { receiving: tx, .. }) = self;
        tx
    }
}

pub(crate) struct Receiver {
    pub family: Family,
    /// The same family if this is a restore. Its columns say what the values are.
    live: Family,
    writers: Vec<Writer>,
    is_restore: bool,
    /// Whether every column has its live one's type, and nothing else could change a row or part it from its parent.
    is_twin: bool,
    /// For each member, the columns whose type is not the one that Stride would give them now.
    other_types: Vec<Vec<String>>,
}

fn is_joined_by_numbers(family: &Family) -> bool {
    let is_number =
        |member: usize, name: &String| family.table(member).column(name).is_ok_and(|it| it.class == Class::Integer);
    let mut links =
        family.members.iter().enumerate().flat_map(|(at, member)| member.links.iter().map(move |link| (at, link)));
    links.all(|(at, link)| {
        link.columns.iter().all(|(own, referred)| is_number(at, own) && is_number(link.parent, referred))
    })
}

impl Receiver {
    pub async fn of_live(tx: &mut Tx, live: &Family) -> Result<Self> {
        let (mut writers, other_types) = (Vec::new(), vec![Vec::new(); live.members.len()]);
        live.keep_values_exact(tx).await?;
        for member in &live.members {
            writers.push(Writer::new(tx, member.table.clone(), Mode::Insert).await?);
        }
        Ok(Self { family: live.clone(), live: live.clone(), writers, is_restore: true, is_twin: false, other_types })
    }

    pub async fn of_archive(tx: &mut Tx, live: &Family, archive: &Family) -> Result<Self> {
        let mut receiver = Self { live: live.clone(), is_restore: false, ..Self::of_live(tx, archive).await? };
        receiver.is_twin = is_joined_by_numbers(live);
        for (member, table) in archive.members.iter().map(|member| &member.table).enumerate() {
            receiver.is_twin &= table.relation.triggers(tx).await?.is_empty();
            for own in &live.table(member).columns {
                let theirs = table.column(&own.name)?;
                if live.has_type_of((member, own), archive, theirs) {
                    continue;
                }
                receiver.is_twin = false;
                let (has, wanted) = (table.declared(theirs), live.archive_type(tx, member, own).await?);
                if !wanted.to_lowercase().starts_with(&has.to_lowercase()) && live.engine() == archive.engine() {
                    receiver.other_types[member].push(format!("{} is {has}, and should be {wanted}", theirs.name));
                }
            }
        }
        Ok(receiver)
    }

    /// Whether its table has a unique index that refuses a row with this handle.
    fn refuses_repeats(&self, member: usize) -> bool {
        let identity: Vec<_> = self.live.table(member).identity().into_iter().map(|column| column.name).collect();
        !identity.is_empty() && self.family.table(member).is_unique(&identity)
    }

    /// Copies the rows without reading them. Tells whether it could; if not, it has done nothing.
    async fn copy_inside(&self, tx: &mut Tx, taken: &Taken<'_>) -> Result<bool> {
        let (mut copied, from) = (vec![0; taken.counts.len()], taken.family());
        if !self.is_twin || !(0..copied.len()).all(|member| self.refuses_repeats(member)) {
            return Ok(false);
        }
        tx.mark("copy").await?;
        for path in from.paths.iter().filter(|path| taken.counts[path.member] > 0) {
            let (table, mut own, mut theirs) = (self.family.table(path.member), Vec::new(), Vec::new());
            for column in &from.table(path.member).columns {
                if let Some(stored) = Some(table.column(&column.name)?).filter(|stored| !stored.is_generated()) {
                    own.push(column.clone());
                    theirs.push(stored.clone());
                }
            }
            copied[path.member] += match from.copy(tx, taken.roots(), path, &own, (table, &theirs)).await {
                Err(error) if error.kind == Kind::Duplicate => return tx.undo("copy").await.map(|()| false),
                copied => copied.map_err(|error| self.blame(path.member, error))?,
            };
        }
        taken.check_counts(&copied).map(|()| true)
    }

    /// Carries over all the taken rows whose keys are free, and leaves the others. Returns those that it has read.
    pub async fn carry(&self, mut sides: Sides<'_>, taken: &mut Taken<'_>) -> Result<Load> {
        if taken.is_empty() {
            return Ok(Load::new());
        }
        self.family.keep_values_exact(sides.receiving()).await?;
        let is_copied = if let Sides::Both(tx) = &mut sides { self.copy_inside(tx, taken).await? } else { false };
        let mut load = Load::new();
        while !is_copied && !taken.is_empty() {
            load = taken.read(sides.taking()).await?;
            let conflicts = self.put(sides.receiving(), &mut load).await?;
            if conflicts.is_empty() {
                break;
            }
            load.clear();
            taken.leave(sides.taking(), conflicts).await?;
        }
        self.family.check_unaltered(sides.receiving()).await.map(|()| load)
    }

    /// Puts all the rows or, if any key is in use, none. Then it names the roots of those.
    pub async fn put(&self, tx: &mut Tx, load: &mut Load) -> Result<Vec<(Key, String)>> {
        for batch in load.iter_mut() {
            self.adapt(batch).map_err(|error| self.blame(batch.member, error))?;
        }
        let held = self.held(tx, load, |member| !self.is_restore && !self.refuses_repeats(member)).await?;
        if !held.is_empty() {
            return Ok(held);
        }
        tx.mark("put").await?;
        for batch in load.iter() {
            let Err(error) = self.insert(tx, batch).await else { continue };
            if error.kind == Kind::Duplicate {
                tx.undo("put").await?;
                let held = self.held(tx, load, |member| self.refuses_repeats(member)).await?;
                if !held.is_empty() {
                    return Ok(held);
                }
            }
            return Err(self.blame(batch.member, error));
        }
        tx.check_constraints().await?;
        // A SQLite column turns what it is given into what it likes best.
        if !self.is_twin || self.family.engine() == Engine::Sqlite {
            self.read_back(tx, load).await?;
        }
        Ok(Vec::new())
    }

    fn blame(&self, member: usize, error: Error) -> Error {
        let (table, whose) =
            (self.family.table(member).name(), if self.is_restore { "the live" } else { "the archive's" });
        match &self.other_types[member][..] {
            _ if error.is_transient() => error,
            types @ [_, ..] if error.kind == Kind::Data => error.help(format!("alter it there: {}", types.join("; "))),
            _ => error,
        }
        .context(format!("{whose} table {table:?}"))
    }

    fn adapt(&self, batch: &mut Batch) -> Result<()> {
        let (table, engine) = (self.family.table(batch.member), self.family.engine());
        let changes_engine = !self.is_restore && engine != self.live.engine();
        for (at, name) in batch.columns.iter().enumerate().filter(|_| !self.is_twin) {
            let (Some(column), Some(kind)) = (table.find_column(name), batch.value_type(&self.live, name)) else {
                if batch.rows.iter().all(|row| row.at(at).is_null()) {
                    continue;
                }
                let error =
                    Kind::Permanent.error(format!("it has no column {name:?}, in which the archive has values"));
                return Err(error.help("add that column again, or drop it from the archive"));
            };
            batch.rows.change(at, |value| {
                if changes_engine && !kind.has(value) {
                    let error =
                        Kind::Data.error(format!("the column {name:?} has a value that is not of its declared type"));
                    return Err(error.help("mend it, or archive to SQLite"));
                }
                Ok(kind.adapted(value, engine, column))
            })?;
        }
        Ok(())
    }

    /// The roots of the rows whose handle is in use, in the members that are `asked`.
    async fn held(&self, tx: &mut Tx, load: &Load, asked: impl Fn(usize) -> bool) -> Result<Vec<(Key, String)>> {
        let (mut held, place) = (Vec::new(), if self.is_restore { "live table" } else { "archive's table" });
        for batch in load.iter().filter(|batch| asked(batch.member)) {
            let (table, positions) = (self.family.table(batch.member), batch.handle_positions()?);
            let field =
                |(name, at): (&String, &usize)| Ok(Field { column: table.column(name)?, at: *at, role: Role::Finds });
            let fields = batch.handle.iter().zip(&positions).map(field).collect::<Result<Vec<_>>>()?;
            let rows = batch.rows.to_list();
            for at in
                self.writers[batch.member].finding(tx, (&fields, &rows), "t", |to| Ok(_ = to.push("1 = 1"))).await?
            {
                let (handle, key) = (batch.handle.join(", "), rows[at].key(&positions).unwrap_or(Key::NULL));
                held.push((
                    batch.root_key(rows[at]),
                    format!("the {place} {:?} already has {handle} {key}", table.name()),
                ));
            }
        }
        Ok(held)
    }

    fn fields<'r>(&'r self, batch: &Batch) -> Vec<Field<'r>> {
        let table = self.family.table(batch.member);
        let field =
            |(at, name): (usize, &String)| Some(Field { column: table.find_column(name)?, at, role: Role::Written });
        batch.columns.iter().enumerate().filter_map(field).collect()
    }

    /// A row that was archived before its table gained a NOT NULL column gets that one's default.
    fn takes_default(&self, field: &Field<'_>, row: RowRef<'_>) -> bool {
        self.is_restore && !field.column.nullable && row.at(field.at).is_null()
    }

    async fn insert(&self, tx: &mut Tx, batch: &Batch) -> Result<()> {
        let (mut fields, mut alike) = (self.fields(batch), BTreeMap::<Vec<_>, Vec<_>>::new());
        fields.retain(|field| !field.column.is_generated());
        for row in batch.rows.iter() {
            let left_out = fields.iter().filter(|field| self.takes_default(field, row)).map(|field| field.at);
            alike.entry(left_out.collect()).or_default().push(row);
        }
        for (left_out, rows) in alike {
            let fields: Vec<_> = fields.iter().filter(|field| !left_out.contains(&field.at)).copied().collect();
            if self.writers[batch.member].put(tx, &fields, &rows, Limits::default()).await? != rows.len() as u64 {
                return Err(Kind::Data.error("it did not take every row").help("has it a trigger or a rule?"));
            }
        }
        Ok(())
    }

    /// Fails unless every row is found again under its root, with the values that it was given.
    async fn read_back(&self, tx: &mut Tx, load: &Load) -> Result<()> {
        let Some(first) = load.first() else { return Ok(()) };
        let roots = first.keyed(&self.live, &self.family)?;
        let key = roots.columns_in(tx, self.family.table(0)).await?;
        for batches in load.chunk_by(|one, other| one.member == other.member) {
            let (batch, given) = (&batches[0], || batches.iter().flat_map(|batch| batch.rows.iter()));
            let mut fields = self.fields(batch);
            let is_computed = |name| self.live.table(batch.member).find_column(name).is_none_or(Column::is_generated);
            fields.retain(|field| !(field.column.is_generated() && is_computed(&field.column.name)));
            fields.retain(|field| !given().any(|row| self.takes_default(field, row)));
            let columns: Vec<_> = fields.iter().map(|field| field.column.clone()).collect();
            let kinds: Vec<_> =
                columns.iter().filter_map(|column| batch.value_type(&self.live, &column.name)).collect();
            let hasher = RandomState::new();
            let digest = |values: &mut dyn Iterator<Item = ValueRef<'_>>| -> Vec<u64> {
                kinds.iter().zip(values).map(|(kind, value)| hasher.hash_one(kind.comparable(value))).collect()
            };
            let mut found = HashMap::<_, u64>::new();
            for (keys, path) in roots
                .batches()
                .flat_map(|keys| self.family.paths_to(batch.member).map(move |path| (keys, path)))
                .collect::<Vec<_>>()
            {
                for row in self.family.read(tx, Roots::Keyed(&key, keys), path, &columns, usize::MAX).await?.iter() {
                    *found.entry(digest(&mut row.values())).or_default() += 1;
                }
            }
            for row in given() {
                let own = digest(&mut fields.iter().map(|field| row.at(field.at)));
                match found.get_mut(&own).filter(|count| **count > 0) {
                    Some(count) => *count -= 1,
                    None => return Err(self.blame(batch.member, difference(&columns, &own, &found))),
                }
            }
        }
        Ok(())
    }
}

/// How a row differs from the nearest of those that were `found`, and are not accounted for.
fn difference(columns: &[Column], row: &[u64], found: &HashMap<Vec<u64>, u64>) -> Error {
    let differing = |other: &Vec<u64>| (0..row.len()).filter(|at| row[*at] != other[*at]).collect::<HashSet<_>>();
    let nearest =
        found.iter().filter(|(_, count)| **count > 0).map(|(other, _)| differing(other)).min_by_key(HashSet::len);
    let Some(nearest) = nearest else {
        let error = Kind::Data.error("a row is not found there again by its key, or under its parent");
        return error.help("give its keys the types and collations that they had");
    };
    let names = stride_base::list_of((0..row.len()).filter(|at| nearest.contains(at)).map(|at| &columns[at].name));
    let error = Kind::Data.error(format!("it does not keep a value of {names} as it was"));
    error.help("give the column a type that holds it; or turn off the trigger that changes it")
}
