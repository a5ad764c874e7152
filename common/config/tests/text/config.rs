//! `stride.toml` as people write it.

use crate::parse;
use stride_base::Engine;
use stride_config::Config;
use stride_model::job::Overlap;
use stride_model::param::Param;

const URL: &str = "postgres://app:hunter2@db.example:5432/shop";
const FILE: &str = r#"[sources.shop]
url = "postgres://app:hunter2@db.example:5432/shop"
[jobs.settle]
table = "orders"
sql = """
UPDATE orders SET fee = 1
WHERE {chunk}"""
"#;

/// What a terminal shows for the file, having checked that it has the line and lacks the password.
#[track_caller]
fn refusal(text: &str, line: usize) -> String {
    let error = parse(text).and_then(|config| config.source_address("shop").map(drop)).expect_err(text);
    let report = error.report();
    assert_eq!((error.exit_status(), error.location), (2, Some(format!("stride.toml:{line}").into())), "{report}");
    assert!(!report.contains("hunter") && !report.contains("ter2"), "{report}");
    report
}

#[test]
fn a_file_saved_on_windows_is_the_same_file() {
    let (plain, saved) = (parse(FILE).unwrap(), parse(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).unwrap());
    assert_eq!((&saved.jobs, saved.hash()), (&plain.jobs, plain.hash()));
    refusal(&format!("\u{feff}{FILE}retries = -1\n").replace('\n', "\r\n"), 8);
}

#[test]
fn a_file_that_is_missing_or_not_utf8_says_what_to_do() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("stride.toml");
    assert!(Config::load(&path).unwrap_err().report().contains("stride init"));
    std::fs::write(&path, format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    assert!(Config::load(&path).unwrap_err().report().contains("save it as UTF-8"));
}

#[test]
fn sql_may_end_in_a_semicolon_and_names_may_be_quoted() {
    let text = FILE.replace("{chunk}", "{chunk} ; \n").replace("\"orders\"", "'sales.\"Order Items\"'");
    let config = parse(&format!("{text}where = \"status = 'paid';\"")).unwrap();
    assert_eq!(config.jobs["settle"].coverage().unwrap().table, "sales.\"Order Items\"");
}

#[test]
fn each_spelling_of_a_url_finds_its_engine_and_prints_no_account() {
    for (url, engine, place) in [
        (URL, Engine::Postgres, "db.example:5432/shop"),
        (" postgresql://app:hunter2@db.example/shop?sslmode=require ", Engine::Postgres, "db.example:5432/shop"),
        ("POSTGRES://app:hun%40ter2@db.example:6432/shop", Engine::Postgres, "db.example:6432/shop"),
        ("mysql://app:hunter2@db.example/shop", Engine::MySql, "db.example:3306/shop"),
        ("mariadb://app:hunter2@db.example:3307/shop", Engine::MySql, "db.example:3307/shop"),
        ("sqlite:///srv/shop.db", Engine::Sqlite, "/srv/shop.db"),
    ] {
        let config = parse(&FILE.replace(URL, url)).unwrap();
        let address = config.source_address("shop").unwrap();
        assert_eq!((address.engine(), address.to_string()), (engine, format!("source \"shop\" at {place}")));
        assert!(!format!("{:?}", config.sources).contains("ter2"));
    }
}

#[test]
fn a_wrong_url_gets_its_mend() {
    for (url, mend) in [
        ("jdbc:postgresql://db.example/shop?user=app&password=hunter2", "drop `jdbc:`"),
        ("postgres://app:hun@ter2@db.example/shop", "%40"),
        ("postgres://app:/hunter2==@db.example/shop", "%2F"),
        ("mysql://app:hunter/2@db.example/shop", "%2F"),
        ("postgres://app:12#hunter2@db.example/shop", "%23"),
        ("postgres://app:hunter2@db.example:port/shop", "host:port"),
        ("postgres://app:hunter2@db.example/shop?sslmode=hunter2", "choose one of: disable"),
        ("mysql://app:hunter2@db.example", "/NAME"),
        ("postgres:/app:hunter2@db.example/shop", "scheme://"),
        ("postgres://app@db.example/shop;password=hunter2", "scheme://"),
        ("postgres://app@db.example;password=hunter2", "scheme://"),
        ("postgres://app@db.example/shop?hunter2", "?name=value"),
        ("postgres://app:hunter2@db.example/shop?currentSchema=tenant", "options=-csearch_path"),
        ("postgres://app:hunter2@db.example/shop?sslMode=require", "write `sslmode`"),
        ("postgres://app:hunter2@db.example/shop?sslmod=require", "did you mean `sslmode`"),
        ("mysql://app:hunter2@db.example/shop?sslMode=VERIFY_IDENTITY", "write `ssl-mode`"),
        ("mysql://app:hunter2@db.example/shop?serverTimezone=UTC", "`timezone` beside"),
        ("mysql://app:hunter2@db.example/shop?charset=latin1", "utf8mb4"),
        ("sqlite://shop.db?journal=off", "remove it"),
        ("host=db.example password=hunter2", "postgres://"),
        ("oracle://app:hunter2@db.example/shop", "postgres://"),
        ("sqlite::memory:", "sqlite://shop.db"),
        ("postgres://app:${STRIDE_NEVER_SET}@db.example/shop", "export STRIDE_NEVER_SET="),
        ("postgres://app:${hunter2@db.example/shop", "${NAME}"),
    ] {
        let report = refusal(&FILE.replace(URL, url), 2);
        assert!(report.contains(mend), "{url}\n{report}");
    }
}

#[test]
fn a_variable_is_read_only_by_the_process_that_uses_it() {
    let config = parse(&FILE.replace(URL, "sqlite:///${PATH}.db")).unwrap();
    let file = format!("/{}.db", std::env::var("PATH").unwrap());
    assert_eq!(config.source_address("shop").unwrap().file(), Some(file.as_ref()));
    assert_eq!(parse(&FILE.replace(URL, "${STRIDE_NEVER_SET}")).unwrap().jobs.len(), 1);
}

#[test]
fn a_url_in_the_wrong_place_is_not_repeated() {
    for (text, line) in [
        (format!("[sources.shop]\nurl = {URL}"), 2),
        (format!("[sources.shop]\nurl = \"{URL}"), 2),
        (format!("[sources.shop]\nuri = '{URL}'"), 2),
        (format!("[sources]\nshop = '{URL}'"), 2),
        (format!("store = '{URL}'"), 1),
        (format!("{FILE}source = '{URL}'"), 8),
        (format!("{FILE}notify = {{ url = 'https://app:hunter2@hooks.example' }}"), 8),
        (format!("{FILE}notify = {{ url = 'https://app:hunter2@${{HOST}}/' }}"), 8),
    ] {
        assert!(refusal(&text, line).starts_with("error: "));
    }
}

#[test]
fn a_mistake_in_a_job_shows_its_line_and_the_mend() {
    for (key, mend) in [
        ("chunksize = 10", "`chunk_size`"),
        ("time_zone = 'UTC'", "`timezone`"),
        ("timezone = 'Europe/Berln'", "`Europe/Berlin`"),
        ("timezone = 'new york'", "`America/New_York`"),
        ("overlap = 'skipp'", "`skip`"),
        ("source = 'shpo'", "`shop`"),
        ("write = { tabel = 'fees' }", "`table`"),
        ("chunk_size = '500'", "without quotes"),
        ("notify = { url = 'https://hooks.example', on = ['queued'] }", "unknown value `queued`"),
        ("pause_when = { sql = 'SELECT 1; SELECT 2' }", "write a list"),
        ("chunk_size = 0", "from 1"),
        ("enabled = 'no'", "true or false"),
        ("retries\u{a0}= 3", "no-break"),
        ("cron = “@daily”", "curly quotes"),
        ("```", "Markdown"),
        ("timeout = 30", "\"10s\""),
        ("where = 'WHERE fee = 0'", "remove the word WHERE"),
        ("after = { command = 'sync' }", "write a list"),
        ("after = { sql = 'COMMIT' }", "remove it"),
    ] {
        let report = refusal(&format!("{FILE}{key}\n"), 8);
        assert!(report.contains(mend), "{key}\n{report}");
    }
}

#[test]
fn a_mistake_in_a_section_shows_its_line_and_the_mend() {
    for (text, line, mend) in [
        ("\n[job.settle]", 2, "`jobs`"),
        ("[consumer]\nthread = 4", 2, "`threads`"),
        ("[defaults]\nretrys = 4", 2, "`retries`"),
        ("\n[kafka]\nbrokers = 'kafka:9092'", 2, "add [store]"),
        ("\n[jobs.7]\ncommand = ['true']", 2, "a number"),
        ("\n[jobs.settle]\nsql = 'SELECT 1'", 2, "[sources.NAME]"),
        (&FILE.replace("{chunk}", "true"), 5, "WHERE {chunk}"),
    ] {
        let report = refusal(text, line);
        assert!(report.contains(mend), "{text}\n{report}");
    }
}

#[test]
fn a_job_inherits_the_defaults_that_it_does_not_set() {
    let defaults = "[defaults]\nretries = 7\noverlap = ' Skip'\npriority = 1\nparams = { a = 1, b = 2 }";
    let config = parse(&format!("{FILE}priority = 5\nparams = {{ b = 3 }}\n{defaults}")).unwrap();
    let job = &config.jobs["settle"];
    assert_eq!((job.tolerance.retries, job.firings.overlap, job.placement.priority), (7, Overlap::Skip, 5));
    assert_eq!(job.params.values().collect::<Vec<_>>(), [&Param::Integer(1), &Param::Integer(3)]);
    assert_eq!(job.source.as_deref(), Some("shop"));
}

#[test]
fn a_decimal_keeps_its_digits() {
    for (written, digits) in [
        ("0.10", "0.10"),
        ("1_000.000000000000000001", "1000.000000000000000001"),
        ("2e-2", "0.02"),
        ("99999999999999999999", "99999999999999999999"),
    ] {
        let config = parse(&format!("{FILE}params = {{ rate = {written} }}")).unwrap();
        assert_eq!(config.jobs["settle"].params["rate"], Param::Decimal { decimal: digits.into() });
    }
}

#[test]
fn no_cut_or_gap_in_a_file_panics_or_shows_the_password() {
    let mut refused = 0;
    for at in 0..FILE.len() {
        for text in [FILE[..at].to_owned(), format!("{}{}", &FILE[..at], &FILE[at + 1..])] {
            if let Err(error) = parse(&text).and_then(|config| config.source_address("shop").map(drop)) {
                assert!(!error.report().contains("hunter2"), "{text}\n{}", error.report());
                refused += 1;
            }
        }
    }
    assert!(refused > FILE.len());
}
