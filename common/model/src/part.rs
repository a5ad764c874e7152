//! A part of a run: one table in one source, with its own plan and gate.

use crate::facts::Facts;
use crate::fleet::Site;
use crate::layout::Layout;
use crate::param::{Param, Params};
use crate::range::{AFTER, BEFORE};
use crate::run::{Gate, Run};
use crate::spec::Spec;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use stride_base::keys::{Bounds, Key};
use stride_base::time::Millis;
use stride_db::{Isolation, Session, Settings};
use uuid::Uuid;

/// Stands for none, within what the servers accept.
const NO_TIMEOUT: Duration = Duration::from_secs(20 * 86_400);

/// How a table is being cut, and how far. A new leader continues from here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub layout: Layout,
    /// The least and the greatest key, read once.
    pub keys: Option<Bounds>,
    pub by_ids: bool,
    pub nulls: bool,
    /// The last key that is in a range.
    pub cursor: Option<Key>,
    /// Why this split was chosen.
    pub reason: String,
    pub estimated_rows: Option<u64>,
    /// A plan of format 1 gets them when its run is next opened.
    #[serde(default)]
    pub facts: Option<Facts>,
    #[serde(default)]
    pub amendment: Amendment,
    /// Whether the run's listed keys have been cut.
    #[serde(default)]
    pub has_lists: bool,
    /// Its undo record, from its first range on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Site>,
}

/// What `--amend` adds to a plan. Its ranges stay as they were cut.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    /// Whether the table's ends are to be read again.
    pub is_due: bool,
    /// The ends of all that the plan covers, where that is more than its `keys`.
    pub ends: Option<Bounds>,
    /// What is to be cut after its `keys`.
    pub further: Vec<Bounds>,
    /// The most rows in a piece, where chunks were cut larger than the job now wants.
    pub piece_rows: Option<u64>,
}

impl Plan {
    /// `is_cut` says that all its keys are in ranges.
    pub fn amend(&mut self, is_cut: bool, piece_rows: Option<u64>) {
        if is_cut {
            (self.cursor, self.nulls) = (self.keys.as_ref().map(|keys| keys.end.clone()), false);
        }
        (self.amendment.is_due, self.amendment.piece_rows) = (true, piece_rows.or(self.amendment.piece_rows));
    }
}

/// What a run gives its SQL, and so what decides its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occasion {
    run: i64,
    scheduled_at: Millis,
    since: Millis,
    params: Params,
}

/// All that SQL and effects know of a run. A step, or a job with no table, is a part with no plan.
#[derive(Clone, Debug)]
pub struct Part {
    pub run: Arc<Run>,
    /// From 0. A step has the number of its range.
    pub number: i64,
    /// The run's spec, narrowed to this part.
    pub spec: Arc<Spec>,
    /// Given for a part of a fleet.
    pub site: Option<Arc<Site>>,
    pub plan: Option<Plan>,
}

impl Part {
    /// The part of this number, before its plan is known.
    pub fn of(run: Arc<Run>, number: i64) -> Self {
        let spec = match number {
            _ if run.spec.fault().is_some() => run.spec.clone(),
            BEFORE => run.spec.of_step(&run.spec.before).into(),
            AFTER => run.spec.of_step(&run.spec.after).into(),
            _ => run.spec.clone(),
        };
        Self { run, number, spec, site: None, plan: None }
    }

    pub fn at(run: Arc<Run>, number: i64, site: Site) -> stride_base::Result<Self> {
        Ok(Self { spec: run.spec.at(&site)?.into(), run, number, site: Some(site.into()), plan: None })
    }

    /// For SQL that is about one source of a fleet, and none of its tables.
    pub fn on_source(run: Arc<Run>, source: &str) -> Self {
        Self { spec: run.spec.on_source(source).into(), ..Self::of(run, 0) }
    }

    /// As the job gave it.
    pub fn table_name(&self) -> Option<String> {
        let own = self.spec.rows.as_ref().filter(|_| self.spec.fleet.is_none()).map(|rows| rows.table.clone());
        self.site.as_ref().map(|site| site.name()).or(own)
    }

    pub fn first(run: &Run) -> Self {
        Self::of(run.clone().into(), 0)
    }

    pub fn is_step(&self) -> bool {
        self.number < 0
    }

    pub fn gate(&self) -> Gate {
        self.run.gate(self.spec.ledger_source.as_deref())
    }

    pub fn layout(&self) -> Option<&Layout> {
        self.plan.as_ref().map(|plan| &plan.layout)
    }

    pub fn facts(&self) -> Option<&Facts> {
        self.plan.as_ref()?.facts.as_ref()
    }

    /// The same in every run of this job over this table. A ledger files the job's calls under it.
    pub fn lineage(&self, namespace: &str) -> Uuid {
        let table = self.layout().map(|layout| &layout.table);
        let name = serde_json::json!([namespace, self.run.name, self.spec.source, table]);
        Uuid::new_v5(&Uuid::nil(), name.to_string().as_bytes())
    }

    pub fn key_names(&self) -> Vec<String> {
        self.layout().map(Layout::key_names).unwrap_or_default()
    }

    /// The settings for reading its table.
    pub fn reading(&self) -> Session {
        Session {
            brief: false,
            settings: Settings::Exact,
            timeout: self.spec.tolerance.timeout.unwrap_or(NO_TIMEOUT).min(NO_TIMEOUT),
            lock_timeout: self.spec.tolerance.lock_timeout.min(NO_TIMEOUT),
            idle_timeout: Duration::from_secs(30),
            ..Session::OWN_READ
        }
    }

    /// The settings for a piece's effect. `calls_out` says that a handler works while the transaction is open.
    pub fn writing(&self, calls_out: bool) -> Session {
        let reading = self.reading();
        let idle_timeout = Duration::from_secs(10) + if calls_out { reading.timeout } else { Duration::ZERO };
        Session { writes: true, isolation: Isolation::Rows, idle_timeout: idle_timeout.min(NO_TIMEOUT), ..reading }
    }

    pub fn occasion(&self) -> Occasion {
        let Run { id, scheduled_at, since, .. } = *self.run;
        Occasion { run: id.0, scheduled_at, since, params: self.spec.params.clone() }
    }

    /// Whether this run is for the same parameters, window and date as that one.
    pub fn has_work_of(&self, other: &Occasion) -> bool {
        let (timing, date) = (self.spec.timing, |at| self.spec.zone().clock(at).date());
        other.params == self.spec.params
            && (!timing.has_windows || other.since == self.run.since)
            && (!timing.names_date || date(other.scheduled_at) == date(self.run.scheduled_at))
    }

    /// The job's parameters together with the built-in ones.
    pub fn params(&self, shard: Option<u32>) -> Params {
        self.params_on(&self.occasion(), shard)
    }

    pub fn params_on(&self, occasion: &Occasion, shard: Option<u32>) -> Params {
        let moment = if self.run.spec.timing.has_windows { Param::Edge } else { Param::Moment };
        let built_in = [
            ("run.id", Param::Integer(occasion.run)),
            ("run.scheduled_at", moment(occasion.scheduled_at)),
            ("run.since", moment(occasion.since)),
            ("run.date", Param::Date(self.spec.zone().clock(occasion.scheduled_at).date())),
            ("shard.item", Param::Integer(shard.unwrap_or(0).into())),
            ("shard.parameter", self.spec.shard_parameter(shard).map_or(Param::Null, Param::Text)),
            ("part.source", self.spec.source.clone().map_or(Param::Null, Param::Text)),
            ("part.table", self.table_name().map_or(Param::Null, Param::Text)),
        ];
        let mut params = self.spec.params.clone();
        params.extend(occasion.params.clone());
        params.extend(built_in.map(|(name, param)| (name.to_owned(), param)));
        params
    }
}
