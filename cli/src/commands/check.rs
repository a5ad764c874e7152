//! `check`.

use crate::output::line;
use crate::{inspect, rights};
use std::collections::BTreeSet;
use stride_common::db::Session;
use stride_common::job::{Job, Param};
use stride_common::node::Node;
use stride_common::queue::Kafka;
use stride_common::run::{Origin, Run};
use stride_common::template::Template;
use stride_common::{Error, Kind, Result, time};
use stride_producer::apply::check_params;
use stride_producer::duties::hold;

#[derive(Default)]
struct Findings {
    status: u8,
    problems: usize,
}

impl Findings {
    fn note(&mut self, what: &str, result: Result<&str>) -> bool {
        match &result {
            Ok(said) => line(format!("ok: {what}: {said}")),
            Err(error) => {
                let named = error.message.replace('"', "").contains(what);
                line(if named { error.report() } else { error.clone().context(what).report() });
                self.status = self.status.max(if error.kind == Kind::Unreachable { 1 } else { 2 });
                self.problems += 1;
            }
        }
        result.is_ok()
    }

    async fn services(&mut self, node: &Node) -> Result<()> {
        self.note("store", store(node).await);
        if let Some(redis) = &node.redis {
            self.note("Redis", redis.ping().await.map(|()| "reached"));
        }
        if let Some(kafka) = Kafka::new(&node.config)? {
            self.note("Kafka", kafka.partitions(&node.config.consumer.pool).await.map(|_| "reached"));
        }
        Ok(())
    }

    async fn job(&mut self, node: &Node, name: &str, job: &Job) {
        let (what, before) = (format!("job {name}"), self.problems);
        let (mut job, mut guessed) = (job.clone(), false);
        match check_params(&node.config, name, &job) {
            Err(error) if !job.is_scheduled() && error.help.as_ref().is_some_and(|help| help.contains("--param")) => {
                line(format!("note: {error}"));
                fill_params(node, &mut job);
                guessed = true;
            }
            Err(error) => {
                self.note(&what, Err(error));
                return;
            }
            Ok(()) => {}
        }
        let run = Run::draft(name, job.clone(), Origin::Manual, time::now());
        match inspect::job(node, &run).await {
            Err(error) if error.kind == Kind::Missing && job.before.is_some() => {
                return line(format!("note: {what}: `before` must make what is missing: {}", error.message));
            }
            Err(error) if guessed && matches!(error.kind, Kind::Failed | Kind::Data) => {
                return line(format!("note: {what}: with NULL for what --param gives, its SQL fails: {error}"));
            }
            found => {
                found.unwrap_or_else(|error| vec![error]).into_iter().for_each(|error| _ = self.note(&what, Err(error)))
            }
        }
        if let Some(condition) = &job.pause_when {
            self.note(&format!("{what}: pause_when"), hold::ask(node, &run, condition).await.map(|_| "answers"));
        }
        if job.max_replica_lag.is_some() {
            self.note(&format!("{what}: max_replica_lag"), hold::replica_lag(node, &run).await.map(|_| "answers"));
        }
        if self.problems == before {
            self.note(&what, Ok("ready"));
        }
    }
}

async fn store(node: &Node) -> Result<&'static str> {
    let db = node.store.db();
    match node.store.exists().await {
        Ok(true) => node.check_clock().await.map(|()| "ready"),
        Ok(false) if db.address().file().is_some() || rights::may_create(db).await? => {
            Ok("its tables are made on first use")
        }
        Err(error) if error.kind != Kind::Denied => Err(error),
        _ => Err(Error::usage("the account may not make or read its tables", "give it a database of its own")),
    }
}

/// Lets NULL stand in for each parameter that is left to `--param`, so that the rest can be checked.
fn fill_params(node: &Node, job: &mut Job) {
    let Some(engine) = node.config.engine_of(job) else { return };
    let mut texts: Vec<_> = job.actions().flat_map(|action| action.sql.to_vec()).collect();
    texts.extend(job.read.iter().chain(&job.filter).cloned());
    for template in texts.iter().filter_map(|sql| Template::parse(sql, engine).ok()) {
        for name in template.params().filter(|name| !name.contains('.')) {
            job.params.entry(name.into()).or_insert(Param::Null);
        }
    }
}

pub async fn check(node: &Node) -> Result<u8> {
    let (config, mut findings) = (&node.config, Findings::default());
    findings.services(node).await?;
    let ledgers: BTreeSet<_> = config.jobs.values().filter_map(Job::ledger_source).collect();
    let mut lost = BTreeSet::new();
    for name in config.sources.keys() {
        let reached = async { node.sources.named(name)?.begin(Session::OWN_READ).await?.script("SELECT 1").await };
        if !findings.note(&format!("source {name}"), reached.await.map(|_| "reached")) {
            lost.insert(name.as_str());
        } else if ledgers.contains(name.as_str()) {
            findings.note(&format!("ledger in {name}"), rights::ledger(node, name).await);
        }
    }
    for (name, job) in &config.jobs {
        if !job.source.as_deref().into_iter().chain(job.write_source()).any(|source| lost.contains(source)) {
            findings.job(node, name, job).await;
        }
    }
    line(match findings.problems {
        0 => "no problems".into(),
        1 => "1 problem".into(),
        problems => format!("{problems} problems"),
    });
    Ok(findings.status)
}
