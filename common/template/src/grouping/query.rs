//! Reads the parts of a query that bear on its groups: its columns, matches, aggregates and windows.

use crate::condition::{is_match, sides, terms};
use crate::names::{self, TableName};
use crate::tree::{Arm, Clause, Node};
use stride_base::Engine;

const AGGREGATES: [&str; 20] = [
    "array_agg",
    "avg",
    "bit_and",
    "bit_or",
    "bool_and",
    "bool_or",
    "count",
    "group_concat",
    "json_agg",
    "json_arrayagg",
    "json_group_array",
    "json_object_agg",
    "json_objectagg",
    "jsonb_agg",
    "jsonb_object_agg",
    "max",
    "min",
    "string_agg",
    "sum",
    "total",
];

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
pub(super) fn entries(arm: &Arm) -> Vec<&[Node]> {
    let all = clauses(arm, &["SELECT"]).flat_map(Clause::pieces);
    all.map(|entry| &entry[usize::from(entry[0].is("DISTINCT"))..]).collect()
}

/// An entry's expression, and its alias.
pub(super) fn aliased(entry: &[Node]) -> (&[Node], Option<&Node>) {
    match entry {
        [expression @ .., word, alias] if word.is("AS") => (expression, Some(alias)),
        _ => (entry, None),
    }
}

/// The columns that one side of a match has: one, a row of them, or a subquery's.
fn side_columns(side: &[Node], engine: Engine) -> Vec<Option<Name>> {
    let columns = match side.last().and_then(Node::group).filter(|_| side.len() == 1 || side[0].is("ANY")) {
        Some(query) if query.is_statement() => entries(&query.clauses),
        Some(row) => row.clauses[0].pieces().collect(),
        None => vec![side],
    };
    columns.into_iter().map(|column| Name::of(aliased(column).0, engine)).collect()
}

/// The pairs of columns that a clause's conditions match.
pub(super) fn matches(clause: &Clause, engine: Engine) -> Vec<(Name, Name)> {
    let mut pairs = Vec::new();
    for sides in terms(&clause.nodes, &["AND", "OR"]).filter(|term| is_match(term)).map(sides) {
        if let [one, other] = sides[..] {
            let both = side_columns(one, engine).into_iter().zip(side_columns(other, engine));
            pairs.extend(both.filter_map(|(one, other)| one.zip(other)));
        }
    }
    pairs
}

/// The nodes and those of the expressions inside them, but not of subqueries.
pub(super) fn levels(nodes: &[Node]) -> Vec<&[Node]> {
    let inner = nodes.iter().filter_map(Node::group).filter(|group| !group.is_statement());
    inner.flat_map(|group| &group.clauses).flat_map(|clause| levels(&clause.nodes)).chain([nodes]).collect()
}

pub(super) fn has_aggregate(nodes: &[Node]) -> bool {
    (0..nodes.len()).any(|at| match &nodes[at..] {
        [_, _, over, ..] if over.is("OVER") => false,
        [_, _, filter, _, over, ..] if filter.is("FILTER") && over.is("OVER") => false,
        // SQLite's max(a, b) is of one row.
        [function, arguments, ..] if function.is_any(&AGGREGATES) => arguments
            .group()
            .is_some_and(|arguments| !function.is_any(&["MIN", "MAX"]) || arguments.clauses[0].pieces().count() == 1),
        _ => false,
    })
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
