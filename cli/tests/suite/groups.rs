//! A sum or a rank is of a whole group, however the table is cut.

use crate::harness::{Engine, Site};

#[test]
fn sums_and_ranks_over_several_chunks_are_refused_until_they_add_up_or_the_table_is_cut_by_their_group() {
    for engine in Engine::all() {
        let site = Site::embedded(engine);
        site.db.counters("t", 250);
        site.db.counters("u", 2);
        site.db.run("ALTER TABLE t ADD c INT; UPDATE t SET c = 1 + id % 2; CREATE INDEX t_by_c ON t (c)");
        let sums = "SELECT c AS id, COUNT(*) AS n FROM t WHERE {chunk} GROUP BY c";
        let upsert = |value: &str| match engine.is_mysql() {
            true => format!("sql = 'INSERT INTO u {sums} ON DUPLICATE KEY UPDATE n = {value} VALUES(n)'"),
            false => format!("sql = 'INSERT INTO u {sums} ON CONFLICT (id) DO UPDATE SET n = {value} excluded.n'"),
        };
        let copy = format!("read = '{sums}'\nwrite = {{ table = 'u', mode = 'upsert' }}");
        for keys in [upsert(""), copy] {
            site.refuses(&keys, "would replace the last one's");
            site.does(&format!("{keys}\nkey = 'c'"));
            assert_eq!(site.db.tally("u"), [(125, 2)], "{engine:?}");
            site.db.run("UPDATE u SET n = 0");
        }
        site.does(&upsert("u.n +"));
        assert_eq!(site.db.tally("u"), [(125, 2)], "{engine:?}");

        let ranks =
            "read = 'SELECT id, ROW_NUMBER() OVER (PARTITION BY c ORDER BY id) AS n FROM t WHERE {chunk}'\nwrite = {}";
        site.refuses(ranks, "rank, average or test only its own");
        site.does(&format!("{ranks}\nkey = 'c'"));
        assert_eq!(site.db.tally("t"), Vec::from_iter((1..=125).map(|rank| (rank, 2))), "{engine:?}");
    }
}
