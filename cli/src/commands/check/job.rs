//! The checks of one job.

use super::Findings;
use crate::commands::outline;
use crate::output;
use std::collections::BTreeSet;
use stride_base::{Error, Kind, Result, counted, time};
use stride_config::Config;
use stride_effect::inspect::is_left_to_before;
use stride_model::part::Part;
use stride_model::run::{Origin, Run};
use stride_model::spec::Spec;
use stride_process::Node;
use stride_producer::duties::{calendars, throttle};
use stride_producer::inspection::{self, Draft, grouped};
use stride_producer::listing::{of_draft, side_by_side};

impl Findings {
    fn schedule(&mut self, config: &Config, name: &str, spec: &Spec) {
        let (what, schedule, now) = (format!("job {name}"), spec.schedule(time::now()), time::now());
        for day in schedule.unreached_days(now) {
            let message = format!("its calendar includes {day}, a day that its triggers never reach");
            let error =
                Error::usage(message, "let `cron` fire every day, and leave the weekend to the calendar's `weekdays`");
            self.note(&what, Err(config.locate(error, &["jobs", name, "calendar"])));
        }
        for day in schedule.overruled_days(now) {
            self.remark(&what, format!("one calendar includes {day} and another excludes it, so it is a day off"));
        }
        calendars::running_out(spec, now).iter().for_each(|(_, warning)| self.remark(&what, warning));
        for at in schedule.past_at(now).iter().map(|at| time::rfc3339_in(*at, spec.zone())) {
            self.remark(&what, format!("its `at`, {at}, is in the past"));
        }
    }

    /// The checks that need no server. Returns the run for the others to try, with NULL for what --param would give.
    pub fn job_offline(&mut self, config: &Config, name: &str, spec: &Spec) -> Option<Run> {
        let (what, left_out) = (format!("job {name}"), config.left_to_command_line(spec));
        self.schedule(config, name, spec);
        if let Some(flow) = &spec.flow {
            self.show([format!("job {name} leads a flow")].into_iter().chain(output::order(&flow.graph.0)));
        }
        if !left_out.is_empty()
            && let Err(error) = config.check_complete(name, spec)
        {
            self.remark(&what, error.to_string().trim_start_matches(&format!("job {name:?}: ")));
        }
        let run = Run::draft(name, spec.with_nulls(&left_out).into(), Origin::Manual, time::now());
        if let Err(error) = config.check_complete(name, &run.spec) {
            self.note(&what, Err(error));
            return None;
        }
        Some(run)
    }

    pub async fn job(&mut self, node: &Node, name: &str, spec: &Spec) {
        let (what, before, left_out) = (format!("job {name}"), self.problems, node.config.left_to_command_line(spec));
        let Some(run) = self.job_offline(&node.config, name, spec) else { return };
        let (found, ready) = match spec.fleet {
            Some(_) => match fleet_faults(node, &run).await {
                Ok((found, ready)) => (Ok(found), Some(ready)),
                Err(error) => (Err(error), None),
            },
            None => (Draft { node, run: &run, listed: None }.hazards().await, None),
        };
        let is_refused = found.is_err() || spec.fleet.is_some();
        for error in found.unwrap_or_else(|error| vec![error]) {
            if is_refused && error.kind == Kind::Missing && may_be_made_by_needs(node, name, spec) {
                return self.remark(&what, format!("a job that it needs must make what is missing: {}", error.message));
            } else if is_refused && is_left_to_before(&run, &error) {
                return self.remark(&what, format!("`before` must make what is missing: {}", error.message));
            } else if !left_out.is_empty() && matches!(error.kind, Kind::Failed | Kind::Data) {
                return self.remark(&what, format!("with NULL for what --param gives, its SQL fails: {error}"));
            }
            self.note(&what, Err(error));
        }
        if spec.work.moves_rows() && left_out.is_empty() {
            // What keeps them from being found has just been said.
            match tables_taken(node, &run).await {
                Ok(lines) => self.show(lines),
                Err(error) if self.problems == before => _ = self.note(&what, Err(error)),
                Err(_) => {}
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

async fn tables_taken(node: &Node, run: &Run) -> Result<Vec<String>> {
    let Some(part) = of_draft(node, run).await?.0.into_iter().next() else { return Ok(Vec::new()) };
    let tables = outline::lines(part.site.as_ref(), &inspection::outline(node, &part, &[]).await?);
    Ok([vec![format!("job {} takes, in this order:", run.name)], tables].concat())
}

fn all_answer(asked: Vec<(&Part, Result<f64>)>) -> Result<&'static str> {
    for (part, answer) in asked {
        let Err(error) = answer else { continue };
        return Err(match &part.spec.source {
            Some(source) if part.spec.fleet.is_some() => error.context(format!("source {source:?}")),
            _ => error,
        });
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
