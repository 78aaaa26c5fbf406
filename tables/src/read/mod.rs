//! A table's columns and rows, whatever its format.

mod csv;
mod parquet;

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::{Cell, Conventions, Error, Result, Unreadable, dates, numbers};

/// A file that can be read any number of times.
pub struct Table {
    path: PathBuf,
    /// As the file spells them.
    pub columns: Vec<String>,
    format: Format,
}

enum Format {
    Csv(csv::Layout),
    Parquet,
}

pub struct Row<'a> {
    /// The line of a CSV file or the row of a Parquet file, from 1.
    pub line: u64,
    /// The columns that were asked for, in that order.
    pub cells: &'a [Cell<'a>],
    /// The number of fields, if it does not fit the header.
    pub ragged: Option<usize>,
}

/// A column's name without its case, spaces and punctuation: `Booked On` is `booked_on`.
pub fn normalise(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The place of the first of these names that the columns have.
pub fn find_column(columns: &[String], names: &[&str]) -> Result<Option<usize>> {
    for name in names {
        let wanted = normalise(name);
        let mut found = (0..columns.len()).filter(|&i| normalise(&columns[i]) == wanted);
        match (found.next(), found.next()) {
            (None, _) => {}
            (column, None) => return Ok(column),
            _ => return Err(Error::Layout(format!("two columns are called {name}"))),
        }
    }
    Ok(None)
}

impl Table {
    /// The header is the row near the top with the most names that `is_known` accepts, in their
    /// [`normalise`]d form, or else the first of the widest rows.
    pub fn open(path: &Path, is_known: impl Fn(&str) -> bool) -> Result<Self> {
        let mut magic = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut magic)?;
        let (columns, format) = match magic[..] {
            [b'P', b'A', b'R', b'1'] => (parquet::columns(path)?, Format::Parquet),
            [b'P', b'K', 3, 4] => {
                return Err(Error::Layout(
                    "this is a ZIP archive or an Excel workbook; save it as CSV".into(),
                ));
            }
            _ => {
                let (columns, layout) =
                    csv::find_header(path, magic.starts_with(&[0x1f, 0x8b]), is_known)?;
                (columns, Format::Csv(layout))
            }
        };
        Ok(Self { path: path.into(), columns, format })
    }

    /// The column with the first of these names that the table has.
    pub fn find(&self, names: &[&str]) -> Result<Option<usize>> {
        find_column(&self.columns, names)
    }

    /// Visits each row that is not blank, until `visit` breaks.
    pub fn scan<B>(
        &self,
        columns: &[usize],
        visit: impl FnMut(Row) -> ControlFlow<B>,
    ) -> Result<Option<B>> {
        match &self.format {
            Format::Csv(layout) => csv::scan(&self.path, layout, columns, visit),
            Format::Parquet => parquet::scan(&self.path, columns, visit),
        }
    }

    /// Fills in what the file itself shows of its conventions. It reads the first rows, and goes on
    /// only while a value that it has seen is still in doubt.
    pub fn settle(
        &self,
        mut known: Conventions,
        dates: &[usize],
        numbers: &[usize],
    ) -> Result<Conventions> {
        const SAMPLE: usize = 10_000;
        let (mut rows, mut date_in_doubt, mut number_in_doubt) = (0, false, false);
        self.scan(&[dates, numbers].concat(), |row| {
            for (index, cell) in row.cells.iter().enumerate().filter(|_| row.ragged.is_none()) {
                let Cell::Text(text) = cell else { continue };
                if index < dates.len() && known.day_first.is_none() {
                    known.day_first = dates::shows_day_first(text);
                    date_in_doubt |= cell.date(&known) == Err(Unreadable::DateOrder);
                } else if index >= dates.len() && known.decimal_comma.is_none() {
                    known.decimal_comma =
                        numbers::shows_decimal_comma(text).filter(|_| cell.number(&known).is_ok());
                    number_in_doubt |= cell.whole_number(&known) == Err(Unreadable::DecimalMark);
                }
            }
            rows += 1;
            let open = (date_in_doubt && known.day_first.is_none())
                || (number_in_doubt && known.decimal_comma.is_none());
            if open || rows < SAMPLE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(known)
    }
}

/// A row's cells, on the stack for the usual handful.
type Cells<'a> = smallvec::SmallVec<[Cell<'a>; 12]>;
