//! SQLite.

use super::{Catalogue, Dialect, Named};
use crate::writer::Bulk;
use stride_base::{Result, time};
use stride_db::{Rows, Statement, Value, ValueRef};
use stride_model::layout::{Capacity, Class, Column};
use stride_model::param::Param;

pub(super) struct Sqlite;

static CATALOGUE: Catalogue = Catalogue {
    relations: "SELECT l.schema, l.name, 1, l.type = 'view', (SELECT sql FROM sqlite_schema WHERE name = l.name AND type = l.type), 0, NULL, 0
        FROM pragma_table_list l WHERE l.schema = lower(COALESCE(?, 'main')) AND ",
    named: &["l.arg = ?"],
    columns: "SELECT c.name, lower(c.type), c.type, NOT c.\"notnull\", NULL, NULL, CASE WHEN c.hidden > 1 THEN 'generated' END, NULL
        FROM (SELECT ? AS space, ? AS name) t, pragma_table_xinfo(t.name, t.space) c ORDER BY c.cid",
    // An INTEGER PRIMARY KEY is in no list of indexes.
    indexes: "WITH t AS (SELECT ? AS space, ? AS name)
        SELECT '', c.name, 1, 1, c.pk FROM t, pragma_table_xinfo(t.name, t.space) c WHERE c.pk > 0
        UNION ALL SELECT i.name, c.name, i.\"unique\", 0, c.seqno
        FROM t, pragma_index_list(t.name, t.space) i, pragma_index_info(i.name, t.space) c WHERE NOT i.partial
        ORDER BY 1, 5",
    triggers: "SELECT name, substr(sql, 1, instr(upper(sql), 'BEGIN')) GLOB '*[^_a-zA-Z][uU][pP][dD][aA][tT][eE][^_a-zA-Z]*',
            upper(substr(sql, 1, instr(upper(sql), 'BEGIN'))) GLOB '*[^_A-Z]DELETE[^_A-Z]*', sql
        FROM sqlite_schema WHERE type = 'trigger' AND ? = 'main' AND tbl_name = ? COLLATE NOCASE",
    glance: "SELECT rowid, sql FROM sqlite_schema WHERE ? = 'main' AND name = ? AND type <> 'trigger'",
};

fn convert(column: &Column, value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Text(text @ ("Infinity" | "-Infinity")) if column.class == Class::Decimal => {
            Value::Number(text.into())
        }
        // As text, a column that keeps text keeps every digit, and a numeric one still makes a number of it.
        ValueRef::Number(digits)
            if !matches!(column.class, Class::Decimal | Class::Bytes) && !column.type_name.is_empty() =>
        {
            Value::Text(digits.into())
        }
        _ => value.into(),
    }
}

/// `VALUES (?, ?), (?, ?)`.
fn values(to: &mut Statement, bulk: &Bulk<'_>, is_numbered: bool) {
    to.recurs = bulk.rows.len().is_multiple_of(1_000);
    to.push("VALUES ").each(bulk.rows.iter().enumerate(), ", ", |to, (number, row)| {
        to.push("(").each(bulk.fields, ", ", |to, field| _ = to.bind(convert(field.column, row.at(field.at))));
        to.push(if is_numbered { format!(", {number})") } else { ")".into() });
    });
}

/// A table's own ON CONFLICT would drop a row, or the one in its way. Overruling it overrules triggers too, so that
/// is done only where there is one.
pub(crate) fn or_abort(table: &crate::Table) -> &'static str {
    if table.relation.is_defined_with(&["on", "conflict"]) { " OR ABORT" } else { "" }
}

fn mentions(type_name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| type_name.contains(word))
}

impl Dialect for Sqlite {
    fn catalogue(&self) -> &'static Catalogue {
        &CATALOGUE
    }

    fn class(&self, type_name: &str) -> Class {
        match () {
            () if mentions(type_name, &["int"]) => Class::Integer,
            () if mentions(type_name, &["blob", "binary", "bytea"]) => Class::Bytes,
            () if mentions(type_name, &["real", "floa", "doub", "num", "dec"]) => Class::Decimal,
            () => Class::Other,
        }
    }

    fn capacity(&self, type_name: &str, _: &[i32]) -> Option<Capacity> {
        let is_exact =
            mentions(type_name, &["int", "num", "dec", "money"]) && !mentions(type_name, &["char", "clob", "text"]);
        is_exact.then_some(Capacity::FloatDigits)
    }

    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str) {
        to.bind(match (column.class, text.parse()) {
            (Class::Integer | Class::Decimal, Ok(id)) => Value::Int(id),
            (Class::Integer | Class::Decimal, _) if text.parse::<f64>().is_ok() => Value::Number(text.into()),
            (Class::Bytes, _) => Value::from(text).into_bytes(),
            _ => text.into(),
        });
    }

    fn bind_param(&self, to: &mut Statement, param: &Param, _: Option<&str>) {
        to.bind(match param {
            Param::Bool(flag) => Value::Bool(*flag),
            Param::Integer(number) => Value::Int(*number),
            // A float would lose digits of a whole number that is too long for an integer.
            Param::Decimal { decimal } if decimal.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) => {
                decimal.into()
            }
            Param::Decimal { decimal } => Value::Number(decimal.clone()),
            // UTC, as CURRENT_TIMESTAMP writes it.
            Param::Moment(at) | Param::Edge(at) => {
                time::timestamp(*at).strftime(if at % 1_000 == 0 { "%F %T" } else { "%F %T%.3f" }).to_string().into()
            }
            Param::Date(date) => date.to_string().into(),
            Param::Text(text) => text.into(),
            Param::Null => Value::Null,
        });
    }

    fn compares_rows(&self, _: &[Named<'_>]) -> bool {
        true
    }

    /// Any column but the rowid may hold a value of any type.
    fn token(&self, (name, column): &Named<'_>) -> String {
        if column.is_counter() { name.clone() } else { format!("'x' || hex(quote({name})) || hex({name})") }
    }

    fn given(&self, to: &mut Statement, bulk: &Bulk<'_>, is_numbered: bool) -> Result<()> {
        let names = (0..bulk.fields.len()).map(|field| format!("c{field}")).chain(is_numbered.then(|| "n".into()));
        to.push("(SELECT ")
            .each(names.zip(1..), ", ", |to, (name, number)| _ = to.push(format!("column{number} AS {name}")));
        values(to.push(" FROM ("), bulk, is_numbered);
        to.push(")) AS v");
        Ok(())
    }

    fn field_test(&self, bulk: &Bulk<'_>, table: &str, field: usize, is_equality: bool) -> String {
        format!("{table}.{} {} v.c{field}", bulk.name(field), if is_equality { "=" } else { "IS NOT" })
    }

    fn insert(&self, to: &mut Statement, bulk: &Bulk<'_>, updates: bool) -> Result<()> {
        values(to.push(format!("INSERT{} INTO {} ", or_abort(bulk.table), bulk.table_and_columns())), bulk, false);
        to.push(if updates { bulk.on_conflict() } else { String::new() });
        Ok(())
    }

    fn update(&self, to: &mut Statement, bulk: &Bulk<'_>) -> Result<()> {
        let set = bulk.assignments(|name, field| format!("{name} = v.c{field}"));
        self.given(
            to.push(format!("UPDATE{} {} AS t SET {set} FROM ", or_abort(bulk.table), bulk.table.sql())),
            bulk,
            false,
        )?;
        to.push(format!(" WHERE {}", bulk.matching("t")));
        Ok(())
    }

    fn scans(&self, plan: &Rows) -> Vec<String> {
        let steps: Vec<_> = plan.iter().filter_map(|row| row.values().next_back()?.text()).collect();
        let stored = |name: &&str| {
            let computed = ["MATERIALIZE", "CO-ROUTINE"].map(|how| format!("{how} {name}"));
            let made_here = steps.iter().any(|step| computed.iter().any(|made| made == step));
            !(made_here || name.contains("CONSTANT ROW") || name.contains("VIRTUAL TABLE") || name.starts_with('('))
        };
        // An automatic index is built anew, from the whole table, for each statement.
        let scanned = steps.iter().filter_map(|step| {
            step.strip_prefix("SCAN ").or_else(|| Some(step.strip_prefix("SEARCH ")?.split_once(" USING AUTOMATIC")?.0))
        });
        scanned.filter(stored).map(String::from).collect()
    }
}
