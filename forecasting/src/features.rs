//! Declared features, computed exactly as of a day. Training, serving and backfills all come here.

use foldhash::HashMap;
use paxcast_api::{Cabin, Class, Key};
use paxcast_models::features::{Aggregate, Dimension, Feature, Quantity};

use crate::{Day, Event, View, weekday};

/// A feature's number, and what a row must share with its events.
type Group = (usize, Option<Cabin>, Option<Class>, Option<usize>, Option<Day>);

/// The sum and count of each group on one day: either within one flight, or over the fleet.
#[derive(Debug, Clone, Default)]
pub struct Tallies(HashMap<Group, (f64, u64)>);

fn is_within_flight(feature: &Feature) -> bool {
    feature.by.contains(&Dimension::Flight)
}

fn group(number: usize, feature: &Feature, key: Key, departure: Day) -> Group {
    let by = |dimension| feature.by.contains(&dimension);
    (
        number,
        by(Dimension::Cabin).then_some(key.cabin),
        by(Dimension::Class).then_some(key.class),
        by(Dimension::Weekday).then(|| weekday(departure)),
        by(Dimension::Departure).then_some(departure),
    )
}

fn quantity(of: Quantity, event: &Event) -> Option<f64> {
    match of {
        Quantity::Seats => (event.seats != 0).then_some(event.seats.into()),
        Quantity::Cancellations => (event.seats < 0).then_some(-f64::from(event.seats)),
        Quantity::Fares => (event.seats > 0 && !event.fare.is_nan()).then_some(event.fare.into()),
    }
}

impl Tallies {
    pub fn span_flights(features: &[Feature]) -> bool {
        !features.iter().all(is_within_flight)
    }

    pub fn of_flight(features: &[Feature], view: View) -> Self {
        let mut tallies = Self::default();
        tallies.add(features, view, true);
        tallies
    }

    /// Add flights in the order of their names, so that sums round alike everywhere.
    pub fn add_to_fleet(&mut self, features: &[Feature], view: View) {
        self.add(features, view, false);
    }

    fn add(&mut self, features: &[Feature], view: View, within_flight: bool) {
        for (number, feature) in features
            .iter()
            .enumerate()
            .filter(|(_, feature)| is_within_flight(feature) == within_flight)
        {
            let first = view.today() - feature.days + 1;
            for series in view.series() {
                for curve in series.curves(first..=Day::MAX) {
                    let recent =
                        curve.events.iter().rev().take_while(|event| event.booked >= first);
                    let (sum, count) = recent
                        .filter_map(|event| quantity(feature.of, event))
                        .fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
                    if count > 0 {
                        let tally = self
                            .0
                            .entry(group(number, feature, series.key(), curve.departure))
                            .or_default();
                        *tally = (tally.0 + sum, tally.1 + count);
                    }
                }
            }
        }
    }

    /// Each feature's value for a key's departure, from its flight's tallies and the fleet's.
    /// The mean of nothing is NaN.
    pub fn values(
        &self,
        fleet: &Self,
        features: &[Feature],
        key: Key,
        departure: Day,
    ) -> impl Iterator<Item = f64> {
        features.iter().enumerate().map(move |(number, feature)| {
            let tallies = if is_within_flight(feature) { self } else { fleet };
            let (sum, count) =
                tallies.0.get(&group(number, feature, key, departure)).copied().unwrap_or_default();
            match feature.aggregate {
                Aggregate::Sum => sum,
                Aggregate::Count => count as f64,
                Aggregate::Mean => sum / count as f64,
            }
        })
    }
}
