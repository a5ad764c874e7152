//! A call that a service has accepted with a 202 and a `Location`. Whoever holds its range asks there until it has ended.

use crate::api::context::Context;
use crate::range::{HeldRange, handed_back};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use stride_base::time::{Millis, Period};
use stride_base::{Error, Kind, Result, back_off};
use stride_db::Returned;
use stride_model::part::Part;
use stride_model::range::LONGEST_WAIT;
use stride_process::http::{Endpoint, Reply};
use stride_process::polling::{self, Status, Stop};
use stride_store::{POLL, Poll, PollState};

/// With no `Retry-After`, the wait doubles from the one to the other.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const USUAL_WAIT: Duration = Duration::from_secs(5);
/// A wait this long is stored, so that the range's next holder keeps to it too.
const STORED_WAIT: Duration = Duration::from_secs(1);
/// So many 500s in a row are the call's own failure, and not a hiccup of its service.
const MOST_ERRORS: usize = 3;

pub(super) struct Call<'a> {
    endpoint: &'a Endpoint,
    part: &'a Part,
    /// A trial has none, and stores nothing.
    held: Option<&'a HeldRange>,
    poll: Poll,
    /// When the poll's times were true.
    read_at: Instant,
}

fn length(millis: Millis) -> Duration {
    Duration::from_millis(millis.max(0).unsigned_abs())
}

impl<'a> Call<'a> {
    pub fn new(endpoint: &'a Endpoint, part: &'a Part, context: &Context, held: Option<&'a HeldRange>) -> Self {
        let (run, range, key) =
            (part.run.id, held.map_or(0, |held| held.range.ticket.range), context.idempotency_key().into());
        let poll =
            Poll { run, range, key, location: String::new(), state: PollState::Open, age: 0, wait: 0, silence: 0 };
        Self { endpoint, part, held, poll, read_at: Instant::now() }
    }

    /// Tells whether the call has been accepted before.
    pub async fn recall(&mut self) -> Result<bool> {
        let may_know = |held: &&HeldRange| held.range.ticket.attempt > 1 || held.has_polled.load(Relaxed);
        let Some(held) = self.held.filter(may_know) else { return Ok(false) };
        let known = held.workshop.node.store.polls(self.poll.run, Some(&self.poll.key)).await?.pop();
        held.is_polled.store(known.is_some(), Relaxed);
        let Some(poll) = known else { return Ok(false) };
        (self.poll, self.read_at) = (Poll { silence: 0, ..poll }, Instant::now());
        held.begin_call();
        Ok(true)
    }

    /// Tells whether the reply only says that the call has begun. That is then in the store.
    pub async fn accept(&mut self, reply: &Reply, began: Instant) -> Result<bool> {
        let location = if reply.status == 202 { self.endpoint.location_of(reply)? } else { None };
        let Some(location) = location else { return Ok(false) };
        let wait = reply.retry_after.unwrap_or_default().clamp(SHORTEST_WAIT, LONGEST_WAIT);
        (self.poll.location, self.poll.wait) = (location, wait.as_millis() as Millis);
        (self.poll.age, self.read_at) = (began.elapsed().as_millis() as Millis, Instant::now());
        if let Some(held) = self.held {
            let is_whole_range = self.part.spec.rows.is_none();
            self.patiently(|| held.workshop.node.store.add_poll(&self.poll, is_whole_range)).await?;
            held.is_polled.store(true, Relaxed);
            held.has_polled.store(true, Relaxed);
        }
        Ok(true)
    }

    /// To give up on the store would be to lose the call.
    async fn patiently<F: Future<Output = Result<()>>>(&self, change: impl Fn() -> F) -> Result<()> {
        loop {
            match change().await {
                Err(error) if error.is_transient() || error.kind == Kind::Timeout => {
                    self.held.iter().for_each(|held| held.note_wait(&error));
                    tokio::time::sleep(POLL).await;
                }
                changed => return changed,
            }
        }
    }

    async fn save(&self, is_over: bool) -> Result<()> {
        let Some(held) = self.held else { return Ok(()) };
        self.patiently(|| held.workshop.node.store.change_poll(&self.poll, is_over, Some(held.range.ticket))).await?;
        held.is_polled.store(!is_over, Relaxed);
        Ok(())
    }

    /// A consumer that is leaving hands the range back, and does not wait.
    async fn unless_drained<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        match self.held {
            Some(held) => held.drain.run_until_cancelled(work).await.ok_or_else(handed_back),
            None => Ok(work.await),
        }
    }

    fn time_left(&self) -> Duration {
        let limit = self.part.spec.tolerance.timeout.unwrap_or(Duration::MAX);
        limit.saturating_sub(length(self.poll.age) + self.read_at.elapsed())
    }

    fn say(&self, what: String) {
        self.held.iter().for_each(|held| held.note_wait(&Kind::Unreachable.error(&what)));
    }

    /// The service's last word, unless `timeout` comes first. It is asked once even then: no consumer may have been up.
    async fn await_end(&mut self) -> Result<Option<Reply>> {
        let (mut wait, mut errors) = (length(self.poll.wait), 0);
        for asked in 0.. {
            self.unless_drained(tokio::time::sleep(wait.min(self.time_left()))).await?;
            let status = self.unless_drained(polling::status(self.endpoint, &self.poll.location)).await??;
            errors =
                if matches!(&status, Status::Ended(reply) if reply.status.is_server_error()) { errors + 1 } else { 0 };
            let asked_for = match status {
                Status::Ended(reply) if !(1..MOST_ERRORS).contains(&errors) => return Ok(Some(reply)),
                Status::Ended(_) => Some(SHORTEST_WAIT * 5),
                Status::Working(wait) => {
                    self.say("its call, which goes on at the service".into());
                    wait
                }
                Status::Unknown(why, wait) => {
                    self.say(format!("the service that has its call: {why}"));
                    wait
                }
            };
            if self.time_left().is_zero() {
                break;
            }
            wait = asked_for.unwrap_or(back_off::after(asked, SHORTEST_WAIT, USUAL_WAIT)).max(SHORTEST_WAIT);
            if asked_for >= Some(STORED_WAIT) {
                self.poll.wait = wait.as_millis() as Millis;
                self.save(false).await?;
            }
        }
        Ok(None)
    }

    /// Its next attempt must not run beside it.
    async fn stop(&mut self) -> Result<Error> {
        let limit = Period(self.part.spec.tolerance.timeout.unwrap_or_default());
        let late = format!("timeout: the action did not finish within {limit}");
        if self.poll.state == PollState::Open {
            (self.poll.state, self.poll.wait) = (PollState::Unwanted, 0);
        }
        self.say("the service to end its call, which has timed out".into());
        for asked in 0.. {
            self.save(false).await?;
            let (since, usual) = (Instant::now(), back_off::after(asked, SHORTEST_WAIT, USUAL_WAIT));
            self.unless_drained(tokio::time::sleep(length(self.poll.wait).max(usual))).await?;
            self.poll.silence += since.elapsed().as_millis() as Millis;
            match polling::stop(Ok(self.endpoint), &mut self.poll).await {
                Stop::GoesOn => {}
                Stop::Over => break,
                Stop::GivenUp(why) => return Ok(Kind::Permanent.error(format!("{late}, and may go on: {why}"))),
            }
        }
        Ok(Kind::Timeout.error(late))
    }

    /// What `read` makes of the call's last answer. One that has failed is forgotten, so that a retry calls anew.
    pub async fn follow(mut self, read: impl Fn(Reply) -> Result<Returned>) -> Result<Returned> {
        let is_wanted = matches!(self.poll.state, PollState::Open | PollState::Ended);
        let ended = match if is_wanted { self.await_end().await } else { Ok(None) } {
            Err(error) if error.kind == Kind::Stopped => return Err(error),
            Err(error) => Err(error),
            Ok(None) => Err(self.stop().await?),
            Ok(Some(reply)) if [404, 410].contains(&reply.status.as_u16()) => Err(Kind::Permanent
                .error(format!("outcome unknown: the service no longer knows its call, and answered {}", reply.status))
                .help("see whether its work was done before you retry")),
            Ok(Some(reply)) => read(reply),
        };
        (self.poll.state, self.poll.wait) = (PollState::Ended, 0);
        self.save(ended.is_err()).await.and(ended)
    }
}
