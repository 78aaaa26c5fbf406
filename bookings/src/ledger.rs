//! Which imports count in one state of the bookings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use paxcast_api::{
    BookingsSummary, Cabin, Class, Date, DateRange, EventKind, Flight, Import, ImportKind, Page,
    Paging, Problem, Vantage, check_text, problem, require,
};
use paxcast_forecasting::{Record, date};
use paxcast_registry::{Caller, Event, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{FromRow, PgConnection};

use crate::import::spans;
use crate::{Bookings, db};

#[derive(Debug, Clone, FromRow)]
pub struct Entry {
    pub import: i64,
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
#[derive(Debug, Clone)]
pub struct Ledger {
    pub state: i64,
    /// In order.
    pub flights: Arc<[Flight]>,
    /// The imports up to this state that had not been withdrawn by then.
    pub(crate) live: BTreeMap<i64, Entry>,
}

impl Ledger {
    pub(crate) async fn read(db: &mut PgConnection, state: i64) -> Result<Self> {
        let entries = db::live_imports(db, state).await?;
        let mut flights = BTreeSet::new();
        flights.extend(entries.iter().flat_map(|entry| &entry.flights));
        let live = entries.into_iter().map(|entry| (entry.import, entry)).collect();
        Ok(Self { state, flights: flights.into_iter().collect(), live })
    }

    fn last_booked(&self) -> Option<Date> {
        self.live
            .values()
            .filter(|entry| entry.kind != ImportKind::Schedule)
            .map(|entry| entry.booked.last)
            .max()
    }

    /// The given date, or else the last `booked_on`. Never today's date.
    pub fn as_of(&self, given: Option<Date>) -> Result<Date, Problem> {
        let last = self.last_booked().ok_or_else(|| {
            problem!(Conflict, "no bookings are stored; `paxcast bookings import FILE` adds some")
        })?;
        Ok(given.unwrap_or(last))
    }
}

impl Bookings {
    /// The ledger of a state, by default the current one.
    pub async fn ledger(&self, state: Option<i64>) -> Result<Arc<Ledger>> {
        let known =
            |state| self.last_ledger.load_full().filter(|ledger| Some(ledger.state) == state);
        if let Some(ledger) = known(state) {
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
        if let Some(ledger) = known(Some(state)) {
            return Ok(ledger);
        }
        let ledger = Arc::new(Ledger::read(&mut db, state).await?);
        self.last_ledger.store(Some(ledger.clone()));
        Ok(ledger)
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
        let Some(today) = self.ledger(None).await?.last_booked() else { return Ok(Vec::new()) };
        let since = crate::Reach::as_of(paxcast_forecasting::day(today)).departures.first;
        Ok(db::keys_since(&self.registry.pool, since).await?)
    }

    /// The rows that were imported after a state, and the current state.
    pub async fn rows_since(db: &mut PgConnection, state: i64) -> Result<(i64, i64)> {
        Ok(db::rows_since(db, state).await?)
    }

    pub async fn imports(&self, paging: &Paging) -> Result<Page<Import>> {
        let rows = db::imports(&self.registry.pool, paging.after()?, paging.rows()).await?;
        Ok(paging.page(rows, |import| import.import))
    }

    pub async fn find_import(&self, import: i64) -> Result<Import> {
        find(&mut *self.registry.pool.acquire().await?, import).await
    }

    /// Earlier states, and so earlier runs, keep the import's rows.
    pub async fn withdraw(
        &self,
        caller: &Caller,
        import: i64,
        reason: Option<String>,
    ) -> Result<Import> {
        reason.iter().try_for_each(|reason| check_text("the reason", reason, 4096))?;
        let mut change = self.registry.begin(caller).await?;
        let withdrawal = db::next_state(change.db()).await?;
        let found = find(change.db(), import).await?;
        if found.withdrawn.is_some() {
            return Ok(found);
        }
        db::withdraw(change.db(), withdrawal, import).await?;
        let detail = json!({ "withdrawal": withdrawal, "reason": reason });
        change
            .log(vec![Event::new(EventKind::BookingsWithdrawn, format!("import:{import}"), detail)])
            .await?;
        change.commit(Import { withdrawn: Some(withdrawal), ..found }).await
    }
}

async fn find(db: &mut PgConnection, import: i64) -> Result<Import> {
    let found = db::imports(db, Some(import.saturating_add(1)), 1)
        .await?
        .pop()
        .filter(|found| found.import == import);
    Ok(found.ok_or_else(|| {
        problem!(NotFound, "there is no import {import}; `paxcast bookings list` shows them")
    })?)
}
