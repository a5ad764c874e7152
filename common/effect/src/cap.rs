//! `max_rows` counts first, so that a condition which matches far more than was meant changes nothing.

use crate::Sources;
use stride_base::keys::Span;
use stride_base::{Error, Kind, Result};
use stride_db::Tx;
use stride_model::part::Part;
use stride_model::range::KeyList;
use stride_table::{Scope, Selection};
use stride_template::Template;

/// What picks the rows that a run counts: a lone statement's own condition, where that is plain.
async fn condition(tx: &mut Tx, part: &Part, scope: &Scope) -> Result<Template> {
    if let [(_, sql)] = &part.spec.work.piece_sql().collect::<Vec<_>>()[..] {
        let statement = Template::parse(sql, tx.engine())?;
        if let Some(own) = statement.plain_condition().filter(|own| own.to_lowercase().contains("chunk")) {
            tx.mark("counting").await?;
            // It may name what only the statement has, such as its WITH query.
            let tried = async {
                let condition = scope.condition(tx, own).await?;
                count_up_to(tx, scope, &condition, Selection::Nothing, 0).await.map(|_| condition)
            };
            match tried.await {
                Err(error) if !error.is_transient() => tx.undo("counting").await?,
                tried => return tried,
            }
        }
    }
    Template::parse("{chunk}", tx.engine())
}

async fn count_up_to(tx: &mut Tx, scope: &Scope, condition: &Template, rows: Selection<'_>, most: u64) -> Result<u64> {
    let mut to = tx.statement(format!("SELECT COUNT(*) FROM (SELECT 1 AS one FROM {} WHERE ", scope.table()?));
    scope.write(&mut to, condition, rows)?;
    to.push(format!(" LIMIT {most}) AS counted"));
    tx.fetch(to).await?.only().parse()
}

/// Together, they pick each of a part's rows once.
pub(crate) fn selections(part: &Part, scope: &Scope, lists: Option<&[KeyList]>) -> Vec<(Scope, Span)> {
    let shards = part.spec.shard_count().filter(|_| scope.layout().is_ok_and(|layout| layout.is_divided_by_job));
    let spans = lists.map_or(vec![(Span::Whole, None)], |lists| {
        lists.iter().map(|list| (list.span(), Some(list.0.clone()))).collect()
    });
    let mut selections = Vec::new();
    for shard in shards.map_or(vec![None], |count| (0..count).map(Some).collect()) {
        let scope = scope.for_shard(part, shard);
        selections.extend(spans.iter().map(|(span, listed)| (scope.clone().listed(listed.clone()), span.clone())));
    }
    selections
}

/// Counts the rows that a part would do, up to `most`. It has a layout, and `lists` if its keys are listed.
pub async fn count(sources: &Sources, part: &Part, lists: Option<&[KeyList]>, most: u64) -> Result<u64> {
    let mut tx = sources.of(&part.spec)?.begin(part.reading()).await?;
    let (scope, mut rows) = (Scope::of(&mut tx, part).await?, 0);
    let condition = condition(&mut tx, part, &scope).await?;
    for (scope, span) in selections(part, &scope, lists) {
        let counted = count_up_to(&mut tx, &scope, &condition, Selection::Span(&span), most - rows).await;
        rows += counted.map_err(|error| error.context("counting the rows for `max_rows`"))?;
    }
    tx.rollback().await;
    Ok(rows)
}

pub fn refusal(most: u64, source: Option<&str>) -> Error {
    let place = source.map(|source| format!(" on {source:?}")).unwrap_or_default();
    let message = format!("the job matches more rows{place} than `max_rows` = {most}, and so was not begun");
    Kind::Permanent
        .error(message)
        .help("mend its `where`, or name the rows with --keys; only if they are all meant, raise `max_rows` and retry")
}
