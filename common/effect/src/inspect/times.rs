//! Refuses a time that is compared with values of another form. SQLite and MySQL compare them all the same.

use super::Keyworded;
use std::time::Duration;
use stride_base::{Engine, Error, Result, time};
use stride_db::{Db, Session, Value};
use stride_model::param::Param;
use stride_model::part::Part;
use stride_model::spec::{AtKey, Mistake};
use stride_template::{Comparison, TableName, parse_name};

const PATIENCE: Duration = Duration::from_secs(2);
const SAMPLE: u32 = 100;

/// Some values of the operand, from the first table in which it means something.
async fn sample(db: &Db, part: &Part, operand: &str, tables: &[TableName]) -> Result<Vec<Value>> {
    for table in tables {
        let mut tx = db.begin(Session { timeout: PATIENCE, ..part.reading() }).await?;
        let from = table.sql(db.engine());
        let sql = format!("SELECT ({operand}\n) FROM {from} WHERE ({operand}\n) IS NOT NULL LIMIT {SAMPLE}");
        let rows = tx.fetch(tx.statement(sql)).await;
        tx.rollback().await;
        match rows {
            Ok(rows) => return Ok(rows.flat()),
            Err(error) if error.is_transient() => return Err(error),
            // It is another table's, or has no meaning outside its statement.
            Err(_) => {}
        }
    }
    Ok(Vec::new())
}

/// What the value is and how to convert the parameter, if the two cannot be compared as they are.
fn mismatch(value: &Value, param: &Param, name: &str, engine: Engine) -> Option<(&'static str, String)> {
    let has_clock =
        matches!(param, Param::Moment(_) | Param::Edge(_)) || matches!(param, Param::Text(text) if text.contains(' '));
    match (value, engine) {
        // MySQL reads 20270131 as a date, and makes such a number of one.
        (Value::Int(19_000_101..=29_991_231), Engine::MySql) if !has_clock => None,
        (Value::Int(19_000_101_000_000..=29_991_231_235_959), Engine::MySql) if has_clock => None,
        // 0 often stands for "never", and shows nothing of the other values.
        (Value::Int(0), Engine::MySql) => None,
        (Value::Int(_) | Value::Number(_), Engine::MySql) => {
            Some(("numbers", format!("UNIX_TIMESTAMP(:{name}) for seconds since 1970")))
        }
        (Value::Int(_) | Value::Number(_), _) => {
            Some(("numbers", format!("unixepoch(:{name}) for seconds since 1970, or julianday(:{name})")))
        }
        (Value::Text(text), Engine::Sqlite) if has_clock && text.get(10..11) == Some("T") => {
            Some(("times with a T in them", format!("strftime('%Y-%m-%dT%H:%M:%S', :{name})")))
        }
        _ => None,
    }
}

async fn check_one(
    db: &Db,
    part: &Part,
    Comparison { param: name, operand, mut tables, .. }: Comparison,
) -> Result<()> {
    let params = part.params(None);
    let is_time = |param: &&Param| match param {
        Param::Text(text) => text.get(..10).is_some_and(|date| date.contains('-') && time::parse_date(date).is_some()),
        other => matches!(other, Param::Moment(_) | Param::Edge(_) | Param::Date(_)),
    };
    let Some(param) = params.get(&name).filter(is_time) else { return Ok(()) };
    if let Some(own) = &part.spec.rows {
        tables.push(TableName { parts: parse_name(&own.table)?, alias: own.alias.clone() });
    }
    let values = sample(db, part, &operand, &tables).await?;
    values.iter().find_map(|value| mismatch(value, param, &name, db.engine())).map_or(Ok(()), |(what, conversion)| {
        let message = format!("{operand} holds {what}, which do not compare with the time :{name} as they should");
        Err(Error::usage(message, format!("write {conversion}")))
    })
}

/// PostgreSQL refuses such a comparison itself.
pub(super) async fn check(db: &Db, part: &Part, sql: &[Keyworded]) -> Result<(), Mistake> {
    for (key, template) in sql.iter().filter(|_| db.engine() != Engine::Postgres) {
        for comparison in template.comparisons() {
            check_one(db, part, comparison).await.at(key)?;
        }
    }
    Ok(())
}
