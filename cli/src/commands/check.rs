//! `check`.

use super::outline;
use crate::inspection::{Draft, grouped};
use crate::output::{counted, line};
use futures_util::StreamExt;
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
use stride_producer::listing::{AT_ONCE, side_by_side};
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
        for day in schedule.overruled_days(now) {
            line(format!("note: job {name}: one calendar includes {day} and another excludes it, so it is a day off"));
        }
        calendars::running_out(spec, now).iter().for_each(|(_, warning)| line(format!("note: job {name}: {warning}")));
        for at in schedule.past_at(now).iter().map(|at| time::rfc3339_in(*at, spec.zone())) {
            line(format!("note: job {name}: its `at`, {at}, is in the past"));
        }
    }

    async fn job(&mut self, node: &Node, name: &str, spec: &Spec) {
        let (what, before, left_out) = (format!("job {name}"), self.problems, left_to_command_line(node, spec));
        self.schedule(node, name, spec);
        if spec.flow.is_some() {
            line(format!("job {name} leads a flow"));
            crate::output::order(spec);
        }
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
        let (found, ready) = match spec.fleet {
            Some(_) => fleet_faults(node, &run)
                .await
                .map_or_else(|error| (Err(error), None), |(found, ready)| (Ok(found), Some(ready))),
            None => (Draft { node, run: &run, listed: None }.hazards().await, None),
        };
        let is_refused = found.is_err() || spec.fleet.is_some();
        for error in found.unwrap_or_else(|error| vec![error]) {
            if is_refused && error.kind == Kind::Missing && may_be_made_by_needs(node, name, spec) {
                return line(format!("note: {what}: a job that it needs must make what is missing: {}", error.message));
            } else if is_refused && is_left_to_before(&run, &error) {
                return line(format!("note: {what}: `before` must make what is missing: {}", error.message));
            } else if !left_out.is_empty() && matches!(error.kind, Kind::Failed | Kind::Data) {
                return line(format!("note: {what}: with NULL for what --param gives, its SQL fails: {error}"));
            }
            self.note(&what, Err(error));
        }
        if spec.work.moves_rows() && left_out.is_empty() {
            // What keeps them from being found has just been said.
            if let (Err(error), true) = (show_tables(node, &run).await, self.problems == before) {
                self.note(&what, Err(error));
            }
        }
        let parts: Vec<_> = match spec.fleet {
            Some(_) => spec.own_sources().iter().map(|source| Part::on_source(run.clone().into(), source)).collect(),
            None => vec![Part::first(&run)],
        };
        if let Some(condition) = &spec.limits.pause_when {
            let asked = side_by_side(&parts, |part| throttle::ask(node, part, condition));
            self.note(&format!("{what}: pause_when"), all_answer(asked.await));
        }
        if spec.limits.max_replica_lag.is_some() {
            let asked = side_by_side(&parts, |part| throttle::replica_lag(node, part));
            self.note(&format!("{what}: max_replica_lag"), all_answer(asked.await));
        }
        if self.problems == before && self.is_file_sound {
            self.note(&what, Ok(ready.as_deref().unwrap_or("ready")));
        }
    }
}

/// Whether a job that comes before this one in its flow runs DDL, or code that could.
fn may_be_made_by_needs(node: &Node, name: &str, spec: &Spec) -> bool {
    let Some(flow) = spec.root().and_then(|root| node.config.jobs.get(root)?.flow.as_ref()) else { return false };
    let is_ddl = |sql: &String| ["create ", "alter ", "rename "].iter().any(|word| sql.to_lowercase().contains(word));
    let may_make = |spec: &Spec| {
        spec.codes().next().is_some()
            || spec.work.moves_rows()
            || spec.works().any(|(_, work)| work.statements().iter().any(is_ddl))
    };
    let makers =
        flow.graph.jobs().filter(|job| *job != name && node.config.jobs.get(*job).is_some_and(|spec| may_make(spec)));
    makers.into_iter().any(|job| flow.graph.branch(job).contains(&name))
}

async fn show_tables(node: &Node, run: &Run) -> Result<()> {
    if let Some(part) = stride_producer::listing::of_draft(node, run).await?.0.first() {
        let tables = outline::of(node, part, &[]).await?;
        line(format!("job {} takes, in this order:", run.name));
        outline::show(part, &tables);
    }
    Ok(())
}

fn all_answer(asked: Vec<(&Part, Result<f64>)>) -> Result<&'static str> {
    for (part, answer) in asked {
        let source = part.spec.source.as_ref().filter(|_| part.spec.fleet.is_some());
        answer
            .map_err(|error| source.iter().fold(error, |error, source| error.context(format!("source {source:?}"))))?;
    }
    Ok("answers")
}

/// What is wrong with any part, each fault once, and what to say if nothing is.
async fn fleet_faults(node: &Node, run: &Run) -> Result<(Vec<Error>, String)> {
    let draft = Draft { node, run, listed: None };
    // A source that is out of reach has been reported.
    let ((parts, _), mut faults) = (draft.parts().await?, Vec::new());
    for (part, found) in side_by_side(&parts, |part| draft.hazards_of(part)).await {
        faults.extend(found.unwrap_or_else(|refusal| vec![refusal]).into_iter().map(|fault| (part, fault)));
    }
    let mut faults = grouped(faults, parts.len());
    faults.extend(draft.hazards_of_steps().await.unwrap_or_else(|refusal| vec![refusal]));
    let having: BTreeSet<_> = parts.iter().filter_map(|part| part.spec.source.as_ref()).collect();
    Ok((faults, format!("ready: {} on {}", counted(parts.len(), "table"), counted(having.len(), "source"))))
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
    let engine = node.config.engine_of(spec.source.as_deref()).filter(|_| !spec.is_scheduled());
    let missing = engine.and_then(|engine| spec.missing_params(engine).ok()).unwrap_or_default();
    let own = missing.into_iter().map(|(_, name)| name).filter(|name| !name.contains('.'));
    let members = spec.members().filter(|_| !spec.is_scheduled());
    own.chain(members.flat_map(|(_, member)| left_to_command_line(node, member))).collect()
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
    let ledgers: &BTreeSet<_> = &config.jobs.values().flat_map(|spec| spec.ledger_sources()).flatten().collect();
    let try_source = |name| async move {
        node.sources.named(name)?.begin(Session::OWN_READ).await?.script("SELECT 1").await?;
        let ledger = node.ledger(Some(name))?;
        Ok(if ledgers.contains(name) { Some(rights::ledger(&ledger).await) } else { None })
    };
    let names = config.sources.keys().map(String::as_str);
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
    for (name, job) in &config.jobs {
        let has_lost_own =
            !job.own_sources().is_empty() && job.own_sources().iter().all(|source| lost.contains(&**source));
        if !has_lost_own
            && !job.shared_write_source().or(job.archive_source()).is_some_and(|source| lost.contains(source))
        {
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
