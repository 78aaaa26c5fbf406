//! A long table's rows, by group.

use std::ops::ControlFlow;
use std::path::Path;

use foldhash::HashMap;
use paxcast_tables::{Cell, Conventions, Row, Table, Unreadable, normalise};

use crate::series::{Point, Series};
use crate::{Error, Result, column};

/// Dates repeat from series to series, and looking one up is quicker than reading it.
const REMEMBERED_DATES: usize = 1 << 17;

/// Which columns to read.
pub struct Columns {
    /// By default `unique_id`, if the table has it.
    pub groups: Vec<String>,
    pub date: String,
    pub value: String,
    pub regressors: Vec<String>,
}

pub struct Groups {
    /// The group columns' names.
    pub names: Vec<String>,
    /// In the order of their first rows.
    pub series: Vec<Series>,
}

struct Reader<'a> {
    /// Of the date, the value and the regressors, which come first among a row's cells.
    names: Vec<&'a String>,
    conventions: Conventions,
    dates: HashMap<Box<[u8]>, i64>,
    /// While the decimal mark is unknown: whether values have come without a point, and with one.
    spellings: [bool; 2],
}

impl Reader<'_> {
    fn time(&mut self, cell: Cell) -> Result<i64, Unreadable> {
        let read = || cell.time(&self.conventions).map(|time| time.and_utc().timestamp());
        let Cell::Text(text) = cell else { return read() };
        if let Some(time) = self.dates.get(text) {
            return Ok(*time);
        }
        let time = read()?;
        if self.dates.len() < REMEMBERED_DATES {
            self.dates.insert(text.into(), time);
        }
        Ok(time)
    }

    fn number(&self, cell: Cell) -> Result<f64, Unreadable> {
        cell.number(&self.conventions)
            .or_else(|cause| if cell.is_missing() { Ok(f64::NAN) } else { Err(cause) })
    }

    /// Fails with the place of the cell at fault.
    fn add(&mut self, cells: &[Cell], series: &mut Series) -> Result<(), (usize, Unreadable)> {
        let time = self.time(cells[0]).map_err(|cause| (0, cause))?;
        // Beside 987, 1.234 may well be over a thousand.
        if let (Cell::Text(text @ [.., b'0'..=b'9']), None) =
            (cells[1], self.conventions.decimal_comma)
        {
            self.spellings[usize::from(matches!(text, [.., b'.', _, _, _]))] = true;
            if self.spellings == [true; 2] {
                return Err((1, Unreadable::DecimalMark));
            }
        }
        let number = |place: usize| self.number(cells[place]).map_err(|cause| (place, cause));
        let point = Point { time, value: number(1)?, row: series.points.len() };
        for place in 2..self.names.len() {
            series.regressors.push(number(place)?);
        }
        series.points.push(point);
        Ok(())
    }
}

/// A row that cannot be read breaks its own series and no other.
pub fn read(path: &Path, columns: &Columns, known: Conventions) -> Result<Groups> {
    let names: Vec<_> =
        [&columns.date, &columns.value].into_iter().chain(&columns.regressors).collect();
    let expected: Vec<_> = names
        .iter()
        .copied()
        .chain(&columns.groups)
        .map(|name| normalise(name))
        .chain(["uniqueid".into()])
        .collect();
    let table = Table::open(path, |name| expected.iter().any(|known| known == name))?;
    let (group_names, groups) = match &columns.groups[..] {
        [] => table
            .find(&["unique_id"])?
            .map(|column| ("unique_id".to_owned(), column))
            .into_iter()
            .unzip(),
        names => (
            names.to_vec(),
            names.iter().map(|name| column(&table, &[name])).collect::<Result<Vec<_>>>()?,
        ),
    };
    let figures = names.iter().map(|name| column(&table, &[name])).collect::<Result<Vec<_>>>()?;
    let conventions = table.settle(known, &figures[..1], &figures[1..])?;
    let mut reader =
        Reader { names, conventions, dates: HashMap::default(), spellings: [false; 2] };

    let (mut all, mut places, mut label) =
        (Vec::<Series>::new(), HashMap::<Box<[u8]>, usize>::default(), Vec::new());
    let visit = |Row { line, cells, ragged }: Row| {
        let group = &cells[figures.len()..];
        label.clear();
        for cell in group {
            match cell {
                Cell::Text(text) => label.extend_from_slice(text),
                other => label.extend_from_slice(other.text().as_bytes()),
            }
            label.push(0);
        }
        let place = places.get(&label[..]).copied().unwrap_or_else(|| {
            all.push(Series::new(group.iter().map(|cell| cell.text().into()).collect()));
            *places.entry(label[..].into()).or_insert(all.len() - 1)
        });
        let series = &mut all[place];
        let fault = match (ragged, reader.add(cells, series)) {
            (None, Ok(())) => return ControlFlow::Continue(()),
            (Some(fields), _) => format!(
                "line {line} has {fields} fields, and the header has {}",
                table.columns.len()
            ),
            (None, Err((place, cause))) => {
                let fault =
                    format!("line {line}: {} {} {cause}", reader.names[place], cells[place]);
                match cause {
                    Unreadable::DateOrder => {
                        return ControlFlow::Break(format!(
                            "{fault}; pass --date-order day_first or month_first"
                        ));
                    }
                    Unreadable::DecimalMark => {
                        return ControlFlow::Break(format!(
                            "{fault}; pass --decimal-comma true or false"
                        ));
                    }
                    _ => fault,
                }
            }
        };
        series.fault.get_or_insert(fault);
        ControlFlow::Continue(())
    };
    match table.scan(&[&figures[..], &groups].concat(), visit)? {
        Some(ambiguity) => Err(Error::Invalid(ambiguity)),
        None if all.is_empty() => Err(Error::Invalid("the file has no rows".into())),
        None => {
            all.iter_mut().for_each(|series| series.points.sort_by_key(|point| point.time));
            Ok(Groups { names: group_names, series: all })
        }
    }
}
