//! Keeps each pool's Kafka topic in being, with a partition for every consumer.

use super::Lead;
use std::collections::BTreeMap;
use std::time::Duration;
use stride_common::queue::{Kafka, Outbox};
use stride_common::service::Trouble;
use stride_common::{Kind, Result};

async fn pass(lead: &Lead, kafka: &Kafka) -> Result<()> {
    let mut pools: BTreeMap<String, usize> = lead.node.config.jobs.values().map(|job| (job.pool().into(), 0)).collect();
    for progress in lead.node.store.progress(None).await? {
        pools.entry(progress.run.job.pool().into()).or_default();
    }
    for pool in lead.node.store.node_views().await?.into_iter().filter_map(|view| view.pool) {
        *pools.entry(pool).or_default() += 1;
    }
    let mut crowded = Ok(());
    for (pool, consumers) in pools {
        let partitions = kafka.ensure_topic(&pool).await?;
        if consumers > partitions {
            let message = format!(
                "the pool {pool:?} has {consumers} consumers and only {partitions} partitions, so some are idle"
            );
            crowded = Err(Kind::Usage.error(message).help("raise [kafka] `partitions`"));
        }
    }
    crowded
}

pub async fn run(lead: Lead) {
    let Outbox::Kafka(kafka) = &lead.outbox else { return };
    let mut trouble = Trouble::of("Kafka");
    loop {
        trouble.note(pass(&lead, kafka).await);
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
