//! The rules that a job's keys must meet together, each tied to the key that breaks it.

use super::{Action, BUILT_IN, Feed, Job, Mode, Split};
use crate::run::State;
use crate::schedule::Schedule;
use stride_base::Engine;
use stride_base::error::suggest;
use stride_base::{Error, Result};
use stride_template::{Template, parse_name};

const MAX_SHARDS: u32 = 10_000;
const MAX_CHUNKS_IN_RANGE: u64 = 100_000;
const MAX_SIZE: u64 = 1 << 40;

/// A job's key, and what is wrong with it.
#[derive(Debug)]
pub struct Mistake(pub &'static str, pub Error);

type Checked = Result<(), Mistake>;

fn require(holds: bool, key: &'static str, message: impl std::fmt::Display, help: &str) -> Checked {
    if holds { Ok(()) } else { Err(Mistake(key, Error::usage(message, help))) }
}

fn at<T>(key: &'static str, result: Result<T>) -> Result<T, Mistake> {
    result.map_err(|error| Mistake(key, error))
}

/// Checks a name that becomes part of a topic's, a key's or a table's name.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=40).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b)) {
        return Ok(());
    }
    Err(Error::usage(format!("{name:?} cannot name a {what}"), "use 1 to 40 ASCII letters, digits, `_`, `-` and `.`"))
}

pub(super) fn check_param_name(name: &str) -> Result<()> {
    if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(Error::usage(format!("{name:?} cannot name a parameter"), "use letters, digits and `_`"))
}

impl Job {
    /// Checks all that needs no connection. SQL is checked when the source's engine is known.
    pub fn validate(&self, engine: Option<Engine>) -> Checked {
        Schedule::of(self, 0)?.check_that_it_fires()?;
        self.check_actions()?;
        self.check_rows()?;
        self.check_cutting()?;
        self.check_limits()?;
        at("pool", check_name("pool", self.pool()))?;
        self.params.keys().try_for_each(|name| at("params", check_param_name(name)))?;
        engine.map_or(Ok(()), |engine| self.check_sql(engine))
    }

    fn check_actions(&self) -> Checked {
        let copies = self.read.is_some() && self.write.is_some();
        for (key, action, optional) in [
            ("sql", Some(self.action()), copies),
            ("before", self.before.clone(), false),
            ("after", self.after.clone(), false),
        ] {
            let Some(Action { sql, command, url, handler, env, headers, .. }) = action else { continue };
            let given = [!sql.is_empty(), !command.is_empty(), url.is_some(), handler.is_some()];
            let count = given.iter().filter(|given| **given).count();
            let help = "give exactly one of `sql`, `command`, `url` and `handler`";
            require(count > 0 || optional, key, "there is nothing to do", help)?;
            require(count < 2, key, "there is more than one action", help)?;
            url.iter().try_for_each(|url| at(if key == "sql" { "url" } else { key }, url.check_http_url()))?;
            for (own_key, settings) in [("env", env), ("headers", headers)] {
                let key = if key == "sql" { own_key } else { key };
                settings.iter().try_for_each(|(name, setting)| at(key, setting.check_stored(name)))?;
            }
        }
        let Some(notify) = &self.notify else { return Ok(()) };
        for state in &notify.on {
            let help = "choose among succeeded, partial, failed, cancelled and paused";
            require(
                state.is_at_rest() && *state != State::Skipped,
                "notify",
                format!("a {state} run notifies nobody"),
                help,
            )?;
        }
        notify.headers.iter().try_for_each(|(name, setting)| at("notify", setting.check_stored(name)))?;
        at("notify", notify.url.check_http_url())
    }

    fn check_rows(&self) -> Checked {
        for (key, given) in [
            ("where", self.filter.is_some()),
            ("key", !self.key.is_empty()),
            ("alias", self.alias.is_some()),
            ("read", self.read.is_some()),
            ("lock_rows", self.lock_rows),
            ("shares_key_with", !self.shares_key_with.is_empty()),
        ] {
            require(!given || self.table.is_some(), key, format!("`{key}` needs a table"), "add `table`")?;
        }
        self.table.iter().try_for_each(|table| at("table", parse_name(table)).map(drop))?;
        let help = "pass the rows to a `command`, `url` or `handler`, or remove `sql`";
        require(self.sql.is_empty() || self.read.is_none(), "read", "`sql` takes no rows from `read`", help)?;
        require(self.sql.is_empty() || self.write.is_none(), "write", "`sql` returns no rows for `write`", help)?;
        let push = self.feed == Feed::Push;
        require(!push || self.read.is_some(), "feed", "there is nothing to push", "add `read`")?;
        require(!push || self.shards.is_none(), "feed", "shards cannot be pushed", "remove `shards` or `feed`")?;
        let own_database = !push && self.write_source().is_none_or(|source| Some(source) == self.source.as_deref());
        require(
            !self.lock_rows || (own_database && self.read.is_some()),
            "lock_rows",
            "`lock_rows` reads and writes in one transaction, so in one database",
            "it needs `read`, and goes with neither `write.source` nor `feed = \"push\"`",
        )?;
        let Some(write) = &self.write else { return Ok(()) };
        require(write.table.is_some() || self.table.is_some(), "write", "`write` names no table", "add `table` to it")?;
        require(
            write.if_unchanged.is_empty() || (own_database && self.read.is_some() && write.mode == Mode::Update),
            "write",
            "`if_unchanged` compares the rows that `read` returned with the same rows now",
            "it needs `read` and `mode = \"update\"`, and goes with neither `write.source` nor `feed = \"push\"`",
        )
    }

    fn check_cutting(&self) -> Checked {
        let (range, chunk) = (self.range_size(), self.chunk_size());
        for (key, size) in [("range_size", range), ("chunk_size", chunk)] {
            require((1..=MAX_SIZE).contains(&size), key, format!("`{key}` is {size}"), "give a size from 1 to 2^40")?;
        }
        require(chunk <= range, "chunk_size", "a chunk is larger than its range", "raise `range_size`")?;
        let message = format!("a range would hold more than {MAX_CHUNKS_IN_RANGE} chunks");
        require(range / chunk <= MAX_CHUNKS_IN_RANGE, "range_size", message, "lower it, or raise `chunk_size`")?;
        let message = format!("`shards` must be from 1 to {MAX_SHARDS}");
        require(self.shards.is_none_or(|n| (1..=MAX_SHARDS).contains(&n)), "shards", message, "change or remove it")?;
        at("shard_parameters", self.shard_parameters())?;
        require(
            self.shares_key_with.is_empty()
                || (self.split != Split::Ids && self.shards.is_none() && self.key.len() < 2),
            "shares_key_with",
            "shared data is cut by rows, on one column",
            "give a `key` of one column, and neither `shards` nor `split = \"ids\"`",
        )
    }

    fn check_limits(&self) -> Checked {
        let help = "give at least 1; `stride pause` stops a run";
        require(self.max_chunks != Some(0), "max_chunks", "`max_chunks` is 0", help)?;
        require(self.max_rows_per_second != Some(0), "max_rows_per_second", "`max_rows_per_second` is 0", help)?;
        let finite = self.pause_when.as_ref().is_none_or(|condition| condition.above.is_finite());
        require(finite, "pause_when", "`above` is not a number", "give a finite limit")
    }

    /// Every piece of SQL that runs on the job's source, with its key.
    pub fn templates(&self, engine: Engine) -> Result<Vec<(&'static str, Template)>, Mistake> {
        let steps = [("before", &self.before), ("after", &self.after)];
        let conditions = self.pause_when.iter().filter(|when| when.source.is_none() || when.source == self.source);
        (self.sql.iter().map(|sql| ("sql", sql)))
            .chain(conditions.map(|when| ("pause_when", &when.sql)))
            .chain(self.read.iter().map(|sql| ("read", sql)))
            .chain(self.filter.iter().map(|sql| ("where", sql)))
            .chain(
                steps.into_iter().flat_map(|(key, step)| step.iter().flat_map(|s| s.sql.iter()).map(move |s| (key, s))),
            )
            .map(|(key, sql)| Ok((key, at(key, Template::parse(sql, engine))?)))
            .collect()
    }

    /// The conditions by which its shards divide the rows themselves: `where`, or else one for each statement.
    /// With none, a shard takes the keys that leave its number as their remainder.
    pub fn shard_conditions(&self, engine: Engine) -> Result<Vec<String>, Mistake> {
        if self.shards.is_none() || self.table.is_none() {
            return Ok(Vec::new());
        }
        let mut conditions = Vec::new();
        for (key, template) in self.templates(engine)? {
            match key {
                "where" if template.params().any(|name| name.starts_with("shard.")) => {
                    return Ok(vec![template.text().into()]);
                }
                "sql" | "read" => conditions.push(template.shard_conditions().join("\nAND ")),
                _ => {}
            }
        }
        if conditions.iter().all(String::is_empty) {
            return Ok(Vec::new());
        }
        require(
            !conditions.iter().any(String::is_empty),
            "sql",
            "only some statements pick their rows by the shard, so the others would run once for every shard",
            "put the test of the shard in `where`",
        )?;
        Ok(conditions)
    }

    pub fn check_sql(&self, engine: Engine) -> Checked {
        for (key, template) in self.templates(engine)? {
            let per_chunk = self.table.is_some() && matches!(key, "sql" | "read");
            require(
                template.is_bounded() || !per_chunk || template.ends_transaction() || template.is_ddl(),
                key,
                "the SQL has no {chunk}, so it would run whole once for every chunk",
                "add it to the WHERE clause: WHERE {chunk}",
            )?;
            require(
                per_chunk || !template.is_bounded(),
                key,
                "{chunk} and {bounds:…} mean nothing here",
                "they belong in the `sql` or `read` of a job that has a `table`",
            )?;
            let verb = template.verb();
            if key == "where" {
                require(verb != "WHERE", key, "`where` takes the condition alone", "remove the word WHERE")?;
                continue;
            }
            require(
                !template.ends_transaction(),
                key,
                format!("{verb} would part the job's effect from its ledger"),
                "remove it: Stride begins and commits every transaction",
            )?;
            require(
                !template.is_ddl() || !(per_chunk || engine == Engine::MySql),
                key,
                format!("{verb} is DDL, which cannot run inside this transaction"),
                "run it before the job; on PostgreSQL and SQLite, `before` and `after` may hold DDL",
            )?;
            let message = "`read` must be a SELECT";
            require(key != "read" || template.is_query(), key, message, "put changes in `write`")?;
            if per_chunk {
                at(key, template.check_whole())?;
            }
            if per_chunk && !self.beyond_chunk {
                at(key, template.check_reach())?;
            }
        }
        self.shard_conditions(engine).map(drop)
    }

    /// Checks that every `:name` has a value, which the file need not give as long as `--param` does.
    pub fn check_params(&self, engine: Engine) -> Checked {
        for (key, template) in self.templates(engine)? {
            let known = |name: &&str| self.params.contains_key(*name) || BUILT_IN.contains(name);
            if let Some(name) = template.params().find(|name| !known(name)) {
                let help = match name.contains('.') {
                    true => suggest(name, BUILT_IN),
                    false => format!("add it to the job's `params`, or pass --param {name}=VALUE"),
                };
                return Err(Mistake(key, Error::usage(format!("the parameter :{name} is not given"), help)));
            }
        }
        Ok(())
    }
}
