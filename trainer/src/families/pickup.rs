//! A pickup model for each flight.

use futures::{StreamExt, TryStreamExt};
use paxcast_api::{DatasetRole, DateRange, Digest, Flight, Scope, problem};
use paxcast_forecasting::pickup::{self, Settings};
use paxcast_forecasting::{Book, Day, MEMORY_DAYS, View, date};

use super::{Data, Fitted};
use crate::snapshot::{Slice, books_in};
use crate::source::Need;
use crate::{Result, Source};

/// A flight that has not flown yet borrows the departures of this many others that have.
const DONORS: usize = 16;

/// Spreads donors over the fleet, in a way that flights added later cannot change.
fn donor_rank(flight: &Flight) -> Digest {
    Digest::of(flight.as_str())
}

pub fn is_active(settings: Settings, view: View) -> bool {
    settings.window_end(view).is_some() || view.open(Day::from(i16::MAX)).next().is_some()
}

/// The flight's book, and then its donors' if it needs any. Most flights need only recent weeks.
pub async fn books_for(source: &Source, settings: Settings, flight: Flight) -> Result<Vec<Book>> {
    let (today, first) = (source.today, source.today - settings.lookback() + 1);
    let recent = source
        .book(
            flight,
            Need { departures: DateRange { first: date(first), last: date(today) }, fares: false },
        )
        .await?;
    if settings.window_end(recent.as_of(today)) == Some(today) {
        return Ok(vec![recent]);
    }
    let everything = Need::since(first - MEMORY_DAYS, false);
    let mut books = vec![source.book(flight, everything).await?];
    if settings.window_end(books[0].as_of(today)).is_none()
        && is_active(settings, books[0].as_of(today))
    {
        let mut others = source.flights.to_vec();
        others.sort_by_cached_key(donor_rank);
        let has_flown =
            |book: &Book| std::future::ready(settings.window_end(book.as_of(today)).is_some());
        books.extend(
            source
                .books(others, everything)
                .try_filter(has_flown)
                .take(DONORS)
                .try_collect::<Vec<_>>()
                .await?,
        );
    }
    Ok(books)
}

/// The flights that a scope's model is fitted to, each at the end of its window.
fn views(settings: Settings, books: &[Book], scope: Scope, today: Day) -> Result<Vec<View<'_>>> {
    let at_end = |book| Some(Book::as_of(book, settings.window_end(Book::as_of(book, today))?));
    let mut views: Vec<_> = books_in(books, scope).filter_map(at_end).collect();
    if views.is_empty() {
        views.extend(books.iter().filter_map(at_end));
        views.sort_by_cached_key(|view| donor_rank(&view.flight()));
        views.truncate(DONORS);
    }
    if views.is_empty() {
        Err(problem!(
            InvalidInput,
            "no departure had flown by {}, so there is nothing to learn from",
            date(today)
        ))
    } else {
        Ok(views)
    }
}

pub fn data(settings: Settings, books: &[Book], scope: Scope, today: Day) -> Result<Data> {
    let views = views(settings, books, scope, today)?;
    let slice = |view: &View| {
        let (scope, end) = (Scope::of_flight(view.flight()), view.today());
        (
            DatasetRole::Train,
            Slice {
                scope,
                departures: end - settings.lookback() + 1..=end,
                today: end,
                fares: false,
            },
        )
    };
    Ok(Data {
        slices: views.iter().map(slice).collect(),
        cutoff: views.iter().map(|view| view.today()).max().unwrap_or(today),
    })
}

pub fn fit(settings: Settings, books: &[Book], scope: Scope, today: Day) -> Result<Fitted> {
    let model = pickup::fit(&views(settings, books, scope, today)?, settings);
    Ok(Fitted { weights: model.weights().into(), metrics: Default::default() })
}
