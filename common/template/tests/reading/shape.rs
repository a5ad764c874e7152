//! What a statement's text shows: where its bounds hold, and what it changes.

use stride_base::{Engine, Result};
use stride_template::{Template, Verb};

fn parse(sql: &str) -> Result<Template> {
    Template::parse(sql, Engine::MySql)
}

#[test]
fn an_or_that_escapes_the_bounds_is_refused() {
    for condition in [
        "{chunk} OR a",
        "a OR b AND {chunk}",
        "({chunk} AND a) or b",
        "{bounds:x} || a",
        "id IN (SELECT id FROM u WHERE {chunk}) OR a",
        "a OR CASE WHEN b THEN 1 END = 1 AND {chunk}",
        "{chunk} AND a IS DISTINCT FROM b OR c",
        "{chunk} AND a && ARRAY['x', 'y'] OR c",
        "{chunk} AND end < a OR b",
        "{chunk} AND t.from = 1 OR b",
        "{chunk} AND a = returning OR b",
        "{chunk} AND CASE WHEN end > 1 THEN a ELSE t.end END = 1 OR b",
    ] {
        let error = parse(&format!("UPDATE t SET n = 1 WHERE {condition}")).unwrap_err();
        assert!(error.message.contains("bare OR"), "{condition}");
    }
}

#[test]
fn an_or_inside_the_bounds_is_accepted() {
    for sql in [
        "UPDATE t SET n = a OR b WHERE {chunk} AND (a OR b)",
        "UPDATE t SET n = 1 WHERE {chunk} AND a OR {chunk} AND b",
        "UPDATE t SET n = 1 WHERE {chunk} AND CASE WHEN a OR b THEN 1 END = 1 AND c = 'OR'",
        "INSERT OR REPLACE INTO u SELECT * FROM t JOIN v ON a OR b WHERE {chunk}; -- done",
    ] {
        assert!(parse(sql).unwrap().is_bounded(), "{sql}");
    }
}

#[test]
fn only_the_set_list_assigns() {
    let template = parse("UPDATE t SET a = id, t.`B` = IF(c = 1, d = 2, 3), e = f = 1 WHERE g = 1").unwrap();
    assert_eq!(template.changes()[0].assigns, ["a", "B", "e"]);
}

#[test]
fn a_second_statement_is_refused() {
    assert!(parse("DELETE FROM t WHERE {chunk}; COMMIT").unwrap_err().message.contains("COMMIT"));
}

#[test]
fn bounds_that_do_not_hold_the_statement_are_refused_with_the_cause() {
    for (sql, cause) in [
        ("UPDATE t SET n = 1 WHERE NOT {chunk}", "NOT turns"),
        ("UPDATE t SET n = 1 WHERE a AND NOT ({chunk})", "NOT turns"),
        ("DELETE FROM u WHERE id NOT IN (SELECT id FROM t WHERE {chunk})", "NOT turns"),
        ("DELETE FROM u WHERE NOT EXISTS (SELECT 1 FROM t WHERE {chunk} AND t.id = u.id)", "NOT turns"),
        ("UPDATE t LEFT OUTER JOIN u ON u.id = t.id AND {chunk} SET t.n = 1", "outer join"),
        ("INSERT INTO v SELECT * FROM u LEFT JOIN (SELECT * FROM t WHERE {chunk}) b USING (id)", "outer join"),
        ("INSERT INTO v SELECT id FROM t WHERE {chunk} UNION ALL SELECT id FROM u", "UNION"),
        ("INSERT INTO v (SELECT id FROM u) UNION (SELECT id FROM t WHERE {chunk})", "UNION"),
        ("INSERT INTO v SELECT * FROM (SELECT id FROM t WHERE {chunk} UNION DISTINCT SELECT 1) x", "UNION"),
        ("INSERT INTO v SELECT (SELECT COUNT(*) FROM t WHERE {chunk}) FROM u", "does not pick"),
        ("WITH b AS (SELECT id FROM t WHERE {chunk}) UPDATE t SET n = 1", "a part"),
        ("WITH d AS (DELETE FROM u) UPDATE t SET n = 1 WHERE {chunk}", "a part"),
        ("SELECT id FROM u EXCEPT SELECT id FROM t WHERE {chunk}", "a part"),
    ] {
        let error = parse(sql).unwrap().check_reach().expect_err(sql).to_string();
        assert!(error.contains(cause) && error.contains("beyond_chunk"), "{sql}: {error}");
    }
}

#[test]
fn a_limit_on_the_chunks_rows_is_refused() {
    for sql in [
        "DELETE FROM t WHERE {chunk} LIMIT 50",
        "SELECT * FROM t WHERE {chunk} ORDER BY id FETCH FIRST 5 ROWS ONLY",
        "SELECT * FROM t WHERE {chunk} ORDER BY id OFFSET 5",
        "SELECT * FROM t WHERE {chunk} FOR UPDATE SKIP LOCKED",
        "DELETE FROM t WHERE id IN (SELECT id FROM t WHERE {chunk} LIMIT 5)",
        "DELETE FROM t WHERE {chunk} AND id IN (SELECT id FROM t WHERE {chunk} LIMIT 5)",
        "WITH b AS (SELECT * FROM t WHERE {chunk}) DELETE FROM t WHERE id IN (SELECT id FROM b LIMIT 5)",
        "DELETE FROM u WHERE {bounds:u.id} LIMIT 5",
        "DELETE FROM t WHERE {chunk} /*!50000 LIMIT 5 */",
    ] {
        assert!(parse(sql).unwrap().check_whole().is_err(), "{sql}");
    }
}

#[test]
fn ordinary_statements_pass() {
    for sql in [
        "UPDATE t SET n = (SELECT m FROM u WHERE u.id = t.id ORDER BY at DESC LIMIT 1) WHERE {chunk}",
        "UPDATE t SET n = (SELECT m FROM u WHERE u.id = t.id AND {bounds:u.id} LIMIT 1) WHERE {chunk}",
        "UPDATE t SET offset = 1, `limit` = 2 WHERE {chunk} AND offset > 0 AND t.limit = 1",
        "UPDATE t LEFT JOIN u ON u.id = t.id AND {bounds:u.id} SET t.n = u.n WHERE {chunk}",
        "UPDATE t JOIN u ON u.id = t.id AND {chunk} SET t.n = u.n",
        "UPDATE totals SET n = n + (SELECT COUNT(*) FROM t WHERE {chunk})",
        "DELETE FROM u WHERE EXISTS (SELECT 1 FROM t WHERE {chunk} AND t.id = u.id LIMIT 1)",
        "DELETE FROM t WHERE {chunk} AND id NOT IN (SELECT id FROM a UNION SELECT id FROM b)",
        "INSERT INTO v SELECT id FROM t WHERE {chunk} UNION ALL SELECT id FROM u WHERE {bounds:u.id}",
        "INSERT INTO v SELECT id FROM t WHERE {chunk} EXCEPT SELECT id FROM v",
        "INSERT INTO v (id) WITH b AS (SELECT id FROM t WHERE {chunk}) SELECT id FROM b UNION SELECT -id FROM b",
        "INSERT INTO v VALUES ((SELECT COUNT(*) FROM t WHERE {chunk}))",
        "WITH m AS (DELETE FROM t WHERE {chunk} RETURNING *) INSERT INTO v SELECT * FROM m",
        "WITH m AS (DELETE FROM t WHERE {chunk} RETURNING *) SELECT 1",
        "WITH RECURSIVE r AS (SELECT id FROM t WHERE {chunk} UNION SELECT c.id FROM c JOIN r ON c.up = r.id) SELECT * FROM r",
        "MERGE INTO v USING (SELECT * FROM t WHERE {chunk}) s ON v.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n",
        "CALL p((SELECT MIN(id) FROM t WHERE {chunk}))",
        "SELECT * FROM t WHERE {chunk} FOR UPDATE",
    ] {
        let template = parse(sql).unwrap();
        template.check_reach().and(template.check_whole()).unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}

#[test]
fn each_table_that_is_changed_is_found_with_its_columns() {
    use Verb::*;
    for (sql, expected) in [
        ("UPDATE LOW_PRIORITY s.t x SET x.a = 1, b = b", &[(Update, "s.t", "a")][..]),
        ("UPDATE t JOIN u AS o ON o.id = t.id SET o.a = 1", &[(Update, "u", "a")]),
        ("UPDATE t, u SET a = 1", &[(Update, "t", "a"), (Update, "u", "a")]),
        ("UPDATE t SET (a, b) = (SELECT 1, 2)", &[(Update, "t", "a b")]),
        ("DELETE o FROM t JOIN u o USING (id)", &[(Delete, "u", "")]),
        ("DELETE FROM o USING t JOIN u o ON o.id = t.id", &[(Delete, "u", "")]),
        ("INSERT u (a) SELECT a FROM t ON DUPLICATE KEY UPDATE a = 2 * VALUES(a), b = 1", &[(Insert, "u", "a b")]),
        ("INSERT INTO u SELECT * FROM t ON CONFLICT (id) DO UPDATE SET a = 1", &[(Insert, "u", "a")]),
        ("INSERT OR REPLACE INTO u SELECT REPLACE(a, 'x', '') FROM t", &[(Replace, "u", "")]),
        ("WITH m AS (DELETE FROM t RETURNING *) INSERT INTO u TABLE m", &[(Insert, "u", ""), (Delete, "t", "")]),
        ("SELECT * FROM t FOR UPDATE", &[]),
    ] {
        let changes = parse(sql).unwrap().changes();
        let found: Vec<_> = changes.iter().map(|c| (c.verb, c.table.parts.join("."), c.assigns.join(" "))).collect();
        let expected: Vec<_> =
            expected.iter().map(|(verb, table, set)| (*verb, table.to_string(), set.to_string())).collect();
        assert_eq!(found, expected, "{sql}");
    }
}

#[test]
fn a_views_tables_are_found_in_its_definition() {
    let view = "with w as (select 1) select extract(day from `at`) from ((`x`.`a` join `x`.`b` `u` on((1 = 1))) left join c using (id)), w, f(1) where 1 in (select 1 from d)";
    let tables: Vec<_> = parse(view).unwrap().tables().iter().map(|table| table.parts.join(".")).collect();
    assert_eq!(tables, ["x.a", "x.b", "c", "d"]);
}

#[test]
fn what_a_parameter_is_compared_with_is_found() {
    let sql =
        "UPDATE t SET a = :x WHERE at + 1 <= :y AND (date(:z, '-1 day') > t.b OR c BETWEEN :v AND :w) AND d = f(:u)";
    let found: Vec<_> =
        parse(sql).unwrap().comparisons().iter().map(|c| format!("{} {}", c.param, c.operand)).collect();
    assert_eq!(found, ["y at + 1", "z t.b", "v c", "w c"]);
}
