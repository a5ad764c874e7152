//! The rows of a Parquet file that Stride has written.

use crate::cell::Cell;
use crate::{Contents, FORMAT, HEADING, Heading};
use bytes::Bytes;
use parquet::column::reader::ColumnReader;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use stride_base::{Error, Kind, Result};
use stride_db::{Rows, Value};
use stride_table::{ValueType, array_text};

fn unreadable(why: impl std::fmt::Display) -> Error {
    let error = Kind::Permanent.error(format!("it is not as Stride wrote it: {why}"));
    error.help("put back the file that was archived, or move this one out of the table's folder")
}

type Levels = Vec<i16>;

/// All a column's cells, with their definition and repetition levels.
fn cells(reader: ColumnReader, rows: usize) -> Result<(Vec<Cell>, Levels, Levels), ParquetError> {
    let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
    macro_rules! read_all {
        ($from:expr, $cell:expr) => {{
            let mut values = Vec::new();
            $from.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
            values.into_iter().map($cell).collect()
        }};
    }
    let cells = match reader {
        ColumnReader::BoolColumnReader(mut from) => read_all!(from, Cell::Bool),
        ColumnReader::Int32ColumnReader(mut from) => read_all!(from, Cell::Int32),
        ColumnReader::Int64ColumnReader(mut from) => read_all!(from, Cell::Int64),
        ColumnReader::FloatColumnReader(mut from) => read_all!(from, Cell::Float),
        ColumnReader::DoubleColumnReader(mut from) => read_all!(from, Cell::Double),
        ColumnReader::ByteArrayColumnReader(mut from) => {
            read_all!(from, |bytes: ByteArray| Cell::Bytes(bytes.data().into()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(mut from) => {
            read_all!(from, |bytes: FixedLenByteArray| Cell::Bytes(bytes.data().into()))
        }
        ColumnReader::Int96ColumnReader(_) => return Err(ParquetError::NYI("INT96".into())),
    };
    Ok((cells, definitions, repetitions))
}

fn values(kind: &ValueType, (cells, definitions, repetitions): (Vec<Cell>, Vec<i16>, Vec<i16>)) -> Option<Vec<Value>> {
    let mut cells = cells.into_iter();
    let ValueType::List(kind) = kind else {
        let value = |definition| if definition == 0 { Some(Value::Null) } else { cells.next()?.into_value(kind) };
        return definitions.into_iter().map(value).collect();
    };
    let mut lists: Vec<Option<Vec<_>>> = Vec::new();
    for (definition, repetition) in definitions.into_iter().zip(repetitions) {
        if repetition == 0 {
            lists.push((definition > 0).then(Vec::new));
        }
        if definition >= 2 {
            let element = if definition == 3 { cells.next()?.into_value(kind)? } else { Value::Null };
            lists.last_mut()?.as_mut()?.push(element.text().map(String::from));
        }
    }
    Some(lists.into_iter().map(|list| list.map(|list| array_text(list.into_iter())).into()).collect())
}

pub fn read(bytes: Bytes) -> Result<Contents> {
    let file = SerializedFileReader::new(bytes).map_err(unreadable)?;
    let footer = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let heading = footer.filter(|entry| entry.key == HEADING).find_map(|entry| entry.value.as_ref());
    let heading: Heading =
        serde_json::from_str(heading.ok_or_else(|| unreadable("it has no heading"))?).map_err(unreadable)?;
    if heading.format > FORMAT {
        return Err(Kind::Permanent.error("it is from a later release of Stride").help("upgrade this program"));
    }
    if file.num_row_groups() != 1 || file.metadata().row_group(0).num_columns() != heading.columns.len() {
        return Err(unreadable("its heading is of another file"));
    }
    let (group, mut columns) = (file.get_row_group(0).map_err(unreadable)?, Vec::new());
    let count = usize::try_from(group.metadata().num_rows()).map_err(unreadable)?;
    for (at, (name, kind)) in heading.columns.iter().enumerate() {
        let cells = group.get_column_reader(at).and_then(|reader| cells(reader, count)).map_err(unreadable)?;
        let values = values(kind, cells).filter(|values| values.len() == count);
        columns.push(values.ok_or_else(|| unreadable(format!("the column {name:?} is damaged")))?);
    }
    let mut rows = Rows::new(heading.columns.iter().map(|(name, _)| name.clone()).collect());
    for number in 0..columns.first().map_or(0, Vec::len) {
        rows.push(columns.iter().map(|values| values[number].view()));
    }
    Ok(Contents { heading, rows })
}
