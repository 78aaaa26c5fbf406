//! Parquet's flat columns, a few thousand rows at a time.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;

use chrono::DateTime;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::{Cells, Row};
use crate::{Cell, Error, Result};

const BATCH_ROWS: usize = 4096;
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub fn columns(path: &Path) -> Result<Vec<String>> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    let schema = file.metadata().file_metadata().schema_descr();
    Ok(schema.columns().iter().map(|column| column.path().string()).collect())
}

pub fn scan<B>(
    path: &Path,
    columns: &[usize],
    mut visit: impl FnMut(Row) -> ControlFlow<B>,
) -> Result<Option<B>> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    let schema = file.metadata().file_metadata().schema_descr();
    let mut line = 0;
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        let readers = columns.iter().map(|&index| group.get_column_reader(index));
        let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
        loop {
            let batch = readers
                .iter_mut()
                .zip(columns)
                .map(|(reader, &index)| read(reader, &schema.column(index)));
            let batch = batch.collect::<Result<Vec<_>>>()?;
            let rows = batch.first().map_or(0, Vec::len);
            if batch.iter().any(|values| values.len() != rows) {
                return Err(Error::Layout("the Parquet file's columns differ in length".into()));
            }
            if rows == 0 {
                break;
            }
            for row in 0..rows {
                line += 1;
                let cells: Cells = batch.iter().map(|values| values[row].cell()).collect();
                if let ControlFlow::Break(value) = visit(Row { line, cells: &cells, ragged: None })
                {
                    return Ok(Some(value));
                }
            }
        }
    }
    Ok(None)
}

enum Value {
    Text(ByteArray),
    Other(Cell<'static>),
}

impl Value {
    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Text(text) => Cell::from_text(text.data()),
            Self::Other(cell) => *cell,
        }
    }
}

/// What a column's integers stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Decimal { scale: i32 },
    Time { nanos: i128 },
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Self {
        match (column.converted_type(), column.logical_type_ref()) {
            (_, Some(LogicalType::Timestamp(stamp))) => Self::Time {
                nanos: match stamp.unit {
                    TimeUnit::MILLIS => 1_000_000,
                    TimeUnit::MICROS => 1_000,
                    TimeUnit::NANOS => 1,
                },
            },
            (ConvertedType::TIMESTAMP_MILLIS, _) => Self::Time { nanos: 1_000_000 },
            (ConvertedType::TIMESTAMP_MICROS, _) => Self::Time { nanos: 1_000 },
            (ConvertedType::DATE, _) => Self::Time { nanos: NANOS_PER_DAY },
            (ConvertedType::DECIMAL, _) => Self::Decimal { scale: column.type_scale() },
            _ => Self::Plain,
        }
    }

    fn integer(self, number: i128) -> Value {
        if self == (Self::Decimal { scale: 0 }) && i64::try_from(number).is_err() {
            // Event ids come like this, and must stay exact.
            return Value::Text(number.to_string().into_bytes().into());
        }
        Value::Other(match self {
            Self::Plain | Self::Decimal { scale: 0 } => Cell::Integer(number as i64),
            Self::Decimal { scale } => Cell::Float(number as f64 / 10f64.powi(scale)),
            Self::Time { nanos } => match i64::try_from(number * nanos) {
                Ok(nanos) => Cell::Time(DateTime::from_timestamp_nanos(nanos).naive_utc()),
                Err(_) => Cell::Text(b"a date out of range"),
            },
        })
    }

    fn bytes(self, bytes: ByteArray) -> Value {
        if self == Self::Plain {
            return Value::Text(bytes);
        }
        let sign = if bytes.data().first().is_some_and(|byte| byte & 0x80 != 0) { -1 } else { 0 };
        self.integer(bytes.data().iter().fold(sign, |sum, &byte| sum << 8 | i128::from(byte)))
    }
}

fn read(reader: &mut ColumnReader, column: &ColumnDescriptor) -> Result<Vec<Value>> {
    if column.max_rep_level() > 0 {
        return Err(Error::Layout(format!("the column {} holds lists", column.path())));
    }
    let (meaning, present) = (Meaning::of(column), column.max_def_level());
    let float = |number| Value::Other(Cell::Float(number));
    match reader {
        ColumnReader::BoolColumnReader(r) => batch(r, present, |v| meaning.integer(v.into())),
        ColumnReader::Int32ColumnReader(r) => batch(r, present, |v| meaning.integer(v.into())),
        ColumnReader::Int64ColumnReader(r) => batch(r, present, |v| meaning.integer(v.into())),
        ColumnReader::Int96ColumnReader(r) => {
            batch(r, present, |v| Meaning::Time { nanos: 1_000 }.integer(v.to_micros().into()))
        }
        ColumnReader::FloatColumnReader(r) => batch(r, present, |v| float(v.into())),
        ColumnReader::DoubleColumnReader(r) => batch(r, present, float),
        ColumnReader::ByteArrayColumnReader(r) => batch(r, present, |v| meaning.bytes(v)),
        ColumnReader::FixedLenByteArrayColumnReader(r) => {
            batch(r, present, |v| meaning.bytes(v.into()))
        }
    }
}

fn batch<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    present: i16,
    convert: impl Fn(T::T) -> Value,
) -> Result<Vec<Value>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (rows, ..) = reader.read_records(BATCH_ROWS, Some(&mut levels), None, &mut values)?;
    let mut values = values.into_iter().map(convert);
    let value = |row| {
        levels.get(row).is_none_or(|level| *level == present).then(|| values.next()).flatten()
    };
    Ok((0..rows).map(value).map(|value| value.unwrap_or(Value::Other(Cell::Empty))).collect())
}
