//! A connection to PostgreSQL. Every setting lasts one transaction, so that PgBouncer can share the session.

mod error;
mod tls;
mod value;

pub(crate) use value::literal;

use self::error::failure;
use self::tls::connector;
use self::value::{decode, type_of, undecoded_among};
use super::{Description, Outcome, ResultColumn};
use crate::address::postgres::Target;
use crate::{Session, Settings, Statement, ValueRef, list};
use futures_util::{SinkExt, TryStreamExt};
use std::pin::pin;
use stride_base::Result;
use stride_base::time::SessionZone;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Column, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

/// Formats in which every value is spelt whole, and read back the same. `DateStyle` keeps its order for input.
const EXACT_FORMATS: &str = "; SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO; \
    SET LOCAL IntervalStyle = postgres; SET LOCAL bytea_output = hex; SET LOCAL array_nulls = on; \
    SET LOCAL xmloption = content; SET LOCAL quote_all_identifiers = off";

const IS_READ_ONLY: &str = "current_setting('transaction_read_only')::bool::int";

pub(crate) struct Connection {
    client: Client,
    _socket: AbortOnDropHandle<()>,
    zone: Option<SessionZone>,
    is_serializable: bool,
    pub is_read_only: bool,
    pub holds_any_text: bool,
    /// Whether the driver has prepared statements of its own, which a pooler would leave to another client.
    pub keeps_statements: bool,
    /// Whether its answers can no longer be matched with its statements.
    pub is_out_of_step: bool,
}

impl Connection {
    pub async fn open(target: &Target, zone: Option<SessionZone>) -> Result<Self> {
        let (config, tls) = (&target.config, connector(&target.tls)?);
        let mut connected = None;
        // Of several hosts the primary is meant, if there is one.
        if config.get_hosts().len() > 1 && config.get_target_session_attrs() == TargetSessionAttrs::Any {
            connected =
                config.clone().target_session_attrs(TargetSessionAttrs::ReadWrite).connect(tls.clone()).await.ok();
        }
        let connected = if let Some(connected) = connected { Ok(connected) } else { config.connect(tls).await };
        let (client, socket) = connected.map_err(|error| {
            // The driver has no kind for this.
            let is_plain = std::error::Error::source(&error).is_some_and(|why| why.to_string().contains("support TLS"));
            if is_plain { target.tls.not_offered("sslmode=disable") } else { failure(error) }
        })?;
        // Whatever ends the socket's task also fails the statement under way, which reports it.
        let _socket = AbortOnDropHandle::new(tokio::spawn(async { drop(socket.await) }));
        let mut connection = Self {
            client,
            _socket,
            zone,
            is_serializable: false,
            is_read_only: false,
            holds_any_text: false,
            keeps_statements: false,
            is_out_of_step: false,
        };
        let sql = format!(
            "SELECT (current_setting('default_transaction_isolation') = 'serializable')::int, {IS_READ_ONLY},
                (current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII'))::int"
        );
        let mut row = connection.script(&sql).await?.rows.only();
        (connection.is_serializable, connection.is_read_only) = (row.flag()?, row.flag()?);
        connection.holds_any_text = row.flag()?;
        Ok(connection)
    }

    pub fn begin(&self, session: &Session) -> String {
        let mut sql = format!(
            "BEGIN ISOLATION LEVEL {}; SET LOCAL lock_timeout = {}; SET LOCAL statement_timeout = {}; \
             SET LOCAL idle_in_transaction_session_timeout = {}",
            session.level(self.is_serializable),
            session.lock_timeout.as_millis(),
            session.timeout.as_millis(),
            session.idle_timeout.as_millis(),
        );
        match (session.settings, self.zone) {
            (Settings::Own, _) if !session.brief => sql += "; SET LOCAL TimeZone = 'UTC'",
            (Settings::Own, _) | (_, None) => {}
            (_, Some(SessionZone::Named(zone))) => sql += &format!("; SET LOCAL TimeZone = '{zone}'"),
            // In a plain string, an offset would count westwards.
            (_, Some(offset)) => sql += &format!("; SET LOCAL TIME ZONE INTERVAL '{offset}' HOUR TO MINUTE"),
        }
        if session.settings == Settings::Exact {
            sql += EXACT_FORMATS;
        }
        if session.indexed {
            // A queue's statistics are always stale, and a bitmap scan never learns which of its entries are dead.
            sql += "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off";
        }
        if let Some([_, _, name]) = session.tag.map(|tag| tag.names()) {
            sql += &format!("; SET LOCAL application_name = '{name}'");
        }
        if session.writes || session.settings != Settings::Own {
            sql += &format!("; SELECT pg_backend_pid(), {IS_READ_ONLY}");
        }
        if session.writes {
            // Others are told of a commit, so it must outlast a crash of this server.
            sql += ", CASE WHEN current_setting('synchronous_commit') = 'off' \
                THEN set_config('synchronous_commit', 'on', true) END";
        }
        sql
    }

    pub fn end(&self, verb: &str) -> String {
        if self.keeps_statements { format!("{verb}; DEALLOCATE ALL") } else { verb.into() }
    }

    pub async fn script(&mut self, sql: &str) -> Result<Outcome> {
        let mut messages = pin!(self.client.simple_query_raw(sql).await.map_err(failure)?);
        let mut outcome = Outcome::default();
        while let Some(message) = messages.try_next().await.map_err(failure)? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    outcome.start_rows(columns.iter().map(|column| column.name().into()));
                }
                SimpleQueryMessage::Row(row) => {
                    for at in 0..row.len() {
                        outcome
                            .rows
                            .push_value(row.try_get(at).map_err(failure)?.map_or(ValueRef::Null, ValueRef::Text));
                    }
                    outcome.rows.end_row();
                }
                SimpleQueryMessage::CommandComplete(count) => outcome.counts.push(count),
                _ => {}
            }
        }
        Ok(outcome)
    }

    pub async fn run(&mut self, statement: Statement, keep: Option<usize>) -> Result<Outcome> {
        let typed = statement.arguments.iter().map(|argument| (argument as &(dyn ToSql + Sync), type_of(argument)));
        let arguments: Vec<_> = typed.collect();
        let mut outcome = Outcome::default();
        let Some(limit) = keep else {
            outcome.counts.push(self.client.execute_typed(&statement.sql, &arguments).await.map_err(failure)?);
            return Ok(outcome);
        };
        let mut rows = pin!(self.client.query_typed_raw(&statement.sql, arguments).await.map_err(failure)?);
        let mut is_undecoded = Vec::new();
        while let Some(row) = rows.try_next().await.map_err(failure)? {
            if outcome.rows.is_empty() {
                outcome.start_rows(row.columns().iter().map(|column| column.name().into()));
                is_undecoded = undecoded_among(row.columns(), &statement.undecoded)?;
            }
            for (at, is_undecoded) in is_undecoded.iter().enumerate() {
                decode(&row, at, *is_undecoded, &mut outcome.rows).map_err(failure)?;
            }
            outcome.keep_row(limit)?;
        }
        outcome.counts.push(rows.rows_affected().unwrap_or(0));
        Ok(outcome)
    }

    /// If a block is an error, the statement is called off.
    pub async fn copy_in(&mut self, sql: &str, blocks: impl Iterator<Item = Result<Vec<u8>>>) -> Result<u64> {
        let copied = async {
            let mut sink = pin!(self.client.copy_in::<_, bytes::Bytes>(sql).await.map_err(failure)?);
            for block in blocks {
                sink.send(block?.into()).await.map_err(failure)?;
            }
            sink.finish().await.map_err(failure)
        }
        .await;
        if copied.is_err() {
            // A COPY that fails before it reads any data is answered twice. The driver would take the second answer for
            // that of the next statement, and so on for ever. An empty statement shows whether that has happened.
            self.is_out_of_step = !self.script("").await.is_ok_and(|outcome| outcome.counts.len() == 1);
        }
        copied
    }

    pub async fn describe(&mut self, statement: &Statement) -> Result<Description> {
        let declared: Vec<_> = statement.arguments.iter().map(type_of).collect();
        let prepared = self.client.prepare_typed(&statement.sql, &declared).await.map_err(failure)?;
        let types = || prepared.params().iter().chain(prepared.columns().iter().map(|column| column.type_()));
        self.keeps_statements |= types().any(|kind| Type::from_oid(kind.oid()).is_none());
        let sizes = prepared.params().iter().map(|_| -1).chain(prepared.columns().iter().map(Column::type_modifier));
        let names = format!(
            "SELECT format_type(type, -1), format_type(type, sizes)
             FROM unnest('{{{}}}'::oid[], '{{{}}}'::int[]) WITH ORDINALITY t(type, sizes, place) ORDER BY place",
            list(types().map(Type::oid)),
            list(sizes),
        );
        let names = self.script(&names).await?.rows;
        let (mut names, mut description) = (names.iter().map(crate::Row::from), Description::default());
        for mut name in names.by_ref().take(prepared.params().len()) {
            description.parameters.push(name.text()?);
        }
        for (column, mut name) in prepared.columns().iter().zip(names) {
            let (type_name, declared) = (name.text()?, Some((column.type_().oid(), name.text()?)));
            description.columns.push(ResultColumn {
                name: column.name().into(),
                type_name,
                declared,
                collation: None,
                origin: None,
            });
        }
        Ok(description)
    }
}
