//! A connection to MySQL or MariaDB.

use super::message::without_values;
use super::{Description, Origin, Outcome, ResultColumn, ZoneSamples, not_text};
use crate::address::mysql::Target;
use crate::address::tls::Mode;
use crate::{Argument, Session, Settings, Statement, Value};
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

/// The character set of bytes.
const BINARY: u16 = 63;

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
        let sizes = arguments
            .iter()
            .map(|value| if let mysql_async::Value::Bytes(bytes) = value { bytes.len() } else { 0 } + 12);
        let packet = Some(sizes.clone().sum()).filter(|sum| *sum < ONE_PACKET).or(sizes.max()).unwrap_or(0);
        // The server would hang up, as if it were out of reach.
        if packet.max(statement.sql.len()) + 64 > self.max_packet {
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

fn encode(argument: Argument) -> mysql_async::Value {
    match argument {
        Argument::One(Value::Bool(flag)) => i64::from(flag).into(),
        Argument::One(Value::Int(number)) => number.into(),
        Argument::One(Value::Number(text) | Value::Text(text)) => text.into(),
        Argument::One(Value::Bytes(bytes)) => bytes.into(),
        Argument::One(Value::Null) | Argument::Ints(_) | Argument::Texts(_) => mysql_async::Value::NULL,
    }
}

fn unsigned(number: u64) -> Value {
    i64::try_from(number).map_or_else(|_| Value::Number(number.to_string()), Value::Int)
}

/// Zero dates are kept.
fn decode(value: mysql_async::Value, column: &Column) -> Result<Value> {
    use ColumnType::*;
    use mysql_async::Value::*;
    let fraction = |micros: u32| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    Ok(match (value, column.column_type()) {
        (NULL, _) => Value::Null,
        (Int(number), _) => Value::Int(number),
        (UInt(number), _) => unsigned(number),
        (Float(number), _) => Value::float(number),
        (Double(number), _) => Value::float(number),
        (Date(year, month, day, ..), MYSQL_TYPE_DATE) => format!("{year:04}-{month:02}-{day:02}").into(),
        (Date(year, month, day, hour, minute, second, micros), _) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Bytes(bits), MYSQL_TYPE_BIT) => unsigned(bits.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))),
        (Bytes(bytes), kind) => {
            let is_spelt = kind.is_numeric_type()
                || matches!(kind, MYSQL_TYPE_JSON | MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP);
            if column.character_set() == BINARY && !is_spelt {
                Value::Bytes(bytes)
            } else {
                Value::Text(String::from_utf8(bytes).map_err(|_| not_text(&column.name_str()))?)
            }
        }
    })
}

fn failure(error: mysql_async::Error) -> Error {
    use mysql_async::Error::{Driver, Io, Server};
    match error {
        Server(error) => refusal(error.code, &error.state, &error.message),
        Driver(DriverError::PacketTooLarge | DriverError::StmtParamsNumberExceedsLimit { .. }) => {
            Kind::TooLarge.error("a statement is too large for the server").help("raise its max_allowed_packet")
        }
        Io(_) | Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Kind::Unreachable.error(causes.last().map(ToString::to_string).unwrap_or_default())
        }
        // Its text would repeat the packet.
        Driver(DriverError::UnexpectedPacket { .. }) => Kind::Unreachable.error("the server's answer makes no sense"),
        other => Kind::Failed.error(other),
    }
}

pub(crate) fn refusal(number: u16, state: &str, message: &str) -> Error {
    if matches!(number, 1792 | 1836) || (number == 1290 && message.replace('_', "-").contains("read-only")) {
        return Kind::Unreachable.error(message).with_code(crate::primary::READ_ONLY);
    }
    let kind = match number {
        1020 => Kind::Serialization,
        1205 | 1213 | 1613 | 1614 | 3572 => Kind::Locked,
        1040 | 1203 | 1226 => Kind::Contention,
        1047 | 1053 | 1152 | 1158..=1161 | 1317 | 1927 | 4031 => Kind::Unreachable,
        1969 | 3024 => Kind::Timeout,
        1050 | 1060 | 1061 | 1062 | 1586 => Kind::Duplicate,
        1054 | 1091 | 1094 | 1146 => Kind::Missing,
        1044 | 1095 | 1142 | 1143 | 1227 => Kind::Denied,
        1153 | 1390 => Kind::TooLarge,
        1118 | 1265 | 1299 | 1300 | 1364 | 1366 | 1411 | 1525 | 1526 | 1644 | 1977 | 3819 | 3854 | 3988 => Kind::Data,
        1399 => Kind::Permanent,
        _ if matches!(state.get(..2), Some("21" | "22" | "23" | "45")) => Kind::Data,
        _ => Kind::Failed,
    };
    let message = match kind {
        _ if number == 1526 => "the table has no partition for a row".into(),
        Kind::Data | Kind::Duplicate => without_values(message),
        _ => message.into(),
    };
    let error = Error { code: Some(number.to_string().into()), ..kind.error(format!("{message} (error {number})")) };
    match number {
        1399 => error.help("the SQL, or a procedure that it calls, commits or runs DDL"),
        4091 => error.help("let the account read the procedure's body, so that Stride can see that it does not commit"),
        _ => error,
    }
}
