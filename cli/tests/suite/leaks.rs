//! No secret and no value of a row leaves Stride, and its files are its owner's alone.

use crate::harness::{CAT, Engine, INC, Output, Process, Site, mock};
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

/// Runs a command with secrets in its environment, and asserts that none is in what it printed or stored.
#[track_caller]
fn keeps_quiet(site: &Site, arguments: &str) -> Output {
    let mut command = site.command("stride", arguments);
    command.envs([("URL", &*site.db.url), ("KEY", "hush-key"), ("AUTH", "Bearer hush-token"), ("OTHER", "hush-other")]);
    let output = Process::spawn(command.env("RUST_LOG", "debug")).wait();
    let files = site.path().join(".stride").read_dir().into_iter().flatten();
    let stored: Vec<_> = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    for text in [&output.stdout, &output.stderr, &*String::from_utf8_lossy(&stored)] {
        let leak = ["hush", "stride-local", "4111111111111111"].iter().find_map(|secret| text.find(secret));
        assert!(
            leak.is_none(),
            "{:?}: {:.300}",
            site.db.engine,
            &text[text.floor_char_boundary(leak.unwrap().saturating_sub(200))..]
        );
    }
    output
}

fn with_url_in_a_variable(engine: Engine) -> Site {
    let mut site = Site::embedded(engine);
    site.head = site.head.replace(&site.db.url, "${URL}");
    site.db.counters("t", 10);
    site
}

#[test]
fn a_command_gets_strides_credentials_only_if_it_asks_and_cannot_make_them_show() {
    let site = with_url_in_a_variable(Engine::Postgres);
    site.job("command = ['sh', '-c', 'echo \"[$URL]\" >&2; exit 1']");
    keeps_quiet(&site, "run j").exits(1).says("[]");
    for (script, shown) in [
        ("echo $URL >&2; exit 1", "${URL}"),
        ("echo $URL | cut -d: -f3 >&2; exit 1", "***@127.0.0.1"),
        ("echo key is $K", "key is ${KEY}"),
    ] {
        site.job(&format!(
            "command = ['sh', '-c', '{script}']\nenv = {{ URL = '${{URL}}', K = '${{KEY}}' }}\nwrite = {{}}"
        ));
        keeps_quiet(&site, "run j --new").exits(1).says(shown);
    }
}

#[test]
fn a_token_that_a_url_repeats_is_masked() {
    let token = |headers: &HeaderMap| headers["authorization"].to_str().unwrap().replace("Bearer ", "");
    let url = mock(
        axum::Router::new()
            .route(
                "/error",
                axum::routing::post(async move |headers: HeaderMap| {
                    format!(r#"{{"rows": [{{"id": 1, "_error": "bad {}"}}]}}"#, token(&headers))
                }),
            )
            .fallback(async move |headers: HeaderMap| format!(r#""bad {}""#, token(&headers))),
    );
    let site = with_url_in_a_variable(Engine::Sqlite);
    for path in ["error", "unreadable"] {
        site.job(&format!(
            "url = '{url}/{path}'\nheaders = {{ Authorization = '${{AUTH}}' }}\nwrite = {{}}\nmax_skipped = 1"
        ));
        keeps_quiet(&site, "run j --new").exits(1).says("bad ${AUTH}");
    }
}

#[test]
fn a_secret_that_is_written_out_in_a_job_is_refused() {
    let site = with_url_in_a_variable(Engine::Sqlite);
    for keys in [
        "url = 'http://127.0.0.1:1'\nheaders = { Authorization = 'Bearer hush' }",
        "url = 'http://127.0.0.1:1/?access_token=hush'",
        "command = ['true']\nenv = { DB = 'postgres://app:hush@db/shop' }",
        "command = ['true']\nnotify = { url = 'http://127.0.0.1:1', headers = { X-Api-Key = 'hush' } }",
    ] {
        site.job(keys);
        keeps_quiet(&site, "apply").exits(2).says("would be stored").says("${NAME}");
    }
}

#[test]
fn a_stored_job_names_only_the_variables_that_the_consumers_file_allows() {
    let site = with_url_in_a_variable(Engine::Sqlite);
    site.jobs("[jobs.j]\ncommand = ['sh', '-c', 'echo $X >> seen']\nenv = { X = '${OTHER}' }");
    keeps_quiet(&site, "apply").ok();
    for (run, allowed, state) in [(1, "# ${OTHER}", "failed"), (2, "[consumer]\nvariables = ['OTH*']", "succeeded")] {
        site.write("own.toml", &format!("namespace = '{}'\n{allowed}", site.namespace));
        let mut serve = site.command("stride", "serve --config own.toml --listen 127.0.0.1:0");
        let _server = Process::spawn(serve.env("OTHER", "hush-other")).ready();
        keeps_quiet(&site, "run j --detach --new").ok();
        let run = site.ended(run);
        assert!(
            run["state"] == state
                && run["error"].as_str().is_none_or(|error| error.contains("variables = [\"OTHER\"]")),
            "{run}"
        );
    }
    assert_eq!(std::fs::read_to_string(site.path().join("seen")).unwrap(), "hush-other\n");
}

#[test]
fn no_value_of_a_row_but_its_key_leaves_in_an_error() {
    for engine in Engine::all() {
        let site = with_url_in_a_variable(engine);
        site.db.run(
            "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, n INT, street VARCHAR(40) UNIQUE, card VARCHAR(20), CHECK (n < 5 OR id <> 7));
             INSERT INTO t VALUES (7, 4, 'hush street 1', '4111111111111111'), (8, 0, 'hush street 2', 'x')",
        );
        let mut jobs = vec![
            INC.to_owned(),
            "sql = \"UPDATE t SET street = REPLACE(street, '1', '2') WHERE {chunk}\"".into(),
            CAT.replace("'cat'", "'sh', '-c', 'sed s/^/at:/; exit 1'"),
            CAT.replace("'cat'", "'sed', 's/}$//'"),
            CAT.replace("'cat'", r#"'sed', '/"id":7/s/"card"/"_error"/'"#),
        ];
        if engine != Engine::Sqlite {
            jobs.push(CAT.replace('*', "id, street AS n"));
        }
        for keys in jobs {
            for max_skipped in [0, 2] {
                site.job(&format!(
                    "{keys}
max_skipped = {max_skipped}"
                ));
                keeps_quiet(&site, "run j --new").exits(1);
            }
        }
    }
    // What goes to stderr is in the command's log too.
    let site = Site::embedded(Engine::Sqlite);
    site.db.run("CREATE TABLE t (id INT PRIMARY KEY, street TEXT); INSERT INTO t VALUES (7, 'hush street')");
    site.job(&CAT.replace("'cat'", "'sh', '-c', 'cat >&2; exit 1'"));
    assert_eq!(
        ["run j", "events 1", "status 1 --json", "logs 1"].map(|command| site.stride(command).has("hush")),
        [false; 4]
    );

    let site = with_url_in_a_variable(Engine::Postgres);
    site.db.run(
        "ALTER TABLE t ADD card TEXT DEFAULT '4111111111111111';
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'card % of row % is blocked', NEW.card, NEW.id; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id = 7) EXECUTE FUNCTION refuse()",
    );
    for keys in [INC, CAT] {
        site.job(&format!(
            "{keys}
max_skipped = 1"
        ));
        keeps_quiet(&site, "run j --new").exits(1).says("card … of row 7 is blocked");
    }
}

#[test]
fn strides_files_are_for_their_owner_alone() {
    let site = Site::embedded(Engine::Sqlite);
    let mode = |name: &str| site.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    site.stride("init").ok();
    assert_eq!(mode("stride.toml"), 0o600);
    site.counting(10, "");
    let server = site.serve();
    assert_eq!(
        [".stride", ".stride/state.db", ".stride/state.db-wal", ".stride/token"].map(mode),
        [0o700, 0o600, 0o600, 0o600]
    );
    drop(server);
    std::fs::set_permissions(site.path().join(".stride/state.db"), PermissionsExt::from_mode(0o644)).unwrap();
    site.stride("runs").ok();
    assert_eq!(mode(".stride/state.db"), 0o600);
}

#[test]
fn commands_that_the_file_forbids_do_not_run_without_kafka_either() {
    let site = Site::embedded(Engine::Sqlite).with(
        "[consumer]
allow_commands = false",
    );
    site.jobs(
        "[jobs.j]
command = ['touch', 'ran']
every = '1h'",
    );
    site.stride("run j").exits(2).says("allow_commands");
    let _server = site.serve();
    site.run_when(1, |run| run["waiting_on"].as_str().is_some_and(|what| what.contains("allow_commands")));
    assert!(!site.path().join("ran").exists());
}

#[test]
fn a_repeated_request_has_the_same_body_and_a_409_is_waited_out() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let requests = seen.clone();
    let url = mock(axum::Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        let mut requests = requests.lock().unwrap();
        requests.push((headers["idempotency-key"].clone(), body, headers["stride-attempt"].clone()));
        [StatusCode::BAD_GATEWAY, StatusCode::CONFLICT, StatusCode::OK][requests.len() - 1]
    }));
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 3);
    site.jobs(&format!(
        "[jobs.j]
table = 't'
read = 'SELECT * FROM t WHERE {{chunk}}'
url = '{url}'"
    ));
    site.stride("run j").ok();
    let seen = seen.lock().unwrap();
    assert!(seen.iter().all(|(key, body, _)| (key, body) == (&seen[0].0, &seen[0].1)));
    assert_eq!(seen.iter().map(|(.., attempt)| attempt.to_str().unwrap()).collect::<Vec<_>>(), ["1", "2", "3"]);
}
