//! Rows as a Parquet file.

use crate::cell::{Cell, parquet_type};
use crate::{Contents, HEADING};
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use stride_base::{Error, Kind, Result};
use stride_db::ValueRef;
use stride_table::{ValueType, array_elements};

/// A column's cells, and the levels that say where its NULLs and lists are.
#[derive(Default)]
struct Levelled {
    cells: Vec<Cell>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

fn failed(error: ParquetError) -> Error {
    Kind::Failed.error(format!("cannot write Parquet: {error}"))
}

fn field(name: &str, kind: &ValueType) -> Result<Type, ParquetError> {
    if let ValueType::List(element) = kind {
        let list = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
        let list = list.with_fields(vec![field("element", element)?.into()]).build()?;
        let group = Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
        return group.with_logical_type(Some(LogicalType::List)).with_fields(vec![list.into()]).build();
    }
    let (physical, logical) = parquet_type(kind);
    let mut field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    if physical == Physical::FIXED_LEN_BYTE_ARRAY {
        field = field.with_length(16);
        if let ValueType::Decimal { digits, places } = kind {
            field = field.with_precision(*digits).with_scale(*places);
        }
    }
    field.build()
}

impl Levelled {
    fn push(&mut self, definition: i16, repetition: i16) {
        self.definitions.push(definition);
        self.repetitions.push(repetition);
    }

    /// None if the column cannot hold the value.
    fn add(&mut self, kind: &ValueType, value: ValueRef<'_>) -> Option<()> {
        match (kind, value) {
            (_, ValueRef::Null) => self.push(0, 0),
            (ValueType::List(kind), _) => {
                let elements = array_elements(&value.text()?)?;
                if elements.is_empty() {
                    self.push(1, 0);
                }
                for (at, element) in elements.into_iter().enumerate() {
                    self.push(2 + i16::from(element.is_some()), i16::from(at > 0));
                    if let Some(element) = element {
                        self.cells.push(Cell::of(kind, ValueRef::Text(&element))?);
                    }
                }
            }
            _ => {
                self.cells.push(Cell::of(kind, value).filter(|_| kind.has(value))?);
                self.push(1, 0);
            }
        }
        Some(())
    }

    fn write(self, to: &mut ColumnWriter<'_>, is_list: bool) -> Result<usize, ParquetError> {
        let (definitions, repetitions) = (Some(&self.definitions[..]), Some(&self.repetitions[..]).filter(|_| is_list));
        macro_rules! write_all {
            ($to:expr, $variant:ident, $convert:expr) => {{
                let cells = self.cells.into_iter().filter_map(|cell| match cell {
                    Cell::$variant(value) => Some($convert(value)),
                    _ => None,
                });
                $to.write_batch(&cells.collect::<Vec<_>>(), definitions, repetitions)
            }};
        }
        match to {
            ColumnWriter::BoolColumnWriter(to) => write_all!(to, Bool, bool::from),
            ColumnWriter::Int32ColumnWriter(to) => write_all!(to, Int32, i32::from),
            ColumnWriter::Int64ColumnWriter(to) => write_all!(to, Int64, i64::from),
            ColumnWriter::FloatColumnWriter(to) => write_all!(to, Float, f32::from),
            ColumnWriter::DoubleColumnWriter(to) => write_all!(to, Double, f64::from),
            ColumnWriter::ByteArrayColumnWriter(to) => write_all!(to, Bytes, ByteArray::from),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                write_all!(to, Bytes, |bytes| ByteArray::from(bytes).into())
            }
            ColumnWriter::Int96ColumnWriter(_) => Err(ParquetError::NYI("INT96".into())),
        }
    }
}

fn unfit(column: &str, kind: &ValueType) -> Error {
    let such_as = match kind {
        ValueType::Date | ValueType::Clock | ValueType::Moment => "a zero date, or a year that has not four digits",
        ValueType::List(_) => "an array of several dimensions",
        _ => "one that is not of the column's type",
    };
    let message = format!("Parquet cannot hold a value of the column {column:?}, such as {such_as}");
    Kind::Data
        .error(message)
        .help("mend it, step over it with `max_skipped`, or archive to a database of the same engine")
}

pub fn write(Contents { heading, rows }: &Contents) -> Result<Vec<u8>> {
    let fields = heading.columns.iter().map(|(name, kind)| field(name, kind).map(Into::into));
    let schema = Type::group_type_builder("row").with_fields(fields.collect::<Result<_, _>>().map_err(failed)?);
    let footer = vec![KeyValue::new(HEADING.into(), serde_json::to_string(heading)?)];
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_key_value_metadata(Some(footer));
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.build().map_err(failed)?.into(), properties.build().into())
            .map_err(failed)?;
    let mut group = file.next_row_group().map_err(failed)?;
    for (at, (name, kind)) in heading.columns.iter().enumerate() {
        let mut levelled = Levelled::default();
        rows.iter().try_for_each(|row| levelled.add(kind, row.at(at))).ok_or_else(|| unfit(name, kind))?;
        if let Some(mut column) = group.next_column().map_err(failed)? {
            levelled.write(column.untyped(), matches!(kind, ValueType::List(_))).map_err(failed)?;
            column.close().map_err(failed)?;
        }
    }
    group.close().map_err(failed)?;
    file.into_inner().map_err(failed)
}
