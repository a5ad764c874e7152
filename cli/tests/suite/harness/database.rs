//! A fresh database, reached without any of Stride's code, so that it can judge that code.

use super::{RUNTIME, Services, sliced, unique_name};
use sqlx::{AssertSqlSafe, Connection, Row};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Postgres,
    MySql,
    MariaDb,
    Sqlite,
}

impl Engine {
    pub const ALL: [Self; 4] = [Self::Postgres, Self::MySql, Self::MariaDb, Self::Sqlite];
    pub const SERVERS: [Self; 3] = [Self::Postgres, Self::MySql, Self::MariaDb];

    pub fn all() -> impl Iterator<Item = Self> {
        sliced(Self::ALL)
    }

    pub fn servers() -> impl Iterator<Item = Self> {
        sliced(Self::SERVERS)
    }

    pub fn mysqls() -> impl Iterator<Item = Self> {
        sliced([Self::MySql, Self::MariaDb])
    }

    pub fn is_mysql(self) -> bool {
        matches!(self, Self::MySql | Self::MariaDb)
    }

    /// A table expression named `s`, whose column `i` runs from 1 to `count`.
    pub fn series(self, count: i64) -> String {
        let counted = |count| format!("WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r LIMIT {count})");
        match self {
            Self::Postgres => format!("generate_series(1::bigint, {count}) AS s(i)"),
            Self::MariaDb => format!("(SELECT CAST(seq AS SIGNED) AS i FROM seq_0_to_{count} WHERE seq > 0) AS s"),
            Self::Sqlite => format!("({} SELECT i FROM r) AS s", counted(count)),
            // MySQL's recursion stops at a depth of 1,000.
            Self::MySql => format!(
                "(SELECT * FROM ({} SELECT (a.i - 1) * 1000000 + (b.i - 1) * 1000 + c.i AS i FROM r a, r b, r c
                  WHERE a.i <= {} AND b.i <= {}) AS u WHERE i <= {count} ORDER BY i LIMIT {count}) AS s",
                counted(1_000),
                (count + 999_999) / 1_000_000,
                count / 1_000 + 1,
            ),
        }
    }

    /// A statement for a job's SQL list that waits once for each piece.
    pub fn nap(self, table: &str, seconds: f64) -> String {
        format!("{} FROM (SELECT COUNT(*) FROM {table} WHERE {{chunk}}) AS c", self.sleep(seconds))
    }

    /// Statements, to be sent one by one, after which a server takes no writes, or takes them again.
    pub fn read_only(self, is_on: bool) -> Vec<String> {
        match self {
            Self::Postgres => {
                vec![
                    format!("ALTER SYSTEM SET default_transaction_read_only = {is_on}"),
                    "SELECT pg_reload_conf()".into(),
                ]
            }
            _ => vec![format!("SET GLOBAL read_only = {is_on}")],
        }
    }

    /// SQL that waits.
    pub fn sleep(self, seconds: f64) -> String {
        format!("SELECT {}({seconds})", if self.is_mysql() { "SLEEP" } else { "pg_sleep" })
    }
}

/// One connection. Values come back as text, and NULL as `NULL`.
pub enum Session {
    Postgres(sqlx::PgConnection),
    MySql(sqlx::MySqlConnection),
    Sqlite(sqlx::SqliteConnection),
}

impl Session {
    pub fn open(url: &str) -> sqlx::Result<Self> {
        RUNTIME.block_on(async {
            Ok(match url.split(':').next() {
                Some("postgres") => Self::Postgres(sqlx::PgConnection::connect(url).await?),
                Some("mysql") => Self::MySql(sqlx::MySqlConnection::connect(url).await?),
                _ => Self::Sqlite(sqlx::SqliteConnection::connect(url).await?),
            })
        })
    }

    pub fn try_rows(&mut self, sql: &str) -> sqlx::Result<Vec<Vec<String>>> {
        macro_rules! fetch {
            ($connection:expr, $text:expr) => {{
                let rows = RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).fetch_all($connection))?;
                rows.iter()
                    .map(|row| {
                        let cell = |at| Ok(row.try_get_unchecked::<Option<_>, _>(at)?.map_or("NULL".into(), $text));
                        (0..row.len()).map(cell).collect()
                    })
                    .collect()
            }};
        }
        match self {
            Self::Postgres(connection) => fetch!(connection, |text: String| text),
            // The list of its sessions shows their statements, which may hold any bytes.
            Self::MySql(connection) => fetch!(connection, |text: &[u8]| String::from_utf8_lossy(text).into_owned()),
            Self::Sqlite(connection) => fetch!(connection, |text: String| text),
        }
    }

    /// Runs one statement or several.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> Vec<Vec<String>> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql:.2000}"),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // An open transaction must not outlive its session, which a connection that is merely dropped may do.
        self.try_rows("ROLLBACK").ok();
    }
}

pub struct Database {
    pub engine: Engine,
    pub name: String,
    pub url: String,
    services: Services,
    _directory: tempfile::TempDir,
}

impl Database {
    pub fn new(engine: Engine) -> Self {
        Self::on(&Services::shared(), engine)
    }

    pub fn on(services: &Services, engine: Engine) -> Self {
        let (name, directory) = (unique_name(), tempfile::tempdir().unwrap());
        let url = if engine == Engine::Sqlite {
            let file = directory.path().join("data.db");
            std::fs::File::create(&file).unwrap();
            format!("sqlite://{}", file.display())
        } else {
            let server = Session::open(&services.url(engine, "stride"));
            server.expect("the servers are up: use scripts/test").run(&format!("CREATE DATABASE {name}"));
            services.url(engine, &name)
        };
        Self { engine, name, url, services: services.clone(), _directory: directory }
    }

    pub fn session(&self) -> Session {
        Session::open(&self.url).unwrap()
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> Vec<Vec<String>> {
        self.session().run(sql)
    }

    /// Runs a statement from any thread, such as a mock's.
    pub fn later(&self, sql: &str) -> impl Fn() + Send + Sync + use<> {
        let (url, sql) = (self.url.clone(), sql.to_owned());
        move || _ = Session::open(&url).unwrap().run(&sql)
    }

    /// The first value of the first row, with NULL as 0.
    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.run(sql)[0][0].replace("NULL", "0").parse().unwrap()
    }

    /// The statement of each other client that is connected to this database.
    pub fn statements(&self) -> Vec<String> {
        if self.engine == Engine::Postgres {
            let others = "datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
            return self.run(&format!("SELECT query FROM pg_stat_activity WHERE {others}")).concat();
        }
        let list = "SHOW FULL PROCESSLIST";
        self.run(list)
            .into_iter()
            .filter(|row| row[3] == self.name && row[7] != list)
            .map(|row| row[7].clone())
            .collect()
    }

    /// Makes a table with the ids 1 to `rows`, and a counter `n` at 0.
    pub fn counters(&self, table: &str, rows: i64) {
        let key = if self.engine == Engine::Sqlite { "INTEGER" } else { "BIGINT" };
        self.run(&format!("CREATE TABLE {table} (id {key} PRIMARY KEY, n INT NOT NULL DEFAULT 0)"));
        self.run(&format!("INSERT INTO {table} (id) SELECT i FROM {}", self.engine.series(rows)));
    }

    /// Each value of the counter `n`, in order, with how many rows have it.
    pub fn tally(&self, table: &str) -> Vec<(i64, i64)> {
        let rows = self.run(&format!("SELECT n, COUNT(*) FROM {table} GROUP BY n ORDER BY n"));
        rows.iter().map(|row| (row[0].parse().unwrap(), row[1].parse().unwrap())).collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.engine != Engine::Sqlite
            && let Ok(mut server) = Session::open(&self.services.url(self.engine, "stride"))
        {
            let force = if self.engine == Engine::Postgres { " (FORCE)" } else { "" };
            server.try_rows(&format!("DROP DATABASE {}{force}", self.name)).ok();
        }
    }
}
