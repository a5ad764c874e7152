//! The names in a statement, and the tables that it reads or changes.

use crate::Template;
use crate::lexer::{Lexer, Token};
use crate::tree::{Arm, Group, Item, Node};
use stride_base::{Engine, Error, Result};

/// Words that may stand before a table's name.
const MODIFIERS: [&str; 12] = [
    "ONLY",
    "LATERAL",
    "IGNORE",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "QUICK",
    "OR",
    "REPLACE",
    "ABORT",
    "FAIL",
    "ROLLBACK",
];
/// Words that may follow it, and are no alias.
const NO_ALIAS: [&str; 13] = [
    "INNER",
    "CROSS",
    "NATURAL",
    "USE",
    "FORCE",
    "IGNORE",
    "PARTITION",
    "INDEXED",
    "NOT",
    "TABLESAMPLE",
    "DEFAULT",
    "OVERRIDING",
    "VALUE",
];

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    /// The schema, if one is given, and the name.
    pub parts: Vec<String>,
    pub alias: Option<String>,
}

/// Splits a dotted name. Any part may be quoted, in any engine's way.
pub fn parse_name(text: &str) -> Result<Vec<String>> {
    let wrong = || Error::usage(format!("cannot read the name {text:?}"), "write name, schema.name or \"a.b\".\"c\"");
    let mut parts = vec![String::new()];
    let mut characters = text.trim().chars().peekable();
    while let Some(character) = characters.next() {
        let Some(part) = parts.last_mut() else { break };
        match character {
            '.' => parts.push(String::new()),
            '"' | '`' | '[' if part.is_empty() => {
                let close = if character == '[' { ']' } else { character };
                loop {
                    match characters.next().ok_or_else(wrong)? {
                        next if next == close && characters.next_if_eq(&close).is_none() => break,
                        next => part.push(next),
                    }
                }
            }
            other => part.push(other),
        }
    }
    if parts.len() > 3 || parts.iter().any(|part| part.is_empty() || part.contains('\0')) {
        Err(wrong())
    } else {
        Ok(parts)
    }
}

/// Every word and quoted name of some SQL from the catalogue, such as a trigger's body, in lower case.
/// Symbols are among them, strings are not. Text that cannot be read to its end gives none.
pub fn words(sql: &str, engine: Engine) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for token in Lexer::new(sql, engine) {
        match token.ok()? {
            (Token::Blank, _) => {}
            (Token::Quoted, text) => words.extend(unquoted(text).map(|name| name.to_lowercase())),
            (_, text) => words.push(text.to_lowercase()),
        }
    }
    Some(words)
}

fn unquoted(text: &str) -> Option<String> {
    text.starts_with(['"', '`', '[']).then(|| parse_name(text).ok()?.pop())?
}

pub(crate) fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The name that a node spells, as its engine takes it.
pub(crate) fn name(node: &Node, engine: Engine) -> Option<String> {
    match &node.item {
        Item::Word(word) if word.bytes().all(|byte| byte.is_ascii_digit()) => None,
        Item::Word(word) if engine == Engine::Postgres => Some(word.to_ascii_lowercase()),
        Item::Word(word) => Some(word.clone()),
        Item::Quoted(text) => unquoted(text),
        _ => None,
    }
}

/// The dotted name with which `nodes` begin, and what follows it.
pub(crate) fn dotted(nodes: &[Node], engine: Engine) -> Option<(Vec<String>, &[Node])> {
    let (first, mut rest) = nodes.split_first()?;
    let mut parts = vec![name(first, engine)?];
    while let [dot, next, after @ ..] = rest
        && dot.is(".")
        && let Some(part) = name(next, engine)
    {
        parts.push(part);
        rest = after;
    }
    Some((parts, rest))
}

/// The names in a list in parentheses.
pub(crate) fn listed(group: &Group, engine: Engine) -> Vec<String> {
    let pieces = group.clauses.iter().flat_map(|clause| clause.pieces());
    pieces.filter_map(|piece| dotted(piece, engine)?.0.pop()).collect()
}

impl TableName {
    /// Reads a table's name and alias, and returns what follows them too.
    pub(crate) fn read(nodes: &[Node], engine: Engine) -> Option<(Self, &[Node])> {
        let modifiers = nodes.iter().take_while(|node| node.is_any(&MODIFIERS)).count();
        let (parts, mut rest) = dotted(&nodes[modifiers..], engine)?;
        if let [partition, _, after @ ..] = rest
            && partition.is("PARTITION")
        {
            rest = after;
        }
        let (alias, rest) = match rest {
            [word, alias, after @ ..] if word.is("AS") => (name(alias, engine), after),
            [alias, after @ ..] if !alias.is_any(&NO_ALIAS) && alias.group().is_none() => (name(alias, engine), after),
            _ => (None, rest),
        };
        Some((Self { parts, alias }, rest))
    }

    /// Whether the statement calls it so.
    pub fn is_called(&self, qualifier: &str) -> bool {
        self.alias.as_ref().or(self.parts.last()).is_some_and(|own| same(own, qualifier))
    }

    /// As a FROM clause has it.
    pub fn sql(&self, engine: Engine) -> String {
        let name = self.parts.iter().map(|part| engine.quote(part)).collect::<Vec<_>>().join(".");
        match &self.alias {
            Some(alias) => format!("{name} AS {}", engine.quote(alias)),
            None => name,
        }
    }
}

/// The tables that an arm reads or updates itself: neither those of its subqueries, nor the one that it inserts into.
pub(crate) fn tables_of(arm: &Arm, engine: Engine) -> Vec<TableName> {
    let (mut tables, mut after_join) = (Vec::new(), false);
    for clause in arm {
        let is_join = clause.keyword.ends_with("JOIN");
        // A join's condition may be followed by a comma, and another table.
        let is_condition = after_join && clause.is(&["ON", "USING"]);
        if is_join || is_condition || clause.is(&["FROM", "USING", "UPDATE", "TABLE"]) {
            for piece in clause.pieces().skip(is_condition.into()) {
                tables.extend(tables_in(piece, engine));
            }
        }
        after_join = is_join;
    }
    tables
}

/// The tables that a name in one of a group's arms may belong to, the nearest first.
pub(crate) fn tables_in_scope(group: &Group, arm: &Arm, outer: &[TableName], engine: Engine) -> Vec<TableName> {
    let mut tables = if group.is_statement() { tables_of(arm, engine) } else { Vec::new() };
    tables.extend_from_slice(outer);
    tables
}

fn tables_in(piece: &[Node], engine: Engine) -> Vec<TableName> {
    match piece.first().and_then(Node::group) {
        Some(joined) if !joined.is_statement() => {
            let first = joined.clauses[0].pieces().flat_map(|piece| tables_in(piece, engine));
            first.chain(tables_of(&joined.clauses, engine)).collect()
        }
        Some(_) => Vec::new(),
        None => {
            let is_function = |(table, rest): &(TableName, &[Node])| {
                table.alias.is_none() && rest.first().is_some_and(|next| next.group().is_some())
            };
            TableName::read(piece, engine)
                .filter(|read| !is_function(read))
                .map(|(table, _)| table)
                .into_iter()
                .collect()
        }
    }
}

/// The queries of a group's WITH clause, each with its name.
pub(crate) fn with_queries(group: &Group, engine: Engine) -> Vec<(String, &Group)> {
    let pieces = group.clauses.iter().filter(|clause| clause.is(&["WITH"])).flat_map(|clause| clause.pieces());
    let named = pieces.filter_map(|piece| {
        let named = piece.iter().find(|node| !node.is("RECURSIVE"))?;
        Some((name(named, engine)?, piece.iter().rev().find_map(Node::group)?))
    });
    named.collect()
}

impl Template {
    /// Every table or view that it names.
    pub fn tables(&self) -> Vec<TableName> {
        let groups = self.root.descendants();
        let queries: Vec<_> = groups.iter().flat_map(|group| with_queries(group, self.engine)).collect();
        let is_query =
            |table: &TableName| matches!(&*table.parts, [only] if queries.iter().any(|(name, _)| same(name, only)));
        let arms = groups.iter().filter(|group| group.is_statement()).flat_map(|group| group.arms());
        let read = arms.flat_map(|arm| tables_of(arm, self.engine)).filter(|table| !is_query(table));
        read.chain(self.changes().into_iter().map(|change| change.table)).collect()
    }

    /// The words that stand before a parenthesis, in lower case: the functions that it calls, among others.
    pub fn calls(&self) -> Vec<String> {
        let clauses = self.root.descendants().into_iter().flat_map(|group| &group.clauses);
        let pairs = clauses.filter(|clause| !clause.is(&["INTO", "WITH"])).flat_map(|clause| clause.nodes.windows(2));
        let is_call = |pair: &&[Node]| self.text[pair[1].place.clone()].starts_with('(');
        pairs.filter(is_call).filter_map(|pair| Some(name(&pair[0], self.engine)?.to_lowercase())).collect()
    }

    /// The name of the procedure, if the statement is a CALL.
    pub fn procedure(&self) -> Option<Vec<String>> {
        Some(dotted(&self.root.clauses.iter().find(|clause| clause.is(&["CALL"]))?.nodes, self.engine)?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::parse_name;

    #[test]
    fn names_are_read_in_every_engines_quotes() {
        for text in ["a.Order Items", "\"a\".\"Order Items\"", "`a`.`Order Items`", " a.[Order Items] "] {
            assert_eq!(parse_name(text).unwrap(), ["a", "Order Items"]);
        }
        assert_eq!(parse_name("\"a.\"\"b\"").unwrap(), ["a.\"b"]);
        assert!(["", "a..b", "\"a"].iter().all(|text| parse_name(text).is_err()));
    }
}
