//! One transaction's work: the job's SQL, or its read, its call and its write. It never commits.

use crate::context::Context;
use crate::handler::Handlers;
use crate::handlers::Caller;
use crate::task::Task;
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use stride_common::db::MAX_ROW_BYTES;
use stride_common::db::{MAX_CHUNK_BYTES, Rows};
use stride_common::db::{Tx, Value};
use stride_common::effect::{Batch, privacy, returned};
use stride_common::keys::{Key, Span};
use stride_common::node::Node;
use stride_common::run::Run;
use stride_common::table::Scope;
use stride_common::table::Selection;
use stride_common::{Error, Kind, Result};

/// What is known before the write. It is kept while a commit is tried again, so that nothing is called twice.
#[derive(Clone, Default)]
pub struct Prepared {
    pub read: Option<Arc<Rows>>,
    pub returned: Arc<Rows>,
    pub skipped: Vec<(Key, String)>,
    again: bool,
}

/// What a piece did, for the ledger.
#[derive(Default)]
pub struct Effect {
    pub rows: i64,
    pub skipped: Vec<(Key, String)>,
    /// Whether the handler has more to do.
    pub again: bool,
    /// What `write` was given.
    pub written: Option<Arc<Rows>>,
}

/// Takes out the rows that are over the limit, together with all others of their keys, which are skipped.
fn without_oversized(rows: Arc<Rows>, key: &[String], skipped: &mut Vec<(Key, String)>) -> Result<Arc<Rows>> {
    let too_large = || Kind::TooLarge.error("a row is over the limit of 8 MiB").help("read fewer columns");
    let oversized = rows.values.iter().filter(|row| row.iter().map(Value::size).sum::<usize>() > MAX_ROW_BYTES);
    let positions = rows.positions(key).filter(|_| !key.is_empty());
    let keys = oversized.map(|row| positions.as_ref().and_then(|at| Rows::key(row, at)).ok_or_else(too_large));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    if keys.is_empty() {
        return Ok(rows);
    }
    skipped.extend(keys.iter().map(|key| (key.clone(), too_large().to_string())));
    Ok(rows.filtered(key, |own| own.as_ref().is_none_or(|own| !keys.contains(own))).into())
}

pub struct Piece<'a> {
    node: &'a Node,
    handlers: &'a Handlers,
    pub run: &'a Run,
    task: &'a Task,
    pub span: &'a Span,
    pub scope: Option<Scope>,
    context: Context,
    pushed: Option<Arc<Rows>>,
}

impl<'a> Piece<'a> {
    pub fn new(
        node: &'a Node,
        handlers: &'a Handlers,
        run: &'a Run,
        task: &'a Task,
        span: &'a Span,
        context: Context,
        pushed: Option<Arc<Rows>>,
    ) -> Self {
        let scope = task.source.as_ref().map(|(_, scope)| scope.for_shard(run, run.job.shards.map(|_| context.shard)));
        Self { node, handlers, run, task, span, scope, context, pushed }
    }

    pub fn key_names(&self) -> Vec<String> {
        self.run.plan.iter().filter(|_| !self.task.is_step).flat_map(|plan| plan.layout.key_names()).collect()
    }

    fn locks_rows(&self) -> bool {
        self.run.job.lock_rows && !self.task.is_step
    }

    async fn read_in(&self, tx: &mut Tx, locked: Option<&[Key]>) -> Result<Option<Arc<Rows>>> {
        let (Some(scope), Some(reader)) = (&self.scope, &self.task.reader) else { return Ok(None) };
        Ok(Some(scope.read(tx, reader, self.selection(locked), MAX_CHUNK_BYTES).await?.into()))
    }

    fn selection<'s>(&'s self, locked: Option<&'s [Key]>) -> Selection<'s> {
        locked.map_or(Selection::Span(self.span), |keys| Selection::Locked(self.span, keys))
    }

    /// Takes the piece's values out of an error of the job's SQL, where a trigger may have put them.
    pub async fn without_values(&self, error: Error) -> Error {
        let (Some((db, _)), Some(scope)) = (&self.task.source, &self.scope) else { return error };
        if !error.blames_a_row() || self.task.sql.is_empty() {
            return error;
        }
        let rows = async {
            let mut tx = db.begin(self.run.reading()).await?;
            let reader = scope.reader(&mut tx, &format!("SELECT * FROM {} WHERE {{chunk}}", scope.table()?)).await?;
            scope.read(&mut tx, &reader, Selection::Span(self.span), MAX_CHUNK_BYTES).await
        };
        // Where the rows cannot be read, the error has still lost all that it quoted.
        privacy::error_without(error, &rows.await.unwrap_or_default(), &self.key_names())
    }

    async fn read_locked(&self, tx: &mut Tx) -> Result<Option<Arc<Rows>>> {
        let Some(scope) = &self.scope else { return Ok(None) };
        let (_, locked) = scope.lock(tx, self.span).await?;
        self.read_in(tx, locked.as_deref()).await
    }

    pub async fn read(&self) -> Result<Option<Arc<Rows>>> {
        let (Some((db, _)), Some(_)) = (&self.task.source, &self.task.reader) else { return Ok(self.pushed.clone()) };
        let mut tx = db.begin(self.run.reading()).await?;
        let rows = self.read_in(&mut tx, None).await?;
        // A function that it called may have written, and no ledger entry would record that.
        tx.rollback().await;
        Ok(rows)
    }

    /// Checks that a key that a handler wants skipped is one of this piece's, lest `retry` do it a second time.
    fn check_skipped(&self, skipped: &[(Key, String)], read: Option<&Rows>) -> Result<()> {
        let names = self.key_names();
        let keys = read.filter(|_| !skipped.is_empty()).and_then(|rows| rows.keys(&names)).map(HashSet::<_>::from_iter);
        for (key, error) in skipped {
            let ids = self.span.bounds().filter(|_| self.run.job.shards.is_none()).and_then(|bounds| bounds.ids());
            let inside = match (&keys, ids.zip(key.integer())) {
                (Some(keys), _) => keys.contains(&Some(key.clone())) && self.span.bounds().is_some(),
                (None, Some(((first, last), id))) => read.is_none() && (first..=last).contains(&id),
                _ => false,
            };
            if !inside {
                let message = format!("cannot skip the key {key} ({error}): it is not among the chunk's keys");
                return Err(Kind::Failed.error(message).help("let `read` return the key, and give it back as it came"));
            }
        }
        Ok(())
    }

    /// The key of a row that came back with `_error`, and that error without the row's values.
    fn refusal(&self, mut row: Rows, error: &str, read: Option<&Rows>) -> Result<(Key, String)> {
        let names = self.key_names();
        returned::restore_types(&mut row, read, None, &names);
        let error = privacy::text_without(error, &row.columns, row.slices(), &names);
        let keyless = || {
            let message = format!("a row came back with no key, and the error: {error}");
            Kind::Failed.error(message).help("return its key beside `_error`")
        };
        let key = row.keys(&names).filter(|_| !names.is_empty()).and_then(|mut keys| keys.pop()?);
        Ok((key.ok_or_else(keyless)?, error))
    }

    /// Takes each skipped key's own values out of its error.
    fn conceal_skipped(&self, skipped: &mut [(Key, String)], read: &Rows) {
        let (names, mut rows) = (self.key_names(), HashMap::<_, Vec<_>>::new());
        let keys = (!skipped.is_empty()).then(|| read.keys(&names)).flatten().unwrap_or_default();
        keys.into_iter().zip(read.slices()).for_each(|(key, row)| rows.entry(key).or_default().push(row));
        for (key, error) in skipped {
            let own = rows.remove(&Some(key.clone())).unwrap_or_default();
            *error = privacy::text_without(error, &read.columns, own, &names);
        }
    }

    async fn call(&self, given: Option<&Rows>, context: &Context) -> Result<Prepared> {
        let (action, target, names) = (&self.task.action, self.task.target.as_ref(), self.key_names());
        let (handlers, config, timeout) = (self.handlers, &*self.node.config, self.run.job.timeout());
        let caller = Caller { action, handlers, config, timeout, writes: target.is_some() };
        let (mut answer, mut requests) = caller.call(context, given).await?;
        if let Some(given) = given.filter(|_| action.handler.is_none()) {
            returned::check_integers(given, &answer.rows)?;
        }
        returned::restore_types(&mut answer.rows, given, target.map(|target| target.table()), &names);
        for (row, error) in answer.refused {
            requests.skipped.push(self.refusal(row, &error, given)?);
        }
        let returned = without_oversized(answer.rows.into(), &names, &mut requests.skipped)?;
        let mut seen = HashSet::new();
        requests.skipped.retain(|(key, _)| seen.insert(key.clone()));
        self.check_skipped(&requests.skipped, given)?;
        if requests.again && *self.span != Span::Whole {
            return Err(Kind::Permanent.error("`call_again` is for jobs with no table"));
        }
        Ok(Prepared { read: None, returned, skipped: requests.skipped, again: requests.again })
    }

    async fn process(&self, read: Option<Arc<Rows>>, context: &Context) -> Result<Prepared> {
        let (names, mut skipped) = (self.key_names(), Vec::new());
        let given = read.clone().map(|rows| without_oversized(rows, &names, &mut skipped)).transpose()?;
        // Without room to skip it, there is no use in a call.
        if let Some((key, error)) = skipped.get(self.run.job.max_skipped as usize) {
            return Err(Kind::Permanent.error(format!("key {key}: {error}")));
        }
        if !self.task.action.calls_out() || given.as_ref().is_some_and(|rows| rows.values.is_empty()) {
            return Ok(Prepared { returned: given.unwrap_or_default(), read, skipped, again: false });
        }
        let mut called = match (self.call(given.as_deref(), context).await, &given) {
            (Err(error), Some(rows)) => return Err(privacy::error_without(error, rows, &names)),
            (called, _) => called?,
        };
        given.inspect(|rows| self.conceal_skipped(&mut called.skipped, rows));
        called.skipped.extend(skipped);
        Ok(Prepared { read, ..called })
    }

    /// Does what needs no open transaction: the read and the call.
    pub async fn prepare(&self) -> Result<Option<Prepared>> {
        if self.locks_rows() || !self.task.action.sql.is_empty() {
            return Ok(None);
        }
        self.process(self.read().await?, &self.context).await.map(Some)
    }

    /// Does the piece's effect in `tx`.
    pub async fn apply(&self, tx: &mut Tx, prepared: Option<&Prepared>) -> Result<Effect> {
        let mut prepared = match (prepared, &self.scope) {
            (Some(prepared), _) => prepared.clone(),
            (None, Some(scope)) if !self.locks_rows() => {
                return Ok(Effect { rows: self.run_sql(tx, scope).await? as i64, ..Effect::default() });
            }
            _ => self.process(self.read_locked(tx).await?, &self.context).await?,
        };
        if let Some(target) = &self.task.target {
            if !target.watched.is_empty() && !self.locks_rows() {
                prepared = self.refresh(tx, prepared, &target.on, &target.watched).await?;
            }
            let scope = self.scope.as_ref().filter(|_| self.run.job.writes_to_its_source());
            let (read, returned) = (prepared.read.as_deref(), &*prepared.returned);
            let batch = Batch { run: self.run, span: self.span, scope, read, returned };
            target.write(tx, batch, &mut prepared.skipped).await?;
        }
        Ok(self.effect(prepared))
    }

    pub fn effect(&self, Prepared { read, returned, skipped, again }: Prepared) -> Effect {
        let rows = read.unwrap_or_else(|| returned.clone());
        let keys = (!skipped.is_empty()).then(|| rows.keys(&self.key_names())).flatten().unwrap_or_default();
        let left: HashSet<_> = skipped.iter().map(|(key, _)| key).collect();
        let rows = rows.values.len() - keys.iter().flatten().filter(|key| left.contains(key)).count();
        Effect { rows: rows as i64, skipped, again, written: Some(returned) }
    }

    async fn run_sql(&self, tx: &mut Tx, scope: &Scope) -> Result<u64> {
        let (mut matched, mut in_piece, mut locked) = (0, None, None);
        if self.task.sql.len() > 1 {
            let (count, keys) = scope.lock(tx, self.span).await?;
            if keys.is_none() && self.run.job.filter.is_some() {
                let message =
                    "no key tells these rows apart, so a statement could hide them from the next one's `where`";
                return Err(Kind::Permanent.error(message).help("add a primary key, or write one statement"));
            }
            (in_piece, locked) = (Some(count), keys);
        }
        for (at, sql) in self.task.action.sql.iter().enumerate() {
            let typed;
            let template = match self.task.sql.get(at) {
                Some(template) => template,
                None => {
                    typed = scope.template(tx, sql).await?;
                    &typed
                }
            };
            if !template.is_about_rows() {
                tx.close_afterwards();
            }
            let statement = scope.render(tx, template, self.selection(locked.as_deref()))?;
            matched += tx.run(statement).await?;
        }
        Ok(in_piece.unwrap_or(matched))
    }

    /// `if_unchanged`: locks the rows, and does again those that differ from what was read.
    async fn refresh(&self, tx: &mut Tx, first: Prepared, on: &[String], watched: &[String]) -> Result<Prepared> {
        let (Some(old), Some(now)) = (&first.read, self.read_locked(tx).await?) else { return Ok(first) };
        let unread = || Error::usage("`if_unchanged` needs its columns, and those of `on`, in `read`", "select them");
        let state = |rows: &Rows| -> Result<HashMap<Option<Key>, Vec<Value>>> {
            let (Some(keys), Some(watched)) = (rows.keys(on), rows.positions(watched)) else {
                return if rows.values.is_empty() { Ok(HashMap::new()) } else { Err(unread()) };
            };
            Ok(keys
                .into_iter()
                .zip(&rows.values)
                .map(|(key, row)| (key, watched.iter().map(|at| row[*at].clone()).collect()))
                .collect())
        };
        let (before, after) = (state(old)?, state(&now)?);
        if before == after {
            return Ok(first);
        }
        let unchanged = |key: &Option<Key>| before.get(key).is_some_and(|values| after.get(key) == Some(values));
        let changed = now.filtered(on, |key| !unchanged(key));
        let mut context = self.context.clone();
        context.idempotency_key += &format!("/{}", hex::encode(&Sha256::digest(changed.to_lines()?)[..8]));
        let second = self.process(Some(changed.into()), &context).await?;
        let mut returned = first.returned.filtered(on, unchanged);
        returned.append(&second.returned)?;
        let mut skipped = first.skipped;
        skipped.extend(
            second
                .skipped
                .into_iter()
                .filter(|(key, _)| !skipped.iter().any(|(known, _)| known == key))
                .collect::<Vec<_>>(),
        );
        Ok(Prepared { read: Some(now), returned: returned.into(), skipped, again: false })
    }
}
