//! Rows leave with their children, are in exactly one place, and come back as they were.

use crate::harness::{Database, Engine, Output, Site, archived_rows, files_under, sliced};
use serde_json::{Value, json};

pub const TABLES: [&str; 4] = ["orders", "items", "taxes", "notes"];
pub const BESIDE: &str = "archive = { suffix = '_old' }";
pub const COLD: &str = "archive = { source = 'cold' }";
pub const FILES: &str = "archive = { files = 'files' }";

/// Orders with two items each, a tax for each item, and a note that has no key of its own.
pub struct Shop {
    pub site: Site,
    pub cold: Database,
}

pub fn make_orders(db: &Database, orders: i64) {
    let series = db.engine.series(orders);
    db.run(&format!(
        "CREATE TABLE orders (id BIGINT PRIMARY KEY, n INT NOT NULL);
         CREATE TABLE items (order_id BIGINT, line INT, sku VARCHAR(9), PRIMARY KEY (order_id, line),
            FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
         CREATE TABLE taxes (id BIGINT PRIMARY KEY, order_id BIGINT, line INT,
            FOREIGN KEY (order_id, line) REFERENCES items (order_id, line) ON DELETE SET NULL);
         CREATE TABLE notes (order_id BIGINT, body VARCHAR(9), FOREIGN KEY (order_id) REFERENCES orders (id));
         CREATE INDEX taxes_by_item ON taxes (order_id, line); CREATE INDEX notes_by_order ON notes (order_id);
         INSERT INTO orders SELECT i, i % 3 FROM {series};
         INSERT INTO items SELECT id, 1, '' FROM orders UNION ALL SELECT id, 2, NULL FROM orders;
         INSERT INTO taxes SELECT order_id * 10 + line, order_id, line FROM items;
         INSERT INTO notes SELECT id, 'same' FROM orders UNION ALL SELECT id, 'same' FROM orders WHERE id % 2 = 0"
    ));
}

pub fn sorted(mut rows: Vec<Vec<String>>) -> Vec<Vec<String>> {
    rows.sort();
    rows
}

impl Shop {
    pub fn new(site: Site, cold: Engine, orders: i64) -> Self {
        let cold = Database::new(cold);
        make_orders(&site.db, orders);
        Self { site: site.with_source("cold", &cold.url, ""), cold }
    }

    /// Writes the job `old`, on two thirds of the orders.
    pub fn job(&self, keys: &str) {
        let children = if keys.contains("children") { "" } else { "children = 'all'" };
        self.site.jobs(&format!(
            "[jobs.old]\nsource = 'main'\ntable = 'orders'\nwhere = 'n > 0'\nchunk_size = 30\nretries = 0\n{children}\n{keys}"
        ));
    }

    pub fn live(&self) -> [Vec<Vec<String>>; 4] {
        TABLES.map(|table| sorted(self.site.db.run(&format!("SELECT * FROM {table}"))))
    }

    pub fn archived(&self, keys: &str) -> [Vec<Vec<String>>; 4] {
        TABLES.map(|table| {
            sorted(match keys {
                BESIDE => self.site.db.run(&format!("SELECT * FROM {table}_old")),
                COLD => self.cold.run(&format!("SELECT * FROM {table}")),
                _ => archived_rows(&self.site.path().join("files").join(table)),
            })
        })
    }

    /// Each table's live and archived rows together.
    pub fn everywhere(&self, keys: &str) -> [Vec<Vec<String>>; 4] {
        let (live, archived) = (self.live(), self.archived(keys));
        std::array::from_fn(|table| sorted([&live[table][..], &archived[table]].concat()))
    }

    #[track_caller]
    pub fn restore_where(&self, condition: &str) -> Output {
        crate::harness::Process::spawn(self.site.command("stride", "restore old --json --where").arg(condition)).wait()
    }
}

/// A run's skipped keys, each as `key: reason`.
#[track_caller]
pub fn left(output: Output) -> Vec<String> {
    let run = output.exits(1).json();
    assert_eq!(run["state"], "partial", "{run}");
    let named = run["skipped"].as_array().unwrap().iter();
    let mut named: Vec<_> =
        named.map(|row| format!("{}: {}", row["key"], row["error"]).replace(['"', '\\'], "")).collect();
    named.sort();
    named
}

fn moves_and_restores(engine: Engine, cold: Engine) {
    let shop = Shop::new(Site::embedded(engine), cold, 90);
    let (site, all) = (&shop.site, shop.live());
    for keys in [BESIDE, COLD, FILES] {
        shop.job(keys);
        let (run, tables) = (site.json("run old"), json!({ "orders": 60, "items": 120, "taxes": 120, "notes": 90 }));
        assert_eq!((&run["rows"], &run["tables"]), (&json!(60), &tables), "{keys}");
        assert_eq!((shop.everywhere(keys), site.db.number("SELECT MAX(n) FROM orders")), (all.clone(), 0), "{keys}");
        assert_eq!(shop.live().map(|rows| rows.len()), [30, 60, 60, 45]);
        if keys != FILES {
            assert_eq!(shop.restore_where("orders.n = 1 AND id < 45").ok().json()["tables"]["taxes"], 30);
            assert_eq!(shop.everywhere(keys), all);
        }
        let restore = site.json("restore old");
        assert_eq!(
            (&restore["rows"], &restore["restores"]),
            (&json!(if keys == FILES { 60 } else { 45 }), &json!(true))
        );
        assert_eq!((shop.live(), shop.archived(keys).concat().len()), (all.clone(), 0), "{keys}");
    }
    assert_eq!(site.json("restore old")["rows"], 0);
    assert_eq!(files_under(&site.path().join("files/_stride/restored")).len(), 12);
    shop.job("purge = true");
    assert_eq!(site.json("run old")["tables"]["taxes"], 120);
    assert_eq!(shop.live().map(|rows| rows.len()), [30, 60, 60, 45]);
}

#[test]
fn rows_move_with_their_children_and_come_back() {
    use Engine::{MariaDb, MySql, Postgres, Sqlite};
    for (live, cold) in sliced([(Postgres, MySql), (MySql, Sqlite), (MariaDb, MariaDb), (Sqlite, Postgres)]) {
        moves_and_restores(live, cold);
    }
}

#[test]
fn a_key_that_is_in_use_is_never_overwritten_and_its_row_is_named() {
    for (engine, keys) in sliced([(Engine::Postgres, BESIDE), (Engine::MariaDb, COLD), (Engine::Sqlite, BESIDE)]) {
        let shop = Shop::new(Site::embedded(engine), Engine::Postgres, 60);
        let (site, archive, suffix) =
            (&shop.site, if keys == COLD { &shop.cold } else { &shop.site.db }, if keys == COLD { "" } else { "_old" });
        shop.job(keys);
        site.stride("run old").ok();
        site.db.run("INSERT INTO orders VALUES (1, 7), (70, 7), (71, 7); INSERT INTO items VALUES (70, 1, 'new'), (71, 1, 'new')");
        site.db.run("INSERT INTO taxes VALUES (21, 70, 1)");
        let all = shop.everywhere(keys);
        let named = [("1", "orders", 1), ("70", "taxes", 21)]
            .map(|(key, table, id)| format!("{key}: the archive's table {table}{suffix} already has id {id}"));
        assert_eq!(left(site.stride("run old --json")), named, "{engine:?}");
        assert_eq!(
            (shop.everywhere(keys), site.db.number("SELECT COUNT(*) FROM orders WHERE n = 7")),
            (all.clone(), 2)
        );

        let named = ["1: the live table orders already has id 1", "2: the live table taxes already has id 21"];
        assert_eq!(left(site.stride("restore old --json")), named, "{engine:?}");
        assert_eq!((shop.everywhere(keys), archive.number(&format!("SELECT COUNT(*) FROM orders{suffix}"))), (all, 2));
        site.db.run("DELETE FROM taxes WHERE id = 21; DELETE FROM orders WHERE id = 1");
        assert_eq!(site.json("retry 3")["tables"]["orders"], 41);
        assert_eq!(shop.archived(keys).concat().len(), 0);
    }
}

#[test]
fn files_come_back_whole_by_their_run_and_need_no_store() {
    let shop = Shop::new(Site::embedded(Engine::Sqlite), Engine::Sqlite, 90);
    let (site, all) = (&shop.site, shop.live());
    shop.job(FILES);
    site.stride("restore old").exits(2).says("there is no archive at files");
    site.stride("run old --limit 1").ok();
    site.stride("restore old").exits(2).says("which archives, is unfinished");
    site.stride("cancel 1").ok();
    assert_eq!(site.json("run old")["rows"], 40);
    std::fs::remove_dir_all(site.path().join(".stride")).unwrap();
    shop.restore_where("id = 1").exits(2).says("files are restored whole");
    site.stride("restore old --run 7").exits(2).says("no file of run 7");
    assert_eq!(site.json("restore old --run 1 --yes")["rows"], 20);

    site.db.run("INSERT INTO orders VALUES (50, 0)");
    let named = left(site.stride("restore old --json --yes"));
    assert!(named.len() == 1 && named[0].ends_with(".parquet: the live table orders already has id 50"), "{named:?}");
    site.db.run("DELETE FROM orders WHERE id = 50");
    let child = files_under(&site.path().join("files/taxes")).pop().unwrap();
    let bytes = std::fs::read(&child).unwrap();
    std::fs::write(&child, &bytes[..bytes.len() / 2]).unwrap();
    site.stride("retry 2").exits(1).says("it is not as Stride wrote it");
    std::fs::write(&child, bytes).unwrap();
    site.stride("retry 2").ok();
    assert_eq!(shop.live(), all);
}

#[test]
fn check_plan_and_a_dry_run_show_the_tables_and_change_nothing() {
    let shop = Shop::new(Site::embedded(Engine::Postgres), Engine::MariaDb, 90);
    let (site, all) = (&shop.site, shop.live());
    shop.job(COLD);
    site.db.run("DROP INDEX taxes_by_item");
    for (command, status) in [("check", 2), ("plan old", 0), ("run old --dry-run", 0)] {
        let output =
            site.stride(command).exits(status).says("no index of \"taxes\" starts with \"order_id\", \"line\"");
        let words = output.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        let tables = "orders - 60 cold/orders items orders (order_id) 120 cold/items notes orders (order_id) 90 cold/notes \
            taxes items (order_id, line) 120 cold/taxes";
        assert!(words.contains(tables), "{}", output.stdout);
    }
    assert_eq!(site.json("run old --dry-run")["changes"]["deleted"], 20);
    assert_eq!((shop.live(), shop.cold.run("SHOW TABLES").len()), (all, 0));
    site.write("keys", "1\n2\n3");
    assert_eq!(site.json("run old --keys keys")["tables"]["items"], 4);
    let (moved, tried) = (shop.archived(COLD), site.json("restore old --key 2 --dry-run"));
    assert_eq!((&tried["tables"][1]["rows"], shop.archived(COLD)), (&json!(2), moved));
    assert_eq!(site.json("restore old --key 2")["rows"], 1);
    shop.job(&format!("{COLD}\nmax_rows = 58"));
    site.stride("run old").exits(1).says("more rows than `max_rows` = 58");
}

#[test]
fn what_cannot_go_together_is_refused_from_the_file() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 1);
    for (keys, cause) in [
        ("purge = true\nundo = true", "use `archive` in place of `purge`"),
        ("purge = true\narchive = { suffix = '_old' }", "more than one action"),
        ("purge = true\nsql = 'DELETE FROM t WHERE {chunk}'", "more than one action"),
        ("purge = true\nverify = 'n > 0'", "`verify` tests the job's rows"),
        ("archive = {}", "the archive would be the table itself"),
        ("archive = { suffix = '_old' }\nledger = false", "needs its ledger"),
        ("archive = { source = 'clod' }", "has no [sources.clod]"),
        ("archive = { files = 'gs://bucket' }", "`files` names no place"),
        ("children = 'all'\nsql = 'DELETE FROM t WHERE {chunk}'", "add `purge` or `archive`"),
        ("purge = true\nchildren = ['u']", "there is no such table"),
    ] {
        site.refuses(keys, cause);
    }
    site.stride("restore j").exits(2).says("the job has no `archive`");
}

#[test]
#[ignore = "long"]
fn each_part_of_a_fleet_has_an_archive_of_its_own() {
    let (other, cold) = (Database::new(Engine::MariaDb), Database::new(Engine::Postgres));
    let site = Site::embedded(Engine::Postgres).with_source("other", &other.url, "").with_source("cold", &cold.url, "");
    for (db, number) in [(&site.db, 0), (&site.db, 1), (&other, 0)] {
        db.counters(&format!("t_{number}"), 10 + number);
        db.run(&format!(
            "CREATE TABLE c_{number} AS SELECT id AS t_id FROM t_{number}; CREATE INDEX i_{number} ON c_{number} (t_id)"
        ));
    }
    let job =
        |keys: &str| site.jobs(&format!("[jobs.j]\nsources = ['main', 'other']\ntables = ['t_{{0..1}}']\n{keys}"));
    job("purge = true\nchildren = ['c_0.t_id']");
    site.stride("run j").exits(2).says("could be a child of either");
    let tables = json!({ "t_0": 20, "c_0": 20, "t_1": 11, "c_1": 11 });
    for keys in [BESIDE, COLD, FILES] {
        job(&format!("{keys}\nchildren = ['c_{{n}}.t_id']"));
        assert_eq!(site.json("run j")["tables"], tables, "{keys}");
        let archived = match keys {
            BESIDE => other.number("SELECT COUNT(*) FROM c_0_old"),
            COLD => cold.number("SELECT COUNT(*) FROM other_c_0"),
            _ => archived_rows(&site.path().join("files/c_0/other")).len() as i64,
        };
        assert_eq!((archived, other.number("SELECT COUNT(*) FROM c_0")), (10, 0));
        assert_eq!(site.json("restore j --part other/*")["tables"], json!({ "t_0": 10, "c_0": 10 }));
        assert_eq!(site.json("restore j")["rows"], Value::from(21));
    }
    site.jobs("[jobs.j]\nsource = 'main'\ntables = ['t_0', 't_0_old']\narchive = { suffix = '_old' }");
    site.stride("run j").exits(2).says("main/t_0_old is one of the job's parts");
}
