//! One statement of users' SQL, with its `:parameters`, `{chunk}` and `{bounds:…}` found and checked.

use super::Engine;
use super::lexer::{Lexer, Token};
use crate::{Error, Result};

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 200;

/// Words after which a new condition or list begins.
const CLAUSES: [&str; 16] = [
    "SELECT",
    "FROM",
    "WHERE",
    "SET",
    "ON",
    "JOIN",
    "HAVING",
    "GROUP",
    "ORDER",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "RETURNING",
    "WHEN",
    "THEN",
    "ELSE",
];

/// Words after which a keyword is a name, or part of an operator, as in `t.end` and `IS DISTINCT FROM`.
const BEFORE_OPERAND: [&str; 13] =
    [".", "=", "<", ">", "+", "-", "AND", "OR", "NOT", "BETWEEN", "DISTINCT", "WHERE", "WHEN"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Text(String),
    /// `cast` is the type that PostgreSQL gave this use of the parameter.
    Param {
        name: String,
        cast: Option<String>,
    },
    Chunk,
    Bounds(String),
}

#[derive(Clone, Debug)]
pub struct Template {
    pub(super) parts: Vec<Part>,
    verb: String,
    /// The names that a SET list assigns to, in lower case.
    assigned: Vec<String>,
    changes: bool,
}

/// The OR branches of the condition being read, at one depth of parentheses.
#[derive(Default)]
struct Branches {
    /// Whether the branch being read has bounds.
    bounded: bool,
    some_bounded: bool,
    some_unbounded: bool,
    /// Whether any condition at this depth had bounds.
    holds_bounds: bool,
    in_set_list: bool,
    in_case: bool,
}

impl Branches {
    fn end_branch(&mut self) {
        self.some_bounded |= self.bounded;
        self.some_unbounded |= !self.bounded;
        self.bounded = false;
    }

    fn end_condition(&mut self) -> Result<()> {
        self.end_branch();
        if self.some_bounded && self.some_unbounded {
            return Err(Error::usage(
                "a bare OR beside {chunk} would reach rows outside the chunk, once for every chunk",
                "put the alternatives in parentheses: WHERE {chunk} AND (a OR b)",
            ));
        }
        *self = Self {
            holds_bounds: self.holds_bounds || self.some_bounded,
            in_set_list: self.in_set_list,
            in_case: self.in_case,
            ..Self::default()
        };
        Ok(())
    }
}

/// Follows the statement's nesting, to find an OR that escapes the bounds and the columns that it sets.
#[derive(Default)]
struct Shape {
    outer: Vec<Branches>,
    inner: Branches,
    /// The last name read, while a `=` would assign to it.
    target: Option<String>,
    assigned: Vec<String>,
    previous: String,
    /// Whether a statement that changes rows stands in or after a WITH query.
    changes: bool,
}

impl Shape {
    fn read(&mut self, token: Token<'_>, text: &str, engine: Engine) -> Result<()> {
        let word = if token == Token::Quoted { String::new() } else { text.to_uppercase() };
        let previous = std::mem::replace(&mut self.previous, word.clone());
        let is_keyword = !BEFORE_OPERAND.contains(&&*previous);
        self.changes |= matches!((&*previous, &*word), ("(" | ")", "INSERT" | "UPDATE" | "DELETE" | "MERGE"));
        match word.as_str() {
            _ if matches!(token, Token::Chunk | Token::Bounds(_)) => self.inner.bounded = true,
            "(" | "[" | "CASE" if self.outer.len() == MAX_DEPTH => {
                return Err(Error::usage(format!("the SQL nests deeper than {MAX_DEPTH}"), "flatten it"));
            }
            "(" | "[" | "CASE" => {
                let inner = Branches { in_case: word == "CASE", ..Branches::default() };
                self.outer.push(std::mem::replace(&mut self.inner, inner));
            }
            ")" | "]" | "END" if word != "END" || (is_keyword && self.inner.in_case) => {
                self.inner.end_condition()?;
                if let Some(mut outer) = self.outer.pop() {
                    outer.bounded |= self.inner.holds_bounds;
                    self.inner = outer;
                } else if word == ")" {
                    return Err(Error::usage("the SQL has a `)` that closes nothing", "remove it"));
                }
            }
            "OR" | "XOR" => self.inner.end_branch(),
            "||" if engine == Engine::MySql => self.inner.end_branch(),
            "=" => self.assigned.extend(self.target.take()),
            word if word == "," || (is_keyword && CLAUSES.contains(&word)) => {
                self.inner.end_condition()?;
                self.inner.in_set_list = word == "SET" || (word == "," && self.inner.in_set_list);
                self.target = self.inner.in_set_list.then(String::new);
            }
            _ => {
                if let Some(target) = &mut self.target {
                    *target = text.trim_matches(['"', '`', '[', ']']).to_lowercase();
                }
            }
        }
        Ok(())
    }
}

impl Template {
    pub fn parse(sql: &str, engine: Engine) -> Result<Self> {
        if sql.len() > MAX_BYTES {
            return Err(Error::usage("the SQL is over the limit of 1 MiB", "put long lists in a table"));
        }
        let (mut parts, mut verb, mut ended, mut shape) = (Vec::new(), None, false, Shape::default());
        for token in Lexer::new(sql, engine) {
            let (token, text) = token?;
            if (token, text) == (Token::Symbol, ";") || (ended && token == Token::Blank) {
                ended = true;
                continue;
            }
            if ended {
                let message = format!("the SQL has a second statement, starting with {text}");
                return Err(Error::usage(message, "write a list, which runs as one transaction: sql = [\"…\", \"…\"]"));
            }
            if token != Token::Blank {
                shape.read(token, text, engine)?;
                verb = verb.or_else(|| (text != "(").then(|| text.to_uppercase()));
            }
            match (token, parts.last_mut()) {
                (Token::Param(name), _) => parts.push(Part::Param { name: name.into(), cast: None }),
                (Token::Chunk, _) => parts.push(Part::Chunk),
                (Token::Bounds(column), _) => parts.push(Part::Bounds(column.into())),
                (_, Some(Part::Text(last))) => last.push_str(text),
                _ => parts.push(Part::Text(text.into())),
            }
        }
        shape.inner.end_condition()?;
        // A comment at the end must not swallow what is written after the template.
        parts.push(Part::Text("\n".into()));
        let verb = verb.ok_or_else(|| Error::usage("the SQL is empty", "write a statement, or remove the key"))?;
        Ok(Self { parts, verb, assigned: shape.assigned, changes: shape.changes })
    }

    /// The first word, in capitals.
    pub fn verb(&self) -> &str {
        &self.verb
    }

    pub fn is_bounded(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Chunk | Part::Bounds(_)))
    }

    /// Whether it only reads, as far as its words tell.
    pub fn is_query(&self) -> bool {
        self.verb == "SELECT" || (self.verb == "WITH" && !self.changes)
    }

    pub fn params(&self) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Param { name, .. } = part { Some(name.as_str()) } else { None })
    }

    pub fn ends_transaction(&self) -> bool {
        ["BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "XA", "PREPARE", "SAVEPOINT", "RELEASE"]
            .contains(&self.verb())
    }

    pub fn is_ddl(&self) -> bool {
        ["CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE"]
            .contains(&self.verb())
    }

    pub fn assigns(&self, column: &str) -> bool {
        self.assigned.contains(&column.to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(sql: &str) -> Result<Template> {
        Template::parse(sql, Engine::MySql)
    }

    #[test]
    fn an_or_that_escapes_the_bounds_is_refused() {
        for condition in [
            "{chunk} OR a",
            "a OR b AND {chunk}",
            "({chunk} AND a) or b",
            "{bounds:x} || a",
            "id IN (SELECT id FROM u WHERE {chunk}) OR a",
            "a OR CASE WHEN b THEN 1 END = 1 AND {chunk}",
            "{chunk} AND a IS DISTINCT FROM b OR c",
            "{chunk} AND a && ARRAY['x', 'y'] OR c",
            "{chunk} AND end < a OR b",
            "{chunk} AND t.from = 1 OR b",
            "{chunk} AND a = returning OR b",
            "{chunk} AND CASE WHEN end > 1 THEN a ELSE t.end END = 1 OR b",
        ] {
            let error = parse(&format!("UPDATE t SET n = 1 WHERE {condition}")).unwrap_err();
            assert!(error.message.contains("bare OR"), "{condition}");
        }
    }

    #[test]
    fn an_or_inside_the_bounds_is_accepted() {
        for sql in [
            "UPDATE t SET n = a OR b WHERE {chunk} AND (a OR b)",
            "UPDATE t SET n = 1 WHERE {chunk} AND a OR {chunk} AND b",
            "UPDATE t SET n = 1 WHERE {chunk} AND CASE WHEN a OR b THEN 1 END = 1 AND c = 'OR'",
            "INSERT OR REPLACE INTO u SELECT * FROM t JOIN v ON a OR b WHERE {chunk}; -- done",
        ] {
            assert!(parse(sql).unwrap().is_bounded(), "{sql}");
        }
    }

    #[test]
    fn only_the_set_list_assigns() {
        let template = parse("UPDATE t SET a = id, t.`B` = IF(c = 1, d = 2, 3), e = f = 1 WHERE g = 1").unwrap();
        assert_eq!(template.assigned, ["a", "b", "e"]);
    }

    #[test]
    fn a_second_statement_is_refused() {
        assert!(parse("DELETE FROM t WHERE {chunk}; COMMIT").unwrap_err().message.contains("COMMIT"));
    }
}
