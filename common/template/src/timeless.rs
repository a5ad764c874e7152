//! Whether a statement can depend on anything but the rows that it names.

use crate::Template;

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
}
