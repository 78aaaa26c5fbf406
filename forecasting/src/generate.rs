//! A seeded airline of any size, with what makes real bookings hard to forecast.

use std::f32::consts::TAU;

use paxcast_api::{Cabin, Class, Flight};
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Gamma, Poisson, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::{Day, Record, Records, weekday};

/// From the dearest to the cheapest within each cabin; a smaller airline takes the first few.
const CLASSES: [(&str, &str); 25] = [
    ("Y", "Y"),
    ("Y", "M"),
    ("Y", "Q"),
    ("C", "J"),
    ("Y", "G"),
    ("Y", "B"),
    ("C", "C"),
    ("Y", "K"),
    ("W", "W"),
    ("Y", "H"),
    ("Y", "L"),
    ("C", "D"),
    ("Y", "T"),
    ("W", "S"),
    ("Y", "E"),
    ("Y", "N"),
    ("C", "I"),
    ("Y", "R"),
    ("W", "A"),
    ("Y", "U"),
    ("Y", "V"),
    ("C", "Z"),
    ("Y", "X"),
    ("Y", "O"),
    ("W", "P"),
];
const LONGEST_LEAD: f32 = 330.0;
/// Departures are open for sale, and generated, this far ahead.
const DAYS_AHEAD: Day = 180;

#[derive(Debug, Clone, Copy)]
pub struct Airline {
    pub seed: u64,
    /// Booking classes on each flight, 25 at most.
    pub classes: usize,
    /// Days of flown departures.
    pub days: Day,
    /// The last day with bookings.
    pub today: Day,
    /// The mean number of seats that a departure sells.
    pub seats: f32,
}

/// How one class of one flight sells.
struct Demand {
    seats: f32,
    lead: Gamma<f32>,
    cancelled: f64,
    fare: f32,
    /// Above zero it sells at weekends and in the high season; below, on working days.
    leisure: f32,
    in_groups: bool,
}

fn normal(rng: &mut Pcg64Mcg) -> f32 {
    StandardNormal.sample(rng)
}

impl Demand {
    fn draw(rng: &mut Pcg64Mcg, (cabin, class): (&str, &str)) -> Self {
        let earliness: f32 = match (cabin, class) {
            ("C", _) | (_, "Y" | "B") => rng.random_range(0.0..0.25),
            (_, "G" | "Q") => rng.random_range(0.75..1.0),
            _ => rng.random_range(0.2..0.9),
        };
        let (shape, mean_lead) = (0.8 + 1.6 * earliness, 5.0 + 65.0 * earliness);
        Self {
            // A wide spread leaves several classes with a booking or so a week.
            seats: (1.2 * normal(rng)).exp() * if cabin == "Y" { 1.0 } else { 0.35 },
            lead: Gamma::new(shape, mean_lead / shape).expect("positive parameters"),
            cancelled: if class == "G" { 0.35 } else { rng.random_range(0.04..0.22) },
            fare: (420.0 - 330.0 * earliness) * if cabin == "C" { 3.0 } else { 1.0 },
            leisure: 2.0 * earliness - 0.8,
            in_groups: class == "G",
        }
    }
}

impl Airline {
    /// Flight `index` is the same whatever other flights are generated.
    pub fn flight(&self, index: usize) -> Records {
        let mut rng =
            Pcg64Mcg::seed_from_u64(self.seed.wrapping_mul(1_000_003).wrapping_add(index as u64));
        let name =
            format!("P{}{}", char::from(b'X' - (index / 9000 % 24) as u8), 100 + index % 9000);
        let mut flight = Records::new(name.parse::<Flight>().expect("a designator"));
        let classes = &CLASSES[..self.classes.min(CLASSES.len())];
        let key = |(cabin, class): &(&str, &str)| {
            Some((cabin.parse::<Cabin>().ok()?, class.parse::<Class>().ok()?))
        };
        flight.keys = classes.iter().filter_map(key).collect();
        let mut demands: Vec<_> =
            classes.iter().map(|class| Demand::draw(&mut rng, *class)).collect();
        let size = self.seats * (0.35 * normal(&mut rng)).exp()
            / demands.iter().map(|d| d.seats).sum::<f32>();
        demands.iter_mut().for_each(|demand| demand.seats *= size);

        let (season, peak) = (rng.random_range(0.1..0.45), 200.0 + 40.0 * normal(&mut rng));
        let rests = rng.random_bool(0.25).then(|| rng.random_range(0..7));
        let pause = rng.random_bool(0.15).then(|| self.today - rng.random_range(30..300));
        let mut drift = 0.0;
        for departure in self.today - self.days + 1..=self.today + DAYS_AHEAD {
            drift = 0.97 * drift + 0.04 * normal(&mut rng);
            let day = weekday(departure);
            let paused = pause.is_some_and(|start| (start..start + 21).contains(&departure));
            if paused || rests.is_some_and(|rest| day == rest || day == (rest + 3) % 7) {
                continue;
            }
            let high_season = season * (TAU * (departure as f32 - peak) / 365.25).cos();
            let weekend = [-0.1, -0.25, -0.2, 0.0, 0.25, 0.1, 0.2][day];
            let shared = drift + 0.15 * normal(&mut rng);
            for (key, demand) in demands.iter().enumerate() {
                let level =
                    shared + high_season * (0.6 + 0.6 * demand.leisure) + weekend * demand.leisure;
                let seats = demand.seats * (level + 0.2 * normal(&mut rng)).exp();
                let template = Record {
                    departure,
                    key: key as u16,
                    days_before: 0,
                    seats: 0,
                    fare: demand.fare * (0.3 * level).exp(),
                };
                sell(&mut rng, demand, seats, template, &mut flight.records);
            }
        }
        flight.records.retain(|record| record.booked() <= self.today);
        flight
    }
}

fn sell(
    rng: &mut Pcg64Mcg,
    demand: &Demand,
    seats: f32,
    template: Record,
    records: &mut Vec<Record>,
) {
    let mean_party = if demand.in_groups { 14.0 } else { 1.6 };
    let bookings = Poisson::new(seats / mean_party).map_or(0.0, |count| count.sample(rng));
    for _ in 0..bookings as usize {
        let seats = if demand.in_groups {
            rng.random_range(8..=20)
        } else {
            [1, 1, 1, 1, 1, 1, 2, 2, 2, 4][rng.random_range(0..10)]
        };
        let days_before = demand.lead.sample(rng).min(LONGEST_LEAD) as u16;
        let fare = (template.fare * rng.random_range(0.9..1.1)).round();
        records.push(Record { days_before, seats, fare, ..template });
        if rng.random_bool(demand.cancelled) {
            records.push(Record {
                days_before: rng.random_range(0..=days_before),
                seats: -seats,
                fare,
                ..template
            });
        }
    }
}
