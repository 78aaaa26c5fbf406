//! Which imports count in one state of the bookings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::TryStreamExt;
use paxcast_api::{
    BookingsSummary, Cabin, Class, Date, DateRange, Flight, Import, ImportKind, Problem, Vantage,
    problem, require,
};
use paxcast_forecasting::{Record, date};
use paxcast_registry::Result;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection};

use crate::import::spans;
use crate::{Bookings, db};

#[derive(Debug, Clone, FromRow)]
pub struct Entry {
    pub import: i64,
    /// The import that stands for it in lineage.
    pub origin: i64,
    pub feed: Option<String>,
    pub kind: ImportKind,
    pub departures: DateRange,
    pub booked: DateRange,
    /// In order.
    pub flights: Vec<Flight>,
    /// Only for an import that replaces earlier rows.
    #[sqlx(json(nullable))]
    pub mask: Option<Mask>,
}

/// What a file speaks for, within its first and last dates.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mask {
    pub keys: BTreeMap<Flight, BTreeSet<(Cabin, Class)>>,
    /// Those that `where` kept; none for all.
    pub departures: BTreeSet<DateRange>,
    pub booked: BTreeSet<DateRange>,
}

impl Entry {
    pub fn new(import: &Import, extent: &crate::import::Extent) -> Self {
        let (&Import { import: number, kind, departures, booked, .. }, feed) =
            (import, import.feed.clone());
        Self {
            import: number,
            origin: number,
            feed,
            kind,
            departures,
            booked,
            flights: extent.keys.keys().copied().collect(),
            mask: None,
        }
    }

    pub fn feed_from(&self, system: &str) -> Option<&String> {
        self.feed.as_ref().filter(|feed| feed.starts_with(system))
    }

    /// Databases number their rows from 1, so each one's event ids are its own. All others share 0.
    pub fn id_space(&self) -> u64 {
        self.feed_from("postgres").map_or(0, |feed| xxhash_rust::xxh3::xxh3_64(feed.as_bytes()))
    }

    /// Whether this import may hide rows of an earlier one. Schedules replace only schedules.
    pub fn mask_over(&self, earlier: &Self, flight: Flight) -> Option<&Mask> {
        let alike = (self.kind == ImportKind::Schedule) == (earlier.kind == ImportKind::Schedule);
        self.mask
            .as_ref()
            .filter(|mask| alike && self.import > earlier.import && mask.keys.contains_key(&flight))
    }

    pub fn covers(&self, mask: &Mask, flight: Flight, key: (Cabin, Class), record: Record) -> bool {
        let (departure, booked) = (date(record.departure), date(record.booked()));
        self.departures.contains(departure)
            && self.booked.contains(booked)
            && spans(&mask.departures, departure)
            && spans(&mask.booked, booked)
            && mask.keys.get(&flight).is_some_and(|keys| keys.contains(&key))
    }
}

/// A state never changes, so its ledger does not either.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    pub state: i64,
    /// In order.
    pub flights: Arc<[Flight]>,
    last_booked: Option<Date>,
    /// Each stands for the imports up to the next, which keeps a stream's many batches small.
    stretches: BTreeMap<i64, Arc<Entry>>,
    withdrawn: BTreeSet<i64>,
    pub(crate) replacing: Vec<Arc<Entry>>,
    pub(crate) has_id_spaces: bool,
}

impl Ledger {
    /// Goes on from an earlier state's ledger, unless something has been withdrawn since.
    pub(crate) async fn read(
        db: &mut PgConnection,
        earlier: Option<Arc<Self>>,
        state: i64,
    ) -> Result<Self> {
        let withdrawn = BTreeSet::from_iter(db::withdrawn(db, state).await?);
        let earlier =
            earlier.filter(|earlier| earlier.state <= state && earlier.withdrawn == withdrawn);
        let mut ledger =
            earlier.map_or(Self { withdrawn, ..Self::default() }, Arc::unwrap_or_clone);
        let (mut entries, mut flights) = (
            db::entries(db, [ledger.state, state]),
            BTreeSet::from_iter(ledger.flights.iter().copied()),
        );
        while let Some(mut entry) = entries.try_next().await? {
            if !ledger.withdrawn.contains(&entry.import) {
                flights.extend(std::mem::take(&mut entry.flights));
                ledger.add(entry);
            }
        }
        Ok(Self { state, flights: flights.into_iter().collect(), ..ledger })
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        self.last_booked =
            self.last_booked.max((entry.kind != ImportKind::Schedule).then_some(entry.booked.last));
        if self.stretches.last_key_value().is_none_or(|(_, last)| last.origin != entry.origin) {
            let entry = Arc::new(entry);
            self.has_id_spaces |= entry.id_space() != 0;
            self.replacing.extend(entry.mask.is_some().then(|| entry.clone()));
            self.stretches.insert(entry.import, entry);
        }
    }

    /// `None` for an import that does not count.
    pub(crate) fn entry(&self, import: i64) -> Option<&Entry> {
        self.stretches
            .range(..=import)
            .next_back()
            .filter(|_| !self.withdrawn.contains(&import))
            .map(|(_, entry)| &**entry)
    }

    /// The given date, or else the last `booked_on`. Never today's date.
    pub fn as_of(&self, given: Option<Date>) -> Result<Date, Problem> {
        let last = self.last_booked.ok_or_else(|| {
            problem!(Conflict, "no bookings are stored; `paxcast bookings import FILE` adds some")
        })?;
        Ok(given.unwrap_or(last))
    }
}

impl Bookings {
    /// The ledger of a state, by default the current one.
    pub async fn ledger(&self, state: Option<i64>) -> Result<Arc<Ledger>> {
        if let Some(ledger) = state.and_then(|state| self.ledgers.get(&state)) {
            return Ok(ledger);
        }
        let mut db = self.registry.pool.acquire().await?;
        let current = db::state(&mut db).await?;
        let state = state.unwrap_or(current);
        require!(
            (0..=current).contains(&state),
            NotFound,
            "the bookings have no state {state}; they are at {current}"
        );
        let read = async {
            Ledger::read(&mut db, self.ledger_before(state + 1), state).await.map(Arc::new)
        };
        self.ledgers.get_or_insert_async(&state, read).await
    }

    /// The latest that is at hand, of those before a state.
    pub(crate) fn ledger_before(&self, state: i64) -> Option<Arc<Ledger>> {
        self.ledgers
            .iter()
            .map(|(_, ledger)| ledger)
            .filter(|ledger| ledger.state < state)
            .max_by_key(|ledger| ledger.state)
    }

    pub async fn summary(&self, vantage: Vantage) -> Result<BookingsSummary> {
        let ledger = self.ledger(vantage.state).await?;
        Ok(BookingsSummary {
            state: ledger.state,
            as_of: ledger.as_of(vantage.as_of).ok(),
            flights: ledger.flights.to_vec(),
        })
    }

    /// A state's flights, the one with the most stored rows first.
    pub async fn flights_by_size(&self, state: i64) -> Result<Vec<Flight>> {
        let flights = self.ledger(Some(state)).await?.flights.clone();
        Ok(db::by_size(&self.registry.pool, &flights, state).await?)
    }

    /// About those that a run forecasts: it goes by whole months, and counts replaced rows too.
    pub async fn known_keys(&self) -> Result<Vec<paxcast_api::Key>> {
        let Some(today) = self.ledger(None).await?.last_booked else { return Ok(Vec::new()) };
        let since = crate::Reach::as_of(paxcast_forecasting::day(today)).departures.first;
        Ok(db::keys_since(&self.registry.pool, since).await?)
    }

    /// The rows that were imported after a state, and the current state.
    pub async fn rows_since(db: &mut PgConnection, state: i64) -> Result<(i64, i64)> {
        Ok(db::rows_since(db, state).await?)
    }
}
