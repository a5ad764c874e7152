//! Calls that go on at a service, which has said where to ask for their end.

use crate::Store;
use stride_base::back_off::despite_contention;
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_db::{Row, args};
use stride_model::range::{RangeState, Ticket};
use stride_model::run::RunId;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum PollState {
    Open,
    /// It has succeeded. Until its piece commits, its answer may be asked for again.
    Ended,
    /// The service is yet to be asked to stop it.
    Unwanted,
    /// The service has been asked, and it has yet to end.
    Stopping,
}

#[derive(Clone, Debug)]
pub struct Poll {
    pub run: RunId,
    pub range: i64,
    /// The call's idempotency key.
    pub key: String,
    /// A path and a query on the origin of the job's URL.
    pub location: String,
    pub state: PollState,
    /// As of its reading: how long ago the call began, how long until the service wants to be asked again, and for how
    /// long that has not answered.
    pub age: Millis,
    pub wait: Millis,
    pub silence: Millis,
}

impl Store {
    /// All of a run's, or the one of a call.
    pub async fn polls(&self, run: RunId, key: Option<&str>) -> Result<Vec<Poll>> {
        let sql = format!(
            "SELECT range_no, call_key, location, state, {{now}} - began_at, due - {{now}}, {{now}} - heard_at
             FROM @polls WHERE run_id = ?{}",
            if key.is_some() { " AND call_key = ?" } else { "" }
        );
        let read = |mut row: Row| {
            let (range, key, location, state) = (row.int()?, row.text()?, row.text()?, row.parse()?);
            Ok(Poll { run, range, key, location, state, age: row.int()?, wait: row.int()?, silence: row.int()? })
        };
        let values = args![run].into_iter().chain(key.map(Into::into)).collect();
        self.query(&sql, values).await?.into_iter().map(read).collect()
    }

    /// Records a call that has begun, whoever has its range by now. If the range has no other, it is marked.
    pub async fn add_poll(&self, poll: &Poll, is_whole_range: bool) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            if is_whole_range {
                let sql = "UPDATE @ranges SET polled = 1 WHERE run_id = ? AND range_no = ?";
                tx.defer(sql, args![poll.run, poll.range]).await?;
            }
            let (now, state) = (tx.now().await?, poll.state.to_string());
            let row =
                args![poll.run, &poll.key, poll.range, &poll.location, state, now - poll.age, now + poll.wait, now];
            tx.insert_new("@polls", &[row]).await?;
            tx.commit().await
        })
        .await
    }

    /// Saves a poll or, if it `is_over`, drops it, so that a retry calls anew. A consumer shows its ticket.
    pub async fn change_poll(&self, poll: &Poll, is_over: bool, holder: Option<Ticket>) -> Result<()> {
        despite_contention(|| async {
            let mut tx = self.write().await?;
            let held = tx.lock_ranges(holder.as_slice(), false).await?;
            if holder.is_some() && held.iter().all(|(range, _)| range.state != RangeState::Running) {
                return Err(Kind::Stopped.error("the range has moved on"));
            }
            if is_over {
                let sql = "UPDATE @ranges SET polled = 0 WHERE run_id = ? AND range_no = ?";
                tx.defer(sql, args![poll.run, poll.range]).await?;
                tx.defer("DELETE FROM @polls WHERE run_id = ? AND call_key = ?", args![poll.run, &poll.key]).await?;
            } else {
                let sql = "UPDATE @polls SET state = ?, due = {now} + ?, heard_at = {now} - ? WHERE run_id = ? AND call_key = ?";
                tx.defer(sql, args![poll.state.to_string(), poll.wait, poll.silence, poll.run, &poll.key]).await?;
            }
            tx.commit().await
        })
        .await
    }
}
