//! What handlers log.

use crate::harness::{Engine, Process, Site, wait_until};
use crate::team::{Person, TOKENS};

#[test]
fn a_commands_stderr_is_followed_while_it_runs_without_its_secrets() {
    for engine in Engine::servers() {
        let site = Site::shared_store(engine).with(TOKENS).with("[consumer]\nallow_commands = true");
        site.db.counters("t", 2);
        site.job(
            r#"command = ['sh', '-c', 'printf "语 key $K \\377\\0\\n" >&2; until [ -e go ]; do sleep 0.1; done; printf last >&2']
            env = { K = '${KEY}' }
            chunk_size = 1
            range_size = 1"#,
        );
        let server =
            Process::spawn(site.command("stride", "serve --listen 127.0.0.1:0").env("KEY", "hush-hush")).ready();
        Person::new(&site, &server, "olga").stride("run j --detach").ok();
        let mut following = Person::new(&site, &server, "vera").spawn("logs 1 --follow");
        wait_until("both ranges have logged", || site.list("logs 1").len() == 2);
        site.write("go", "");
        let followed = following.wait().ok().says("range 1: 语 key ${KEY}").stdout;
        assert_eq!((followed.matches(": last").count(), followed.lines().count()), (2, 4));
        assert_eq!(followed, site.stride("logs 1").stdout);
        assert!(server.is(&site.list("logs 1")[0]["node"]));
    }
}

#[test]
fn a_flood_is_cut_off_with_a_count_of_what_was_dropped() {
    let site = Site::embedded(Engine::Sqlite);
    site.jobs("[jobs.j]\ncommand = ['sh', '-c', 'seq 500000 >&2']");
    site.stride("run j").ok();
    let lines = site.list("logs 1");
    assert_eq!((lines.len(), &lines[9_999]["text"]), (10_001, &"10000".into()));
    assert_eq!(lines[10_000]["dropped"], 490_000);
}

#[test]
fn a_rust_handler_logs_through_its_context_and_through_tracing() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.counters("t", 3);
    site.job("handler = 'listen'\nread = 'SELECT id, n FROM t WHERE {chunk}'\nwrite = {}");
    site.spawn("examples/counter", "run j").wait().ok();
    site.stride("logs 1").ok().says("range 0: INFO counting 3 rows").says("about to count");
}

#[test]
fn a_log_has_the_keys_of_a_calls_rows_and_not_their_other_values() {
    let site = Site::embedded(Engine::Sqlite);
    site.db
        .run("CREATE TABLE t (id INTEGER PRIMARY KEY, email TEXT); INSERT INTO t VALUES (123456, 'anna@example.com')");
    site.does("read = 'SELECT * FROM t WHERE {chunk}'\ncommand = ['sh', '-c', 'cat >&2']");
    assert_eq!(site.list("logs 1")[0]["text"], r#"{"id":123456,"email":"…"}"#);
}
