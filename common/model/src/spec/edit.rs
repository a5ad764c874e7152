//! One spec made from another: with other parameters, other limits, or for one of its steps.

use super::{Read, Reading, Spec, Sql, Work};
use crate::job::{Feed, Job};
use crate::param::{self, Param, Params};
use stride_base::{Error, Result};

impl Spec {
    fn edited(&self, edit: impl FnOnce(&mut Job)) -> Result<Self> {
        if let Some(fault) = self.fault() {
            return Err(fault.clone());
        }
        let mut job = Job::clone(&self.job);
        edit(&mut job);
        Ok(Self::compile(job)?)
    }

    /// Reads `--param` flags over the file's parameters.
    pub fn with_params(&self, given: &[(String, String)]) -> Result<Self> {
        let mut params = self.params.clone();
        for (name, text) in given {
            param::check_name(name)?;
            params.insert(name.clone(), Param::parse(name, text, params.get(name))?);
        }
        self.with_values(&params)
    }

    pub(crate) fn with_values(&self, params: &Params) -> Result<Self> {
        self.edited(|job| job.params.extend(params.clone()))
    }

    /// Lets NULL stand for each of these parameters, so that the rest can be checked. The result cannot be stored.
    pub fn with_nulls(&self, names: &[String]) -> Self {
        let mut spec = self.clone();
        spec.params.extend(names.iter().map(|name| (name.clone(), Param::Null)));
        spec
    }

    /// This run's spec under the limits of `current`. Its chunks keep their size.
    pub(crate) fn with_limits_of(&self, current: &Self) -> Result<Self> {
        let limits = current.limits.clone();
        self.edited(|job| {
            job.max_chunks = limits.max_chunks;
            job.max_rows_per_second = limits.max_rows_per_second;
            job.target_duration = limits.target_duration;
            job.window = limits.window;
            job.max_replica_lag = limits.max_replica_lag;
            job.pause_when = limits.pause_when;
            job.chunk_size = Some(self.chunk_size);
        })
    }

    /// `current`, over this run's own rows and parameters: what `retry` runs.
    pub(crate) fn with_action_of(&self, current: &Self) -> Result<Self> {
        let own = Job::clone(&self.job);
        let spec = current.edited(|job| {
            job.source = own.source;
            job.table = own.table;
            job.key = own.key;
            job.filter = own.filter;
            job.timezone = own.timezone;
            job.split = own.split;
            job.range_size = Some(self.range_size);
            job.chunk_size = Some(self.chunk_size);
            job.shares_key_with = own.shares_key_with;
            job.shards = own.shards;
            job.shard_parameters = own.shard_parameters;
            job.feed = own.feed;
            job.params.extend(own.params);
        })?;
        if spec.ledger_source != self.ledger_source {
            return Err(Error::usage(
                "the job now keeps its ledger in another database, which does not know what the run committed",
                "restore the job's `write.source` and `ledger`, or start again with `stride run --new`",
            ));
        }
        Ok(spec)
    }

    /// Whether the two fire at the same times. If so, an edit leaves the next firing alone.
    pub fn has_schedule_of(&self, other: &Self) -> bool {
        let (a, b) = (&self.job, &other.job);
        (&a.cron, a.every, a.repeat, &a.at) == (&b.cron, b.every, b.repeat, &b.at)
            && (&a.start_at, &a.end_at, &a.calendar) == (&b.start_at, &b.end_at, &b.calendar)
            && (self.zone(), self.firings.are_enabled) == (other.zone(), other.firings.are_enabled)
    }

    /// The same, with a consumer to read its rows.
    pub fn pulled(&self) -> Self {
        let mut spec = self.clone();
        let read = match &mut spec.work {
            Work::Copy(copy) => Some(&mut copy.read),
            Work::Call(call) => call.read.as_mut(),
            _ => None,
        };
        if let Some(Read { reading, .. }) = read.filter(|_| self.job.feed == Feed::Push) {
            *reading = Reading::Pulled;
        }
        spec
    }

    /// A step as a job with no table. One that an edit has removed does nothing.
    pub(crate) fn of_step(&self, step: &Option<Work>) -> Self {
        let work = step.clone().unwrap_or(Work::Sql(Sql::default()));
        Self { rows: None, before: None, work, after: None, ..self.clone() }
    }
}
