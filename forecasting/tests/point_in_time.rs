//! Random bookings against the plainest possible computations.

use paxcast_api::Key;
use paxcast_forecasting::features::Tallies;
use paxcast_forecasting::{Book, Day, Record, Records, pickup, pooled, weekday};
use paxcast_models::features::{Aggregate, Dimension, Feature, Quantity};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

const LABELS: [(&str, &str); 3] = [("Y", "M"), ("Y", "B"), ("C", "M")];
const FLIGHTS: [&str; 2] = ["SU1", "SU2"];

fn key(flight: usize, label: u16) -> Key {
    let (cabin, class) = LABELS[usize::from(label)];
    format!("{}/{cabin}/{class}", FLIGHTS[flight]).parse().unwrap()
}

fn book(flight: usize, records: &[Record]) -> Book {
    let keys = (0..3).map(|label| key(flight, label)).map(|key| (key.cabin, key.class)).collect();
    Book::new(Records {
        keys,
        records: records.into(),
        ..Records::new(FLIGHTS[flight].parse().unwrap())
    })
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    let fare = select(&[f32::NAN, 10.0, 25.5][..]);
    let record = (0..100, 0..3u16, 0..40u16, -2..5, fare);
    prop::collection::vec(
        record.prop_map(|(departure, key, days_before, seats, fare)| Record {
            departure,
            key,
            days_before,
            seats,
            fare,
        }),
        1..300,
    )
}

fn feature() -> impl Strategy<Value = Feature> {
    use Dimension::*;
    let aggregate = select(&[Aggregate::Sum, Aggregate::Count, Aggregate::Mean][..]);
    let of = select(&[Quantity::Seats, Quantity::Cancellations, Quantity::Fares][..]);
    (aggregate, of, 1..60, subsequence(&[Flight, Cabin, Class, Weekday, Departure][..], 0..=5))
        .prop_map(|(aggregate, of, days, by)| Feature {
            name: "f".into(),
            aggregate,
            of,
            days,
            by: by.into_iter().collect(),
        })
}

fn naive(feature: &Feature, fleet: &[Vec<Record>; 2], row: Key, departure: Day, today: Day) -> f64 {
    let mut values = Vec::new();
    for (flight, record) in
        (0..2).flat_map(|flight| fleet[flight].iter().map(move |record| (flight, record)))
    {
        let other = key(flight, record.key);
        let shares = |dimension: &Dimension| match dimension {
            Dimension::Flight => other.flight == row.flight,
            Dimension::Cabin => other.cabin == row.cabin,
            Dimension::Class => other.class == row.class,
            Dimension::Weekday => (record.departure - departure) % 7 == 0,
            Dimension::Departure => record.departure == departure,
        };
        if feature.by.iter().all(shares) && (0..feature.days).contains(&(today - record.booked())) {
            match feature.of {
                Quantity::Seats if record.seats != 0 => values.push(f64::from(record.seats)),
                Quantity::Cancellations if record.seats < 0 => {
                    values.push(f64::from(-record.seats))
                }
                Quantity::Fares if record.seats > 0 && !record.fare.is_nan() => {
                    values.push(record.fare.into())
                }
                _ => {}
            }
        }
    }
    match (feature.aggregate, values.iter().sum::<f64>(), values.len() as f64) {
        (Aggregate::Sum, sum, _) => sum,
        (Aggregate::Count, _, count) => count,
        (Aggregate::Mean, sum, count) => sum / count,
    }
}

/// All that any family reads of a flight on one day.
fn everything_seen(book: &Book, today: Day, features: &[Feature]) -> String {
    let (view, mut fleet) = (book.as_of(today), Tallies::default());
    fleet.add_to_fleet(features, view);
    let flight = pooled::Flight::new(view, features, &fleet);
    let of_key = |series: paxcast_forecasting::Series| {
        let rows: Vec<_> = view.open(50).map(|departure| flight.row(series, departure)).collect();
        format!(
            "{:?}",
            (series.key(), series.profile(), series.curves(0..=200).collect::<Vec<_>>(), rows)
        )
    };
    format!(
        "{:?}",
        (pickup::fit(&[view], Default::default()), view.series().map(of_key).collect::<Vec<_>>())
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn features_equal_a_naive_computation(fleet in [records(), records()], feature in feature(), today in 0..100, ahead in 1..30, label in 0..3u16) {
        let (books, features, mut shared) = ([0, 1].map(|flight| book(flight, &fleet[flight])), [feature], Tallies::default());
        books.iter().for_each(|book| shared.add_to_fleet(&features, book.as_of(today)));
        let own = Tallies::of_flight(&features, books[0].as_of(today));
        let got = own.values(&shared, &features, key(0, label), today + ahead).next().unwrap();
        let expected = naive(&features[0], &fleet, key(0, label), today + ahead, today);
        prop_assert!(got == expected || (got.is_nan() && expected.is_nan()), "{got} is not {expected}");
    }

    #[test]
    fn neither_later_events_nor_the_order_of_import_change_a_day(records in records(), other in records(), feature in feature(), today in 0..100) {
        let kept = records.iter().rev().filter(|record| record.booked() <= today);
        let changed: Vec<_> = kept.chain(other.iter().filter(|record| record.booked() > today)).copied().collect();
        let features = [feature];
        prop_assert_eq!(everything_seen(&book(0, &records), today, &features), everything_seen(&book(0, &changed), today, &features));
    }

    #[test]
    fn a_profile_is_the_mean_over_the_dates_that_operated(records in records(), today in 0..100, lead in 0..40u16) {
        let flown: Vec<_> = records.iter().filter(|record| record.departure <= today).collect();
        let dates: std::collections::BTreeSet<_> = flown.iter().map(|record| record.departure).collect();
        let seats: i32 = flown.iter().filter(|record| record.key == 0 && record.days_before == lead).map(|record| record.seats).sum();
        let book = book(0, &records);
        if let Some(series) = book.as_of(today).find(key(0, 0)) {
            prop_assert!((series.profile().at(lead.into()) - seats as f32 / dates.len().max(1) as f32).abs() < 1e-6);
        }
    }
}

#[test]
fn weekdays_count_from_monday() {
    assert_eq!(weekday(paxcast_forecasting::day("2027-01-04".parse().unwrap())), 0);
}
