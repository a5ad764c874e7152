//! Which sums and ranks need a group's rows to be in one chunk, and which values of a query move by themselves.

use stride_base::Engine;
use stride_template::{Cut, Fate, Moving, Partial, Template, Watched};

fn partial(sql: &str, key: &str, fate: Fate) -> Option<Partial> {
    let key = [key.to_owned()];
    let keeps_together = |columns: &[String]| columns.iter().any(|column| [&*key[0], "id"].contains(&&**column));
    Template::parse(sql, Engine::Postgres)
        .unwrap()
        .first_partial(&Cut { table: "o", key: &key, keeps_together: &keeps_together }, fate)
}

const SUMS: &str = "SELECT cust, SUM(cents) AS cents FROM o WHERE {chunk} GROUP BY cust";

#[test]
fn a_sum_that_replaces_another_chunks_is_found_unless_the_table_is_cut_by_its_group() {
    for sql in [
        format!("INSERT INTO c {SUMS} ON CONFLICT (id) DO UPDATE SET cents = excluded.cents"),
        format!("INSERT INTO c {SUMS} ON CONFLICT DO NOTHING"),
        format!("INSERT INTO c {SUMS} ON DUPLICATE KEY UPDATE cents = VALUES(cents)"),
        format!("REPLACE INTO c {SUMS}"),
        format!("UPDATE c SET cents = x.cents FROM ({SUMS}) x WHERE id = x.cust"),
        format!("UPDATE c SET cents = COALESCE(x.cents, c.cents) FROM ({SUMS}) x WHERE c.id = x.cust"),
        format!("UPDATE c SET cents = x.cents, version = version + 1 FROM ({SUMS}) x WHERE c.id = x.cust AND c.cents <> x.cents"),
        "INSERT INTO c (id, n, least) SELECT cust, COUNT(*), MIN(at) FROM o WHERE {chunk} GROUP BY cust
            ON CONFLICT (id) DO UPDATE SET n = excluded.n, least = LEAST(c.least, excluded.least)".into(),
        "UPDATE c SET n = (SELECT COUNT(*) FROM o WHERE cust = c.id AND {chunk}) WHERE id IN (SELECT cust FROM o WHERE {chunk})".into(),
        format!("UPDATE c SET cents = x.cents FROM ({SUMS}) x WHERE c.id = x.cust AND c.cents IS NULL"),
        format!("WITH x AS ({SUMS}) UPDATE c SET cents = COALESCE(x.cents, 0) FROM x WHERE c.id = x.cust"),
        "WITH m AS (DELETE FROM o WHERE {chunk} RETURNING *) REPLACE INTO c SELECT cust, count(*) FROM m GROUP BY 1"
            .into(),
        "REPLACE INTO s SELECT c.id, MAX(o.at) FROM o JOIN c ON c.id = o.cust WHERE {chunk} GROUP BY c.id".into(),
        "REPLACE INTO s SELECT DISTINCT ON (cust) cust, at FROM o WHERE {chunk} ORDER BY cust, at DESC".into(),
        "UPDATE c SET cents = (SELECT SUM(cents) FROM o WHERE {chunk} AND cust = c.id)".into(),
        "DELETE FROM o WHERE {chunk} AND id NOT IN (SELECT MIN(id) FROM o WHERE {chunk} GROUP BY cust)".into(),
    ] {
        assert_eq!(partial(&sql, "id", Fate::Dropped), Some(Partial::Sum), "{sql}");
        assert_eq!(partial(&sql, "cust", Fate::Dropped), None, "{sql}");
    }
    assert_eq!([Fate::Replacing, Fate::Added].map(|fate| partial(SUMS, "id", fate)), [Some(Partial::Sum), None]);
}

#[test]
fn what_cannot_be_added_up_is_found_wherever_it_goes() {
    for sql in [
        "INSERT INTO s SELECT cust, AVG(cents) FROM o WHERE {chunk} GROUP BY cust",
        "INSERT INTO s SELECT cust, SUM(cents) FROM o WHERE {chunk} GROUP BY cust HAVING SUM(cents) > 7",
        "INSERT INTO s SELECT day, COUNT(DISTINCT cust) FROM o WHERE {chunk} GROUP BY day",
        "SELECT id, row_number() OVER (PARTITION BY cust ORDER BY id) FROM o WHERE {chunk}",
        "SELECT id, 1 + SUM(cents) OVER w FROM o WHERE {chunk} WINDOW w AS (PARTITION BY o.cust ORDER BY id)",
    ] {
        assert_eq!([partial(sql, "id", Fate::Added), partial(sql, "cust", Fate::Added)], [Some(Partial::Rank), None]);
    }
}

#[test]
fn sums_that_add_up_or_whose_groups_are_whole_pass() {
    for sql in [
        format!("INSERT INTO partial_sums {SUMS} HAVING SUM(cents) <> 0"),
        format!("INSERT INTO c {SUMS} ON CONFLICT (id) DO UPDATE SET (cents, name) = (c.cents + excluded.cents, excluded.name)"),
        format!("UPDATE c SET most = x.cents FROM ({SUMS}) x WHERE c.id = x.cust AND COALESCE(c.most, 0) <= x.cents"),
        "INSERT INTO s SELECT day, COUNT(DISTINCT o.id) FROM o JOIN items i ON i.order_id = o.id WHERE {chunk} GROUP BY day".into(),
        "WITH b AS (SELECT id AS own FROM o WHERE {chunk}) REPLACE INTO s SELECT b.own, AVG(n) FROM b JOIN items ON order_id = b.own GROUP BY 1".into(),
        format!("INSERT INTO c {SUMS} ON CONFLICT (id) DO UPDATE SET cents = c.cents + excluded.cents, at = now()"),
        format!("INSERT INTO c {SUMS} ON DUPLICATE KEY UPDATE cents = cents + VALUES(cents)"),
        format!("UPDATE c SET most = GREATEST(most, x.cents) FROM ({SUMS}) x WHERE c.id = x.cust"),
        format!("UPDATE c SET most = x.cents FROM ({SUMS}) x WHERE c.id = x.cust AND (c.most IS NULL OR c.most < x.cents)"),
        "UPDATE stats SET n = n + (SELECT COUNT(*) FROM o WHERE {chunk})".into(),
        "UPDATE o SET n = (SELECT COUNT(*) FROM items i WHERE i.order_id = o.id) WHERE {chunk}".into(),
        "UPDATE o SET n = x.n FROM (SELECT order_id, COUNT(*) n FROM items WHERE {bounds:order_id} GROUP BY 1) x WHERE {chunk}".into(),
        "REPLACE INTO s SELECT i.order_id, SUM(i.n) FROM o JOIN items i ON i.order_id = o.id WHERE {chunk} GROUP BY i.order_id".into(),
        "REPLACE INTO s SELECT order_id, SUM(n) FROM items WHERE order_id IN (SELECT id FROM o WHERE {chunk}) GROUP BY order_id".into(),
        "REPLACE INTO c SELECT cust, SUM(cents) FROM o a WHERE cust IN (SELECT cust FROM o WHERE {chunk}) GROUP BY cust".into(),
        "REPLACE INTO c SELECT k.cust, SUM(a.cents) FROM (SELECT DISTINCT cust FROM o WHERE {chunk}) k JOIN o a USING (cust) GROUP BY 1".into(),
        "UPDATE o SET place = r.place FROM (SELECT id, rank() OVER (ORDER BY cents) place FROM o) r WHERE r.id = o.id AND {chunk}".into(),
        "UPDATE c SET is_active = true WHERE id IN (SELECT cust FROM o WHERE {chunk} GROUP BY cust)".into(),
        "REPLACE INTO s SELECT id, max(cents, 0) FROM o WHERE {chunk}".into(),
        "WITH u AS (UPDATE o SET n = 1 WHERE {chunk} RETURNING id) SELECT COUNT(*) FROM u".into(),
    ] {
        assert_eq!(partial(&sql, "id", Fate::Dropped), None, "{sql}");
    }
}

#[test]
fn a_value_with_a_clock_in_it_moves_and_what_it_takes_from_the_watched_table_is_compared_instead() {
    let sql = "SELECT c.id, now() AS at, x.drawn AS lot, c.total + fee(o.cents) AS total, now() - o.at old, now() - c.at AS idle
        FROM o JOIN c ON c.id = o.cust, (SELECT random() AS drawn) x WHERE {chunk}";
    let watched = Watched { tables: &["c".into()], columns: &["total".into(), "at".into()] };
    for (can_add, stored) in [(true, &["c.total", "c.at"][..]), (false, &[])] {
        let mut moving = Moving::default();
        Template::parse(sql, Engine::Postgres).unwrap().find_moving(&watched, can_add, &mut moving);
        let moves = |name: &str| moving.names.iter().any(|moving| moving == name);
        assert_eq!(["id", "at", "lot", "total", "old", "idle"].map(moves), [false, true, true, can_add, true, true]);
        assert_eq!(moving.stored, stored);
    }
}
