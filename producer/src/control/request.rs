//! What a person asks of a run, and the draft that it makes.

use std::sync::Arc;
use stride_base::time::{self, Millis, rfc3339};
use stride_base::{Error, Result};
use stride_model::fleet::PartFilter;
use stride_model::run::{Origin, Run};
use stride_model::spec::{Archive, Restoring, Spec};

const MAX_KEYS: usize = 2_000_000;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub params: Vec<(String, String)>,
    pub scheduled_at: Option<String>,
    /// Where the first window begins.
    pub since: Option<String>,
    /// The only keys to do, each as `--key` takes it.
    pub keys: Option<Arc<[String]>>,
    pub parts: Vec<String>,
    /// Pause after this many more chunks.
    pub limit: Option<u32>,
    pub undo: bool,
    /// Given to bring archived rows back in place of doing the job: those that pass a condition, or that a run moved.
    pub restore: Option<(Option<String>, Restoring)>,
    pub new: bool,
    pub amend: bool,
    /// Whether a job of a flow is run alone.
    pub only: bool,
    /// Whether its giver stays to report the run's end.
    pub follows: bool,
}

fn time_in(spec: &Spec, text: &Option<String>) -> Result<Option<Millis>> {
    text.as_deref().map(|text| time::parse_time(text, spec.zone())).transpose()
}

impl Request {
    /// The run that this request would add. It may lack a parameter.
    pub fn draft(&self, name: &str, spec: &Arc<Spec>, now: Millis) -> Result<Run> {
        if self.keys.is_some() && spec.rows.is_none() {
            return Err(Error::usage("the job has no table, and so no keys", "leave out --key or --keys"));
        }
        let at = time_in(spec, &self.scheduled_at)?.unwrap_or(now);
        let is_for_one = self.keys.is_some() || !self.parts.is_empty() || self.undo || self.since.is_some();
        if spec.flow.is_some() && is_for_one && !self.only && self.restore.is_none() {
            let message = "--key, --keys, --part, --since and --undo are for one job, and this one leads a flow";
            return Err(Error::usage(message, "add --only"));
        }
        let spec = &if self.only { spec.alone()?.into() } else { spec.clone() };
        let spec = &match self.restore.clone() {
            Some(_) if self.keys.is_some() && matches!(spec.work.archive(), Some(Archive::Files(_))) => {
                return Err(Error::usage(
                    "files are restored whole, so no key can be picked",
                    "--run takes one run's files",
                ));
            }
            Some((filter, picking)) => spec.restoring(filter, picking)?.into(),
            None if self.undo => spec.with_undo()?.into(),
            None => spec.clone(),
        };
        let draft = Run::draft(name, spec.clone(), Origin::Manual, at).with_given(spec.read_params(&self.params)?)?;
        if !self.parts.is_empty() && spec.fleet.is_none() {
            return Err(Error::usage("the job has neither `sources` nor `tables`", "leave out --part"));
        }
        let only_parts = PartFilter::new(&self.parts, spec.own_sources())?;
        let keys = self.keys.as_deref().map(|keys| match keys {
            [only] => only.clone(),
            _ => uuid::Uuid::new_v5(&uuid::Uuid::nil(), keys.join("\0").as_bytes()).to_string(),
        });
        let restore = self.restore.as_ref().map(|(filter, picking)| format!("restore {filter:?} {:?} ", picking.run));
        let listing = (restore.is_some() || keys.is_some() || !only_parts.is_empty())
            .then(|| format!("{}{}{only_parts}", restore.unwrap_or_default(), keys.unwrap_or_default()));
        let key_count = self.keys.as_ref().map(|keys| keys.len() as i64);
        Ok(Run { listing, only_parts, key_count, allowance: self.limit.map(Into::into), is_anew: self.new, ..draft })
    }

    /// The same request for these keys alone. Each counts once, and their order does not.
    pub fn with_keys(self, mut keys: Vec<String>) -> Result<Self> {
        keys.sort_unstable();
        keys.dedup();
        if keys.len() > MAX_KEYS {
            return Err(Error::usage(
                format!("a run takes at most {MAX_KEYS} keys"),
                "divide them, or pick them with `where`",
            ));
        }
        Ok(Self { keys: Some(keys.into()), ..self })
    }

    /// Reads `--since`.
    pub fn first_since(&self, draft: &Run, mark: Option<Millis>) -> Result<Option<Millis>> {
        let Some(since) = time_in(&draft.spec, &self.since)? else { return Ok(None) };
        let (message, help) = match mark {
            _ if !draft.takes_window() => ("--since begins the first window of :run.since".into(), "leave it out"),
            Some(mark) => {
                (format!("--since is for a first window, and this one begins at {}", rfc3339(mark)), "leave it out")
            }
            None if since >= draft.scheduled_at => {
                ("--since is not before the run's time".into(), "give an earlier one")
            }
            None => return Ok(Some(since - since.rem_euclid(1_000))),
        };
        Err(Error::usage(message, help))
    }
}
