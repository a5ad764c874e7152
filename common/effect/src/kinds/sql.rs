//! SQL: one statement or a list, in the piece's transaction.

use crate::commits::may_commit;
use crate::facts::Lookout;
use crate::inspect::Inspection;
use crate::locking::{self, Locking, Way};
use crate::recording::{self, Reach};
use crate::verify;
use crate::{Applied, Effect, Manner, Pending, Piece, Sources, Task, privacy};
use async_trait::async_trait;
use stride_base::keys::Span;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Isolation, MAX_CHUNK_BYTES, Rows, Session, Settings, Tx};
use stride_model::part::Part;
use stride_model::spec::{Mistake, Sql};
use stride_table::Record;
use stride_table::{Found, Lock, Relation, Scope, Selection};
use stride_template::{Template, Verb, parse_name};

/// How often a piece may change more rows than it found, where rows can join it unseen, before the SQL is blamed.
const MOST_EXCESSES: u32 = 3;

struct SqlTask {
    manner: Manner,
    statements: Vec<Statement>,
    /// Given where a piece locks or changes rows of the job's table.
    locking: Option<Locking>,
    lookout: Option<Lookout>,
    verify: Option<Template>,
    record: Option<(Record, Reach)>,
}

struct Statement {
    template: Template,
    /// Whether the count that it reports is of the job's rows, and so cannot pass those of the piece.
    is_counted: bool,
}

#[async_trait]
impl Effect for Sql {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        inspection.check_piece_sql().await
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        let session = Session { settings: Settings::Users, ..part.writing(false) };
        let manner = Manner {
            source: None,
            db: None,
            session,
            can_be_cut: true,
            counts_rows: true,
            needs_proof: false,
            keeps_calls: false,
        };
        let mut task =
            SqlTask { manner, statements: Vec::new(), locking: None, lookout: None, verify: None, record: None };
        if let Some(source) = part.spec.source.as_deref().filter(|_| !self.statements.is_empty()) {
            let db = sources.named(source)?;
            task.lookout = Lookout::post(&db, part, source).await?;
            task.record = recording::open(sources, part).await?;
            task.read_statements(db, part, &self.statements).await?;
        }
        Ok(Box::new(task))
    }
}

/// What a statement does to the rows that the job's table has, and whether its count is of those alone.
async fn own_changes(tx: &mut Tx, part: &Part, template: &Template) -> Result<(Vec<Verb>, bool)> {
    let Some(layout) = part.layout() else { return Ok((Vec::new(), false)) };
    let own = Relation::find(tx, &parse_name(&layout.table)?).await?;
    let (mut verbs, mut outermost) = (Vec::new(), Vec::new());
    for change in template.changes() {
        let table = Relation::find(tx, &change.table.parts).await?;
        let is_own = change.inserts.is_none() && table.zip(own.as_ref()).is_some_and(|(table, own)| table.is(own));
        verbs.extend(is_own.then_some(change.verb));
        outermost.extend(change.is_outermost.then_some(is_own));
    }
    Ok((verbs, outermost == [true] && !part.spec.coverage()?.beyond_chunk))
}

/// The most rows that a piece should hold, as far as is known without asking.
fn free_ceiling(piece: &Piece<'_>) -> u64 {
    let planned = piece.part.spec.chunk_size.saturating_mul(3) / 2;
    locking::width(piece).filter(|_| piece.part.plan.as_ref().is_some_and(|plan| plan.by_ids)).unwrap_or(planned)
}

/// Answers a statement that changed more rows than `found`, or than the ceiling if none were looked for.
fn judge_excess(piece: &Piece<'_>, template: &Template, found: Option<&Found>, changed: u64) -> Result<()> {
    let is_exact = found.is_some_and(|found| found.tokens.is_some()) && !template.has_bounds();
    // The application may have added the others.
    if found.is_some() && !is_exact && !piece.is_proof {
        return Ok(());
    }
    let mut setbacks = piece.setbacks();
    setbacks.excesses += 1;
    let Some(Found { count, .. }) = found.filter(|_| is_exact || setbacks.excesses >= MOST_EXCESSES) else {
        return Err(Kind::Contention.error("a piece changed more rows than it seemed to hold, and is counted again"));
    };
    let message = format!("the SQL changed {changed} rows of the job's table in a piece that holds {count}");
    Err(Kind::Permanent.error(message).help("let {chunk} pick its rows; if that is meant, set `beyond_chunk = true`"))
}

impl SqlTask {
    async fn read_statements(&mut self, db: Db, part: &Part, statements: &[String]) -> Result<()> {
        let mut tx = db.begin(part.reading()).await?;
        let (scope, session, mut verbs) = (Scope::of(&mut tx, part).await?, &mut self.manner.session, Vec::new());
        for sql in statements {
            let template = match part.plan {
                Some(_) => scope.template(&mut tx, sql).await?,
                // It may use a table that the one before it makes, and is typed when its turn comes.
                None => Template::parse(sql, db.engine())?,
            };
            session.guards_commit |= may_commit(&mut tx, &template).await?;
            // No locked keys hold such a list together.
            if (statements.len() > 1 || self.record.is_some()) && (part.plan.is_none() || template.has_bounds()) {
                session.isolation = Isolation::Snapshot;
            }
            let (own, is_counted) = own_changes(&mut tx, part, &template).await?;
            verbs.extend(own);
            self.statements.push(Statement { template, is_counted });
        }
        self.verify = verify::condition(&mut tx, part, &scope).await?;
        tx.commit().await?;
        if part.plan.is_some() && (self.pins_rows(part) || !verbs.is_empty()) {
            let lock = if verbs.iter().all(|verb| *verb == Verb::Update) { Lock::Change } else { Lock::Deletion };
            self.locking = Some(Locking::new(&db, part, &scope, lock).await?);
        }
        self.manner.needs_proof = self.statements.iter().any(|statement| statement.is_counted);
        (self.manner.db, self.manner.source) = (Some(db.clone()), Some((db, scope)));
        Ok(())
    }

    /// Whether a piece's rows are found and locked first, so that a statement cannot hide them from what follows it.
    fn pins_rows(&self, part: &Part) -> bool {
        self.statements.len() > 1 || self.record.is_some() || (self.verify.is_some() && part.spec.filter().is_some())
    }

    /// Rows that need no pinning are found only if a statement's count is in question.
    async fn find(&self, tx: &mut Tx, scope: &Scope, piece: &Piece<'_>) -> Result<Option<Found>> {
        let Some(locking) = &self.locking else { return Ok(None) };
        if !self.pins_rows(piece.part) {
            let is_in_question = self.manner.needs_proof && (piece.is_proof || piece.setbacks().excesses > 0);
            return if is_in_question { scope.find(tx, &piece.span).await.map(Some) } else { Ok(None) };
        }
        let found = scope.lock(tx, &piece.span, locking.lock).await?;
        if found.tokens.is_none() && piece.part.spec.filter().is_some() {
            let message = "no key tells these rows apart, so a statement could hide them from the next one's `where`";
            return Err(Kind::Permanent.error(message).help("add a primary key, or write one statement"));
        }
        if found.tokens.is_none() && self.record.is_some() {
            let message = "a row has a NULL in its primary key, so `undo` could not find it again";
            return Err(Kind::Permanent.error(message).help("give it a value"));
        }
        Ok(Some(found))
    }

    async fn whole_rows(&self, piece: &Piece<'_>) -> Result<Rows> {
        let Some((db, scope)) = &self.manner.source else { return Ok(Rows::default()) };
        let (mut tx, scope) = (db.begin(piece.part.reading()).await?, piece.narrowed(scope));
        let reader = scope.reader(&mut tx, &format!("SELECT * FROM {} WHERE {{chunk}}", scope.table()?)).await?;
        scope.read(&mut tx, &reader, Selection::Span(&piece.span), MAX_CHUNK_BYTES).await
    }
}

#[async_trait]
impl Task for SqlTask {
    fn manner(&self) -> &Manner {
        &self.manner
    }

    async fn begin<'t>(&'t self, _: &Piece<'_>) -> Result<Box<dyn Pending + 't>> {
        Ok(Box::new(self))
    }

    /// A trigger may have put them there.
    async fn conceal(&self, piece: &Piece<'_>, error: Error) -> Error {
        if !error.blames_a_row() || piece.part.plan.is_none() {
            return error;
        }
        // Where the rows cannot be read, the error has still lost all that it quoted.
        privacy::error_without(error, &self.whole_rows(piece).await.unwrap_or_default(), &piece.part.key_names())
    }
}

#[async_trait]
impl Pending for &SqlTask {
    async fn apply(&self, piece: &Piece<'_>, tx: &mut Tx) -> Result<Applied> {
        let Some((_, scope)) = &self.manner.source else { return Ok(Applied::default()) };
        let (scope, is_list) = (piece.narrowed(scope), self.statements.len() > 1);
        let Way { scope, held, locked } = match &self.locking {
            Some(locking) => locking.make_way(tx, scope, piece, piece.may_defer).await?,
            None => Way { scope, held: Vec::new(), locked: None },
        };
        let found = self.find(tx, &scope, piece).await?;
        let selection = match found.as_ref().and_then(|found| found.tokens.as_deref()) {
            Some(tokens) if !is_list => Selection::Among(&piece.span, tokens),
            tokens => Selection::of(&piece.span, tokens),
        };
        let ceiling = found.as_ref().map(|found| found.count).or(locked).unwrap_or_else(|| free_ceiling(piece));
        let taken = Selection::of(&piece.span, found.as_ref().and_then(|found| found.tokens.as_deref()));
        let (mut matched, mut noted) = (0, 0..0);
        if let Some((record, reach)) = &self.record {
            noted = record.note_old(tx, piece.ordinal, (&scope, taken), (&reach.columns.old, reach.deletes)).await?;
        }
        for Statement { template, is_counted } in &self.statements {
            if !template.is_about_rows() {
                tx.close_afterwards();
            }
            let typed = if piece.part.plan.is_some() { None } else { Some(scope.template(tx, template.text()).await?) };
            let count = tx.run(scope.render(tx, typed.as_ref().unwrap_or(template), selection)?).await?;
            if *is_counted && count > ceiling && piece.span != Span::Whole {
                judge_excess(piece, template, found.as_ref(), count)?;
            }
            matched += count;
        }
        if let Some(condition) = &self.verify {
            verify::judge(&scope.failing(tx, taken, condition).await?)?;
        }
        if let Some((record, reach)) = self.record.as_ref().filter(|_| !noted.is_empty()) {
            record.note_new(tx, noted, &reach.columns.old, &reach.columns.new).await?;
        }
        if let Some(lookout) = &self.lookout {
            lookout.check(tx, piece.part).await?;
        }
        let rows = found.filter(|_| is_list).map_or(matched, |found| found.count);
        Ok(Applied { rows: rows as i64, deferred: held, ..Applied::default() })
    }
}
