//! What an error means for a held range: whether it goes back, fails or stops its run, and whose fault it may be.

use super::{Finish, HeldRange, UNBEGUN};
use std::sync::atomic::Ordering::Relaxed;
use stride_base::{Error, Kind};
use stride_ledger::{CAPPED, SHUT};
use stride_model::lifecycle::Fact;
use stride_model::part::Part;
use stride_model::range::{Ending, outcome_unknown};
use stride_model::run::{Run, State};
use stride_store::Ack;

/// Of several chunks' errors, the gravest decides the range's fate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gravity {
    Stopped,
    Passing,
    Retried,
    /// It may be what made others fail.
    Outdated,
    Final,
}

pub(super) fn gravity(error: &Error) -> Gravity {
    match error.kind {
        Kind::Stopped => Gravity::Stopped,
        Kind::Permanent | Kind::Doubt | Kind::Elsewhere => Gravity::Final,
        Kind::Outdated => Gravity::Outdated,
        _ if error.is_transient() => Gravity::Passing,
        _ => Gravity::Retried,
    }
}

impl HeldRange {
    /// Whether a call was cut short that nobody may repeat.
    fn has_lost_call(&self, error: &Error) -> bool {
        let is_unrepeatable = !self.run.spec.tolerance.failover && self.run.spec.rows.is_none();
        let is_lost = self.has_open_call.load(Relaxed) && !self.is_polled.load(Relaxed);
        is_unrepeatable && is_lost && gravity(error) < Gravity::Retried
    }

    async fn stop_run(&self, fact: Fact) -> Ending {
        Ending::Returned(
            self.workshop.node.store.record(&[(&self.run, fact)]).await.err().map(|error| error.to_string()),
        )
    }

    async fn ending_after(&self, error: Error) -> Ending {
        if self.has_lost_call(&error) {
            let cause = format!("the call on {} was interrupted ({error})", self.workshop.node.id);
            return Ending::Failed(Kind::Permanent.error(outcome_unknown(&cause)));
        }
        if error.kind == Kind::Stopped {
            return Ending::Returned(None);
        }
        tracing::warn!(job = self.run.name, run = self.run.id.0, range = self.range.ticket.range, "{error}");
        if !error.is_transient() {
            self.work.forget(self.range.part);
        }
        match error.kind {
            Kind::Doubt => self.stop_run(Fact::Doubted(error.to_string())).await,
            // Every other chunk would be tried, and its code called, only to be rolled back.
            _ if error.has_code(CAPPED) => {
                self.stop_run(Fact::Ended { outcome: State::Failed, error: Some(error.to_string()) }).await
            }
            Kind::Outdated | Kind::Elsewhere => Ending::Returned(Some(error.to_string())),
            _ if error.is_transient() => Ending::Returned(Some(error.to_string())),
            _ => Ending::Failed(error),
        }
    }

    /// A gate that is shut to a run which the store has not stopped will stay so.
    async fn explain_gate(&self, error: Error) -> Error {
        let is_unmoved = |run: Run| run.epoch == self.run.epoch;
        if !error.has_code(SHUT) || !self.workshop.node.store.run(self.run.id).await.is_ok_and(is_unmoved) {
            return error;
        }
        let id = self.run.id;
        Kind::Elsewhere.error("the run's gate is at another epoch than the store's, as after a copy or a restore of either").help(format!(
            "`stride pause {id}` and `stride resume {id}` open it again; if the pause does not end, `stride cancel {id} --abandon`"
        ))
    }

    /// Whether another consumer may try what has failed here without that counting as a retry.
    fn may_be_repeated(&self, error: &Error) -> bool {
        let part = Part::of(self.run.clone(), self.range.part);
        let is_unbegun = !self.has_open_call.load(Relaxed) || error.has_code(UNBEGUN) || error.kind == Kind::Usage;
        is_unbegun
            || (part.spec.rows.is_some() && part.spec.tolerance.failover)
            || !part.spec.work.has_outside_effect()
            || part.spec.tolerance.retries > 0
    }

    pub(super) async fn finish_after(&self, error: Error) -> Finish {
        let error = self.explain_gate(error).await;
        let refusal = (error.kind == Kind::Elsewhere).then(|| error.to_string());
        let is_untried = !self.work.has_succeeded(&self.range) && !error.blames_a_row() && !error.has_code(CAPPED);
        let is_suspect = match gravity(&error) {
            _ if error.kind == Kind::Unreachable => !self.has_succeeded(),
            Gravity::Retried | Gravity::Final => is_untried && !matches!(error.kind, Kind::Doubt | Kind::Elsewhere),
            _ => false,
        };
        let trouble = is_suspect.then(|| error.to_string());
        let may_be_own_fault = is_suspect && self.may_be_repeated(&error) && !self.has_lost_call(&error);
        let ending = self.ending_after(error).await;
        Finish {
            ack: Ack { ticket: self.range.ticket, ending, headway: self.headway(), may_be_own_fault },
            refusal,
            trouble,
        }
    }
}
