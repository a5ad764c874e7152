//! Refuses a DELETE on SQLite whose effect hangs on whether foreign keys count, if the URL does not say.

use super::Keyworded;
use stride_base::{Error, Result};
use stride_db::{Db, Session, args};
use stride_model::spec::{AtKey, Mistake};
use stride_template::Verb;

async fn check_table(db: &Db, table: &str) -> Result<()> {
    let sql = "SELECT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
        WHERE t.type = 'table' AND k.\"table\" = ? COLLATE NOCASE LIMIT 1";
    let mut tx = db.begin(Session::OWN_READ).await?;
    let Some(mut child) = tx.first(sql, args![table]).await? else { return tx.commit().await };
    Err(Error::usage(
        format!("{:?} refers to {table:?}, and SQLite heeds that only in sessions that ask it to", child.text()?),
        "end the source's URL with ?foreign_keys=on or ?foreign_keys=off, as the application has it",
    ))
}

pub(super) async fn check(db: &Db, sql: &[Keyworded]) -> Result<(), Mistake> {
    for (key, template) in sql.iter().filter(|_| db.address().leaves_foreign_keys_open()) {
        for change in template.changes().iter().filter(|change| change.verb == Verb::Delete) {
            check_table(db, change.table.parts.last().map_or("", String::as_str)).await.at(key)?;
        }
    }
    Ok(())
}
