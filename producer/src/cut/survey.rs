//! A first look at a part's table: its least and greatest key, and the split that suits it.

use std::time::Duration;
use stride_base::keys::Bounds;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Session, Tx};
use stride_effect::inspect::{BoundedTable, bounded_tables};
use stride_model::job::Split;
use stride_model::layout::Layout;
use stride_model::part::{Part, Plan};
use stride_table::{Keyed, Scope};

/// How long the search for the ends of `where` may take before the table's own ends are used.
const FILTERED_ENDS: Duration = Duration::from_secs(2);
/// How many rows at each end show whether a table is dense, when the catalogue does not.
const SAMPLE: u64 = 20_000;

async fn ends(tx: &mut Tx, scope: &Scope) -> Result<Option<Bounds>> {
    let Some(least) = scope.walk(tx, None, 0, false).await? else { return Ok(None) };
    Ok(scope.walk(tx, None, 0, true).await?.map(|greatest| Bounds::inclusive(least, greatest)))
}

/// Whether rows fill a tenth of the span of ids.
async fn is_dense(tx: &mut Tx, scope: &Scope, keys: &Bounds, estimate: Option<u64>) -> Result<bool> {
    let Some((least, greatest)) = keys.ids() else { return Ok(false) };
    let needed = (greatest - least + 10) / 10;
    if needed <= 1 || estimate.is_some_and(|rows| i128::from(rows) >= needed) {
        return Ok(true);
    }
    if needed <= SAMPLE.into() {
        return Ok(scope.walk(tx, Some(keys), needed as u64 - 1, false).await?.is_some());
    }
    // An estimate is old after a bulk load, or missing; the ends tell more cheaply than a count.
    for (end, from_end) in [(least, false), (greatest, true)] {
        let reached = scope.walk(tx, Some(keys), SAMPLE, from_end).await?.and_then(|key| key.integer());
        if reached.is_none_or(|id| (id - end).abs() > 10 * i128::from(SAMPLE)) {
            return Ok(false);
        }
    }
    let middle = keys.after((least + (greatest - least) / 2).into());
    let reached = scope.walk(tx, Some(&middle), SAMPLE, false).await?.and_then(|key| key.integer());
    Ok(reached.zip(middle.start.integer()).is_some_and(|(id, from)| id - from <= 10 * i128::from(SAMPLE)))
}

/// Refuses a table that `{bounds:…}` holds, if it has rows that no chunk would.
async fn check_covered(
    tx: &mut Tx,
    scope: &Scope,
    split: Split,
    other: &BoundedTable,
    keys: Option<&Bounds>,
) -> Result<()> {
    let name = format!("{}.{}", other.table.name(), other.columns[0]);
    if split == Split::Ids {
        let message = format!("`split = \"ids\"` jumps over ids that the job's table lacks, and {name} may have them");
        return Err(Error::usage(message, "remove `split`"));
    }
    if scope.reaches_beyond(tx, other.table.sql(), &other.columns, keys).await? {
        let help = format!("to do them, set shares_key_with = [\"{name}\"]; to leave them, set `beyond_chunk = true`");
        return Err(Error::usage(
            format!("{name} has keys beyond those of the job's table, which no chunk would hold"),
            help,
        ));
    }
    Ok(())
}

fn plan_of(layout: Layout, reason: &str) -> Plan {
    let (keys, cursor, estimated_rows, facts, amendment, record) = Default::default();
    let reason = reason.into();
    Plan {
        layout,
        keys,
        by_ids: false,
        nulls: false,
        cursor,
        reason,
        estimated_rows,
        facts,
        amendment,
        has_lists: false,
        record,
    }
}

/// For a run of listed keys, which needs no ends.
pub(super) async fn for_listed(db: &Db, part: &Part) -> Result<Plan> {
    let mut tx = db.begin(part.reading()).await?;
    let layout = Keyed::of(&mut tx, &part.spec).await?.layout;
    tx.commit().await.map(|()| plan_of(layout, "the keys are listed"))
}

pub(super) async fn survey(db: &Db, part: &Part) -> Result<Plan> {
    let (spec, session, split) = (&part.spec, part.reading(), part.spec.coverage()?.split);
    let mut tx = db.begin(session).await?;
    let Keyed { layout, table, shared } = Keyed::of(&mut tx, spec).await?;
    let scope = Scope::with_layout(&mut tx, part, Some(&layout)).await?;
    let mut filtered = None;
    // A `where` that names the shard has other ends for each.
    if spec.filter().is_some() && !layout.is_divided_by_job {
        tx.commit().await?;
        let mut quick = db.begin(Session { timeout: FILTERED_ENDS, ..session }).await?;
        filtered = match ends(&mut quick, &scope).await {
            Err(error) if error.kind == Kind::Timeout => None,
            found => Some(found?),
        };
        quick.rollback().await;
        tx = db.begin(session).await?;
    }
    let scope = scope.unfiltered();
    let keys = match filtered {
        Some(keys) => keys,
        None => ends(&mut tx, &scope).await?,
    };
    let estimated_rows = shared.iter().chain([&table]).map(|table| table.relation.estimated_rows).sum();
    let bounded = bounded_tables(&mut tx, spec, &layout).await?;
    for other in &bounded {
        check_covered(&mut tx, &scope, split, other, keys.as_ref()).await?;
    }
    let (by_ids, reason) = match (split, &keys) {
        (Split::Ids | Split::Rows, _) => (split == Split::Ids, "the job says so"),
        _ if !layout.shared.is_empty() || !bounded.is_empty() => (false, "other tables share the key"),
        _ if !layout.has_ids() => (false, "the key is not one integer"),
        _ if !layout.unique => (false, "the key may repeat"),
        (_, Some(keys)) if !is_dense(&mut tx, &scope, keys, estimated_rows).await? => {
            (false, "rows fill less than a tenth of the span of ids")
        }
        _ => (true, "the key is a unique integer, and rows fill at least a tenth of its span"),
    };
    let nulls = scope.has_nulls(&mut tx).await?;
    tx.commit().await?;
    Ok(Plan { keys, by_ids, nulls, estimated_rows, ..plan_of(layout, reason) })
}

/// Adds to an amended plan the keys that now lie beyond its ends.
pub(super) async fn widen(db: &Db, part: &Part, plan: &mut Plan) -> Result<()> {
    let Some(now) = survey(db, part).await?.keys else { return Ok(()) };
    let Some(mut ends) = plan.amendment.ends.clone().or(plan.keys.clone()) else {
        plan.keys = Some(now);
        return Ok(());
    };
    let mut tx = db.begin(part.reading()).await?;
    let scope = Scope::of(&mut tx, part).await?.unfiltered();
    // Only the database compares keys: a span whose ends are the wrong way round has no rows.
    let below = now.up_to(ends.start.clone());
    if let Some(last) = scope.key_before(&mut tx, &below, &ends.start).await? {
        plan.amendment.further.push(below.up_to(last));
        ends.start = now.start.clone();
    }
    let beyond = now.after(ends.end.clone());
    if scope.walk(&mut tx, Some(&beyond), 0, false).await?.is_some() {
        plan.amendment.further.push(beyond);
        ends.end = now.end;
    }
    plan.amendment.ends = Some(ends);
    tx.commit().await
}
