//! What a statement changes, as far as its text tells.

use crate::names::{self, TableName};
use crate::select::{self, Selected};
use crate::tree::{Arm, Clause, Group, Node};
use crate::{Template, condition, reach};
use stride_base::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Insert,
    /// An insert that deletes the rows in its way.
    Replace,
    Update,
    Delete,
    Merge,
}

/// The rows that a statement adds.
#[derive(Clone, Debug, Default)]
pub struct Insertion {
    /// Empty if the statement lists none.
    pub columns: Vec<String>,
    /// The select list of each query that gives rows. It is empty for VALUES.
    pub sources: Vec<Vec<Selected>>,
}

/// What a statement does to one table.
#[derive(Clone, Debug)]
pub struct Change {
    pub verb: Verb,
    pub table: TableName,
    /// The columns that it sets, in an update or an upsert, other than to themselves. Where MySQL updates several
    /// tables, a column that is not qualified is listed for each.
    pub assigns: Vec<String>,
    /// Those that it sets to themselves, which keeps MySQL from setting them.
    pub keeps: Vec<String>,
    pub inserts: Option<Insertion>,
    /// Whether it is the statement itself, and not one of its WITH queries.
    pub is_outermost: bool,
    /// Whether `{chunk}` or `{bounds:…}` stands in its own conditions, and not only in a subquery.
    pub is_held_directly: bool,
    /// The table's columns that its conditions match with something, by `=`, IN or USING.
    pub matched: Vec<String>,
    /// Those of them that are matched with a column of the same name.
    pub paired: Vec<String>,
    /// Whether it deletes the rows that are in its way, as SQLite's `OR REPLACE` does.
    pub replaces: bool,
}

impl Change {
    /// Whether it can change a row that is there.
    pub fn updates(&self) -> bool {
        self.verb == Verb::Update || !self.assigns.is_empty() || !self.keeps.is_empty()
    }

    /// The rights that it needs on its table.
    pub fn rights(&self) -> &'static [&'static str] {
        match self.verb {
            Verb::Insert if self.updates() => &["SELECT", "INSERT", "UPDATE"],
            Verb::Insert => &["SELECT", "INSERT"],
            Verb::Update => &["SELECT", "UPDATE"],
            Verb::Delete => &["SELECT", "DELETE"],
            Verb::Replace | Verb::Merge => &["SELECT", "INSERT", "UPDATE", "DELETE"],
        }
    }
}

struct Assignment {
    qualifier: Option<String>,
    column: String,
    is_to_itself: bool,
}

fn assignments(group: &Group, engine: Engine) -> Vec<Assignment> {
    let mut all = Vec::new();
    for piece in group.clauses.iter().filter(|clause| clause.is(&["SET"])).flat_map(Clause::pieces) {
        if let Some(columns) = piece[0].group() {
            let columns = names::listed(columns, engine).into_iter();
            all.extend(columns.map(|column| Assignment { qualifier: None, column, is_to_itself: false }));
        } else if let Some((mut parts, rest)) = names::dotted(piece, engine) {
            let value = rest.get(1..).and_then(|value| names::dotted(value, engine));
            let is_to_itself = value.is_some_and(|(value, after)| value == parts && after.is_empty());
            // On PostgreSQL a dot leads from a column to one of its fields.
            let column = if engine == Engine::MySql { parts.pop() } else { parts.drain(..).next() };
            all.extend(column.map(|column| Assignment { qualifier: parts.pop(), column, is_to_itself }));
        }
    }
    all
}

/// The table that an INSERT or a MERGE names, and the list of columns that may follow.
fn target(arm: &Arm, engine: Engine) -> Option<(TableName, Vec<String>)> {
    let mut clauses = arm.iter().filter(|clause| clause.is(&["INSERT", "REPLACE", "MERGE", "INTO"]));
    let (table, _) = clauses.clone().find_map(|clause| TableName::read(&clause.nodes, engine))?;
    let list =
        clauses.find_map(|clause| clause.nodes.iter().rev().filter_map(Node::group).find(|list| !list.is_statement()));
    Some((table, list.map(|list| names::listed(list, engine)).unwrap_or_default()))
}

/// The tables that a DELETE deletes from. MySQL lists them, by their aliases, before FROM or before USING.
fn deleted(arm: &Arm, engine: Engine) -> Vec<TableName> {
    let listed = |keyword: &str| -> Vec<TableName> {
        let pieces = arm.iter().filter(|clause| clause.is(&[keyword])).flat_map(Clause::pieces);
        pieces.filter_map(|piece| Some(TableName::read(piece, engine)?.0)).collect()
    };
    let (mut targets, all) = (listed("DELETE"), names::tables_of(arm, engine));
    if targets.is_empty() {
        targets = listed("FROM");
    }
    let resolve = |target: TableName| match &*target.parts {
        [alias] if engine == Engine::MySql => {
            all.iter().rfind(|table| table.is_called(alias)).cloned().unwrap_or(target)
        }
        _ => target,
    };
    targets.into_iter().map(resolve).collect()
}

pub(crate) fn changes_of(group: &Group, is_outermost: bool, engine: Engine) -> Vec<Change> {
    let Some(arm) = group.arms().next() else { return Vec::new() };
    let Some(first) = arm.iter().find(|clause| !clause.is(&["", "WITH"])) else { return Vec::new() };
    let (assigned, mut inserts) = (assignments(group, engine), None);
    let replaces = first.is(&["REPLACE"]) || first.nodes.iter().take(2).any(|node| node.is("REPLACE"));
    let (verb, tables) = match first.keyword.as_str() {
        "UPDATE" => {
            let mut tables = names::tables_of(arm, engine);
            tables.truncate(if engine == Engine::MySql { usize::MAX } else { 1 });
            (Verb::Update, tables)
        }
        "DELETE" => (Verb::Delete, deleted(arm, engine)),
        keyword @ ("INSERT" | "REPLACE" | "MERGE") => {
            let Some((table, columns)) = target(arm, engine) else { return Vec::new() };
            let sources = select::select_arms(group).into_iter().map(|arm| select::select_list(arm, engine)).collect();
            let adds_rows = keyword != "MERGE" || arm.iter().any(|clause| clause.is(&["INSERT"]));
            inserts = adds_rows.then_some(Insertion { columns, sources });
            (
                if keyword == "MERGE" {
                    Verb::Merge
                } else if replaces {
                    Verb::Replace
                } else {
                    Verb::Insert
                },
                vec![table],
            )
        }
        _ => return Vec::new(),
    };
    let change = |table: TableName| {
        let own = assigned.iter().filter(|set| set.qualifier.as_ref().is_none_or(|name| table.is_called(name)));
        let columns =
            |to_itself| own.clone().filter(|set| set.is_to_itself == to_itself).map(|set| set.column.clone()).collect();
        let (matched, pairs) = (condition::matched_columns(arm, &table, engine), condition::pairs(arm, engine));
        Change {
            verb,
            assigns: columns(false),
            keeps: columns(true),
            inserts: inserts.clone(),
            is_outermost,
            is_held_directly: reach::holds_mark(arm),
            paired: matched.iter().filter(|name| pairs.iter().any(|pair| names::same(pair, name))).cloned().collect(),
            matched,
            replaces,
            table,
        }
    };
    let is_changed = |change: &Change| verb != Verb::Update || !change.assigns.is_empty() || !change.keeps.is_empty();
    tables.into_iter().map(change).filter(is_changed).collect()
}

/// Whether the group is an INSERT, an UPDATE or the like.
pub(crate) fn is_change(group: &Group) -> bool {
    let first = group.clauses.iter().find(|clause| !clause.is(&["", "WITH"]));
    first.is_some_and(|clause| clause.is(&["INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE"]))
}

impl Template {
    /// The WHERE condition of a plain UPDATE, DELETE or SELECT of one table, which counts what it counts.
    pub fn plain_condition(&self) -> Option<&str> {
        let clauses = &self.root.clauses;
        let is_plain = clauses
            .iter()
            .all(|clause| clause.is(&["", "UPDATE", "SET", "DELETE", "SELECT", "FROM", "WHERE", "ORDER"]));
        let nodes = &clauses.iter().find(|clause| clause.is(&["WHERE"]))?.nodes;
        let is_of_one_table = is_plain && names::tables_of(clauses, self.engine).len() == 1 && self.joins_nothing();
        Some(&self.text[nodes.first()?.place.start..nodes.last()?.place.end]).filter(|_| is_of_one_table)
    }

    fn joins_nothing(&self) -> bool {
        let lists = self.root.clauses.iter().filter(|clause| clause.is(&["UPDATE", "FROM"]));
        lists.flat_map(Clause::pieces).count() == 1
    }

    /// What it and its WITH queries change. A function, a procedure or a trigger may change more.
    pub fn changes(&self) -> Vec<Change> {
        let groups = self.root.descendants().into_iter().enumerate();
        groups.flat_map(|(number, group)| changes_of(group, number == 0, self.engine)).collect()
    }
}
