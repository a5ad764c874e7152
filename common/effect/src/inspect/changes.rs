//! Refuses SQL whose changes could bring a row before the job twice.

use super::{Keyworded, TableInspection, bounds, per_piece};
use crate::cutting::{self, Deciding};
use crate::strays::ROW_IDS;
use stride_base::{Engine, Error, Result};
use stride_model::layout::{Class, Column};
use stride_table::Table;
use stride_template::{Change, Insertion, Selected, Template, Verb};

impl TableInspection<'_> {
    pub(super) async fn check_changes(&mut self, template: &Template, sql: &[Keyworded]) -> Result<()> {
        for change in template.changes() {
            let Some(table) = Table::find(&mut self.tx, &change.table.parts).await? else { continue };
            let assigned: Vec<_> = change.assigns.iter().filter_map(|name| table.find_column(name)).collect();
            // One of the other tables of MySQL's UPDATE.
            if change.verb == Verb::Update && assigned.is_empty() && change.keeps.is_empty() {
                continue;
            }
            let is_own = table.relation.is(&self.keyed.table.relation);
            if change.updates() {
                let names = self.deciding_names(&table, is_own, sql).await?;
                let deciding = cutting::deciding(&table, &names);
                if let Some(moved) = deciding.iter().find(|deciding| assigned.contains(&deciding.column)) {
                    return Err(moved.refusal("the SQL changes"));
                }
                if !deciding.is_empty() {
                    cutting::check_untouched_by_update(&mut self.tx, &table, &deciding, &change.keeps).await?;
                }
            }
            match &change.inserts {
                _ if !is_own => {}
                Some(insertion) => self.check_insertion(template, &change, insertion, sql)?,
                None => self.check_matched(&change)?,
            }
        }
        Ok(())
    }

    /// Refuses a key that moves whenever the application updates its row. A job that picks its rows by that time, as a
    /// purge or a window does, means such a row to leave.
    pub(super) async fn check_key_stays(&mut self) -> Result<()> {
        let (spec, table) = (&self.part.spec, &self.keyed.table);
        let may_move = |column: &&Column| column.class == Class::Time && !table.primary_key().contains(&column.name);
        let Some(column) = self.keyed.layout.key.iter().find(may_move) else { return Ok(()) };
        let mut sql = spec.templates(self.tx.engine())?.into_iter();
        let is_picked_by = sql.any(|(_, sql)| sql.names_in_use().iter().any(|name| column.is_named(name)));
        if is_picked_by || spec.coverage()?.beyond_chunk {
            return Ok(());
        }
        match cutting::is_set_by_database(table, &table.relation.triggers(&mut self.tx).await?, column) {
            true => Err(Deciding { column, decides: &column.name }.refusal("every update changes")),
            false => Ok(()),
        }
    }

    /// The columns of a table by which any of the job's statements picks its rows.
    async fn deciding_names(&mut self, table: &Table, is_own: bool, sql: &[Keyworded]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        if is_own {
            names = cutting::own_names(&self.part.spec, &self.keyed.layout, self.tx.engine())?;
        }
        let unheld = per_piece(sql).filter(|(_, template)| !template.is_held_by_chunk());
        for bounded in unheld.flat_map(|(_, template)| template.bounded_columns()).collect::<Vec<_>>() {
            if bounds::table_of(&mut self.tx, &bounded).await?.is_some_and(|own| own.relation.is(&table.relation)) {
                names.push(bounded.column);
            }
        }
        Ok(names)
    }

    /// Where only a subquery has `{chunk}`, the job's table must be matched with it by a key.
    fn check_matched(&self, change: &Change) -> Result<()> {
        let (table, matched) = (&self.keyed.table, &change.matched);
        let is_matched = |column: &Column| matched.iter().any(|name| column.is_named(name));
        let by_row_id = matched.iter().any(|name| ROW_IDS.contains(&&*name.to_lowercase()));
        if change.is_held_directly
            || by_row_id
            || table.is_unique(matched)
            || self.keyed.layout.key.iter().all(is_matched)
        {
            return Ok(());
        }
        Err(Error::usage(
            format!(
                "nothing ties the rows of {:?} that the SQL changes to its {{chunk}}, so other chunks would change them too",
                table.name()
            ),
            "put {chunk} in the statement's own WHERE; if that is meant, set `beyond_chunk = true`",
        ))
    }

    /// A new row of the job's table must get a number past the run's last key, or the key of a row of its own chunk.
    fn check_insertion(
        &self,
        template: &Template,
        change: &Change,
        insertion: &Insertion,
        sql: &[Keyworded],
    ) -> Result<()> {
        let (table, key) = (&self.keyed.table, &self.keyed.layout.key);
        let all: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
        let listed = if insertion.columns.is_empty() { &all } else { &insertion.columns };
        let position = |column: &Column| listed.iter().position(|name| column.is_named(name));
        let bounded = template.bounded_columns();
        let keeps = |(place, column): (usize, &Column), source: &Vec<Selected>| match (&**source, position(column)) {
            ([all @ Selected::All { .. }], _) => {
                insertion.columns.is_empty()
                    && all.is_column_of(self.scope.name(), &column.name)
                    && template.tables().iter().all(|read| read.parts == change.table.parts)
            }
            (entries, Some(at)) if !entries.iter().any(|entry| matches!(entry, Selected::All { .. })) => {
                entries.get(at).is_some_and(|entry| {
                    let is_bounded = |name: &str| {
                        bounded
                            .iter()
                            .any(|bounded| bounded.position == place && bounded.column.eq_ignore_ascii_case(name))
                    };
                    entry.is_column_of(self.scope.name(), &column.name)
                        || matches!(entry, Selected::Column { name, .. } if is_bounded(name))
                })
            }
            _ => false,
        };
        let stays = insertion.sources.iter().all(|source| key.iter().enumerate().all(|column| keeps(column, source)));
        // Without AUTOINCREMENT, SQLite gives out the numbers of deleted rows again.
        let deletes = per_piece(sql)
            .flat_map(|(_, template)| template.changes())
            .any(|other| matches!(other.verb, Verb::Delete | Verb::Replace) && other.table.parts == change.table.parts);
        let reuses =
            self.tx.engine() == Engine::Sqlite && deletes && !table.relation.is_defined_with(&["autoincrement"]);
        let is_counted = matches!(&**key, [column] if column.is_counter() && position(column).is_none()) && !reuses;
        if stays || is_counted { Ok(()) } else { Err(cutting::inserts_inside("the SQL", table)) }
    }
}
