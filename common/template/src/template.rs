//! One statement of users' SQL, with its `:parameters`, `{chunk}` and `{bounds:…}` found and checked.

use crate::lexer::{Lexer, Token};
use crate::tree::{Builder, Group};
use crate::{change, reach};
use stride_base::{Engine, Error, Result};

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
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
    pub segments: Vec<Segment>,
    pub(crate) engine: Engine,
    pub(crate) text: std::sync::Arc<str>,
    pub(crate) root: std::sync::Arc<Group>,
    verb: String,
}

/// The tokens of the one statement, without the semicolon that may end it.
fn statement_tokens(sql: &str, engine: Engine) -> Result<Vec<(Token<'_>, &str)>> {
    let mut tokens = Lexer::new(sql, engine).collect::<Result<Vec<_>>>()?;
    let is_end = |token: &(Token<'_>, &str)| *token == (Token::Symbol, ";");
    let after = tokens.split_off(tokens.iter().position(is_end).unwrap_or(tokens.len()));
    match after.iter().find(|token| token.0 != Token::Blank && !is_end(token)) {
        None => Ok(tokens),
        Some((_, text)) => Err(Error::usage(
            format!("the SQL has a second statement, starting with {text}"),
            "write a list, which runs as one transaction: sql = [\"…\", \"…\"]",
        )),
    }
}

fn segments(tokens: &[(Token<'_>, &str)]) -> Vec<Segment> {
    let mut segments = Vec::new();
    for (token, text) in tokens {
        match (token, segments.last_mut()) {
            (Token::Param(name), _) => segments.push(Segment::Param { name: (*name).into(), cast: None }),
            (Token::Chunk, _) => segments.push(Segment::Chunk),
            (Token::Bounds(columns), _) => segments.push(Segment::Bounds((*columns).into())),
            (_, Some(Segment::Text(last))) => last.push_str(text),
            _ => segments.push(Segment::Text((*text).into())),
        }
    }
    // A comment at the end must not swallow what is written after the template.
    segments.push(Segment::Text("\n".into()));
    segments
}

fn tree(tokens: &[(Token<'_>, &str)], engine: Engine) -> Result<Group> {
    let (mut builder, mut at) = (Builder::new(engine), 0);
    for (number, (token, text)) in tokens.iter().enumerate() {
        let place = at..at + text.len();
        at = place.end;
        if *token != Token::Blank {
            let next = tokens[number + 1..].iter().find(|(token, _)| *token != Token::Blank);
            builder.push(*token, text, place, next.map_or("", |(_, text)| text))?;
        }
    }
    Ok(builder.finish(at))
}

impl Template {
    pub fn parse(sql: &str, engine: Engine) -> Result<Self> {
        if sql.len() > MAX_BYTES {
            return Err(Error::usage("the SQL is over the limit of 1 MiB", "put long lists in a table"));
        }
        let tokens = statement_tokens(sql, engine)?;
        if let Some((_, mark)) = tokens.iter().find(|(token, _)| matches!(token, Token::Part(_))) {
            let help = "it belongs in the `sql`, `read` or `where` of a job that has `table` or `tables`";
            return Err(Error::usage(format!("{mark} means nothing here"), help));
        }
        let root = tree(&tokens, engine)?;
        reach::check_alternatives(&root, engine)?;
        let Some((_, verb)) = tokens.iter().find(|(token, text)| *token != Token::Blank && *text != "(") else {
            return Err(Error::usage("the SQL is empty", "write a statement, or remove the key"));
        };
        Ok(Self { segments: segments(&tokens), engine, text: sql.into(), root: root.into(), verb: verb.to_uppercase() })
    }

    /// The statement as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The first word, in capitals.
    pub fn verb(&self) -> &str {
        &self.verb
    }

    /// Whether it has `{chunk}` or `{bounds:…}` anywhere.
    pub fn is_bounded(&self) -> bool {
        self.segments.iter().any(|part| matches!(part, Segment::Chunk | Segment::Bounds(_)))
    }

    pub fn has_chunk(&self) -> bool {
        self.segments.contains(&Segment::Chunk)
    }

    pub fn has_bounds(&self) -> bool {
        self.segments.iter().any(|part| matches!(part, Segment::Bounds(_)))
    }

    /// Whether it only reads, as far as its words tell.
    pub fn is_query(&self) -> bool {
        ["SELECT", "WITH"].contains(&self.verb()) && !self.root.descendants().into_iter().any(change::is_change)
    }

    /// Whether it only reads or changes rows. Such a statement can be explained, cannot commit, and sets nothing.
    pub fn is_about_rows(&self) -> bool {
        ["SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE"].contains(&self.verb())
    }

    pub fn params(&self) -> impl Iterator<Item = &str> {
        self.segments
            .iter()
            .filter_map(|part| if let Segment::Param { name, .. } = part { Some(name.as_str()) } else { None })
    }

    pub fn ends_transaction(&self) -> bool {
        ["BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "XA", "PREPARE", "SAVEPOINT", "RELEASE"]
            .contains(&self.verb())
    }

    pub fn is_ddl(&self) -> bool {
        ["CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE"]
            .contains(&self.verb())
    }
}
