//! `demo`: a job on a SQLite table is killed, continued and undone, in a directory that is removed afterwards.

use crate::client::{Client, Local};
use crate::follow;
use crate::output::{self, line};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use stride_base::{Kind, Result, count};
use stride_config::Config;
use stride_consumer::Handlers;
use stride_db::{Db, Session, args};
use stride_model::run::{RunId, State};
use stride_process::{Node, program};
use stride_producer::apply;
use stride_producer::control::{Request, Started};

const FILE: &str = include_str!("demo.toml");
const JOB: &str = "settle";
const SESSION: Session = Session { timeout: Duration::from_secs(3_600), ..Session::OWN_BULK };
const TABLE: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT NOT NULL, cents INTEGER NOT NULL,
    fee_cents INTEGER, settlements INTEGER NOT NULL DEFAULT 0)";
const ORDERS: &str = "WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT ?)
    INSERT INTO orders (id, status, cents) SELECT id, 'paid', 100 + id * 7919 % 50000 FROM ids";
const SETTLED: &str = "settlements = 1 AND fee_cents = cents * 2 / 100";
const SHIPPING: &str = "UPDATE orders SET status = 'shipped' WHERE id % 10 = 0";
const UNSETTLED: &str = "settlements = 0 AND fee_cents IS NULL AND (status = 'shipped') = (id % 10 = 0)";

async fn orders_where(shop: &Db, condition: &str) -> Result<i64> {
    let sql = format!("SELECT COUNT(*) FROM orders WHERE {condition}");
    shop.begin(Session { writes: false, ..SESSION }).await?.number(&sql, args![]).await
}

async fn check_all(shop: &Db, rows: u32, condition: &str, meaning: &str) -> Result<()> {
    let right = orders_where(shop, condition).await?;
    if right != i64::from(rows) {
        return Err(Kind::Failed.error(format!("only {right} of {rows} orders are right")));
    }
    line(format!("Checked all {} orders: {meaning}.\n", count(right)));
    Ok(())
}

/// Has another process work on the run, and kills it once the order with this id is settled.
async fn work_until_killed(file: &Path, shop: &Db, id: u32) -> Result<()> {
    let failed = |error| Kind::Failed.error(format!("cannot run the demo's second process: {error}"));
    let mut command = tokio::process::Command::new(std::env::current_exe().map_err(failed)?);
    command.args(["run", JOB, "--config"]).arg(file).stdout(Stdio::null()).stderr(Stdio::null());
    let mut worker = command.kill_on_drop(true).spawn().map_err(failed)?;
    while orders_where(shop, &format!("id = {id} AND {SETTLED}")).await? == 0 {
        if let Some(status) = worker.try_wait().map_err(failed)? {
            line(format!("The process ended before it could be killed, with {status}."));
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    worker.kill().await.map_err(failed)?;
    line(format!("Killed it with SIGKILL, at {} settled orders.", count(orders_where(shop, SETTLED).await?)));
    Ok(())
}

async fn finish(node: &Arc<Node>, run: RunId) -> Result<()> {
    follow::to_rest(&Client::local(node.clone(), None), run, Handlers::new()).await?;
    let view = node.store.run_view(run).await?;
    if view.state != State::Succeeded {
        let why = view.error.map(|error| format!(": {error}")).unwrap_or_default();
        return Err(Kind::Failed.error(format!("the demo's run is {}{why}", view.state)));
    }
    output::run(&view, false)
}

pub async fn demo(rows: u32) -> Result<u8> {
    let no_room = |error| Kind::Failed.error(format!("cannot make the demo's files: {error}")).help("set TMPDIR");
    let directory = tempfile::tempdir().map_err(no_room)?;
    let file = directory.path().join("stride.toml");
    std::fs::write(&file, FILE).and(std::fs::write(directory.path().join("shop.db"), "")).map_err(no_room)?;
    let node = Node::open(Config::parse(&file, FILE)?).await?;
    let (shop, local) = (node.sources.named("shop")?, Local::new(node.clone(), None));

    line(format!("Making {} orders in a temporary SQLite database.", count(rows)));
    let mut tx = shop.begin(SESSION).await?;
    tx.execute(TABLE, args![]).await?;
    tx.execute(ORDERS, args![i64::from(rows)]).await?;
    tx.commit().await?;

    let indented = FILE.trim().replace('\n', "\n    ").replace("    \n", "\n");
    line(format!("Settling them with this stride.toml:\n\n    {indented}\n\n$ stride run {JOB}"));
    apply::for_run(&node, JOB, &local.actor).await?;
    let Started::New(run) = local.control(false).start(JOB, &Request::default()).await? else {
        return Err(Kind::Failed.error("the demo's run did not start"));
    };
    let killed = program::stop_signal()?.run_until_cancelled_owned(work_until_killed(&file, &shop, rows / 3)).await;
    killed.ok_or_else(|| Kind::Stopped.error("the demo was stopped"))??;

    line(format!("\n$ stride run {JOB}"));
    finish(&node, run.id).await?;
    check_all(&shop, rows, SETTLED, "each was settled exactly once").await?;

    line("The shop ships every tenth order. Then the fee turns out to be wrong.");
    let mut tx = shop.begin(SESSION).await?;
    tx.execute(SHIPPING, args![]).await?;
    tx.commit().await?;
    line(format!("\n$ stride undo {}", run.id));
    finish(&node, local.control(false).undo(run.id, false).await?.id).await?;
    check_all(&shop, rows, UNSETTLED, "no fee is left, and what was shipped is still shipped").await?;

    line("Next, on a table of your own:");
    line("    stride init                      write a stride.toml, then put your database and SQL in it");
    line("    stride check                     find what would hurt later");
    line("    stride run backfill --dry-run    see what one chunk would change");
    line("    stride run backfill --undo       do it; after Ctrl-C or a crash, the same command continues");
    Ok(0)
}
