//! A connection to MySQL or MariaDB.

mod error;
mod value;

pub(crate) use error::refusal;

use self::error::failure;
use self::value::{decode, encode};
use super::{Description, Origin, Outcome, ResultColumn, ZoneSamples};
use crate::address::mysql::Target;
use crate::address::tls::Mode;
use crate::{Session, Settings, Statement, Value};
use mysql_async::consts::ColumnType;
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{ClientIdentity, Column, Conn, DriverError, Opts, Params, QueryResult, SslOpts};
use std::time::Duration;
use stride_base::time::SessionZone;
use stride_base::{Engine, Error, Kind, Result};
use uuid::Uuid;

/// The mode of Stride's own statements: what does not fit is refused, 0 is an id, and a zero date is kept.
pub(crate) const STRICT_MODE: &str = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'";

/// Settings that would hide rows from a job, or end its transaction. With `autocommit` off, no statement commits
/// alone after the server has dropped the transaction.
const EVERY_SESSION: &str = "SET SESSION sql_select_limit = 18446744073709551615, sql_safe_updates = 0, \
    sql_big_selects = 1, sql_auto_is_null = 0, sql_buffer_result = 0, sql_notes = 1, \
    completion_type = 'NO_CHAIN', autocommit = 0";

/// MariaDB has words for its values. An account with SUPER could write all the same, to a former primary.
const IS_READ_ONLY: &str = "CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')";
/// Up to this size, the driver sends a statement's values in one packet.
const ONE_PACKET: usize = 16 << 20;
/// Room in a packet for a value's type, and for its length or its number.
const VALUE_OVERHEAD: usize = 12;

pub(crate) struct Connection {
    connection: Conn,
    /// What the user's own client would have, as SQL.
    users_zone: String,
    users_mode: String,
    is_serializable: bool,
    /// Whether the binary log holds statements, which rules out READ COMMITTED.
    logs_statements: bool,
    pub is_galera: bool,
    pub is_read_only: bool,
    max_packet: usize,
}

fn secured(target: &Target) -> Result<Opts> {
    if let Some(options) = target.secured.get() {
        return Ok(options.clone());
    }
    let (tls, authority) = (&target.tls, target.tls.authority()?);
    let ssl = SslOpts::default()
        .with_danger_accept_invalid_certs(tls.mode < Mode::VerifyAuthority)
        .with_danger_skip_domain_validation(tls.mode < Mode::VerifyName)
        .with_disable_built_in_roots(authority.is_some())
        .with_root_certs(authority.into_iter().map(Into::into).collect())
        .with_client_identity(tls.identity()?.map(|archive| ClientIdentity::new(archive.into())));
    Ok(target.secured.get_or_init(|| target.options.clone().ssl_opts(ssl).into()).clone())
}

async fn connect(target: &Target) -> Result<Conn> {
    if target.tls.mode != Mode::Off {
        match Conn::new(secured(target)?).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) => {}
            connected => return connected.map_err(failure),
        }
    }
    if target.tls.mode > Mode::IfOffered {
        return Err(target.tls.not_offered("ssl-mode=DISABLED"));
    }
    Conn::new(target.options.clone()).await.map_err(failure)
}

impl Connection {
    pub async fn open(target: &Target, zone: Option<SessionZone>) -> Result<Self> {
        let mut connection = connect(target).await?;
        let collation = target.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
        // MySQL and MariaDB name the isolation level differently, and only one has Galera.
        let variables = format!(
            "SET NAMES utf8mb4{collation}; {EVERY_SESSION}; SHOW SESSION VARIABLES WHERE variable_name IN \
             ('tx_isolation', 'transaction_isolation', 'wsrep_on', 'log_bin', 'binlog_format')"
        );
        let variables = script(&mut connection, &variables).await?.rows;
        let is = |name: &str, value: &str| variables.iter().any(|row| row.to_vec() == [name.into(), value.into()]);
        // `init_connect` may have given this session its own zone or mode. Otherwise they follow the server's.
        let own = format!(
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; \
            SELECT IF(@@time_zone = @@global.time_zone, 'DEFAULT', QUOTE(@@time_zone)), \
            IF(@@sql_mode = @@global.sql_mode, 'DEFAULT', QUOTE(@@sql_mode)), {IS_READ_ONLY}, @@max_allowed_packet"
        );
        let mut own = script(&mut connection, &own).await?.rows.only();
        let mut connection = Self {
            connection,
            users_zone: own.text()?,
            users_mode: own.text()?,
            is_read_only: own.flag()?,
            max_packet: own.parse()?,
            is_serializable: is("tx_isolation", "SERIALIZABLE") || is("transaction_isolation", "SERIALIZABLE"),
            logs_statements: is("log_bin", "ON") && is("binlog_format", "STATEMENT"),
            is_galera: is("wsrep_on", "ON"),
        };
        if let Some(zone) = zone {
            connection.adopt(zone).await?;
        }
        if connection.is_galera {
            // A node answers only once it has applied what the others committed.
            connection.script("SET SESSION wsrep_sync_wait = 7").await?;
        }
        Ok(connection)
    }

    /// Makes the source's `timezone` that of users' SQL, in a form that the server knows.
    async fn adopt(&mut self, wanted: SessionZone) -> Result<()> {
        let SessionZone::Named(zone) = wanted else {
            self.users_zone = format!("'{wanted}'");
            return Ok(());
        };
        let samples = ZoneSamples::around_now();
        let known = format!("SELECT CONVERT_TZ('2000-01-01', '+00:00', '{zone}'); COMMIT");
        if self.script(&known).await?.rows.flat() != [Value::Null] {
            self.users_zone = format!("'{zone}'");
        } else if let Some(offset) = zone.fixed_offset() {
            self.users_zone = format!("'{}'", SessionZone::Offset(offset));
        } else if samples.other_zone(&self.script(&samples.query(Engine::MySql)).await?.rows.flat(), zone).is_some() {
            let message = format!("the server does not know the zone {zone}, and no one offset can stand for it");
            let help = "load the server's zone tables with mysql_tzinfo_to_sql, or give `timezone` as an offset";
            return Err(Error::usage(message, help));
        }
        Ok(())
    }

    pub fn begin(&self, session: &Session, id: Uuid) -> String {
        let seconds = |length: Duration| length.as_millis().div_ceil(1_000).max(1);
        let (lock, idle) = (seconds(session.lock_timeout), seconds(session.idle_timeout));
        let (zone, mode) = match session.settings {
            Settings::Own => ("'+00:00'", STRICT_MODE),
            Settings::Users | Settings::Exact => (&*self.users_zone, &*self.users_mode),
        };
        let mut sql = format!(
            "SET SESSION innodb_lock_wait_timeout = {lock}, lock_wait_timeout = {lock}, wait_timeout = {idle}, \
             time_zone = {zone}, sql_mode = {mode}, max_sort_length = DEFAULT, sort_buffer_size = DEFAULT"
        );
        match session.level(self.is_serializable) {
            // The store relies on seeing what others have committed, and so cannot give way.
            "READ COMMITTED" if self.logs_statements && !session.indexed => {
                sql += "; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ";
            }
            "READ COMMITTED" => {}
            level => sql += &format!("; SET TRANSACTION ISOLATION LEVEL {level}"),
        }
        sql += &if session.guards_commit { format!("; XA START '{id}'") } else { "; START TRANSACTION".into() };
        // A session's tags are named locks, which any session of the same account can see without a privilege.
        let tags = session.tag.into_iter().flat_map(|tag| tag.names());
        let locks: String = tags.map(|name| format!(", GET_LOCK(CONCAT('{name}', CONNECTION_ID()), 0)")).collect();
        format!("{sql}; SELECT CONNECTION_ID(), {IS_READ_ONLY}{locks}")
    }

    pub async fn script(&mut self, sql: &str) -> Result<Outcome> {
        script(&mut self.connection, sql).await
    }

    pub async fn run(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        let arguments: Vec<_> = statement.arguments.into_iter().map(encode).collect();
        // The server would hang up, as if it were out of reach.
        if largest_packet(&arguments).max(statement.sql.len()) + 64 > self.max_packet {
            return Err(failure(DriverError::PacketTooLarge.into()));
        }
        let prepared = self.connection.prep(statement.sql).await.map_err(failure)?;
        let arguments = if arguments.is_empty() { Params::Empty } else { Params::Positional(arguments) };
        let outcome = match self.connection.exec_iter(&prepared, arguments).await {
            Ok(results) => drain(results, keep).await,
            Err(error) => Err(failure(error)),
        };
        let is_unread = outcome.as_ref().is_err_and(|error| matches!(error.kind, Kind::TooLarge | Kind::Unreachable));
        if !statement.recurs && !is_unread {
            self.connection.close(prepared).await.map_err(failure)?;
        }
        outcome
    }

    pub async fn describe(&mut self, statement: &Statement) -> Result<Description> {
        // Otherwise all text is described as utf8mb4, into which it will be turned.
        self.script("SET SESSION character_set_results = NULL").await?;
        let prepared = self.connection.prep(&statement.sql).await.map_err(failure);
        self.script("SET SESSION character_set_results = utf8mb4").await?;
        let columns = prepared.as_ref().map_err(Clone::clone)?.columns();
        self.connection.close(prepared?).await.map_err(failure)?;
        let sql = "SELECT id, collation_name FROM information_schema.collations WHERE id IS NOT NULL";
        let collations = self.script(sql).await?.rows;
        let describe = |column: &Column| {
            let collation =
                collations.iter().find(|row| row.at(0).text() == Some(column.character_set().to_string().into()));
            ResultColumn {
                name: column.name_str().into_owned(),
                type_name: if column.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP { "timestamp" } else { "" }
                    .into(),
                declared: None,
                collation: collation.and_then(|row| Some(row.at(1).text()?.into_owned())),
                origin: (!column.schema_ref().is_empty() && !column.org_name_ref().is_empty()).then(|| Origin {
                    schema: column.schema_str().into(),
                    table: column.org_table_str().into(),
                    alias: column.table_str().into(),
                    column: column.org_name_str().into(),
                }),
            }
        };
        Ok(Description { parameters: Vec::new(), columns: columns.iter().map(describe).collect() })
    }
}

fn largest_packet(arguments: &[mysql_async::Value]) -> usize {
    let sizes = arguments.iter().map(|value| match value {
        mysql_async::Value::Bytes(bytes) => bytes.len() + VALUE_OVERHEAD,
        _ => VALUE_OVERHEAD,
    });
    let together: usize = sizes.clone().sum();
    if together < ONE_PACKET { together } else { sizes.max().unwrap_or(0) }
}

pub(super) fn end(session: &Session, id: Uuid, verb: &str) -> String {
    let end = match verb {
        _ if !session.guards_commit => verb.into(),
        "COMMIT" => format!("XA END '{id}'; XA COMMIT '{id}' ONE PHASE"),
        _ => format!("XA END '{id}'; XA ROLLBACK '{id}'"),
    };
    let tags = if session.tag.is_some() { "; DO RELEASE_ALL_LOCKS()" } else { "" };
    format!("{end}{tags}; SET SESSION wait_timeout = DEFAULT")
}

async fn script(connection: &mut Conn, sql: &str) -> Result<Outcome> {
    drain(connection.query_iter(sql).await.map_err(failure)?, Some(usize::MAX)).await
}

async fn drain(mut results: QueryResult<'_, 'static, impl Protocol>, keep: Option<usize>) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    loop {
        let columns = results.columns().unwrap_or_default();
        // REPLACE and an upsert count a row twice where it was there already.
        let records = results.info().strip_prefix("Records: ").and_then(|rest| rest.split(' ').next()?.parse().ok());
        let met = results.affected_rows().min(records.unwrap_or(u64::MAX));
        if !columns.is_empty() {
            outcome.start_rows(columns.iter().map(|column| column.name_str().into_owned()));
        }
        outcome.has_warnings = results.warnings() > 0;
        let mut returned = 0;
        while let Some(row) = results.next().await.map_err(failure)? {
            returned += 1;
            if let Some(limit) = keep {
                for (value, column) in row.unwrap().into_iter().zip(&*columns) {
                    outcome.rows.push_value(decode(value, column)?.view());
                }
                outcome.keep_row(limit)?;
            }
        }
        outcome.counts.push(if columns.is_empty() { met } else { returned });
        if results.is_empty() {
            return results.drop_result().await.map(|()| outcome).map_err(failure);
        }
    }
}
