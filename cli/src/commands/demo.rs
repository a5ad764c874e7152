//! `demo`: a whole job on a SQLite table, in a directory that is removed afterwards.

use crate::follow;
use crate::output::{self, count, line};
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_consumer::Handlers;
use stride_db::Session;
use stride_db::args;
use stride_model::run::State;
use stride_process::Node;
use stride_producer::{apply, control};

const FILE: &str = include_str!("demo.toml");
const SESSION: Session = Session { timeout: Duration::from_secs(3_600), ..Session::OWN_BULK };
const TABLE: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT NOT NULL, cents INTEGER NOT NULL,
    fee_cents INTEGER, settlements INTEGER NOT NULL DEFAULT 0)";
const ORDERS: &str = "WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT ?)
    INSERT INTO orders (id, status, cents) SELECT id, 'paid', 100 + id * 7919 % 50000 FROM ids";
const RIGHT: &str = "SELECT COUNT(*) FROM orders WHERE settlements = 1 AND fee_cents = cents * 2 / 100";

pub async fn demo(rows: u32) -> Result<u8> {
    let no_room = |error| Kind::Failed.error(format!("cannot make the demo's files: {error}")).help("set TMPDIR");
    let directory = tempfile::tempdir().map_err(no_room)?;
    std::fs::File::create(directory.path().join("shop.db")).map_err(no_room)?;
    let node = Node::open(Config::parse(&directory.path().join("stride.toml"), FILE)?).await?;
    let (shop, job) = (node.sources.named("shop")?, "settle".to_owned());

    line(format!("Making {} orders in a temporary SQLite database.", count(rows)));
    let mut tx = shop.begin(SESSION).await?;
    tx.execute(TABLE, args![]).await?;
    tx.execute(ORDERS, args![i64::from(rows)]).await?;
    tx.commit().await?;

    line(format!(
        "Settling them with this stride.toml:\n\n    {}\n",
        FILE.trim().replace('\n', "\n    ").replace("    \n", "\n")
    ));
    apply::for_run(&node, &job).await?;
    let control::Started::New(run) = crate::consent::control(&node).start(&job, &control::Request::default()).await?
    else {
        return Err(Kind::Failed.error("the demo's run did not start"));
    };
    let view = follow::to_rest(&node, run.id, Handlers::new()).await?;
    if view.state != State::Succeeded {
        let why = view.error.map(|error| format!(": {error}")).unwrap_or_default();
        return Err(Kind::Failed.error(format!("the demo's run is {}{why}", view.state)));
    }
    output::run(&view, false)?;

    let right = shop.begin(SESSION).await?.number(RIGHT, args![]).await?;
    if right != i64::from(rows) {
        return Err(Kind::Failed.error(format!("only {right} of {rows} orders are right")));
    }
    line(format!("Checked all {} orders: each was settled exactly once.\n", count(right)));
    line("Next, on a table of your own:");
    line("    stride init                      write a stride.toml, then put your database and SQL in it");
    line("    stride check                     find what would hurt later");
    line("    stride run backfill --dry-run    try one chunk, and roll it back");
    line("    stride run backfill              do it; after Ctrl-C or a crash, the same command continues");
    Ok(0)
}
