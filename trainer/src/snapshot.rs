//! The bookings that a model was fitted to, as Parquet in one canonical order.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use paxcast_api::client::Content;
use paxcast_api::{DatasetRole, DatasetUse, Digest, Scope};
use paxcast_forecasting::{Book, Day, Event, MEMORY_DAYS, date};
use paxcast_tables::{Field, Format, Kind, Writer};
use tempfile::NamedTempFile;

use crate::{Result, unwritable};

/// The clean layout of a bookings file.
pub const BOOKING_COLUMNS: [(&str, Kind); 7] = [
    ("flight", Kind::Text),
    ("departure_date", Kind::Date),
    ("cabin", Kind::Text),
    ("booking_class", Kind::Text),
    ("booked_on", Kind::Date),
    ("seats", Kind::Integer),
    ("fare", Kind::Float),
];

/// Some keys' events for some departures, as known on one day.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Slice {
    pub scope: Scope,
    pub departures: RangeInclusive<Day>,
    pub today: Day,
    pub fares: bool,
}

/// The books of a scope's flights.
pub fn books_in(books: &[Book], scope: Scope) -> impl Iterator<Item = &Book> {
    books.iter().filter(move |book| scope.flight().is_none_or(|flight| flight == book.flight))
}

type Snapshot = (DatasetUse, Content);

/// Writes each slice of some books once.
pub struct Snapshots {
    pub books: Arc<[Book]>,
    /// The whole fleet's lie in temporary files.
    fleet: Mutex<HashMap<Slice, (Snapshot, NamedTempFile)>>,
}

impl Snapshots {
    pub fn new(books: Arc<[Book]>) -> Self {
        Self { books, fleet: Mutex::default() }
    }

    pub fn get(&self, role: DatasetRole, slice: &Slice) -> Result<Snapshot> {
        let describe = |digest, size| {
            let imports: BTreeSet<_> = books_in(&self.books, slice.scope)
                .flat_map(|book| &book.imports)
                .copied()
                .collect();
            let name = format!(
                "{} as of {}.parquet",
                slice.scope.to_string().replace('/', "-").replace('*', "all"),
                date(slice.today)
            );
            DatasetUse {
                role,
                name,
                digest,
                size,
                content: None,
                imports: imports.into_iter().collect(),
            }
        };
        if slice.scope.flight().is_some() {
            let bytes = self.write(slice, Vec::new())?;
            return Ok((
                describe(Digest::of(&bytes), bytes.len() as u64),
                Content::Memory(bytes.into()),
            ));
        }
        let mut fleet = self.fleet.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if !fleet.contains_key(slice) {
            let file = self.write(slice, NamedTempFile::new().map_err(unwritable)?)?;
            let (digest, size) = file.reopen().and_then(Digest::of_reader).map_err(unwritable)?;
            fleet.insert(
                slice.clone(),
                ((describe(digest, size), Content::File(file.path().into(), size)), file),
            );
        }
        let ((dataset, content), _) = &fleet[slice];
        Ok((DatasetUse { role, ..dataset.clone() }, content.clone()))
    }

    fn write<W: Write + Send>(&self, slice: &Slice, out: W) -> Result<W> {
        let width = BOOKING_COLUMNS.len() - usize::from(!slice.fares);
        let mut writer =
            Writer::new(Format::Parquet, out, &BOOKING_COLUMNS[..width]).map_err(unwritable)?;
        // Looking a date up is several times quicker than working it out for each row.
        let past: Vec<_> = (0..1024).map(|age| date(slice.today - age)).collect();
        let booked_on =
            |day| past.get((slice.today - day) as usize).copied().unwrap_or_else(|| date(day));
        for book in books_in(&self.books, slice.scope) {
            // A key that has since been retired was learned from too.
            let since = (slice.today - MEMORY_DAYS).min(*slice.departures.start());
            let all = book.as_of(slice.today).series_since(since);
            let all: Vec<_> =
                all.filter(|series| slice.scope.covers(series.key().into())).collect();
            for (index, series) in all.iter().enumerate() {
                let key = series.key();
                for curve in series.curves(slice.departures.clone()) {
                    // A departure that operated without a booking is part of the data too.
                    let is_silent = curve.events.is_empty()
                        && index + 1 == all.len()
                        && all
                            .iter()
                            .all(|other| other.curve_or_empty(curve.departure).events.is_empty());
                    let marker = [Event {
                        booked: curve.departure.min(slice.today),
                        seats: 0,
                        fare: f32::NAN,
                    }];
                    let departure = date(curve.departure);
                    for event in if is_silent { &marker } else { curve.events } {
                        let row = [
                            Field::Text(key.flight.as_str()),
                            Field::Date(departure),
                            Field::Text(key.cabin.as_str()),
                            Field::Text(key.class.as_str()),
                            Field::Date(booked_on(event.booked)),
                            Field::Integer(event.seats),
                            Field::Float(event.fare),
                        ];
                        writer.row(&row[..width]).map_err(unwritable)?;
                    }
                }
            }
        }
        writer.finish().map_err(unwritable)
    }
}

#[cfg(test)]
mod tests {
    use paxcast_forecasting::{Record, Records, parse_label};

    use super::*;

    #[test]
    fn a_key_that_has_been_retired_is_part_of_the_data() {
        let (today, long_ago) = (20_000, 20_000 - MEMORY_DAYS - 10);
        let digest = |seats| {
            let mut records = Records::new("SU1".parse().unwrap());
            for (label, departure, seats) in [("Y/M", today, 1), ("Y/Q", long_ago, seats)] {
                let key = records.key_index(parse_label(label).unwrap());
                records.records.push(Record {
                    departure,
                    key,
                    days_before: 1,
                    seats,
                    fare: f32::NAN,
                });
            }
            let scope = Scope::of_flight(records.flight);
            let slice = Slice { scope, departures: long_ago..=today, today, fares: false };
            Snapshots::new([Book::new(records)].into())
                .get(DatasetRole::Train, &slice)
                .unwrap()
                .0
                .digest
        };
        assert_ne!(digest(1), digest(2));
    }
}
