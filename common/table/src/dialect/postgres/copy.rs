//! Inserts by COPY. Values go as text, or else in binary, where some have come from another PostgreSQL undecoded.

use super::{CLOCK, MOMENT, integer, spell};
use crate::writer::{Bulk, Field};
use crate::{Relation, Table, form};
use stride_base::{Error, Kind, Result};
use stride_db::{ResultColumn, RowRef, Tx, ValueRef, args};
use stride_model::layout::{Class, Column};

/// The server works on one block while the next is made.
const BLOCK_BYTES: usize = 64 << 10;
const BINARY_START: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_END: &[u8] = b"\xff\xff";

/// Types that are costly to spell and read, and whose binary form means the same on every server.
const PASSED_UNDECODED: [&str; 10] =
    ["numeric", "real", "double precision", "date", CLOCK, MOMENT, "time without time zone", "json", "jsonb", "uuid"];
/// Those that `write_binary` can make from a value that was decoded.
const ENCODED: [&str; 8] = ["smallint", "integer", "bigint", "boolean", "text", "character varying", "bytea", "uuid"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Binary,
}

/// Whether COPY does to the table what INSERT would. It passes over rules, and refuses policies and most views.
pub(crate) async fn suits(tx: &mut Tx, table: &Relation) -> Result<bool> {
    let sql = "SELECT 1 FROM pg_class WHERE oid = ?::text::regclass AND relkind IN ('r', 'p') AND NOT relhasrules";
    Ok(!table.is_secured && !tx.look_up(sql, args![&table.sql]).await?.is_empty())
}

/// Which of a query's columns may go into the table as they come. None does, unless all the rest can go in binary too.
/// Those that are `needed` are decoded.
pub(crate) fn undecoded(table: &Table, columns: &[ResultColumn], needed: &[String]) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    for (at, given) in columns.iter().enumerate() {
        let Some(column) = table.find_column(&given.name) else { continue };
        let (own, (_, theirs)) = (table.declared(column), given.declared.as_ref()?);
        // A column with other sizes might round it.
        let is_whole = own == theirs || own == given.type_name;
        let is_needed = column.is_counter() || needed.iter().any(|name| column.is_named(name));
        if is_whole && !is_needed && PASSED_UNDECODED.contains(&&*column.type_name) {
            found.push(at);
        } else if column.type_name != given.type_name || !ENCODED.contains(&&*column.type_name) {
            return None;
        }
    }
    Some(found).filter(|found| !found.is_empty())
}

fn escape(byte: u8) -> Option<&'static [u8]> {
    match byte {
        b'\\' => Some(br"\\"),
        b'\t' => Some(br"\t"),
        b'\n' => Some(br"\n"),
        b'\r' => Some(br"\r"),
        _ => None,
    }
}

fn write_text(to: &mut Vec<u8>, column: &Column, value: ValueRef<'_>) -> Result<()> {
    if let (Class::Integer, Some(Some(number))) = (column.class, integer(value)) {
        return Ok(serde_json::to_writer(to, &number)?);
    }
    let text = spell(column, value)?;
    match text.as_ref().map(|text| text.as_bytes()) {
        None => to.extend_from_slice(br"\N"),
        // Most text has nothing to escape, and a test that never stops early is done many bytes at a time.
        Some(text) if text.iter().fold(true, |is_plain, byte| is_plain & (*byte >= b' ') & (*byte != b'\\')) => {
            to.extend_from_slice(text);
        }
        Some(text) => text.iter().for_each(|byte| to.extend_from_slice(escape(*byte).unwrap_or(&[*byte]))),
    }
    Ok(())
}

fn other_type(column: &Column) -> Error {
    Kind::Failed.error(format!("`read` returns another type for {:?} than when the run began", column.name))
}

fn write_binary(to: &mut Vec<u8>, column: &Column, value: ValueRef<'_>) -> Result<()> {
    let mut write = |bytes: &[u8]| {
        to.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
        to.extend_from_slice(bytes);
    };
    match (value, &*column.type_name) {
        (ValueRef::Null, _) => to.extend_from_slice(&(-1_i32).to_be_bytes()),
        (ValueRef::Bytes(bytes), _) => write(bytes),
        (ValueRef::Int(number), "bigint") => write(&number.to_be_bytes()),
        (ValueRef::Int(number), "integer") => {
            write(&i32::try_from(number).map_err(|_| other_type(column))?.to_be_bytes())
        }
        (ValueRef::Int(number), "smallint") => {
            write(&i16::try_from(number).map_err(|_| other_type(column))?.to_be_bytes())
        }
        (ValueRef::Bool(flag), "boolean") => write(&[flag.into()]),
        (ValueRef::Text(text), "text" | "character varying") => write(text.as_bytes()),
        (ValueRef::Text(text), "uuid") => {
            write(uuid::Uuid::try_parse(text).map_err(|_| other_type(column))?.as_bytes())
        }
        _ => return Err(other_type(column)),
    }
    Ok(())
}

impl Format {
    fn write(self, to: &mut Vec<u8>, fields: &[Field<'_>], row: RowRef<'_>) -> Result<()> {
        if self == Self::Binary {
            to.extend_from_slice(&(fields.len() as u16).to_be_bytes());
            return fields.iter().try_for_each(|field| write_binary(to, field.column, row.at(field.at)));
        }
        for (number, field) in fields.iter().enumerate() {
            to.extend((number > 0).then_some(b'\t'));
            write_text(to, field.column, row.at(field.at))?;
        }
        to.push(b'\n');
        Ok(())
    }
}

struct Blocks<'a> {
    format: Format,
    fields: &'a [Field<'a>],
    rows: std::slice::Iter<'a, RowRef<'a>>,
}

impl Iterator for Blocks<'_> {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut block = Vec::with_capacity(2 * BLOCK_BYTES);
        while block.len() < BLOCK_BYTES
            && let Some(row) = self.rows.next()
        {
            if let Err(error) = self.format.write(&mut block, self.fields, *row) {
                return Some(Err(error));
            }
        }
        (!block.is_empty()).then_some(Ok(block))
    }
}

/// Tells how many rows it added, or nothing if a value needs an expression to be read.
pub(crate) async fn insert(tx: &mut Tx, bulk: Bulk<'_>, format: Format) -> Result<Option<u64>> {
    let needs_zone = |field: &Field<'_>| {
        let has_offset = |row: &RowRef<'_>| matches!(row.at(field.at), ValueRef::Text(text) if form::has_offset(text));
        field.column.type_name == CLOCK && bulk.rows.iter().any(has_offset)
    };
    if bulk.rows.is_empty() || bulk.fields.is_empty() || bulk.fields.iter().any(needs_zone) {
        return Ok(None);
    }
    let (sql, blocks) = (
        format!("COPY {} FROM STDIN", bulk.table_and_columns()),
        Blocks { format, fields: bulk.fields, rows: bulk.rows.iter() },
    );
    let added = match format {
        Format::Text => tx.copy_in(&sql, blocks).await?,
        Format::Binary => {
            let blocks = [Ok(BINARY_START.into())].into_iter().chain(blocks).chain([Ok(BINARY_END.into())]);
            tx.copy_in(&format!("{sql} (FORMAT binary)"), blocks).await?
        }
    };
    Ok(Some(added))
}
