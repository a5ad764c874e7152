//! Whichever step a process dies or freezes at, each row is in one place once the run rests.

use crate::archive::{COLD, FILES, Shop, make_orders};
use crate::harness::{DEADLINE, Database, Engine, Point, Process, Proxy, Services, Site, files_under, wait_until};
use rustix::process::Signal;

/// A shop on a shared store, whose `run` reaches both databases through proxies.
struct Watched {
    shop: Shop,
    live: Proxy,
    cold: Proxy,
}

impl Watched {
    fn new(keys: &str) -> Self {
        let shop = Shop::new(Site::shared_store(Engine::Postgres), Engine::MariaDb, 30);
        shop.job(keys);
        let (site, live, cold) = (&shop.site, Proxy::before(&shop.site.db.url), Proxy::before(&shop.cold.url));
        let file = std::fs::read_to_string(site.path().join("stride.toml")).unwrap().replace(&shop.cold.url, &cold.url);
        let own = |url| format!("[sources.main]\nurl = '{url}'");
        site.write("watched.toml", &file.replace(&own(&site.db.url), &own(&live.url)));
        Self { shop, live, cold }
    }

    /// Starts a command, and stops it with a signal while the statement at `point` is on its way. That then arrives.
    fn interrupt(&self, command: &str, point: Point, signal: Signal) -> Process {
        let trap = if point == Point::MoveCommit { &self.live } else { &self.cold }.trap(point);
        let process = self.shop.site.spawn("stride", &format!("{command} -c watched.toml"));
        let _held = trap.recv_timeout(DEADLINE).unwrap();
        process.signal(signal);
        process
    }
}

#[test]
fn a_copy_that_was_staged_for_a_piece_that_never_committed_is_discarded() {
    let watched = Watched::new(COLD);
    let (shop, site, all) = (&watched.shop, &watched.shop.site, watched.shop.live());
    watched.interrupt("run old", Point::StageCommit, Signal::KILL).wait();
    wait_until("the rows are in both places", || shop.archived(COLD)[0].len() == 20);
    assert_eq!(site.json("cancel 1")["rows"], 0);
    assert_eq!((shop.live(), shop.archived(COLD).concat().len()), (all, 0));

    // The next try finds such a copy too, after its rows have changed or stopped matching.
    watched.interrupt("retry 1", Point::StageCommit, Signal::KILL).wait();
    wait_until("the rows are in both places", || shop.archived(COLD)[0].len() == 20);
    site.db.run("UPDATE orders SET n = 0 WHERE id = 1; UPDATE orders SET n = 9 WHERE id = 2; INSERT INTO notes VALUES (2, 'late')");
    let changed = shop.live();
    assert_eq!(site.json("retry 1")["rows"], 19);
    assert_eq!(shop.everywhere(COLD), changed);
}

#[test]
fn a_piece_that_committed_is_finished_by_whoever_stops_its_run() {
    for keys in [COLD, FILES] {
        let watched = Watched::new(keys);
        let (shop, site, all) = (&watched.shop, &watched.shop.site, watched.shop.live());
        for (command, run, live) in [("run old", 1, 10), ("restore old", 2, 30)] {
            watched.interrupt(command, Point::MoveCommit, Signal::KILL).wait();
            wait_until("the piece has committed", || site.db.number("SELECT COUNT(*) FROM orders") == live);
            assert_eq!(site.json(&format!("cancel {run}"))["tables"]["orders"], 20);
            assert_eq!(shop.everywhere(keys), all, "{keys} {command}");
        }
        assert_eq!(files_under(&site.path().join("files/_stride/staged")).len(), 0);
    }
}

#[test]
fn a_piece_that_wakes_after_its_run_has_stopped_stages_nothing() {
    let watched = Watched::new(COLD);
    let (shop, site, all) = (&watched.shop, &watched.shop.site, watched.shop.live());
    let trap = watched.cold.trap(Point::PieceBegin);
    let mut run = site.spawn("stride", "run old -c watched.toml");
    let (held, staging) = (trap.recv_timeout(DEADLINE).unwrap(), watched.cold.trap(Point::StageCommit));
    // Its live transaction stays open, as one does that the canceller may not end.
    site.db.run(&format!("UPDATE stride_gates SET epoch = epoch + 1 WHERE namespace = '{}'", site.namespace));
    shop.cold.run("UPDATE stride_staged SET epoch = 2");
    drop(held);
    site.waits_on(1, "");
    assert!(staging.try_recv().is_err());
    assert_eq!((shop.live(), shop.archived(COLD).concat().len()), (all, 0));
    run.signal(Signal::KILL);
    run.wait();
}

#[test]
fn a_copy_is_kept_if_the_ledger_cannot_tell_and_an_archive_that_is_gone_is_no_success() {
    let watched = Watched::new(COLD);
    let (shop, site) = (&watched.shop, &watched.shop.site);
    watched.interrupt("run old", Point::MoveCommit, Signal::KILL).wait();
    wait_until("the piece has committed", || site.db.number("SELECT COUNT(*) FROM orders") == 10);
    site.db.run("DELETE FROM stride_ledger; DELETE FROM stride_moves");
    site.stride("cancel 1").says("the ledger was emptied");
    assert_eq!(shop.archived(COLD)[0].len(), 20);

    shop.job(FILES);
    site.db.run("UPDATE orders SET n = 1; INSERT INTO orders VALUES (99, 1)");
    site.stride("run old --limit 1").ok();
    std::fs::remove_dir_all(site.path().join("files")).unwrap();
    site.stride("run old").exits(1).says("is not the one that the run began with");
    assert_eq!(site.db.number("SELECT id FROM orders"), 99);
}

#[test]
fn a_consumer_that_does_not_share_the_folder_takes_no_row() {
    let shop = Shop::new(Site::shared_store(Engine::Postgres), Engine::Sqlite, 90);
    shop.job(FILES);
    let (site, all, elsewhere) = (&shop.site, shop.live(), shop.site.checkout());
    std::fs::create_dir(elsewhere.path().join("files")).unwrap();
    let _nodes = (site.producer(), elsewhere.spawn("consume --listen 127.0.0.1:0").ready());
    site.stride("run old --detach").ok();
    site.waits_on(1, "one folder that they all share");
    assert_eq!(shop.live(), all);
    let _sharing = site.consumer();
    assert_eq!((site.ended(1)["rows"].as_i64(), shop.everywhere(FILES)), (Some(60), all));
}

#[test]
fn an_archive_that_is_down_or_full_loses_no_row() {
    let (cold, site) = (Database::new(Engine::MariaDb), Site::embedded(Engine::Sqlite));
    let proxy = Proxy::before(&cold.url);
    make_orders(&site.db, 90);
    let shop = Shop { site: site.with_source("cold", &proxy.url, ""), cold };
    let (site, all) = (&shop.site, shop.live());
    shop.job(COLD);
    site.stride("run old --limit 1").ok();
    shop.cold.run("CREATE TRIGGER no_room BEFORE INSERT ON taxes FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'full'");
    site.stride("run old").exits(1).says("the archive's table \"taxes\": full");
    assert_eq!((shop.everywhere(COLD), shop.archived(COLD)[0].len()), (all.clone(), 20));
    shop.cold.run("DROP TRIGGER no_room");
    let trap = proxy.trap(Point::StageCommit);
    let mut retry = site.spawn("stride", "retry 1");
    let held = trap.recv_timeout(DEADLINE).unwrap();
    // Nothing listens at the offset of a server's Galera port.
    proxy.move_to(Services::shared().address(13));
    proxy.cut_all();
    drop(held);
    site.waits_on(1, "source \"cold\"");
    proxy.move_to(Services::shared().address(4));
    retry.wait().ok();
    assert_eq!((shop.everywhere(COLD), shop.archived(COLD)[0].len()), (all, 60));
}

#[test]
fn files_on_s3_are_finished_after_a_kill_and_come_back() {
    let _server = crate::harness::Services::with_s3();
    let watched = Watched::new(&format!("archive = {{ files = 's3://stride/{}/a b' }}", uuid::Uuid::new_v4()));
    let (shop, site, all) = (&watched.shop, &watched.shop.site, watched.shop.live());
    let refused = Process::spawn(site.command("stride", "check").env("AWS_SECRET_ACCESS_KEY", "last-year")).wait();
    assert!(!refused.exits(2).says("SignatureDoesNotMatch").has("last-year"));
    watched.interrupt("run old", Point::MoveCommit, Signal::KILL).wait();
    wait_until("the piece has committed", || site.db.number("SELECT COUNT(*) FROM orders") == 10);
    assert_eq!(site.json("cancel 1")["tables"]["taxes"], 40);
    assert_eq!((site.json("restore old --run 1")["rows"].as_i64(), shop.live()), (Some(20), all));
    assert_eq!(site.json("restore old")["rows"], 0);
}
