//! Whether a statement can depend on anything but the rows that it names.

use crate::tree::Node;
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

    pub(crate) fn is_timeless_entry(&self, nodes: &[Node]) -> bool {
        let is_call = |pair: &&[Node]| self.text[pair[1].place.clone()].starts_with('(');
        let mut called = nodes.windows(2).filter(is_call).filter_map(|pair| names::name(&pair[0], self.engine));
        let mut inner = nodes.iter().filter_map(Node::group).flat_map(|group| &group.clauses);
        called.all(|name| TIMELESS.contains(&&*name.to_lowercase()))
            && !nodes.iter().any(|node| node.is_any(&TIME_WORDS))
            && inner.all(|clause| self.is_timeless_entry(&clause.nodes))
    }
}
