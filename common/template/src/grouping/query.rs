//! Reads the parts of a query that bear on its groups: its columns, matches, aggregates and windows.

use crate::condition::{is_match, sides, terms};
use crate::names::{self, TableName};
use crate::select::aliased;
use crate::tree::{Arm, Clause, Node};
use stride_base::Engine;

/// Those whose results for two chunks can be combined into that for both.
const ADDITIVE: &str = "array_agg bit_and bit_or bit_xor bool_and bool_or count every group_concat json_agg json_arrayagg \
    json_group_array json_group_object json_object_agg json_objectagg jsonb_agg jsonb_object_agg max min string_agg sum total";
const OTHER_AGGREGATES: &str = "avg corr median mode percentile_cont percentile_disc std stddev stddev_pop stddev_samp \
    var_pop var_samp variance";

/// A column, in lower case.
#[derive(Clone, PartialEq)]
pub(super) struct Name {
    pub qualifier: Option<String>,
    pub column: String,
}

impl Name {
    /// The name with which the nodes begin, and what follows it.
    pub(super) fn first(nodes: &[Node], engine: Engine) -> Option<(Self, &[Node])> {
        let (parts, rest) = names::dotted(nodes, engine)?;
        let mut parts = parts.into_iter().rev().map(|part| part.to_lowercase());
        Some((Self { column: parts.next()?, qualifier: parts.next() }, rest))
    }

    pub(super) fn of(nodes: &[Node], engine: Engine) -> Option<Self> {
        Self::first(nodes, engine).filter(|(_, rest)| rest.is_empty()).map(|(name, _)| name)
    }

    pub(super) fn bare(column: &str) -> Self {
        Self { qualifier: None, column: column.to_lowercase() }
    }

    pub(super) fn may_be(&self, other: &Self) -> bool {
        self.column == other.column && self.qualifier.as_ref().zip(other.qualifier.as_ref()).is_none_or(|(a, b)| a == b)
    }

    pub(super) fn is_of_any(&self, tables: &[TableName]) -> bool {
        self.qualifier.as_ref().is_some_and(|qualifier| tables.iter().any(|table| table.is_called(qualifier)))
    }
}

pub(super) fn clauses<'a>(arm: &'a Arm, keywords: &'a [&str]) -> impl Iterator<Item = &'a Clause> {
    arm.iter().filter(|clause| clause.is(keywords))
}

/// The entries of a select list, without DISTINCT.
pub(super) fn entries<'a>(arm: &'a Arm) -> Vec<&'a [Node]> {
    let all = clauses(arm, &["SELECT"]).flat_map(Clause::pieces);
    let without_distinct = |entry: &'a [Node]| match entry {
        [distinct, on, _, rest @ ..] if distinct.is("DISTINCT") && on.is("ON") => rest,
        [distinct, rest @ ..] if distinct.is("DISTINCT") => rest,
        _ => entry,
    };
    all.map(without_distinct).collect()
}

/// The terms of PostgreSQL's DISTINCT ON.
pub(super) fn distinct_on(arm: &Arm) -> Option<Vec<&[Node]>> {
    match &*clauses(arm, &["SELECT"]).next()?.nodes {
        [_, on, list, ..] if on.is("ON") => Some(list.group()?.clauses[0].pieces().collect()),
        _ => None,
    }
}

/// The columns that one side of a match has: one, a row of them, or a subquery's. Each is as `resolve` makes it in its arm.
fn side_columns(side: &[Node], arm: &Arm, engine: Engine, resolve: &impl Fn(Name, &Arm) -> Name) -> Vec<Option<Name>> {
    let (columns, arm) = match side.last().and_then(Node::group).filter(|_| side.len() == 1 || side[0].is("ANY")) {
        Some(query) if query.is_statement() => (entries(&query.clauses), &*query.clauses),
        Some(row) => (row.clauses[0].pieces().collect(), arm),
        None => (vec![side], arm),
    };
    columns.into_iter().map(|column| Some(resolve(Name::of(aliased(column).0, engine)?, arm))).collect()
}

/// The pairs of columns that an arm's own conditions match.
pub(super) fn matches(arm: &Arm, engine: Engine, resolve: &impl Fn(Name, &Arm) -> Name) -> Vec<(Name, Name)> {
    let mut pairs = Vec::new();
    let conditions = clauses(arm, &["WHERE", "ON"]).flat_map(|clause| levels(&clause.nodes));
    for sides in conditions.flat_map(|nodes| terms(nodes, &["AND", "OR"])).filter(|term| is_match(term)).map(sides) {
        if let [one, other] = sides[..] {
            let [one, other] = [one, other].map(|side| side_columns(side, arm, engine, resolve));
            pairs.extend(one.into_iter().zip(other).filter_map(|(one, other)| one.zip(other)));
        }
    }
    pairs
}

/// The nodes and those of the expressions inside them, but not of subqueries.
pub(super) fn levels(nodes: &[Node]) -> Vec<&[Node]> {
    let inner = nodes.iter().filter_map(Node::group).filter(|group| !group.is_statement());
    inner.flat_map(|group| &group.clauses).flat_map(|clause| levels(&clause.nodes)).chain([nodes]).collect()
}

/// A call of an aggregate function that is no window's.
pub(super) struct Aggregate<'a> {
    function: &'a Node,
    arguments: &'a [Node],
}

fn is_among(function: &Node, names: &str) -> bool {
    names.split(' ').any(|name| function.is(name))
}

impl<'a> Aggregate<'a> {
    fn first(nodes: &'a [Node]) -> Option<Self> {
        let (function, arguments) = match nodes {
            [_, _, over, ..] if over.is("OVER") => return None,
            [_, _, filter, _, over, ..] if filter.is("FILTER") && over.is("OVER") => return None,
            [function, arguments, ..] => (function, &arguments.group()?.clauses[0]),
            _ => return None,
        };
        // SQLite's max(a, b) is of one row.
        let is_of_one_row = function.is_any(&["MIN", "MAX"]) && arguments.pieces().count() > 1;
        let is_aggregate = is_among(function, ADDITIVE) || is_among(function, OTHER_AGGREGATES);
        (is_aggregate && !is_of_one_row).then_some(Self { function, arguments: &arguments.nodes })
    }

    /// Those in an expression, but not in its subqueries.
    pub fn all_in(nodes: &'a [Node]) -> impl Iterator<Item = Self> {
        levels(nodes).into_iter().flat_map(|nodes| (0..nodes.len()).filter_map(|at| Self::first(&nodes[at..])))
    }

    pub fn is_additive(&self) -> bool {
        is_among(self.function, ADDITIVE)
    }

    /// What it counts or sums the distinct values of, if it does.
    pub fn distinct(&self) -> Option<&'a [Node]> {
        let (first, rest) = self.arguments.split_first()?;
        (first.is("DISTINCT") && self.function.is_any(&["COUNT", "SUM"])).then_some(rest)
    }
}

pub(super) fn after_by(nodes: &[Node]) -> Vec<&[Node]> {
    let Some(by) = nodes.iter().position(|node| node.is("BY")) else { return Vec::new() };
    nodes[by + 1..].split(|node| node.is(",")).collect()
}

/// What each of the arm's window functions is partitioned by.
pub(super) fn partitions(arm: &Arm, engine: Engine) -> Vec<Vec<&[Node]>> {
    let mut found = Vec::new();
    let selected = clauses(arm, &["SELECT"]).flat_map(|clause| levels(&clause.nodes));
    for pair in selected.flat_map(|nodes| nodes.windows(2)).filter(|pair| pair[0].is("OVER")) {
        let name = names::name(pair[1].group().and_then(|window| window.nodes().next()).unwrap_or(&pair[1]), engine);
        let mut definitions = arm.iter().flat_map(|clause| clause.nodes.windows(3));
        let named =
            definitions.find(|nodes| name.is_some() && names::name(&nodes[0], engine) == name && nodes[1].is("AS"));
        if let Some(window) = named.and_then(|nodes| nodes[2].group()).or(pair[1].group()) {
            found.push(after_by(&window.clauses[0].nodes));
        }
    }
    found
}
