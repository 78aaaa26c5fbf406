//! Scores stored forecasts against the departures that have flown since.
//!
//! Nothing is kept: a late or withdrawn import changes what happened, and so must the scores.

use std::collections::BTreeMap;

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{Accuracy, AccuracyQuery, AccuracyRow, Breakdown, Channel, DateRange, Key};
use paxcast_bookings::Reach;
use paxcast_forecasting::{Book, Day, Errors, date, day, parse_label, weekday};
use paxcast_registry::Result;

use crate::db::forecasts::Scorable;
use crate::{Serving, db};

/// The last day of each band of horizons but the last, and the bands' labels.
const BAND_ENDS: [Day; 4] = [7, 14, 28, 56];
pub const HORIZON_BANDS: [&str; 5] = ["01-07", "08-14", "15-28", "29-56", "57+"];
const DEFAULT_DAYS: Day = 84;
const RECENT_DAYS: Day = 14;
/// Recent errors this many times the usual, on enough cells and seats, count as decay.
const DECAY: f64 = 1.3;
const ENOUGH_CELLS: u64 = 14;
const ENOUGH_SEATS: f64 = 200.0;

/// Earlier and recent errors in each band of horizons.
#[derive(Clone, Default)]
struct Tally([[Errors; 2]; HORIZON_BANDS.len()]);

type Tallies = BTreeMap<(Channel, Vec<String>), Tally>;

impl Tally {
    fn row(&self, channel: Channel, group: Vec<String>) -> AccuracyRow {
        let recent: Errors = self.0.iter().map(|[_, recent]| *recent).sum();
        // Longer horizons are always worse, so each band is compared with its own past.
        let comparable = || {
            self.0
                .iter()
                .filter(|[earlier, _]| earlier.cells >= ENOUGH_CELLS && earlier.actual > 0.0)
        };
        let usual: f64 = comparable()
            .map(|[earlier, recent]| {
                earlier.absolute / earlier.actual
                    * recent.actual.max(earlier.actual / earlier.cells as f64 * recent.cells as f64)
            })
            .sum();
        let lately: Errors = comparable().map(|[_, recent]| *recent).sum();
        let enough =
            lately.cells >= ENOUGH_CELLS && lately.actual + lately.absolute >= ENOUGH_SEATS;
        let scores = self.0.iter().flatten().copied().sum::<Errors>().scores();
        AccuracyRow {
            channel,
            group,
            scores,
            recent_wape: recent.scores().wape,
            decaying: enough && lately.absolute > DECAY * usual,
        }
    }
}

impl Serving {
    pub async fn accuracy(&self, query: AccuracyQuery) -> Result<Accuracy> {
        let ledger = self.bookings.ledger(None).await?;
        let today = day(ledger.as_of(None)?);
        let asked = query
            .departures
            .unwrap_or(DateRange { first: date(today - DEFAULT_DAYS + 1), ..DateRange::ALL });
        let departures = DateRange {
            first: asked.first.max(date(0)),
            last: asked.last.min(date(today)).max(date(0)),
        };
        let by = if query.by.is_empty() { vec![Breakdown::Horizon] } else { query.by };
        let flights: Vec<_> = ledger
            .flights
            .iter()
            .copied()
            .filter(|flight| query.flight.is_none_or(|only| only == *flight))
            .collect();
        let score = |flight| {
            let (ledger, by) = (&ledger, by.clone());
            async move {
                let rows =
                    db::forecasts::scorable(&self.registry.pool, flight, departures, query.channel)
                        .await?;
                if rows.is_empty() {
                    return Ok(Vec::new());
                }
                let book = self
                    .bookings
                    .read_book(ledger, flight, Reach { departures, fares: false })
                    .await?;
                Ok::<_, paxcast_registry::Error>(
                    tokio::task::spawn_blocking(move || {
                        tally(&book, &rows, &by, day(departures.last))
                    })
                    .await?,
                )
            }
        };
        let (mut all, mut scored) = (Tallies::new(), stream::iter(flights).map(score).buffered(4));
        while let Some(flight) = scored.try_next().await? {
            for (group, tally) in flight {
                let sums = all.entry(group).or_default().0.as_flattened_mut();
                sums.iter_mut()
                    .zip(tally.0.as_flattened())
                    .for_each(|(sum, errors)| *sum += *errors);
            }
        }
        let rows =
            all.into_iter().map(|((channel, group), tally)| tally.row(channel, group)).collect();
        Ok(Accuracy { departures, state: ledger.state, rows })
    }
}

fn tally(
    book: &Book,
    rows: &[Scorable],
    by: &[Breakdown],
    last: Day,
) -> Vec<((Channel, Vec<String>), Tally)> {
    let (view, flight) = (book.as_of(last), book.flight);
    let (mut series, mut tallies) = (HashMap::default(), HashMap::<_, Tally>::default());
    let key_of = |label| parse_label(label).map(|(cabin, class)| Key { flight, cabin, class });
    for Scorable { channel, as_of, row } in rows {
        let departure = day(row.departure);
        if view.departures(departure..=departure).next().is_none() {
            continue;
        }
        let band = BAND_ENDS.partition_point(|end| *end < departure - day(*as_of));
        for (key, place, [_, forecast, lower, upper]) in row.finals() {
            let series = series.entry(key).or_insert_with(|| view.find(key_of(key)?));
            let actual = series
                .and_then(|series| series.curve(departure))
                .map_or(0.0, |curve| curve.total());
            let wants = |breakdown| by.contains(&breakdown);
            let group = (
                channel,
                wants(Breakdown::Horizon).then_some(band),
                row.versions.get(place).filter(|_| wants(Breakdown::Version)),
                wants(Breakdown::Key).then_some(key),
                wants(Breakdown::Week).then(|| departure - weekday(departure) as Day),
            );
            let errors = Errors::of(forecast, (!lower.is_nan()).then_some([lower, upper]), actual);
            tallies.entry(group).or_default().0[band]
                [usize::from(departure > last - RECENT_DAYS)] += errors;
        }
    }
    let labelled = tallies.into_iter().map(|((channel, band, version, key, week), tally)| {
        let label = |breakdown: &Breakdown| match breakdown {
            Breakdown::Horizon => band.map(|band| HORIZON_BANDS[band].into()),
            Breakdown::Version => version.map(ToString::to_string),
            Breakdown::Key => key.map(|key| format!("{flight}/{key}")),
            Breakdown::Week => week.map(|monday| date(monday).to_string()),
        };
        (
            (*channel, by.iter().map(|breakdown| label(breakdown).unwrap_or_default()).collect()),
            tally,
        )
    });
    labelled.collect()
}
