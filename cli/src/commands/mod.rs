//! The commands. Each returns its exit status.

mod apply;
mod check;
mod control;
mod demo;
mod dry_run;
mod history;
mod init;
mod outline;
mod plan;
mod report;
mod run;
mod schedule;
mod serve;
mod show;
mod starting;

use crate::arguments::{Arguments, Command, Remote, RunArguments};
use crate::client::{Client, timer_path};
use crate::output;
use clap::CommandFactory;
use std::path::Path;
use stride_base::{Error, Result};
use stride_config::Config;
use stride_consumer::Handlers;
use stride_model::run::RunId;
use stride_process::Node;

pub async fn dispatch(command: Command, file: &Path, remote: &Remote, handlers: Handlers) -> Result<u8> {
    let own_file = || match remote.server {
        Some(_) => Err(Error::usage("this command works from the file", "leave out --server, and unset STRIDE_SERVER")),
        None => Ok(file),
    };
    let (config, reason) = (|| Config::load(own_file()?), || remote.reason.clone());
    let client = async || match &remote.server {
        Some(url) => Client::remote(url, reason()),
        None => Ok(Client::local(Node::open(config()?).await?, reason())),
    };
    let start = async |arguments: RunArguments, handlers| match (&remote.server, arguments.dry_run) {
        (Some(_), true) => dry_run::on_server(&client().await?, &arguments).await,
        (None, true) => dry_run::here(config()?, &arguments, &handlers).await,
        (Some(_), false) => run::run(&client().await?, &arguments, handlers).await,
        (None, false) => {
            // A slip in the name makes no store.
            let config = config()?;
            config.job(&arguments.selection.job)?;
            run::run(&Client::local(Node::open(config).await?, reason()), &arguments, handlers).await
        }
    };
    match command {
        Command::Demo { rows } => return demo::demo(rows).await,
        Command::Check(arguments) => return check::check(own_file()?, &arguments).await,
        Command::Schema => output::json(&stride_config::schema())?,
        Command::Run(arguments) => return Box::pin(start(arguments, handlers)).await,
        Command::Restore(arguments) => return Box::pin(start(arguments.into(), handlers)).await,
        Command::Retry { run, scope, format, consent } => {
            return run::retry(&client().await?, RunId(run), scope, format, consent, handlers).await;
        }
        Command::Undo { run, forget: true, format, .. } => {
            control::forget(&client().await?, RunId(run), format).await?
        }
        Command::Undo { run, force, detach, format, consent, .. } => {
            let client = client().await?;
            let undo = control::undo(&client, RunId(run), force, consent).await?;
            return report::follow_unless(detach, &client, undo, format, handlers).await;
        }
        Command::Init => init::init(file)?,
        Command::Plan { selection, format } => plan::plan(config()?, &selection, format).await?,
        Command::Serve { listen } => serve::serve(Config::load(file)?, &listen, handlers).await?,
        Command::Consume { listen } => stride_consumer::internal::serve(Config::load(file)?, &listen, handlers).await?,
        Command::Apply { prune, dry_run, format, consent } => {
            apply::apply(config()?, prune, dry_run, reason(), format, consent).await?
        }
        Command::Jobs(format) => show::jobs(&client().await?, format).await?,
        Command::Show { job, format } => show::job(&client().await?, &job, format).await?,
        Command::Runs { job, state, listing } => history::runs(&client().await?, job, state, &listing).await?,
        Command::Audit { job, run, actor, listing } => {
            history::audit(&client().await?, job, run, actor, &listing).await?
        }
        Command::Logs { run, follow, format } => history::logs(&client().await?, RunId(run), follow, format).await?,
        Command::Events { run, format } => history::events(&client().await?, RunId(run), format).await?,
        Command::Status { run, parts: true, format } => show::parts(&client().await?, RunId(run), format).await?,
        Command::Status { run, format, .. } => output::run(&client().await?.run(RunId(run)).await?, format.json)?,
        Command::Flow { run, format } => output::flow(&client().await?.flow(RunId(run)).await?, format.json)?,
        Command::Skipped { run, offset, limit, format } => {
            show::skipped(&client().await?, RunId(run), offset, limit, format).await?
        }
        Command::Nodes(format) => show::nodes(&client().await?, format).await?,
        Command::Pause { target, scope, format } => control::pause(&client().await?, &target, scope, format).await?,
        Command::Resume { target, scope, format, consent } => {
            control::resume(&client().await?, &target, scope, format, consent).await?
        }
        Command::Cancel { target, name, abandon, scope, format } => {
            control::cancel(&client().await?, &target, name, abandon, scope, format).await?
        }
        Command::Timers { job, name: Some(name), format, .. } => {
            output::run(&client().await?.get(&timer_path(&job, &name)).await?, format.json)?
        }
        Command::Timers { job, past, offset, limit, format, .. } => {
            show::timers(&client().await?, &job, past, offset, limit, format).await?
        }
        Command::Backfill(arguments) => schedule::backfill(&client().await?, &arguments).await?,
        Command::Next { job: Some(job), after, count, format, .. } => {
            schedule::next_of_job(config()?, &job, after, count, format).await?
        }
        Command::Next { cron, timezone, after, count, format, .. } => {
            schedule::next(&cron.unwrap_or_default(), &timezone, after, count, format)?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "stride", &mut script);
            output::line(String::from_utf8_lossy(&script));
        }
    }
    Ok(0)
}
