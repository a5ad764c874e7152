//! Tells whether a change adds to what is stored, or replaces it.

use super::Fate;
use super::query::{Aggregate, Name, clauses, entries, levels};
use crate::condition::terms;
use crate::names::{self, TableName};
use crate::tree::{Clause, Group, Node};
use crate::{change, select};
use stride_base::Engine;

/// One column of a SET, and the value that it is given.
struct Assignment<'a> {
    column: String,
    value: &'a [Node],
}

fn assignments(change: &Group, engine: Engine) -> Vec<Assignment<'_>> {
    let mut all = Vec::new();
    for piece in clauses(&change.clauses, &["SET"]).flat_map(Clause::pieces) {
        match (Name::first(piece, engine), piece[0].group().zip(piece.last().and_then(Node::group))) {
            (Some((Name { column, .. }, [_, value @ ..])), _) => all.push(Assignment { column, value }),
            (_, Some((columns, row))) => {
                let values = if row.is_statement() { entries(&row.clauses) } else { row.clauses[0].pieces().collect() };
                let both = names::listed(columns, engine).into_iter().zip(values);
                all.extend(both.map(|(column, value)| Assignment { column: column.to_lowercase(), value }));
            }
            _ => {}
        }
    }
    all
}

/// The columns that an expression uses, outside its subqueries. MySQL's `VALUES(n)` is `excluded.n`.
fn columns_in(nodes: &[Node], engine: Engine) -> Vec<Name> {
    let mut found = Vec::new();
    for (at, node) in nodes.iter().enumerate() {
        let follows = |word| at > 0 && nodes[at - 1].is(word);
        if let Some(group) = node.group().filter(|group| !group.is_statement()) {
            let inner = group.clauses.iter().flat_map(|clause| columns_in(&clause.nodes, engine));
            let qualifier = follows("VALUES").then(|| "excluded".to_owned());
            found.extend(inner.map(|name| Name { qualifier: qualifier.clone().or(name.qualifier), ..name }));
        } else if let Some((name, rest)) = Name::first(&nodes[at..], engine).filter(|_| !follows(".")) {
            found.extend(rest.first().is_none_or(|next| next.group().is_none()).then_some(name));
        }
    }
    found
}

/// The inserted columns that are given an aggregate's value, where the statement lists its columns.
fn inserted_sums(change: &Group, engine: Engine) -> Vec<String> {
    let listed = change::changes_of(change, false, engine).into_iter().filter_map(|change| change.inserts);
    let columns: Vec<_> = listed.flat_map(|insertion| insertion.columns).collect();
    let given = select::select_arms(change).into_iter().flat_map(|arm| columns.iter().zip(entries(arm)));
    given
        .filter(|(_, entry)| Aggregate::all_in(entry).next().is_some())
        .map(|(column, _)| column.to_lowercase())
        .collect()
}

/// Whether the change combines each sum with the value that it finds, as `n = n + …` does, or replaces only a lesser one.
fn accumulates(change: &Group, sums: &[String], engine: Engine) -> bool {
    let targets: Vec<TableName> =
        change::changes_of(change, false, engine).into_iter().map(|change| change.table).collect();
    let (assignments, sums) = (assignments(change, engine), [sums, &inserted_sums(change, engine)].concat());
    let is_stored =
        |name: &Name, column: &str| name.column == column && (name.qualifier.is_none() || name.is_of_any(&targets));

    let conditions = clauses(&change.clauses, &["WHERE", "WHEN"]).flat_map(|clause| levels(&clause.nodes));
    let tests = conditions.flat_map(|nodes| terms(nodes, &["AND", "OR"]));
    let orderings = tests.filter(|test| {
        test.iter().filter(|node| node.is_any(&["<", ">"])).count() == 1
            && !test.last().is_some_and(|last| last.is("0"))
    });
    let mut ordered = orderings.flat_map(|test| columns_in(test, engine));
    if ordered.any(|name| assignments.iter().any(|assignment| is_stored(&name, &assignment.column))) {
        return true;
    }

    let mut combines_any = false;
    for Assignment { column, value } in &assignments {
        let (stored, others): (Vec<_>, Vec<_>) =
            columns_in(value, engine).into_iter().partition(|name| is_stored(name, column));
        let has_query = value.iter().any(|node| node.holds(&Node::is_mark));
        let picks_one = match value {
            [function, arguments] if function.is_any(&["COALESCE", "IFNULL"]) => {
                arguments.group().is_some_and(|arguments| !arguments.nodes().any(|node| node.is_any(&["+", "-"])))
            }
            _ => false,
        };
        let combines = !stored.is_empty() && (has_query || !others.is_empty()) && !picks_one;
        if !combines && (has_query || others.iter().any(|name| sums.contains(&name.column))) {
            return false;
        }
        combines_any |= combines;
    }
    combines_any
}

/// `sums` are the names under which aggregates' values go in the statement.
pub(super) fn fate_in(change: &Group, sums: &[String], engine: Engine) -> Fate {
    let meets_stored_rows = |clause: &Clause| match clause.keyword.as_str() {
        "SET" | "DELETE" | "REPLACE" => true,
        "INSERT" => clause.nodes.iter().any(|node| node.is_any(&["IGNORE", "REPLACE"])),
        "ON" => clause.nodes.iter().any(|node| node.is("NOTHING")),
        _ => false,
    };
    let only_inserts = !change.clauses.iter().any(meets_stored_rows);
    if only_inserts || accumulates(change, sums, engine) { Fate::Added } else { Fate::Replacing }
}
