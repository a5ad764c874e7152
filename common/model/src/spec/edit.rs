//! One spec made from another: with other parameters, other limits, or for one of its steps.

use super::{Keys, Read, Reading, Spec, Sql, Work};
use crate::job::{Feed, Job};
use crate::param::{self, Param, Params};
use stride_base::error::suggest;
use stride_base::{Engine, Error, Result};

impl Spec {
    pub(super) fn edited(&self, edit: impl FnOnce(&mut Job)) -> Result<Self> {
        if let Some(fault) = self.fault() {
            return Err(fault.clone());
        }
        let mut job = Job::clone(&self.job);
        edit(&mut job);
        Ok(Self::compile(job)?)
    }

    /// The parameters that it declares or that its SQL names, as far as a run can use them.
    pub fn known_params(&self) -> Vec<String> {
        let missing = Engine::ALL.into_iter().flat_map(|engine| self.missing_params(engine).unwrap_or_default());
        let names = self.params.keys().cloned().chain(missing.map(|(_, name)| name));
        let names = names.chain(self.members().flat_map(|(_, spec)| spec.known_params()));
        let usable: std::collections::BTreeSet<_> = names.filter(|name| self.can_use(name)).collect();
        usable.into_iter().collect()
    }

    /// Reads `--param` flags. Returns those that differ from the job's own.
    pub fn read_params(&self, flags: &[(String, String)]) -> Result<Params> {
        let mut given = self.read_all_params(flags)?;
        given.retain(|name, param| !self.has_anyway(name, param));
        Ok(given)
    }

    /// Whether it, or else each job of its flow that knows the parameter, has this value without being given it.
    fn has_anyway(&self, name: &String, param: &Param) -> bool {
        let knowing: Vec<_> =
            self.members().filter(|(_, spec)| spec.params.contains_key(name) || spec.job.names(name)).collect();
        match self.params.get(name) {
            Some(own) => own == param,
            None => {
                !self.job.names(name)
                    && !knowing.is_empty()
                    && knowing.iter().all(|(_, spec)| spec.params.get(name) == Some(param))
            }
        }
    }

    /// The same, with those that give the job's own value.
    pub fn read_all_params(&self, flags: &[(String, String)]) -> Result<Params> {
        let mut given = Params::new();
        for (name, text) in flags {
            param::check_name(name)?;
            if !self.can_use(name) {
                let help = suggest(name, self.known_params().iter().map(String::as_str));
                return Err(Error::usage(format!("nothing in the job uses a parameter {name:?}"), help));
            }
            let declared = self.params.get(name).or_else(|| self.members().find_map(|(_, spec)| spec.params.get(name)));
            given.insert(name.clone(), Param::parse(name, text, declared)?);
        }
        Ok(given)
    }

    pub fn with_values(&self, params: &Params) -> Result<Self> {
        self.edited(|job| job.params.extend(params.clone()))
    }

    /// For `--only`: it starts no other job.
    pub fn alone(&self) -> Result<Self> {
        if self.has_no_action() {
            return Err(Error::usage("the job has no action, and only leads to others", "leave out --only"));
        }
        self.edited(|job| job.flow = None)
    }

    /// The same job in the flow that a run of it began in, which no edit changes.
    pub fn in_flow_of(&self, run: &Self) -> Result<Self> {
        if (&self.job.flow, &self.job.under) == (&run.job.flow, &run.job.under) {
            return Ok(self.clone());
        }
        self.edited(|job| (job.flow, job.under) = (run.job.flow.clone(), run.job.under.clone()))
    }

    /// Lets NULL stand for each of these parameters, so that the rest can be checked. The result cannot be stored.
    pub fn with_nulls(&self, names: &[String]) -> Self {
        let mut spec = self.clone();
        spec.params.extend(names.iter().map(|name| (name.clone(), Param::Null)));
        spec
    }

    /// This run's spec under the limits of `current`. Its chunks keep their size.
    pub fn with_limits_of(&self, current: &Self) -> Result<Self> {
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
        if self.work.is_reversal() {
            return self.with_limits_of(current);
        }
        let own = Job::clone(&self.job);
        let spec = current.edited(|job| {
            job.source = own.source;
            job.sources = own.sources;
            job.table = own.table;
            job.tables = own.tables;
            job.key = own.key;
            job.filter = own.filter;
            (job.timezone, job.flow, job.under) = (own.timezone, own.flow, own.under);
            job.split = own.split;
            job.range_size = Some(self.range_size);
            job.chunk_size = Some(self.chunk_size);
            job.shares_key_with = own.shares_key_with;
            job.shards = own.shards;
            job.shard_parameters = own.shard_parameters;
            job.feed = own.feed;
            job.undo = own.undo;
            job.purge = own.purge;
            job.archive = own.archive;
            job.params.extend(own.params);
        })?;
        self.check_ledger_of(&spec).map(|()| spec)
    }

    fn check_ledger_of(&self, other: &Self) -> Result<()> {
        if other.fleet.is_some() != self.fleet.is_some() {
            let help = "put that back, or start again with `stride run --new`";
            return Err(Error::usage("a run that has begun cannot gain or lose {table}", help));
        }
        if other.ledger_sources() == self.ledger_sources() {
            return Ok(());
        }
        Err(Error::usage(
            "the job now keeps its ledger in another database, which does not know what the run committed",
            "restore the job's `write.source` and `ledger`, or start again with `stride run --new`",
        ))
    }

    /// Refuses what `--amend` cannot change in a run whose ranges are cut.
    pub(crate) fn check_amendment(&self, current: &Self) -> Result<()> {
        let help = "put that back; or cancel the run, and start again with `stride run --new`";
        let mut fixed = self.differences(current, Keys::Table);
        // A row could move from a shard that has done it to one that has not.
        if [self, current].iter().any(|spec| spec.job.names("shard.item") || spec.job.names("shard.parameter")) {
            let is_changed = |engine| self.shard_conditions(engine).ok() != current.shard_conditions(engine).ok();
            if Engine::ALL.into_iter().any(is_changed) {
                fixed.extend(self.differences(current, Keys::Work));
            }
        }
        if let Some(difference) = fixed.first() {
            return Err(Error::usage(format!("--amend cannot change how the run's rows are cut:\n{difference}"), help));
        }
        if self.timing.has_windows != current.timing.has_windows {
            return Err(Error::usage("--amend cannot add or remove :run.since", help));
        }
        self.check_ledger_of(current)
    }

    /// Whether listed keys and parts mean the same in both.
    pub(crate) fn has_rows_of(&self, other: &Self) -> bool {
        let (a, b) = (&self.job, &other.job);
        (&a.table, &a.tables, &a.key) == (&b.table, &b.tables, &b.key)
    }

    /// Whether its `every` counts from the same moment.
    pub fn has_anchor_of(&self, other: &Self) -> bool {
        self.job.every == other.job.every && self.firings.are_enabled == other.firings.are_enabled
    }

    pub fn has_at_of(&self, other: &Self) -> bool {
        self.job.at == other.job.at
    }

    /// Whether the two fire at the same times. If so, an edit leaves the next firing alone.
    pub fn has_schedule_of(&self, other: &Self) -> bool {
        let (a, b) = (&self.job, &other.job);
        (&a.cron, a.every, a.repeat, &a.at) == (&b.cron, b.every, b.repeat, &b.at)
            && (&a.start_at, &a.end_at) == (&b.start_at, &b.end_at)
            && (&a.calendar, a.workday, a.roll) == (&b.calendar, b.workday, b.roll)
            && (self.zone(), self.firings.are_enabled) == (other.zone(), other.firings.are_enabled)
    }

    /// For a trial: it reads its own rows, records nothing, and leaves `verify` to whoever shows the result.
    pub fn for_trial(&self) -> Self {
        let mut spec = Self { is_trial: true, ..self.clone() };
        spec.rows.iter_mut().for_each(|rows| (rows.undo, rows.verify) = (false, None));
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
        Self { fleet: None, rows: None, before: None, work, after: None, ..self.clone() }
    }
}
