//! Values come back exactly as they were read, whichever way they travel.

use crate::harness::{Database, Engine, Site};
use serde_json::{Value, json};

/// A column's type, and SQL for its values with ` | ` between them.
pub type Column = (&'static str, &'static str);

const DECIMALS: &str = "9999999999999999999999999999.9999999999 | -0.0000000001 | 0 | 1234567890123456789.1";
const INTEGERS: &str = "9223372036854775807 | -9223372036854775808 | 9007199254740993 | 0";
const DOUBLES: &str = "0.1 | 1.7976931348623157e308 | 2.2250738585072014e-308 | 0.30000000000000004 | -1e15";
const CLOCKS: &str = "'2027-03-14 02:30:00.000001' | '1000-01-01 00:00:00' | '9999-12-31 23:59:59.999999'";
const DOCUMENTS: &str = r#"'{"a": [1, null, 12345678901234567890], "é": "😀"}' | 'null' | '"text"' | '1.5' | '[]'"#;

const POSTGRES: &[Column] = &[
    ("DECIMAL(38,10)", DECIMALS),
    ("NUMERIC", "'NaN' | 1.10 | 1e100"),
    ("BIGINT", INTEGERS),
    ("SMALLINT", "-32768 | 1"),
    ("DOUBLE PRECISION", DOUBLES),
    ("DOUBLE PRECISION", "'NaN' | 'Infinity' | '-Infinity' | '-0' | 5e-324"),
    ("REAL", "0.1 | 3.4028235e38 | 16777216"),
    ("BOOLEAN", "true | false"),
    ("TIMESTAMP", CLOCKS),
    ("TIMESTAMPTZ", "'2027-11-07 05:30:00.123456+00' | '2027-11-07 06:30:00+00' | 'infinity' | '1800-01-01 00:00+00'"),
    ("DATE", "'2027-01-31' | '0044-03-15 BC' | '-infinity'"),
    ("TIME", "'24:00:00' | '01:02:03.000004'"),
    ("TIMETZ", "'01:02:03+05:45'"),
    ("INTERVAL", "'1 year -2 days 00:00:00.000003'"),
    ("JSON", r#"'{"b": 1,  "a": 1.10, "b": 2}'"#),
    ("JSONB", DOCUMENTS),
    ("UUID", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"),
    ("BYTEA", r"'\x00ff5c7880' | '' | '\x5c783431' | decode(repeat('ff00', 50000), 'hex')"),
    ("TEXT", r#"E'é😀\n\r\t\x01\u2028"''\\ ' | '' | 'NULL' | '\x41' | '{a,b}' | repeat('é😀', 50000)"#),
    ("CHAR(5)", "'ab' | ''"),
    ("BIT(3)", "B'101'"),
    ("INET", "'10.0.0.1' | '::1/64'"),
    ("INT4RANGE", "'[1,5)' | 'empty'"),
    ("mood", "'sad' | 'so so'"),
    ("mood[]", "'{sad,\"so so\"}'"),
    ("INT[]", "'{{1,2},{3,NULL}}' | '{}' | '[0:1]={7,8}'"),
    ("TEXT[]", r#"ARRAY['a,b', NULL, 'NULL', '"\']"#),
    ("TIMESTAMPTZ[]", "'{\"2027-01-01 00:00:00.5+00\"}'"),
    ("positive", "7"),
];

const MYSQL: &[Column] = &[
    ("DECIMAL(38,10)", DECIMALS),
    ("BIGINT", INTEGERS),
    ("BIGINT UNSIGNED", "1 | 18446744073709551615 | 9223372036854775808 | 0"),
    ("INT UNSIGNED", "4294967295"),
    ("MEDIUMINT", "-8388608"),
    ("BOOLEAN", "1 | 0 | -128"),
    ("TINYINT(1) UNSIGNED", "255"),
    ("DOUBLE", DOUBLES),
    ("FLOAT", "0.1 | 16777216 | -1.5e-30 | 3.402823466e38"),
    ("BIT(1)", "1 | 0"),
    ("BIT(64)", "5 | 18446744073709551615"),
    ("DATETIME(6)", CLOCKS),
    ("TIMESTAMP(6) NULL", "'2027-11-07 05:30:00.123456' | '2027-11-07 06:30:00' | '1970-01-02 00:00:01'"),
    ("DATE", "'2027-01-31' | '1000-01-01'"),
    ("TIME(6)", "'-838:59:59' | '01:02:03.000004' | '00:00:00' | '-00:00:00.5' | '25:00:00.05'"),
    ("YEAR", "2155 | 0 | 1901"),
    ("JSON", DOCUMENTS),
    ("BINARY(16)", "x'a0eebc999c0b4ef8bb6d6bb9bd380a00'"),
    ("LONGBLOB", "x'00ff5c7880' | '' | x'5c783431' | REPEAT(x'ff00', 50000)"),
    ("LONGTEXT", r#"'é😀\n\r\t\0\Z"''\\ ' | '' | 'NULL' | '\\x41' | '007' | REPEAT('é😀', 50000)"#),
    ("VARCHAR(9) COLLATE utf8mb4_bin", "'é😀 '"),
    ("VARCHAR(9) CHARACTER SET latin1", "'é€'"),
    ("ENUM('2', '1', 'so so')", "'1' | 'so so' | '2'"),
    ("SET('a', 'b')", "'a,b' | ''"),
];

const MARIADB: &[Column] = &[("UUID", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"), ("DATETIME", "'0000-00-00 00:00:00'")];

const SQLITE: &[Column] = &[
    ("TEXT", "'9999999999999999999999999999.9999999999' | '1.10' | '007'"),
    ("INTEGER", INTEGERS),
    ("REAL", DOUBLES),
    ("REAL", "9e999 | -9e999 | 1e300 / 7 | 1e-300 / 3 | 1e200 / 11 | 1e-200 / 13"),
    ("NUMERIC", "1.5 | 7 | 'text'"),
    ("DATETIME", CLOCKS),
    ("DATETIME", "2461406.123456789 | 1800000000"),
    ("BOOLEAN", "1 | 0"),
    ("TEXT", DOCUMENTS),
    ("BLOB", "x'00ff5c7880' | x'' | x'5c783431' | zeroblob(100000) | 1.5 | 'text'"),
    ("TEXT", r#"'é😀"''\ ' || char(10, 13, 0, 1, 8232) | '' | 'NULL' | '\x41'"#),
    ("", "1 | 1.0 | '1' | 0.1"),
];

/// Makes the types that they need.
pub fn columns_of(db: &Database) -> Vec<Column> {
    match db.engine {
        Engine::Postgres => {
            db.run("CREATE TYPE mood AS ENUM ('sad', 'so so'); CREATE DOMAIN positive AS INT CHECK (VALUE > 0)");
            POSTGRES.into()
        }
        Engine::MySql => MYSQL.into(),
        Engine::MariaDb => [MYSQL, MARIADB].concat(),
        Engine::Sqlite => SQLITE.into(),
    }
}

/// SQL that gives a column's value as the database itself spells it.
pub fn spelt(engine: Engine, name: &str, kind: &str) -> String {
    match engine {
        Engine::Postgres => format!("quote_nullable({name})"),
        Engine::Sqlite => format!("quote({name}) || hex({name})"),
        _ if kind == "FLOAT" => format!("{name} + 0e0"),
        _ if kind.starts_with('B') || kind.ends_with("BLOB") || kind.starts_with("VARB") => format!("HEX({name})"),
        _ => format!("QUOTE({name})"),
    }
}

/// The first row and the last are all NULL.
const ROWS: usize = 8;

pub fn create(db: &Database, table: &str, columns: &[Column]) {
    let columns: Vec<_> = columns.iter().enumerate().map(|(at, (kind, _))| format!("c{at} {kind}")).collect();
    let options = if db.engine.is_mysql() { "CHARSET utf8mb4" } else { "" };
    db.run(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, {}) {options}", columns.join(", ")));
}

fn fill(db: &Database, columns: &[Column]) {
    create(db, "t", columns);
    let mut session = db.session();
    for id in 0..ROWS {
        let value = |(_, values): &Column| id.checked_sub(1).and_then(|at| values.split(" | ").nth(at));
        let values: Vec<_> = columns.iter().map(|column| value(column).unwrap_or("NULL")).collect();
        session.run(&format!("INSERT INTO t VALUES ({id}, {})", values.join(", ")));
    }
}

/// Every value, as the database itself spells it.
pub fn dump(db: &Database, table: &str, columns: &[Column]) -> Vec<String> {
    let list: Vec<_> = (0..).zip(columns).map(|(at, (kind, _))| spelt(db.engine, &format!("c{at}"), kind)).collect();
    db.run(&format!("SELECT {} FROM {table} ORDER BY id", list.join(", "))).concat()
}

fn differences(columns: &[Column], wanted: &[String], found: &[String]) -> Vec<String> {
    assert_eq!(wanted.len(), found.len());
    let cells = columns.iter().cycle().zip(wanted.iter().zip(found)).filter(|(_, (wanted, found))| wanted != found);
    cells.map(|((kind, _), (wanted, found))| format!("{kind}: {wanted:.80} became {found:.80}")).collect()
}

#[test]
fn an_undo_brings_every_value_back_bit_for_bit() {
    for engine in Engine::all() {
        let site = Site::embedded(engine).in_zone("Asia/Shanghai");
        let columns = &columns_of(&site.db);
        fill(&site.db, columns);
        let wanted = dump(&site.db, "t", columns);
        let each = |form: &dyn Fn(usize) -> String| (0..columns.len()).map(form).collect::<Vec<_>>().join(", ");
        for keys in [
            format!("sql = 'UPDATE t SET {} WHERE {{chunk}}'", each(&|at| format!("c{at} = NULL"))),
            "sql = 'DELETE FROM t WHERE {chunk}'".into(),
            format!(
                "read = 'SELECT id, {} FROM t WHERE {{chunk}}'\nwrite = {{}}",
                each(&|at| format!("NULL AS c{at}"))
            ),
        ] {
            let run = crate::undo::recorded(&site, &keys);
            assert_ne!(dump(&site.db, "t", columns), wanted);
            site.stride(&format!("undo {run}")).ok();
            assert_eq!(differences(columns, &wanted, &dump(&site.db, "t", columns)), [""; 0], "{engine:?} {keys}");
        }
        create(&site.db, "u", columns);
        let copy = crate::undo::recorded(
            &site,
            "read = 'SELECT * FROM t WHERE {chunk} AND id > 1'\nwrite = { table = 'u', mode = 'insert' }",
        );
        assert_eq!(site.json(&format!("undo {copy}"))["rows"], ROWS - 2);
    }
}

fn survive(engine: Engine) {
    let site = Site::embedded(engine);
    let columns = &columns_of(&site.db);
    fill(&site.db, columns);
    let (wanted, mut faults) = (dump(&site.db, "t", columns), Vec::new());
    let ways = [
        ("insert", ""),
        ("update", ""),
        ("upsert", "command = ['cat']"),
        ("update", "command = ['cat']\ntimezone = 'America/New_York'"),
        ("update", "feed = 'push'\nchunk_size = 1\nmax_chunks = 1"),
    ];
    for (number, (mode, keys)) in ways.into_iter().enumerate() {
        let table = format!("copy{number}");
        create(&site.db, &table, columns);
        if mode != "insert" {
            site.db.run(&format!("INSERT INTO {table} (id, c0) SELECT id, 5 FROM t"));
        }
        site.jobs(&format!(
            "[jobs.{table}]\ntable = 't'\nread = 'SELECT * FROM t WHERE {{chunk}}'\nretries = 0\n{keys}
             write = {{ table = '{table}', mode = '{mode}' }}"
        ));
        let run = site.stride(&format!("run {table}"));
        let found = match run.status {
            0 => differences(columns, &wanted, &dump(&site.db, &table, columns)),
            _ => vec![run.stdout + &run.stderr],
        };
        faults.extend(found.iter().map(|fault| format!("{mode} {keys:?}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn postgresql_values_survive_every_way_of_writing() {
    survive(Engine::Postgres);
}

#[test]
fn mysql_values_survive_every_way_of_writing() {
    survive(Engine::MySql);
}

#[test]
fn mariadb_values_survive_every_way_of_writing() {
    survive(Engine::MariaDb);
}

#[test]
fn sqlite_values_survive_every_way_of_writing() {
    survive(Engine::Sqlite);
}

#[test]
fn values_survive_a_tour_of_all_four_databases() {
    // PostgreSQL's type and values, then MySQL's and SQLite's types.
    let kinds = [
        (("DECIMAL(38,10)", DECIMALS), "DECIMAL(38,10)", "TEXT"),
        (("BIGINT", INTEGERS), "BIGINT", "INTEGER"),
        (("NUMERIC(20)", "18446744073709551615 | 1"), "BIGINT UNSIGNED", "TEXT"),
        (("DOUBLE PRECISION", DOUBLES), "DOUBLE", "REAL"),
        (("BOOLEAN", "true | false"), "BOOLEAN", "BOOLEAN"),
        (("TIMESTAMP", CLOCKS), "DATETIME(6)", "TEXT"),
        (("TIMESTAMPTZ", "'2027-11-07 05:30:00.123456+00' | '2027-01-01 00:00+09'"), "TIMESTAMP(6) NULL", "TEXT"),
        (("DATE", "'2027-01-31'"), "DATE", "TEXT"),
        (("TIME", "'01:02:03.000004'"), "TIME(6)", "TEXT"),
        (("JSONB", DOCUMENTS), "JSON", "TEXT"),
        (("UUID", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"), "CHAR(36)", "TEXT"),
        (("BYTEA", r"'\x00ff5c7880' | ''"), "BLOB", "BLOB"),
        (("TEXT", r#"E'é😀\n"''\\ ' | '' | '\x41'"#), "TEXT", "TEXT"),
    ];
    let (site, columns) = (Site::embedded(Engine::Postgres), kinds.map(|(column, ..)| column));
    fill(&site.db, &columns);
    create(&site.db, "home", &columns);
    let stops = [Engine::MySql, Engine::Sqlite, Engine::MariaDb].map(Database::new);
    let mut file = String::new();
    for (number, db) in stops.iter().enumerate() {
        create(db, "t", &kinds.map(|(_, mysql, sqlite)| (if db.engine.is_mysql() { mysql } else { sqlite }, "")));
        file += &format!("[sources.stop{number}]\nurl = '{}'\n", db.url);
    }
    let legs = [("main", "stop0", "t"), ("stop0", "stop1", "t"), ("stop1", "stop2", "t"), ("stop2", "main", "home")];
    for ((from, to, table), zone) in legs.into_iter().zip(["Asia/Shanghai", "UTC", "America/Lima", "Asia/Kathmandu"]) {
        site.jobs(&format!(
            "{file}[jobs.{from}]\nsource = '{from}'\ntable = 't'\nread = 'SELECT * FROM t WHERE {{chunk}}'
             write = {{ source = '{to}', table = '{table}', mode = 'insert' }}\ntimezone = '{zone}'\nretries = 0"
        ));
        site.stride(&format!("run {from}")).ok();
    }
    assert_eq!(differences(&columns, &dump(&site.db, "t", &columns), &dump(&site.db, "home", &columns)), [""; 0]);
}

#[test]
fn a_handler_sees_each_type_in_the_same_form_on_every_server() {
    for engine in Engine::servers() {
        let site = Site::embedded(engine);
        let (clock, moment, bytes) = match engine {
            Engine::Postgres => ("TIMESTAMP", ("TIMESTAMPTZ", "'2027-01-01 00:00+00'"), ("BYTEA", r"'\x00ff'")),
            _ => ("DATETIME", ("TIMESTAMP NULL", "FROM_UNIXTIME(1798761600)"), ("BLOB", "x'00ff'")),
        };
        let plain = [("DECIMAL(5,2)", "1.5"), ("FLOAT8", "0.1"), ("JSON", "'[1]'"), ("TIME", "'01:02:03'")];
        fill(&site.db, &[&plain[..], &[(clock, "'2027-01-01 02:03:04'"), moment, bytes]].concat());
        site.jobs(
            "[jobs.show]\ntable = 't'\nread = 'SELECT * FROM t WHERE {chunk}'\ncommand = ['tee', 'seen']
             timezone = 'Asia/Shanghai'",
        );
        site.stride("run show --key 1").ok();
        let seen: Value = serde_json::from_slice(&std::fs::read(site.path().join("seen")).unwrap()).unwrap();
        let wanted = json!({
            "id": 1, "c0": "1.50", "c1": 0.1, "c2": "[1]", "c3": "01:02:03", "c4": "2027-01-01T02:03:04",
            "c5": "2027-01-01T08:00:00+08:00", "c6": "\\x00ff",
        });
        assert_eq!(seen, wanted, "{engine:?}");
    }
}

#[test]
fn a_fields_json_type_may_change_from_one_statement_to_the_next() {
    let forms = [
        r#""a":1,"b":1,"c":null,"d":true,"e":1"#,
        r#""a":1234567890123456789.1234567891,"b":"007","c":"\\xff00","d":"1","e":18446744073709551615"#,
        r#""a":"0.5","b":1.10,"c":"\\xfe","d":1,"e":"9007199254740993""#,
    ];
    let rows: String = (0..3_000).map(|at| format!("{{\"id\":{},{}}}\n", at + 1, forms[at / 1_000])).collect();
    for engine in Engine::mysqls() {
        let site = Site::embedded(engine);
        let columns = "a DECIMAL(38,10), b VARCHAR(9), c BLOB, d BOOLEAN, e BIGINT UNSIGNED";
        site.db.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, {columns})"));
        site.write("rows", &rows);
        for mode in ["insert", "update", "upsert"] {
            site.jobs(&format!("[jobs.load]\ncommand = ['cat', 'rows']\nwrite = {{ table = 't', mode = '{mode}' }}"));
            site.stride("run load").ok();
            let wanted = [
                ["0.5000000000", "1.10", "FE", "1", "9007199254740993", "1000"],
                ["1.0000000000", "1", "NULL", "1", "1", "1000"],
                ["1234567890123456789.1234567891", "007", "FF00", "1", "18446744073709551615", "1000"],
            ];
            let found = site.db.run("SELECT a, b, HEX(c), d, e, COUNT(*) FROM t GROUP BY 1, 2, 3, 4, 5 ORDER BY 1");
            assert_eq!(found, wanted, "{engine:?} {mode}");
            site.db.run("UPDATE t SET a = 0, b = '', c = '', d = 0, e = 0");
        }
    }
}

#[test]
fn a_parameter_that_is_too_long_for_an_integer_keeps_its_digits_on_sqlite() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.run("CREATE TABLE t (reference TEXT)");
    site.jobs("[jobs.j]\nsql = 'INSERT INTO t VALUES (:reference)'");
    site.stride("run j --param reference=12345678901234567890123").ok();
    assert_eq!(site.db.run("SELECT reference FROM t"), [["12345678901234567890123"]]);
}
