//! `check`.

mod findings;
mod job;

use crate::arguments::CheckArguments;
use findings::Findings;
use futures_util::StreamExt;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_db::Session;
use stride_effect::inspect::rights;
use stride_model::spec::{Keys, Spec};
use stride_process::Node;
use stride_producer::listing::AT_ONCE;
use stride_producer::{alerts, apply};
use stride_store::limit_fingerprint;

/// Those that are checked.
type Jobs<'a> = [(&'a String, &'a Arc<Spec>)];

impl Findings {
    async fn services(&mut self, node: &Node) -> Result<()> {
        self.is_store_sound = self.note("store", store(node).await);
        if let Some(redis) = &node.redis {
            self.note("Redis", redis.check(&node.id).await.map(|()| "reached"));
        }
        if node.config.kafka.is_some() {
            let pools = node.config.jobs.values().map(|job| job.placement.pool.as_str());
            let (pools, transport): (BTreeSet<_>, _) =
                (pools.chain([node.config.consumer.pool()]).collect(), node.transport()?);
            let tried = async {
                for pool in pools {
                    transport.check(pool).await?;
                }
                Ok("reached")
            };
            self.note("Kafka", tried.await);
        }
        Ok(())
    }
}

async fn store(node: &Node) -> Result<&'static str> {
    let db = node.store.db();
    if node.store.is_shared() {
        db.check_writable().await?;
    }
    match node.store.exists().await {
        Ok(true) => node.check_clock().await.map(|()| "ready"),
        Ok(false) if !node.store.is_shared() || rights::may_create(db).await? => Ok("its tables are made on first use"),
        Err(error) if error.kind != Kind::Denied => Err(error),
        _ => Err(Error::usage("the account may not make or read its tables", "give it a database of its own")),
    }
}

/// Says where the store has other than the file, which is what triggers go by.
async fn compare_with_store(node: &Node, jobs: &Jobs<'_>, findings: &mut Findings) -> Result<()> {
    let stored = node.store.jobs().await?;
    for (name, spec) in jobs {
        let what = format!("job {name}");
        match stored.iter().find(|stored| stored.name == **name) {
            None if spec.is_scheduled() => findings.remark(&what, "the store lacks it; `stride apply` stores it"),
            Some(stored) if stored.spec != **spec => {
                findings.remark(&what, "the store (-) differs from the file (+); `stride apply` stores the file's");
                findings.show(stored.spec.differences(spec, Keys::All).iter().map(ToString::to_string));
            }
            _ => {}
        }
    }
    if jobs.len() < node.config.jobs.len() {
        return Ok(());
    }
    for job in stored.iter().filter(|job| job.spec.is_scheduled() && !node.config.jobs.contains_key(&job.name)) {
        findings.remark(&format!("job {}", job.name), "the store fires it, and the file lacks it");
    }
    for (source, stored, own) in apply::differing_limits(node).await? {
        let [stored, own] = [stored, own].map(limit_fingerprint);
        findings.remark(
            &format!("source {source}"),
            format!("`max_chunks` is {stored} in the store, and {own} in the file"),
        );
    }
    Ok(())
}

async fn try_servers(node: &Node, jobs: &Jobs<'_>, findings: &mut Findings) -> Result<()> {
    let config = &node.config;
    findings.services(node).await?;
    let ledgers: &BTreeSet<_> = &jobs.iter().flat_map(|(_, spec)| spec.ledger_sources()).flatten().collect();
    let try_source = |name| async move {
        node.sources.named(name)?.begin(Session::OWN_READ).await?.script("SELECT 1").await?;
        let ledger = node.ledger(Some(name))?;
        Ok(if ledgers.contains(name) { Some(rights::ledger(&ledger).await) } else { None })
    };
    let is_used = |name: &&str| jobs.len() == config.jobs.len() || jobs.iter().any(|(_, spec)| spec.uses(name));
    let names = config.sources.keys().map(String::as_str).filter(is_used);
    let tried: Vec<Result<_>> =
        futures_util::stream::iter(names.clone()).map(try_source).buffered(AT_ONCE).collect().await;
    let mut lost = BTreeSet::new();
    for (name, tried) in names.zip(tried) {
        if !findings.note(&format!("source {name}"), tried.as_ref().map(|_| "reached").map_err(Error::clone)) {
            lost.insert(name);
        } else if let Ok(Some(ledger)) = tried {
            findings.note(&format!("ledger in {name}"), ledger);
        }
    }
    for (name, job) in jobs {
        let has_lost_own =
            !job.own_sources().is_empty() && job.own_sources().iter().all(|source| lost.contains(&**source));
        if !has_lost_own
            && !job.shared_write_source().or(job.archive_source()).is_some_and(|source| lost.contains(source))
        {
            findings.job(node, name, job).await;
        }
    }
    if findings.is_file_sound && findings.is_store_sound && node.store.is_current().await? {
        compare_with_store(node, jobs, findings).await?;
    }
    Ok(())
}

/// A listener that several jobs share gets one message.
async fn try_listeners(node: &Node, jobs: &Jobs<'_>, findings: &mut Findings) {
    let mut tried = Vec::new();
    for (name, spec) in jobs {
        for (number, listener) in (1..).zip(&spec.notify) {
            if !tried.contains(&listener) {
                tried.push(listener);
                let sent = alerts::test(node, name, listener).await.map(|()| "took a test message");
                findings.note(&format!("job {name}: notify {number}"), sent);
            }
        }
    }
}

pub async fn check(file: &Path, arguments: &CheckArguments) -> Result<u8> {
    let (config, mistakes) = match Config::load_with_mistakes(file) {
        Err(error) if arguments.format.json => (None, vec![error]),
        loaded => loaded?,
    };
    let mut findings = Findings::of_file(&mistakes, arguments.format.json);
    let Some(config) = config else { return findings.finish() };
    if let Some(job) = arguments.job.as_ref().filter(|_| mistakes.is_empty()) {
        config.job(job)?;
    }
    let all = config.jobs.clone();
    let jobs: Vec<_> = all.iter().filter(|(name, _)| arguments.job.as_ref().is_none_or(|job| job == *name)).collect();
    if arguments.offline {
        for (name, spec) in jobs {
            let before = findings.problems;
            findings.job_offline(&config, name, spec);
            if findings.problems == before && findings.is_file_sound {
                findings.note(&format!("job {name}"), Ok("sound, as far as the file tells"));
            }
        }
        return findings.finish();
    }
    let node = Node::new(config)?;
    try_servers(&node, &jobs, &mut findings).await?;
    if arguments.notify {
        try_listeners(&node, &jobs, &mut findings).await;
    }
    findings.finish()
}
