//! Has the server explain a job's statements, which checks their names and the account's rights.

use super::{TableInspection, rights};
use crate::Sources;
use stride_base::keys::Span;
use stride_base::{Engine, Error, Kind, Result};
use stride_db::Tx;
use stride_model::part::Part;
use stride_model::spec::{AtKey, Coverage, Mistake, Spec};
use stride_table::{Scope, Selection, scanned_tables};
use stride_template::{Template, parse_name};

/// The tables that the statement would read whole for this span.
pub(super) async fn scans(tx: &mut Tx, scope: &Scope, sql: &str, span: &Span) -> Result<Vec<String>> {
    let template = scope.template(tx, sql).await?;
    if !template.is_about_rows() {
        return Ok(Vec::new());
    }
    let plan = scope.render(tx, &template, Selection::Span(span))?.prefixed(tx.syntax().explain);
    let plan = tx.fetch(plan).await?;
    Ok(scanned_tables(tx.engine(), &plan))
}

impl TableInspection<'_> {
    /// Explains all that a piece runs, and tells which tables each key's SQL would scan.
    pub(super) async fn explain(&mut self, span: &Span) -> Result<Vec<(&'static str, String)>, Mistake> {
        let (spec, mut scanned) = (&self.part.spec, Vec::new());
        let key = if spec.filter().is_some() { "where" } else { "table" };
        let mut select = self.scope.select(&self.tx, "1", &Span::Whole).at(key)?;
        select.push(format!(" LIMIT 0{}", if spec.work.locks_rows() { self.tx.syntax().for_change } else { "" }));
        self.tx.run(select).await.at(key)?;
        if let Some(verify) = crate::verify::condition(&mut self.tx, self.part, self.scope).await.at("verify")? {
            self.scope.failing(&mut self.tx, Selection::Nothing, &verify).await.at("verify")?;
        }
        for (key, sql) in spec.work.piece_sql() {
            let tables = scans(&mut self.tx, self.scope, sql, span).await.at(key)?;
            scanned.extend(tables.into_iter().map(|table| (key, table)));
        }
        Ok(scanned)
    }

    /// Refuses a name that does not exist. Any other error may not be a consumer's, and is left for a piece to meet.
    pub(super) async fn check_names(&mut self) -> Result<(), Mistake> {
        match self.explain(&Span::Nulls).await {
            Ok(_) => Ok(()),
            Err(mistake) if matches!(mistake.1.kind, Kind::Usage | Kind::Missing) || mistake.1.is_transient() => {
                Err(mistake)
            }
            Err(_) => self.tx.restart(self.part.reading()).await.at("source"),
        }
    }
}

/// Whether a statement has `{chunk}`, but no table of the name that this gives the job's.
fn is_misnamed(spec: &Spec, rows: &Coverage, engine: Engine) -> bool {
    let name = parse_name(rows.alias.as_ref().unwrap_or(&rows.table))
        .ok()
        .and_then(|mut parts| parts.pop())
        .unwrap_or_default();
    let mut templates = spec.work.piece_sql().filter_map(|(_, sql)| Template::parse(sql, engine).ok());
    templates.any(|sql| sql.has_chunk() && !sql.tables().iter().any(|table| table.is_called(&name)))
}

/// Adds what the server's own error does not say: the GRANTs that are needed, or that the job needs an `alias`.
pub(super) async fn with_mend(sources: &Sources, part: &Part, Mistake(key, error): Mistake) -> Mistake {
    let (spec, Ok(db)) = (&*part.spec, sources.of(&part.spec)) else { return Mistake(key, error) };
    let error: Error = match &spec.rows {
        _ if key == "write" => return Mistake(key, error),
        Some(rows)
            if error.kind == Kind::Missing && matches!(key, "sql" | "read") && is_misnamed(spec, rows, db.engine()) =>
        {
            error.help("if the SQL calls its table by another name, say so with `alias`")
        }
        Some(rows) => rights::unless_hidden(&db, &rows.table, error).await,
        None => error,
    };
    Mistake(key, if error.kind == Kind::Denied { rights::grants_for(&db, spec, error).await } else { error })
}
