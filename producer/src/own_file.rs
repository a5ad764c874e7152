//! Keeps the store in step with a producer's own file.

use crate::apply::{every_job, limits};
use std::collections::BTreeMap;
use stride_base::Result;
use stride_model::member::{Member, Role};
use stride_process::{Node, has_exited};
use stride_store::{Applier, Change, Defined, limit_fingerprint};

/// A producer's file beside the store. It reverts no edit, but what an earlier deployment stored gives way to it.
pub struct OwnFile {
    pub member: Member,
    /// The store's, when it was last compared.
    revision: Option<i64>,
}

impl OwnFile {
    pub async fn start(node: &Node, member: Member) -> Result<Self> {
        // Otherwise the others might find that no live producer has what is about to be stored.
        node.store.beat(&member).await?;
        let is_known = node.store.has_held_file(&node.config.hash()).await?;
        let changes = match every_job(node, Applier::Producer { is_known }).await {
            Err(error) => return node.store.leave(&node.id, Role::Producer).await.and(Err(error)),
            Ok(changes) => changes,
        };
        let count = |of: &[Change]| changes.iter().filter(|applied| of.contains(&applied.change)).count();
        let (changed, kept) = (count(&[Change::Added, Change::Changed]), count(&[Change::Kept]));
        tracing::info!(jobs = changes.len(), changed, kept, "applied the file");
        let mut file = Self { member, revision: None };
        file.take_back_disowned(node).await.map(|()| file)
    }

    async fn disowned(node: &Node) -> Result<BTreeMap<String, String>> {
        let jobs = node.config.jobs.iter().filter(|(_, spec)| spec.overwrites);
        let jobs = jobs.map(|(name, spec)| (Defined::Job(name).name(), spec.fingerprint()));
        let limit = |(source, limit): (&String, _)| (Defined::Limit(source).name(), limit_fingerprint(limit));
        let own: BTreeMap<_, _> = jobs.chain(limits(&node.config).into_iter().map(limit)).collect();
        let mut stored = node.store.from_producers().await?;
        stored.retain(|name, fingerprint| own.get(name).is_some_and(|own| own != fingerprint));
        Ok(stored)
    }

    /// Stores its own definition in place of each that came from a producer's file, once every live one has another.
    pub async fn take_back_disowned(&mut self, node: &Node) -> Result<()> {
        let revision = node.store.definitions_revision().await?;
        if revision != self.revision {
            (self.member.disowned, self.revision) = (Self::disowned(node).await?, revision);
        }
        let mut by_all = self.member.disowned.clone();
        let members = if by_all.is_empty() { Vec::new() } else { node.store.members().await? };
        for other in members.iter().filter(|other| other.role == Role::Producer && other.node != node.id) {
            if node.store.is_shared() || !has_exited(&other.node) {
                by_all.retain(|name, fingerprint| other.disowned.get(name) == Some(fingerprint));
            }
        }
        if by_all.is_empty() {
            return Ok(());
        }
        let jobs = node.config.jobs.iter().filter(|(name, _)| by_all.contains_key(&Defined::Job(name).name()));
        node.store.apply(&jobs.collect::<Vec<_>>(), Applier::Rollback(&by_all)).await?;
        node.store.limit_sources(&limits(&node.config), Applier::Rollback(&by_all)).await?;
        tracing::info!(names = ?by_all.keys(), "stored this file's definitions, as no live producer has those that were there");
        self.member.disowned.retain(|name, _| !by_all.contains_key(name));
        Ok(())
    }
}
