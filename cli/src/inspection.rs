//! What the checks find in a job, tied to the lines of the file.

use stride_base::{Error, Kind, Result};
use stride_effect::inspect;
use stride_model::part::Part;
use stride_model::run::Run;
use stride_model::spec::Mistake;
use stride_process::Node;
use stride_producer::cut::Cutter;

fn locate(node: &Node, run: &Run, Mistake(key, error): Mistake) -> Error {
    if error.kind == Kind::Unreachable || error.location.is_some() {
        error
    } else {
        node.config.locate(error, &["jobs", &run.name, key])
    }
}

/// Surveys the table of a run that is in no store.
pub async fn cutter(node: &Node, run: &Run) -> Result<Cutter> {
    Cutter::new(&node.sources, &Part::first(run), run.listing.as_slice()).await.map_err(|error| match error.kind {
        Kind::Data if run.listing.is_some() => {
            Error::usage(format!("--key: {}", error.message), "give a value of the job's key")
        }
        _ => locate(node, run, Mistake("table", error)),
    })
}

/// Fails for what the leader would refuse, and returns what does not stop a run from starting.
pub async fn hazards(node: &Node, run: &Run) -> Result<Vec<Error>> {
    let part = Part::first(run);
    inspect::inspect(&node.sources, &part).await.map_err(|mistake| locate(node, run, mistake))?;
    // These two can be refused only once the table's ends are known.
    let has_bounds = run.spec.work.piece_sql().any(|(_, sql)| sql.to_lowercase().contains("bounds"));
    if run.spec.rows.is_some() && (has_bounds || run.listing.is_some()) {
        cutter(node, run).await?;
    }
    Ok(inspect::hazards(&node.sources, &part).await.into_iter().map(|mistake| locate(node, run, mistake)).collect())
}
