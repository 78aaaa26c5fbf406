//! The pooled network's inputs, and the daily path that its outputs make.
//!
//! No input names a flight, a class or a date, so the network serves keys that it has never seen.

mod history;

use std::cell::RefCell;

use foldhash::HashMap;
use history::{History, Pickups, Situation};
use paxcast_models::Path;
use paxcast_models::features::Feature;
use paxcast_models::pooled::{CURVE_INPUTS, Pooled, Row};

use crate::features::Tallies;
use crate::{Curve, Day, Series, View, weekday};

/// One flight on one day.
pub struct Flight<'a> {
    histories: Vec<History<'a>>,
    features: &'a [Feature],
    tallies: Tallies,
    fleet: &'a Tallies,
    /// What the fullest departures of the past year reached, which stands in for capacity.
    ceiling: f32,
    /// The whole flight's situation, and each key's, by departure.
    situations: RefCell<HashMap<Day, (Situation, Vec<Situation>)>>,
}

fn size(value: f32) -> f32 {
    value.abs().ln_1p().copysign(value)
}

/// How much larger one count is than another, shrunk towards no difference where both are small.
fn excess(value: f32, usual: f32) -> f32 {
    ((value.max(0.0) + 1.0) / (usual.max(0.0) + 1.0)).ln()
}

/// NaN where there was no departure to compare with.
fn if_seen(pickups: Pickups, value: f32) -> f32 {
    if pickups.departures > 0.0 { value } else { f32::NAN }
}

/// Inputs that a key and its flight both have.
fn shared_inputs(now: &Situation) -> [f32; 15] {
    let Situation { on_hand, cancelled, new, weekday, month, year, season, month_last_year, pace } =
        *now;
    [
        size(on_hand),
        size(pace.gained),
        cancelled / (on_hand.max(0.0) + cancelled + 2.0),
        new[0] / (on_hand.max(0.0) + 2.0),
        new[1] / (on_hand.max(0.0) + 2.0),
        pace.lost / (pace.gained + pace.lost + 0.5),
        if_seen(month, excess(on_hand, month.on_hand)),
        if_seen(year, excess(on_hand, year.on_hand)),
        if_seen(season, excess(on_hand, season.on_hand)),
        if_seen(weekday, excess(weekday.on_hand, month.on_hand)),
        if_seen(weekday, excess(weekday.gained, month.gained)),
        if_seen(year, excess(pace.gained, year.gained)),
        if_seen(season, excess(season.gained - season.lost, year.gained - year.lost)),
        if_seen(month_last_year, excess(month.gained, month_last_year.gained)),
        if_seen(year, year.lost / (year.on_hand.max(0.0) + year.gained + 0.5)),
    ]
}

impl<'a> Flight<'a> {
    pub fn new(view: View<'a>, features: &'a [Feature], fleet: &'a Tallies) -> Self {
        let histories: Vec<_> = view.series().map(History::new).collect();
        let mut finals = vec![0.0; view.departures(view.today() - 364..=view.today()).count()];
        for history in &histories {
            finals
                .iter_mut()
                .zip(history.series.flown(365))
                .for_each(|(sum, curve)| *sum += curve.total());
        }
        finals.sort_by(f32::total_cmp);
        let ceiling = finals.get(finals.len() * 19 / 20).copied().unwrap_or(f32::NAN);
        Self {
            histories,
            features,
            tallies: Tallies::of_flight(features, view),
            fleet,
            ceiling,
            situations: RefCell::default(),
        }
    }

    pub fn series(&self) -> impl Iterator<Item = Series<'a>> {
        self.histories.iter().map(|history| history.series)
    }

    fn place(&self, series: Series) -> Option<usize> {
        self.histories.binary_search_by_key(&series.key(), |history| history.series.key()).ok()
    }

    /// The flight's, and the key's.
    fn situations(&self, series: Series, departure: Day) -> (Situation, Situation) {
        let mut situations = self.situations.borrow_mut();
        let (flight, keys) = situations.entry(departure).or_insert_with(|| {
            let keys: Vec<_> =
                self.histories.iter().map(|history| history.situation(departure)).collect();
            let mut flight = Situation::default();
            keys.iter().for_each(|key| flight += *key);
            (flight, keys)
        });
        (*flight, self.place(series).map_or_else(Situation::default, |place| keys[place]))
    }

    pub fn row(&self, series: Series, departure: Day) -> Row {
        let (flight, key) = self.situations(series, departure);
        let (days_left, load) =
            ((departure - series.today()) as f32, |seats: f32| seats / self.ceiling.max(1.0));
        let known = |value: f32| if self.ceiling.is_nan() { f32::NAN } else { value };
        let others = [
            days_left.ln(),
            days_left.sqrt(),
            // Without the cap, this would count the days of a short log like a clock.
            size(flight.year.departures.min(28.0)),
            f32::from(flight.season.departures > 0.0),
            known(load(flight.on_hand)),
            known(load(flight.on_hand + flight.pace.gained - flight.pace.lost)),
            if_seen(
                flight.season,
                load(flight.season.on_hand + flight.season.gained - flight.season.lost),
            ),
            (key.on_hand.max(0.0) + 0.1) / (flight.on_hand.max(0.0) + 1.0),
            if_seen(
                key.year,
                key.year.gained / (key.year.on_hand.max(0.0) + key.year.gained + 0.1),
            ),
        ];
        let weekdays = (0..7).map(|day| f32::from(day == weekday(departure)));
        let declared = self
            .tallies
            .values(self.fleet, self.features, series.key(), departure)
            .map(|value| size(value as f32));
        let inputs: Vec<_> = shared_inputs(&key)
            .into_iter()
            .chain(shared_inputs(&flight))
            .chain(others)
            .chain(weekdays)
            .chain(declared)
            .collect();
        debug_assert_eq!(inputs.len(), CURVE_INPUTS + self.features.len());
        Row { inputs, estimates: estimates(&key, days_left) }
    }

    pub fn paths(&self, model: &Pooled, series: Series, curves: &[Curve]) -> Vec<Path> {
        let rows: Vec<_> = curves.iter().map(|curve| self.row(series, curve.departure)).collect();
        let year = self.place(series).map(|place| &self.histories[place].year);
        let path = |(curve, outputs): (&Curve, [f32; 4])| {
            let plain = self.situations(series, curve.departure).1.weekday;
            let [net, gained, lower, upper] =
                temper(outputs, plain, model.config.network_share as f32);
            let (days_left, on_hand, lost) =
                (curve.departure - series.today(), curve.total(), gained - net);
            // Bookings and cancellations each arrive as they did in the past year, or else evenly.
            let to_come = |days: Day| {
                year.map_or([0.0; 2], |year| year.within(days))
                    .map(|seats| seats + 0.05 * days as f32)
            };
            let all = to_come(days_left);
            let shares = (0..days_left)
                .rev()
                .map(to_come)
                .map(|rest| [0, 1].map(|side| 1.0 - rest[side] / all[side]));
            let (cumulative, widths): (Vec<_>, Vec<_>) = shares
                .map(|[made, cancelled]| {
                    let moved =
                        (gained * made + lost * cancelled + 1e-6 * made) / (gained + lost + 1e-6);
                    (on_hand + gained * made - lost * cancelled, moved.max(0.0).sqrt())
                })
                .unzip();
            // Seats are whole, and so are their quantiles.
            let bound = |end: f32| {
                cumulative
                    .iter()
                    .zip(&widths)
                    .map(|(value, width)| (value + (end - net) * width).round())
                    .collect()
            };
            Path { bounds: Some([bound(lower), bound(upper)]), cumulative }
        };
        curves.iter().zip(model.predict(&rows)).map(path).collect()
    }
}

/// Moves the network's outputs towards plain pickup. The interval stretches instead of moving.
fn temper([net, gained, lower, upper]: [f32; 4], plain: Pickups, network_share: f32) -> [f32; 4] {
    let share = if plain.departures > 0.0 { 1.0 - network_share } else { 0.0 };
    let shift = share * (plain.gained - plain.lost - net);
    [
        net + shift,
        gained + share * (plain.gained - gained),
        lower + shift.min(0.0),
        upper + shift.max(0.0),
    ]
}

/// Estimates of the seats to be gained, and then of those to be lost. Their factors make an
/// untrained network a plain average; one with no departures behind it borrows the current pace.
fn estimates(key: &Situation, days_left: f32) -> [f32; paxcast_models::pooled::ESTIMATES] {
    let Situation { on_hand, new, weekday, month, year, season, month_last_year, pace, .. } = *key;
    let (on_hand, gained) =
        (
            on_hand.max(0.0),
            |pickups: Pickups| if pickups.departures > 0.0 { pickups.gained } else { pace.gained },
        );
    let growth = if month_last_year.departures > 0.0 {
        (month.gained + 2.0) / (month_last_year.gained + 2.0)
    } else {
        1.0
    };
    let ahead_of_usual = (on_hand + 2.0) / (year.on_hand.max(0.0) + 2.0);
    [
        0.2 * gained(weekday),
        0.2 * gained(year),
        0.2 * pace.gained,
        0.2 * gained(season),
        0.2 * gained(season) * growth.clamp(0.33, 3.0),
        0.1 * gained(year) * ahead_of_usual.min(4.0),
        0.1 * new[1] * (days_left / 28.0).sqrt(),
        0.1 * (pace.gained + gained(year)).sqrt(),
        0.01 * days_left.sqrt(),
        0.05 * on_hand * (days_left / 28.0).sqrt().min(1.5),
        0.2 * (pace.lost + year.lost),
        0.1 * on_hand.sqrt(),
    ]
}
