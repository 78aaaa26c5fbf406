//! Reads a whole file, on a thread that may block.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;

use paxcast_api::{
    BadRow, DateOrder, Digest, ImportKind, ImportOptions, Problem, Reading, problem, require,
};
use paxcast_forecasting::date;
use paxcast_tables::{Conventions, Field as Value, Format, Kind, Row, Table, Writer};

use super::buffer::{Buffer, Extent};
use super::filter::Filter;
use super::mapping::{FIELDS, Field, Layout, Mapping};
use super::rows::{Fault, Names, Parsed, RowReader};

const MAX_FLIGHTS: usize = 100_000;
const MAX_KEYS: usize = 1000;
const SAMPLE_ROWS: usize = 5;
const NAMED_BAD_ROWS: usize = 20;

/// A file, and how it is to be read.
pub struct Plan {
    table: Table,
    pub layout: Layout,
    conventions: Conventions,
    pub filter: Filter,
}

pub struct Outcome {
    pub extent: Extent,
    pub reading: Reading,
    pub rejected: u64,
}

fn unreadable(error: paxcast_tables::Error) -> Problem {
    problem!(Invalid, "cannot read the file: {error}")
}

impl Plan {
    pub fn new(path: &Path, options: &ImportOptions) -> Result<Self, Problem> {
        let mut mapping = Mapping::parse(options.mapping.as_deref().unwrap_or_default())?;
        (mapping.kind, mapping.date_order) =
            (options.kind.or(mapping.kind), options.date_order.or(mapping.date_order));
        // Postgres writes no decimal commas and no thousands separators.
        mapping.decimal_comma = mapping.decimal_comma.or(options.source.as_ref().map(|_| false));
        let filter = Filter::parse(&options.conditions)?;
        let table = Table::open(path, |name| mapping.expects(name)).map_err(unreadable)?;
        let layout = mapping.apply(&table.columns, "file")?;
        let dates = layout.columns(&[Field::DepartureDate, Field::BookedOn]);
        let numbers = layout.columns(&[Field::Seats, Field::OnHand, Field::Fare]);
        let conventions =
            table.settle(mapping.conventions(), &dates, &numbers).map_err(unreadable)?;
        Ok(Self { table, layout, conventions, filter })
    }

    /// Equal for two readings of one file that give the same rows.
    pub fn identity(&self) -> Digest {
        let Conventions { day_first, decimal_comma, date_format } = &self.conventions;
        Digest::of_json(&(&self.layout, &self.filter, day_first, decimal_comma, date_format))
    }

    /// With `rejects`, bad rows go there as CSV. Without, the first few end the reading.
    pub fn read(&self, mut buffer: Buffer, rejects: Option<&File>) -> Result<Outcome, Problem> {
        let (reader, columns) =
            (RowReader::new(&self.layout, &self.conventions), self.layout.columns(FIELDS));
        let header = ["line", "cause"]
            .into_iter()
            .chain(columns.iter().map(|&column| self.table.columns[column].as_str()));
        let header: Vec<_> = header.map(|name| (name, Kind::Text)).collect();
        let mut rejects = rejects
            .map(|file| Writer::new(Format::Csv, file, &header))
            .transpose()
            .map_err(unreadable)?;
        let (mut names, mut reading, mut rejected) = (Names::default(), Reading::default(), 0);

        let mut visit = |row: Row| {
            let parsed = match row.ragged {
                Some(fields) => Err(Fault::Bad(format!(
                    "it has {fields} fields, and the header has {}",
                    self.table.columns.len()
                ))),
                None => reader.read(row.cells, &self.filter, &mut names),
            };
            match parsed {
                Ok(None) => reading.filtered += 1,
                Ok(Some(parsed)) => {
                    if reading.sample.len() < SAMPLE_ROWS {
                        reading.sample.push(self.describe(&parsed, &names));
                    }
                    check_variety(&names)?;
                    buffer.push(&parsed, &names)?;
                }
                Err(Fault::Undecided(cause)) => {
                    return Err(problem!(Ambiguous, "line {}: {cause}", row.line));
                }
                Err(Fault::Bad(cause)) => {
                    rejected += 1;
                    if let Some(out) = &mut rejects {
                        let texts: Vec<_> = [row.line.to_string().into(), cause.as_str().into()]
                            .into_iter()
                            .chain(row.cells.iter().map(|cell| cell.text()))
                            .collect();
                        out.row(&texts.iter().map(|text| Value::Text(text)).collect::<Vec<_>>())
                            .map_err(unreadable)?;
                    }
                    match reading.bad_rows.len() {
                        ..NAMED_BAD_ROWS => reading.bad_rows.push(BadRow { line: row.line, cause }),
                        _ if rejects.is_none() => {
                            return Err(refusal(&reading.bad_rows, "\n  and more"));
                        }
                        _ => {}
                    }
                }
            }
            Ok(())
        };
        let stopped = self.table.scan(&columns, |row| {
            visit(row).map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        stopped.map_err(unreadable)?.map_or(Ok(()), Err)?;
        let skips_bad_rows = rejects.map(Writer::finish).transpose().map_err(unreadable)?.is_some();
        let extent = buffer.finish(&names)?;
        if rejected > 0 && (!skips_bad_rows || extent.rows == 0) {
            return Err(refusal(&reading.bad_rows, ""));
        }
        reading.fields = self.layout.describe(&self.table);
        let unused = (0..self.table.columns.len()).filter(|column| !columns.contains(column));
        reading.unused_columns = unused.map(|column| self.table.columns[column].clone()).collect();
        reading.flights = extent.keys.len();
        reading.date_order = self
            .conventions
            .day_first
            .map(|day| if day { DateOrder::DayFirst } else { DateOrder::MonthFirst });
        Ok(Outcome { extent, reading, rejected })
    }

    fn describe(&self, Parsed { flight, key, booking }: &Parsed, names: &Names) -> String {
        let (flight, (cabin, class)) =
            (names.flights.values[*flight as usize], names.keys.values[*key as usize]);
        let (departure, seats, booked) = (booking.departure, booking.seats, date(booking.booked()));
        let fare = booking.fare.map(|fare| format!(" at {fare}")).unwrap_or_default();
        match self.layout.kind {
            ImportKind::Events => format!(
                "{flight}/{cabin}/{class} departing {departure}: {seats:+} on {booked}{fare}"
            ),
            ImportKind::Snapshots => format!(
                "{flight}/{cabin}/{class} departing {departure}: {seats} on hand on {booked}"
            ),
            ImportKind::Schedule => format!("{flight} operates on {departure}"),
        }
    }
}

fn refusal(rows: &[BadRow], ending: &str) -> Problem {
    let lines: String =
        rows.iter().map(|BadRow { line, cause }| format!("\n  line {line}: {cause}")).collect();
    problem!(
        BadRows,
        "nothing was imported; mend these rows, or set them aside with --rejects FILE:{lines}{ending}"
    )
}

fn check_variety(names: &Names) -> Result<(), Problem> {
    require!(
        names.flights.values.len() <= MAX_FLIGHTS,
        TooLarge,
        "the file has more than {MAX_FLIGHTS} flights; is that the right column?"
    );
    require!(
        names.keys.values.len() <= MAX_KEYS,
        TooLarge,
        "the file has more than {MAX_KEYS} cabins and classes; are those the right columns?"
    );
    Ok(())
}
