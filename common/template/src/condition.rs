//! What a statement's conditions compare.

use crate::names::{self, TableName};
use crate::select::{self, Selected};
use crate::tree::{Arm, Clause, Group, Item, Node};
use crate::{Template, reach};
use stride_base::Engine;

const COMPARING: [&str; 4] = ["=", "<", ">", "!"];
/// SQLite's functions that make text of a time.
const TIME_TO_TEXT: [&str; 2] = ["date", "datetime"];

/// A parameter, and what it is compared with.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub param: String,
    /// The other side, as it is written.
    pub operand: String,
    /// How the operand stands to the parameter, as in `>=`. It is empty where that is not plain.
    pub operator: String,
    /// The whole comparison, as it is written.
    pub text: String,
    /// The tables that the operand may come from, the nearest first.
    pub tables: Vec<TableName>,
}

/// The parts of a clause between AND, OR and commas. The AND of a BETWEEN is none of those.
pub(crate) fn terms<'a>(nodes: &'a [Node], separators: &'a [&str]) -> impl Iterator<Item = &'a [Node]> {
    let mut in_between = false;
    let ends = move |node: &Node| {
        in_between |= node.is("BETWEEN");
        node.is_any(separators) && !(node.is("AND") && std::mem::take(&mut in_between))
    };
    nodes.split(ends).filter(|term| !term.is_empty())
}

/// The sides of a comparison. A BETWEEN has three.
pub(crate) fn sides(term: &[Node]) -> Vec<&[Node]> {
    let divides = |node: &Node| node.is_any(&COMPARING) || node.is_any(&["BETWEEN", "AND", "NOT", "IS", "IN"]);
    term.split(divides).filter(|side| !side.is_empty()).collect()
}

/// How the term's other side stands to its side of this number.
fn operator(term: &[Node], side: usize) -> String {
    if term.iter().any(|node| node.is_any(&["NOT", "IS", "IN"])) {
        return String::new();
    }
    if term.iter().any(|node| node.is("BETWEEN")) {
        return ["", ">=", "<="].get(side).copied().unwrap_or_default().into();
    }
    let symbols = term.iter().filter_map(|node| COMPARING.into_iter().find(|symbol| node.is(symbol)));
    let mirrored = |symbol| match (side, symbol) {
        (0, "<") => ">",
        (0, ">") => "<",
        _ => symbol,
    };
    symbols.map(mirrored).collect()
}

/// The parameter that a side is, alone or as text.
fn parameter(side: &[Node]) -> Option<&str> {
    match side {
        [Node { item: Item::Param(name), .. }] => Some(name),
        [function, arguments] if function.is_any(&TIME_TO_TEXT) => {
            parameter(arguments.group()?.clauses[0].pieces().next()?)
        }
        _ => None,
    }
}

/// The columns of `table` that the arm's conditions, subqueries included, match with something.
pub(crate) fn matched_columns(arm: &Arm, table: &TableName, engine: Engine) -> Vec<String> {
    let mut matched = Vec::new();
    for clause in arm.iter().filter(|clause| clause.is(&["WHERE", "ON", "USING"])) {
        if clause.is(&["USING"]) {
            matched.extend(
                clause.nodes.first().and_then(Node::group).into_iter().flat_map(|list| names::listed(list, engine)),
            );
        }
        collect_matched(clause, table, true, engine, &mut matched);
    }
    matched
}

pub(crate) fn is_match(term: &[Node]) -> bool {
    term.iter().any(|node| node.is_any(&["=", "IN"])) && !term.iter().any(|node| node.is_any(&["<", ">", "!", "NOT"]))
}

/// The name of each column that a side is, or that its subquery returns. An expression has none.
fn column_names(side: &[Node], engine: Engine) -> Vec<Option<String>> {
    let plain = |column: &[Node]| names::dotted(column, engine).filter(|(_, rest)| rest.is_empty())?.0.pop();
    let selected = |entry| if let Selected::Column { name, .. } = entry { Some(name) } else { None };
    let group = match side {
        [group] => group.group(),
        [any, group] if any.is("ANY") => group.group(),
        _ => None,
    };
    match group {
        Some(query) if query.is_statement() => {
            query.arms().take(1).flat_map(|arm| select::select_list(arm, engine)).map(selected).collect()
        }
        Some(row) => row.clauses[0].pieces().map(plain).collect(),
        None => vec![plain(side)],
    }
}

/// The names that the arm's conditions, subqueries included, have on both sides of a match.
pub(crate) fn pairs(arm: &Arm, engine: Engine) -> Vec<String> {
    let mut found = Vec::new();
    for clause in arm {
        if let Some(list) = clause.nodes.first().and_then(Node::group).filter(|_| clause.is(&["USING"])) {
            found.extend(if list.is_statement() { Vec::new() } else { names::listed(list, engine) });
        }
        let conditions = terms(&clause.nodes, &["AND", "OR"]).filter(|_| clause.is(&["", "WHERE", "ON"]));
        for sides in conditions.filter(|term| is_match(term)).map(sides) {
            let [one, other] = sides[..] else { continue };
            let both = column_names(one, engine).into_iter().zip(column_names(other, engine));
            found.extend(
                both.filter_map(|(one, other)| one.filter(|one| other.is_some_and(|other| names::same(one, &other)))),
            );
        }
        found.extend(clause.nodes.iter().filter_map(Node::group).flat_map(|group| pairs(&group.clauses, engine)));
    }
    found
}

/// In a subquery, a name that is not qualified is the subquery's own.
fn collect_matched(clause: &Clause, table: &TableName, is_outer: bool, engine: Engine, matched: &mut Vec<String>) {
    for side in terms(&clause.nodes, &["AND", "OR"]).filter(|term| is_match(term)).flat_map(sides) {
        let row = side[0].group().filter(|row| !row.is_statement());
        for column in row.map_or_else(|| vec![side], |row| row.clauses[0].pieces().collect()) {
            let Some((mut parts, _)) = names::dotted(column, engine) else { continue };
            let name = parts.pop();
            matched.extend(name.filter(|_| parts.last().map_or(is_outer, |qualifier| table.is_called(qualifier))));
        }
    }
    for group in clause.nodes.iter().filter_map(Node::group) {
        for inner in &group.clauses {
            collect_matched(inner, table, is_outer && !group.is_statement(), engine, matched);
        }
    }
}

fn names_shard(term: &[Node]) -> bool {
    term.iter().any(|node| node.holds(&|node| matches!(&node.item, Item::Param(name) if name.starts_with("shard."))))
}

impl Template {
    fn text_of(&self, nodes: &[Node]) -> &str {
        nodes.first().zip(nodes.last()).map_or("", |(first, last)| &self.text[first.place.start..last.place.end])
    }

    /// Each place where a parameter is compared with something that has none.
    pub fn comparisons(&self) -> Vec<Comparison> {
        let mut found = Vec::new();
        self.collect_comparisons(&self.root, &[], &mut found);
        found
    }

    fn collect_comparisons(&self, group: &Group, outer: &[TableName], found: &mut Vec<Comparison>) {
        let has_placeholder = |node: &Node| node.holds(&|node| node.is_mark() || matches!(node.item, Item::Param(_)));
        for arm in group.arms() {
            let tables = names::tables_in_scope(group, arm, outer, self.engine);
            let conditions = arm.iter().filter(|clause| !clause.is(&["SET"]));
            for term in conditions.flat_map(|clause| terms(&clause.nodes, &["AND", "OR", ","])) {
                let sides = sides(term);
                for (number, param) in sides.iter().enumerate().filter_map(|(at, side)| Some((at, parameter(side)?))) {
                    let operands = sides.iter().filter(|side| !side.iter().any(has_placeholder));
                    found.extend(operands.map(|operand| Comparison {
                        param: param.into(),
                        operand: self.text_of(operand).into(),
                        operator: operator(term, number),
                        text: self.text_of(term).into(),
                        tables: tables.clone(),
                    }));
                }
            }
            for inner in arm.iter().flat_map(|clause| &clause.nodes).filter_map(Node::group) {
                self.collect_comparisons(inner, &tables, found);
            }
        }
    }

    /// In a condition, the names in those of its parts that name the shard.
    pub fn names_beside_shard(&self) -> Vec<String> {
        let mut found = Vec::new();
        let terms = self.root.clauses.iter().flat_map(|clause| terms(&clause.nodes, &["AND"]));
        for node in terms.filter(|term| names_shard(term)).flatten() {
            let inner = node.group().into_iter().flat_map(Group::descendants).flat_map(Group::nodes);
            found.extend(inner.chain([node]).filter_map(|node| names::name(node, self.engine)));
        }
        found
    }

    /// The conditions beside `{chunk}` that name the shard, as they are written.
    pub fn shard_conditions(&self) -> Vec<&str> {
        let arms = self.root.descendants().into_iter().flat_map(Group::arms).filter(|arm| reach::holds_mark(arm));
        let conditions = arms.flatten().filter(|clause| clause.is(&["WHERE", "ON", "HAVING"]));
        let terms = conditions.flat_map(|clause| terms(&clause.nodes, &["AND"]));
        terms.filter(|term| names_shard(term)).map(|term| self.text_of(term)).collect()
    }
}
