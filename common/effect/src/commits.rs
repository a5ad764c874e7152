//! Whether a statement could end its transaction on MySQL, which allows a procedure to.
//!
//! An XA transaction refuses that. But it also rules out Galera, temporary tables and replication filters, so it is
//! kept for the statements that need it.

use stride_base::{Engine, Result};
use stride_db::{Tx, args};
use stride_template::{Template, words};

const MOST_PROCEDURES: usize = 50;
const COMMITTING: [&str; 15] = [
    "commit",
    "alter",
    "rename",
    "grant",
    "revoke",
    "unlock",
    "prepare",
    "execute",
    "autocommit",
    "flush",
    "analyze",
    "optimize",
    "repair",
    "xa",
    "install",
];

/// Whether the words from here on begin something that commits or rolls back.
fn commits(words: &[String]) -> bool {
    let word = |at: usize| words.get(at).map_or("", String::as_str);
    match word(0) {
        "create" | "drop" => word(1) != "temporary" && word(3) != "temporary",
        "rollback" => word(1) != "to",
        "start" => word(1) == "transaction",
        "lock" => word(1).starts_with("table"),
        "truncate" => word(1) != "(",
        other => COMMITTING.contains(&other),
    }
}

/// The procedures that some words call, each with its schema if it has one.
fn called(words: &[String]) -> Vec<(Option<String>, String)> {
    let calls = (0..words.len()).filter(|at| words[*at] == "call").map(|at| &words[at + 1..]);
    let named = calls.filter_map(|rest| match rest {
        [schema, dot, name, ..] if dot == "." => Some((Some(schema.clone()), name.clone())),
        [name, ..] => Some((None, name.clone())),
        [] => None,
    });
    named.collect()
}

/// A procedure whose body the account may not see counts as one that commits.
pub(crate) async fn may_commit(tx: &mut Tx, template: &Template) -> Result<bool> {
    if tx.engine() != Engine::MySql || template.is_about_rows() {
        return Ok(false);
    }
    let Some(mut parts) = template.procedure() else {
        let is_plain =
            ["SET", "DO"].contains(&template.verb()) && !template.text().to_lowercase().contains("autocommit");
        return Ok(!is_plain);
    };
    let name = parts.pop().unwrap_or_default();
    let (mut procedures, mut next) = (vec![(parts.pop(), name)], 0);
    while let Some((schema, name)) = procedures.get(next).cloned() {
        let sql = "SELECT routine_schema, routine_definition FROM information_schema.routines
            WHERE routine_type = 'PROCEDURE' AND LOWER(routine_schema) = LOWER(COALESCE(?, DATABASE())) AND routine_name = ?";
        let Some(mut row) = tx.first(sql, args![schema, name]).await? else { return Ok(true) };
        let (schema, body) = (row.text()?, row.maybe_text()?);
        let Some(body) = body.and_then(|body| words(&body, Engine::MySql)) else { return Ok(true) };
        if next == MOST_PROCEDURES || (0..body.len()).any(|at| commits(&body[at..])) {
            return Ok(true);
        }
        for (own_schema, name) in called(&body) {
            let procedure = (own_schema.or_else(|| Some(schema.clone())), name);
            if !procedures.contains(&procedure) {
                procedures.push(procedure);
            }
        }
        next += 1;
    }
    Ok(false)
}
