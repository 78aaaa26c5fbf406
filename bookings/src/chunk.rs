//! The packed form of `booking_chunks`, written and read.

use chrono::Datelike;
use paxcast_api::{Cabin, Class, Date, Flight};
use paxcast_forecasting::{Day, Record, date, day};
use paxcast_registry::db::CopyRows;

const EVENT_BYTES: usize = 7;

/// One validated row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Booking {
    pub departure: Date,
    pub days_before: u16,
    pub seats: i16,
    pub fare: Option<f32>,
    /// Never zero.
    pub id: Option<u64>,
}

impl Booking {
    pub fn booked(&self) -> Day {
        day(self.departure) - Day::from(self.days_before)
    }

    /// The first day of the departure's month.
    pub fn month(&self) -> Day {
        day(self.departure) - self.departure.day0() as Day
    }
}

pub struct ChunkBuilder {
    /// The caller's numbers for the keys that are in use.
    keys: Vec<u32>,
    booked: [Day; 2],
    events: Vec<u8>,
    fares: Vec<u8>,
    ids: Vec<u8>,
}

impl Default for ChunkBuilder {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            booked: [Day::MAX, Day::MIN],
            events: Vec::new(),
            fares: Vec::new(),
            ids: Vec::new(),
        }
    }
}

/// Where a chunk belongs.
pub struct Place {
    pub flight: Flight,
    pub month: Day,
    pub import: i64,
    pub part: i32,
}

impl ChunkBuilder {
    pub fn len(&self) -> usize {
        self.events.len() / EVENT_BYTES
    }

    pub fn keys(&self) -> &[u32] {
        &self.keys
    }

    pub fn push(&mut self, key: u32, booking: &Booking) {
        let index = self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        });
        if let Some(fare) = booking.fare {
            self.fares.resize(self.len() * size_of::<f32>(), NO_FARE);
            self.fares.extend(fare.to_be_bytes());
        }
        if let Some(id) = booking.id {
            self.ids.resize(self.len() * size_of::<u64>(), 0);
            self.ids.extend(id.to_be_bytes());
        }
        let ([a, b], [c, d], [e, f]) = (
            (index as u16).to_be_bytes(),
            booking.days_before.to_be_bytes(),
            booking.seats.to_be_bytes(),
        );
        self.events.extend([booking.departure.day0() as u8, a, b, c, d, e, f]);
        self.booked = [self.booked[0].min(booking.booked()), self.booked[1].max(booking.booked())];
    }

    pub fn write(mut self, rows: &mut CopyRows, place: Place, keys: &[(Cabin, Class)]) {
        let labels: Vec<_> = self
            .keys
            .iter()
            .map(|&key| keys[key as usize])
            .map(|(cabin, class)| format!("{cabin}/{class}"))
            .collect();
        let count = self.len();
        let filled = |mut bytes: Vec<u8>, width: usize, filler| {
            (!bytes.is_empty()).then(|| {
                bytes.resize(count * width, filler);
                bytes
            })
        };
        (rows
            .row(10)
            .field(place.flight)
            .field(date(place.month))
            .field(place.import)
            .field(place.part))
        .field(date(self.booked[0]))
        .field(date(self.booked[1]))
        .field(labels)
        .field(&self.events)
        .field(filled(std::mem::take(&mut self.fares), size_of::<f32>(), NO_FARE))
        .field(filled(self.ids, size_of::<u64>(), 0));
    }
}

/// Four of these are a NaN.
const NO_FARE: u8 = 0xff;

/// A stored chunk's columns.
pub struct Chunk<'a> {
    pub month: Day,
    pub events: &'a [u8],
    pub fares: &'a [u8],
    pub ids: &'a [u8],
}

impl Chunk<'_> {
    /// Each record, whose key is an index into the chunk's keys, with its id or zero.
    pub fn rows(&self) -> impl Iterator<Item = (Record, u64)> {
        let (fares, ids) = (self.fares.as_chunks().0, self.ids.as_chunks().0);
        self.events.as_chunks::<EVENT_BYTES>().0.iter().enumerate().map(
            move |(index, &[day, a, b, c, d, e, f])| {
                let record = Record {
                    departure: self.month + Day::from(day),
                    key: u16::from_be_bytes([a, b]),
                    days_before: u16::from_be_bytes([c, d]),
                    seats: i16::from_be_bytes([e, f]).into(),
                    fare: fares
                        .get(index)
                        .map(|&bytes| f32::from_be_bytes(bytes))
                        .filter(|fare| !fare.is_nan())
                        .unwrap_or(f32::NAN),
                };
                (record, ids.get(index).map_or(0, |&bytes| u64::from_be_bytes(bytes)))
            },
        )
    }
}
