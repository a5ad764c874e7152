//! Runs that are in no store yet, and the variant that their parameters make.

use super::{Origin, Run, RunId, Stage, State, Totals};
use crate::fleet::PartFilter;
use crate::param::Params;
use crate::spec::Spec;
use std::collections::BTreeMap;
use std::sync::Arc;
use stride_base::Result;
use stride_base::time::Millis;
use uuid::Uuid;

fn variant_of(params: &Params) -> String {
    if params.is_empty() {
        return String::new();
    }
    let values: serde_json::Value =
        params.iter().map(|(name, param)| serde_json::json!([name, param.to_json()])).collect();
    Uuid::new_v5(&Uuid::nil(), values.to_string().as_bytes()).to_string()
}

impl Run {
    /// A run that is in no store yet.
    pub fn draft(name: &str, spec: Arc<Spec>, origin: Origin, at: Millis) -> Self {
        let scheduled_at = if spec.timing.is_in_seconds { at - at.rem_euclid(1_000) } else { at };
        Self {
            id: RunId(0),
            uuid: Uuid::new_v4(),
            name: name.into(),
            spec,
            origin,
            timer: None,
            flow: None,
            given: Params::new(),
            variant: String::new(),
            is_anew: false,
            listing: None,
            only_parts: PartFilter::default(),
            key_count: None,
            missing: None,
            undoes: None,
            undone_by: None,
            is_forgotten: false,
            state: State::Queued,
            outcome: None,
            resumes: false,
            stage: Stage::Before,
            is_doubted: false,
            has_consent: false,
            epoch: 1,
            opened: 0,
            gates: Vec::new(),
            sources: BTreeMap::new(),
            consumers: Vec::new(),
            round: 0,
            revision: 0,
            scheduled_at,
            since: 0,
            started_at: None,
            finished_at: None,
            is_planned: false,
            ranges: 0,
            chunks: 0,
            allowance: None,
            chunk_limit: None,
            totals: Totals::default(),
            tables: BTreeMap::new(),
            held: None,
            problem: None,
            error: None,
            notify_at: None,
            worked: 0,
            resumed_at: None,
            is_sealed: false,
        }
    }

    /// The same draft, with `--param` values.
    pub fn with_given(self, given: Params) -> Result<Self> {
        let variant = variant_of(&given);
        Ok(Self { spec: self.spec.with_values(&given)?.into(), given, variant, ..self })
    }

    /// The run that a job of its flow is to have: for its time, and with its parameters.
    pub fn draft_of_member(&self, name: &str, spec: &Spec) -> Result<Self> {
        let mut differing = self.given.clone();
        differing.retain(|name, param| spec.can_use(name) && spec.params.get(name) != Some(param));
        let spec = if self.given.is_empty() { spec.clone() } else { spec.with_values(&self.given)? };
        // They are to hold through a retry after an edit.
        let mut given = self.spec.params.clone();
        given.retain(|name, param| spec.params.get(name) == Some(param));
        let draft = Self::draft(name, spec.into(), Origin::Flow, self.scheduled_at);
        let (flow, variant) = (Some(self.id), variant_of(&differing));
        Ok(Self { flow, given, variant, is_anew: self.is_anew, has_consent: self.has_consent, ..draft })
    }

    /// The variant of all its parameters. An edit of the file can give two variants the same values.
    pub fn full_variant(&self) -> String {
        variant_of(&self.spec.params)
    }
}
