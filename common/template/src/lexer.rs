//! Splits users' SQL into tokens, knowing each engine's quotes and comments.

use crate::marks::Mark;
use stride_base::{Engine, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// White space or a comment.
    Blank,
    /// A string or a quoted name.
    Quoted,
    Word,
    Symbol,
    Param(&'a str),
    Chunk,
    Bounds(&'a str),
    /// It stands for a name, and is filled in before the statement is read.
    Part(Mark),
}

pub(crate) struct Lexer<'a> {
    sql: &'a str,
    at: usize,
    engine: Engine,
}

fn in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn prefix_length(text: &str, accept: impl Fn(char) -> bool) -> usize {
    text.find(|character| !accept(character)).unwrap_or(text.len())
}

/// The length of what `text` opens with its first byte. A doubled `close` stands for itself.
fn quoted_length(text: &str, close: u8, backslash: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        match *bytes.get(at)? {
            b'\\' if backslash => at += 2,
            byte if byte == close && close != b']' && bytes.get(at + 1) == Some(&close) => at += 2,
            byte if byte == close => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn comment_length(text: &str, nests: bool) -> Option<usize> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 2, 1);
    while depth > 0 {
        match bytes.get(at..at + 2)? {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    Some(at)
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a str, engine: Engine) -> Self {
        Self { sql, at: 0, engine }
    }

    fn token(&self, first: char) -> Result<(Token<'a>, usize)> {
        let (before, rest) = self.sql.split_at(self.at);
        let after = &rest[first.len_utf8()..];
        let (postgres, mysql) = (self.engine == Engine::Postgres, self.engine == Engine::MySql);
        let closed = |token, length: Option<usize>| {
            let start: String = rest.chars().take(20).collect();
            let unclosed = || Error::usage(format!("the SQL never closes what starts at {start:?}"), "close it");
            length.map(|length| (token, length)).ok_or_else(unclosed)
        };
        let native =
            || Error::usage(format!("the SQL has the placeholder `{first}`"), "write :name, and add it to `params`");
        let line = || Ok((Token::Blank, prefix_length(rest, |c| c != '\n' && !(postgres && c == '\r'))));
        match first {
            _ if first.is_whitespace() => Ok((Token::Blank, prefix_length(rest, char::is_whitespace))),
            '-' if after.starts_with('-') && !(mysql && after[1..].starts_with(|c: char| c > ' ')) => line(),
            '#' if mysql => line(),
            // MySQL runs what such a comment holds.
            '/' if mysql && (after.starts_with("*!") || after.starts_with("*M!")) => {
                let opening = prefix_length(rest, |c| c != '!') + 1;
                Ok((Token::Blank, opening + prefix_length(&rest[opening..], |c| c.is_ascii_digit())))
            }
            '*' if mysql && after.starts_with('/') && !after.starts_with("/*") => Ok((Token::Blank, 2)),
            '/' if after.starts_with('*') => closed(Token::Blank, comment_length(rest, postgres)),
            '\'' | '"' => closed(Token::Quoted, quoted_length(rest, first as u8, mysql)),
            'e' | 'E' if postgres && after.starts_with('\'') => {
                closed(Token::Quoted, quoted_length(after, b'\'', true).map(|length| length + 1))
            }
            '`' if !postgres => closed(Token::Quoted, quoted_length(rest, b'`', false)),
            '[' if self.engine == Engine::Sqlite => closed(Token::Quoted, quoted_length(rest, b']', false)),
            '?' if !postgres => Err(native()),
            '$' | '@' if self.engine == Engine::Sqlite => Err(native()),
            '$' if postgres && after.starts_with(|c: char| c.is_ascii_digit()) => Err(native()),
            '$' if postgres && after[prefix_length(after, in_word)..].starts_with('$') => {
                let (tag, body) = rest.split_at(prefix_length(after, in_word) + 2);
                closed(Token::Quoted, body.find(tag).map(|end| end + 2 * tag.len()))
            }
            ':' if after.starts_with([':', '=']) => Ok((Token::Symbol, 2)),
            // After a value, a colon is an array slice or a label.
            ':' if after.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && !before.ends_with(|c| in_word(c) || c == ']' || c == ')') =>
            {
                let name = after[..prefix_length(after, |c| in_word(c) || c == '.')].trim_end_matches('.');
                Ok((Token::Param(name), name.len() + 1))
            }
            '{' => {
                let length = prefix_length(after, |c| c != '}' && c != '{');
                let (word, column) = after[..length].split_once(':').unwrap_or((&after[..length], ""));
                match (word.trim().to_lowercase().as_str(), column.trim(), after[length..].starts_with('}')) {
                    ("chunk", "", true) => Ok((Token::Chunk, length + 2)),
                    ("bounds", column, true) if !column.is_empty() => Ok((Token::Bounds(column), length + 2)),
                    (word, "", true) if let Some(mark) = Mark::named(word) => Ok((Token::Part(mark), length + 2)),
                    _ => {
                        let start: String = rest.chars().take((length + 2).min(40)).collect();
                        Err(Error::usage(
                            format!("the SQL has the unknown {start}"),
                            "write {chunk}, {bounds:column}, {table}, {schema} or {n}",
                        ))
                    }
                }
            }
            '|' if after.starts_with('|') => Ok((Token::Symbol, 2)),
            _ if in_word(first) => Ok((Token::Word, prefix_length(rest, |c| in_word(c) || c == '$'))),
            _ => Ok((Token::Symbol, first.len_utf8())),
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Result<(Token<'a>, &'a str)>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.at;
        let token = self.token(self.sql[start..].chars().next()?);
        self.at = token.as_ref().map_or(self.sql.len(), |(_, length)| start + length);
        Some(token.map(|(token, _)| (token, &self.sql[start..self.at])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn marks(sql: &str, engine: Engine) -> Vec<Token<'_>> {
        let tokens = Lexer::new(sql, engine).map(|token| token.unwrap().0);
        tokens.filter(|token| matches!(token, Token::Param(_) | Token::Chunk | Token::Bounds(_))).collect()
    }

    /// `text` in every wrapping of `engine` that hides it.
    fn hidden(text: &str, engine: Engine) -> Vec<String> {
        let doubled = |quote: &str| {
            let text = if engine == Engine::MySql && quote != "`" { text.replace('\\', "\\\\") } else { text.into() };
            format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
        };
        let escaped = text.replace('\\', "\\\\").replace('\'', "\\'");
        let (line, block) = (text.replace(['\n', '\r'], " "), text.replace(['*', '/', '!'], " "));
        let mut forms = vec![doubled("'"), doubled("\""), format!("-- {line}\n"), format!("/*{block}*/")];
        forms.extend(match engine {
            Engine::Postgres => {
                vec![format!("$zq${text}$zq$"), format!("E'{escaped}'"), format!("/*/*{block}*/{block}*/")]
            }
            Engine::MySql => vec![doubled("`"), format!("'{escaped}'"), format!("#{line}\n")],
            Engine::Sqlite => vec![doubled("`"), format!("[{}]", text.replace(']', ""))],
        });
        forms
    }

    fn engines() -> impl Strategy<Value = Engine> {
        prop::sample::select(vec![Engine::Postgres, Engine::MySql, Engine::Sqlite])
    }

    const NASTY: &str =
        r#"(:a|\{chunk\}|\{bounds:x\}|--|/\*|\*/|\$\$|\$a\$|E'| OR |CASE |END |['"`\\#\[\]():;=?{}\n é订a1])*"#;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: prop::test_runner::RngSeed::Fixed(2), ..Default::default() })]
        #[test]
        fn marks_mean_nothing_inside_quotes_and_comments(text in NASTY, engine in engines()) {
            for form in hidden(&text, engine) {
                let sql = format!("SELECT :one, {form} , x::int, y := 1 WHERE {{chunk}}");
                prop_assert_eq!(marks(&sql, engine), [Token::Param("one"), Token::Chunk], "{}", sql);
            }
        }

        #[test]
        fn any_text_is_lexed_whole_or_refused(sql in prop_oneof![NASTY, ".*"], engine in engines()) {
            if let Ok(tokens) = Lexer::new(&sql, engine).collect::<Result<Vec<_>>>() {
                prop_assert_eq!(tokens.iter().map(|(_, text)| *text).collect::<String>(), sql.clone());
            }
            crate::Template::parse(&sql, engine).ok();
        }
    }

    #[test]
    fn colons_that_are_no_parameters() {
        assert_eq!(
            marks("a[1:n], b[lo:hi], :p::int, :run.id.", Engine::Postgres),
            [Token::Param("p"), Token::Param("run.id")]
        );
        assert_eq!(marks("SELECT 1--:x", Engine::MySql), [Token::Param("x")]);
        assert_eq!(marks("SELECT '\\', :x", Engine::Postgres), [Token::Param("x")]);
    }
}
