//! Gathers bookings into chunks, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use chrono::Datelike;
use foldhash::HashMap;
use paxcast_api::{Cabin, Class, DateRange, Digest, Flight, Hasher, Problem, problem};
use paxcast_forecasting::{Day, date, day};
use paxcast_registry::db::CopyRows;
use tokio::sync::mpsc::Sender;

use super::rows::{Names, Parsed};
use crate::chunk::{ChunkBuilder, Place};

/// About 100 MiB at most. A file in the order of booking fills every flight's chunks at once, and
/// the more that can wait, the fewer and larger they are.
const WAITING_ROWS: usize = 4 << 20;
const WAITING_CHUNKS: usize = 200_000;
const CHUNK_ROWS: usize = 1 << 16;
const PARCEL_BYTES: usize = 4 << 20;

/// Chunks on their way to Postgres, with the years that they need partitions for.
#[derive(Default)]
pub struct Parcel {
    pub rows: CopyRows,
    pub years: BTreeSet<i32>,
}

/// What an import covers.
pub struct Extent {
    pub rows: u64,
    pub rows_with_id: u64,
    pub departures: DateRange,
    pub booked: DateRange,
    pub keys: BTreeMap<Flight, BTreeSet<(Cabin, Class)>>,
    /// Of the chunks' rows in the binary form of `COPY`, in the order of their parts.
    pub digest: Digest,
}

pub struct Buffer {
    import: i64,
    out: Sender<Parcel>,
    parcel: Parcel,
    chunks: HashMap<(u32, Day), ChunkBuilder>,
    waiting: usize,
    parts: i32,
    /// The first and last departure, then the first and last day of booking.
    days: [Day; 4],
    extent: Extent,
    hasher: Hasher,
}

impl Buffer {
    pub fn new(import: i64, out: Sender<Parcel>) -> Self {
        let extent = Extent {
            rows: 0,
            rows_with_id: 0,
            departures: DateRange::ALL,
            booked: DateRange::ALL,
            keys: BTreeMap::new(),
            digest: Digest::default(),
        };
        let days = [Day::MAX, Day::MIN, Day::MAX, Day::MIN];
        Self {
            import,
            out,
            parcel: Parcel::default(),
            chunks: HashMap::default(),
            waiting: 0,
            parts: 0,
            days,
            extent,
            hasher: Hasher::default(),
        }
    }

    /// Blocks while Postgres is behind.
    pub fn push(
        &mut self,
        Parsed { flight, key, booking }: &Parsed,
        names: &Names,
    ) -> Result<(), Problem> {
        let (departure, booked, [a, b, c, d]) =
            (day(booking.departure), booking.booked(), self.days);
        self.days = [a.min(departure), b.max(departure), c.min(booked), d.max(booked)];
        self.extent.rows += 1;
        self.extent.rows_with_id += u64::from(booking.id.is_some());
        self.waiting += 1;
        let place = (*flight, booking.month());
        let chunk = self.chunks.entry(place).or_default();
        chunk.push(*key, booking);
        if chunk.len() == CHUNK_ROWS {
            let full = std::mem::take(chunk);
            self.write(place, full, names)?;
        }
        if self.waiting >= WAITING_ROWS || self.chunks.len() >= WAITING_CHUNKS {
            self.flush(names)
        } else {
            Ok(())
        }
    }

    fn flush(&mut self, names: &Names) -> Result<(), Problem> {
        let mut chunks: Vec<_> = self.chunks.drain().filter(|(_, chunk)| chunk.len() > 0).collect();
        chunks.sort_unstable_by_key(|(place, _)| *place);
        chunks.into_iter().try_for_each(|(place, chunk)| self.write(place, chunk, names))
    }

    fn write(
        &mut self,
        (flight, month): (u32, Day),
        chunk: ChunkBuilder,
        names: &Names,
    ) -> Result<(), Problem> {
        let flight = names.flights.values[flight as usize];
        self.extent
            .keys
            .entry(flight)
            .or_default()
            .extend(chunk.keys().iter().map(|&key| names.keys.values[key as usize]));
        self.waiting -= chunk.len();
        self.parts += 1;
        self.parcel.years.insert(date(month).year());
        chunk.write(
            &mut self.parcel.rows,
            Place { flight, month, import: self.import, part: self.parts },
            &names.keys.values,
        );
        if self.parcel.rows.bytes().len() >= PARCEL_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<(), Problem> {
        self.hasher.update(self.parcel.rows.bytes());
        self.out
            .blocking_send(std::mem::take(&mut self.parcel))
            .map_err(|_| problem!(Unavailable, "the import was abandoned"))
    }

    pub fn finish(mut self, names: &Names) -> Result<Extent, Problem> {
        self.flush(names)?;
        self.send()?;
        let [a, b, c, d] = self.days.map(date);
        let range =
            |first, last| if first <= last { DateRange { first, last } } else { DateRange::ALL };
        Ok(Extent {
            departures: range(a, b),
            booked: range(c, d),
            digest: self.hasher.finish(),
            ..self.extent
        })
    }
}
