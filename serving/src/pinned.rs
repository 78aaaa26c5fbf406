//! All that decides a forecast: one release, one state of the bookings and one day.

use std::sync::Arc;

use paxcast_api::client::Client;
use paxcast_api::*;
use paxcast_bookings::{Bookings, Ledger, Reach};
use paxcast_forecasting::{Book, Day, Records, date};
use paxcast_registry::Result;

use crate::predict::runnable;
use crate::routing::Table;

#[derive(Clone)]
pub struct Pinned {
    pub table: Arc<Table>,
    pub state: i64,
    /// In order.
    pub flights: Arc<[Flight]>,
    pub books: Books,
    pub today: Day,
    pub allow_later_cutoff: bool,
}

/// Where the bookings come from.
#[derive(Clone)]
pub enum Books {
    Stored(Bookings, Arc<Ledger>),
    /// A shard's.
    Server(Client),
}

/// A version that can forecast.
#[derive(Clone, Copy, PartialEq)]
pub struct Chosen {
    pub scope: Scope,
    pub target: Target,
    pub weights: Digest,
}

impl Pinned {
    pub fn stored(table: Arc<Table>, bookings: &Bookings, ledger: Arc<Ledger>, today: Day) -> Self {
        let (state, flights) = (ledger.state, ledger.flights.clone());
        let books = Books::Stored(bookings.clone(), ledger);
        Self { table, state, flights, books, today, allow_later_cutoff: false }
    }

    /// An Autoformer of final bookings reads all of a flight's past; the others, its last year.
    pub fn reach(&self, flight: Flight) -> Reach {
        let any = |test: fn(&Target) -> bool| {
            self.table.routes.around(flight).any(|route| test(route.target))
        };
        let departures =
            if any(|t| (t.family, t.input_kind) == (Family::Autoformer, Some(InputKind::Daily))) {
                DateRange::ALL
            } else {
                Reach::as_of(self.today).departures
            };
        Reach { departures, fares: any(|target| target.family == Family::Pooled) }
    }

    pub async fn book(&self, flight: Flight, reach: Reach) -> Result<Arc<Book>> {
        match &self.books {
            Books::Stored(bookings, ledger) => bookings.read_book(ledger, flight, reach).await,
            Books::Server(client) => {
                let Reach { departures, fares } = reach;
                let query = EventsQuery { state: Some(self.state), departures, fares };
                Ok(Arc::new(Book::new(Records::decode(&client.events(flight, &query).await?)?)))
            }
        }
    }

    pub fn choose(&self, key: Key, departure: Day) -> Result<Chosen, Problem> {
        let route = self.table.resolve(key.into(), Some(date(departure)))?;
        let (scope, target, as_of) = (route.scope, *route.target, date(self.today));
        if let Some(cutoff) =
            target.cutoff.filter(|cutoff| *cutoff > as_of && !self.allow_later_cutoff)
        {
            return Err(problem!(
                LaterCutoff,
                "{scope}@{} saw data up to {cutoff}, after the as-of date {as_of}; train as of that date, or run with --allow-later-cutoff",
                target.version
            ));
        }
        Ok(Chosen { scope, target, weights: runnable(scope, &target)? })
    }

    /// A key's departures, in stretches that have one route.
    pub fn stretches<'a>(
        &self,
        key: Key,
        departures: &'a [Day],
    ) -> impl Iterator<Item = &'a [Day]> {
        let mut routes =
            key.scopes().into_iter().flat_map(|scope| self.table.routes.of_scope(scope));
        let varies = routes.any(|route| !route.departures.is_all());
        departures.chunk_by(move |&a, &b| !varies || self.choose(key, a) == self.choose(key, b))
    }
}
