//! Whether a statement can depend on anything but the rows that it names.

use crate::tree::{Clause, Group, Node};
use crate::{Template, names};

/// What may stand before a parenthesis and has nothing to do with time. Any other function may have.
const TIMELESS: [&str; 38] = [
    "abs",
    "all",
    "and",
    "any",
    "as",
    "avg",
    "cast",
    "ceil",
    "char",
    "coalesce",
    "concat",
    "conflict",
    "count",
    "decimal",
    "exists",
    "floor",
    "greatest",
    "if",
    "ifnull",
    "in",
    "least",
    "length",
    "lower",
    "max",
    "md5",
    "min",
    "mod",
    "not",
    "nullif",
    "numeric",
    "or",
    "replace",
    "round",
    "substr",
    "substring",
    "sum",
    "trim",
    "upper",
];
const TIME_WORDS: [&str; 9] = [
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "date",
    "datetime",
    "timestamp",
    "timestamptz",
];

impl Template {
    /// Whether the same rows give the same result at any moment, in any zone. In doubt, they do not.
    pub fn is_timeless(&self) -> bool {
        self.calls().iter().all(|name| TIMELESS.contains(&name.as_str()))
            && !self.names_in_use().iter().any(|name| TIME_WORDS.contains(&name.as_str()))
    }

    fn is_timeless_entry(&self, nodes: &[Node]) -> bool {
        let is_call = |pair: &&[Node]| self.text[pair[1].place.clone()].starts_with('(');
        let mut called = nodes.windows(2).filter(is_call).filter_map(|pair| names::name(&pair[0], self.engine));
        let mut inner = nodes.iter().filter_map(Node::group).flat_map(|group| &group.clauses);
        called.all(|name| TIMELESS.contains(&&*name.to_lowercase()))
            && !nodes.iter().any(|node| node.is_any(&TIME_WORDS))
            && inner.all(|clause| self.is_timeless_entry(&clause.nodes))
    }

    /// Adds to `moving` the names, in lower case, of the values in its select lists that may differ from one moment to
    /// the next. One that is worked out from any of the `watched` columns is not among them.
    pub fn find_moving(&self, watched: &[String], moving: &mut Vec<String>) {
        let names_any = |nodes: &[Node], names: &[String]| {
            let is_among = |node: &Node| {
                names::name(node, self.engine).is_some_and(|own| names.iter().any(|name| names::same(name, &own)))
            };
            nodes.iter().any(|node| node.holds(&is_among))
        };
        let lists = self.root.descendants().into_iter().rev().flat_map(|group: &Group| &group.clauses);
        for entry in lists.filter(|clause| clause.is(&["SELECT"])).flat_map(Clause::pieces) {
            let expression = match entry {
                [expression @ .., word, _] if word.is("AS") => expression,
                [expression @ .., call, alias] if call.group().is_some() && alias.group().is_none() => {
                    &entry[..=expression.len()]
                }
                _ => entry,
            };
            if (self.is_timeless_entry(expression) && !names_any(expression, moving)) || names_any(expression, watched)
            {
                continue;
            }
            // With no alias, PostgreSQL names it after its function, and the others after its text.
            let (first, last) = (&entry[0], &entry[entry.len() - 1]);
            let named_after = if expression.len() < entry.len() { last } else { first };
            moving.extend(names::name(named_after, self.engine).map(|name| name.to_lowercase()));
            moving.push(self.text[first.place.start..last.place.end].to_lowercase());
        }
    }
}
