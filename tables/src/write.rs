//! Writes rows as CSV or Parquet.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use chrono::{Datelike, NaiveDate, NaiveDateTime};
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::{Error, Result};

const GROUP_ROWS: usize = 1 << 19;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    Parquet,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            _ => Err(Error::Layout(format!("{} must end in .csv or .parquet", path.display()))),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Date,
    Time,
    Integer,
    Float,
    Double,
}

/// A value of its column's [`Kind`]. NaN is written as empty.
#[derive(Debug, Clone, Copy)]
pub enum Field<'a> {
    Text(&'a str),
    Date(NaiveDate),
    Time(NaiveDateTime),
    Integer(i32),
    Float(f32),
    Double(f64),
}

/// The same rows always give the same bytes.
pub struct Writer<W: Write + Send>(Sink<W>);

enum Sink<W: Write + Send> {
    Csv(BufWriter<W>),
    Parquet { file: Box<SerializedFileWriter<W>>, columns: Vec<Column>, rows: usize },
}

impl<W: Write + Send> Writer<W> {
    pub fn new(format: Format, out: W, columns: &[(&str, Kind)]) -> Result<Self> {
        if format == Format::Csv {
            let mut writer = Self(Sink::Csv(BufWriter::with_capacity(256 << 10, out)));
            writer.row(&columns.iter().map(|(name, _)| Field::Text(name)).collect::<Vec<_>>())?;
            return Ok(writer);
        }
        let fields = columns.iter().map(|&(name, kind)| parquet_type(name, kind).map(Arc::new));
        let schema = Type::group_type_builder("schema")
            .with_fields(fields.collect::<Result<_>>()?)
            .build()?;
        let mut properties = (WriterProperties::builder().set_created_by("paxcast".into()))
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None);
        // A dictionary costs a hash for each value, and pays only for texts.
        for &(name, kind) in columns.iter().filter(|(_, kind)| *kind != Kind::Text) {
            let encoding = match kind {
                Kind::Float | Kind::Double => Encoding::PLAIN,
                _ => Encoding::DELTA_BINARY_PACKED,
            };
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), encoding);
        }
        let file =
            Box::new(SerializedFileWriter::new(out, schema.into(), properties.build().into())?);
        let columns = columns.iter().map(|&(_, kind)| Column { kind, ..Column::EMPTY }).collect();
        Ok(Self(Sink::Parquet { file, columns, rows: 0 }))
    }

    pub fn row(&mut self, fields: &[Field]) -> Result<()> {
        match &mut self.0 {
            Sink::Csv(out) => {
                for (index, field) in fields.iter().enumerate() {
                    write_csv(out, *field)?;
                    out.write_all(if index + 1 < fields.len() { b"," } else { b"\n" })?;
                }
            }
            Sink::Parquet { file, columns, rows } => {
                columns.iter_mut().zip(fields).for_each(|(column, field)| column.push(*field));
                *rows += 1;
                if rows.is_multiple_of(GROUP_ROWS) {
                    write_group(file, columns)?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<W> {
        match self.0 {
            Sink::Csv(out) => Ok(out.into_inner().map_err(|error| error.into_error())?),
            Sink::Parquet { mut file, mut columns, rows } => {
                if !rows.is_multiple_of(GROUP_ROWS) {
                    write_group(&mut file, &mut columns)?;
                }
                Ok(file.into_inner()?)
            }
        }
    }
}

fn write_csv(out: &mut impl Write, field: Field) -> std::io::Result<()> {
    match field {
        Field::Text(text) => {
            // A spreadsheet would run it as a formula.
            let is_formula =
                text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
            match is_formula || text.bytes().any(|byte| b",;\"\n\r".contains(&byte)) {
                true => write!(
                    out,
                    "\"{}{}\"",
                    if is_formula { "'" } else { "" },
                    text.replace('"', "\"\"")
                ),
                false => out.write_all(text.as_bytes()),
            }
        }
        Field::Date(date) => {
            // Several times faster than `Display`, over a run's hundred million rows.
            let number =
                date.year().clamp(0, 9999) as u32 * 10_000 + date.month() * 100 + date.day();
            let [a, b, c, d, e, f, g, h] =
                [7, 6, 5, 4, 3, 2, 1, 0].map(|p| b'0' + (number / 10u32.pow(p) % 10) as u8);
            out.write_all(&[a, b, c, d, b'-', e, f, b'-', g, h])
        }
        Field::Time(time) => write!(out, "{time}"),
        Field::Integer(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes()),
        Field::Float(number) if !number.is_nan() => {
            out.write_all(zmij::Buffer::new().format(number).as_bytes())
        }
        Field::Double(number) if !number.is_nan() => {
            out.write_all(zmij::Buffer::new().format(number).as_bytes())
        }
        Field::Float(_) | Field::Double(_) => Ok(()),
    }
}

fn parquet_type(name: &str, kind: Kind) -> Result<Type> {
    let (physical, logical) = match kind {
        Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Kind::Date => (Physical::INT32, Some(LogicalType::Date)),
        Kind::Time => (Physical::INT64, Some(LogicalType::timestamp(false, TimeUnit::MICROS))),
        Kind::Integer => (Physical::INT32, None),
        Kind::Float => (Physical::FLOAT, None),
        Kind::Double => (Physical::DOUBLE, None),
    };
    let repetition = if matches!(kind, Kind::Float | Kind::Double) {
        Repetition::OPTIONAL
    } else {
        Repetition::REQUIRED
    };
    Ok(Type::primitive_type_builder(name, physical)
        .with_logical_type(logical)
        .with_repetition(repetition)
        .build()?)
}

/// One row group's values, in the list that suits the kind.
struct Column {
    kind: Kind,
    /// Each text with how often it repeats: keys come in long runs.
    texts: Vec<(ByteArray, usize)>,
    integers: Vec<i32>,
    longs: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    present: Vec<i16>,
}

impl Column {
    const EMPTY: Self = Self {
        kind: Kind::Text,
        texts: Vec::new(),
        integers: Vec::new(),
        longs: Vec::new(),
        floats: Vec::new(),
        doubles: Vec::new(),
        present: Vec::new(),
    };

    #[inline(always)]
    fn push(&mut self, field: Field) {
        match field {
            Field::Text(text) => match self.texts.last_mut() {
                // For texts of a few bytes, a loop beats a call to `memcmp`.
                Some((last, count)) if last.data().iter().copied().eq(text.bytes()) => *count += 1,
                _ => self.texts.push((text.into(), 1)),
            },
            Field::Date(date) => self.integers.push(date.to_epoch_days()),
            Field::Time(time) => self.longs.push(time.and_utc().timestamp_micros()),
            Field::Integer(number) => self.integers.push(number),
            Field::Float(number) => {
                self.present.push((!number.is_nan()).into());
                self.floats.extend(Some(number).filter(|number| !number.is_nan()));
            }
            Field::Double(number) => {
                self.present.push((!number.is_nan()).into());
                self.doubles.extend(Some(number).filter(|number| !number.is_nan()));
            }
        }
    }
}

fn write_group<W: Write + Send>(
    file: &mut SerializedFileWriter<W>,
    columns: &mut [Column],
) -> Result<()> {
    let mut group = file.next_row_group()?;
    for column in columns {
        let Some(mut out) = group.next_column()? else { break };
        let column = std::mem::replace(column, Column { kind: column.kind, ..Column::EMPTY });
        match column.kind {
            Kind::Text => write_runs(out.typed(), column.texts),
            Kind::Date | Kind::Integer => {
                out.typed::<Int32Type>().write_batch(&column.integers, None, None)
            }
            Kind::Time => out.typed::<Int64Type>().write_batch(&column.longs, None, None),
            Kind::Float => {
                out.typed::<FloatType>().write_batch(&column.floats, Some(&column.present), None)
            }
            Kind::Double => {
                out.typed::<DoubleType>().write_batch(&column.doubles, Some(&column.present), None)
            }
        }?;
        out.close()?;
    }
    group.close()?;
    Ok(())
}

/// A long run goes in as one batch many times over, because each copy of a text counts a reference.
fn write_runs(
    out: &mut ColumnWriterImpl<ByteArrayType>,
    runs: Vec<(ByteArray, usize)>,
) -> parquet::errors::Result<usize> {
    const BATCH: usize = 64;
    let mut waiting = Vec::new();
    for (text, count) in runs {
        if count >= BATCH {
            out.write_batch(&std::mem::take(&mut waiting), None, None)?;
            let batch = vec![text.clone(); BATCH];
            (0..count / BATCH).try_for_each(|_| out.write_batch(&batch, None, None).map(drop))?;
        }
        waiting.extend(std::iter::repeat_n(text, count % BATCH));
    }
    out.write_batch(&waiting, None, None)
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use super::*;
    use crate::Table;

    #[test]
    fn both_formats_read_back_and_formulas_stay_text() {
        let date = NaiveDate::from_ymd_opt(2027, 1, 5).unwrap();
        for (format, formula) in [(Format::Csv, "'=1+1"), (Format::Parquet, "=1+1")] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let columns = [("name", Kind::Text), ("day", Kind::Date), ("value", Kind::Float)];
            let mut writer = Writer::new(format, file.as_file(), &columns).unwrap();
            writer.row(&[Field::Text("a,\"b\"\nc"), Field::Date(date), Field::Float(0.5)]).unwrap();
            writer.row(&[Field::Text("=1+1"), Field::Date(date), Field::Float(f32::NAN)]).unwrap();
            writer.finish().unwrap();

            let (table, plain, mut rows) =
                (Table::open(file.path(), |_| false).unwrap(), Default::default(), vec![]);
            let read = table.scan(&[0, 1, 2], |row| {
                rows.push((
                    row.cells[0].text().into_owned(),
                    row.cells[1].date(&plain),
                    row.cells[2].number(&plain).ok(),
                ));
                ControlFlow::<()>::Continue(())
            });
            assert_eq!(
                (read.unwrap(), &table.columns),
                (None, &["name", "day", "value"].map(String::from).to_vec())
            );
            assert_eq!(
                rows,
                [("a,\"b\"\nc".into(), Ok(date), Some(0.5)), (formula.into(), Ok(date), None)]
            );
        }
    }
}
