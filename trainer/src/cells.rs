//! Forecasts of final bookings from past days, beside what then happened.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use paxcast_api::{Key, Scope, Scores};
use paxcast_forecasting::{Book, Day, Errors, Forecaster, Projection};

use crate::lineup::{FleetFeatures, Lineup, covering};

/// Which forecasts to make: each key of each departure, from each horizon before it.
#[derive(Debug, Clone)]
pub struct Grid {
    /// They have all flown by the end of this range.
    pub departures: RangeInclusive<Day>,
    pub horizons: Vec<Day>,
    /// Only forecasts made on these days.
    pub origins: Vec<Day>,
}

impl Grid {
    pub fn new(departures: RangeInclusive<Day>, horizons: &[Day]) -> Self {
        let earliest = departures.start() - horizons.iter().max().unwrap_or(&0);
        let has_cells =
            |origin: &Day| horizons.iter().any(|horizon| departures.contains(&(origin + horizon)));
        let origins = (earliest..*departures.end()).filter(has_cells).collect();
        Self { departures, horizons: horizons.into(), origins }
    }

    pub fn with_origins(&self, keep: impl Fn(Day) -> bool) -> Self {
        Self {
            origins: self.origins.iter().copied().filter(|origin| keep(*origin)).collect(),
            ..self.clone()
        }
    }

    /// Each day on which models are fitted, from `start` on, with the forecasts that they make.
    pub fn periods(&self, start: Day, every: Day) -> Vec<(Day, Self)> {
        let fitted_on = |origin: &Day| origin - (origin - start) % every;
        let period = |origins: &[Day]| {
            let (departures, horizons) = (self.departures.clone(), self.horizons.clone());
            (fitted_on(&origins[0]), Self { departures, horizons, origins: origins.into() })
        };
        self.origins.chunk_by(|a, b| fitted_on(a) == fitted_on(b)).map(period).collect()
    }

    /// The keys of a flight's cells, in order.
    pub fn keys(&self, book: &Book) -> Vec<Key> {
        book.as_of(*self.departures.end()).all_series().map(|series| series.key()).collect()
    }

    /// In the same order for every lineup.
    pub fn cells(&self, book: &Book, lineup: &Lineup, fleet: &FleetFeatures) -> Vec<Cell> {
        let truth = book.as_of(*self.departures.end());
        let (all, mut by_scope, mut cells) = (
            truth.all_series().collect::<Vec<_>>(),
            BTreeMap::<Option<Scope>, Vec<_>>::new(),
            Vec::new(),
        );
        for (place, series) in all.iter().enumerate() {
            by_scope
                .entry(covering(lineup, series.key()).map(|(scope, _)| scope))
                .or_default()
                .push(place);
        }
        for &origin in &self.origins {
            let wanted = |day: &Day| {
                self.departures.contains(day) && truth.departures(*day..=*day).next().is_some()
            };
            let departures: Vec<_> =
                self.horizons.iter().map(|horizon| origin + horizon).filter(wanted).collect();
            let start = cells.len();
            for (scope, places) in by_scope.iter().filter(|_| !departures.is_empty()) {
                let entrant = scope
                    .map(|scope| &lineup[&scope])
                    .filter(|entrant| entrant.cutoff <= Some(origin));
                let tallies = entrant.map(|entrant| fleet.for_model(origin, &entrant.model));
                let forecaster = (entrant.zip(tallies.as_ref())).map(|(e, tallies)| {
                    Forecaster::new(&e.model, e.kind, truth.back_to(origin), tallies)
                });
                for &place in places {
                    let projections = forecaster.as_ref().and_then(|forecaster| {
                        forecaster.forecast(all[place].key(), &departures).ok()
                    });
                    for (index, &departure) in departures.iter().enumerate() {
                        let curve = all[place].curve_or_empty(departure);
                        let (horizon, actual) = (departure - origin, curve.total());
                        let made =
                            projections.as_ref().and_then(|projections| ends(&projections[index]));
                        cells.push(Cell {
                            key: place,
                            departure,
                            horizon,
                            on_hand: curve.on_hand(horizon).max(0.0),
                            actual,
                            made,
                        });
                    }
                }
            }
            cells[start..].sort_unstable_by_key(|cell| (cell.horizon, cell.key));
        }
        cells
    }
}

/// A forecast of final bookings, with its bounds if it has any.
pub type Final = (f32, Option<[f32; 2]>);

pub fn ends(Projection { path, .. }: &Projection) -> Option<Final> {
    let last = path.cumulative.len().checked_sub(1)?;
    Some((
        path.cumulative[last],
        path.bounds.as_ref().map(|[lower, upper]| [lower[last], upper[last]]),
    ))
}

#[derive(Debug, Clone, Copy)]
pub struct Cell {
    /// An index into [`Grid::keys`].
    pub key: usize,
    pub departure: Day,
    pub horizon: Day,
    pub on_hand: f32,
    pub actual: f32,
    /// `None` where no model could be asked.
    pub made: Option<Final>,
}

impl Cell {
    /// Without a model, the forecast is what is on hand.
    pub fn forecast(&self) -> Final {
        self.made.unwrap_or((self.on_hand, None))
    }

    pub fn errors(&self) -> Errors {
        let (forecast, bounds) = self.forecast();
        Errors::of(forecast, bounds, self.actual)
    }
}

/// One flight's cells, with the classes of each departure and horizon added up.
pub fn flight_totals(cells: &[Cell]) -> impl Iterator<Item = Cell> {
    cells.chunk_by(|a, b| (a.departure, a.horizon) == (b.departure, b.horizon)).map(|classes| {
        let sum = |figure: fn(&Cell) -> f32| {
            classes.iter().map(|cell| f64::from(figure(cell))).sum::<f64>() as f32
        };
        let made = Some((sum(|cell| cell.forecast().0), None));
        Cell {
            on_hand: sum(|cell| cell.on_hand),
            actual: sum(|cell| cell.actual),
            made,
            ..classes[0]
        }
    })
}

/// Scores under names such as `test_wape`.
pub fn metrics(period: &str, errors: Errors) -> BTreeMap<String, f64> {
    let Scores { wape, rmse, bias, coverage, pinball, .. } = errors.scores();
    let named = [
        ("wape", wape),
        ("rmse", rmse),
        ("bias", bias),
        ("coverage", coverage),
        ("pinball", pinball),
    ];
    named
        .into_iter()
        .filter_map(|(name, score)| {
            Some((format!("{period}_{name}"), (score? * 1e4).round() / 1e4))
        })
        .collect()
}
