//! In a fleet, many tables may have one name. Each part's SQL must find that part's own.

use super::TableInspection;
use stride_base::{Error, Kind, Result};
use stride_model::spec::{AtKey, Mistake};
use stride_table::Relation;
use stride_template::{TableName, Template};

impl TableInspection<'_> {
    /// Those of the tables that `{chunk}` could be taken to be about, each with whether it is the part's.
    async fn namesakes(&mut self, tables: Vec<TableName>) -> Result<Vec<(Relation, bool)>> {
        let mut found = Vec::new();
        for table in tables.iter().filter(|table| table.is_called(self.scope.name())) {
            let relation = Relation::find(&mut self.tx, &table.parts).await?;
            found.extend(relation.map(|relation| (relation.clone(), relation.is(&self.keyed.table.relation))));
        }
        Ok(found)
    }

    async fn check_chunk_is_own(&mut self, sql: &str) -> Result<()> {
        let template = Template::parse(sql, self.tx.engine())?;
        if !template.has_chunk() {
            return Ok(());
        }
        let held = template.changes().into_iter().filter(|change| change.inserts.is_none() && change.is_held_directly);
        let mut suspects = self.namesakes(held.map(|change| change.table).collect()).await?;
        if suspects.is_empty() {
            suspects = self.namesakes(template.tables()).await?;
        }
        match suspects.first().filter(|_| suspects.iter().all(|(_, is_own)| !is_own)) {
            Some((other, _)) => Err(Error::usage(
                format!("the SQL picks its rows from {}, which is not the part's table", other.sql),
                "write {table} for that",
            )),
            None => Ok(()),
        }
    }

    pub(super) async fn check_own_table(&mut self) -> Result<(), Mistake> {
        let (part, found) = (self.part, &self.keyed.table.relation);
        let Some(site) = part.site.as_ref().filter(|_| part.spec.work.restore().is_none()) else { return Ok(()) };
        if (&found.schema, &found.name) != (&site.schema, &site.table) {
            let message = format!("the table {:?} does not exist", site.name());
            return Err(Mistake("tables", Kind::Missing.error(message).help("names are taken in their exact case")));
        }
        for (key, sql) in part.spec.work.piece_sql() {
            self.check_chunk_is_own(sql).await.at(key)?;
        }
        Ok(())
    }
}
