//! MySQL and MariaDB.

pub(crate) mod time;
mod value;

use super::{Catalogue, Dialect, Named, within_one_statement};
use crate::form::Form;
use crate::writer::Bulk;
use stride_base::Result;
use stride_db::{RowRef, Rows, Statement, Value, ValueRef};
use stride_model::layout::{Capacity, Class, Column};
use stride_model::param::Param;
use value::{bind_decimal, bind_value, goes_alone, lookup};

pub(super) struct MySql;

static CATALOGUE: Catalogue = Catalogue {
    relations: "SELECT t.table_schema, t.table_name, COALESCE(e.transactions, 'YES') = 'YES', t.table_type = 'VIEW',
            CASE WHEN t.table_type = 'VIEW' THEN (SELECT view_definition FROM information_schema.views v
                WHERE v.table_schema = t.table_schema AND v.table_name = t.table_name) END, 0, t.table_rows, 0
        FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
        WHERE t.table_schema = COALESCE(?, DATABASE()) AND ",
    named: &["t.table_name = ?", "LOWER(t.table_name) = LOWER(?)"],
    columns: "SELECT column_name, data_type, column_type, is_nullable = 'YES', collation_name, NULL,
            CASE WHEN LENGTH(generation_expression) > 0 THEN 'generated' WHEN INSTR(extra, 'auto_increment') THEN 'counter'
                 WHEN INSTR(LOWER(extra), 'on update') THEN 'update time'
                 WHEN LOWER(CONVERT(column_default USING utf8mb4)) REGEXP '^(current_timestamp|now[(]|curdate[(])'
                 THEN 'insert time' END,
            generation_expression
        FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position",
    indexes: "SELECT index_name, column_name, non_unique = 0, index_name = 'PRIMARY'
        FROM information_schema.statistics
        WHERE table_schema = ? AND table_name = ? AND (index_type = 'BTREE' OR non_unique = 0)
        ORDER BY index_name, seq_in_index",
    triggers: "SELECT trigger_name, event_manipulation = 'UPDATE', event_manipulation = 'DELETE',
            COALESCE(action_statement, '')
        FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?",
    glance: "SELECT CONCAT_WS(' ', @@hostname, @@port, @@time_zone, (SELECT UNIX_TIMESTAMP(create_time)
                FROM information_schema.tables WHERE table_schema = ? AND table_name = ?)),
            (SELECT SUM(CRC32(CONCAT_WS(' ', ordinal_position, HEX(column_name), HEX(column_type), HEX(collation_name))))
                FROM information_schema.columns WHERE table_schema = ? AND table_name = ?)",
};

/// Character sets in which all text has a Unicode form that leads back to it.
const UNICODE: [&str; 10] =
    ["utf8", "utf8mb3", "utf8mb4", "ascii", "latin1", "binary", "ucs2", "utf16", "utf16le", "utf32"];
const SHAPES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geomcollection",
    "geometrycollection",
];

fn character_set(collation: &str) -> &str {
    collation.split('_').next().unwrap_or_default()
}

impl Dialect for MySql {
    fn catalogue(&self) -> &'static Catalogue {
        &CATALOGUE
    }

    fn class(&self, type_name: &str) -> Class {
        match type_name {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Class::Integer,
            "decimal" => Class::Decimal,
            "date" | "datetime" | "timestamp" => Class::Time,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => Class::Bytes,
            _ if SHAPES.contains(&type_name) => Class::Bytes,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Class::Other,
            // No grid can be laid over years, as 1 to 99 stand for others.
            "time" | "year" | "double" | "uuid" | "inet4" | "inet6" => Class::Other,
            // An ENUM sorts by its place but compares as text, and a FLOAT never equals its own digits.
            _ => Class::Unordered,
        }
    }

    fn capacity(&self, type_name: &str, sizes: &[i32]) -> Option<Capacity> {
        Some(match (type_name, sizes) {
            ("tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year", _) => Capacity::DecimalPlaces(0),
            ("decimal" | "float" | "double", [_, places]) => Capacity::DecimalPlaces(*places),
            ("date", _) => Capacity::Days,
            ("datetime" | "timestamp" | "time", _) => Capacity::SecondPlaces(sizes.first().copied().unwrap_or(0)),
            ("varchar", [most]) => Capacity::Characters(*most),
            _ => return None,
        })
    }

    fn readable(&self, expression: &str, type_name: &str, collation: Option<&str>) -> (String, Form) {
        match (type_name, collation.map(character_set)) {
            // As a clock's reading, it could not tell the two halves of a repeated hour apart.
            ("timestamp", _) => (format!("UNIX_TIMESTAMP({expression})"), Form::Seconds),
            ("date" | "datetime", _) => (format!("REPLACE(CAST({expression} AS CHAR), ' ', 'T')"), Form::Clock),
            (_, Some(set)) if !UNICODE.contains(&set) => {
                let unicode = format!("CONVERT({expression} USING utf8mb4)");
                let is_lost = format!("CAST(CONVERT({unicode} USING {set}) AS BINARY) <> CAST({expression} AS BINARY)");
                (format!("IF({is_lost}, x'FF', CAST({unicode} AS BINARY))"), Form::Utf8)
            }
            _ => (expression.into(), Form::Plain),
        }
    }

    /// A derived table turns a date with a zero in it into 0000-00-00.
    fn is_carried_readable(&self, column: &Column) -> bool {
        column.class == Class::Time
    }

    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str) {
        match column.class {
            Class::Integer if text.parse::<i64>().is_err() => bind_decimal(to, text),
            Class::Decimal => bind_decimal(to, text),
            Class::Bytes => _ = to.bind(Value::from(text).into_bytes()),
            // As text, 0 would be the year 2000.
            _ if column.type_name == "year" => _ = to.bind(text.parse().map_or_else(|_| text.into(), Value::Int)),
            _ => bind_value(to, column, ValueRef::Text(text), None),
        }
    }

    fn bind_param(&self, to: &mut Statement, param: &Param, _: Option<&str>) {
        match param {
            // The space makes it another prepared statement than where the parameter is text; see `bind_value`.
            Param::Bool(flag) => _ = to.bind(i64::from(*flag)).push(" "),
            Param::Integer(number) => _ = to.bind(*number).push(" "),
            Param::Decimal { decimal } => bind_decimal(to, decimal),
            Param::Moment(at) | Param::Edge(at) => {
                let clock = if matches!(param, Param::Edge(_)) { time::rising_clock } else { time::session_clock };
                clock(to.push("CAST("), at * 1_000);
                to.push(if at % 1_000 == 0 { " AS DATETIME)" } else { " AS DATETIME(3))" });
            }
            Param::Date(date) => _ = to.push("CAST(").bind(date.to_string()).push(" AS DATE)"),
            Param::Text(text) => _ = to.bind(text),
            Param::Null => _ = to.bind(Value::Null),
        }
    }

    fn compare_column(&self, to: &mut Statement, (name, column): &Named<'_>, operator: &str, text: &str) {
        if column.class != Class::Time || !time::compare(to, name, column, operator, text) {
            self.bind_key(to.push(format!("{name} {operator} ")), column, text);
        }
    }

    fn compares_rows(&self, _: &[Named<'_>]) -> bool {
        false
    }

    /// The value's own bytes, so that no character set, zone or type stands between the row and its token.
    fn token(&self, (name, column): &Named<'_>) -> String {
        let exact = match &*column.type_name {
            _ if column.class == Class::Integer => return name.clone(),
            "timestamp" => format!("UNIX_TIMESTAMP({name})"),
            "float" => format!("{name} + 0e0"),
            _ => name.clone(),
        };
        format!("CONCAT('x', HEX(CAST({exact} AS BINARY)))")
    }

    fn batch(&self, bulk: &Bulk<'_>) -> usize {
        let joins_others =
            |row: &RowRef<'_>| !bulk.fields.iter().any(|field| goes_alone(field.column, row.at(field.at)));
        within_one_statement(bulk.rows.iter().copied().take_while(joins_others))
    }

    fn given(&self, to: &mut Statement, bulk: &Bulk<'_>, is_numbered: bool) -> Result<()> {
        to.recurs = bulk.rows.len().is_multiple_of(1_000);
        to.push("(").each(bulk.rows.iter().enumerate(), " UNION ALL ", |to, (number, row)| {
            to.push("SELECT ").each(bulk.fields.iter().enumerate(), ", ", |to, (place, field)| {
                match &*field.column.type_name {
                    // Beside a NULL, the derived table would hold digits, which these read in another way.
                    "bit" | "year" => {
                        _ = to.push("CAST(").bind(value::number(field.column, row.at(field.at))).push(" AS UNSIGNED)")
                    }
                    _ => bind_value(to, field.column, row.at(field.at), bulk.users_zone),
                }
                to.push(if number == 0 { format!(" AS c{place}") } else { String::new() });
            });
            to.push(if is_numbered { format!(", {number} AS n") } else { String::new() });
        });
        to.push(") AS v");
        Ok(())
    }

    fn field_test(&self, bulk: &Bulk<'_>, table: &str, field: usize, is_equality: bool) -> String {
        let (name, given) = (bulk.name(field), lookup(bulk, field));
        if is_equality { format!("{table}.{name} = {given}") } else { format!("NOT ({table}.{name} <=> {given})") }
    }

    fn insert(&self, to: &mut Statement, bulk: &Bulk<'_>, _: bool) -> Result<()> {
        to.recurs = bulk.rows.len().is_multiple_of(1_000);
        to.push(format!("INSERT INTO {} VALUES ", bulk.table_and_columns())).each(bulk.rows, ", ", |to, row| {
            let bind = |to: &mut Statement, field: &crate::Field<'_>| {
                bind_value(to, field.column, row.at(field.at), bulk.users_zone)
            };
            to.push("(").each(bulk.fields, ", ", bind).push(")");
        });
        Ok(())
    }

    fn update(&self, to: &mut Statement, bulk: &Bulk<'_>) -> Result<()> {
        let [row] = bulk.rows else {
            let (table, set) = (bulk.table.sql(), bulk.assignments(|name, field| format!("t.{name} = v.c{field}")));
            self.given(to.push("UPDATE "), bulk, false)?;
            to.push(format!(" STRAIGHT_JOIN {table} AS t ON {} SET {set}", bulk.matching("t")));
            return Ok(());
        };
        to.recurs = false;
        to.push(format!("UPDATE {} SET ", bulk.table.sql())).each(bulk.assigned(), ", ", |to, at| {
            let field = &bulk.fields[at];
            bind_value(to.push(format!("{} = ", bulk.name(at))), field.column, row.at(field.at), bulk.users_zone);
        });
        to.push(" WHERE ").each(bulk.finding(), " AND ", |to, at| {
            let (column, value) = (bulk.fields[at].column, row.at(bulk.fields[at].at));
            to.push(format!("{} = ", bulk.name(at)));
            match (column.class, value) {
                _ if matches!(&*column.type_name, "bit" | "year") => {
                    _ = to.push("CAST(").bind(value::number(column, value)).push(" AS UNSIGNED)")
                }
                (Class::Integer | Class::Decimal, ValueRef::Text(digits) | ValueRef::Number(digits)) => {
                    self.bind_key(to, column, digits)
                }
                (Class::Decimal, ValueRef::Int(number)) => _ = to.bind(number),
                _ => bind_value(to, column, value, bulk.users_zone),
            }
        });
        Ok(())
    }

    fn scans(&self, plan: &Rows) -> Vec<String> {
        let names = ["select_type", "table", "type", "possible_keys"].map(String::from);
        let Some(at) = plan.positions(&names) else { return Vec::new() };
        let scanned = |row: RowRef<'_>| {
            let whole = matches!(&*row.at(at[2]).text()?, "ALL" | "index") && row.at(at[3]).is_null();
            let table = row.at(at[1]).text()?;
            let is_target = matches!(&*row.at(at[0]).text()?, "INSERT" | "REPLACE");
            (whole && !is_target && !table.starts_with('<')).then(|| table.into_owned())
        };
        plan.iter().filter_map(scanned).collect()
    }
}
