//! `check`.

use crate::inspection;
use crate::output::line;
use std::collections::BTreeSet;
use std::path::Path;
use stride_base::{Error, Kind, Result, time};
use stride_config::Config;
use stride_db::Session;
use stride_effect::inspect::{is_left_to_before, rights};
use stride_model::part::Part;
use stride_model::run::{Origin, Run};
use stride_model::spec::{Keys, Spec};
use stride_process::Node;
use stride_process::say;
use stride_producer::apply;
use stride_producer::duties::{calendars, throttle};
use stride_store::limit_fingerprint;

#[derive(Default)]
struct Findings {
    status: u8,
    problems: usize,
    is_file_sound: bool,
    is_store_sound: bool,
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

    fn schedule(&mut self, node: &Node, name: &str, spec: &Spec) {
        let (schedule, now) = (spec.schedule(time::now()), time::now());
        for day in schedule.unreached_days(now) {
            let message = format!("its calendar includes {day}, a day that its triggers never reach");
            let error =
                Error::usage(message, "let `cron` fire every day, and leave the weekend to the calendar's `weekdays`");
            self.note(&format!("job {name}"), Err(node.config.locate(error, &["jobs", name, "calendar"])));
        }
        calendars::running_out(spec, now).iter().for_each(|(_, warning)| line(format!("note: job {name}: {warning}")));
        for at in schedule.past_at(now).iter().map(|at| time::rfc3339_in(*at, spec.zone())) {
            line(format!("note: job {name}: its `at`, {at}, is in the past"));
        }
    }

    async fn job(&mut self, node: &Node, name: &str, spec: &Spec) {
        let (what, before, left_out) = (format!("job {name}"), self.problems, left_to_command_line(node, spec));
        self.schedule(node, name, spec);
        if !left_out.is_empty()
            && let Err(error) = node.config.check_complete(name, spec)
        {
            line(format!("note: {error}"));
        }
        let run = Run::draft(name, spec.with_nulls(&left_out).into(), Origin::Manual, time::now());
        if let Err(error) = node.config.check_complete(name, &run.spec) {
            self.note(&what, Err(error));
            return;
        }
        let found = inspection::hazards(node, &run).await;
        let is_refused = found.is_err();
        for error in found.unwrap_or_else(|error| vec![error]) {
            if is_refused && is_left_to_before(&run, &error) {
                return line(format!("note: {what}: `before` must make what is missing: {}", error.message));
            } else if !left_out.is_empty() && matches!(error.kind, Kind::Failed | Kind::Data) {
                return line(format!("note: {what}: with NULL for what --param gives, its SQL fails: {error}"));
            }
            self.note(&what, Err(error));
        }
        let part = Part::first(&run);
        if let Some(condition) = &spec.limits.pause_when {
            self.note(&format!("{what}: pause_when"), throttle::ask(node, &part, condition).await.map(|_| "answers"));
        }
        if spec.limits.max_replica_lag.is_some() {
            self.note(&format!("{what}: max_replica_lag"), throttle::replica_lag(node, &part).await.map(|_| "answers"));
        }
        if self.problems == before && self.is_file_sound {
            self.note(&what, Ok("ready"));
        }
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

/// The parameters that only `--param` can give. A trigger passes none.
fn left_to_command_line(node: &Node, spec: &Spec) -> Vec<String> {
    let engine = node.config.engine_of(spec).filter(|_| !spec.is_scheduled());
    let missing = engine.and_then(|engine| spec.missing_params(engine).ok()).unwrap_or_default();
    missing.into_iter().map(|(_, name)| name).filter(|name| !name.contains('.')).collect()
}

/// Says where the store has other than the file, which is what triggers go by.
async fn compare_with_store(node: &Node) -> Result<()> {
    let stored = node.store.jobs().await?;
    for (name, spec) in &node.config.jobs {
        match stored.iter().find(|stored| stored.name == *name) {
            None if spec.is_scheduled() => {
                line(format!("note: job {name}: the store lacks it; `stride apply` stores it"))
            }
            Some(stored) if stored.spec != *spec => {
                line(format!(
                    "note: job {name}: the store (-) differs from the file (+); `stride apply` stores the file's"
                ));
                stored.spec.differences(spec, Keys::All).iter().for_each(line);
            }
            _ => {}
        }
    }
    for job in stored.iter().filter(|job| job.spec.is_scheduled() && !node.config.jobs.contains_key(&job.name)) {
        line(format!("note: job {}: the store fires it, and the file lacks it", job.name));
    }
    for (source, stored, own) in apply::differing_limits(node).await? {
        let [stored, own] = [stored, own].map(limit_fingerprint);
        line(format!("note: source {source}: `max_chunks` is {stored} in the store, and {own} in the file"));
    }
    Ok(())
}

async fn try_servers(node: &Node, findings: &mut Findings) -> Result<()> {
    let config = &node.config;
    findings.services(node).await?;
    let ledgers: BTreeSet<_> = config.jobs.values().filter_map(|spec| spec.ledger_source.as_deref()).collect();
    let mut lost = BTreeSet::new();
    for name in config.sources.keys() {
        let reached = async { node.sources.named(name)?.begin(Session::OWN_READ).await?.script("SELECT 1").await };
        if !findings.note(&format!("source {name}"), reached.await.map(|_| "reached")) {
            lost.insert(name.as_str());
        } else if ledgers.contains(name.as_str()) {
            findings.note(&format!("ledger in {name}"), rights::ledger(&node.ledger(Some(name))?).await);
        }
    }
    for (name, job) in &config.jobs {
        if !job.source.as_deref().into_iter().chain(job.write_source()).any(|source| lost.contains(source)) {
            findings.job(node, name, job).await;
        }
    }
    if findings.is_file_sound && findings.is_store_sound && node.store.is_current().await? {
        compare_with_store(node).await?;
    }
    Ok(())
}

pub async fn check(file: &Path) -> Result<u8> {
    let ((config, mistakes), mut findings) = (Config::load_with_mistakes(file)?, Findings::default());
    mistakes.iter().for_each(|mistake| say!("{}", mistake.report()));
    (findings.problems, findings.status) = (mistakes.len(), if mistakes.is_empty() { 0 } else { 2 });
    findings.is_file_sound = mistakes.is_empty();
    if let Some(config) = config {
        try_servers(&*Node::new(config)?, &mut findings).await?;
    }
    line(match findings.problems {
        0 => "no problems".into(),
        1 => "1 problem".into(),
        problems => format!("{problems} problems"),
    });
    Ok(findings.status)
}
