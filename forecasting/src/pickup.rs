//! Fits a pickup model.

use paxcast_models::pickup::{Config, ERROR_HORIZONS, Method, Move, Pickup, Sums};

use crate::{Curve, Day, MEMORY_DAYS, Series, View, label, weekday};

/// Errors are measured on the departures of this many days.
const ERROR_DAYS: Day = 91;
/// With fewer errors than this, quantiles come from a Poisson process instead.
const FEWEST_ERRORS: usize = 10;
const NORMAL_90: f32 = 1.2816;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settings {
    pub method: Method,
    pub weeks: usize,
    pub by_weekday: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { method: Method::Additive, weeks: 8, by_weekday: true }
    }
}

impl Settings {
    fn window(self) -> Day {
        7 * self.weeks as Day
    }

    /// How many days of departures a fit reads, up to the last one flown.
    pub fn lookback(self) -> Day {
        self.window() + ERROR_DAYS + ERROR_HORIZONS[ERROR_HORIZONS.len() - 1] as Day
    }

    /// The last day of the window: today, or for a flight out of season, its last departure.
    pub fn window_end(self, view: View) -> Option<Day> {
        let last = view.departures(view.today() - MEMORY_DAYS..=view.today()).next_back()?;
        Some(if last > view.today() - self.window() { view.today() } else { last })
    }
}

/// Fits to one flight, or to several for a flight that has no departures of its own. Each view is
/// at the end of its window.
pub fn fit(views: &[View], settings: Settings) -> Pickup {
    let Settings { method, weeks, by_weekday } = settings;
    let flown: Vec<_> = views
        .iter()
        .flat_map(|v| v.departures(v.today() - settings.window() + 1..=v.today()))
        .collect();
    let mut series: Vec<_> = (views.iter().flat_map(|view| view.series()))
        .filter(|series| series.flown(settings.lookback()).any(|curve| !curve.events.is_empty()))
        .map(|series| (label(series.key()), series))
        .collect();
    series.sort_by(|a, b| a.0.cmp(&b.0));
    let keys = series.chunk_by(|a, b| a.0 == b.0);
    let config = Config {
        method,
        weeks,
        by_weekday,
        keys: keys.clone().map(|same| same[0].0.clone()).collect(),
    };

    // A weekday on which the flight did not fly borrows from all of them.
    let groups: Vec<_> = (0..config.groups())
        .map(|day| Some(day).filter(|_| by_weekday && flown.iter().any(|d| weekday(*d) == day)))
        .collect();
    let belongs =
        |group: Option<usize>, departure: Day| group.is_none_or(|day| weekday(departure) == day);
    let departures = groups
        .iter()
        .map(|&group| flown.iter().filter(|day| belongs(group, **day)).count() as f32)
        .collect();
    let mut model =
        Pickup { config, departures, ends: Vec::new(), moves: Vec::new(), errors: Vec::new() };
    for same in keys {
        let curves: Vec<_> =
            same.iter().flat_map(|(_, series)| series.flown(settings.window())).collect();
        for &group in &groups {
            add_moves(
                &mut model.moves,
                curves.iter().filter(|curve| belongs(group, curve.departure)),
            );
            model.ends.push(model.moves.len() as f32);
        }
        model.errors.extend(error_quantiles(
            same.iter().map(|(_, series)| *series),
            &curves,
            settings,
        ));
    }
    model
}

fn add_moves<'a>(moves: &mut Vec<Move>, curves: impl Iterator<Item = &'a Curve<'a>>) {
    let mut days: Vec<[i32; 2]> = Vec::new();
    for curve in curves {
        days.resize(days.len().max(curve.longest_lead() as usize + 1), [0; 2]);
        for event in curve.events {
            let [net, new] = &mut days[(curve.departure - event.booked) as usize];
            (*net, *new) =
                (net.saturating_add(event.seats), new.saturating_add(event.seats.max(0)));
        }
    }
    let busy = days.iter().enumerate().filter(|(_, day)| **day != [0; 2]);
    moves.extend(busy.map(|(lead, &[net, new])| [lead as f32, net as f32, new as f32]));
}

/// What one departure adds to the sums at each error horizon.
fn sums_of(curve: Curve) -> [Sums; ERROR_HORIZONS.len()] {
    let after = curve.total();
    let (mut before, mut new, mut later) = (after, 0.0, curve.events.iter().rev().peekable());
    ERROR_HORIZONS.map(|horizon| {
        while let Some(event) =
            later.next_if(|event| event.booked > curve.departure - horizon as Day)
        {
            before -= event.seats as f32;
            new += event.seats.max(0) as f32;
        }
        Sums { departures: 1.0, before, after, new }
    })
}

/// Replays the forecasts that these settings would have made, each from what had flown by then.
fn error_quantiles<'a>(
    all: impl Iterator<Item = Series<'a>>,
    recent: &[Curve],
    settings: Settings,
) -> [[f32; 2]; ERROR_HORIZONS.len()] {
    let combine = |a: Sums, sign: f32, b: Sums| Sums {
        departures: a.departures + sign * b.departures,
        before: a.before + sign * b.before,
        after: a.after + sign * b.after,
        new: a.new + sign * b.new,
    };
    let (span, window, stride) = (
        settings.lookback() as usize,
        settings.window() as usize,
        if settings.by_weekday { 7 } else { 1 },
    );
    let mut errors = ERROR_HORIZONS.map(|_| Vec::with_capacity(ERROR_DAYS as usize));
    for series in all {
        // Running sums over each weekday, after a stride of zeros.
        let mut running = vec![[Sums::default(); ERROR_HORIZONS.len()]; stride + span];
        for curve in series.flown(settings.lookback()) {
            running[stride + span - 1 - (series.today() - curve.departure) as usize] =
                sums_of(curve);
        }
        for day in stride..stride + span {
            for (index, horizon) in ERROR_HORIZONS.into_iter().enumerate() {
                let own = running[day][index];
                running[day][index] = combine(own, 1.0, running[day - stride][index]);
                if own.departures > 0.0 && day + ERROR_DAYS as usize >= stride + span {
                    let newest = day - horizon.next_multiple_of(stride);
                    let known =
                        combine(running[newest][index], -1.0, running[newest - window][index]);
                    let forecast = settings.method.project(own.before, known).max(0.0);
                    errors[index].extend((known.departures > 0.0).then_some(own.after - forecast));
                }
            }
        }
    }
    std::array::from_fn(|index| match &mut errors[index] {
        errors if errors.len() >= FEWEST_ERRORS => [0.1, 0.9].map(|level| {
            let rank = (level * (errors.len() - 1) as f32).round() as usize;
            *errors.select_nth_unstable_by(rank, f32::total_cmp).1
        }),
        _ => {
            let moved = recent
                .iter()
                .map(|curve| sums_of(*curve)[index])
                .map(|s| 2.0 * s.new - (s.after - s.before));
            let deviation = (moved.sum::<f32>() / recent.len().max(1) as f32).sqrt();
            [-NORMAL_90 * deviation, NORMAL_90 * deviation]
        }
    })
}
