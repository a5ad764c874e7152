//! An undo. Its table is another run's record. A row of that is struck once it is taken back, so what remains is in conflict.

use crate::facts::Lookout;
use crate::inspect::Inspection;
use crate::locking::Locking;
use crate::{Applied, Effect, Manner, Pending, Piece, Sources, Task, cutting};
use async_trait::async_trait;
use std::collections::{BTreeMap, HashMap};
use stride_base::keys::Key;
use stride_base::{Kind, Result};
use stride_db::{Session, Settings, Tx};
use stride_model::layout::{Class, Column};
use stride_model::part::Part;
use stride_model::spec::{AtKey, Mistake, Undo};
use stride_table::{Lock, Record, Recorded, Reference, Restore, Scope, Standing};

/// Where the application holds more of a piece's rows, the whole piece waits.
const MOST_DEFERRED: usize = 1_000;
const NOT_KEPT: &str = "the table does not take the change back as it is told to; has it a trigger, or another type?";

struct UndoTask {
    manner: Manner,
    scope: Scope,
    record: Record,
    is_forced: bool,
    can_probe: bool,
    /// The columns that the database sets by itself.
    stamped: Vec<Column>,
    references: Vec<Reference>,
    lookout: Option<Lookout>,
}

/// What is to become of a piece's rows, by their numbers in the record.
#[derive(Default)]
struct Verdicts {
    restores: BTreeMap<Restore, Vec<i64>>,
    /// Taken back, or in no need of that.
    done: Vec<i64>,
    conflicts: BTreeMap<i64, String>,
}

#[async_trait]
impl Effect for Undo {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        inspection.check_record().await.at("undo")
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        let site = part.site.as_ref().ok_or_else(|| Kind::Failed.error("the part has no record"))?;
        let db = sources.named(&site.source)?;
        let (lookout, mut tx) = (Lookout::post(&db, part, &site.source).await?, db.begin(part.reading()).await?);
        let (scope, record) = (Scope::of(&mut tx, part).await?, Record::load(&mut tx, site).await?);
        let (table, triggers) = (&record.table, record.table.relation.triggers(&mut tx).await?);
        let stamped = table.columns.iter().filter(|column| {
            let is_time = column.class == Class::Time;
            cutting::is_set_by_database(table, &triggers, column)
                || (is_time && cutting::is_set_by_trigger(table, &triggers, column))
        });
        let (stamped, inserts) = (stamped.cloned().collect(), !record.columns.new.is_empty());
        let references = if inserts { table.references(&mut tx).await? } else { Vec::new() };
        tx.commit().await?;
        let can_probe = !table.relation.is_secured && Locking::new(&db, part, &scope, Lock::Change).await?.can_probe;
        let manner = Manner {
            source: Some((db.clone(), scope.clone())),
            db: Some(db),
            session: Session { settings: Settings::Users, ..part.writing(false) },
            can_be_cut: true,
            counts_rows: true,
            needs_proof: false,
            keeps_calls: false,
        };
        Ok(Box::new(UndoTask {
            manner,
            scope,
            record,
            is_forced: self.is_forced,
            can_probe,
            stamped,
            references,
            lookout,
        }))
    }
}

impl UndoTask {
    fn written_since(columns: &[&Column]) -> String {
        let names = stride_base::list_of(columns.iter().map(|column| &column.name));
        format!("{names} {} been written since the run", if columns.len() == 1 { "has" } else { "have" })
    }

    /// A stamp that has moved on is left as it is, and makes no conflict.
    fn judge_update(&self, standings: &[Standing]) -> Result<Restore, String> {
        let (columns, mut places, mut overwritten) = (&self.record.columns, Vec::new(), Vec::new());
        for (column, standing) in columns.new.iter().zip(standings).filter(|(_, standing)| standing.was_changed) {
            match (standing.is_overwritten, self.stamped.contains(column)) {
                (true, true) => continue,
                (true, false) if !self.is_forced => overwritten.push(column),
                _ => {}
            }
            places.extend(columns.old.iter().position(|old| old == column));
        }
        if overwritten.is_empty() { Ok(Restore::Update(places)) } else { Err(Self::written_since(&overwritten)) }
    }

    /// What takes the change back, if anything is needed; or else the conflict. `live` is given if the row is there.
    fn judge(&self, change: Recorded, live: Option<&Vec<Standing>>) -> Result<Option<Restore>, String> {
        let restore = match (change, live) {
            (Recorded::Updated, Some(standings)) => self.judge_update(standings)?,
            (Recorded::Deleted, None) => Restore::Insert,
            (Recorded::Deleted, Some(_)) if self.is_forced => {
                Restore::Update((0..self.record.columns.old.len()).collect())
            }
            (Recorded::Deleted, Some(_)) => return Err("the run deleted its row, and the key is in use again".into()),
            (Recorded::Inserted, None) if self.is_forced => return Ok(None),
            (Recorded::Inserted, Some(standings)) => {
                let columns = self.record.columns.new.iter().zip(standings);
                let overwritten =
                    columns.filter(|(column, standing)| standing.is_overwritten && !self.stamped.contains(column));
                match overwritten.map(|(column, _)| column).collect::<Vec<_>>() {
                    columns if columns.is_empty() || self.is_forced => Restore::Delete,
                    columns => return Err(Self::written_since(&columns)),
                }
            }
            (Recorded::Updated | Recorded::Inserted, None) => {
                return Err("its row has been deleted since the run".into());
            }
            (Recorded::Gone, _) => return Err("its row went during the run, in a way that was not recorded".into()),
        };
        Ok(Some(restore).filter(|restore| *restore != Restore::Update(Vec::new())))
    }

    /// Locks the table's rows. Returns how each stands, and those that the application holds.
    async fn lock(
        &self,
        tx: &mut Tx,
        piece: &Piece<'_>,
        rows: &[(i64, Recorded)],
    ) -> Result<(HashMap<i64, Vec<Standing>>, Vec<i64>)> {
        let numbers: Vec<_> = rows.iter().map(|(number, _)| *number).collect();
        let lock =
            if rows.iter().any(|(_, change)| *change == Recorded::Inserted) { Lock::Deletion } else { Lock::Change };
        if self.can_probe && piece.may_defer && piece.only.is_none() {
            let locked = self.record.lock(tx, &numbers, lock, true).await?;
            let others: Vec<_> = numbers.iter().copied().filter(|number| !locked.contains_key(number)).collect();
            let held = if others.is_empty() { others } else { self.record.present(tx, &others).await? };
            if held.len() <= MOST_DEFERRED {
                return Ok((locked, held));
            }
        }
        Ok((self.record.lock(tx, &numbers, lock, false).await?, Vec::new()))
    }

    /// The rows in which a new one differs from what was recorded get that by an update: a trigger may have stamped them.
    async fn unrestored_inserts(&self, tx: &mut Tx, numbers: &[i64], old: &[Column]) -> Result<Vec<i64>> {
        let differing = self.record.unrestored(tx, numbers, old).await?;
        if differing.is_empty() || old.is_empty() {
            return Ok(differing);
        }
        let all = &self.record.columns.old;
        let places = (0..all.len()).filter(|at| !all[*at].is_counter()).collect();
        self.record.restore(tx, &differing, &Restore::Update(places)).await?;
        self.record.unrestored(tx, &differing, old).await
    }

    /// Takes rows back, and returns those for which that was wrong or did not work, with the reason.
    async fn try_restore(&self, tx: &mut Tx, numbers: &[i64], how: &Restore) -> Result<(Vec<i64>, String)> {
        for reference in self.references.iter().filter(|_| *how == Restore::Delete) {
            let parents = self.record.referred_to(tx, numbers, reference).await?;
            if !parents.is_empty() {
                return Ok((parents, format!("the run inserted its row, and {:?} now refers to it", reference.table)));
            }
        }
        self.record.restore(tx, numbers, how).await?;
        let old = self.record.columns.old.iter().enumerate();
        let set = old.filter(|(at, _)| if let Restore::Update(places) = how { places.contains(at) } else { true });
        let set: Vec<_> =
            set.map(|(_, column)| column.clone()).filter(|column| !self.stamped.contains(column)).collect();
        let unrestored = match how {
            Restore::Delete => self.record.present(tx, numbers).await?,
            Restore::Update(_) => self.record.unrestored(tx, numbers, &set).await?,
            Restore::Insert => self.unrestored_inserts(tx, numbers, &set).await?,
        };
        tx.check_constraints().await.map(|()| (unrestored, NOT_KEPT.into()))
    }

    /// A row that the database refuses, as when a unique value is in use again, is found by bisection.
    async fn restore(&self, tx: &mut Tx, how: &Restore, numbers: Vec<i64>, verdicts: &mut Verdicts) -> Result<()> {
        let mut untried = vec![numbers];
        while let Some(mut numbers) = untried.pop() {
            tx.mark("restore").await?;
            let (refused, why) = match self.try_restore(tx, &numbers, how).await {
                Ok((refused, _)) if refused.is_empty() => {
                    tx.release("restore").await?;
                    verdicts.done.extend(numbers);
                    continue;
                }
                Ok(refusal) => refusal,
                Err(error) if error.blames_a_row() => {
                    (if numbers.len() == 1 { numbers.clone() } else { Vec::new() }, error.message)
                }
                Err(error) => return Err(error),
            };
            tx.undo("restore").await?;
            tx.release("restore").await?;
            if refused.is_empty() {
                untried.push(numbers.split_off(numbers.len() / 2));
            }
            numbers.retain(|number| refused.binary_search(number).is_err());
            verdicts.conflicts.extend(refused.into_iter().map(|number| (number, why.clone())));
            untried.extend((!numbers.is_empty()).then_some(numbers));
        }
        Ok(())
    }

    async fn name_conflicts(&self, tx: &mut Tx, conflicts: BTreeMap<i64, String>) -> Result<Vec<(Key, String)>> {
        let numbers: Vec<_> = conflicts.keys().copied().collect();
        let mut keys =
            if numbers.is_empty() { HashMap::new() } else { self.record.keys(tx, &self.scope, &numbers).await? };
        Ok(conflicts.into_iter().map(|(number, why)| (keys.remove(&number).unwrap_or(Key::NULL), why)).collect())
    }
}

#[async_trait]
impl Task for UndoTask {
    fn manner(&self) -> &Manner {
        &self.manner
    }

    async fn begin<'t>(&'t self, _: &Piece<'_>) -> Result<Box<dyn Pending + 't>> {
        Ok(Box::new(self))
    }
}

#[async_trait]
impl Pending for &UndoTask {
    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        self.record.begin_exactness(tx).await?;
        let rows = self.record.rows(tx, &piece.narrowed(&self.scope), &piece.span).await?;
        if rows.is_empty() {
            return Ok(Applied::default());
        }
        let ((live, held), mut verdicts) = (self.lock(tx, piece, &rows).await?, Verdicts::default());
        for (number, change) in rows.into_iter().filter(|(number, _)| held.binary_search(number).is_err()) {
            match self.judge(change, live.get(&number)) {
                Ok(Some(restore)) => verdicts.restores.entry(restore).or_default().push(number),
                Ok(None) => verdicts.done.push(number),
                Err(conflict) => _ = verdicts.conflicts.insert(number, conflict),
            }
        }
        for (how, numbers) in std::mem::take(&mut verdicts.restores) {
            self.restore(tx, &how, numbers, &mut verdicts).await?;
        }
        verdicts.done.sort_unstable();
        if !verdicts.done.is_empty() {
            self.record.strike(tx, &verdicts.done).await?;
        }
        if let Some(lookout) = &self.lookout {
            lookout.check(tx, piece.part).await?;
        }
        let conflicts = self.name_conflicts(tx, verdicts.conflicts).await?;
        let deferred = held.into_iter().map(|number| i128::from(number).into()).collect();
        Ok(Applied { rows: verdicts.done.len() as i64, conflicts, deferred, ..Applied::default() })
    }
}
