//! Tables drawn at random, under drawn server modes. Whichever way a job changes one, the result is that of one plain
//! statement, or a refusal.
//!
//! `STRIDE_DRAWS` sets how many are drawn for each engine, and `STRIDE_SEED` the first seed.

use crate::harness::{Engine, Services, Site};
use crate::{keys, values};
use fastrand::Rng;

const ROWS: usize = 60;

const POSTGRES_MODES: &[&[&str]] = &[
    &["timezone = 'UTC'", "timezone = 'America/New_York'", "timezone = 'Asia/Kathmandu'"],
    &["datestyle = 'ISO, MDY'", "datestyle = 'SQL, DMY'", "datestyle = 'German'"],
    &["extra_float_digits = 1", "extra_float_digits = -3"],
    &["intervalstyle = 'postgres'", "intervalstyle = 'sql_standard'", "intervalstyle = 'iso_8601'"],
    &["bytea_output = 'hex'", "bytea_output = 'escape'"],
    &["standard_conforming_strings = on", "standard_conforming_strings = off"],
    &["default_transaction_isolation = 'read committed'", "default_transaction_isolation = 'serializable'"],
];
const MYSQL_MODES: &[&[&str]] = &[
    &["time_zone = '+00:00'", "time_zone = 'SYSTEM'", "time_zone = '+05:45'"],
    &[
        "sql_mode = DEFAULT",
        "sql_mode = ''",
        "sql_mode = 'TRADITIONAL'",
        "sql_mode = 'ANSI'",
        "sql_mode = 'NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE'",
        "sql_mode = 'PAD_CHAR_TO_FULL_LENGTH,NO_UNSIGNED_SUBTRACTION'",
    ],
    &["TRANSACTION ISOLATION LEVEL REPEATABLE READ", "TRANSACTION ISOLATION LEVEL SERIALIZABLE"],
    &["sql_select_limit = DEFAULT", "sql_select_limit = 5"],
    &["max_sort_length = DEFAULT", "max_sort_length = 64"],
];
const CHARACTER_SETS: [&str; 8] = [
    "CHAR(9) COLLATE utf8mb4_general_ci",
    "VARCHAR(9) CHARSET utf8mb3",
    "VARCHAR(9) COLLATE latin1_german2_ci",
    "VARCHAR(9) CHARSET gbk",
    "VARCHAR(9) CHARSET sjis",
    "VARCHAR(9) CHARSET utf16",
    "VARCHAR(9) CHARSET cp1251",
    "VARCHAR(9) COLLATE utf8mb4_unicode_520_ci",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

/// Gives new sessions one of each setting: drawn, or else the first.
fn set_modes(site: &Site, mut rng: Option<&mut Rng>) -> Vec<&'static str> {
    let (modes, verb) = match site.db.engine {
        Engine::Postgres => (POSTGRES_MODES, format!("ALTER DATABASE {} SET", site.db.name)),
        Engine::Sqlite => return Vec::new(),
        _ => (MYSQL_MODES, "SET GLOBAL".into()),
    };
    let chosen: Vec<_> = modes.iter().map(|ways| rng.as_mut().map_or(ways[0], |rng| pick(rng, ways))).collect();
    site.db.run(&chosen.iter().map(|mode| format!("{verb} {mode}")).collect::<Vec<_>>().join("; "));
    chosen
}

/// The table `t` has the key `k0`…, the values `c0`…, and empty twins of those, `d0`…. `r` and `u` are like it.
struct Draw {
    key: Vec<keys::Column>,
    is_primary: bool,
    values: Vec<values::Column>,
    filter: &'static str,
}

impl Draw {
    fn new(rng: &mut Rng, engine: Engine, values: &[values::Column]) -> Self {
        let mut kinds = keys::kinds(engine);
        let text = kinds.concat().into_iter().find(|(kind, _)| *kind == "VARCHAR(8)").unwrap().1;
        kinds.extend(CHARACTER_SETS.iter().filter(|_| engine.is_mysql()).map(|kind| vec![(*kind, text)]));
        let key = (0..[1, 1, 2][rng.usize(..3)]).flat_map(|_| pick(rng, &kinds)).collect();
        let values = (0..3).map(|_| pick(rng, values)).collect();
        Self { key, is_primary: rng.bool(), values, filter: pick(rng, &["1 = 1", "rn % 3 <> 0"]) }
    }

    fn columns(&self) -> Vec<(String, &str)> {
        let key = (0..).zip(&self.key).map(|(at, (kind, _))| (format!("k{at}"), *kind));
        let values = |letter| (0..).zip(&self.values).map(move |(at, (kind, _))| (format!("{letter}{at}"), *kind));
        [("rn".into(), "INT"), ("n".into(), "INT")]
            .into_iter()
            .chain(key)
            .chain(values('c'))
            .chain(values('d'))
            .collect()
    }

    fn key_names(&self) -> Vec<String> {
        (0..self.key.len()).map(|at| format!("k{at}")).collect()
    }

    fn create(&self, site: &Site, rng: &mut Rng) {
        let (engine, key) = (site.db.engine, self.key_names().join(", "));
        let is_nullable =
            |name: &str, kind: &str| !(kind.ends_with("NULL") || self.is_primary && name.starts_with('k'));
        let declared = |(name, kind): &(String, &str)| {
            format!("{name} {kind}{}", if is_nullable(name, kind) && name != "rn" { " NULL" } else { "" })
        };
        let columns = self.columns().iter().map(declared).collect::<Vec<_>>().join(", ");
        let (primary, options) =
            (if self.is_primary { &key } else { "rn" }, if engine.is_mysql() { "CHARSET utf8mb4" } else { "" });
        let mut session = site.db.session();
        for table in ["t", "r", "u"] {
            session.run(&format!(
                "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns}, PRIMARY KEY ({primary})) {options};
                 CREATE INDEX {table}_by_key ON {table} ({key})"
            ));
        }
        let (mut keys, mut rows) = (String::new(), Vec::new());
        for number in 0..ROWS {
            if number == 0 || self.is_primary || rng.u8(..4) > 0 {
                let cell = |(_, make): &keys::Column| {
                    if !self.is_primary && rng.u8(..20) == 0 { "NULL".into() } else { make(rng) }
                };
                keys = self.key.iter().map(cell).collect::<Vec<_>>().join(", ");
            }
            // A long value in every row would only be slow.
            let short = |value: &&str| number < 3 || !value.to_lowercase().contains("00)");
            let cell = |(_, values): &values::Column| {
                pick(rng, &values.split(" | ").filter(short).chain(["NULL"]).collect::<Vec<_>>())
            };
            rows.push(format!(
                "({number}, 0, {keys}, {}, NULL, NULL, NULL)",
                self.values.iter().map(cell).collect::<Vec<_>>().join(", ")
            ));
        }
        let (ignore, on_conflict) = if engine.is_mysql() { ("IGNORE", "") } else { ("", "ON CONFLICT DO NOTHING") };
        for table in ["t", "r"] {
            session.run(&format!("INSERT {ignore} INTO {table} VALUES {} {on_conflict}", rows.join(", ")));
        }
    }

    fn dump(&self, site: &Site, rows: &str) -> Vec<Vec<String>> {
        let list: Vec<_> =
            self.columns().iter().map(|(name, kind)| values::spelt(site.db.engine, name, kind)).collect();
        site.db.run(&format!("SELECT {} FROM {rows} ORDER BY rn", list.join(", ")))
    }

    /// Each does what `CHANGE` does, but for the copy.
    fn jobs(&self) -> [(&str, String); 5] {
        let found_by = if self.is_primary { self.key_names().join(", ") } else { "rn".into() };
        let read = format!(
            "read = 'SELECT {found_by}, n + 1 AS n, c0 AS d0, c1 AS d1, c2 AS d2 FROM t WHERE {{chunk}}'\nwrite = {{}}"
        );
        [
            ("sql", format!("sql = 'UPDATE t SET {CHANGE} WHERE {{chunk}}'")),
            ("list", format!("sql = ['UPDATE t SET n = n WHERE {{chunk}}', 'UPDATE t SET {CHANGE} WHERE {{chunk}}']")),
            ("call", format!("{read}\ncommand = ['cat']")),
            ("pure", format!("{read}\ncommand = ['cat']\npure = true")),
            ("copy", "read = 'SELECT * FROM t WHERE {chunk}'\nwrite = { table = 'u', mode = 'insert' }".into()),
        ]
    }
}

const CHANGE: &str = "n = n + 1, d0 = c0, d1 = c1, d2 = c2";

/// One of the jobs, or a DELETE, is run and undone. Returns the refusal, if there was one.
fn try_undo(site: &Site, seed: u64, draw: &Draw) -> Option<String> {
    let ([(_, sql), _, _, (_, pure), _], mut rng) = (draw.jobs(), Rng::with_seed(seed));
    let keys = pick(&mut rng, &[&*sql, &pure, "sql = 'DELETE FROM t WHERE {chunk}'"]);
    site.jobs(&format!(
        "[jobs.undone{seed}]\ntable = 't'\nwhere = '{}'\nchunk_size = 9\nretries = 0\n{keys}",
        draw.filter
    ));
    let (before, modes) = (draw.dump(site, "t"), set_modes(site, Some(&mut rng)));
    let run = site.stride(&format!("run undone{seed} --undo --json"));
    let undo = (run.status != 2).then(|| site.stride(&format!("undo {}", run.json()["id"])));
    set_modes(site, None);
    let what = format!("STRIDE_SEED={seed}, undo of {keys}: {:?} {modes:?}\n{run:?}\n{undo:?}", draw.columns());
    assert!(draw.dump(site, "t") == before && undo.is_none_or(|undo| undo.status == 0), "{what}");
    (run.status != 0).then_some(what)
}

/// Returns the refusal, if there was one.
fn try_draw(site: &Site, seed: u64, values: &[values::Column]) -> Option<String> {
    let mut rng = Rng::with_seed(seed);
    let draw = Draw::new(&mut rng, site.db.engine, values);
    draw.create(site, &mut rng);
    if let Some(refusal) = draw.is_primary.then(|| try_undo(site, seed, &draw)).flatten() {
        return Some(refusal);
    }
    for (name, keys) in draw.jobs() {
        let (key, filter, chunk) = (draw.key_names(), draw.filter, rng.u32(3..20));
        site.jobs(&format!("[jobs.{name}{seed}]\ntable = 't'\nkey = {key:?}\nwhere = '{filter}'\nchunk_size = {chunk}\nretries = 0\n{keys}"));
        let (before, modes) = (draw.dump(site, "t"), set_modes(site, Some(&mut rng)));
        // MySQL's own assignment of a TIMESTAMP takes either half of a repeated hour, so it has no one result there.
        let has_moment = draw.values.iter().any(|(kind, _)| kind.starts_with("TIMESTAMP"));
        if has_moment && ["sql", "list"].contains(&name) && modes.contains(&"time_zone = 'SYSTEM'") {
            site.db.run("SET GLOBAL time_zone = '+05:45'");
        }
        let run = site.stride(&format!("run {name}{seed}"));
        set_modes(site, None);
        let (wanted, found) = match name {
            "copy" => (draw.dump(site, &format!("r WHERE {filter}")), draw.dump(site, "u")),
            _ => {
                site.db.run(&format!("UPDATE r SET {CHANGE} WHERE {filter}"));
                (draw.dump(site, "r"), draw.dump(site, "t"))
            }
        };
        let what = format!("STRIDE_SEED={seed}, {name}: {:?} {modes:?}\n{}{}", draw.columns(), run.stdout, run.stderr);
        let is_right = |row: &&Vec<String>| wanted.contains(row) || (run.status != 0 && before.contains(row));
        let wrong =
            found.iter().find(|row| !is_right(row)).map(|row| (row, wanted.iter().find(|other| other[0] == row[0])));
        assert!(wrong.is_none() && (run.status != 0 || found == wanted), "{what}{:.3000}", format!("{wrong:?}"));
        if run.status != 0 {
            return Some(what);
        }
    }
    None
}

fn draws_give_the_result_of_one_statement(services: &Services, engine: Engine) {
    let site = Site::embedded_on(services, engine);
    let (values, first, count) = (values::columns_of(&site.db), setting("STRIDE_SEED", 1), setting("STRIDE_DRAWS", 2));
    set_modes(&site, None);
    let refusals: Vec<_> = (first..first + count).filter_map(|seed| try_draw(&site, seed, &values)).collect();
    println!("{engine:?}: {count} draws, {} refused\n{}", refusals.len(), refusals.join("\n"));
    assert!(refusals.len() as u64 * 4 <= count);
}

#[test]
fn on_postgresql() {
    draws_give_the_result_of_one_statement(&Services::shared(), Engine::Postgres);
}

#[test]
#[ignore = "long"]
fn on_sqlite() {
    draws_give_the_result_of_one_statement(&Services::shared(), Engine::Sqlite);
}

#[test]
#[ignore = "long"]
fn on_mysql() {
    draws_give_the_result_of_one_statement(
        &Services::private_with(12, "mysql", &[("TZ", "America/New_York")]),
        Engine::MySql,
    );
}

#[test]
#[ignore = "long"]
fn on_mariadb() {
    draws_give_the_result_of_one_statement(
        &Services::private_with(13, "mariadb", &[("TZ", "America/New_York")]),
        Engine::MariaDb,
    );
}
