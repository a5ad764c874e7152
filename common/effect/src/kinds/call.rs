//! A call: a command, a URL or a Rust handler is given what `read` returns, and returns what `write` takes.

use crate::inspect::Inspection;
use crate::transfer::{Processed, Step, Transfer, without_oversized};
use crate::{Answer, Effect, Piece, Request, Sources, Task, privacy, returned};
use async_trait::async_trait;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use stride_base::keys::{Key, Span};
use stride_base::{Kind, Result};
use stride_db::Rows;
use stride_model::part::Part;
use stride_model::spec::{Call, Code, Mistake};
use stride_table::Table;

#[async_trait]
impl Effect for Call {
    async fn inspect(&self, inspection: &Inspection<'_>) -> Result<(), Mistake> {
        inspection.check_piece_sql().await?;
        match &self.write {
            Some(write) => inspection.check_write(write).await,
            None => Ok(()),
        }
    }

    async fn prepare(&self, sources: &Sources, part: &Part) -> Result<Box<dyn Task>> {
        Ok(Box::new(Transfer::new(sources, part, Box::new(self.code.clone())).await?))
    }
}

#[async_trait]
impl Step for Code {
    async fn process(&self, piece: &Piece<'_>, rows: Option<Arc<Rows>>, table: Option<&Table>) -> Result<Processed> {
        let given = rows.as_deref();
        let Some(caller) = piece.caller.filter(|_| given.is_none_or(|rows| !rows.is_empty())) else {
            return Ok(Processed::default());
        };
        let called = async {
            let request = Request { piece, code: self, rows: rows.as_ref(), writes: table.is_some() };
            read_answer(self, piece, given, caller.call(request).await?, table)
        };
        let names = piece.part.key_names();
        match (called.await, given) {
            (Err(error), Some(rows)) => Err(privacy::error_without(error, rows, &names)),
            (Ok(mut processed), Some(rows)) => {
                conceal_skipped(&mut processed.skipped, rows, &names);
                Ok(processed)
            }
            (processed, None) => processed,
        }
    }
}

fn read_answer(
    code: &Code,
    piece: &Piece<'_>,
    given: Option<&Rows>,
    answer: Answer,
    table: Option<&Table>,
) -> Result<Processed> {
    let (Answer { returned: mut answer, mut skipped, again }, names) = (answer, piece.part.key_names());
    if let Some(given) = given.filter(|_| !matches!(code, Code::Handler(_))) {
        returned::check_integers(given, &answer.rows)?;
    }
    returned::restore_types(&mut answer.rows, given, table, &names)?;
    for (row, error) in answer.refused {
        skipped.push(refusal(row, &error, given, &names)?);
    }
    let returned = without_oversized(answer.rows.into(), &names, &mut skipped)?;
    let mut seen = HashSet::new();
    skipped.retain(|(key, _)| seen.insert(key.clone()));
    check_skipped(piece, &skipped, given)?;
    if again && piece.span != Span::Whole {
        return Err(Kind::Permanent.error("`call_again` is for jobs with no table"));
    }
    Ok(Processed { returned, skipped, again, has_called: true })
}

/// The key of a row that came back with `_error`, and that error without the row's values.
fn refusal(mut row: Rows, error: &str, given: Option<&Rows>, names: &[String]) -> Result<(Key, String)> {
    returned::restore_types(&mut row, given, None, names)?;
    let error = privacy::text_without(error, &row.columns, row.iter(), names);
    match row.keys(names).filter(|_| !names.is_empty()).and_then(|mut keys| keys.pop()?) {
        Some(key) => Ok((key, error)),
        None => {
            let message = format!("a row came back with no key, and the error: {error}");
            Err(Kind::Failed.error(message).help("return its key beside `_error`"))
        }
    }
}

/// Checks that a key that the code wants skipped is one of this piece's, lest `retry` do it a second time.
fn check_skipped(piece: &Piece<'_>, skipped: &[(Key, String)], given: Option<&Rows>) -> Result<()> {
    if skipped.is_empty() {
        return Ok(());
    }
    let keys = given.and_then(|rows| rows.keys(&piece.part.key_names())).map(HashSet::<_>::from_iter);
    let ids = piece.span.bounds().filter(|_| piece.shard.is_none()).and_then(|bounds| bounds.ids());
    let is_inside = |key: &Key| match (&keys, ids.zip(key.integer())) {
        (Some(keys), _) => keys.contains(&Some(key.clone())) && piece.span.bounds().is_some(),
        (None, Some(((first, last), id))) => given.is_none() && (first..=last).contains(&id),
        _ => false,
    };
    let Some((key, error)) = skipped.iter().find(|(key, _)| !is_inside(key)) else { return Ok(()) };
    let message = format!("cannot skip the key {key} ({error}): it is not among the chunk's keys");
    Err(Kind::Failed.error(message).help("let `read` return the key, and give it back as it came"))
}

/// Takes each skipped key's own values out of its error.
fn conceal_skipped(skipped: &mut [(Key, String)], given: &Rows, names: &[String]) {
    if skipped.is_empty() {
        return;
    }
    let mut rows = HashMap::<_, Vec<_>>::new();
    for (key, row) in given.keys(names).unwrap_or_default().into_iter().zip(given.iter()) {
        rows.entry(key).or_default().push(row);
    }
    for (key, error) in skipped {
        let own = rows.remove(&Some(key.clone())).unwrap_or_default();
        *error = privacy::text_without(error, &given.columns, own, names);
    }
}
