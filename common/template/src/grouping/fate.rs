//! Tells whether a change adds to what is stored, or replaces it.

use super::Fate;
use super::query::{Name, clauses, levels};
use crate::change;
use crate::condition::terms;
use crate::names::TableName;
use crate::tree::{Clause, Group, Node};
use stride_base::Engine;

/// Whether the nodes use this column of one of the `targets`.
fn mentions(nodes: &[Node], column: &str, targets: &[TableName], engine: Engine) -> bool {
    (0..nodes.len()).any(|at| {
        let Some((name, rest)) = Name::first(&nodes[at..], engine) else { return false };
        let is_start = at == 0 || !nodes[at - 1].is(".");
        let is_called = rest.first().is_some_and(|next| next.group().is_some());
        let is_of_target = name.qualifier.is_none() || name.is_of_any(targets);
        is_start && !is_called && name.column == column && is_of_target
    })
}

/// Whether this level of `value` is the inside of MySQL's `VALUES(n)`, which is the new row's.
fn is_of_new_row(level: &[Node], value: &[Node]) -> bool {
    let mut calls = levels(value).into_iter().flat_map(|nodes| nodes.windows(2));
    calls.any(|call| {
        call[0].is("VALUES") && call[1].group().is_some_and(|of| std::ptr::eq(&*of.clauses[0].nodes, level))
    })
}

/// Whether the change builds on the value that it finds, as `n = n + …` does, or replaces only a lesser one.
fn accumulates(group: &Group, engine: Engine) -> bool {
    let targets: Vec<_> = change::changes_of(group, false, engine).into_iter().map(|change| change.table).collect();
    let guards = clauses(&group.clauses, &["WHERE", "WHEN"]).flat_map(|clause| terms(&clause.nodes, &["AND"]));
    let guards: Vec<_> = guards
        .flat_map(levels)
        .filter(|term| term.iter().filter(|node| node.is_any(&["<", ">"])).count() == 1)
        .collect();
    clauses(&group.clauses, &["SET"]).flat_map(Clause::pieces).any(|assignment| {
        let Some((Name { column, .. }, [_, value @ ..])) = Name::first(assignment, engine) else { return false };
        let uses_column = |nodes: &[Node]| mentions(nodes, &column, &targets, engine);
        let builds = Name::of(value, engine).is_none()
            && levels(value).into_iter().any(|level| !is_of_new_row(level, value) && uses_column(level));
        builds || guards.iter().any(|guard| uses_column(guard))
    })
}

pub(super) fn fate_in(change: &Group, engine: Engine) -> Fate {
    let meets_stored_rows = |clause: &Clause| match clause.keyword.as_str() {
        "SET" | "DELETE" | "REPLACE" => true,
        "INSERT" => clause.nodes.iter().any(|node| node.is_any(&["IGNORE", "REPLACE"])),
        "ON" => clause.nodes.iter().any(|node| node.is("NOTHING")),
        _ => false,
    };
    let only_inserts = !change.clauses.iter().any(meets_stored_rows);
    if only_inserts || accumulates(change, engine) { Fate::Added } else { Fate::Replacing }
}
