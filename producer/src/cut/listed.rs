//! Cuts a run's listed keys into ranges, all at once and as one snapshot has their rows.

use stride_base::keys::Key;
use stride_base::{Error, Result};
use stride_db::{Db, Isolation, Session};
use stride_model::part::Part;
use stride_model::range::{Extent, KeyList};
use stride_table::{Resolved, Scope, parse_key};

/// The most keys in a chunk. With more, MySQL gives up on its index, and others on the statement's parameters.
const MOST_IDS: u64 = 2_000;
const MOST_KEYS: u64 = 1_000;
const MOST_PUSHED_KEYS: u64 = 100;

fn most_keys(part: &Part) -> u64 {
    let work = &part.spec.work;
    let most = if work.code().is_some() && work.read().is_none() {
        // Such code is told only its chunk's ends.
        1
    } else if work.is_pushed() {
        MOST_PUSHED_KEYS
    } else if part.layout().is_some_and(|layout| layout.has_ids()) {
        MOST_IDS
    } else {
        MOST_KEYS
    };
    most.min(part.spec.chunk_size)
}

pub(super) async fn resolve(db: &Db, part: &Part, listed: &[String]) -> Result<Resolved> {
    let mut tx = db.begin(Session { isolation: Isolation::Still, ..part.reading() }).await?;
    let scope = Scope::of(&mut tx, part).await?;
    let parse = |(number, text): (usize, &String)| {
        parse_key(text, scope.layout()?).map_err(|error: Error| error.context(format!("listed key {number}")))
    };
    let keys: Vec<Key> = (1..).zip(listed).map(parse).collect::<Result<_>>()?;
    let resolved = scope.resolve(&mut tx, &keys, most_keys(part) as usize, part.spec.chunk_size).await?;
    tx.commit().await.map(|()| resolved)
}

pub(super) fn extents(part: &Part, lists: &[KeyList]) -> Vec<Extent> {
    let spec = &part.spec;
    let chunks = if spec.work.is_pushed() { 1 } else { (spec.range_size / spec.chunk_size).clamp(1, 10) };
    let ranges = lists.chunks(chunks as usize).flat_map(|lists| {
        Extent::of_shards(spec.shard_count()).into_iter().map(|extent| Extent { lists: lists.to_vec(), ..extent })
    });
    ranges.collect()
}
