//! `{bounds:…}` holds another column within the key's bounds. That is sound only if those bounds suit it.

use super::TableInspection;
use stride_base::{Error, Result};
use stride_db::Tx;
use stride_model::layout::Layout;
use stride_model::spec::Spec;
use stride_table::{Table, check_comparable};
use stride_template::{BoundedColumn, Template};

/// A table that only `{bounds:…}` holds, and whose keys the run's cuts were not made for.
pub struct BoundedTable {
    pub table: Table,
    /// One for each of the key's.
    pub columns: Vec<String>,
}

/// The table that has the column, unless the column is a subquery's.
pub(crate) async fn table_of(tx: &mut Tx, bounded: &BoundedColumn) -> Result<Option<Table>> {
    for name in &bounded.tables {
        let table = Table::find(tx, &name.parts).await?;
        if let Some(table) = table.filter(|table| table.find_column(&bounded.column).is_some()) {
            return Ok(Some(table));
        }
    }
    Ok(None)
}

/// Whether the two quoted names are one table's. Only one may have its schema.
fn is_named(table: &Table, sql: &str) -> bool {
    table.sql() == sql || table.sql().ends_with(&format!(".{sql}")) || sql.ends_with(&format!(".{}", table.sql()))
}

fn is_shared(layout: &Layout, table: &Table, column: &str) -> bool {
    layout.shared.iter().any(|(name, shared)| is_named(table, name) && shared.is_named(column))
}

pub async fn bounded_tables(tx: &mut Tx, spec: &Spec, layout: &Layout) -> Result<Vec<BoundedTable>> {
    let mut found = Vec::new();
    if spec.coverage()?.beyond_chunk {
        return Ok(found);
    }
    for (_, sql) in spec.work.piece_sql() {
        let template = Template::parse(sql, tx.engine())?;
        let bounded = if template.is_held_by_chunk() { Vec::new() } else { template.bounded_columns() };
        for columns in bounded.chunks(layout.key.len()) {
            let Some(table) = table_of(tx, &columns[0]).await? else { continue };
            let columns = columns
                .iter()
                .map(|bounded| Ok(table.column(&bounded.column)?.name.clone()))
                .collect::<Result<Vec<_>>>()?;
            let is_key = is_named(&table, &layout.table) && columns == layout.key_names();
            if !is_key && !is_shared(layout, &table, &columns[0]) {
                found.push(BoundedTable { table, columns });
            }
        }
    }
    Ok(found)
}

impl TableInspection<'_> {
    pub(super) async fn check_bounds(&mut self, template: &Template) -> Result<()> {
        let layout = &self.keyed.layout;
        let ignores_where = self.part.spec.filter().is_some() && !template.is_held_by_chunk();
        for bounded in template.bounded_columns() {
            let (table, column) = (table_of(&mut self.tx, &bounded).await?, &bounded.column);
            if let Some((table, key)) = table.as_ref().zip(layout.key.get(bounded.position)) {
                check_comparable(&mut self.tx, key, table, column).await?;
            }
            if !ignores_where || table.as_ref().is_some_and(|table| is_shared(layout, table, column)) {
                continue;
            }
            let help = match table.filter(|table| !table.relation.is(&self.keyed.table.relation)) {
                None => "write {chunk}; if that is meant, set `beyond_chunk = true`".into(),
                Some(table) => format!(
                    "add AND {column} IN (SELECT {} FROM {} WHERE {{chunk}}); for all its rows, set shares_key_with = [\"{}.{column}\"]",
                    layout.key[0].name,
                    layout.name,
                    table.name()
                ),
            };
            return Err(Error::usage(
                format!("{{bounds:{column}}} ignores `where`, so it would reach rows that `where` excludes"),
                help,
            ));
        }
        Ok(())
    }
}
