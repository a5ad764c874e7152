//! `apply`.

use crate::arguments::{Consent, Format};
use crate::client::Local;
use crate::output::{self, line};
use stride_base::Result;
use stride_config::Config;
use stride_process::Node;
use stride_producer::apply::differing_limits;
use stride_store::{Applied, limit_fingerprint};

pub async fn apply(
    config: Config,
    prune: bool,
    dry_run: bool,
    reason: Option<String>,
    format: Format,
    consent: Consent,
) -> Result<()> {
    let local = Local::new(if dry_run { Node::look(config).await? } else { Node::open(config).await? }, reason);
    let changes = consent.give(async |yes| local.control(yes).apply(prune, dry_run).await).await?;
    if format.json {
        return output::json(&changes);
    }
    output::table(["JOB", "CHANGE"], changes.iter().map(|applied| [applied.job.clone(), applied.change.to_string()]));
    for Applied { job, differences, fires, .. } in &changes {
        let job = output::plain(job);
        if dry_run && !differences.is_empty() {
            line(format!("\n{job}, in the store (-) and in the file (+):"));
            differences.iter().for_each(line);
        }
        fires
            .iter()
            .for_each(|at| line(format!("{job} {} at once, for {at}", if dry_run { "would fire" } else { "fires" })));
    }
    if !dry_run {
        return Ok(());
    }
    if local.node.store.exists().await? {
        for (source, stored, own) in differing_limits(&local.node).await? {
            let [stored, own] = [stored, own].map(limit_fingerprint);
            line(format!("source {source}: `max_chunks` would go from {stored} to {own}"));
        }
    }
    line("dry run: nothing was stored");
    Ok(())
}
