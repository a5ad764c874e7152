//! `{table}`, `{schema}` and `{n}`: the names that differ from one part of a run to the next.

use crate::lexer::{Lexer, Token};
use stride_base::{Engine, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Table,
    Schema,
    Digits,
}

/// What the marks stand for in one part.
#[derive(Clone, Copy)]
pub struct PartNames<'a> {
    pub schema: &'a str,
    pub table: &'a str,
    pub digits: &'a str,
}

impl Mark {
    const ALL: [(Self, &'static str); 3] =
        [(Self::Table, "{table}"), (Self::Schema, "{schema}"), (Self::Digits, "{n}")];

    pub(crate) fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, text)| text[1..text.len() - 1] == *word).map(|(mark, _)| mark)
    }

    /// Those that some SQL has, as any engine would read it.
    pub fn all_in(sql: &str) -> Vec<Self> {
        let tokens = Engine::ALL.into_iter().flat_map(|engine| Lexer::new(sql, engine).flatten());
        let mark = |(token, text): (Token<'_>, &str)| match token {
            Token::Part(mark) => Some(mark),
            Token::Quoted if !text.ends_with('\'') && text.contains("{n}") => Some(Self::Digits),
            _ => None,
        };
        tokens.filter_map(mark).collect()
    }
}

fn is_quoted_name(text: &str, engine: Engine) -> bool {
    if engine == Engine::MySql { text.starts_with('`') } else { text.starts_with(['"', '`', '[']) }
}

impl PartNames<'_> {
    /// Two parts that no database has, for checks that need only the text.
    pub const SAMPLES: [Self; 2] = [
        Self { schema: "one schema", table: "one table", digits: "1" },
        Self { schema: "other schema", table: "other table", digits: "2" },
    ];

    fn value(&self, mark: Mark, engine: Engine) -> String {
        match mark {
            Mark::Table => format!("{}.{}", engine.quote(self.schema), engine.quote(self.table)),
            Mark::Schema => engine.quote(self.schema),
            Mark::Digits => self.digits.into(),
        }
    }

    /// The SQL with its marks filled in. One inside a string would be stored as it is written, and is refused.
    pub fn fill(&self, sql: &str, engine: Engine) -> Result<String> {
        let mut filled = String::new();
        for token in Lexer::new(sql, engine) {
            let (token, text) = token?;
            let text = match token {
                Token::Quoted if is_quoted_name(text, engine) => text.replace("{n}", self.digits),
                _ => text.into(),
            };
            match (token, Mark::ALL.iter().find(|(_, mark)| text.contains(mark))) {
                (Token::Part(mark), _) => filled += &self.value(mark, engine),
                (Token::Quoted, Some((_, mark))) => {
                    let help = "write it bare; for the name as a value, write :part.table";
                    return Err(Error::usage(format!("{mark} is not filled in between quotes"), help));
                }
                _ => filled += &text,
            }
        }
        Ok(filled)
    }

    /// The same for a dotted name, such as `{schema}.items_{n}`.
    pub fn fill_name(&self, name: &str) -> String {
        // From the last mark to the first, so that nothing that was filled in is looked at again.
        let found = Mark::ALL.into_iter().filter_map(|(mark, text)| Some((name.rfind(text)?, mark, text)));
        match found.max_by_key(|(at, ..)| *at) {
            Some((at, mark, text)) => {
                self.fill_name(&name[..at]) + &self.value(mark, Engine::Postgres) + &name[at + text.len()..]
            }
            None => name.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ODD: PartNames<'_> = PartNames { schema: "{n}", table: "x\"; `{table}", digits: "07" };

    #[test]
    fn names_are_quoted_and_never_filled_in_twice() {
        let filled = |engine| ODD.fill("UPDATE {Table}, {schema}.i_{n} -- {table}", engine).unwrap();
        assert_eq!(filled(Engine::Postgres), r#"UPDATE "{n}"."x""; `{table}", "{n}".i_07 -- {table}"#);
        assert_eq!(filled(Engine::MySql), r#"UPDATE `{n}`.`x"; ``{table}`, `{n}`.i_07 -- {table}"#);
        assert_eq!(ODD.fill_name("{schema}.i_{n}"), r#""{n}".i_07"#);
    }

    #[test]
    fn only_digits_are_filled_in_between_quotes_and_only_in_a_name() {
        assert_eq!(ODD.fill("SELECT 1 FROM `i_{n}`", Engine::MySql).unwrap(), "SELECT 1 FROM `i_07`");
        for sql in ["SELECT '{table}'", "SELECT \"{n}\"", "SELECT 1 FROM `{table}`"] {
            assert!(ODD.fill(sql, Engine::MySql).unwrap_err().message.contains("between quotes"));
        }
    }
}
