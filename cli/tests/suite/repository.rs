//! Jobs in files of their own, checked without a server.

use crate::harness::{Engine, Site};
use serde_json::{Value, json};

fn site() -> Site {
    let mut site = Site::embedded(Engine::Sqlite);
    site.head = format!("include = ['jobs/*.toml']\n{}", site.head);
    site.jobs("[defaults]\nretries = 0");
    site.db.counters("t", 10);
    std::fs::create_dir(site.path().join("jobs")).unwrap();
    site.write("jobs/a.toml", "\u{feff}[jobs.count]\r\ntable = 't'\r\nsql = { file = 'count.sql' }\r\n");
    site.write("jobs/count.sql", "\u{feff}-- One more.\r\nUPDATE t SET n = n + 1\r\nWHERE {chunk};\r\n");
    site
}

#[test]
fn included_jobs_and_sql_files_run_and_their_mistakes_name_file_and_line() {
    let site = site();
    site.stride("run count").ok();
    assert_eq!(site.db.tally("t"), [(1, 10)]);
    for (text, cause, place) in [
        ("\n[jobs.count]\nsql = 'SELECT 1'", "jobs/a.toml", "jobs/b.toml:2"),
        ("[jobs.other]\n\ntabel = 't'", "did you mean `table`", "jobs/b.toml:3"),
        ("[jobs.other]\nsql = { file = 'none.sql' }", "none.sql", "jobs/b.toml:2"),
        ("[store]\nkeep = '1d'", "store", "jobs/b.toml:1"),
    ] {
        site.write("jobs/b.toml", text);
        for command in ["check --offline", "run count"] {
            site.stride(command).exits(2).says(cause).says(place);
        }
    }
    site.write("jobs/b.toml", "");
    site.write("jobs/count.sql", "UPDATE t SET n = n + 1");
    site.stride("check --offline").exits(2).says("{chunk}").says("jobs/count.sql");
}

#[test]
fn an_offline_check_needs_no_variable_and_makes_no_store() {
    let site = Site::embedded(Engine::Sqlite);
    let file = "[store]\nurl = '${STORE}'\n[kafka]\nbrokers = '${BROKERS}'\n[api]\ntoken = '${TOKEN}'\n[sources.a]\nurl = '${A}'
        [jobs.fine]\nsql = 'SELECT :given'\nnotify = { url = '${HOOK}', format = 'feishu', secret = '${SIGN}' }";
    site.write("stride.toml", file);
    site.stride("check --offline").ok().says("no problems");
    site.write("stride.toml", &format!("{file}\n[jobs.fired]\ncron = '0 2 * * *'\nsql = 'SELECT :lacking'"));
    site.stride("check fine --offline").ok();
    site.stride("check fien --offline").exits(2).says("did you mean `fine`");
    let found = site.stride("check --offline --json").exits(2).json();
    let error = found["findings"].as_array().unwrap().iter().find(|finding| finding["level"] == "error").unwrap();
    assert_eq!([&found["problems"], &error["location"]], [&json!(1), &json!("stride.toml:14")]);
    assert!(!site.path().join(".stride").exists());
}

#[test]
fn a_dry_apply_shows_each_key_and_what_would_fire_at_once() {
    let site = site();
    site.stride("apply").ok();
    site.write("jobs/count.sql", "UPDATE t SET n = n + 2 WHERE {chunk}");
    site.write("jobs/b.toml", "[jobs.often]\nevery = '1h'\nsql = 'SELECT 1'");
    site.stride("apply --dry-run").ok().says("n = n + 1").says("n = n + 2").says("often would fire at once");
    assert_eq!(site.json("apply --dry-run")[0]["differences"][0]["key"], "sql");
    assert_eq!(site.list("jobs").len(), 1);
}

#[test]
fn the_schema_describes_every_key_of_a_job_and_init_points_at_it() {
    let site = Site::embedded(Engine::Sqlite);
    site.stride("init").ok();
    let read = |name| std::fs::read_to_string(site.path().join(name)).unwrap();
    let schema = site.stride("schema").ok().json();
    assert!(read("stride.toml").starts_with("#:schema ./stride.schema.json\n"));
    assert_eq!(serde_json::from_str::<Value>(&read("stride.schema.json")).unwrap(), schema);
    let (keys, manual) = (
        schema["definitions"]["Job"]["properties"].as_object().unwrap(),
        include_str!("../../../docs/configuration.md"),
    );
    assert!(keys.len() > 50);
    for (key, described) in keys {
        assert!(described["description"].is_string() && manual.contains(&format!("`{key}")), "{key}");
    }
}
