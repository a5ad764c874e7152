//! A node in the test's own process, whose duties run only when they are called, and a consumer that is played by hand.

use crate::harness::{Engine, Site, block_on};
use std::sync::Arc;
use stride_base::Result;
use stride_config::Config;
use stride_db::Session;
use stride_ledger::{Advance, Entry, Place};
use stride_model::member::{Carrier, Member};
use stride_model::range::{Ending, Ticket};
use stride_model::run::{Cause, Origin, Run, RunId, Skipped};
use stride_process::Node;
use stride_producer::control::{Control, Request, Started};
use stride_producer::duties::{Lead, Outcome, Step, advance, dispatch, fleet, open, plan, settle};
use stride_store::{Ack, Actor, Backfilled, Granted, Reply, Report};

pub struct Rig {
    pub node: Arc<Node>,
    pub lead: Lead,
    pub consumer: Member,
    pub site: Site,
}

/// The job `j`, over 6 rows in 3 ranges of 2 chunks.
pub const JOB: &str =
    "[jobs.j]\ntable = 't'\nrange_size = 2\nchunk_size = 1\nsql = 'UPDATE t SET n = n + 1 WHERE {chunk}'\n";

/// The same test on every engine, side by side.
pub fn on_each_engine(jobs: &str, test: impl Fn(&Rig) + Sync) {
    std::thread::scope(|scope| {
        for engine in Engine::all() {
            let thread = std::thread::Builder::new().name(format!("{engine:?}"));
            let test = &test;
            thread.spawn_scoped(scope, move || test(&Rig::new(engine, jobs))).unwrap();
        }
    });
}

fn control(node: &Node) -> Control<'_> {
    Control { node, actor: Actor::named("tester"), has_consent: false, has_file: false }
}

impl Rig {
    fn new(engine: Engine, jobs: &str) -> Self {
        let site = Site::shared_store(engine);
        site.db.counters("t", 6);
        site.jobs(jobs);
        let node = block_on(async {
            let node = Node::open(Config::load(&site.path().join("stride.toml"))?).await?;
            control(&node).apply(false, false).await?;
            Ok(node)
        });
        let consumer = Member {
            node: "worker".into(),
            pool: "default".into(),
            threads: 100,
            carrier: Carrier::Store,
            is_listening: true,
            sources: ["main".into()].into(),
            ..Member::default()
        };
        Self { lead: Lead::standing_in(node.clone(), node.transport().unwrap(), None), node, consumer, site }
    }

    pub fn control(&self) -> Control<'_> {
        control(&self.node)
    }

    /// Runs SQL on the store, in which `@` begins a table's name.
    pub fn sql(&self, sql: &str) -> Vec<Vec<String>> {
        self.site.db.run(&sql.replace('@', &format!("stride_{}_", self.site.namespace)))
    }

    pub fn start(&self, job: &str) -> RunId {
        let (Started::New(run) | Started::Continued(run)) = block_on(self.control().start(job, &Request::default()))
        else {
            panic!("no run was started");
        };
        run.id
    }

    /// The run that each time has, and whether it is new.
    pub fn backfill(&self, job: &str, times: &[i64]) -> Vec<(RunId, bool)> {
        let draft = |at: &i64| Run::draft(job, self.node.config.jobs[job].clone(), Origin::Backfill, *at);
        let drafts: Vec<_> = times.iter().map(draft).collect();
        let run = |result| match result {
            Backfilled::Queued(id) => (id, true),
            Backfilled::Had(id) => (id, false),
            other => panic!("{other:?}"),
        };
        block_on(self.node.store.backfill(job, &self.control().actor, &drafts, false)).into_iter().map(run).collect()
    }

    pub fn run(&self, id: RunId) -> Run {
        block_on(self.node.store.run(id))
    }

    /// Takes one step with all the runs that need it, in one pass, and asserts that there are some.
    #[track_caller]
    pub fn take(&self, step: Step) -> Outcome {
        let mut due = block_on(self.node.store.progress(None));
        due.retain(|progress| Step::of(progress) == Some(step));
        assert!(!due.is_empty(), "no run needs {step:?}");
        let (node, runs) = (&*self.node, due.iter().map(|progress| Run::clone(&progress.run)).collect::<Vec<_>>());
        match step {
            Step::Open => block_on(open::pass(node, &runs)),
            Step::Plan => block_on(plan::pass(node, &runs)),
            Step::PlanFleet => block_on(fleet::pass(&self.node, &runs[0])),
            Step::Advance => block_on(advance::pass(node, &due)),
            Step::Settle => block_on(settle::pass(node, &runs)),
        }
    }

    /// Takes steps until every run is at rest or waits for its ranges.
    pub fn take_all(&self) {
        while let Some(step) = block_on(self.node.store.progress(None)).iter().find_map(Step::of) {
            assert!(self.take(step).blocked.is_empty());
        }
    }

    pub fn report(&self, report: Report<'_>) -> Reply {
        block_on(self.node.store.report(&report))
    }

    pub fn no_news(&self) -> Report<'_> {
        Report { member: &self.consumer, acks: &[], claims: &[], beat: true, renew: &[], watch: &[] }
    }

    pub fn dispatch(&self) -> usize {
        self.report(self.no_news());
        block_on(async {
            let mut sending = tokio::task::JoinSet::new();
            let sent = dispatch::pass(&self.lead, &mut sending).await?;
            sending.join_all().await;
            Ok(sent)
        })
    }

    /// Has all that is ready sent, and claims it.
    pub fn claim(&self) -> Vec<Granted> {
        self.dispatch();
        let claims: Vec<_> =
            block_on(self.node.store.deliveries("worker")).into_iter().map(|(claim, _)| claim).collect();
        self.report(Report { claims: &claims, ..self.no_news() }).granted
    }

    pub fn acknowledge(&self, ticket: Ticket, ending: Ending) {
        self.report(Report { acks: &[Ack::of(ticket, ending)], ..self.no_news() });
    }

    /// Records a chunk as done with one row, or with these keys skipped.
    pub async fn commit(&self, granted: &Granted, chunk: i64, skipped: &[&str]) -> Result<()> {
        let (run, range) = (&granted.run, granted.range.ticket.range);
        let place = Place { gate: run.gate(Some("main")), range, chunk };
        let skip = |key: &&str| Skipped {
            key: stride_base::keys::Key(vec![key.to_string()]),
            span: None,
            cause: Cause::Poison,
            error: "bad".into(),
            range,
            round: run.round,
        };
        let advance = Advance {
            is_at_end: true,
            more_rows: skipped.is_empty().into(),
            skipped: skipped.iter().map(skip).collect(),
            ..Advance::default()
        };
        let mut tx = self.node.sources.named("main")?.begin(Session::OWN).await?;
        place.take(&mut tx, 0, false).await?;
        place.record(&mut tx, &Entry::default(), &advance, run.spec.tolerance.max_skipped).await?;
        tx.commit().await
    }

    pub fn finish(&self, granted: &Granted) {
        (0..granted.range.chunks).for_each(|chunk| block_on(self.commit(granted, chunk, &[])));
        self.acknowledge(granted.range.ticket, Ending::Done);
    }

    /// Does all that there is to do.
    pub fn finish_all(&self) {
        loop {
            self.take_all();
            let granted = self.claim();
            if granted.is_empty() {
                return;
            }
            granted.iter().for_each(|granted| self.finish(granted));
        }
    }

    pub fn events(&self, id: RunId) -> Vec<String> {
        block_on(self.node.store.events(id, stride_store::Page::first(u32::MAX)))
            .into_iter()
            .filter(|event| event.range.is_none())
            .map(|event| event.event)
            .collect()
    }
}
