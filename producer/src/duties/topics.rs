//! Keeps each pool's Kafka topic in being, with a partition for every consumer.

use super::Lead;
use std::collections::BTreeMap;
use std::time::Duration;
use stride_base::{Kind, Result};
use stride_model::member::{Carrier, Role};
use stride_process::FailureLog;

async fn pass(lead: &Lead) -> Result<()> {
    let (config, store) = (&lead.node.config, &lead.node.store);
    let mut pools: BTreeMap<_, usize> = config.jobs.values().map(|spec| (spec.placement.pool.clone(), 0)).collect();
    pools.extend(store.progress(None).await?.into_iter().map(|progress| (progress.run.spec.placement.pool.clone(), 0)));
    for member in store.members().await?.into_iter().filter(|member| member.role == Role::Consumer) {
        *pools.entry(member.pool).or_default() += 1;
    }
    let mut crowded = Ok(());
    for (pool, consumers) in pools {
        let partitions = lead.transport.prepare(&pool).await?;
        if consumers > partitions {
            let message = format!(
                "the pool {pool:?} has {consumers} consumers and only {partitions} partitions, so some are idle"
            );
            crowded = Err(Kind::Usage.error(message).help("raise [kafka] `partitions`"));
        }
    }
    crowded
}

pub(super) async fn run(lead: Lead) {
    if lead.transport.carrier() != Carrier::Kafka {
        // A loop that ends would end the lead.
        return std::future::pending().await;
    }
    let mut log = FailureLog::of("Kafka");
    loop {
        log.note(pass(&lead).await);
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
