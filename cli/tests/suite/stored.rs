//! Stores and ledgers as earlier releases wrote them. The files in `tests/stored` never change.

use crate::harness::{Engine, Process, Site};
use serde_json::json;
use std::path::Path;

#[test]
fn the_first_format_opens_and_its_unfinished_runs_go_on_exactly_once() {
    let format = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1");
    let read = |name: &str| std::fs::read_to_string(format.join(name)).unwrap();
    for engine in Engine::ALL {
        let site = Site::embedded(engine);
        site.db.run(&read(&format!("{engine:?}.sql").to_lowercase()));
        site.write("stride.toml", &read("stride.toml"));
        let stride = |arguments: &str| {
            let mut command = site.command("stride", &format!("{arguments} --json"));
            Process::spawn(command.env("DATABASE_URL", &site.db.url)).wait()
        };
        let (paused, partial) = (stride("status 1").json(), stride("status 2").json());
        assert_eq!((&paused["state"], &paused["rows"]), (&json!("paused"), &json!(12)), "{engine:?}");
        assert_eq!((&partial["state"], &partial["skipped"][0]["key"]), (&json!("partial"), &json!("k07")));
        assert_eq!(stride("jobs").ok().json()[0]["next"], "2098-12-31T18:00:00Z");
        stride("events 1").ok().says("planned");
        assert!(!stride("apply --dry-run").ok().has("\"changed\""));

        let finished = stride("run by_ids").ok().json();
        assert_eq!((&finished["id"], &finished["rows"]), (&json!(1), &json!(20)));
        site.db.run("UPDATE named SET step = 1");
        assert_eq!(stride("retry 2").ok().json()["rows"], 10);
        assert_eq!([site.db.tally("counters"), site.db.tally("named")], [[(1, 20)], [(1, 10)]]);
        assert_eq!(stride("run by_ids").ok().json()["id"], 3);
    }
}
