//! The HTTP API. Every answer that a test gets is checked against the OpenAPI file.

use crate::harness::{Engine, Process, RUNTIME, Site, get, mock, wait_for};
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;

static SPEC: LazyLock<Value> = LazyLock::new(stride_producer::api::openapi);

/// Knows only the keywords that answers use. It is stricter than JSON Schema: an object's keys must all be described.
fn fits(value: &Value, schema: &Value) -> bool {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let Some(rules) = schema.as_object() else { return schema == true };
    rules.iter().all(|(keyword, rule)| {
        let (mut listed, mut members) =
            (rule.as_array().into_iter().flatten(), value.as_object().into_iter().flatten());
        let mut items = value.as_array().into_iter().flatten();
        match keyword.as_str() {
            "description" | "default" | "format" | "minimum" | "minItems" | "maxItems" => true,
            "$ref" => fits(value, SPEC.pointer(&rule.as_str().unwrap()[1..]).unwrap()),
            "type" => rule == kind || listed.any(|allowed| allowed == kind),
            "const" => rule == value,
            "enum" => listed.any(|allowed| allowed == value),
            "anyOf" | "oneOf" => listed.any(|choice| fits(value, choice)),
            "required" => !value.is_object() || listed.all(|key| value.get(key.as_str().unwrap()).is_some()),
            "items" => items.all(|item| fits(item, rule)),
            "prefixItems" => items.zip(listed).all(|(item, rule)| fits(item, rule)),
            "properties" => members.all(|(key, member)| fits(member, &rule[key])),
            "additionalProperties" => members.all(|(_, member)| fits(member, rule)),
            _ => panic!("the keyword {keyword} is not checked"),
        }
    })
}

/// Each operation of the file, such as `GET /runs/{id}`.
pub fn operations() -> BTreeSet<String> {
    let paths = SPEC["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, item)| {
            item.as_object().unwrap().keys().map(move |verb| format!("{} {path}", verb.to_uppercase()))
        })
        .collect()
}

pub struct Api {
    url: String,
    client: reqwest::Client,
    /// Sent with every request.
    token: Option<String>,
    /// The operations that have succeeded.
    seen: RefCell<BTreeSet<String>>,
}

impl Api {
    fn of(server: &Process) -> Self {
        let client = reqwest::Client::builder().no_proxy().timeout(crate::harness::DEADLINE).build().unwrap();
        Self { url: server.url(), client, token: None, seen: RefCell::default() }
    }

    fn with_token(server: &Process) -> Self {
        Self::bearing(server, "sesame")
    }

    pub fn bearing(server: &Process, token: &str) -> Self {
        Self { token: Some(token.into()), ..Self::of(server) }
    }

    /// Sends a request such as `GET /runs/1`, and asserts its status.
    #[track_caller]
    pub fn send(&self, status: u16, request: &str, headers: &[(&str, &str)], body: &str) -> Value {
        let (got, answer) = self.exchange(request, headers, body);
        assert_eq!(got, status, "{request:.200} {headers:?} {body:.200}: {answer}");
        answer
    }

    #[track_caller]
    pub fn exchange(&self, request: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let (verb, path) = request.split_once(' ').unwrap();
        let call = self.client.request(verb.parse().unwrap(), format!("{}/api/v1{path}", self.url));
        let call = self.token.iter().fold(call, reqwest::RequestBuilder::bearer_auth);
        let call = headers.iter().fold(call, |call, (name, value)| call.header(*name, *value)).body(body.to_owned());
        let (status, said, text) = RUNTIME.block_on(async {
            let answer = call.send().await.unwrap();
            (answer.status().as_u16(), answer.headers().clone(), answer.text().await.unwrap())
        });
        assert_eq!(said["content-type"], "application/json", "{request:.200}");
        assert!(!said.contains_key("access-control-allow-origin"));
        assert_eq!(said.contains_key("www-authenticate"), status == 401);

        let answer = serde_json::from_str(&text).unwrap();
        let given: Vec<_> = request.split('?').next().unwrap().split('/').collect();
        let is_asked = |operation: &String| {
            let parts: Vec<_> = operation.split('/').collect();
            parts.len() == given.len() && parts.iter().zip(&given).all(|(a, b)| a == b || a.starts_with('{'))
        };
        let Some(operation) = operations().into_iter().find(is_asked) else {
            assert!(status >= 400, "{request} is not in the file");
            assert!(fits(&answer, &SPEC["components"]["schemas"]["Error"]), "{request}: {answer}");
            return (status, answer);
        };
        let responses = &SPEC["paths"][&operation[verb.len() + 1..]][verb.to_lowercase()]["responses"];
        let described = &responses[if status < 300 { status.to_string() } else { "default".into() }];
        assert!(fits(&answer, &described["content"]["application/json"]["schema"]), "{operation} {status}: {answer}");
        if status < 300 {
            self.seen.borrow_mut().insert(operation);
        }
        (status, answer)
    }

    #[track_caller]
    pub fn ask(&self, status: u16, request: &str) -> Value {
        self.send(status, request, &[], "")
    }

    #[track_caller]
    fn reaches(&self, run: i64, state: &str) -> Value {
        wait_for(state, || Some(self.ask(200, &format!("GET /runs/{run}"))).filter(|run| run["state"] == state))
    }
}

#[test]
fn what_a_request_could_only_get_wrong_is_refused() {
    let site = Site::embedded(Engine::Sqlite).with("[api]\ntoken = 'sesame'");
    site.jobs("[jobs.j]\nsql = 'SELECT :rate'\nparams = { rate = 0.5 }");
    let server = site.serve();
    let api = Api::with_token(&server);
    for request in ["GET /runs?status=failed", "GET /jobs?job=j", "POST /jobs/j/runs?new=true"] {
        assert!(api.ask(400, request)["error"].as_str().unwrap().contains("unknown query parameter"));
    }
    assert_eq!(api.send(400, "POST /jobs/j/runs", &[], r#"{"params": {"Rate": 1}}"#)["help"], "did you mean `rate`?");
    api.send(409, "POST /jobs/j/runs", &[], r#"{"scheduled_at": "2099-01-01"}"#);
    let body = r#"{"scheduled_at": "2026-01-01", "params": {"rate": 0.25}}"#;
    assert_eq!(api.send(201, "POST /jobs/j/runs", &[], body)["params"], json!({ "rate": "0.25" }));
    api.reaches(1, "succeeded");
    assert_eq!(api.send(200, "POST /jobs/j/runs", &[], body)["id"], 1);
    assert!(!api.ask(200, "GET /dump").to_string().contains("0.25"));
}

fn every_operation_answers_as_described(engine: Engine) {
    let site = Site::embedded(engine);
    let store = if engine == Engine::Sqlite { String::new() } else { format!("[store]\nurl = '{}'", site.db.url) };
    let site = site.with(&store).with("[api]\ntoken = 'sesame'");
    site.db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, CHECK (id <> 45 OR n < 2))");
    site.db.run(&format!("INSERT INTO t SELECT i, 0 FROM {}", engine.series(100)));
    let job = "table = 't'\nsql = 'UPDATE t SET n = n + :step WHERE {chunk}'\nparams = { step = 1 }
        range_size = 10\nretries = 0";
    let jobs = format!("[jobs.count]\n{job}\ncron = '0 0 0 1 1 ? 2099'\n[jobs.lenient]\n{job}\nmax_skipped = 1");
    site.db.counters("spent", 3);
    let past = "[jobs.past]\ncron = '0 0 2 * * ? 2020'\nsql = 'SELECT 1'";
    let flow = "[jobs.first]\n[jobs.held]\nneeds = 'first'\nsql = 'SELECT 1'\npause_when = { sql = 'SELECT 1' }";
    site.jobs(&format!("{jobs}\n[jobs.old]\ntable = 'spent'\narchive = {{ suffix = '_old' }}\n{flow}\n{past}"));
    let server = site.serve();
    let api = Api::with_token(&server);
    assert_eq!(api.ask(200, "GET /openapi.json"), *SPEC);
    assert_eq!(api.ask(200, "GET /runs"), json!([]));
    assert_eq!(api.ask(200, "POST /jobs/count/pause")["state"], "paused");
    assert_eq!(api.ask(200, "POST /jobs/count/resume")["next"], "2099-01-01T00:00:00Z");

    assert_eq!(api.send(201, "POST /jobs/count/runs", &[], r#"{"limit": 2}"#)["id"], 1);
    assert_eq!(api.reaches(1, "paused")["rows"], 20);
    assert_eq!(api.ask(200, "POST /runs/1/pause")["state"], "paused");
    api.ask(409, "POST /runs/1/retry");
    api.send(409, "POST /jobs/count/runs", &[], r#"{"params": {"step": 2}}"#);
    assert_eq!(api.send(200, "POST /jobs/count/runs", &[], r#"{"limit": 1}"#)["id"], 1);
    assert_eq!(api.reaches(1, "paused")["rows"], 30);
    assert_eq!(api.ask(200, "POST /runs/1/cancel")["state"], "cancelled");
    api.ask(409, "POST /runs/1/resume");
    api.ask(409, "POST /jobs/count/runs");
    api.ask(200, "POST /runs/1/retry");
    api.reaches(1, "succeeded");
    assert_eq!(site.db.tally("t"), [(1, 100)]);

    api.send(201, "POST /jobs/count/runs", &[], r#"{"limit": 1, "scheduled_at": "2020-02-03"}"#);
    assert_eq!(api.reaches(2, "paused")["scheduled_at"], "2020-02-03T00:00:00Z");
    api.ask(200, "POST /runs/2/resume");
    assert_eq!(api.reaches(2, "failed")["failures"][0]["range"], 4);
    let map = api.ask(200, "GET /runs/2/ranges");
    let stretches = map.as_array().unwrap().iter();
    let states: Vec<_> = stretches.flat_map(|of| vec![&of["state"]; of["count"].as_u64().unwrap() as usize]).collect();
    assert_eq!((states.len(), states[0], states[4]), (10, &json!("done"), &json!("failed")));
    assert_eq!(api.ask(200, "GET /runs/1/ranges"), json!([{ "state": "done", "count": 10 }]));
    api.ask(201, "POST /jobs/lenient/runs");
    assert_eq!(api.reaches(3, "partial")["skipped"][0]["key"], "45");
    assert_eq!(api.ask(200, "GET /runs/3/skipped"), site.json("skipped 3"));

    api.ask(409, "POST /runs/3/undo");
    api.send(
        201,
        "POST /jobs/lenient/runs",
        &[],
        r#"{"keys": [1, "2", [2], 500], "undo": true, "new": true, "yes": true}"#,
    );
    let listed = api.reaches(4, "succeeded");
    assert_eq!([&listed["rows"], &listed["missing"], &listed["undo"]["rows"]], [2, 1, 2]);
    assert_eq!(api.ask(200, "POST /runs/4/undo")["undoes"], 4);
    assert_eq!(api.reaches(5, "succeeded")["rows"], 2);
    let forgotten = api.send(200, "POST /runs/4/undo", &[], r#"{"forget": true}"#);
    assert_eq!([&forgotten["undo"], &forgotten["undone"]], [&Value::Null, &json!({ "by": 5, "state": "succeeded" })]);
    api.send(201, "POST /jobs/lenient/runs", &[], r#"{"keys": [], "new": true, "yes": true}"#);
    assert_eq!(api.reaches(6, "succeeded")["rows"], 0);
    api.ask(400, "POST /jobs/lenient/restore");
    api.ask(201, "POST /jobs/old/runs");
    assert_eq!(api.reaches(7, "succeeded")["tables"], json!({ "spent": 3 }));
    api.send(400, "POST /jobs/old/restore", &[], r#"{"where": "1 = 1"}"#);
    assert_eq!(api.send(201, "POST /jobs/old/restore", &[], r#"{"keys": [2]}"#)["restores"], true);
    assert_eq!(api.reaches(8, "succeeded")["rows"], 1);
    assert_eq!(api.ask(200, "GET /runs/1/parts"), site.json("status 1 --parts"));

    let timer = r#"{"at": "2099-01-01", "name": "a/b", "params": {"step": 2}}"#;
    assert_eq!(api.send(201, "POST /jobs/count/runs", &[], timer), api.send(200, "POST /jobs/count/runs", &[], timer));
    assert_eq!(api.ask(200, "GET /jobs/count/timers"), json!([api.ask(200, "GET /jobs/count/timers/a%2Fb")]));
    assert_eq!(api.ask(200, "DELETE /jobs/count/timers/a%2Fb")["state"], "cancelled");
    api.ask(404, "DELETE /jobs/count/timers/c");
    assert_eq!(api.send(201, "POST /jobs/first/runs", &[], "")["flow"], 10);
    api.reaches(10, "succeeded");
    for (verb, state) in [("pause", "paused"), ("resume", "running"), ("cancel", "cancelled"), ("retry", "running")] {
        assert_eq!(api.ask(200, &format!("POST /flows/10/{verb}"))["state"], state);
    }
    api.ask(200, "POST /runs/10/cancel");
    assert_eq!(api.ask(200, "GET /flows/10"), site.json("flow 10"));
    api.ask(404, "GET /flows/1");

    assert_eq!(api.ask(200, "GET /runs?job=count&limit=1"), json!([site.json("status 2")]));
    for (path, command) in [("jobs", "jobs"), ("runs", "runs"), ("runs/2/events", "events 2"), ("nodes", "nodes")] {
        assert_eq!(api.ask(200, &format!("GET /{path}")), site.json(command));
    }
    let mut runs = site.list("runs");
    runs.iter_mut().for_each(|run| run["params"] = json!({}));
    assert_eq!(api.ask(200, "GET /dump")["runs"], json!(runs));
    assert_eq!(api.ask(200, "GET /me")["role"], "admin");
    assert_eq!(api.ask(200, "GET /jobs/count"), site.json("show count"));
    assert_eq!(api.ask(200, "GET /audit?job=count"), site.json("audit count"));
    assert_eq!(api.ask(200, "GET /runs/1/logs"), json!([]));
    api.ask(200, "POST /runs/1/seen");
    assert_eq!(api.send(200, "POST /jobs/count/preview", &[], r#"{"params": {"step": -1}}"#)["changes"]["updated"], 10);
    api.send(400, "POST /jobs/count/backfill", &[], r#"{"from": "2020-01-01", "to": "2020-01-02"}"#);
    let period = r#"{"from": "2020-01-01", "to": "2020-01-02", "dry_run": true}"#;
    assert_eq!(api.send(200, "POST /jobs/past/backfill", &[], period)[1]["result"], "would be queued");
    let ids = |query: &str| {
        json!(
            api.ask(200, &format!("GET /runs?{query}"))
                .as_array()
                .unwrap()
                .iter()
                .map(|run| &run["id"])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        [ids("state=failed,partial"), ids("to=2020-02-03"), ids("after=4&limit=2"), ids("job=count&offset=1")],
        [json!([3, 2]), json!([2]), json!([3, 2]), json!([1])]
    );
    assert_eq!(api.ask(200, "GET /runs/2/events?event=resume").as_array().unwrap().len(), 1);
    assert_eq!(*api.seen.borrow(), operations());

    site.jobs(&format!("[jobs.count]\n{job}"));
    site.stride("apply --prune").ok();
    api.ask(409, "POST /jobs/lenient/pause");
}

#[test]
fn every_operation_answers_as_described_on_each_engine() {
    Engine::all().for_each(every_operation_answers_as_described);
}

/// A request for each operation, about the job `count` and the run 1.
fn requests() -> impl Iterator<Item = String> {
    operations().into_iter().map(|operation| operation.replace("{job}", "count").replace("{id}", "1"))
}

#[test]
fn with_a_token_set_every_operation_needs_it() {
    let site = Site::embedded(Engine::Sqlite).with("[api]\ntoken = 'sesame'");
    site.counting(10, "");
    let server = site.serve();
    let api = Api::of(&server);
    for request in requests() {
        api.ask(401, &request);
        for wrong in ["Bearer", "Bearer sesam", "Bearer sesame1", "Basic sesame", "sesame"] {
            api.send(401, &request, &[("Authorization", wrong)], "");
        }
    }
    let behind_a_proxy = [("Authorization", "bearer sesame"), ("Host", "stride.example")];
    assert_eq!(api.send(200, "GET /runs", &behind_a_proxy, ""), json!([]));
    for (path, status) in [("", 401), ("dashboard.js", 200), ("metrics", 200), ("healthz", 200)] {
        assert_eq!(get(&format!("{}/{path}", api.url)).unwrap().0, status, "/{path}");
    }
}

#[test]
fn on_a_shared_store_the_api_is_closed_without_a_token_and_an_empty_token_is_refused() {
    let site = Site::embedded(Engine::Postgres);
    let store = format!("[store]\nurl = '{}'", site.db.url);
    let site = site.with(&store);
    site.counting(10, "");
    let server = site.serve();
    let api = Api::of(&server);
    for request in requests() {
        assert!(api.ask(403, &request)["error"].as_str().unwrap().contains("[api] token"));
    }
    for (path, status) in [("", 403), ("metrics", 200), ("healthz", 200)] {
        assert_eq!(get(&format!("{}/{path}", api.url)).unwrap().0, status, "/{path}");
    }
    drop(server);
    site.jobs("[api]\ntoken = ' '");
    site.stride("serve --listen 127.0.0.1:0").exits(2).says("token is empty");
}

#[test]
fn with_no_token_given_one_is_made_that_only_its_owner_can_read_and_it_is_kept() {
    let site = Site::embedded(Engine::Sqlite);
    site.counting(10, "");
    let server = site.serve();
    let (token, api) = (site.token().unwrap(), Api::of(&server));
    for request in requests() {
        api.send(401, &request, &[], r#"{"params": {"rate": 99}}"#);
    }
    assert_eq!(site.path().join(".stride/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(token.len() >= 32 && server.log().contains(".stride/token") && !server.log().contains(&token));

    drop(server);
    let server = site.serve();
    let api = Api { token: Some(token), ..Api::of(&server) };
    assert_eq!(api.ask(200, "GET /runs"), json!([]));
    let page = RUNTIME.block_on(async { api.client.get(&api.url).send().await }).unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().contains("frame-ancestors 'none'"));
}

#[test]
fn oversized_and_malformed_requests_get_a_4xx_and_start_nothing() {
    let site = Site::embedded(Engine::Postgres);
    let store = format!("[store]\nurl = '{}'", site.db.url);
    let site = site.with(&store).with("[api]\ntoken = 'sesame'");
    site.counting(10, "params = { step = 1 }");
    let server = site.serve();
    let api = Api::with_token(&server);
    for body in [
        "{",
        "[]",
        "null",
        "{} {}",
        r#"{"sql": "DELETE FROM t"}"#,
        r#"{"limit": 0}"#,
        r#"{"key": null}"#,
        r#"{"at": null}"#,
        r#"{"limit": 1e99}"#,
        r#"{"scheduled_at": "soon"}"#,
        r#"{"key": "\u0000"}"#,
        r#"{"params": {"step": "many"}}"#,
        r#"{"params": {"step": null}}"#,
        r#"{"params": {"run.id": 1}}"#,
        r#"{"params": {"a\r\nb": 1}}"#,
        &format!(r#"{{"params": {{"step": {}"#, "[".repeat(60_000)),
    ] {
        api.send(400, "POST /jobs/count/runs", &[], body);
    }
    api.send(413, "POST /jobs/count/runs", &[], &" ".repeat((64 << 20) + 1));
    for (status, request) in [
        (400, "GET /runs/seven"),
        (400, "GET /runs/99999999999999999999/events"),
        (400, "GET /runs?limit=-1"),
        (400, "GET /runs?job=%00"),
        (400, "POST /jobs/%00/runs"),
        (400, "POST /jobs/%FF/pause"),
        (404, "GET /runs/-1"),
        (404, "GET /runs/7/ranges"),
        (404, "POST /runs/7/cancel"),
        (404, "POST /jobs/a%0D%0Ab/runs"),
        (404, &format!("POST /jobs/{}/runs", "x".repeat(10_000))),
        (404, "GET /nothing"),
        (405, "POST /jobs"),
        (405, "GET /jobs/count/runs"),
    ] {
        api.ask(status, request);
    }
    for bytes in ["\0 rubbish\r\n\r\n".into(), format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(500))] {
        let mut stream = std::net::TcpStream::connect(api.url.replace("http://", "")).unwrap();
        stream.set_read_timeout(Some(crate::harness::DEADLINE)).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        let mut start = [0; 10];
        stream.read_exact(&mut start).unwrap();
        assert_eq!(&start, b"HTTP/1.1 4");
    }
    assert_eq!(api.ask(200, "GET /runs"), json!([]));
}

#[test]
fn no_secret_shows_in_the_api_the_dump_the_page_the_metrics_or_the_logs() {
    let echo = mock(axum::Router::new().fallback(async |uri: Uri, headers: HeaderMap| {
        (StatusCode::FORBIDDEN, format!("refused {uri} with {:?}", headers["x-key"]))
    }));
    let site = Site::cluster(Engine::Postgres).with("[api]\ntoken = '${TOKEN}'\n[consumer]\nallow_commands = true");
    let wrong_password = site.db.url.replace("stride-local", "hush-password");
    site.jobs(&format!(
        "[sources.locked]\nurl = '{wrong_password}'
        [jobs.sql]\nsource = 'locked'\nsql = 'SELECT 1'
        [jobs.url]\nurl = '{echo}/${{HOOK}}'\nheaders = {{ X-Key = '${{KEY}}' }}
        [jobs.command]\ncommand = ['sh', '-c', 'echo refused $K >&2; exit 65']\nenv = {{ K = '${{KEY}}' }}"
    ));
    let mut serve = site.command("stride", "serve --listen 127.0.0.1:0");
    serve.envs([("TOKEN", "hush-token"), ("HOOK", "hush-hook"), ("KEY", "hush-key"), ("RUST_LOG", "debug")]);
    let server = Process::spawn(&mut serve).ready();
    let api = Api::of(&server);
    let ask = |status, request: &str| api.send(status, request, &[("Authorization", "Bearer hush-token")], "");

    let mut shown = Vec::new();
    for (job, error) in [("url", "refused"), ("command", "refused"), ("sql", "password")] {
        let run = format!("GET /runs/{}", ask(201, &format!("POST /jobs/{job}/runs"))["id"]);
        shown.push(wait_for(error, || Some(ask(200, &run).to_string()).filter(|run| run.contains(error))));
        shown.push(ask(200, &format!("{run}/events")).to_string());
    }
    shown.extend(["jobs", "runs", "nodes", "dump"].map(|path| ask(200, &format!("GET /{path}")).to_string()));
    shown.extend(["", "metrics"].map(|path| get(&format!("{}/{path}", api.url)).unwrap().1));
    shown.push(api.send(401, "GET /jobs", &[("Authorization", "Bearer hush-other")], "").to_string());
    shown.push(server.log());
    for line in shown.iter().flat_map(|text| text.lines()) {
        assert!(!line.contains("hush") && !line.contains("stride-local"), "{line}");
    }
}
