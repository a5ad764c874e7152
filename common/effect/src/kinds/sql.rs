//! SQL: one statement or a list, in the piece's transaction.

use crate::commits::may_commit;
use crate::inspect::Inspection;
use crate::{Applied, Effect, Manner, Pending, Piece, Sources, Task, privacy};
use async_trait::async_trait;
use stride_base::keys::Key;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Isolation, MAX_CHUNK_BYTES, Rows, Session, Settings, Tx};
use stride_model::part::Part;
use stride_model::spec::{Mistake, Sql};
use stride_table::{Scope, Selection};
use stride_template::Template;

struct SqlTask {
    manner: Manner,
    statements: Vec<Template>,
}

#[async_trait]
impl Effect for Sql {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        inspection.check_piece_sql().await
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        let session = Session { settings: Settings::Users, ..part.writing(false) };
        let mut task = SqlTask {
            manner: Manner { source: None, db: None, session, can_be_cut: true, counts_rows: true },
            statements: Vec::new(),
        };
        if !self.statements.is_empty() {
            task.read_statements(sources.of(&part.spec)?, part, &self.statements).await?;
        }
        Ok(Box::new(task))
    }
}

/// Finds and locks a list's rows, so that one statement cannot hide them from the next.
async fn lock(tx: &mut Tx, scope: &Scope, piece: &Piece<'_>) -> Result<(u64, Option<Vec<Key>>)> {
    let (count, keys) = scope.lock(tx, &piece.span).await?;
    if keys.is_none() && piece.part.spec.filter().is_some() {
        let message = "no key tells these rows apart, so a statement could hide them from the next one's `where`";
        return Err(Kind::Permanent.error(message).help("add a primary key, or write one statement"));
    }
    Ok((count, keys))
}

impl SqlTask {
    async fn read_statements(&mut self, db: Db, part: &Part, statements: &[String]) -> Result<()> {
        let mut tx = db.begin(part.reading()).await?;
        let (scope, session) = (Scope::of(&mut tx, part).await?, &mut self.manner.session);
        for sql in statements {
            let template = match part.plan {
                Some(_) => scope.template(&mut tx, sql).await?,
                // It may use a table that the one before it makes, and is typed when its turn comes.
                None => Template::parse(sql, db.engine())?,
            };
            session.guards_commit |= may_commit(&mut tx, &template).await?;
            // No locked keys hold such a list together.
            if statements.len() > 1 && (part.plan.is_none() || template.has_bounds()) {
                session.isolation = Isolation::Snapshot;
            }
            self.statements.push(template);
        }
        (self.manner.db, self.manner.source) = (Some(db.clone()), Some((db, scope)));
        tx.commit().await
    }

    async fn whole_rows(&self, piece: &Piece<'_>) -> Result<Rows> {
        let Some((db, scope)) = &self.manner.source else { return Ok(Rows::default()) };
        let (mut tx, scope) = (db.begin(piece.part.reading()).await?, scope.for_shard(piece.part, piece.shard));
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
        let (scope, has_table) = (scope.for_shard(piece.part, piece.shard), piece.part.plan.is_some());
        let locked = if has_table && self.statements.len() > 1 { Some(lock(tx, &scope, piece).await?) } else { None };
        let selection = Selection::of(&piece.span, locked.as_ref().and_then(|(_, keys)| keys.as_deref()));
        let mut matched = 0;
        for template in &self.statements {
            if !template.is_about_rows() {
                tx.close_afterwards();
            }
            let typed = if has_table { None } else { Some(scope.template(tx, template.text()).await?) };
            let statement = scope.render(tx, typed.as_ref().unwrap_or(template), selection)?;
            matched += tx.run(statement).await?;
        }
        let rows = locked.as_ref().map_or(matched, |(count, _)| *count);
        Ok(Applied { rows: rows as i64, ..Applied::default() })
    }
}
