//! Looks at a job in its databases, and commits nothing.
//!
//! `stride check`, `stride run` and the leader all ask here, so a run is checked alike however it began.

mod bounds;
mod changes;
mod foreign_keys;
mod grouping;
mod hazards;
mod own_table;
mod policies;
mod probe;
pub mod rights;
mod second_name;
mod shards;
mod statements;
mod times;
mod transactions;
mod zone;

pub(crate) use bounds::table_of;
pub use bounds::{BoundedTable, bounded_tables};
pub use hazards::hazards;
pub use transactions::check_rollback;

use crate::Sources;
use crate::target::Target;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Tx};
use stride_model::part::Part;
use stride_model::run::{Run, Stage};
use stride_model::spec::{AtKey, Mistake, Write};
use stride_table::{Keyed, Record, Scope, Table};
use stride_template::Template;

/// A statement or a condition, with the key of the job that holds it.
type Keyworded = (&'static str, Template);

/// What is known of a job once it has passed the checks that all kinds share.
pub struct Inspection<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) part: &'a Part,
    sql: Vec<Keyworded>,
    table: Option<(Keyed, Scope)>,
    can_roll_back: bool,
}

/// A job that has a table, in a transaction on its source.
struct TableInspection<'a> {
    part: &'a Part,
    tx: Tx,
    keyed: &'a Keyed,
    scope: &'a Scope,
}

/// The SQL that runs for each piece.
fn per_piece(sql: &[Keyworded]) -> impl Iterator<Item = &Keyworded> {
    sql.iter().filter(|(key, _)| matches!(*key, "sql" | "read"))
}

/// The job's key that gives its table's key.
fn key_line(part: &Part) -> &'static str {
    if part.spec.rows.as_ref().is_none_or(|rows| rows.key.is_empty()) { "table" } else { "key" }
}

async fn load_table(tx: &mut Tx, part: &Part) -> Result<(Keyed, Scope), Mistake> {
    Table::load(tx, &part.spec.coverage().at("table")?.table).await.at("table")?;
    let keyed = Keyed::of(tx, &part.spec).await.at(key_line(part))?;
    let scope = Scope::with_layout(tx, part, Some(&keyed.layout)).await.at("where")?;
    Ok((keyed, scope))
}

impl<'a> Inspection<'a> {
    async fn of(sources: &'a Sources, part: &'a Part) -> Result<Self, Mistake> {
        let spec = &*part.spec;
        let changing = if spec.work.write().is_some() { "write" } else { "sql" };
        let can_roll_back = transactions::check_ledger(sources, spec).await.at(changing)?;
        let mut inspection = Self { sources, part, sql: Vec::new(), table: None, can_roll_back };
        if spec.rows.is_none() && !spec.has_sql() {
            return Ok(inspection);
        }
        let db = sources.of(spec).at("source")?;
        spec.check_complete(db.engine())?;
        inspection.sql = spec.templates(db.engine())?;
        zone::check(&db, part, &inspection.sql).await.at("timezone")?;
        foreign_keys::check(&db, &inspection.sql).await?;
        times::check(&db, part, &inspection.sql).await?;
        if spec.rows.is_some() {
            inspection.table = Some(Self::check_table(&db, part).await?);
            policies::check(sources, spec, &inspection.sql).await?;
        }
        Ok(inspection)
    }

    async fn check_table(db: &Db, part: &Part) -> Result<(Keyed, Scope), Mistake> {
        let mut tx = db.begin(part.reading()).await.at("source")?;
        let (keyed, scope) = load_table(&mut tx, part).await?;
        let mut table = TableInspection { part, tx, keyed: &keyed, scope: &scope };
        table.check_own_table().await?;
        table.check_key_stays().await.at(key_line(part))?;
        table.check_names().await?;
        table.check_shards().await.at("shards")?;
        table.tx.rollback().await;
        Ok((keyed, scope))
    }

    /// Refuses a record that no longer fits its table.
    pub(crate) async fn check_record(&self) -> Result<()> {
        let site = self.part.site.as_ref().ok_or_else(|| Kind::Failed.error("the part has no record"))?;
        Record::load(&mut self.sources.of(&self.part.spec)?.begin(self.part.reading()).await?, site).await.map(drop)
    }

    pub(crate) fn check_rows_are_told_apart(&self) -> Result<()> {
        match self.table.as_ref().filter(|(keyed, _)| keyed.layout.identity.is_empty()) {
            Some(_) => Err(Error::usage("no key tells the table's rows apart", "add a primary key")),
            None => Ok(()),
        }
    }

    /// Refuses SQL that could leave its chunk.
    pub(crate) async fn check_piece_sql(&self) -> Result<(), Mistake> {
        let (part, is_meant) = (self.part, self.part.spec.rows.as_ref().is_some_and(|rows| rows.beyond_chunk));
        let Some((keyed, scope)) = self.table.as_ref().filter(|_| !is_meant) else { return Ok(()) };
        let db = self.sources.of(&part.spec).at("source")?;
        for (key, template) in per_piece(&self.sql) {
            let mut table = TableInspection { part, tx: db.begin(part.reading()).await.at("source")?, keyed, scope };
            table.check_bounds(template).await.at(key)?;
            table.check_changes(template, &self.sql).await.at(key)?;
            table.check_groups(key, template).await.at(key)?;
            table.tx.rollback().await;
            if self.can_roll_back {
                probe::check(&db, part, keyed, scope, template).await.at(key)?;
            }
        }
        Ok(())
    }

    /// Refuses a `write` that cannot find its rows one by one, or that would move them.
    pub(crate) async fn check_write(&self, write: &Write) -> Result<(), Mistake> {
        let (db, layout) =
            (self.sources.named(&write.source).at("write")?, self.table.as_ref().map(|(keyed, _)| &keyed.layout));
        match Target::new(&db, self.part, layout, write).await {
            Ok(target) => target.table().columns_named(&write.if_unchanged).map(drop),
            Err(error) if matches!(error.kind, Kind::Missing | Kind::Denied) => {
                rights::check_writable(&db, write).await.and(Err(error))
            }
            Err(error) => Err(error),
        }
        .at("write")?;
        second_name::check(self.sources, &self.part.spec, write).await.at("write")
    }
}

/// Whether a failure only shows that `before` has not run yet.
pub fn is_left_to_before(run: &Run, error: &Error) -> bool {
    error.kind == Kind::Missing && run.spec.before.is_some() && run.stage == Stage::Before
}

/// Refuses a job that would fail in every chunk, or break the promise.
pub async fn inspect(sources: &Sources, part: &Part) -> Result<(), Mistake> {
    let checked = async {
        crate::of(&part.spec.work).inspect(&Inspection::of(sources, part).await?).await?;
        if part.spec.has_undo() && !part.run.is_forgotten {
            crate::recording::Reach::of(sources, part).await.at("undo")?;
        }
        Ok(())
    };
    match checked.await {
        Ok(()) => Ok(()),
        Err(mistake) => Err(statements::with_mend(sources, part, mistake).await),
    }
}
