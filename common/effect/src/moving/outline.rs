//! The tables that a part would move rows of, in order, for a person to look over.

use super::{Files, Live, Tables};
use crate::{Sources, cap};
use serde::Serialize;
use std::time::Duration;
use stride_base::{Kind, Result, list_of};
use stride_db::{Db, Session};
use stride_model::part::Part;
use stride_model::range::KeyList;
use stride_model::spec::{Archive, Work};
use stride_table::{Family, Keyed, Link, Roots, Scope};

/// How long all the counting may take. The tables that are left then have no count.
const COUNTING: Duration = Duration::from_secs(15);

#[derive(Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Outlined {
    pub table: String,
    /// Each as `parent (its own columns)`.
    pub parents: Vec<String>,
    pub rows: Option<u64>,
    /// Its table or its folder there.
    pub archive: Option<String>,
}

/// The live tables, and those that the part's rows would leave, unless those are files.
pub(crate) async fn leaving(sources: &Sources, part: &Part) -> Result<(Live, Option<(Db, Family)>)> {
    let live = Live::find(sources, part).await?;
    match (&part.spec.work, part.spec.work.archive()) {
        (Work::Restore(_), Some(Archive::Tables(given))) => {
            let tables = Tables::new(sources, &live, given)?;
            tables.restorable().await.map(|(live, archive)| (live, Some((tables.db.clone(), archive))))
        }
        (Work::Restore(_), _) => Ok((live, None)),
        _ => Ok((live.clone(), Some((live.db, live.family)))),
    }
}

async fn count(
    db: &Db,
    part: &Part,
    family: &Family,
    lists: Option<&[KeyList]>,
    outline: &mut [Outlined],
) -> Result<()> {
    let mut tx = db.begin(Session { timeout: COUNTING, ..part.reading() }).await?;
    let layout = Keyed::of(&mut tx, &part.spec).await?.layout;
    let (scope, family) = (Scope::with_layout(&mut tx, part, Some(&layout)).await?, family.clone().keyed(&layout));
    for (member, outlined) in outline.iter_mut().enumerate() {
        let mut rows = 0;
        for (scope, span) in cap::selections(part, &scope, lists) {
            for path in family.paths_to(member) {
                rows += family.count(&mut tx, Roots::Matching(&scope, &span), path).await?;
            }
        }
        outlined.rows = Some(rows);
    }
    Ok(())
}

/// Empty for a part that moves no rows. It has `lists` if its keys are listed.
pub async fn of(sources: &Sources, part: &Part, lists: Option<&[KeyList]>) -> Result<Vec<Outlined>> {
    if !part.spec.work.moves_rows() {
        return Ok(Vec::new());
    }
    let ((live, leaving), mut outline) = (leaving(sources, part).await?, Vec::new());
    let parent = |link: &Link| {
        format!("{} ({})", live.shown_name(link.parent), list_of(link.columns.iter().map(|(own, _)| own)))
    };
    for (at, member) in live.family.members.iter().enumerate() {
        let archive = match part.spec.work.archive() {
            Some(Archive::Tables(given)) => {
                let source = given.source.as_ref().map(|source| format!("{source}/")).unwrap_or_default();
                Some(source + &Tables::new(sources, &live, given)?.name(at))
            }
            Some(Archive::Files(place)) => {
                Some(format!("{}/{}", place.trim_end_matches('/'), Files::folder_of(&live, at)))
            }
            None => None,
        };
        outline.push(Outlined {
            table: live.shown_name(at),
            parents: member.links.iter().map(parent).collect(),
            rows: None,
            archive,
        });
    }
    let Some((db, family)) = leaving else { return Ok(outline) };
    match count(&db, part, &family, lists, &mut outline).await {
        Err(error) if error.kind != Kind::Timeout => Err(error),
        _ => Ok(outline),
    }
}
