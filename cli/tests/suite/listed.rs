//! `--keys`: a run over listed keys, and no others.

use crate::harness::{Engine, INC, Process, Site};
use crate::{fleets, undo};
use serde_json::json;

fn done(site: &Site) -> Vec<String> {
    site.db.run("SELECT id FROM t WHERE n = 1 ORDER BY id").concat()
}

#[test]
fn each_listed_key_is_done_once_and_the_file_is_needed_only_to_start() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 1_000);
        site.job(&format!("{INC}\nchunk_size = 2\nrange_size = 2\nundo = true"));
        site.write("keys.csv", "\u{feff}To erase\r\n\r\nName;ID\r\nAnn;900\r\n\"Lee; Bo\";7\r\nAnn;900\r\nCy;007\r\nDi;5000\r\nEd;8\r\nFy;3\r\n");
        site.stride("run j --keys keys.csv --dry-run").ok().says("one chunk: 2 rows");
        assert_eq!(site.stride("run j --keys keys.csv --limit 1 --json").json()["state"], "paused");
        site.write("other.txt", "1\n");
        site.stride("run j --keys other.txt").exits(2);
        std::fs::remove_file(site.path().join("keys.csv")).unwrap();
        site.stride("resume 1").ok();
        let _server = site.serve();
        let run = site.ended(1);
        assert_eq!((&run["rows"], &run["missing"]), (&json!(4), &json!(1)), "{engine:?}");
        assert_eq!((done(&site), site.db.tally("t").len()), (["3", "7", "8", "900"].map(String::from).into(), 2));
        site.stride("undo 1").ok();
        assert_eq!((site.db.tally("t"), undo::records(&site).len()), (vec![(0, 1_000)], 1));
    }
}

#[test]
fn an_empty_list_does_no_row_and_a_value_that_is_no_key_is_refused_with_its_line() {
    let site = Site::embedded(Engine::Postgres);
    site.db.counters("t", 10);
    site.job(INC);
    for empty in ["", "\n \n", "id\n"] {
        site.write("keys", empty);
        assert_eq!(site.json("run j --keys keys --new")["rows"], 0);
    }
    for (text, cause) in [("1\n\n2x\n", "line 3"), ("1\n1.23457E+11\n", "line 2"), ("1\n2) OR (1 = 1\n", "line 2")] {
        site.write("keys", text);
        site.stride("run j --keys keys").exits(2).says(cause);
    }
    site.stride("run j --keys nowhere").exits(2).says("cannot read nowhere");
    site.write("keys", "user,order\n4,5\n");
    site.stride("run j --keys keys").exits(2).says("--column");
    let stdin = std::fs::File::open(site.path().join("keys")).unwrap();
    let piped = site.command("stride", "run j --keys - --column Order").stdin(stdin).output().unwrap();
    assert!(piped.status.success() && done(&site) == ["5"], "{piped:?}");

    site.db.run("DROP TABLE t; CREATE TABLE t (id UUID PRIMARY KEY, n INT)");
    site.write("keys", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11\na0eebc99-9c0b\n");
    Process::spawn(&mut site.command("stride", "run j --keys keys")).wait().exits(2).says("line 2");
}

#[test]
fn spellings_that_a_collation_takes_for_one_key_count_once() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let kind = match engine {
            Engine::Postgres => {
                site.db
                    .run("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
                "TEXT COLLATE loose"
            }
            Engine::Sqlite => "TEXT COLLATE NOCASE",
            _ => "VARCHAR(9)",
        };
        site.db.run(&format!("CREATE TABLE t (shop INT, id {kind}, n INT DEFAULT 0, PRIMARY KEY (shop, id))"));
        site.db.run("INSERT INTO t (shop, id) VALUES (1, 'ann'), (1, 'b,o'), (1, 'o''neil'), (1, 'zed'), (2, 'ann')");
        site.job(&format!("{INC}\nchunk_size = 1"));
        site.write("keys", "id,shop\nANN,1\n\"b,o\",1\no'neil,1\nann,1\nAnn,1\nzed,2\n");
        let run = site.json("run j --keys keys");
        assert_eq!((&run["rows"], &run["missing"]), (&json!(3), &json!(1)), "{engine:?}");
        assert_eq!(
            (done(&site), site.db.tally("t")),
            (["ann", "b,o", "o'neil"].map(String::from).into(), vec![(0, 2), (1, 3)])
        );
    }
}

#[test]
fn a_key_is_missing_only_if_no_part_has_it() {
    let layout = [(Engine::Postgres, &["t_0"][..]), (Engine::MariaDb, &["t_0"])];
    let (site, dbs) = fleets::shops(Site::embedded(Engine::Sqlite), layout);
    dbs[1].run("UPDATE t_0 SET id = id + 100");
    fleets::job(&site, &format!("sources = ['shop_*']\ntables = ['t_0']\n{}", fleets::ADD));
    site.write("keys", "1\n50\n101\n102\n");
    let run = site.json("run j --keys keys");
    assert_eq!((&run["rows"], &run["missing"]), (&json!(3), &json!(1)));
    assert_eq!(dbs.map(|db| db.tally("t_0")[1]), [(1, 1), (1, 2)]);
}
