//! Validates one row of any source into a booking.

use std::fmt::Display;
use std::hash::Hash;

use foldhash::HashMap;
use paxcast_api::{Cabin, Class, Date, Flight, ImportKind, Problem};
use paxcast_tables::{Cell, Conventions, Unreadable};

use super::filter::{Filter, admits, spans};
use super::mapping::{FIELDS, Field, Layout, Source};
use super::{EARLIEST, LATEST};
use crate::chunk::Booking;

const LONGEST_LEAD_DAYS: i64 = 3660;
/// The cabin or class of a file that has none.
const UNDIVIDED: &[u8] = b"ALL";

/// Why a row cannot be used.
pub enum Fault {
    Bad(String),
    /// The file can be read in two ways, so that skipping the row would be no answer.
    Undecided(String),
}

/// Numbers distinct values, and remembers which spelling gave which, since most rows repeat some.
pub struct Interned<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, u32>,
    spellings: HashMap<Box<[u8]>, u32>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashMap::default(), spellings: HashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Interned<T> {
    const MAX_SPELLINGS: usize = 1 << 16;

    fn get<E>(&mut self, spelling: &[u8], parse: impl FnOnce() -> Result<T, E>) -> Result<u32, E> {
        if let Some(number) = self.spellings.get(spelling) {
            return Ok(*number);
        }
        let value = parse()?;
        let number = *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        });
        if self.spellings.len() < Self::MAX_SPELLINGS && spelling.len() <= 128 {
            self.spellings.insert(spelling.into(), number);
        }
        Ok(number)
    }
}

#[derive(Default)]
pub struct Names {
    pub flights: Interned<Flight>,
    pub keys: Interned<(Cabin, Class)>,
    dates: Interned<Date>,
    /// Several cells' text, joined.
    spelling: Vec<u8>,
}

/// A booking with the numbers of its flight and key in [`Names`].
pub struct Parsed {
    pub flight: u32,
    pub key: u32,
    pub booking: Booking,
}

pub struct RowReader<'a> {
    kind: ImportKind,
    /// For each field, its place among the cells or its constant.
    sources: [Option<Source>; FIELDS.len()],
    conventions: &'a Conventions,
}

impl<'a> RowReader<'a> {
    /// Rows must then hold the cells of `layout.columns(FIELDS)`.
    pub fn new(layout: &Layout, conventions: &'a Conventions) -> Self {
        let mut places = 0..;
        let sources = std::array::from_fn(|field| match layout.sources.get(&FIELDS[field])? {
            Source::Column(_) => places.next().map(Source::Column),
            constant => Some(constant.clone()),
        });
        Self { kind: layout.kind, sources, conventions }
    }

    /// `None` for a row that the filter leaves out.
    pub fn read(
        &self,
        cells: &[Cell],
        filter: &Filter,
        names: &mut Names,
    ) -> Result<Option<Parsed>, Fault> {
        let find = |field: Field| {
            self.sources[field as usize].as_ref().map(|source| match source {
                Source::Column(place) => cells[*place],
                Source::Constant(text) => Cell::Text(text.as_bytes()),
            })
        };
        let cell = |field: Field| find(field).unwrap_or(Cell::Empty);
        let bad = |field: Field, cause: &dyn Display| {
            Fault::Bad(format!("{field} {} {cause}", cell(field)))
        };
        let unreadable = |field: Field, cause: Unreadable| match cause {
            Unreadable::Empty => Fault::Bad(format!("{field} is empty")),
            Unreadable::DateOrder => Fault::Undecided(format!(
                "{field} {} {cause}; pass --date-order day_first or month_first",
                cell(field)
            )),
            Unreadable::DecimalMark => Fault::Undecided(format!(
                "{field} {} {cause}; set decimal_comma in a mapping file",
                cell(field)
            )),
            _ => bad(field, &cause),
        };
        let misnamed = |problem: Problem| Fault::Bad(problem.message);
        let Names { flights, keys, dates, spelling } = names;

        match (find(Field::Flight), find(Field::Carrier)) {
            (Some(flight), Some(carrier)) if lacks_carrier(&flight.text(), &carrier.text()) => {
                if carrier == Cell::Empty {
                    return Err(unreadable(Field::Carrier, Unreadable::Empty));
                }
                join(spelling, &[carrier, flight], b"");
            }
            (Some(flight), _) => join(spelling, &[flight], b""),
            (None, _) => join(spelling, &[cell(Field::Origin), cell(Field::Destination)], b"-"),
        }
        let parts = if find(Field::Flight).is_some() {
            [Field::Flight; 2]
        } else {
            [Field::Origin, Field::Destination]
        };
        if let Some(field) = parts.into_iter().find(|field| cell(*field) == Cell::Empty) {
            return Err(unreadable(field, Unreadable::Empty));
        }
        let flight = flights
            .get(spelling, || String::from_utf8_lossy(spelling).parse())
            .map_err(misnamed)?;
        let lies_in = |wanted: &std::collections::BTreeSet<String>, field| {
            wanted.is_empty() || wanted.contains(&cell(field).text().to_uppercase())
        };
        if !admits(&filter.flights, &flights.values[flight as usize])
            || !lies_in(&filter.origins, Field::Origin)
            || !lies_in(&filter.destinations, Field::Destination)
        {
            return Ok(None);
        }

        let mut date = |field: Field| {
            let parse =
                || cell(field).date(self.conventions).map_err(|cause| unreadable(field, cause));
            let date = match cell(field) {
                Cell::Text(text) => {
                    dates.get(text, parse).map(|number| dates.values[number as usize])?
                }
                _ => parse()?,
            };
            if (EARLIEST..=LATEST).contains(&date) {
                Ok(date)
            } else {
                Err(bad(field, &format!("is not between {EARLIEST} and {LATEST}")))
            }
        };
        let departure = date(Field::DepartureDate)?;
        if !spans(&filter.departures, departure) {
            return Ok(None);
        }
        let booked =
            if self.kind == ImportKind::Schedule { departure } else { date(Field::BookedOn)? };
        let [cabin, class] = [Field::Cabin, Field::BookingClass]
            .map(|field| find(field).unwrap_or(Cell::Text(UNDIVIDED)));
        join(spelling, &[cabin, class], b"/");
        let key = keys
            .get(spelling, || Ok((cabin.text().parse()?, class.text().parse()?)))
            .map_err(misnamed)?;
        let (cabin, class) = &keys.values[key as usize];
        if !spans(&filter.booked, booked)
            || !admits(&filter.cabins, cabin)
            || !admits(&filter.classes, class)
        {
            return Ok(None);
        }

        let days_before = match i64::from(departure.to_epoch_days() - booked.to_epoch_days()) {
            ..0 => {
                return Err(bad(
                    Field::BookedOn,
                    &format!("is after the departure on {departure}"),
                ));
            }
            days @ ..=LONGEST_LEAD_DAYS => days as u16,
            _ => {
                return Err(bad(
                    Field::BookedOn,
                    &format!("is more than {LONGEST_LEAD_DAYS} days before the departure"),
                ));
            }
        };
        let count = |field: Field| {
            let number = cell(field)
                .whole_number(self.conventions)
                .map_err(|cause| unreadable(field, cause))?;
            i16::try_from(number)
                .map_err(|_| bad(field, &format!("is beyond the limit of {}", i16::MAX)))
        };
        let seats = match self.kind {
            ImportKind::Events => count(Field::Seats)?,
            ImportKind::Snapshots => count(Field::OnHand)?,
            ImportKind::Schedule => 0,
        };
        let fare = Some(cell(Field::Fare)).filter(|fare| !fare.is_missing()).map(|fare| {
            let fare = fare
                .number(self.conventions)
                .map_err(|cause| unreadable(Field::Fare, cause))? as f32;
            if fare.is_finite() {
                Ok(fare)
            } else {
                Err(unreadable(Field::Fare, Unreadable::NotNumber))
            }
        });
        if matches!(cell(Field::EventId), Cell::Float(id) if id.abs() >= (1u64 << 53) as f64) {
            return Err(bad(
                Field::EventId,
                &"has lost digits as a floating-point number; send it as text",
            ));
        }
        let id = Some(cell(Field::EventId)).filter(|id| !id.is_missing()).map(|id| {
            join(spelling, &[id], b"");
            xxhash_rust::xxh3::xxh3_64(spelling).max(1)
        });
        Ok(Some(Parsed {
            flight,
            key,
            booking: Booking { departure, days_before, seats, fare: fare.transpose()?, id },
        }))
    }
}

fn lacks_carrier(flight: &str, carrier: &str) -> bool {
    flight.parse::<u32>().is_ok()
        || !flight.get(..carrier.len()).is_some_and(|start| start.eq_ignore_ascii_case(carrier))
}

#[inline]
fn join(into: &mut Vec<u8>, cells: &[Cell], separator: &[u8]) {
    into.clear();
    for (index, cell) in cells.iter().enumerate() {
        into.extend_from_slice(if index > 0 { separator } else { b"" });
        match cell {
            Cell::Text(text) => into.extend_from_slice(text),
            other => into.extend_from_slice(other.text().as_bytes()),
        }
    }
}
