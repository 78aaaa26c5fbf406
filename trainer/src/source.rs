//! One state of the server's bookings.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use paxcast_api::client::Client;
use paxcast_api::{Date, DateRange, EventsQuery, Flight, Vantage, problem};
use paxcast_forecasting::{Book, Day, Records, date, day};

use crate::{Progress, Result, compute, in_flight};

#[derive(Clone)]
pub struct Source {
    pub client: Client,
    pub state: i64,
    pub today: Day,
    /// In order.
    pub flights: Arc<[Flight]>,
    pub progress: Progress,
}

/// How much of a flight to fetch.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    pub departures: DateRange,
    pub fares: bool,
}

impl Need {
    pub fn since(first: Day, fares: bool) -> Self {
        Self { departures: DateRange { first: date(first), last: Date::MAX }, fares }
    }
}

impl Source {
    /// Pins the state. `only` narrows it to some flights, unless it is empty.
    pub async fn open(
        client: &Client,
        vantage: Vantage,
        only: &[Flight],
        progress: Progress,
    ) -> Result<Self> {
        let mut summary = client.bookings(vantage).await?;
        let as_of = summary.as_of.ok_or_else(|| {
            problem!(Conflict, "no bookings are stored; `paxcast bookings import FILE` adds some")
        })?;
        if let Some(flight) = only.iter().find(|flight| !summary.flights.contains(flight)) {
            return Err(problem!(NotFound, "{flight} has no bookings"));
        }
        summary.flights.retain(|flight| only.is_empty() || only.contains(flight));
        Ok(Self {
            client: client.clone(),
            state: summary.state,
            today: day(as_of),
            flights: summary.flights.into(),
            progress,
        })
    }

    pub async fn book(&self, flight: Flight, Need { departures, fares }: Need) -> Result<Book> {
        let bytes = self
            .client
            .events(flight, &EventsQuery { state: Some(self.state), departures, fares })
            .await?;
        compute(move || Records::decode(&bytes).map(Book::new)).await
    }

    pub fn books(&self, flights: Vec<Flight>, need: Need) -> impl Stream<Item = Result<Book>> {
        stream::iter(flights).map(move |flight| self.book(flight, need)).buffered(in_flight())
    }

    pub async fn fleet(&self, need: Need) -> Result<Arc<[Book]>> {
        let report = |(done, book)| {
            (self.progress)("Reading bookings", done, self.flights.len());
            book
        };
        Ok(self
            .books(self.flights.to_vec(), need)
            .enumerate()
            .map(report)
            .try_collect::<Vec<_>>()
            .await?
            .into())
    }
}
