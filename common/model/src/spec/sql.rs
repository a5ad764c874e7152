//! The rules for a job's SQL that need only its text and its engine.

use super::mistake::{Checked, require};
use super::{AtKey, Mistake, Spec};
use crate::param::BUILT_IN;
use stride_base::error::suggest;
use stride_base::{Engine, Error};
use stride_template::{PartNames, Template};

impl Spec {
    /// Every piece of SQL that runs on the job's source, with its key.
    pub fn templates(&self, engine: Engine) -> Checked<Vec<(&'static str, Template)>> {
        let mut texts: Vec<_> = self.work.piece_sql().collect();
        texts.extend(self.filter().map(|sql| ("where", sql)));
        texts.extend(self.verify().map(|sql| ("verify", sql)));
        for (key, step) in [("before", &self.before), ("after", &self.after)] {
            texts.extend(step.iter().flat_map(|step| step.statements()).map(|sql| (key, sql)));
        }
        if let Some(condition) = &self.limits.pause_when
            && (condition.source.is_none() || condition.source == self.source)
        {
            texts.push(("pause_when", &condition.sql));
        }
        texts.extend(self.job.tables_query().filter(|_| self.fleet.is_some()).map(|sql| ("tables", sql)));
        let parse = |key, sql: &String| match key {
            "sql" | "read" | "where" | "verify" if self.fleet.is_some() => {
                Template::parse(&PartNames::SAMPLES[0].fill(sql, engine)?, engine)
            }
            _ => Template::parse(sql, engine),
        };
        texts.into_iter().map(|(key, sql)| Ok((key, parse(key, sql).at(key)?))).collect()
    }

    /// The conditions by which its shards divide the rows themselves: `where`, or else one for each statement.
    /// With none, a shard takes the keys that leave its number as their remainder.
    pub fn shard_conditions(&self, engine: Engine) -> Checked<Vec<String>> {
        if self.shards.is_none() || self.rows.is_none() {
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
            let per_chunk = self.rows.is_some() && matches!(key, "sql" | "read");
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
            if matches!(key, "where" | "verify") {
                require(verb != "WHERE", key, format!("`{key}` takes the condition alone"), "remove the word WHERE")?;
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
            require(key != "tables" || template.is_query(), key, "`tables` must be a SELECT", "let it return names")?;
            if per_chunk {
                template.check_whole().at(key)?;
            }
            if per_chunk && self.rows.as_ref().is_some_and(|rows| !rows.beyond_chunk) {
                template.check_reach().at(key)?;
            }
        }
        self.check_names_parts(engine)?;
        self.window_conditions(engine)?;
        self.shard_conditions(engine).map(drop)
    }

    /// Each `:name` that has no value, with the key whose SQL uses it. The file may leave one to `--param`.
    pub fn missing_params(&self, engine: Engine) -> Checked<Vec<(&'static str, String)>> {
        let is_missing = |name: &&str| !self.params.contains_key(*name) && !BUILT_IN.contains(name);
        let mut missing = Vec::new();
        for (key, template) in self.templates(engine)? {
            missing.extend(template.params().filter(is_missing).map(|name| (key, name.to_owned())));
        }
        Ok(missing)
    }

    /// Checks its SQL, and that it has all its parameters.
    pub fn check_complete(&self, engine: Engine) -> Checked {
        self.check_sql(engine)?;
        let Some((key, name)) = self.missing_params(engine)?.into_iter().next() else { return Ok(()) };
        let help = match name.contains('.') {
            true => suggest(&name, BUILT_IN),
            false => format!("add it to the job's `params`, or pass --param {name}=VALUE"),
        };
        Err(Mistake(key, Error::usage(format!("the parameter :{name} is not given"), help)))
    }
}
