//! From stored chunks to a flight's bookings: without what was withdrawn, replaced or repeated,
//! and with snapshots turned into events.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use futures::TryStreamExt;
use paxcast_api::{DateRange, Flight, ImportKind, problem};
use paxcast_forecasting::{Book, Day, Record, Records, day, parse_label};
use paxcast_registry::Result;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sqlx::{PgConnection, Row};

use crate::chunk::Chunk;
use crate::ledger::Entry;
use crate::{Bookings, Ledger, db};

/// How much of a flight's bookings to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reach {
    pub departures: DateRange,
    pub fares: bool,
}

/// A row that counts, unless its id has been seen.
pub(crate) struct Stored<'a> {
    pub entry: &'a Entry,
    /// Its key is an index into the keys of the `Records` that were passed along.
    pub record: Record,
    pub id: u64,
    pub id_space: u64,
    /// Within a stream, later than its entry's.
    pub import: i64,
}

/// The event ids of one month of departures. An id names an event within its flight's departure.
#[derive(Default)]
pub(crate) struct SeenIds {
    pub month: Day,
    ids: HashSet<(Day, u64)>,
    /// Kept only where there are several spaces of ids, across which a repeat is equal in all else too.
    events: Option<HashSet<Event>>,
}

/// Departure, id, key, days before and seats.
type Event = (Day, u64, u16, u16, i32);

impl SeenIds {
    pub fn is_repeat(&mut self, &Stored { record, id, id_space, .. }: &Stored) -> bool {
        let event = (record.departure, id, record.key, record.days_before, record.seats);
        id != 0
            && (!self.ids.insert((record.departure, id ^ id_space))
                || self.events.as_mut().is_some_and(|events| !events.insert(event)))
    }
}

/// Visits a flight's rows that are neither withdrawn nor replaced, earlier imports first.
pub(crate) async fn scan(
    db: &mut PgConnection,
    ledger: &Ledger,
    found: &mut Records,
    reach: Reach,
    booked_near: DateRange,
    mut visit: impl FnMut(&mut Records, &mut SeenIds, Stored),
) -> Result<()> {
    let (flight, mut seen) = (found.flight, SeenIds::default());
    seen.events = ledger.has_id_spaces.then(HashSet::default);
    let days = |range: DateRange| day(range.first)..=day(range.last);
    let wanted = days(reach.departures);
    let mut chunks = db::chunks(db, flight, ledger.state, reach, booked_near);
    while let Some(row) = chunks.try_next().await? {
        let import = row.try_get(1)?;
        let Some(entry) = ledger.entry(import) else { continue };
        let id_space = entry.id_space();
        let damaged = || {
            problem!(Damaged, "the stored bookings of {flight} are damaged; run `paxcast verify`")
        };
        let keys = row
            .try_get::<Vec<String>, _>(2)?
            .into_iter()
            .map(|label| Some(found.key_index(parse_label(&label)?)));
        let keys: Vec<_> = keys.collect::<Option<_>>().ok_or_else(damaged)?;
        let optional =
            |column| row.try_get::<Option<&[u8]>, _>(column).map(Option::unwrap_or_default);
        let chunk = Chunk {
            month: day(row.try_get(0)?),
            events: row.try_get(3)?,
            fares: optional(4)?,
            ids: optional(5)?,
        };
        if std::mem::replace(&mut seen.month, chunk.month) != chunk.month {
            seen.ids.clear();
            seen.events.iter_mut().for_each(HashSet::clear);
        }
        let masks: Vec<_> = ledger
            .replacing
            .iter()
            .filter_map(|later| Some((later, later.mask_over(entry, flight)?)))
            .collect();
        for (mut record, id) in
            chunk.rows().filter(|(record, _)| wanted.contains(&record.departure))
        {
            record.key = *keys.get(usize::from(record.key)).ok_or_else(damaged)?;
            if !masks.iter().any(|(later, mask)| {
                later.covers(mask, flight, found.keys[usize::from(record.key)], record)
            }) {
                visit(found, &mut seen, Stored { entry, record, id, id_space, import });
            }
        }
    }
    Ok(())
}

/// Adds the events that bring each departure's total to what its snapshots say.
fn apply_snapshots(events: &mut Vec<Record>, levels: Vec<Record>) {
    let mut rows: Vec<_> = events
        .drain(..)
        .map(|event| (event, false))
        .chain(levels.into_iter().map(|level| (level, true)))
        .collect();
    // Stable, so that of two snapshots for one day the later import's comes last.
    let place =
        |(row, is_level): &(Record, bool)| (row.key, row.departure, row.booked(), *is_level);
    rows.sort_by_key(place);
    for curve in rows.chunk_by(|(a, _), (b, _)| (a.key, a.departure) == (b.key, b.departure)) {
        let (mut on_hand, start) = (0, events.len());
        for (index, entry @ &(row, is_level)) in curve.iter().enumerate() {
            let seats = if is_level { row.seats - on_hand } else { row.seats };
            let superseded = curve.get(index + 1).is_some_and(|next| place(next) == place(entry));
            // The first snapshot is kept even if it is zero: it shows that the flight operates.
            if !is_level || !(superseded || (seats == 0 && events.len() > start)) {
                events.push(Record { seats, ..row });
                on_hand += seats;
            }
        }
    }
}

impl Bookings {
    pub async fn records(&self, ledger: &Ledger, flight: Flight, reach: Reach) -> Result<Records> {
        let mut newest = None;
        let (mut found, mut levels, mut imports, mut last) =
            (Records::new(flight), Vec::new(), BTreeSet::new(), 0);
        let collect = |found: &mut Records, seen: &mut SeenIds, row: Stored| {
            match row.entry.kind {
                _ if seen.is_repeat(&row) => return,
                ImportKind::Events => found.records.push(row.record),
                ImportKind::Snapshots => levels.push(row.record),
                ImportKind::Schedule => found.scheduled.push(row.record.departure),
            }
            if std::mem::replace(&mut last, row.import) != last {
                imports.insert(row.entry.origin);
                newest = newest.max(Some(last));
            }
        };
        scan(
            &mut *self.registry.pool.acquire().await?,
            ledger,
            &mut found,
            reach,
            DateRange::ALL,
            collect,
        )
        .await?;
        imports.extend(newest);
        found.imports = imports.into_iter().collect();
        if levels.is_empty() {
            return Ok(found);
        }
        let convert = move || {
            apply_snapshots(&mut found.records, levels);
            found
        };
        Ok(tokio::task::spawn_blocking(convert).await?)
    }

    /// Reads a flight once, for work that goes through the whole fleet.
    pub async fn read_book(
        &self,
        ledger: &Ledger,
        flight: Flight,
        reach: Reach,
    ) -> Result<Arc<Book>> {
        let records = self.records(ledger, flight, reach).await?;
        Ok(tokio::task::spawn_blocking(|| Arc::new(Book::new(records))).await?)
    }

    /// Like [`Bookings::read_book`], and keeps it for the next caller.
    pub async fn book(&self, ledger: &Ledger, flight: Flight, reach: Reach) -> Result<Arc<Book>> {
        self.books
            .get_or_insert_async(
                &(ledger.state, flight, reach),
                self.read_book(ledger, flight, reach),
            )
            .await
    }
}

#[derive(Clone)]
pub struct ByMemory;

impl<K> Weighter<K, Arc<Book>> for ByMemory {
    fn weight(&self, _: &K, book: &Arc<Book>) -> u64 {
        book.memory() as u64
    }
}

pub type BookCache = Cache<(i64, Flight, Reach), Arc<Book>, ByMemory>;

pub fn book_cache() -> BookCache {
    Cache::with_weighter(64, 64 << 20, ByMemory)
}
