//! Roles, `--server` and the audit trail.

use crate::api::{Api, operations};
use crate::harness::{Engine, Output, Process, Site};
use serde_json::{Value, json};

pub const TOKENS: &str = "[api.tokens.vera]\ntoken = 'vera-key'\nrole = 'viewer'
    [api.tokens.olga]\ntoken = 'olga-key'\nrole = 'operator'
    [api.tokens.adam]\ntoken = 'adam-key'\nrole = 'admin'
    [api.tokens.paul]\ntoken = 'paul-key'\nrole = 'admin'\njobs = ['pay-*']";

/// A person with a token, and neither the file nor a database's password.
pub struct Person<'a> {
    site: &'a Site,
    url: String,
    token: String,
}

impl<'a> Person<'a> {
    pub fn new(site: &'a Site, server: &Process, name: &str) -> Self {
        Self { site, url: server.url(), token: format!("{name}-key") }
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        let mut command = self.site.command("stride", &format!("{arguments} --server {} --config none.toml", self.url));
        Process::spawn(command.env("STRIDE_TOKEN", &self.token))
    }

    #[track_caller]
    pub fn stride(&self, arguments: &str) -> Output {
        self.spawn(arguments).wait()
    }
}

fn about(operation: &str, job: &str, run: i64) -> String {
    operation.replace("{job}", job).replace("{id}", &run.to_string()).replace("{name}", "t")
}

fn deeds(lines: &Value) -> Vec<String> {
    let worded = |line: &Value| {
        let who = line["actor"].as_str().unwrap();
        let refused = if line["refused"].is_null() { "" } else { " refused" };
        format!("{} {}{refused}", if who.contains('@') { "user" } else { who }, line["action"].as_str().unwrap())
    };
    lines.as_array().unwrap().iter().rev().map(worded).collect()
}

#[test]
fn every_route_takes_its_role_and_shows_nothing_of_other_jobs() {
    let site = Site::embedded(Engine::Sqlite).with(TOKENS).with("[consumer]\nallow_commands = true");
    site.jobs(
        "[jobs.hush]\ncommand = ['sh', '-c', 'echo hush >&2']\n[jobs.pay-out]\nsql = 'SELECT 1'
        [jobs.pay-day]\n[jobs.hush-after]\nneeds = 'pay-day'\nsql = 'SELECT 1'",
    );
    ["hush", "pay-out", "pay-day"].iter().for_each(|job| drop(site.stride(&format!("run {job}")).ok()));
    let server = site.serve();
    let [vera, olga, adam, paul] =
        ["vera", "olga", "adam", "paul"].map(|name| Api::bearing(&server, &format!("{name}-key")));

    for operation in operations() {
        let (status, answer) = paul.exchange(&about(&operation, "hush", 1), &[], "");
        match operation.contains('{') {
            true => {
                let absent = paul.ask(404, &about(&operation, "hash", 99)).to_string();
                assert_eq!((status, answer.to_string()), (404, absent.replace("hash", "hush").replace("99", "1")));
            }
            false => assert!(status == 200 && !answer.to_string().contains("hush"), "{operation}: {answer}"),
        }
    }
    assert_eq!([paul.ask(200, "GET /runs?job=hush"), paul.ask(200, "GET /audit?run=1")], [json!([]), json!([])]);
    for request in [
        "GET /flows/3",
        "POST /flows/3/retry",
        "POST /runs/3/cancel",
        "POST /jobs/pay-day/runs",
        "POST /jobs/pay-day/pause",
    ] {
        assert!(!paul.ask(403, request).to_string().contains("hush"));
    }
    paul.send(403, "POST /runs/3/retry", &[], r#"{"only": true}"#);
    paul.send(403, "POST /jobs/pay-day/runs", &[], r#"{"only": true, "amend": true}"#);
    assert_eq!(site.list("runs").len(), 4);

    for operation in operations() {
        let is_allowed = |api: &Api| api.exchange(&about(&operation, "pay-out", 2), &[], "").0 != 403;
        assert_eq!(
            [&vera, &olga, &adam, &paul].map(is_allowed),
            [operation.starts_with("GET"), true, true, true],
            "{operation}"
        );
    }
    for (request, body) in
        [("POST /runs/2/undo", r#"{"forget": true}"#), ("POST /runs/2/cancel", r#"{"abandon": true}"#)]
    {
        olga.send(403, request, &[], body);
        adam.send(409, request, &[], body);
    }
    let of_hush = deeds(&adam.ask(200, "GET /audit?job=hush"));
    assert!(
        of_hush.contains(&"paul run refused".into()) && of_hush.contains(&"paul undo refused".into()),
        "{of_hush:?}"
    );
}

#[test]
fn an_operator_with_only_a_token_does_everything_on_a_cluster_and_is_audited() {
    let site = Site::cluster(Engine::Postgres).with(TOKENS);
    site.db.counters("t", 100);
    site.db.run("ALTER TABLE t ADD CONSTRAINT untouchable CHECK (id <> 95 OR n = 0)");
    let jobs = |step| {
        site.jobs(&format!(
            "[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + :step WHERE {{chunk}}'\nparams = {{ step = {step} }}
            range_size = 10\nretries = 0\nundo = true\n[jobs.past]\ncron = '0 0 2 * * ? 2020'\nsql = 'SELECT 1'
            [jobs.lost]\ntable = 'lost'\nsql = 'DELETE FROM lost WHERE {{chunk}}'"
        ))
    };
    jobs(7);
    let (server, _consumer) = (site.producer(), site.consumer());
    jobs(1);
    site.stride("apply --reason review-12").ok();
    let [vera, olga] = ["vera", "olga"].map(|name| Person::new(&site, &server, name));

    olga.stride("run count --dry-run").ok().says("10 rows updated");
    vera.stride("run count --dry-run").exits(2).says("role operator");
    olga.stride("run count --param Step=2").exits(2).says("did you mean `step`");
    olga.stride("run lost").exits(2);
    olga.stride("run count --param step=2 --limit 2 --reason ticket-7").ok().says("paused; 20 rows");
    vera.stride("cancel 1").exits(2);
    olga.stride("run count --param step=2").exits(1).says("continuing run 1").says("untouchable");
    site.db.run("ALTER TABLE t DROP CONSTRAINT untouchable");
    olga.stride("retry 1").ok().says("succeeded; 100 rows");
    assert_eq!(site.db.tally("t"), [(2, 100)]);
    olga.stride("undo 1").ok().says("the undo of run 1");
    site.write("keys.csv", "\u{feff}name;ID\r\nann;3\r\nbo;4\r\n");
    olga.stride("run count --keys keys.csv --yes").ok().says("2 rows");
    assert_eq!(site.db.tally("t"), [(0, 98), (1, 2)]);
    olga.stride("run past --at +1d --name later").ok();
    olga.stride("cancel past --name later").ok().says("cancelled");
    olga.stride("pause past").ok();
    olga.stride("backfill past --from 2020-01-01 --to 2020-01-02").ok().says("the job is paused");
    olga.stride("apply").exits(2).says("leave out --server");
    Person::new(&site, &server, "nobody").stride("runs").exits(2).says("does not know this token");

    for command in [
        "jobs",
        "show count",
        "runs",
        "runs count --state succeeded",
        "status 1",
        "status 1 --parts",
        "events 1",
        "skipped 1",
        "logs 1",
        "timers past --past",
        "audit",
        "status 99",
        "runs cuont",
    ] {
        let (there, here) = (vera.stride(command), site.stride(command));
        assert_eq!((there.status, there.stdout, there.stderr), (here.status, here.stdout, here.stderr), "{command}");
    }
    let lines = site.json("audit count");
    let expected = [
        "user apply",
        "vera preview refused",
        "olga run",
        "vera cancel refused",
        "olga resume",
        "olga retry",
        "olga undo",
        "olga run",
    ];
    assert_eq!(deeds(&lines), expected);
    assert_eq!(
        [&lines[5]["reason"], &lines[5]["params"]["step"], &lines[7]["reason"]],
        [&json!("ticket-7"), &json!(2), &json!("review-12")]
    );
    assert_eq!(lines[7]["detail"]["differences"], json!([{ "key": "params.step", "was": "7", "is": "1" }]));
}

#[test]
fn the_audit_trail_outlives_its_runs() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        let url = if engine == Engine::Sqlite { String::new() } else { format!("url = '{}'", site.db.url) };
        let site = site.with(&format!("[store]\nkeep = '1s'\n{url}"));
        site.counting(10, "");
        site.stride("run count --reason 月末").ok();
        let _server = site.serve();
        crate::harness::wait_until("the run is pruned", || site.list("runs").is_empty());
        let lines = site.json("audit");
        assert_eq!(deeds(&lines), ["user apply", "user run"]);
        assert_eq!([&lines[0]["run"], &lines[0]["reason"]], [&json!(1), &json!("月末")]);
    }
}
