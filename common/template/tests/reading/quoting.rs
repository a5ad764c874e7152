//! Each engine's quotes and comments, as a template sees them. The lexer's own tests hold the properties.

use stride_base::Engine::{self, MySql, Postgres, Sqlite};
use stride_template::Template;

const ALL: &[Engine] = &[Postgres, MySql, Sqlite];

#[test]
fn marks_mean_nothing_in_what_an_engine_quotes() {
    for (engines, text) in [
        (ALL, "'it''s :a {chunk}; ?'"),
        (ALL, r#""a "" :a {chunk}""#),
        (ALL, "/* it's :a {chunk} */"),
        (ALL, "-- it's :a {chunk}\r\n"),
        (ALL, "x::date, y:=z, '12:30'"),
        (&[Postgres], "$$ it's :a {chunk}; $$"),
        (&[Postgres], "$body$ $$ :a {chunk} $body$"),
        (&[Postgres], r"E'\' :a {chunk}'"),
        (&[Postgres], "/* /* */ :a {chunk} */"),
        (&[Postgres], "tags ? 'a', list[lo:hi], a$b$c"),
        (&[MySql], r"'\' :a {chunk}'"),
        (&[MySql], "# it's :a {chunk}\n"),
        (&[MySql, Sqlite], "`it's :a {chunk}`"),
        (&[Sqlite], "[it's :a {chunk}]"),
    ] {
        for engine in engines {
            let template = Template::parse(&format!("SELECT :first, {text} :last"), *engine).unwrap();
            assert_eq!(template.params().collect::<Vec<_>>(), ["first", "last"], "{engine:?}: {text}");
            assert!(!template.is_bounded(), "{engine:?}: {text}");
        }
    }
}

#[test]
fn one_engines_quotes_hide_nothing_on_another() {
    for (engines, text) in [
        (&[Postgres, Sqlite][..], r"'\', :a, ''"),
        (&[Postgres], "1 # :a"),
        (&[Postgres], "ARRAY[:a]"),
        (&[MySql], "1--:a"),
        (&[MySql], "$$ :a $$"),
        (&[MySql, Sqlite], "/* /* */ :a"),
    ] {
        for engine in engines {
            let template = Template::parse(&format!("SELECT {text}"), *engine).unwrap();
            assert_eq!(template.params().collect::<Vec<_>>(), ["a"], "{engine:?}: {text}");
        }
    }
}

#[test]
fn a_statement_may_be_spaced_commented_and_ended_as_people_do() {
    for sql in [
        "delete from t where {chunk};",
        "\r\n\t-- old rows\r\nDELETE FROM t\r\nWHERE { Chunk } ;; -- done",
        "/* old rows */ DELETE FROM t WHERE({bounds: t.id});\n/* done */\n",
    ] {
        for engine in ALL {
            let template = Template::parse(sql, *engine).unwrap();
            assert_eq!((template.verb(), template.is_bounded()), ("DELETE", true), "{sql}");
        }
    }
}

#[test]
fn wrong_sql_is_refused_with_the_mend() {
    for (engines, sql, mend) in [
        (ALL, "SELECT 'open", "never closes"),
        (ALL, "SELECT 1 /* open", "never closes"),
        (ALL, "SELECT 1)", "closes nothing"),
        (ALL, "SELECT {chunks}", "write {chunk}"),
        (ALL, "SELECT {bounds:}", "write {chunk}"),
        (ALL, "SELECT 1; SELECT 2", "write a list"),
        (ALL, " -- nothing\n;", "empty"),
        (ALL, &"(".repeat(10_000), "flatten"),
        (&[Postgres], "SELECT $a$ open $b$", "never closes"),
        (&[Postgres, Sqlite], "SELECT $1", "write :name"),
        (&[MySql, Sqlite], "SELECT ?", "write :name"),
    ] {
        for engine in engines {
            let error = Template::parse(sql, *engine).expect_err(sql).to_string();
            assert!(error.contains(mend), "{engine:?}: {error}");
        }
    }
}

#[test]
fn a_with_query_that_changes_rows_is_no_query() {
    let is_query = |sql| Template::parse(sql, Postgres).unwrap().is_query();
    assert!(is_query("WITH u AS (SELECT * FROM t WHERE {chunk} FOR UPDATE) SELECT * FROM u"));
    assert!(!is_query("WITH u AS (UPDATE t SET n = 1 WHERE {chunk} RETURNING id) SELECT * FROM u"));
    assert!(!is_query("WITH u AS (SELECT 1) DELETE FROM t WHERE {chunk} RETURNING id"));
}

#[test]
fn no_damage_to_a_statement_panics_or_invents_a_parameter() {
    let sql = "UPDATE t SET a = :é || 'x''\\', `b` = E'订' /* c */ -- d\n WHERE {chunk} AND $q$ $q$ = [e] # {bounds:f}";
    let sound: Vec<_> = sql.chars().collect();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..5_000 {
        let mut damaged = sound.clone();
        for _ in 0..random.usize(1..8) {
            damaged[random.usize(..sound.len())] = sound[random.usize(..sound.len())];
        }
        let damaged: String = damaged[..random.usize(..=sound.len())].iter().collect();
        for template in ALL.iter().filter_map(|engine| Template::parse(&damaged, *engine).ok()) {
            assert!(template.params().all(|name| damaged.contains(&format!(":{name}"))), "{damaged}");
            accepted += 1;
        }
    }
    assert!(accepted > 1_000);
}
