//! Which table a statement changes, as far as its first words tell.

use super::Engine;
use super::lexer::{Lexer, Token};

/// Words that may stand between the verb and the table.
const MODIFIERS: [&str; 12] = [
    "INTO",
    "FROM",
    "ONLY",
    "IGNORE",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "QUICK",
    "OR",
    "REPLACE",
    "ABORT",
    "FAIL",
    "ROLLBACK",
];

pub struct Change {
    /// As the statement writes it. In a statement on several tables, it is the first, or an alias.
    pub table: String,
    /// The rights that such a statement needs on the table.
    pub rights: &'static [&'static str],
    /// Whether it is sure to change no other table, as those that insert are.
    pub is_alone: bool,
}

impl Change {
    pub fn of(sql: &str, engine: Engine) -> Option<Self> {
        let tokens = Lexer::new(sql, engine).map_while(Result::ok).filter(|(token, _)| *token != Token::Blank);
        let mut words = tokens.map(|(_, text)| text);
        let rights: &[&str] = match &*words.next()?.to_uppercase() {
            "INSERT" if sql.split_whitespace().any(|word| word.eq_ignore_ascii_case("UPDATE")) => {
                &["SELECT", "INSERT", "UPDATE"]
            }
            "INSERT" => &["SELECT", "INSERT"],
            "UPDATE" => &["SELECT", "UPDATE"],
            "DELETE" => &["SELECT", "DELETE"],
            "REPLACE" | "MERGE" => &["SELECT", "INSERT", "UPDATE", "DELETE"],
            _ => return None,
        };
        let mut table = words.find(|word| !MODIFIERS.contains(&&*word.to_uppercase()))?.to_owned();
        while words.next() == Some(".") {
            table = format!("{table}.{}", words.next()?);
        }
        Some(Self { table, rights, is_alone: rights.contains(&"INSERT") })
    }
}
