//! Reading a declaration of features, and backfilling them for teams that train elsewhere.

use std::fs::File;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{DateRange, Key, problem, require};
use paxcast_forecasting::features::Tallies;
use paxcast_forecasting::{Book, Day, MEMORY_DAYS, date};
use paxcast_models::features::{Feature, validate};
use paxcast_tables::{Field, Kind, Writer};
use serde::Deserialize;

use crate::cells::Grid;
use crate::lineup::FleetFeatures;
use crate::source::Need;
use crate::{Result, Source, compute, in_flight, unwritable};

const KEY_COLUMNS: [(&str, Kind); 8] = [
    ("flight", Kind::Text),
    ("cabin", Kind::Text),
    ("booking_class", Kind::Text),
    ("departure_date", Kind::Date),
    ("horizon", Kind::Integer),
    ("as_of", Kind::Date),
    ("on_hand", Kind::Double),
    // Empty until the departure has flown.
    ("actual", Kind::Double),
];

pub fn parse(text: &str) -> Result<Vec<Feature>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Declaration {
        #[serde(default)]
        feature: Vec<Feature>,
    }
    let features = toml::from_str::<Declaration>(text)
        .map_err(|error| problem!(Invalid, "the features: {error}"))?
        .feature;
    validate(&features).map_err(|error| problem!(Invalid, "{error}"))?;
    let taken =
        features.iter().find(|feature| KEY_COLUMNS.iter().any(|(name, _)| *name == feature.name));
    require!(
        taken.is_none(),
        Invalid,
        "a feature cannot be called {}",
        taken.map_or("", |feature| &feature.name)
    );
    Ok(features)
}

pub fn defaults() -> Vec<Feature> {
    parse(include_str!("../default-features.toml")).expect("a valid declaration")
}

pub fn columns(features: &[Feature]) -> Vec<(&str, Kind)> {
    KEY_COLUMNS
        .into_iter()
        .chain(features.iter().map(|feature| (feature.name.as_str(), Kind::Double)))
        .collect()
}

struct Row {
    key: Key,
    departure: Day,
    as_of: Day,
    values: Vec<f64>,
}

/// Writes a row for each key, departure and horizon, as it was known that many days before.
/// Returns how many.
pub async fn backfill(
    source: &Source,
    features: Vec<Feature>,
    departures: DateRange,
    horizons: &[Day],
    out: &mut Writer<File>,
) -> Result<u64> {
    let (features, today) = (Arc::new(features), source.today);
    let grid = crate::backtest::grid(departures, horizons, today, false)?;
    let need = Need::since(grid.origins[0] - MEMORY_DAYS, true);
    let grid = Arc::new(grid.with_origins(|origin| origin <= today));
    let fleet =
        if Tallies::span_flights(&features) { source.fleet(need).await? } else { Arc::default() };
    let fleet = Arc::new(FleetFeatures::new(fleet));
    let of_flight = |book: Book| {
        let (features, grid, fleet) = (features.clone(), grid.clone(), fleet.clone());
        compute(move || Ok(rows(&book, &features, &grid, &fleet, today)))
    };
    let flights =
        source.books(source.flights.to_vec(), need).map_ok(of_flight).try_buffered(in_flight());
    let (mut flights, mut count) = (std::pin::pin!(flights.zip(stream::iter(1..))), 0);
    while let Some((rows, done)) = flights.next().await {
        for Row { key, departure, as_of, values } in rows? {
            let names =
                [key.flight.as_str(), key.cabin.as_str(), key.class.as_str()].map(Field::Text);
            let days = [
                Field::Date(date(departure)),
                Field::Integer(departure - as_of),
                Field::Date(date(as_of)),
            ];
            out.row(
                &names
                    .into_iter()
                    .chain(days)
                    .chain(values.into_iter().map(Field::Double))
                    .collect::<Vec<_>>(),
            )
            .map_err(unwritable)?;
            count += 1;
        }
        (source.progress)("Computing features", done, source.flights.len());
    }
    Ok(count)
}

fn rows(
    book: &Book,
    features: &[Feature],
    grid: &Grid,
    fleet: &FleetFeatures,
    today: Day,
) -> Vec<Row> {
    let (known, mut rows) = (book.as_of(today), Vec::new());
    for &as_of in &grid.origins {
        let (own, fleet) =
            (Tallies::of_flight(features, known.back_to(as_of)), fleet.on(as_of, features));
        for series in known.all_series() {
            let departures = grid
                .horizons
                .iter()
                .map(|horizon| as_of + horizon)
                .filter(|day| grid.departures.contains(day));
            for curve in departures.filter_map(|departure| series.curve(departure)) {
                let (key, departure) = (series.key(), curve.departure);
                let figures = [
                    curve.on_hand(departure - as_of),
                    if departure <= today { curve.total() } else { f32::NAN },
                ];
                let values = figures
                    .into_iter()
                    .map(f64::from)
                    .chain(own.values(&fleet, features, key, departure))
                    .collect();
                rows.push(Row { key, departure, as_of, values });
            }
        }
    }
    rows.sort_by_key(|row| (row.key, row.departure, -row.as_of));
    rows
}
