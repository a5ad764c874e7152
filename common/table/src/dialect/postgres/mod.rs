//! PostgreSQL.

pub(crate) mod copy;

use super::{Catalogue, Dialect, Named};
use crate::form::{self, Form};
use crate::writer::{Bulk, Field};
use std::borrow::Cow;
use stride_base::keys::{Bounds, Key};
use stride_base::{Kind, Result, time};
use stride_db::{Argument, RowRef, Rows, Statement, Tx, ValueRef, args};
use stride_model::layout::{Capacity, Class, Column};
use stride_model::param::Param;

pub(super) struct Postgres;

static CATALOGUE: Catalogue = Catalogue {
    relations: "SELECT n.nspname::text, c.relname::text, c.relkind <> 'f' AND c.relpersistence = 'p', c.relkind = 'v',
            CASE WHEN c.relkind = 'v' THEN pg_get_viewdef(c.oid) END,
            c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), c.reltuples::bigint,
            row_security_active(c.oid)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ",
    named: &[
        "c.oid = (SELECT to_regclass(concat(quote_ident(s.nspname) || '.', quote_ident(t))) FROM (SELECT ?::text, ?::text) g(within, t)
            LEFT JOIN pg_namespace s ON s.nspname = within::name AND has_schema_privilege(s.oid, 'USAGE')
            WHERE octet_length(t) < 64 AND (within IS NULL OR s.nspname::text = within))",
        "COALESCE(lower(n.nspname) = lower(?::text), pg_table_is_visible(c.oid)) AND lower(c.relname) = lower(?)",
    ],
    // A cast to a domain would cut a value to its length, so the type is the one under all its domains.
    columns: "SELECT a.attname::text, format_type(base.type, -1), format_type(base.type, base.sizes), NOT a.attnotnull,
            (SELECT collname::text FROM pg_collation WHERE oid = a.attcollation),
            (SELECT min(opcnamespace::regnamespace::text) FROM pg_opclass JOIN pg_am m ON m.oid = opcmethod
             WHERE opcintype = base.type AND opcdefault AND amname = 'btree' AND opcnamespace <> 'pg_catalog'::regnamespace),
            CASE WHEN a.attgenerated <> '' THEN 'generated' WHEN a.attidentity = 'a' THEN 'fixed counter'
                 WHEN a.attidentity = 'd' OR filled.expression ~ '^nextval[(][^()]*[)]$' THEN 'counter'
                 WHEN filled.expression ~* 'now[(]|current_[dt]|localtime|_timestamp[(]' THEN 'insert time' END,
            filled.expression
        FROM pg_attribute a
        LEFT JOIN LATERAL (SELECT pg_get_expr(adbin, adrelid) AS expression FROM pg_attrdef
                           WHERE adrelid = a.attrelid AND adnum = a.attnum) filled ON true
        CROSS JOIN LATERAL (
            WITH RECURSIVE under(type, sizes, depth) AS (
                SELECT a.atttypid, a.atttypmod, 0 UNION ALL
                SELECT typbasetype, typtypmod, depth + 1 FROM under JOIN pg_type ON oid = type WHERE typtype = 'd')
            SELECT type, sizes FROM under ORDER BY depth DESC LIMIT 1) base
        WHERE a.attrelid = format('%I.%I', ?::text, ?::text)::regclass AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum",
    indexes: "SELECT i.indexrelid::text, a.attname::text, i.indisunique, i.indisprimary
        FROM pg_index i CROSS JOIN unnest(i.indkey) WITH ORDINALITY k(number, place)
        LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
        WHERE i.indrelid = format('%I.%I', ?::text, ?::text)::regclass AND i.indisvalid AND i.indpred IS NULL
          AND k.place <= i.indnkeyatts AND pg_index_column_has_property(i.indexrelid, 1, 'orderable')
        ORDER BY i.indexrelid, k.place",
    // The `moddatetime` extension's body is in C: it sets the column that it is given.
    triggers: "SELECT t.tgname::text, t.tgtype & 16 <> 0, t.tgtype & 8 <> 0, CASE WHEN p.proname = 'moddatetime'
            THEN 'SET NEW.' || split_part(encode(t.tgargs, 'escape'), E'\\\\000', 1) || ' = now()' ELSE p.prosrc END
        FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
        WHERE t.tgrelid = format('%I.%I', ?::text, ?::text)::regclass AND NOT t.tgisinternal AND t.tgenabled <> 'D'",
    // A table that is rewritten gets another file, and looks empty to a snapshot that is older.
    glance: "SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(),
                current_schemas(false), current_setting('TimeZone')),
            concat_ws(' ', r::oid, pg_relation_filenode(r), (
                SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod, attcollation), ',' ORDER BY attnum)
                FROM pg_attribute WHERE attrelid = r AND attnum > 0))
        FROM to_regclass(format('%I.%I', ?::text, ?::text)) r",
};

/// The types whose binary form the driver reads. Any other is cast to text by the server.
const DECODED: [&str; 9] =
    ["boolean", "smallint", "integer", "bigint", "real", "double precision", "text", "character varying", "bytea"];
/// How much of the rows a statement takes as arrays. The driver copies them twice, and keeps its buffers.
const ARRAY_BYTES: usize = 512 << 10;
const MOMENT: &str = "timestamp with time zone";
const CLOCK: &str = "timestamp without time zone";

fn cast_text(to: &mut Statement, text: Option<&str>, type_name: &str) {
    to.push("CAST(").bind(text).push(format!("::text AS {type_name})"));
}

/// An operator of the column's own type, which a plain one would not be if that is off the `search_path`.
pub(crate) fn operator(column: &Column, plain: &str) -> String {
    column.operators.as_ref().map_or_else(|| plain.into(), |schema| format!("OPERATOR({schema}.{plain})"))
}

/// A value as the text from which its column's type reads it.
fn spell<'v>(column: &Column, value: ValueRef<'v>) -> Result<Option<Cow<'v, str>>> {
    Ok(match (value, column.capacity) {
        (ValueRef::Text(text), _) if column.class == Class::Bytes => Some(format!("\\x{}", hex::encode(text)).into()),
        (ValueRef::Bytes(bytes), _) if column.type_name == "uuid" && bytes.len() == 16 => {
            Some(hex::encode(bytes).into())
        }
        (ValueRef::Bytes(bytes), _) if column.class != Class::Bytes => {
            let message = format!("the bytes for the column {:?} are not UTF-8 text", column.name);
            let unfit = |_| Kind::Data.error(message).help("make the column bytea, or have `read` turn them into text");
            Some(str::from_utf8(bytes).map_err(unfit)?.into())
        }
        // MySQL's BIT is a number.
        (ValueRef::Int(_) | ValueRef::Number(_), Some(Capacity::Bits(width))) => {
            let text = value.text().unwrap_or_default();
            Some(
                text.parse()
                    .map_or_else(|_| text.to_string(), |bits: u64| format!("{bits:00$b}", width as usize))
                    .into(),
            )
        }
        _ => value.text(),
    })
}

/// The value for an integer column, if it needs no reading. Its inner None is NULL.
fn integer(value: ValueRef<'_>) -> Option<Option<i64>> {
    match value {
        ValueRef::Null => Some(None),
        ValueRef::Int(number) => Some(Some(number)),
        ValueRef::Bool(flag) => Some(Some(flag.into())),
        _ => None,
    }
}

/// One column's values as an array, and the expression that gives the element `name` the column's type.
fn array<'a>(
    column: &Column,
    name: &str,
    values: impl Iterator<Item = ValueRef<'a>> + Clone,
) -> Result<(Argument, String)> {
    let cast = format!("{name}::{}", column.type_name);
    if let Some(integers) = (column.class == Class::Integer).then(|| values.clone().map(integer).collect()).flatten() {
        return Ok((Argument::Ints(integers), cast));
    }
    let texts = values.map(|value| Ok(spell(column, value)?.map(Cow::into_owned))).collect::<Result<Vec<_>>>()?;
    // A plain cast would drop the offset, and keep the reading of another zone's clock.
    let cast = match column.type_name == CLOCK && texts.iter().flatten().any(|text| form::has_offset(text)) {
        true => format!("CASE WHEN substr({name}, 12) ~ '[-+Zz]' THEN {name}::timestamptz::timestamp ELSE {cast} END"),
        false => cast,
    };
    Ok((Argument::Texts(texts), cast))
}

/// `SELECT … FROM unnest(…)`: the arrays' elements, typed, under the names c0, c1, ….
fn select_arrays(to: &mut Statement, arrays: Vec<(Argument, String)>, is_numbered: bool) {
    let (arrays, casts): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
    let names: Vec<_> = (0..casts.len()).map(|at| format!("c{at}")).collect();
    to.push("SELECT ")
        .each(casts.iter().zip(&names), ", ", |to, (cast, name)| _ = to.push(format!("{cast} AS {name}")));
    to.push(if is_numbered { ", n - 1 AS n" } else { "" });
    to.push(" FROM unnest(").each(arrays, ", ", |to, array| _ = to.argument(array));
    to.push(match is_numbered {
        true => format!(") WITH ORDINALITY AS given({}, n)", names.join(", ")),
        false => format!(") AS given({})", names.join(", ")),
    });
}

fn select_rows(to: &mut Statement, bulk: &Bulk<'_>, is_numbered: bool) -> Result<()> {
    let typed = |(number, field): (usize, &Field<'_>)| {
        array(field.column, &format!("c{number}"), bulk.rows.iter().map(|row| row.at(field.at)))
    };
    select_arrays(to, bulk.fields.iter().enumerate().map(typed).collect::<Result<_>>()?, is_numbered);
    Ok(())
}

/// Moves a column's sequence up to `greatest`, as the other engines do, so that the next insert finds its number free.
pub(crate) async fn advance_counter(tx: &mut Tx, table: &str, column: &str, greatest: i64) -> Result<()> {
    // The lock keeps another piece from setting it back.
    let sql = "SELECT seqrelid::regclass::text, pg_advisory_xact_lock(seqrelid::bigint)::text FROM pg_sequence
        WHERE seqrelid = pg_get_serial_sequence(?, ?)::regclass AND seqincrement > 0 AND seqmax >= ?";
    let Some(mut row) = tx.first(sql, args![table, column, greatest]).await? else { return Ok(()) };
    let sequence = row.text()?;
    let mut advance = tx.statement("SELECT setval(");
    advance
        .bind(&sequence)
        .push(format!("::regclass, {greatest}) FROM {sequence} WHERE last_value - (NOT is_called)::int < {greatest}"));
    tx.run(advance).await.map(drop).map_err(|error| match error.kind {
        Kind::Denied => {
            error.help(format!("it must pass the numbers that are copied: GRANT SELECT, UPDATE ON SEQUENCE {sequence}"))
        }
        _ => error,
    })
}

impl Dialect for Postgres {
    fn catalogue(&self) -> &'static Catalogue {
        &CATALOGUE
    }

    fn class(&self, type_name: &str) -> Class {
        match type_name {
            "smallint" | "integer" | "bigint" => Class::Integer,
            "numeric" => Class::Decimal,
            "date" | CLOCK | MOMENT => Class::Time,
            "bytea" => Class::Bytes,
            "json" | "xml" | "point" | "line" | "lseg" | "box" | "path" | "polygon" | "circle" => Class::Unordered,
            _ => Class::Other,
        }
    }

    fn capacity(&self, type_name: &str, sizes: &[i32]) -> Option<Capacity> {
        Some(match (type_name, sizes) {
            ("numeric", [_, places]) => Capacity::DecimalPlaces(*places),
            ("money", _) => Capacity::DecimalPlaces(2),
            ("date", _) => Capacity::Days,
            (CLOCK | MOMENT | "time without time zone" | "time with time zone" | "interval", _) => {
                Capacity::SecondPlaces(sizes.first().copied().unwrap_or(6))
            }
            ("character varying", [most]) => Capacity::Characters(*most),
            ("\"bit\"", [width]) => Capacity::Bits(*width),
            ("bit varying", _) => Capacity::Bits(0),
            _ => return None,
        })
    }

    fn readable(&self, expression: &str, type_name: &str, _: Option<&str>) -> (String, Form) {
        let as_json = format!("to_json({expression}) #>> '{{}}'");
        match type_name {
            _ if DECODED.contains(&type_name) => (expression.into(), Form::Plain),
            MOMENT => (as_json, Form::Moment),
            CLOCK | "date" => (as_json, Form::Plain),
            _ => (format!("{expression}::text"), Form::Plain),
        }
    }

    fn bind_key(&self, to: &mut Statement, column: &Column, text: &str) {
        match text.parse::<i64>() {
            Ok(id) if column.class == Class::Integer => _ = to.bind(id),
            _ => cast_text(to, Some(text), &column.type_name),
        }
    }

    fn bind_param(&self, to: &mut Statement, param: &Param, cast: Option<&str>) {
        let (text, own) = match param {
            Param::Bool(flag) => (Some(flag.to_string()), "boolean"),
            Param::Integer(n) => (Some(n.to_string()), if i32::try_from(*n).is_ok() { "integer" } else { "bigint" }),
            Param::Decimal { decimal } => (Some(decimal.clone()), "numeric"),
            Param::Moment(at) | Param::Edge(at) => (Some(time::rfc3339(*at)), "timestamptz"),
            Param::Date(date) => (Some(date.to_string()), "date"),
            Param::Text(text) => (Some(text.clone()), "text"),
            Param::Null => (None, "text"),
        };
        // In `cents * :rate` the server guesses an integer, which "0.02" is not.
        let fraction = text.as_ref().is_some_and(|text| text.contains('.'));
        let cast = cast.map(|cast| if fraction && self.class(cast) == Class::Integer { "numeric" } else { cast });
        cast_text(to, text.as_deref(), cast.unwrap_or(own));
    }

    /// For a value of a composite type, IS NULL would ask about its fields.
    fn is_null(&self, name: &str, is: bool) -> String {
        format!("{name} IS {}DISTINCT FROM NULL", if is { "NOT " } else { "" })
    }

    fn compare_column(&self, to: &mut Statement, (name, column): &Named<'_>, plain: &str, text: &str) {
        self.bind_key(to.push(format!("{name} {} ", operator(column, plain))), column, text);
    }

    fn compares_rows(&self, columns: &[Named<'_>]) -> bool {
        columns.iter().all(|(_, column)| column.operators.is_none())
    }

    /// Only the first column of a row comparison ends an index scan, and the planner takes two such comparisons for
    /// independent. So the columns on which both ends agree are compared apart, and the next is given as a range.
    fn between(&self, to: &mut Statement, columns: &[Named<'_>], bounds: &Bounds) {
        let (start, end) = (&bounds.start.0, &bounds.end.0);
        let agreed = start.iter().zip(end).take(columns.len() - 1).take_while(|(start, end)| start == end).count();
        for (column, text) in columns.iter().zip(start).take(agreed) {
            self.compare_column(to, column, "=", text);
            to.push(" AND ");
        }
        let (columns, start, end) = (&columns[agreed..], Key(start[agreed..].into()), Key(end[agreed..].into()));
        self.compare(to, columns, bounds.start_operator(), &start);
        self.compare(to.push(" AND "), columns, "<=", &end);
        if let [next, _, ..] = columns {
            self.compare_column(to.push(" AND "), next, ">=", &start.0[0]);
            self.compare_column(to.push(" AND "), next, "<=", &end.0[0]);
        }
    }

    fn token(&self, (name, column): &Named<'_>) -> String {
        self.readable(name, &column.type_name, None).0
    }

    fn among(&self, to: &mut Statement, columns: &[Named<'_>], tokens: &[Key]) {
        let typed = |(at, (_, column)): (usize, &Named<'_>)| {
            let texts = tokens.iter().map(|key| Some(key.0[at].clone()));
            (Argument::Texts(texts.collect()), format!("c{at}::{}", column.type_name))
        };
        to.push("((").each(columns, ", ", |to, (name, _)| _ = to.push(name)).push(") IN (");
        select_arrays(to, columns.iter().enumerate().map(typed).collect(), false);
        // As a join, a poor estimate makes it a loop in a loop. IS TRUE has it hashed, and the LIMIT hides its size.
        to.push(" LIMIT (SELECT NULL::bigint))) IS TRUE");
    }

    fn batch(&self, bulk: &Bulk<'_>) -> usize {
        let mut bytes = 0;
        let fits = |row: &&RowRef<'_>| {
            bytes += row.size();
            bytes <= ARRAY_BYTES
        };
        bulk.rows.iter().take_while(fits).count().max(1)
    }

    fn given(&self, to: &mut Statement, bulk: &Bulk<'_>, is_numbered: bool) -> Result<()> {
        select_rows(to.push("("), bulk, is_numbered)?;
        to.push(") AS v");
        Ok(())
    }

    fn field_test(&self, bulk: &Bulk<'_>, table: &str, field: usize, is_equality: bool) -> String {
        let test = if is_equality { operator(bulk.fields[field].column, "=") } else { "IS DISTINCT FROM".into() };
        format!("{table}.{} {test} v.c{field}", bulk.name(field))
    }

    fn insert(&self, to: &mut Statement, bulk: &Bulk<'_>, updates: bool) -> Result<()> {
        select_rows(
            to.push(format!("INSERT INTO {} OVERRIDING SYSTEM VALUE ", bulk.table_and_columns())),
            bulk,
            false,
        )?;
        to.push(if updates { bulk.on_conflict() } else { String::new() });
        Ok(())
    }

    fn update(&self, to: &mut Statement, bulk: &Bulk<'_>) -> Result<()> {
        let set = bulk.assignments(|name, field| format!("{name} = v.c{field}"));
        self.given(to.push(format!("UPDATE {} AS t SET {set} FROM ", bulk.table.sql())), bulk, false)?;
        to.push(format!(" WHERE {}", bulk.matching("t")));
        if let Some(horizon) = bulk.limits.older_than {
            to.push(format!(" AND age(t.xmin) > (SELECT age('{horizon}'::xid))"));
        }
        // With bounds, one pass over the index finds all the rows.
        if let (Some(bounds), [field]) = (bulk.limits.within, &*bulk.finding().collect::<Vec<_>>()) {
            let column = (format!("t.{}", bulk.name(*field)), bulk.fields[*field].column);
            self.between(to.push(" AND "), &[column], bounds);
        }
        Ok(())
    }

    fn scans(&self, plan: &Rows) -> Vec<String> {
        let lines: Vec<_> = plan.iter().filter_map(|row| row.get(0)?.text()).collect();
        let scanned = |(at, line): (usize, &Cow<'_, str>)| {
            let bounded = lines.get(at + 1).is_some_and(|next| next.contains("Index Cond"));
            let whole = line.contains("Seq Scan") || (line.contains("Scan using") && !bounded);
            Some(line.split_once(" on ")?.1.split("  (").next()?.to_owned()).filter(|_| whole)
        };
        lines.iter().enumerate().filter_map(scanned).collect()
    }
}
