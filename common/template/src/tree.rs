//! A statement as clauses, and the groups that nest in them.

use crate::lexer::Token;
use std::ops::Range;
use stride_base::{Engine, Error, Result};

const MAX_DEPTH: usize = 200;

/// Words that begin a clause, unless they stand where only a name can.
const KEYWORDS: [&str; 21] = [
    "SELECT",
    "FROM",
    "USING",
    "JOIN",
    "ON",
    "WHERE",
    "SET",
    "INTO",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "FETCH",
    "FOR",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "RETURNING",
    "WHEN",
    "THEN",
    "ELSE",
];
/// Words that begin a clause only at the start of a statement.
const VERBS: [&str; 7] = ["INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE", "CALL", "TABLE"];
/// What comes before a name or a value, as in `t.end` and `IS DISTINCT FROM`.
const BEFORE_OPERAND: [&str; 13] =
    [".", "=", "<", ">", "+", "-", "AND", "OR", "NOT", "BETWEEN", "DISTINCT", "WHERE", "WHEN"];

#[derive(Clone, Debug)]
pub(crate) enum Item {
    Word(String),
    /// A string or a quoted name, with its quotes.
    Quoted(String),
    Symbol(String),
    Param(String),
    Chunk,
    Bounds(String),
    /// What stands in parentheses or brackets, or between CASE and END.
    Group(Group),
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub item: Item,
    /// Where it stands in the statement's text.
    pub place: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Clause {
    /// In capitals. It is empty for what comes before the first keyword.
    pub keyword: String,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub clauses: Vec<Clause>,
}

/// The clauses between two set operators, such as UNION. A statement with none is one arm.
pub(crate) type Arm = [Clause];

impl Node {
    /// Whether it is this word, in any letter case, or this symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(&self.item, Item::Word(own) | Item::Symbol(own) if own.eq_ignore_ascii_case(text))
    }

    pub(crate) fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn group(&self) -> Option<&Group> {
        if let Item::Group(group) = &self.item { Some(group) } else { None }
    }

    /// Whether it is `{chunk}` or `{bounds:…}`.
    pub(crate) fn is_mark(&self) -> bool {
        matches!(self.item, Item::Chunk | Item::Bounds(_))
    }

    /// Whether it, or anything inside it, passes the test.
    pub fn holds(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self) || self.group().is_some_and(|group| group.nodes().any(|node| node.holds(test)))
    }
}

impl Clause {
    pub fn is(&self, keywords: &[&str]) -> bool {
        keywords.contains(&self.keyword.as_str())
    }

    /// What stands between its commas.
    pub fn pieces(&self) -> impl Iterator<Item = &[Node]> {
        self.nodes.split(|node| node.is(",")).filter(|piece| !piece.is_empty())
    }
}

impl Group {
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.clauses.iter().flat_map(|clause| &clause.nodes)
    }

    /// Each arm but the first begins with its operator's clause.
    pub(crate) fn arms(&self) -> impl Iterator<Item = &Arm> {
        self.clauses.chunk_by(|_, next| !next.is(&["UNION", "EXCEPT", "INTERSECT"]))
    }

    /// Whether it is a query or a change, and not an expression or a list.
    pub(crate) fn is_statement(&self) -> bool {
        self.clauses.iter().any(|clause| clause.is(&["SELECT", "VALUES"]) || clause.is(&VERBS))
    }

    /// This group and all inside it, outermost first.
    pub(crate) fn descendants(&self) -> Vec<&Group> {
        let (mut all, mut next) = (vec![self], 0);
        while let Some(group) = all.get(next).copied() {
            all.extend(group.nodes().filter_map(Node::group));
            next += 1;
        }
        all
    }
}

/// A group that has not been closed yet.
struct Open {
    group: Group,
    closer: &'static str,
    start: usize,
}

/// Builds the tree from the tokens that are not blank.
pub(crate) struct Builder {
    engine: Engine,
    outer: Vec<Open>,
    inner: Open,
    /// The last token, in capitals.
    previous: String,
}

impl Open {
    fn new(closer: &'static str, start: usize) -> Self {
        Self { group: Group { clauses: vec![Clause::default()] }, closer, start }
    }

    fn clause(&mut self) -> &mut Clause {
        let last = self.group.clauses.len() - 1;
        &mut self.group.clauses[last]
    }
}

impl Builder {
    pub fn new(engine: Engine) -> Self {
        Self { engine, outer: Vec::new(), inner: Open::new("", 0), previous: String::new() }
    }

    /// The clause that `word` begins here, if it begins one.
    fn keyword(&mut self, word: &str, previous: &str, next: &str) -> Option<String> {
        let is_mysql = self.engine == Engine::MySql;
        let clause = self.inner.clause();
        let at_start = clause.keyword.is_empty() && clause.nodes.is_empty();
        if BEFORE_OPERAND.contains(&previous) && !(previous == "DISTINCT" && word == "SELECT")
            || [".", "="].contains(&next)
        {
            return None;
        }
        let begins = match word {
            // As in ON DUPLICATE KEY UPDATE, which takes no SET.
            "UPDATE" if previous == "KEY" && clause.is(&["ON"]) => return Some("SET".into()),
            "STRAIGHT_JOIN" if is_mysql && !clause.is(&["SELECT"]) => return Some("JOIN".into()),
            "JOIN" => {
                clause.nodes.pop_if(|node| node.is("OUTER"));
                let side = clause.nodes.pop_if(|node| node.is_any(&["LEFT", "RIGHT", "FULL"]));
                return Some(
                    side.map_or("JOIN", |side| if side.is("RIGHT") { "RIGHT JOIN" } else { "LEFT JOIN" }).into(),
                );
            }
            "WITH" => at_start || clause.is(&["INTO", "INSERT", "REPLACE"]),
            "VALUES" => !clause.is(&["SET"]),
            "OFFSET" => !clause.is(&["SELECT", "SET", ""]) && ![",", "BY", "AS"].contains(&previous),
            "INSERT" | "REPLACE" if next == "(" && !clause.is(&["THEN"]) => false,
            _ if VERBS.contains(&word) => at_start || (clause.is(&["WITH"]) && previous == ")") || previous == "THEN",
            _ => KEYWORDS.contains(&word),
        };
        begins.then(|| word.into())
    }

    fn open(&mut self, closer: &'static str, start: usize) -> Result<()> {
        if self.outer.len() == MAX_DEPTH {
            return Err(Error::usage(format!("the SQL nests deeper than {MAX_DEPTH}"), "flatten it"));
        }
        self.outer.push(std::mem::replace(&mut self.inner, Open::new(closer, start)));
        Ok(())
    }

    fn close(&mut self, end: usize) {
        let Some(outer) = self.outer.pop() else { return };
        let Open { group, start, .. } = std::mem::replace(&mut self.inner, outer);
        self.inner.clause().nodes.push(Node { item: Item::Group(group), place: start..end });
    }

    /// `next` is the text of the token that follows.
    pub fn push(&mut self, token: Token<'_>, text: &str, place: Range<usize>, next: &str) -> Result<()> {
        let word = if token == Token::Quoted { String::new() } else { text.to_uppercase() };
        let previous = std::mem::replace(&mut self.previous, word.clone());
        let item = match (token, word.as_str()) {
            (Token::Symbol, "(") => return self.open(")", place.start),
            (Token::Symbol, "[") => return self.open("]", place.start),
            (Token::Word, "CASE") if previous != "." => return self.open("END", place.start),
            (Token::Symbol, ")") if self.outer.is_empty() => {
                return Err(Error::usage("the SQL has a `)` that closes nothing", "remove it"));
            }
            (Token::Symbol, ")" | "]") => {
                self.close(place.end);
                return Ok(());
            }
            (Token::Word, "END") if self.inner.closer == "END" && !BEFORE_OPERAND.contains(&&*previous) => {
                self.close(place.end);
                return Ok(());
            }
            (Token::Word, _) => match self.keyword(&word, &previous, next) {
                Some(keyword) => {
                    self.inner.group.clauses.push(Clause { keyword, nodes: Vec::new() });
                    return Ok(());
                }
                None => Item::Word(text.into()),
            },
            (Token::Quoted, _) => Item::Quoted(text.into()),
            (Token::Param(name), _) => Item::Param(name.into()),
            (Token::Chunk, _) => Item::Chunk,
            (Token::Bounds(columns), _) => Item::Bounds(columns.into()),
            (Token::Symbol | Token::Blank | Token::Part(_), _) => Item::Symbol(text.into()),
        };
        self.inner.clause().nodes.push(Node { item, place });
        Ok(())
    }

    /// A group that is still open is left for the database to refuse.
    pub fn finish(mut self, end: usize) -> Group {
        while !self.outer.is_empty() {
            self.close(end);
        }
        self.inner.group
    }
}
