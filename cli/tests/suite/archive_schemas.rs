//! Families that are odd, or that change between an archive and its restore.

use crate::archive::{BESIDE, COLD, FILES, Shop, left, sorted};
use crate::harness::{Database, Engine, Site, sliced, wait_until};
use serde_json::json;

#[test]
fn a_family_that_cannot_be_taken_whole_is_refused_by_name() {
    for engine in sliced([Engine::Postgres, Engine::MariaDb, Engine::Sqlite]) {
        let site = Site::embedded(engine);
        site.db.counters("t", 3);
        site.db.run(
            "CREATE TABLE c (id BIGINT PRIMARY KEY, t_id BIGINT, FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE CASCADE);
             CREATE TABLE marks (c_id BIGINT, code VARCHAR(9)); INSERT INTO c VALUES (1, 1)",
        );
        site.refuses("purge = true", "\"c\" (t_id) refers to \"t\", and is not among the job's children");
        site.refuses("purge = true\nchildren = ['c', 'marks']", "\"marks\" has no foreign key");
        site.refuses("purge = true\nchildren = ['c', 'marks.c_id']", "marks.c_id seems to refer to \"c\"");
        site.refuses("purge = true\nchildren = ['c', 'marks.code']", "does not compare exactly");
        site.db.run("ALTER TABLE t ADD last BIGINT");
        site.refuses("purge = true\nchildren = ['c', 't.last = c.id']", "in a cycle: t -> c -> t");
        site.db.run("CREATE TABLE d (id BIGINT PRIMARY KEY, up BIGINT, c_id BIGINT, FOREIGN KEY (up) REFERENCES d (id), FOREIGN KEY (c_id) REFERENCES c (id))");
        site.refuses("purge = true\nchildren = 'all'", "\"d\" refers to itself by up");
        assert_eq!(site.db.number("SELECT COUNT(*) FROM t, c"), 3);
    }
}

/// The payments are in partitions, of which only some have the foreign keys, to a customer and to a rental.
const PAGILA: &str = "
    CREATE TABLE customer (customer_id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name TEXT,
        loud TEXT GENERATED ALWAYS AS (upper(name)) STORED);
    CREATE TABLE rental (rental_id SERIAL PRIMARY KEY, customer_id INT NOT NULL REFERENCES customer, period TSRANGE);
    CREATE TABLE payment (payment_id SERIAL, customer_id INT NOT NULL, rental_id INT, amount NUMERIC(5,2),
        paid TIMESTAMPTZ NOT NULL, PRIMARY KEY (paid, payment_id)) PARTITION BY RANGE (paid);
    CREATE TABLE payment_1 PARTITION OF payment FOR VALUES FROM (MINVALUE) TO ('2022-02-01');
    CREATE TABLE payment_2 PARTITION OF payment DEFAULT;
    ALTER TABLE payment_1 ADD FOREIGN KEY (customer_id) REFERENCES customer, ADD FOREIGN KEY (rental_id) REFERENCES rental;
    CREATE INDEX ON rental (customer_id); CREATE INDEX ON payment (customer_id); CREATE INDEX ON payment (rental_id);
    INSERT INTO customer (name) SELECT 'c' || i FROM generate_series(1, 40) i;
    INSERT INTO rental (customer_id, period) SELECT i % 40 + 1, '[2022-01-01,)' FROM generate_series(1, 200) i;
    INSERT INTO payment (customer_id, rental_id, amount, paid) SELECT customer_id, NULLIF(rental_id, 7), rental_id / 7.0,
        '2022-01-01 00:00:00.000001+00'::timestamptz + rental_id * interval '7 hours' FROM rental";

#[test]
#[ignore = "long"]
fn three_levels_with_a_partitioned_child_of_two_parents_come_back_to_equal_checksums() {
    let cold = Database::new(Engine::MySql);
    let site = Site::embedded(Engine::Postgres).with_source("cold", &cold.url, "");
    site.db.run(PAGILA);
    let checksums = || {
        ["customer", "rental", "payment_1", "payment_2"]
            .map(|table| site.db.run(&format!("SELECT md5(string_agg(r::text, '' ORDER BY r::text)) FROM {table} r")))
    };
    let job = |keys| {
        site.jobs(&format!("[jobs.j]\nsource = 'main'\ntable = 'customer'\nchunk_size = 15\nchildren = 'all'\n{keys}"))
    };
    let (before, all) = (checksums(), json!({ "customer": 40, "rental": 200, "payment": 200 }));
    for keys in [BESIDE, COLD, FILES] {
        job(keys);
        assert_eq!(site.json("run j")["tables"], all, "{keys}");
        assert_eq!(site.db.number("SELECT COUNT(*) FROM payment"), 0);
        assert_eq!((site.json("restore j")["tables"].clone(), checksums()), (all.clone(), before.clone()), "{keys}");
    }
    site.db.run("UPDATE payment SET customer_id = 30 WHERE rental_id = 1");
    let shared =
        ["2", "30"].map(|key| format!("{key}: a row of payment is its child, and that of another row of customer too"));
    assert_eq!(left(site.stride("run j --json")), shared);
    assert_eq!(site.db.number("SELECT COUNT(*) FROM payment"), 10);
}

#[test]
fn a_column_that_is_added_is_archived_and_one_that_is_dropped_is_not_lost() {
    for (engine, keys) in sliced([(Engine::Postgres, BESIDE), (Engine::MariaDb, COLD), (Engine::Sqlite, FILES)]) {
        let shop = Shop::new(Site::embedded(engine), Engine::Postgres, 9);
        let site = &shop.site;
        shop.job(keys);
        site.stride("run old").ok();
        site.db.run(
            "ALTER TABLE items ADD price INT NOT NULL DEFAULT 5; UPDATE items SET price = 8; UPDATE orders SET n = 1",
        );
        site.stride("run old").ok();
        site.db.run("ALTER TABLE items RENAME COLUMN price TO cost");
        site.stride("restore old").exits(1).says("it has no column \"price\", in which the archive has values");
        site.db.run("ALTER TABLE items RENAME COLUMN cost TO price");
        site.db.run("ALTER TABLE notes RENAME TO remarks");
        assert!(site.stride("restore old").says("no longer one of the job's children").status > 0);
        site.db.run("ALTER TABLE remarks RENAME TO notes");
        site.stride("restore old").ok();
        assert_eq!(
            site.db.run("SELECT price, COUNT(*) FROM items GROUP BY price ORDER BY 1"),
            [["5", "12"], ["8", "6"]]
        );
    }
}

#[test]
fn a_foreign_key_or_a_column_that_comes_during_a_run_is_not_passed_over() {
    for engine in sliced([Engine::Postgres, Engine::MariaDb]) {
        let shop = Shop::new(Site::embedded(engine), Engine::Sqlite, 90);
        let (site, db) = (&shop.site, &shop.site.db);
        shop.job(&format!("{BESIDE}\nmax_rows_per_second = 20\nmax_chunks = 1"));
        db.run("CREATE TABLE gifts (id BIGINT PRIMARY KEY, order_id BIGINT); INSERT INTO gifts VALUES (1, 89)");
        let mut run = site.spawn("stride", "run old --json");
        wait_until("some have gone", || db.number("SELECT COUNT(*) FROM orders") < 90);
        db.run("ALTER TABLE gifts ADD FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE");
        db.run("ALTER TABLE taxes ADD rate INT DEFAULT 19");
        assert_eq!(run.wait().ok().json()["tables"]["gifts"], 1, "{engine:?}");
        assert_eq!(db.number("SELECT rate FROM taxes_old WHERE id = 891"), 19);
    }
}

#[test]
fn a_child_that_comes_after_its_parent_has_gone_is_named() {
    for engine in sliced([Engine::MySql, Engine::Sqlite]) {
        let site = Site::embedded(engine);
        site.db.counters("t", 200);
        site.db.run("CREATE TABLE c (id INT PRIMARY KEY, t_id BIGINT); CREATE TABLE marks (c_id INT)");
        site.db.run("INSERT INTO c VALUES (1, 5), (2, 150), (3, 999); INSERT INTO marks VALUES (2), (3)");
        site.job("purge = true\nchildren = ['c.t_id', 'marks.c_id = c.id']");
        site.stride("run j --limit 1").ok();
        site.db.run("INSERT INTO c VALUES (4, 7)");
        site.stride("run j").exits(1).says("partial").says("no foreign key kept them out: main/c with t_id 7;");
        site.db.run("DELETE FROM c WHERE id = 4");
        assert_eq!(site.json("retry 1")["tables"], json!({ "t": 200, "c": 2, "marks": 1 }));
        assert_eq!(site.db.run("SELECT * FROM c, marks"), [["3", "999", "3"]]);
    }
}

#[test]
fn no_child_slips_in_by_a_second_unique_key_to_be_destroyed_by_a_cascade() {
    let site = Site::embedded(Engine::MariaDb);
    site.db.run(
        "CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE); INSERT INTO t VALUES (1, 11);
         CREATE TABLE c (id INT PRIMARY KEY, code INT, FOREIGN KEY (code) REFERENCES t (code) ON DELETE CASCADE);
         CREATE TRIGGER slow BEFORE DELETE ON t FOR EACH ROW SET @slept = SLEEP(2)",
    );
    site.job(&format!("{BESIDE}\nchildren = 'all'"));
    let mut run = site.spawn("stride", "run j");
    wait_until("the parent is about to go", || site.db.statements().iter().any(|sql| sql.contains("SLEEP")));
    let refusal = site.db.session().try_rows("INSERT INTO c VALUES (1, 11)").unwrap_err();
    assert!(refusal.to_string().contains("foreign key constraint fails"), "{refusal}");
    run.wait().ok();
}

#[test]
fn a_trigger_that_keeps_or_changes_a_row_loses_none() {
    let shop = Shop::new(Site::embedded(Engine::Postgres), Engine::Postgres, 6);
    let (site, all) = (&shop.site, shop.live());
    site.db.run(
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN OLD.id <> 21 THEN OLD END; END';
         CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := 1; RETURN NEW; END';
         CREATE TRIGGER keep BEFORE DELETE ON taxes FOR EACH ROW EXECUTE FUNCTION keep();
         CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp()",
    );
    shop.job(&format!("{COLD}\nmax_skipped = 5"));
    let named = left(site.stride("run old --json"));
    assert!(named.len() == 1 && named[0].starts_with("2: of 2 rows of taxes that were locked, only 1"), "{named:?}");
    let named = left(site.stride("restore old --json"));
    assert!(
        named.len() == 1 && named[0].starts_with("5: the live table orders: it does not keep a value of n"),
        "{named:?}"
    );
    assert_eq!(shop.everywhere(COLD), all);
}

#[test]
fn an_archive_that_is_not_the_tables_own_is_refused() {
    let (other, cold) = (Database::new(Engine::Sqlite), Database::new(Engine::Postgres));
    let site = Site::embedded(Engine::Postgres).with_source("other", &other.url, "").with_source("cold", &cold.url, "");
    let url = site.db.url.clone();
    let site = site.with_source("again", &url, "");
    [&site.db, &other].iter().for_each(|db| db.counters("t", 5));
    site.refuses("source = 'main'\narchive = { source = 'again' }", "is one of the job's own tables");
    cold.run("CREATE UNLOGGED TABLE t (id BIGINT, n SMALLINT, archived TIMESTAMPTZ DEFAULT now())");
    site.refuses(&format!("source = 'main'\n{COLD}"), "is unlogged");
    cold.run("ALTER TABLE t SET LOGGED");
    site.refuses(&format!("source = 'main'\n{COLD}"), "ADD PRIMARY KEY (\"id\")");
    cold.run("ALTER TABLE t ADD PRIMARY KEY (id)");
    site.db.run("UPDATE t SET n = 70000 WHERE id = 5");
    site.fails(&format!("source = 'main'\n{COLD}"), "n is smallint, and should be integer");
    cold.run("ALTER TABLE t ALTER n TYPE BIGINT");
    site.stride("retry 1").ok();
    site.refuses(&format!("source = 'other'\n{COLD}"), "holds the rows of main/t, not of other/t");
    site.stride("restore j").exits(2).says("holds the rows of main/t");
    site.job(&format!("source = 'main'\n{COLD}"));
    assert_eq!(site.json("restore j")["rows"], 5);
}

#[test]
fn odd_names_and_keys_that_differ_only_in_case_stay_what_they_are() {
    let cold = Database::new(Engine::MariaDb);
    let site = Site::embedded(Engine::Postgres).with_source("cold", &cold.url, "");
    site.db.run(
        r#"CREATE SCHEMA "s ?"; CREATE TABLE "Odd/订单?" ("k`ey" TEXT, at TIMESTAMPTZ, flag BOOL, PRIMARY KEY ("k`ey", at, flag));
           CREATE TABLE "s ?"."../c" ("k`ey" TEXT, at TIMESTAMPTZ, flag BOOL, "a""b" UUID PRIMARY KEY DEFAULT gen_random_uuid(),
              FOREIGN KEY ("k`ey", at, flag) REFERENCES "Odd/订单?");
           INSERT INTO "Odd/订单?" SELECT k, '2027-01-01 00:00:00.5+08', true FROM unnest(ARRAY['a', 'A', 'a ', '', 'é']) k;
           INSERT INTO "s ?"."../c" SELECT * FROM "Odd/订单?""#,
    );
    let rows = || sorted(site.db.run(r#"SELECT * FROM "Odd/订单?" NATURAL JOIN "s ?"."../c""#));
    let before = rows();
    for keys in [BESIDE, "archive = { source = 'cold', suffix = 'x' }", FILES] {
        site.jobs(&format!(
            "[jobs.j]\nsource = 'main'\ntable = '\"Odd/订单?\"'\nchunk_size = 2\nchildren = 'all'\n{keys}"
        ));
        assert_eq!(site.json("run j")["tables"], json!({ "Odd/订单?": 5, "s ?.../c": 5 }), "{keys}");
        assert_eq!((site.json("restore j")["rows"].clone(), rows()), (5.into(), before.clone()), "{keys}");
    }
}
