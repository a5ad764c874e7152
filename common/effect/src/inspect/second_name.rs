//! Refuses a `write` to rows that the job reads, by another name for the same database. No lock would span the two.

use crate::Sources;
use crate::target::relations_read;
use stride_base::{Engine, Error, Result};
use stride_db::{Db, Session, args};
use stride_model::job::Mode;
use stride_model::spec::{Spec, Write};
use stride_table::Relation;
use stride_template::parse_name;

/// Whether a lock that is taken in one is seen in the other. A copy of a server has its names and ids, and not its locks.
async fn share_locks(one: &Db, other: &Db) -> Result<bool> {
    let (take, test) = match (one.engine(), other.engine()) {
        (Engine::Postgres, Engine::Postgres) => {
            ("SELECT pg_try_advisory_xact_lock(?)::int", "SELECT (NOT pg_try_advisory_xact_lock(?))::int")
        }
        (Engine::MySql, Engine::MySql) => {
            ("SELECT GET_LOCK(CONCAT('stride', ?), 0)", "SELECT IS_USED_LOCK(CONCAT('stride', ?)) IS NOT NULL")
        }
        _ => return Ok(one.is(other)),
    };
    let (lock, mut holder) = ((uuid::Uuid::new_v4().as_u64_pair().0 >> 1) as i64, one.begin(Session::OWN_READ).await?);
    // That ends MySQL's lock too.
    holder.close_afterwards();
    holder.number(take, args![lock]).await?;
    Ok(other.begin(Session::OWN_READ).await?.number(test, args![lock]).await? == 1)
}

pub(super) async fn check(sources: &Sources, spec: &Spec, write: &Write) -> Result<()> {
    if write.mode == Mode::Insert || spec.rows.is_none() || spec.writes_to_its_source() {
        return Ok(());
    }
    let (own, other) = (sources.of(spec)?, sources.named(&write.source)?);
    let read = relations_read(&mut own.begin(Session::OWN_READ).await?, spec).await?;
    let written =
        Relation::with_those_under(&mut other.begin(Session::OWN_READ).await?, &parse_name(&write.table)?).await?;
    if !written.iter().any(|table| read.iter().any(|read| read.is(table))) || !share_locks(&own, &other).await? {
        return Ok(());
    }
    let name = &write.source;
    Err(Error::usage(
        format!(
            "{name:?} is the job's own database, so `write` could overwrite what the application changes after the read"
        ),
        format!("set `source = {name:?}`, and remove `write.source`"),
    ))
}
