//! Refuses sums and ranks whose groups have rows in several chunks.

use super::TableInspection;
use stride_base::{Error, Result};
use stride_model::job::Mode;
use stride_model::layout::Column;
use stride_table::Table;
use stride_template::{Cut, Fate, Partial, Template, parse_name, words};

impl TableInspection<'_> {
    /// Whether `read` takes a stored value from the table that is written, for the job to add to.
    async fn builds_on(&mut self, read: &Template, written: &str) -> Result<bool> {
        let Some(target) = Table::find(&mut self.tx, &parse_name(written)?).await? else { return Ok(false) };
        let mut uses = read.tables();
        uses.retain(|table| table.parts.last().is_some_and(|name| name.eq_ignore_ascii_case(target.name())));
        let is_stored =
            |name: &str| target.find_column(name).is_some_and(|column| !target.primary_key().contains(&column.name));
        let words = words(read.text(), self.tx.engine()).unwrap_or_default();
        let takes_value = |words: &[String]| match words {
            [table, dot, name] if dot == "." => {
                uses.iter().any(|used| used.is_called(table)) && (name == "*" || is_stored(name))
            }
            [_, before, name] => before != "as" && is_stored(name) && self.keyed.table.find_column(name).is_none(),
            _ => false,
        };
        Ok(!uses.is_empty() && !target.relation.is(&self.keyed.table.relation) && words.windows(3).any(takes_value))
    }

    pub(super) async fn check_groups(&mut self, keyword: &str, template: &Template) -> Result<()> {
        let spec = self.part.spec.clone();
        let fate = match spec.work.write().filter(|write| write.mode != Mode::Insert) {
            _ if keyword != "read" => Fate::Dropped,
            Some(write) if spec.writes_to_its_source() && self.builds_on(template, &write.table).await? => Fate::Added,
            Some(_) => Fate::Replacing,
            None => Fate::Added,
        };
        let (table, layout) = (&self.keyed.table, &self.keyed.layout);
        let keeps_together = |names: &[String]| {
            let is_named = |column: &Column| names.iter().any(|name| column.is_named(name));
            layout.key.iter().all(is_named) || table.is_unique(names)
        };
        let cut = Cut { table: self.scope.name(), key: &layout.key_names(), keeps_together: &keeps_together };
        let (harm, other_way) = match template.first_partial(&cut, fate) {
            None => return Ok(()),
            Some(Partial::Sum) => {
                ("each chunk's result would replace the last one's", "; or add it to the stored value")
            }
            Some(Partial::Rank) => ("each chunk would rank, average or test only its own", ""),
        };
        Err(Error::usage(
            format!("the SQL groups rows that may be in different chunks, so {harm}"),
            format!(
                "set `key` to the column that it groups by{other_way}; if that is meant, set `beyond_chunk = true`"
            ),
        ))
    }
}
