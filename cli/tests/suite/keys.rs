//! Every kind of key, on every database: its chunks cover each row once, and use its index.

use crate::harness::{Engine, RUNTIME, Site};
use fastrand::Rng;
use stride_config::Config;
use stride_db::Session;
use stride_model::part::Part;
use stride_model::run::{Origin, Run};
use stride_process::Node;
use stride_producer::cut::Cutter;
use stride_table::{Scope, Selection};

/// A column's type, and a maker of its literals.
pub type Column = (&'static str, fn(&mut Rng) -> String);

/// Mostly an ordinary value, and now and then one at an edge.
fn or_edge(rng: &mut Rng, ordinary: String, edges: &[&str]) -> String {
    if rng.u8(..10) == 0 { edges[rng.usize(..edges.len())].into() } else { ordinary }
}

fn dense(rng: &mut Rng) -> String {
    rng.i32(-300..300).to_string()
}

fn few(rng: &mut Rng) -> String {
    rng.i32(-2..2).to_string()
}

fn signed(rng: &mut Rng) -> String {
    let ordinary = rng.i64(..).to_string();
    or_edge(rng, ordinary, &["-9223372036854775808", "-1", "0", "9223372036854775806", "9223372036854775807"])
}

fn unsigned(rng: &mut Rng) -> String {
    let ordinary = (u64::MAX - rng.u64(..600)).to_string();
    or_edge(rng, ordinary, &["0", "9223372036854775807", "9223372036854775808", "18446744073709551615"])
}

/// Neighbours that a float cannot tell apart.
fn decimal(rng: &mut Rng) -> String {
    format!("{}123456789012345678.{:010}", ["", "-"][rng.usize(..2)], rng.u32(..5_000))
}

fn float(rng: &mut Rng) -> String {
    format!("{:e}", (rng.f64() - 0.5) * 10f64.powi(rng.i32(-20..20)))
}

fn uuid(rng: &mut Rng) -> String {
    format!("'{}'", uuid::Builder::from_random_bytes(rng.u128(..).to_le_bytes()).into_uuid())
}

fn hex(rng: &mut Rng) -> String {
    (0..rng.usize(..6)).map(|_| ["00", "20", "27", "5c", "7f", "80", "ff"][rng.usize(..7)]).collect()
}

fn text(rng: &mut Rng) -> String {
    let letters = ["a", "A", "á", "b", "B", "ß", "ss", " ", "''", "%", ",", "1", "02", "-", "?", "订", "😀"];
    format!("'{}'", (0..rng.usize(..5)).map(|_| letters[rng.usize(..letters.len())]).collect::<String>())
}

fn latin(rng: &mut Rng) -> String {
    text(rng).replace('订', "Ö").replace('😀', "z")
}

fn date(rng: &mut Rng) -> String {
    format!("'{}-{:02}-{:02}'", rng.u32(1000..=9999), rng.u32(1..=12), rng.u32(1..=28))
}

fn time(rng: &mut Rng) -> String {
    format!("'{:02}:30:00.{:06}'", rng.u32(..24), rng.u32(..200) * 7)
}

/// Around the hour that New York repeats.
fn moment(rng: &mut Rng) -> String {
    format!("'2027-11-07 {:02}:{:02}:00.{:06}'", rng.u32(4..8), rng.u32(..60), rng.u32(..9))
}

pub fn kinds(engine: Engine) -> Vec<Vec<Column>> {
    let mut single: Vec<Column> = vec![("INTEGER", dense), ("BIGINT", signed), ("DOUBLE PRECISION", float)];
    single.extend::<Vec<Column>>(match engine {
        Engine::Postgres => vec![
            ("NUMERIC(28, 10)", decimal),
            ("UUID", uuid),
            ("BYTEA", |rng| format!("'\\x{}'", hex(rng))),
            ("TEXT COLLATE \"und-x-icu\"", text),
            ("CHAR(8)", text),
            ("DATE", |rng| Some(date(rng)).map(|day| or_edge(rng, day, &["'infinity'", "'0044-03-15 BC'"])).unwrap()),
            ("TIME", time),
            ("TIMESTAMPTZ", moment),
        ],
        Engine::MySql | Engine::MariaDb => vec![
            ("BIGINT UNSIGNED", unsigned),
            ("DECIMAL(28, 10)", decimal),
            (if engine == Engine::MariaDb { "UUID" } else { "CHAR(36)" }, uuid),
            ("VARBINARY(8)", |rng| format!("x'{}'", hex(rng))),
            ("VARCHAR(8) COLLATE utf8mb4_unicode_ci", text),
            ("VARCHAR(8) COLLATE utf8mb4_bin", text),
            ("VARCHAR(8) COLLATE latin1_swedish_ci", latin),
            ("DATE", date),
            ("TIME(6)", |rng| time(rng).replacen('\'', ["'", "'-", "'1"][rng.usize(..3)], 1)),
            ("DATETIME(6)", moment),
            ("TIMESTAMP(6)", moment),
        ],
        Engine::Sqlite => vec![
            ("NUMERIC", |rng| format!("{}.{}", dense(rng), rng.u8(..2) * 5)),
            ("UUID", uuid),
            ("BLOB", |rng| format!("x'{}'", hex(rng))),
            ("TEXT", text),
            ("TEXT COLLATE NOCASE", text),
            ("DATETIME", moment),
        ],
    });
    let mut kinds: Vec<_> = single.into_iter().map(|column| vec![column]).collect();
    kinds.push(vec![("INT", few), ("VARCHAR(8)", text)]);
    kinds.push(vec![("INT", dense), ("INT", few), ("DATE", date)]);
    kinds
}

/// Makes the table `t` anew. Its key is the primary key or else repeats, and has NULLs. Returns the job's keys.
fn fill(site: &Site, rng: &mut Rng, kind: &[Column], rows: usize, primary: bool) -> String {
    let (engine, names) = (site.db.engine, &["a", "b", "c"][..kind.len()]);
    let null = if primary { "NOT NULL" } else { "NULL" };
    let columns: String = names.iter().zip(kind).map(|(name, (kind, _))| format!("{name} {kind} {null}, ")).collect();
    let key = names.join(", ");
    let index = if primary { format!(", PRIMARY KEY ({key}))") } else { format!("); CREATE INDEX i ON t ({key})") };
    let mut values = Vec::new();
    while values.len() < rows {
        let cell = |(_, make): &Column| if !primary && rng.u8(..20) == 0 { "NULL".into() } else { make(rng) };
        let row = format!("({})", kind.iter().map(cell).collect::<Vec<_>>().join(", "));
        values.extend(vec![row; if primary { 1 } else { [1, 1, 1, 1, 1, 2, 3, 20][rng.usize(..8)] }]);
    }
    let (ignore, on_conflict) = if engine.is_mysql() { ("IGNORE", "") } else { ("", "ON CONFLICT DO NOTHING") };
    site.db.run(&format!(
        "DROP TABLE IF EXISTS t; CREATE TABLE t ({columns} n INT NOT NULL DEFAULT 0{index};
         INSERT {ignore} INTO t ({key}) VALUES {} {on_conflict}",
        values.join(", ")
    ));
    let zone = if kind[0].0 == "TIMESTAMP(6)" { "Asia/Shanghai" } else { "America/New_York" };
    format!("[jobs.count]\ntable = 't'\nkey = {names:?}\ntimezone = '{zone}'\nretries = 0\n")
}

const COUNT: &str = "UPDATE t SET n = n + 1 WHERE {chunk}";

fn chunks_cover_each_row_once(engine: Engine) {
    let (site, mut rng) = (Site::embedded(engine), Rng::with_seed(1));
    for (kind, primary) in kinds(engine).iter().flat_map(|kind| [(kind, true), (kind, false)]) {
        let job = fill(&site, &mut rng, kind, 150, primary);
        let chunk = rng.u32(7..20);
        // A list of statements names its rows by their primary key, which binds each type in a second way.
        let sql = if primary { vec![COUNT, "UPDATE t SET n = n WHERE {chunk}"] } else { vec![COUNT] };
        site.jobs(&format!("{job}sql = {sql:?}\nchunk_size = {chunk}\nrange_size = {}", chunk * rng.u32(1..4)));
        let (run, rows) = (site.stride("run count --json"), site.db.number("SELECT COUNT(*) FROM t"));
        let what = format!("{:?}, primary: {primary}\n{run:?}", kind.iter().map(|column| column.0).collect::<Vec<_>>());
        assert_eq!((run.status, site.db.tally("t")), (0, vec![(1, rows)]), "{what}");
        assert!(run.json()["rows"] == rows && run.json()["ranges"]["total"].as_i64() > Some(1), "{what}");
    }
}

/// The database's plan for the statement of each of the chunks that `pick` keeps of the job `count`.
fn explain(site: &Site, how: Option<&str>, pick: impl Fn(usize) -> Vec<usize>) -> Vec<String> {
    let plans = RUNTIME.block_on(async {
        let node = Node::new(Config::load(&site.path().join("stride.toml"))?)?;
        let run = Run::draft("count", node.config.job("count")?.clone(), Origin::Manual, 0);
        let (mut part, mut chunks, mut plans) = (Part::first(&run), Vec::new(), Vec::new());
        let mut cutter = Cutter::new(&node.sources, &part, None).await?;
        while part.plan.is_none() {
            let cuts = cutter.next_cuts().await?;
            chunks.extend(cuts.extents.iter().flat_map(|extent| extent.chunks()));
            part.plan = cuts.is_last.then_some(cuts.plan);
        }
        let mut tx = node.sources.named("main")?.begin(Session { writes: true, ..part.reading() }).await?;
        let scope = Scope::of(&mut tx, &part).await?;
        let template = scope.template(&mut tx, &run.spec.work.statements()[0]).await?;
        for at in pick(chunks.len()) {
            let statement = scope.render(&tx, &template, Selection::Span(&chunks[at]))?;
            let plan = tx.fetch(statement.prefixed(how.unwrap_or(tx.syntax().explain))).await?;
            let cells = plan.flat();
            plans.push(cells.iter().filter_map(|cell| cell.text()).collect::<Vec<_>>().join(" | "));
        }
        tx.rollback().await;
        Ok::<_, stride_base::Error>(plans)
    });
    plans.unwrap()
}

fn chunks_use_the_index(engine: Engine) {
    let (site, mut rng) = (Site::embedded(engine), Rng::with_seed(2));
    for kind in kinds(engine) {
        let job = fill(&site, &mut rng, &kind, 3_000, false);
        site.db.run(if engine.is_mysql() { "ANALYZE TABLE t" } else { "ANALYZE t" });
        site.jobs(&format!("{job}sql = '{COUNT}'\nchunk_size = 40"));
        for plan in explain(&site, None, |chunks| vec![chunks / 3, chunks / 2]) {
            let signs: &[_] = match engine {
                Engine::Postgres => &["Index Cond"],
                Engine::MySql | Engine::MariaDb => &["| range | i | i |"],
                Engine::Sqlite => &["SEARCH t USING INDEX i", "SEARCH t USING COVERING INDEX i"],
            };
            assert!(signs.iter().any(|sign| plan.contains(sign)), "{}: {plan}", kind[0].0);
        }
    }
}

#[test]
#[ignore = "long"]
fn chunks_cover_each_row_once_on_each_engine() {
    Engine::all().for_each(chunks_cover_each_row_once);
}

#[test]
fn chunks_use_the_index_on_each_engine() {
    Engine::all().for_each(chunks_use_the_index);
}

#[test]
fn a_chunk_inside_one_big_tenant_reads_only_its_own_part_of_the_index() {
    let site = Site::embedded(Engine::Postgres);
    site.db.run(
        "CREATE TABLE t (tenant INT, id INT, PRIMARY KEY (tenant, id));
         INSERT INTO t SELECT 1, i FROM generate_series(1, 30000) i; ANALYZE t",
    );
    site.jobs("[jobs.count]\ntable = 't'\nsql = 'SELECT * FROM t WHERE {chunk}'\nchunk_size = 300");
    let plan = explain(&site, Some("EXPLAIN (ANALYZE, BUFFERS) "), |_| vec![3]).remove(0);
    let pages = plan.split_once("shared hit=").unwrap().1.split(' ').next().unwrap();
    assert!(pages.parse::<u32>().unwrap() < 15, "{plan}");
}

#[test]
fn a_fraction_among_sqlites_ids_is_not_jumped_over() {
    let site = Site::embedded(Engine::Sqlite);
    site.db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0), (15.5, 0), (25, 0), (90, 0)");
    site.jobs(&format!("[jobs.count]\ntable = 't'\nsql = '{COUNT}'\nsplit = 'ids'\nrange_size = 10"));
    site.stride("run count").ok();
    assert_eq!(site.db.tally("t"), [(1, 4)]);
}
