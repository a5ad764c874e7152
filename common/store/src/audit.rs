//! The audit trail: each change by a person, written in the transaction that makes it. It outlives the runs.

use crate::tx::StoreTx;
use crate::{Filter, Page, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stride_base::time::{Millis, rfc3339};
use stride_base::{Result, secret};
use stride_db::{Row, Session, args, list};
use stride_model::run::{Run, RunId};

const MAX_REASON_CHARS: usize = 1_000;

/// Who gives a command.
#[derive(Clone, Debug)]
pub struct Actor {
    /// `user@host`, or the name of an API token.
    pub name: String,
    pub reason: Option<String>,
}

impl Actor {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), reason: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Particulars {
    pub reason: Option<String>,
    /// The parameters that were given, and what else was asked for.
    pub params: serde_json::Map<String, Json>,
    pub detail: serde_json::Map<String, Json>,
    /// Why nothing was changed, if the attempt was refused.
    pub refused: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditLine {
    pub id: i64,
    pub at: String,
    pub actor: String,
    pub action: String,
    pub job: Option<String>,
    pub run: Option<RunId>,
    #[serde(flatten)]
    pub particulars: Particulars,
}

/// What was done, and to what.
#[derive(Clone, Debug, Default)]
pub struct Deed {
    pub action: String,
    pub job: Option<String>,
    pub run: Option<RunId>,
    pub particulars: Particulars,
}

impl Deed {
    pub fn on_job(action: impl ToString, job: &str) -> Self {
        Self { action: action.to_string(), job: Some(job.into()), ..Self::default() }
    }

    pub fn on_run(action: impl ToString, run: &Run) -> Self {
        Self { run: Some(run.id), ..Self::on_job(action, &run.name) }
    }

    /// With all that the run was asked to be.
    pub(crate) fn of_asking(action: &str, run: &Run) -> Self {
        let mut deed =
            Self::on_run(action, run).with("scheduled_at", rfc3339(run.scheduled_at)).with("name", json!(run.timer));
        deed.particulars.params = run.given.iter().map(|(name, param)| (name.clone(), param.to_json())).collect();
        let parts = (!run.only_parts.is_empty()).then(|| run.only_parts.to_string());
        let deed = deed.with("keys", run.key_count).with("parts", parts).with("limit", run.allowance);
        deed.with("new", run.is_anew).with("yes", run.has_consent)
    }

    /// What is null or false is left out.
    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        let value = value.into();
        if !value.is_null() && value != false {
            self.particulars.detail.insert(name.into(), value);
        }
        self
    }
}

fn mask(value: &mut Json) {
    match value {
        Json::String(text) => *text = secret::mask(text),
        Json::Array(items) => items.iter_mut().for_each(mask),
        Json::Object(keys) => keys.values_mut().for_each(mask),
        _ => {}
    }
}

impl StoreTx<'_> {
    pub(crate) async fn audit(&mut self, actor: &Actor, deeds: impl IntoIterator<Item = Deed>) -> Result<()> {
        let (now, mut rows) = (self.now().await?, Vec::new());
        for Deed { action, job, run, particulars } in deeds {
            let reason =
                actor.reason.as_ref().map(|reason| secret::mask(reason).chars().take(MAX_REASON_CHARS).collect());
            let mut particulars = json!(Particulars { reason, ..particulars });
            mask(&mut particulars);
            rows.push(args![now, &actor.name, action, job, run, self.tx.storable(particulars.to_string())]);
        }
        self.insert("@audit (happened_at, actor, action, job, run_id, detail)", &rows).await
    }
}

impl Store {
    pub async fn audit_refusal(&self, actor: &Actor, mut deed: Deed, why: &str) -> Result<()> {
        deed.particulars.refused = Some(why.into());
        let mut tx = self.write().await?;
        tx.audit(actor, [deed]).await?;
        tx.commit().await
    }

    /// Newest first.
    pub async fn audit_lines(&self, filter: &Filter, page: Page) -> Result<Vec<AuditLine>> {
        let ((conditions, values), end) = (filter.sql("happened_at"), page.sql(&filter.leading(), "id", true));
        let sql = format!(
            "SELECT id, happened_at, actor, action, job, run_id, detail FROM @audit WHERE 1 = 1{conditions}{end}"
        );
        let read = |mut row: Row| {
            let (id, at, actor, action) = (row.int()?, rfc3339(row.int()?), row.text()?, row.text()?);
            Ok(AuditLine {
                id,
                at,
                actor,
                action,
                job: row.maybe_text()?,
                run: row.maybe_int()?.map(RunId),
                particulars: row.json()?,
            })
        };
        self.query(&sql, values).await?.into_iter().map(read).collect()
    }

    /// Drops some of the lines that are older than `keep`, and tells whether there were any.
    pub async fn prune_audit(&self, keep: Millis) -> Result<bool> {
        let old = self
            .query("SELECT id FROM @audit WHERE happened_at < {now} - ? ORDER BY happened_at LIMIT 5000", args![keep])
            .await?;
        let ids = old.into_iter().map(|mut row| row.int()).collect::<Result<Vec<_>>>()?;
        if ids.is_empty() {
            return Ok(false);
        }
        let mut tx = self.begin(Session::OWN_BULK).await?;
        tx.defer(&format!("DELETE FROM @audit WHERE id IN ({})", list(ids)), args![]).await?;
        tx.commit().await.map(|()| true)
    }
}
