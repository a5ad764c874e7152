//! An undo takes back exactly what committed, and keeps what the application has written since.

use crate::harness::{COPY, Engine, INC, LIST, Site, wait_until};
use serde_json::{Value, json};

const RAISE: &str = "read = 'SELECT id, n + 1 AS n FROM t WHERE {chunk}'\nwrite = {}";
const PURGE: &str = "sql = 'DELETE FROM t WHERE {chunk}'";

/// A job that updates the rows whose id is in a column of its chunk's rows.
pub fn of_chunk(column: &str) -> String {
    format!("sql = 'UPDATE t SET n = n + 1 WHERE id IN (SELECT {column} FROM (SELECT * FROM t WHERE {{chunk}}) AS s)'")
}

/// The table `t`, whose rows also have a `note`.
fn noted(engine: Engine, rows: i64) -> Site {
    let site = Site::embedded(engine);
    site.db.counters("t", rows);
    site.db.run("ALTER TABLE t ADD note VARCHAR(20) DEFAULT 'old'");
    site
}

/// Starts `j` with these keys and `undo`, and returns the run's number.
#[track_caller]
pub fn recorded(site: &Site, keys: &str) -> Value {
    site.job(&format!("{keys}\nundo = true"));
    site.json("run j --new")["id"].clone()
}

/// Its conflicts, each as `key: reason`.
#[track_caller]
fn conflicts(site: &Site, command: &str) -> Vec<String> {
    let undo = site.stride(&format!("{command} --json")).exits(1).json();
    assert_eq!(undo["state"], "partial", "{undo}");
    let named = undo["skipped"].as_array().unwrap().iter();
    let mut named: Vec<_> = named.map(|row| format!("{}: {}", row["key"], row["error"]).replace('"', "")).collect();
    named.sort();
    named
}

pub fn records(site: &Site) -> Vec<String> {
    let catalogue = match site.db.engine {
        Engine::Sqlite => "SELECT name FROM sqlite_schema WHERE name",
        Engine::Postgres => "SELECT tablename::text FROM pg_tables WHERE tablename",
        _ => "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name",
    };
    site.db.run(&format!("{catalogue} LIKE 'stride_undo%'")).concat()
}

#[test]
fn later_writes_stay_and_those_to_a_changed_column_are_conflicts_until_forced() {
    for engine in Engine::all() {
        let site = noted(engine, 250);
        for (keys, run) in [(INC, 1), (LIST, 5), (RAISE, 9)] {
            site.db.run("DELETE FROM t WHERE id = 9; INSERT INTO t VALUES (9, 0, 'old'); UPDATE t SET n = 0");
            assert_eq!(recorded(&site, keys), run);
            assert_eq!(site.json(&format!("status {run}"))["undo"]["rows"], 250);
            site.db.run("UPDATE t SET note = 'new' WHERE id <= 5; UPDATE t SET n = 50 WHERE id IN (7, 207)");
            site.db.run("DELETE FROM t WHERE id = 9; INSERT INTO t VALUES (300, 1, 'old')");
            let written = "n has been written since the run";
            let named = [
                format!("207: {written}"),
                format!("7: {written}"),
                "9: its row has been deleted since the run".into(),
            ];
            for _ in 0..2 {
                assert_eq!(conflicts(&site, &format!("undo {run}")), named, "{engine:?} {keys}");
                assert_eq!(site.db.tally("t"), [(0, 247), (1, 1), (50, 2)]);
            }
            assert_eq!(conflicts(&site, &format!("undo {run} --force")), named[2..]);
            site.db.run("DELETE FROM t WHERE id = 300");
            assert_eq!(site.db.tally("t"), [(0, 249)]);
            assert_eq!(site.db.number("SELECT COUNT(*) FROM t WHERE note = 'new'"), 5);
        }
    }
}

#[test]
fn a_run_is_undone_from_any_state_of_rest_and_then_cannot_go_on() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, CHECK (id <> 150 OR n = 0))");
        site.db.run(&format!("INSERT INTO t SELECT i, 0 FROM {}", engine.series(300)));
        let ends = [("", "--limit 1", "paused"), ("", "", "failed"), ("max_skipped = 1", "", "partial")];
        for (keys, flags, state) in ends {
            site.job(&format!("{INC}\nrange_size = 100\n{keys}"));
            let run = site.stride(&format!("run j --undo {flags} --json")).json();
            assert!(run["state"] == state && run["rows"] != 0, "{run}");
            let (id, undo) = (&run["id"], site.json(&format!("undo {}", run["id"])));
            assert_eq!((&undo["rows"], &undo["undoes"], site.db.tally("t")), (&run["rows"], id, vec![(0, 300)]));
            site.stride(&format!("status {id}")).says(&format!("undone by run {}", undo["id"]));
            site.stride(&format!("retry {id}")).exits(2).says("has been undone");
            site.stride(&format!("undo {}", undo["id"])).exits(2).says("is itself the undo");
        }
        site.db.run("UPDATE t SET n = 1 WHERE id = 1");
        assert_eq!((&site.json("undo 1")["rows"], site.db.tally("t")), (&json!(0), vec![(0, 299), (1, 1)]));
        site.stride("run j --undo").exits(1);
        site.db.run("UPDATE t SET n = 9 WHERE id = 2");
        site.stride("undo 8").exits(1);
        site.stride("run j").exits(2).says("its undo has left some rows");
    }
}

#[test]
fn deleted_rows_come_back_unless_their_key_or_a_unique_value_is_in_use_again() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let key = match engine {
            Engine::Postgres => "INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            Engine::Sqlite => "INTEGER PRIMARY KEY",
            _ => "INT AUTO_INCREMENT PRIMARY KEY",
        };
        site.db.run(&format!("CREATE TABLE t (id {key}, n INT UNIQUE, twice INT GENERATED ALWAYS AS (2 * n) STORED)"));
        site.db.run(&format!("INSERT INTO t (n) SELECT i FROM {} ORDER BY i", engine.series(250)));
        let all = || site.db.run("SELECT * FROM t ORDER BY id");
        let (before, given) = (all(), if engine == Engine::Postgres { "OVERRIDING SYSTEM VALUE" } else { "" });
        recorded(&site, &format!("{PURGE}\nwhere = 'n > 2'"));
        site.db.run(&format!("INSERT INTO t (id, n) {given} VALUES (7, -7), (999, 120)"));
        let named = conflicts(&site, "undo 1");
        assert!(named[0].starts_with("120: ") && named[1].contains("key is in use again"), "{named:?}");
        assert_eq!((named.len(), all().len()), (2, 250));
        site.db.run("DELETE FROM t WHERE id IN (7, 999)");
        assert_eq!(site.json("retry 2")["state"], "succeeded");
        assert_eq!(all(), before, "{engine:?}");
    }
}

#[test]
fn rows_that_write_inserted_go_unless_they_were_changed_or_have_children() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 250);
        site.db.run("CREATE TABLE u (id INT PRIMARY KEY, n INT)");
        site.db.run("CREATE TABLE c (u INT, FOREIGN KEY (u) REFERENCES u (id) ON DELETE CASCADE)");
        recorded(&site, COPY);
        site.db.run("UPDATE u SET n = 5 WHERE id = 7; INSERT INTO c VALUES (8); INSERT INTO u VALUES (300, 5)");
        let named = conflicts(&site, "undo 1");
        assert!(named[0].starts_with("7: n has been") && named[1].ends_with("now refers to it"), "{named:?}");
        assert_eq!((site.db.tally("u"), site.db.number("SELECT u FROM c")), (vec![(0, 1), (5, 2)], 8));

        let upsert = recorded(
            &site,
            "read = 'SELECT id, 1 AS n FROM t WHERE {chunk}'\nwrite = { table = 'u', mode = 'upsert' }",
        );
        assert_eq!(site.db.tally("u"), [(1, 250), (5, 1)]);
        site.stride(&format!("undo {upsert}")).ok();
        assert_eq!(site.db.run("SELECT * FROM u ORDER BY id").concat(), ["7", "5", "8", "0", "300", "5"]);

        let serial = ["SERIAL", "INTEGER"][usize::from(engine == Engine::Sqlite)];
        site.db.run(&format!("CREATE TABLE log (no {serial} PRIMARY KEY, n INT); INSERT INTO log (n) VALUES (7)"));
        let logged =
            recorded(&site, "read = 'SELECT id AS n FROM t WHERE {chunk}'\nwrite = { table = 'log', mode = 'insert' }");
        assert_eq!(site.json(&format!("undo {logged}"))["rows"], 250);
        assert_eq!(site.db.run("SELECT * FROM log"), [["1", "7"]], "{engine:?}");
    }
}

#[test]
fn a_column_that_the_database_sets_makes_no_conflict() {
    for engine in Engine::all() {
        let site = noted(engine, 30);
        site.db.run(match engine {
            Engine::Postgres => {
                "ALTER TABLE t ADD at TIMESTAMP;
                 CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at = clock_timestamp(); RETURN NEW; END';
                 CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION stamp()"
            }
            Engine::Sqlite => {
                "ALTER TABLE t ADD at;
                 CREATE TRIGGER stamp AFTER UPDATE OF n, note ON t BEGIN UPDATE t SET at = random() WHERE id = NEW.id; END"
            }
            _ => "ALTER TABLE t ADD at DATETIME(6) ON UPDATE CURRENT_TIMESTAMP(6)",
        });
        for keys in [INC, RAISE, "sql = 'UPDATE t SET n = n + 1, at = NULL WHERE {chunk}'", PURGE] {
            let run = recorded(&site, keys);
            site.db.run(&format!("UPDATE t SET note = 'after {run}' WHERE id < 9"));
            site.stride(&format!("undo {run}")).ok();
            assert_eq!(site.db.tally("t"), [(0, 30)], "{engine:?} {keys}");
        }
    }
}

#[test]
fn what_a_trigger_changed_in_the_row_comes_back_but_a_version_never_goes_back() {
    for engine in Engine::all() {
        let site = noted(engine, 30);
        site.db.run("ALTER TABLE t ADD version INT DEFAULT 0");
        site.db.run(match engine {
            Engine::Postgres => {
                "CREATE FUNCTION clear() RETURNS trigger LANGUAGE plpgsql AS
                   'BEGIN IF NEW.n = 1 THEN NEW.note = NULL; END IF; NEW.version = NEW.version + 1; RETURN NEW; END';
                 CREATE TRIGGER clear BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION clear()"
            }
            Engine::Sqlite => {
                "CREATE TRIGGER clear AFTER UPDATE OF n ON t BEGIN UPDATE t SET note = NULL WHERE id = NEW.id AND n = 1;
                   UPDATE t SET version = version + 1 WHERE id = NEW.id; END"
            }
            _ => {
                "CREATE TRIGGER clear BEFORE UPDATE ON t FOR EACH ROW
                 BEGIN IF NEW.n = 1 THEN SET NEW.note = NULL; END IF; SET NEW.version = NEW.version + 1; END"
            }
        });
        for (keys, version) in [(INC, "2"), (RAISE, "4")] {
            site.stride(&format!("undo {}", recorded(&site, keys))).ok();
            assert_eq!(site.db.run("SELECT DISTINCT n, note, version FROM t"), [["0", "old", version]], "{engine:?}");
        }
    }
}

#[test]
fn a_change_of_case_or_of_a_trailing_space_is_seen_whatever_the_collation() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let collation = if engine == Engine::Sqlite { "COLLATE NOCASE" } else { "" };
        site.db.run(&format!(
            "CREATE TABLE t (shop INT, code VARCHAR(9), name VARCHAR(9) {collation}, PRIMARY KEY (shop, code));
             INSERT INTO t VALUES (1, 'a', 'ann'), (1, 'b''', 'bo'), (2, 'a', 'cy'), (2, 'é', 'DI')"
        ));
        recorded(&site, "sql = 'UPDATE t SET name = UPPER(name) WHERE {chunk}'");
        site.db.run("UPDATE t SET name = 'Bo' WHERE name = 'BO'; UPDATE t SET name = 'CY ' WHERE name = 'CY'");
        site.db.run("UPDATE t SET name = 'Dinah' WHERE name = 'DI'");
        assert_eq!(conflicts(&site, "undo 1").len(), 2, "{engine:?}");
        assert_eq!(site.db.run("SELECT name FROM t ORDER BY shop, code").concat(), ["ann", "Bo", "CY ", "Dinah"]);
    }
}

#[test]
fn what_no_undo_takes_back_is_a_doubt_before_any_row_changes() {
    for engine in Engine::all() {
        let mut site = noted(engine, 30);
        site.head = site.head.replace("data.db", "data.db?foreign_keys=on");
        site.db.run("CREATE TABLE c (t BIGINT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE SET NULL)");
        let logging = "sql = ['UPDATE t SET n = n + 1 WHERE {chunk}', 'INSERT INTO c SELECT id FROM t WHERE {chunk}']";
        site.db.run("ALTER TABLE t ADD parent INT");
        for (keys, gap) in [
            (&*format!("{RAISE}\ncommand = ['cat']"), "is not `pure`"),
            (&format!("{INC}\nafter = {{ sql = 'DELETE FROM c' }}"), "`after` is not recorded"),
            (PURGE, "cascades"),
            (&of_chunk("parent"), "other rows of its table"),
            (logging, "another table"),
        ] {
            site.job(keys);
            site.stride("run j --undo").exits(2).says(gap).says("--yes");
        }
        assert_eq!((site.db.tally("t"), site.list("runs").len()), (vec![(0, 30)], 0));
        site.stride("run j --undo --yes").ok();
        site.stride("undo 1").ok();
        assert_eq!((site.db.tally("t"), site.db.number("SELECT COUNT(*) FROM c")), (vec![(0, 30)], 30));
        site.does(INC);
        site.stride("undo 3").exits(2).says("kept no record");
        site.refuses(&format!("{}\nverify = 'n > 0'", of_chunk("parent")), "`verify` would not test them");
        assert_eq!(site.json(&format!("undo {}", recorded(&site, &of_chunk("id"))))["rows"], 30);
        if engine == Engine::Sqlite {
            site.job("sql = 'UPDATE OR REPLACE t SET n = 1 WHERE {chunk}'");
            site.stride("run j --undo").exits(2).says("REPLACE deletes");
        }
        site.db
            .run("DROP TABLE c; DROP TABLE t; CREATE TABLE t (id INT NOT NULL, n INT); CREATE INDEX by_id ON t (id)");
        if engine != Engine::Sqlite {
            site.refuses(&format!("{INC}\nkey = 'id'\nundo = true"), "no primary key");
        }
    }
}

#[test]
fn a_run_that_is_amended_or_whose_table_is_altered_is_still_undone_whole() {
    for engine in Engine::all() {
        let site = noted(engine, 300);
        site.job(&format!("{INC}\nrange_size = 100\nundo = true"));
        site.stride("run j --limit 1");
        site.job("sql = \"UPDATE t SET note = 'new' WHERE {chunk}\"\nrange_size = 100");
        site.stride("run j --amend").ok();
        site.db.run("ALTER TABLE t ADD more INT DEFAULT 3; ALTER TABLE t RENAME COLUMN note TO remark");
        site.stride("undo 1").exits(1).says("no longer has the column \"note\"");
        site.db.run("ALTER TABLE t RENAME COLUMN remark TO note");
        assert_eq!(site.json("undo 1")["rows"], 300);
        assert_eq!(site.db.run("SELECT DISTINCT n, note, more FROM t"), [["0", "old", "3"]], "{engine:?}");
    }
}

#[test]
fn an_undo_gives_way_to_a_held_row_and_judges_it_once_it_is_free() {
    for engine in Engine::servers() {
        let (site, change) =
            (noted(engine, 250), "UPDATE t SET n = 50 WHERE id = 7; UPDATE t SET note = 'new' WHERE id = 8");
        recorded(&site, INC);
        let mut application = site.db.session();
        application.run(&format!("BEGIN; {change}"));
        let mut undo = site.spawn("stride", "undo 1 --json");
        wait_until("all else is undone", || site.db.tally("t") == [(0, 248), (1, 2)]);
        application.run("COMMIT");
        assert_eq!(undo.wait().exits(1).json()["skipped"][0]["key"], "7");
        assert_eq!(site.db.tally("t"), [(0, 249), (50, 1)], "{engine:?}");
    }
}

#[test]
fn the_record_goes_on_request_or_with_its_run_and_one_that_is_missed_is_no_success() {
    for engine in Engine::all() {
        let site = noted(engine, 30);
        recorded(&site, INC);
        let record = site.json("status 1")["undo"].clone();
        assert!(record["bytes"].as_i64() > Some(0) && record["until"].is_string(), "{record}");
        site.stride("undo 1 --forget").ok();
        assert_eq!((records(&site).len(), &site.json("status 1")["undo"]), (0, &Value::Null));
        site.stride("undo 1").exits(2).says("has had its record dropped");
        recorded(&site, INC);
        site.db.run(&format!("DROP TABLE {}", records(&site)[0]));
        site.stride("undo 2").exits(1);
        recorded(&site, INC);
        let site = site.with("[store]\nkeep = '1ms'");
        site.does(INC);
        assert_eq!((records(&site).len(), site.db.tally("t")), (0, vec![(4, 30)]), "{engine:?}");
    }
}

#[test]
fn default_privileges_do_not_open_the_record_to_others() {
    let site = noted(Engine::Postgres, 30);
    site.db.run("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC");
    recorded(&site, INC);
    let may_read =
        |table: &str| site.db.number(&format!("SELECT has_table_privilege('public', '{table}', 'SELECT')::int"));
    site.db.run("CREATE TABLE later (n INT)");
    assert_eq!(["t", &records(&site)[0], "later"].map(may_read), [0, 0, 1]);
}

#[test]
fn a_fleet_is_undone_as_one() {
    let layout = Engine::ALL.map(|engine| (engine, &["t_0", "t_1"][..]));
    let (site, dbs) = crate::fleets::shops(Site::embedded(Engine::Sqlite), layout);
    crate::fleets::job(&site, &format!("sources = ['shop_*']\ntables = ['t_{{0..1}}']\n{}", crate::fleets::ADD));
    assert_eq!(site.json("run j --undo")["undo"]["rows"], 240);
    dbs[1].run("UPDATE t_1 SET n = 50 WHERE id = 7");
    site.stride("undo 1").exits(1).says("shop_1/t_1");
    assert_eq!(site.json("undo 1 --force")["rows"], 1);
    assert!(dbs.iter().all(|db| ["t_0", "t_1"].iter().all(|table| db.tally(table) == [(0, 30)])));
}
