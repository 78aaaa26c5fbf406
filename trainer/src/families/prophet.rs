//! A Prophet model of each key's final bookings.

use paxcast_api::{DatasetRole, Scope, problem, require};
use paxcast_forecasting::{Book, Day, Series, date};
use paxcast_models::prophet::{Prophet, Rows, Settings};

use super::{Data, Fitted, TRAINING_DAYS};
use crate::Result;
use crate::snapshot::{Slice, books_in};

/// Fewer would leave the trend to chance, and a wider scope's model serves such a key better.
const FEWEST_DEPARTURES: usize = 14;

fn series(books: &[Book], scope: Scope, today: Day) -> Result<Series<'_>> {
    let found = books_in(books, scope).find_map(|book| book.as_of(today).find(scope.key()?));
    let series = found.ok_or_else(|| problem!(InvalidInput, "it has no bookings"))?;
    require!(
        has_history(series),
        InvalidInput,
        "it needs {FEWEST_DEPARTURES} departures flown by {}",
        date(today)
    );
    Ok(series)
}

fn has_history(series: Series) -> bool {
    series.flown(TRAINING_DAYS).nth(FEWEST_DEPARTURES - 1).is_some()
}

pub fn scopes(books: &[Book], today: Day) -> Vec<Scope> {
    books
        .iter()
        .flat_map(|book| book.as_of(today).series())
        .filter(|series| has_history(*series))
        .map(|series| series.key().into())
        .collect()
}

pub fn data(books: &[Book], scope: Scope, today: Day) -> Result<Data> {
    let cutoff = series(books, scope, today)?
        .flown(TRAINING_DAYS)
        .next_back()
        .map_or(today, |curve| curve.departure);
    let slice = Slice {
        scope,
        departures: today - TRAINING_DAYS + 1..=cutoff,
        today: cutoff,
        fares: false,
    };
    Ok(Data { slices: vec![(DatasetRole::Train, slice)], cutoff })
}

pub fn fit(settings: &Settings, books: &[Book], scope: Scope, today: Day) -> Result<Fitted> {
    let flown = series(books, scope, today)?.flown(TRAINING_DAYS);
    let (days, finals): (Vec<_>, Vec<_>) =
        flown.map(|curve| (curve.departure, f64::from(curve.total()))).unzip();
    let model = Prophet::fit(settings, &Rows::on_days(days), &finals)
        .map_err(|error| problem!(InvalidInput, "{error}"))?;
    Ok(Fitted { weights: model.weights().into(), metrics: Default::default() })
}
