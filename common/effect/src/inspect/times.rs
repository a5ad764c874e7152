//! Refuses a time that is compared with values of another form, where the database compares them all the same.

use super::Keyworded;
use std::time::Duration;
use stride_base::{Engine, Error, Result, time};
use stride_db::{Db, Session, Value};
use stride_model::layout::Column;
use stride_model::param::Param;
use stride_model::part::Part;
use stride_model::spec::{AtKey, Mistake};
use stride_table::Table;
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

async fn check_form(db: &Db, part: &Part, Comparison { param: name, operand, tables, .. }: Comparison) -> Result<()> {
    let params = part.params(None);
    let is_time = |param: &&Param| match param {
        Param::Text(text) => text.get(..10).is_some_and(|date| date.contains('-') && time::parse_date(date).is_some()),
        other => matches!(other, Param::Moment(_) | Param::Edge(_) | Param::Date(_)),
    };
    let Some(param) = params.get(&name).filter(is_time) else { return Ok(()) };
    let values = sample(db, part, &operand, &tables).await?;
    values.iter().find_map(|value| mismatch(value, param, &name, db.engine())).map_or(Ok(()), |(what, conversion)| {
        let message = format!("{operand} holds {what}, which do not compare with the time :{name} as they should");
        Err(Error::usage(message, format!("write {conversion}")))
    })
}

async fn holds_days(db: &Db, part: &Part, Comparison { operand, tables, .. }: &Comparison) -> Result<bool> {
    let name = parse_name(operand).ok().and_then(|mut parts| parts.pop()).unwrap_or_default();
    for table in tables {
        let table = Table::find(&mut db.begin(Session::OWN_READ).await?, &table.parts).await?;
        // Any other SQLite column is known by its values.
        let tells = |column: &&Column| db.engine() != Engine::Sqlite || column.type_name.contains("time");
        if let Some(column) = table.as_ref().and_then(|table| table.find_column(&name)).filter(tells) {
            return Ok(column.type_name == "date");
        }
    }
    let spelt = format!("CAST({operand}\n AS {})", if db.engine() == Engine::MySql { "CHAR" } else { "TEXT" });
    let is_day = |value: &Value| {
        value.text().is_some_and(|text| text.len() == 10 && text.contains('-') && time::parse_date(&text).is_some())
    };
    let values = sample(db, part, &spelt, tables).await?;
    Ok(!values.is_empty() && values.iter().all(is_day))
}

/// A date counts as its day's first moment, so a window would take the day while its rows are still coming.
async fn check_days(db: &Db, part: &Part, comparison: &Comparison) -> Result<()> {
    let Comparison { param, operand, operator, text, .. } = comparison;
    let is_end = part.spec.timing.has_windows && param == "run.scheduled_at" && operator.starts_with('<');
    let takes_past_days = operator == "<" && text.to_lowercase().replace(' ', "").contains("date(:run.scheduled_at");
    if !is_end || takes_past_days || !holds_days(db, part, comparison).await? {
        return Ok(());
    }
    Err(Error::usage(
        format!(
            "{operand} holds dates, so a window would take a day that is not over, and no run would do the rest of it"
        ),
        format!("write {operand} >= date(:run.since) AND {operand} < date(:run.scheduled_at)"),
    ))
}

pub(super) async fn check(db: &Db, part: &Part, sql: &[Keyworded]) -> Result<(), Mistake> {
    for (key, template) in sql {
        let comparisons = template.comparisons();
        let is_of_window = |end: &Comparison| {
            comparisons.iter().any(|start| start.param == "run.since" && start.operand == end.operand)
        };
        for mut comparison in comparisons.clone() {
            if let Some(own) = &part.spec.rows {
                comparison
                    .tables
                    .push(TableName { parts: parse_name(&own.table).at("table")?, alias: own.alias.clone() });
            }
            if is_of_window(&comparison) {
                check_days(db, part, &comparison).await.at(key)?;
            }
            // PostgreSQL refuses such a comparison itself.
            if db.engine() != Engine::Postgres {
                check_form(db, part, comparison).await.at(key)?;
            }
        }
    }
    Ok(())
}
