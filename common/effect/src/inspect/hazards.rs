//! What does not stop a run from starting, but would slow it, or fail it later.

use super::statements::{scans, with_mend};
use super::{TableInspection, key_line, load_table, rights};
use crate::Sources;
use stride_base::keys::{Bounds, Span};
use stride_base::{Engine, Error, Kind, Result};
use stride_db::Tx;
use stride_model::layout::Column;
use stride_model::part::Part;
use stride_model::spec::{AtKey, Mistake, Work};
use stride_table::{Member, Scope, Table};
use stride_template::Template;

fn unindexed(table: &Table, key: &[Column], engine: Engine) -> Error {
    let names = key.iter().map(|column| column.name.as_str());
    let columns = names.clone().map(|name| engine.quote(name)).collect::<Vec<_>>().join(", ");
    let index: String =
        format!("{}_by_{}", table.name(), names.collect::<Vec<_>>().join("_")).chars().take(60).collect();
    let on = if engine == Engine::Sqlite { engine.quote(table.name()) } else { table.sql().into() };
    let message = format!("no index of {:?} starts with {columns}, so each chunk scans the table", table.name());
    Error::usage(message, format!("CREATE INDEX {} ON {on} ({columns});", engine.quote(&index)))
}

/// Whether finding the least key means sorting all the rows. A view, or a table whose partitions have their own
/// indexes, has none in the catalogue, and only the plan tells.
async fn is_sorted_whole(tx: &mut Tx, table: &Table, key: &[Column]) -> Result<bool> {
    let order = key.iter().map(|column| tx.engine().quote(&column.name)).collect::<Vec<_>>().join(", ");
    let sql = format!("{}SELECT {order} FROM {} ORDER BY {order} LIMIT 1", tx.syntax().explain, table.sql());
    let plan = tx.fetch(tx.statement(sql)).await?.flat();
    let sorts = |step: &str| {
        ["Sort  (", "filesort", "TEMP B-TREE"].iter().any(|word| step.contains(word)) && !step.contains("Incremental")
    };
    Ok(plan.iter().filter_map(|step| step.text()).any(|step| sorts(&step)))
}

impl TableInspection<'_> {
    async fn missing_indexes(&mut self) -> Result<Vec<Error>> {
        let (layout, mut missing) = (&self.keyed.layout, Vec::new());
        let shared_keys = layout.shared.iter().map(|(_, column)| std::slice::from_ref(column));
        for (table, key) in
            [(&self.keyed.table, layout.key.as_slice())].into_iter().chain(self.keyed.shared.iter().zip(shared_keys))
        {
            if !table.is_indexed(key) && is_sorted_whole(&mut self.tx, table, key).await? {
                missing.push(unindexed(table, key, self.tx.engine()));
            }
        }
        Ok(missing)
    }
}

async fn of_table(sources: &Sources, part: &Part, found: &mut Vec<Mistake>) -> Result<(), Mistake> {
    let mut tx = sources.of(&part.spec).at("source")?.begin(part.reading()).await.at("source")?;
    let (keyed, scope) = load_table(&mut tx, part).await?;
    if tx.engine() == Engine::Postgres {
        // A small table is scanned by choice. With this, only one that has no index to use is.
        tx.script("SET LOCAL enable_seqscan = off; SET LOCAL jit = off").await.at("source")?;
    }
    let (mut table, key) = (TableInspection { part, tx, keyed: &keyed, scope: &scope }, key_line(part));
    let missing = table.missing_indexes().await.at(key)?;
    // The least key is often a stand-in, such as a zero date, which no index finds.
    let greatest =
        if missing.is_empty() { scope.unfiltered().walk(&mut table.tx, None, 0, true).await.at(key)? } else { None };
    found.extend(missing.into_iter().map(|error| Mistake(key, error)));
    let span = greatest.map_or(Span::Whole, |key| Span::Keys(Bounds::only(key)));
    for (key, scanned) in table.explain(&span).await?.into_iter().filter(|_| span != Span::Whole) {
        let help = "index the column that it is joined on, or bound it with {bounds:…}";
        found.push(Mistake(key, Error::usage(format!("the SQL scans all of {scanned} for each chunk"), help)));
    }
    Ok(())
}

/// The children that would be scanned for each piece, and the rights that are missing to take rows.
async fn of_family(sources: &Sources, part: &Part, found: &mut Vec<Mistake>) -> Result<()> {
    let (_, Some((db, family))) = crate::outline::leaving(sources, part).await? else { return Ok(()) };
    let mut tx = db.begin(part.reading()).await?;
    if tx.engine() == Engine::Postgres {
        tx.script("SET LOCAL enable_seqscan = off; SET LOCAL jit = off").await?;
    }
    for Member { table, links, .. } in &family.members {
        for link in links {
            let key = table.columns_named(&Vec::from_iter(link.columns.iter().map(|(own, _)| own.clone())))?;
            if !key.chunks(1).any(|column| table.is_indexed(column))
                && is_sorted_whole(&mut tx, table, &key[..1]).await?
            {
                found.push(Mistake("children", unindexed(table, &key, db.engine())));
            }
        }
    }
    tx.rollback().await;
    let refusal =
        rights::check_removable(&db, family.members.iter().map(|member| member.table.sql()).collect()).await.err();
    found.extend(refusal.map(|refusal| Mistake("table", refusal)));
    Ok(())
}

/// Explains SQL that runs once, up to a statement that may make what the next one needs.
async fn explain_once(sources: &Sources, part: &Part, work: &Work) -> Result<()> {
    let db = sources.of(&part.spec)?;
    let mut tx = db.begin(part.reading()).await?;
    let scope = Scope::with_layout(&mut tx, part, None).await?;
    let changes_rows = |sql: &&String| Template::parse(sql, db.engine()).is_ok_and(|sql| !sql.changes().is_empty());
    for sql in work.statements().iter().take_while(changes_rows) {
        scans(&mut tx, &scope, sql, &Span::Whole).await?;
    }
    Ok(())
}

/// For a job that has passed [`inspect`](super::inspect).
pub async fn hazards(sources: &Sources, part: &Part) -> Vec<Mistake> {
    let (spec, mut found, mut failures) = (&*part.spec, Vec::new(), Vec::new());
    if spec.rows.is_some() {
        failures.extend(of_table(sources, part, &mut found).await.err());
    }
    if spec.work.moves_rows() {
        failures.extend(of_family(sources, part, &mut found).await.at("children").err());
    }
    if let Some(write) = spec.work.write() {
        failures.extend(
            async { rights::check_writable(&sources.named(&write.source)?, write).await }.await.at("write").err(),
        );
    }
    for (key, work) in
        spec.works().filter(|(key, work)| !work.statements().is_empty() && (*key != "sql" || spec.rows.is_none()))
    {
        match explain_once(sources, part, work).await {
            Err(error) if error.kind == Kind::Missing && key != "before" && spec.before.is_some() => {}
            explained => failures.extend(explained.at(key).err()),
        }
    }
    for failure in failures {
        found.push(with_mend(sources, part, failure).await);
    }
    found
}
