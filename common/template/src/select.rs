//! What a query returns.

use crate::Template;
use crate::names::{self, TableName};
use crate::tree::{Arm, Group, Item, Node};
use stride_base::Engine;

/// One entry of a select list.
#[derive(Clone, Debug, PartialEq)]
pub enum Selected {
    /// A column as it is, perhaps under another name.
    Column {
        qualifier: Option<String>,
        name: String,
        alias: Option<String>,
    },
    /// `*` or `t.*`.
    All {
        qualifier: Option<String>,
    },
    Expression,
}

impl Selected {
    fn read(nodes: &[Node], engine: Engine) -> Self {
        let nodes = &nodes[nodes.iter().take_while(|node| node.is_any(&["DISTINCT", "ALL"])).count()..];
        if matches!(nodes, [star] if star.is("*")) {
            return Self::All { qualifier: None };
        }
        let Some((mut parts, rest)) = names::dotted(nodes, engine) else { return Self::Expression };
        let alias = match rest {
            [dot, star] if dot.is(".") && star.is("*") => return Self::All { qualifier: parts.pop() },
            [] => None,
            [word, alias] if word.is("AS") => names::name(alias, engine),
            _ => return Self::Expression,
        };
        let name = parts.pop().unwrap_or_default();
        Self::Column { qualifier: parts.pop(), name, alias }
    }

    /// Whether it is, or includes, the column `wanted` of the table that the query calls `table`.
    pub fn is_column_of(&self, table: &str, wanted: &str) -> bool {
        let is_of = |qualifier: &Option<String>| qualifier.as_ref().is_none_or(|own| names::same(own, table));
        match self {
            Self::Column { qualifier, name, .. } => is_of(qualifier) && names::same(name, wanted),
            Self::All { qualifier } => is_of(qualifier),
            Self::Expression => false,
        }
    }
}

/// An entry's expression, and its alias.
pub(crate) fn aliased(entry: &[Node]) -> (&[Node], Option<&Node>) {
    let is_name = |node: &Node| matches!(node.item, Item::Word(_) | Item::Quoted(_));
    match entry {
        [expression @ .., word, alias] if word.is("AS") => (expression, Some(alias)),
        [.., last, alias] if is_name(alias) && (is_name(last) || last.group().is_some()) => {
            (&entry[..entry.len() - 1], Some(alias))
        }
        _ => (entry, None),
    }
}

pub(crate) fn select_list(arm: &Arm, engine: Engine) -> Vec<Selected> {
    let lists = arm.iter().filter(|clause| clause.is(&["SELECT"]));
    lists.flat_map(|clause| clause.pieces()).map(|piece| Selected::read(piece, engine)).collect()
}

/// The arms of a query, with those of a query in parentheses in its place.
pub(crate) fn select_arms(group: &Group) -> Vec<&Arm> {
    let arms = group.arms().flat_map(|arm| {
        let own = arm.iter().filter(|clause| clause.is(&["", "INTO", "UNION", "EXCEPT", "INTERSECT"]));
        let inner = own.flat_map(|clause| &clause.nodes).filter_map(Node::group).find(|inner| inner.is_statement());
        inner.map_or_else(|| vec![arm], select_arms)
    });
    arms.collect()
}

impl Template {
    /// Whether the query returns `column` under its own name, straight from the rows that `{chunk}` picks in the
    /// table that it calls `table`.
    pub fn returns_chunks_own(&self, table: &str, column: &str) -> bool {
        select_arms(&self.root).into_iter().all(|arm| {
            let is_renamed = |entry: &Selected| matches!(entry, Selected::Column { alias: Some(_), .. });
            let is_called = |named: &TableName| named.is_called(table);
            crate::reach::holds_chunk(arm)
                && names::tables_of(arm, self.engine).iter().any(is_called)
                && select_list(arm, self.engine)
                    .iter()
                    .any(|entry| !is_renamed(entry) && entry.is_column_of(table, column))
        })
    }

    /// The names that it uses, in lower case, other than as a column that its outermost query returns as it is.
    pub fn names_in_use(&self) -> Vec<String> {
        let mut used = Vec::new();
        for (number, group) in self.root.descendants().into_iter().enumerate() {
            for clause in &group.clauses {
                let is_list = number == 0 && clause.is(&["SELECT"]) && self.verb() == "SELECT";
                let pieces = clause
                    .pieces()
                    .filter(|piece| !is_list || Selected::read(piece, self.engine) == Selected::Expression);
                used.extend(pieces.flatten().filter_map(|node| Some(names::name(node, self.engine)?.to_lowercase())));
            }
        }
        used
    }

    /// The query with `more` at the end of its select list, if that returns the same rows.
    pub fn also_selecting(&self, more: &str) -> Option<String> {
        let clauses = &self.root.clauses;
        let list = clauses.iter().find(|clause| clause.is(&["SELECT"]))?;
        let merges_rows = clauses.iter().any(|clause| clause.is(&["GROUP", "UNION", "EXCEPT", "INTERSECT"]))
            || list.nodes.iter().any(|node| node.is_any(&["DISTINCT", "DISTINCTROW", "OVER"]));
        let (before, after) = self.text.split_at(list.nodes.last()?.place.end);
        (!merges_rows).then(|| format!("{before}, {more}{after}"))
    }

    /// Whether it returns columns of one table's rows as they are, so that those can be locked through it.
    pub fn is_plain_query(&self) -> bool {
        let is_plain = self.root.clauses.iter().all(|clause| clause.is(&["", "SELECT", "FROM", "WHERE", "ORDER"]));
        let returns_columns =
            select_list(&self.root.clauses, self.engine).iter().all(|entry| *entry != Selected::Expression);
        let merges = self.root.nodes().any(|node| node.is("DISTINCT"));
        is_plain && returns_columns && !merges && self.tables().len() == 1
    }

    /// Whether its last clause is an ORDER BY.
    pub fn ends_ordered(&self) -> bool {
        self.root.clauses.last().is_some_and(|clause| clause.is(&["ORDER"]))
    }
}
