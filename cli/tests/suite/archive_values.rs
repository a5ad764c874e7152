//! Each value comes back from an archive as it was, or never leaves.

use crate::archive::{BESIDE, COLD, FILES};
use crate::harness::{Database, Engine, Process, Site};
use crate::values::{Column, columns_of, create, dump};

/// A row for each value, whose other columns are NULL. Returns each row's type and value.
fn fill(db: &Database, columns: &[Column]) -> Vec<String> {
    create(db, "t", columns);
    let (mut session, mut rows) = (db.session(), Vec::new());
    for (at, (kind, values)) in columns.iter().enumerate() {
        for value in values.split(" | ") {
            session.run(&format!("INSERT INTO t (id, c{at}) VALUES ({}, {value})", rows.len()));
            rows.push(format!("{kind} {value:.24}"));
        }
    }
    rows
}

/// Each destination is an engine, or files, with the values that it refuses.
fn survive(engine: Engine, destinations: &[(Option<Engine>, &[&str])]) {
    let mut site = Site::embedded(engine).in_zone("America/New_York");
    if engine.is_mysql() {
        site = Site::embedded(engine).in_zone("+05:45");
    }
    let (columns, head) = (columns_of(&site.db), site.head.clone());
    let (rows, before) = (fill(&site.db, &columns), dump(&site.db, "t", &columns));
    let beside = [(BESIDE, None, &[][..])].into_iter();
    let others =
        destinations.iter().map(|(cold, refused)| (if cold.is_some() { COLD } else { FILES }, *cold, *refused));
    for (keys, cold, refused) in beside.chain(others) {
        let cold = cold.map(Database::new);
        site.head = head.clone()
            + &cold.as_ref().map(|cold| format!("[sources.cold]\nurl = '{}'\n", cold.url)).unwrap_or_default();
        site.job(&format!("source = 'main'\n{keys}\nmax_skipped = 20"));
        let (run, to) = (site.stride("run j --json").json(), cold.as_ref().map(|cold| cold.engine));
        let stayed = site.db.run("SELECT id FROM t ORDER BY id").concat();
        let stayed: Vec<_> = stayed.iter().map(|id| rows[id.parse::<usize>().unwrap()].trim()).collect();
        assert_eq!(
            (&stayed[..], run["skipped_count"].as_u64()),
            (refused, Some(refused.len() as u64)),
            "{keys} {to:?}: {run}"
        );
        site.stride("restore j").ok();
        assert!(dump(&site.db, "t", &columns) == before, "{keys} {to:?}");
    }
}

#[test]
#[ignore = "long"]
fn values_of_postgres_survive_or_are_refused() {
    let odd_times = ["TIMESTAMPTZ 'infinity'", "DATE '0044-03-15 BC'", "DATE '-infinity'"];
    let in_mysql =
        [&["DOUBLE PRECISION 'NaN'", "DOUBLE PRECISION 'Infinity'", "DOUBLE PRECISION '-Infinity'"], &odd_times[..]]
            .concat();
    let in_files = ["DATE '0044-03-15 BC'", "TIME '24:00:00'", "INT[] '{{1,2},{3,NULL}}'", "INT[] '[0:1]={7,8}'"];
    survive(
        Engine::Postgres,
        &[
            (Some(Engine::Postgres), &[]),
            (Some(Engine::MySql), &in_mysql),
            (Some(Engine::Sqlite), &["DOUBLE PRECISION '-0'"]),
            (None, &in_files),
        ],
    );
}

#[test]
#[ignore = "long"]
fn values_of_mysql_survive_or_are_refused() {
    let with_nul = [r#"LONGTEXT 'é😀\n\r\t\0\Z"''\\ '"#];
    survive(
        Engine::MySql,
        &[(Some(Engine::MySql), &[]), (Some(Engine::MariaDb), &[]), (Some(Engine::Postgres), &with_nul)],
    );
}

#[test]
#[ignore = "long"]
fn values_of_mariadb_survive_or_are_refused() {
    let zero_date = ["DATETIME '0000-00-00 00:00:00'"];
    survive(
        Engine::MariaDb,
        &[(Some(Engine::MariaDb), &[]), (Some(Engine::MySql), &[]), (Some(Engine::Sqlite), &[]), (None, &zero_date)],
    );
}

#[test]
fn values_of_sqlite_survive_or_are_refused() {
    let mistyped = ["NUMERIC 'text'", "BLOB 1.5", "BLOB 'text'", "1", "1.0", "0.1"];
    survive(Engine::Sqlite, &[(Some(Engine::Sqlite), &[]), (None, &mistyped)]);
}

const READERS: &str = "
import duckdb, pyarrow.dataset
duckdb.sql(\"SET TimeZone = 'UTC'\")
files = duckdb.sql(\"FROM 'files/t/**/*.parquet'\")
for name, kind, value in zip(files.columns, files.types, files.select('COLUMNS(*)::VARCHAR').order('id').fetchone()):
    print(name, kind, value)
table = pyarrow.dataset.dataset('files/t').to_table().sort_by('id')
print(*table.schema.types, sep='; ')
print(table['price'].to_pylist(), table['tags'].to_pylist(), table['note'].to_pylist())
";

#[test]
fn files_open_in_duckdb_and_pyarrow_with_real_types() {
    let site = Site::embedded(Engine::Postgres).in_zone("Asia/Shanghai");
    site.db.run(
        r#"CREATE TABLE t (id BIGINT PRIMARY KEY, price NUMERIC(12,2), paid TIMESTAMPTZ, seen TIMESTAMP, day DATE, ok BOOL,
              tags INT[], doc JSONB, ref UUID, raw BYTEA, note TEXT);
           INSERT INTO t VALUES (1, -0.05, '2027-01-01 08:00:00.000001+08', '2027-01-01 08:00', '2027-01-31', true, '{1,NULL}',
              '{"a": 1}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff', '');
           INSERT INTO t (id, tags) VALUES (2, '{}'), (300, NULL)"#,
    );
    assert_eq!(site.does(FILES), 3);
    let read =
        Process::spawn(std::process::Command::new("parquet-python").args(["-c", READERS]).current_dir(site.path()))
            .wait()
            .ok();
    let expected = r#"id BIGINT 1
        price DECIMAL(12,2) -0.05
        paid TIMESTAMP WITH TIME ZONE 2027-01-01 00:00:00.000001+00
        seen TIMESTAMP 2027-01-01 08:00:00
        day DATE 2027-01-31
        ok BOOLEAN true
        tags INTEGER[] [1, NULL]
        doc JSON {"a": 1}
        ref UUID a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11
        raw BLOB \x00\xFF
        note VARCHAR
        int64; decimal128(12, 2); timestamp[us, tz=UTC]; timestamp[us]; date32[day]; bool; list<element: int32>; string; fixed_size_binary[16]; binary; string
        [Decimal('-0.05'), None, None] [[1, None], [], None] ['', None, None]"#;
    assert_eq!(Vec::from_iter(read.stdout.lines().map(str::trim)), Vec::from_iter(expected.lines().map(str::trim)));
}
