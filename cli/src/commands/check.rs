//! `check`.

use crate::inspect;
use crate::output::line;
use std::collections::BTreeSet;
use stride_common::job::Job;
use stride_common::node::Node;
use stride_common::queue::Kafka;
use stride_common::run::{Origin, Run};
use stride_common::sql::Session;
use stride_common::{Kind, Result, time};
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
                line(error.clone().context(what).report());
                self.status = self.status.max(if error.kind == Kind::Unreachable { 1 } else { 2 });
                self.problems += 1;
            }
        }
        result.is_ok()
    }

    async fn services(&mut self, node: &Node) -> Result<()> {
        let store = match node.store.exists().await {
            Ok(true) => node.check_clock().await.map(|()| "ready"),
            absent => absent.map(|_| "its tables are made on first use"),
        };
        self.note("store", store);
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
        let run = Run::draft(name, job.clone(), Origin::Manual, time::now());
        match check_params(&node.config, name, job) {
            Err(error) if job.is_scheduled() => {
                self.note(&what, Err(error));
                return;
            }
            Err(error) => return line(format!("note: {what}: its SQL is not checked, as {error}")),
            Ok(()) => {}
        }
        match inspect::job(node, &run).await {
            Err(error) if error.kind == Kind::Missing && job.before.is_some() => {
                return line(format!("note: {what}: `before` must make what is missing: {}", error.message));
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

pub async fn check(node: &Node) -> Result<u8> {
    let (config, mut findings) = (&node.config, Findings::default());
    findings.services(node).await?;
    let ledgers: BTreeSet<_> = config.jobs.values().filter_map(Job::ledger_source).collect();
    let mut lost = BTreeSet::new();
    for name in config.sources.keys() {
        let reached = async { node.source(name)?.begin(Session::OWN_READ).await?.commit().await };
        if !findings.note(&format!("source {name}"), reached.await.map(|()| "reached")) {
            lost.insert(name.as_str());
        } else if ledgers.contains(name.as_str()) {
            findings.note(&format!("ledger in {name}"), inspect::ledger(node, name).await);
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
