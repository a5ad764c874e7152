//! The values of a query that differ from one moment to the next, and so say nothing of whether its rows have changed.

use crate::select::aliased;
use crate::tree::Node;
use crate::{Template, names};

/// What differs even between two statements that follow each other closely.
const RESTLESS: [&str; 16] = [
    "age",
    "clock_timestamp",
    "current_time",
    "current_timestamp",
    "curtime",
    "gen_random_uuid",
    "localtime",
    "localtimestamp",
    "now",
    "rand",
    "random",
    "statement_timestamp",
    "sysdate",
    "unix_timestamp",
    "utc_timestamp",
    "uuid",
];

/// The rows whose changes matter.
pub struct Watched<'a> {
    /// Their table, and any views that the query has, which may be of it.
    pub tables: &'a [String],
    pub columns: &'a [String],
}

#[derive(Default)]
pub struct Moving {
    /// In lower case.
    pub names: Vec<String>,
    /// The watched columns that they are worked out from, as the query spells them. Those can be compared instead.
    pub stored: Vec<String>,
}

impl Template {
    /// The watched columns in an expression, as they are written.
    fn watched_in(&self, nodes: &[Node], watched: &Watched<'_>) -> Vec<String> {
        let is_among = |all: &[String], name: &str| all.iter().any(|other| names::same(other, name));
        let mut others = self.tables();
        others.retain(|table| !table.parts.last().is_some_and(|name| is_among(watched.tables, name)));
        let mut found = Vec::new();
        for (at, node) in nodes.iter().enumerate() {
            let inner = node.group().into_iter().flat_map(|group| &group.clauses);
            found.extend(inner.flat_map(|clause| self.watched_in(&clause.nodes, watched)));
            let Some((mut parts, rest)) = names::dotted(&nodes[at..], self.engine) else { continue };
            let is_column =
                (at == 0 || !nodes[at - 1].is(".")) && rest.first().is_none_or(|next| next.group().is_none());
            let is_watched = parts.pop().is_some_and(|column| is_among(watched.columns, &column));
            if is_column
                && is_watched
                && !parts.last().is_some_and(|name| others.iter().any(|table| table.is_called(name)))
            {
                found.push(self.text[node.place.start..nodes[nodes.len() - rest.len() - 1].place.end].into());
            }
        }
        found
    }

    /// Adds its own to those that have been found in its views. `can_add` says that more can be selected beside its list.
    /// Where nothing can, a value that has a watched column in it is taken to be steady, unless it plainly is not.
    pub fn find_moving(&self, watched: &Watched<'_>, can_add: bool, moving: &mut Moving) {
        let groups = self.root.descendants().into_iter().enumerate().rev();
        let lists = groups.flat_map(|(number, group)| group.clauses.iter().map(move |clause| (number == 0, clause)));
        for (is_outermost, list) in lists.filter(|(_, clause)| clause.is(&["SELECT"])) {
            for entry in list.pieces() {
                let (expression, alias) = aliased(entry);
                let has = |test: &dyn Fn(&Node) -> bool| expression.iter().any(|node| node.holds(&test));
                let is_moving = |node: &Node| {
                    names::name(node, self.engine).is_some_and(|name| moving.names.contains(&name.to_lowercase()))
                };
                if self.is_timeless_entry(expression) && !has(&is_moving) {
                    continue;
                }
                let stored = self.watched_in(expression, watched);
                if can_add && is_outermost && !has(&|node| node.group().is_some_and(|group| group.is_statement())) {
                    moving.stored.extend(stored);
                } else if !stored.is_empty() && !has(&|node| node.is_any(&RESTLESS)) {
                    continue;
                }
                // With no alias, PostgreSQL names it after its function, and the others after its text.
                moving
                    .names
                    .extend(names::name(alias.unwrap_or(&entry[0]), self.engine).map(|name| name.to_lowercase()));
                moving.names.push(self.text[entry[0].place.start..entry[entry.len() - 1].place.end].to_lowercase());
            }
        }
    }
}
