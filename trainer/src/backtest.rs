//! Replays the past: fits on one day, forecasts from the days after it, and compares.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{DateRange, Key, Scores, require};
use paxcast_forecasting::{Book, Day, Errors, date, day};
use paxcast_tables::{Field, Kind, Writer};
use rayon::prelude::*;
use serde::Serialize;

use crate::cells::{Cell, Grid, flight_totals};
use crate::families::Recipe;
use crate::lineup::{FleetFeatures, Lineup};
use crate::source::Need;
use crate::{Plan, Progress, Result, Source, compute, in_flight, unwritable};

#[derive(Clone)]
pub struct Backtest {
    pub plan: Plan,
    pub departures: DateRange,
    pub horizons: Vec<Day>,
    /// By default, every day for pickup and every 28 for the others.
    pub refit_every: Option<Day>,
}

#[derive(Debug, Clone, Serialize)]
pub struct BacktestReport {
    pub departures: DateRange,
    pub refit_every: Day,
    /// Cells that no model could forecast, which count with what was on hand.
    pub cells_without_model: u64,
    pub skipped: Vec<String>,
    pub rows: Vec<BacktestRow>,
}

#[derive(Debug, Clone, Serialize)]
pub struct BacktestRow {
    /// `class`, or `flight` for the classes of each departure added up.
    pub level: &'static str,
    /// Null for all horizons together.
    pub horizon: Option<Day>,
    pub model: Scores,
    /// The forecast that nothing more will be booked.
    pub on_hand: Scores,
}

impl Backtest {
    pub const COLUMNS: [(&str, Kind); 9] = [
        ("flight", Kind::Text),
        ("cabin", Kind::Text),
        ("booking_class", Kind::Text),
        ("departure_date", Kind::Date),
        ("horizon", Kind::Integer),
        ("forecast", Kind::Float),
        ("lower", Kind::Float),
        ("upper", Kind::Float),
        ("actual", Kind::Float),
    ];

    pub async fn run(
        self,
        source: &Source,
        mut out: Option<&mut Writer<File>>,
    ) -> Result<BacktestReport> {
        let grid = grid(self.departures, &self.horizons, source.today, true)?;
        let (refit_every, skipped, is_per_flight) = match &self.plan {
            Plan::One(recipe) => {
                recipe.ensure_available()?;
                (
                    if matches!(recipe, Recipe::Pickup(_)) { 1 } else { 28 },
                    Vec::new(),
                    recipe.is_per_flight(),
                )
            }
            Plan::Auto(contest) => (28, contest.skipped.clone(), false),
        };
        let (refit_every, need) = (
            self.refit_every.unwrap_or(refit_every),
            Need::since(grid.origins[0] - self.plan.history_days(), !is_per_flight),
        );
        require!(refit_every >= 1, Invalid, "--refit-every must be 1 or more");
        let groups = match is_per_flight {
            true => source
                .books(source.flights.to_vec(), need)
                .map_ok(|book| Arc::from([book]))
                .left_stream(),
            false => stream::once(source.fleet(need)).right_stream(),
        };
        let replay = |books: Arc<[Book]>| {
            let (plan, grid, progress) = (
                self.plan.clone(),
                grid.clone(),
                (!is_per_flight).then(|| source.progress.clone()),
            );
            compute(move || replay(&plan, &grid, refit_every, books, progress))
        };
        let mut groups = std::pin::pin!(groups.map_ok(replay).try_buffered(in_flight()));
        let (mut sums, mut cells_without_model, mut done) =
            (BTreeMap::<_, [Errors; 2]>::new(), 0, 0);
        while let Some(flights) = groups.try_next().await? {
            for (keys, mut cells) in flights {
                let levels = cells
                    .iter()
                    .map(|cell| ("class", *cell))
                    .chain(flight_totals(&cells).map(|cell| ("flight", cell)));
                for (level, cell) in levels {
                    for horizon in [cell.horizon, Day::MAX] {
                        let [model, on_hand] = sums.entry((level, horizon)).or_default();
                        *model += cell.errors();
                        *on_hand += Errors::of(cell.on_hand, None, cell.actual);
                    }
                }
                cells_without_model +=
                    cells.iter().filter(|cell| cell.made.is_none()).count() as u64;
                if let Some(out) = &mut out {
                    cells.sort_unstable_by_key(|cell| (cell.key, cell.departure, cell.horizon));
                    cells.iter().try_for_each(|cell| write(out, keys[cell.key], cell))?;
                }
                done += 1;
                (source.progress)("Backtesting flights", done, source.flights.len());
            }
        }
        require!(
            !sums.is_empty(),
            NotFound,
            "no flight operated on the departures {}",
            self.departures
        );
        let row = |((level, horizon), [model, on_hand]): ((_, Day), [Errors; 2])| BacktestRow {
            level,
            horizon: (horizon != Day::MAX).then_some(horizon),
            model: model.scores(),
            on_hand: on_hand.scores(),
        };
        Ok(BacktestReport {
            departures: self.departures,
            refit_every,
            cells_without_model,
            skipped,
            rows: sums.into_iter().map(row).collect(),
        })
    }
}

/// Checks the user's departures and horizons. With `flown`, all departures must have flown.
pub(crate) fn grid(
    departures: DateRange,
    horizons: &[Day],
    today: Day,
    flown: bool,
) -> Result<Grid> {
    const LONGEST_DAYS: Day = 3660;
    let (first, last) = (
        day(departures.first),
        if departures.last == DateRange::ALL.last { today } else { day(departures.last) },
    );
    require!(
        (0..LONGEST_DAYS).contains(&(last - first)),
        Invalid,
        "--departures needs a first date, and may span {LONGEST_DAYS} days"
    );
    require!(
        !flown || last <= today,
        Invalid,
        "departures after {} have not flown, so there is nothing to compare with",
        date(today)
    );
    require!(
        !horizons.is_empty() && horizons.iter().all(|days| (1..=730).contains(days)),
        Invalid,
        "horizons must be from 1 to 730 days"
    );
    let horizons: std::collections::BTreeSet<_> = horizons.iter().copied().collect();
    Ok(Grid::new(first..=last, &Vec::from_iter(horizons)))
}

type Replayed = Vec<(Vec<Key>, Vec<Cell>)>;

fn replay(
    plan: &Plan,
    grid: &Grid,
    refit_every: Day,
    books: Arc<[Book]>,
    progress: Option<Progress>,
) -> Result<Replayed> {
    let mut flights: Replayed = books.iter().map(|book| (grid.keys(book), Vec::new())).collect();
    let periods = grid.periods(grid.origins[0], refit_every);
    for (done, (fitted_on, period)) in periods.iter().enumerate() {
        progress.iter().for_each(|progress| progress("Refitting", done, periods.len()));
        let (lineup, fleet) = (fit(plan, &books, *fitted_on)?, FleetFeatures::new(books.clone()));
        flights
            .par_iter_mut()
            .zip(&books[..])
            .for_each(|((_, cells), book)| cells.extend(period.cells(book, &lineup, &fleet)));
    }
    Ok(flights)
}

/// The models that `train` would have made from these books on that day.
fn fit(plan: &Plan, books: &Arc<[Book]>, today: Day) -> Result<Lineup> {
    let rehearsal = match plan {
        Plan::One(recipe) => return recipe.lineup(books, today),
        Plan::Auto(contest) => contest.rehearse(books, today)?,
    };
    let (mut lineups, mut champions) = (BTreeMap::new(), Lineup::new());
    for seat in rehearsal.seats(books, today) {
        if let std::collections::btree_map::Entry::Vacant(entry) = lineups.entry(seat.candidate) {
            entry.insert(rehearsal.recipes[seat.candidate].lineup(books, today)?);
        }
        champions.extend(
            lineups[&seat.candidate]
                .get(&seat.fitted_for)
                .map(|entrant| (seat.scope, entrant.clone())),
        );
    }
    Ok(champions)
}

fn write(out: &mut Writer<File>, key: Key, cell: &Cell) -> Result<()> {
    let (forecast, bounds) = cell.forecast();
    let [lower, upper] = bounds.unwrap_or([f32::NAN; 2]);
    let [flight, cabin, class] =
        [key.flight.as_str(), key.cabin.as_str(), key.class.as_str()].map(Field::Text);
    let [forecast, lower, upper, actual] = [forecast, lower, upper, cell.actual].map(Field::Float);
    let row = [
        flight,
        cabin,
        class,
        Field::Date(date(cell.departure)),
        Field::Integer(cell.horizon),
        forecast,
        lower,
        upper,
        actual,
    ];
    out.row(&row).map_err(unwritable)
}
