//! The commands. Each returns its exit status.

mod check;
mod control;
mod demo;
mod dry_run;
mod init;
mod outline;
mod plan;
mod run;
mod schedule;
mod serve;
mod show;

use crate::arguments::{Arguments, Command};
use clap::CommandFactory;
use std::path::Path;
use stride_base::Result;
use stride_config::Config;
use stride_consumer::Handlers;
use stride_model::run::RunId;
use stride_process::Node;

pub async fn dispatch(command: Command, file: &Path, handlers: Handlers) -> Result<u8> {
    let config = || Config::load(file);
    let node = async || Node::open(config()?).await;
    match command {
        Command::Demo { rows } => return demo::demo(rows).await,
        Command::Check => return check::check(file).await,
        Command::Run(arguments) => return run::run(config()?, arguments, handlers).await,
        Command::Restore(arguments) => return run::run(config()?, arguments.into(), handlers).await,
        Command::Retry { run, scope, format, consent } => {
            return run::retry(node().await?, RunId(run), scope, format, consent, handlers).await;
        }
        Command::Undo { run, forget: true, format, .. } => control::forget(&*node().await?, RunId(run), format).await?,
        Command::Undo { run, force, detach, format, consent, .. } => {
            let node = node().await?;
            let undo = consent.give(&node, async |control| control.undo(RunId(run), force).await).await?;
            return run::follow_unless(detach, &node, undo.id, format, handlers).await;
        }
        Command::Init => init::init(file)?,
        Command::Plan { selection, format } => plan::plan(config()?, &selection, format).await?,
        Command::Serve { listen } => serve::serve(config()?, &listen, handlers).await?,
        Command::Consume { listen } => stride_consumer::internal::serve(config()?, &listen, handlers).await?,
        Command::Apply { prune, dry_run, format, consent } => {
            control::apply(config()?, prune, dry_run, format, consent).await?
        }
        Command::Jobs(format) => show::jobs(&*node().await?, format).await?,
        Command::Runs { job, limit, format } => show::runs(&*node().await?, job, limit, format).await?,
        Command::Status { run, parts: true, format } => show::parts(&*node().await?, RunId(run), format).await?,
        Command::Status { run, format, .. } => show::status(&*node().await?, RunId(run), format).await?,
        Command::Flow { run, format } => {
            crate::output::flow(&node().await?.store.flow_view(RunId(run)).await?, format.json)?
        }
        Command::Events { run, format } => show::events(&*node().await?, RunId(run), format).await?,
        Command::Skipped { run, offset, limit, format } => {
            show::skipped(&*node().await?, RunId(run), offset, limit, format).await?
        }
        Command::Nodes(format) => show::nodes(&*node().await?, format).await?,
        Command::Pause { target, scope, format } => control::pause(&*node().await?, &target, scope, format).await?,
        Command::Resume { target, scope, format, consent } => {
            control::resume(&*node().await?, &target, scope, format, consent).await?
        }
        Command::Cancel { target, name, abandon, scope, format } => {
            control::cancel(&*node().await?, &target, name, abandon, scope, format).await?
        }
        Command::Timers { job, name: Some(name), format, .. } => {
            let node = node().await?;
            show::status(&node, node.store.timer_named(&job, &name).await?, format).await?
        }
        Command::Timers { job, past, offset, limit, format, .. } => {
            show::timers(&*node().await?, &job, past, offset, limit, format).await?
        }
        Command::Backfill(arguments) => schedule::backfill(&*node().await?, &arguments).await?,
        Command::Next { job: Some(job), after, count, format, .. } => {
            schedule::next_of_job(config()?, &job, after, count, format).await?
        }
        Command::Next { cron, timezone, after, count, format, .. } => {
            schedule::next(&cron.unwrap_or_default(), &timezone, after, count, format)?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "stride", &mut script);
            crate::output::line(String::from_utf8_lossy(&script));
        }
    }
    Ok(0)
}
