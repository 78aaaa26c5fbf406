//! Draws examples from the past, each as it looked on its own day, and trains the members.

use std::sync::Arc;

use paxcast_api::require;
use paxcast_forecasting::features::Tallies;
use paxcast_forecasting::pooled::Flight;
use paxcast_forecasting::{Book, Day, date};
use paxcast_models::Spec;
use paxcast_models::pooled::{Config, GAINS, Row, member_prefix};
use paxcast_models::torch::{Batch, Learner, Objective, Tuning};
use paxcast_models::weights::{Tensors, Weights};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Settings;
use crate::families::{Fitted, TRAINING_DAYS};
use crate::lineup::FleetFeatures;
use crate::{Result, refused};

const LONGEST_HORIZON: f32 = 150.0;
/// Departures drawn for each flight and day, which share the work of summing its past.
const DEPARTURES_PER_DRAW: usize = 8;
/// Days before a flight's first departure teach the network about flights without a past.
const COLD_DAYS: Day = 14;
/// Features that span flights take a pass over the fleet for each distinct day.
const DAYS_WITH_FLEET_FEATURES: Day = 100;
const FEWEST_EXAMPLES: usize = 100;
/// With this many days of departures behind it, the network counts as much as plain pickup.
const EVEN_DAYS: f64 = 100.0;

struct Example {
    row: Row,
    net: f32,
    gained: f32,
}

fn draw(settings: &Settings, books: &Arc<[Book]>, today: Day) -> Vec<Example> {
    let first_flown =
        |book: &'_ Book| book.as_of(today).departures(today - TRAINING_DAYS..=today).next();
    let flights: Vec<_> =
        books.iter().filter_map(|book| Some((book, first_flown(book)? - COLD_DAYS))).collect();
    let keys: usize = flights.iter().map(|(book, _)| book.as_of(today).series().count()).sum();
    let days: usize = flights.iter().map(|(_, first)| (today - first) as usize).sum();
    let draws =
        (settings.examples * flights.len() / (keys * DEPARTURES_PER_DRAW).max(1)).min(4 * days);
    let coarse = Tallies::span_flights(&settings.features) && flights.len() > 100;
    let (fleet, stride) = (
        FleetFeatures::new(books.clone()),
        if coarse { TRAINING_DAYS / DAYS_WITH_FLEET_FEATURES + 1 } else { 1 },
    );

    let examples = |number: usize| {
        let mut rng = Pcg64Mcg::seed_from_u64(settings.random_seed ^ (number as u64) << 20);
        let (book, first) = flights[number % flights.len()];
        // Recent days are drawn more often than old ones.
        let age = (rng.random::<f32>().powf(1.3) * (today - first) as f32) as Day;
        let (origin, known) = (today - 1 - age / stride * stride, book.as_of(today));
        let tallies = fleet.on(origin, &settings.features);
        let (flight, mut examples) =
            (Flight::new(known.back_to(origin), &settings.features, &tallies), Vec::new());
        for _ in 0..DEPARTURES_PER_DRAW {
            let departure = origin + 1 + (rng.random::<f32>().powi(2) * LONGEST_HORIZON) as Day;
            for series in flight.series().filter(|_| departure <= today) {
                let Some(curve) = known.find(series.key()).and_then(|later| later.curve(departure))
                else {
                    continue;
                };
                let to_come = || {
                    curve
                        .events
                        .iter()
                        .filter(|event| event.booked > origin)
                        .map(|event| event.seats as f32)
                };
                examples.push(Example {
                    row: flight.row(series, departure),
                    net: to_come().sum(),
                    gained: to_come().filter(|seats| *seats > 0.0).sum(),
                });
            }
        }
        examples
    };
    (0..draws).into_par_iter().flat_map_iter(examples).collect()
}

/// The mean and standard deviation of each input's known values.
fn input_scales(examples: &[Example]) -> Vec<[f64; 2]> {
    let mut moments = vec![[0.0; 3]; examples[0].row.inputs.len()];
    for Example { row, .. } in examples {
        for ([count, sum, squares], &value) in
            moments.iter_mut().zip(&row.inputs).filter(|(_, value)| !value.is_nan())
        {
            (*count, *sum, *squares) =
                (*count + 1.0, *sum + f64::from(value), *squares + f64::from(value).powi(2));
        }
    }
    let scale = |[count, sum, squares]: [f64; 3]| {
        let (mean, mean_square) = (sum / count.max(1.0), squares / count.max(1.0));
        let spread = (mean_square - mean * mean).max(0.0).sqrt();
        // An input that never varied taught nothing, so its later values must not count.
        [mean, if spread < 1e-3 { 1e6 } else { spread }].map(|value| (value * 1e6).round() / 1e6)
    };
    moments.into_iter().map(scale).collect()
}

fn batch(config: &Config, examples: &[&Example], level: f32) -> Batch {
    let weights = |example: &&Example| {
        // A count's variance grows with its size, and large ones would otherwise drown the rest.
        let variance = level + 0.7 * example.row.estimates[..GAINS + 2].iter().sum::<f32>();
        [1.0 / variance, 0.2 / variance, 2.0 / variance.sqrt(), 2.0 / variance.sqrt()]
    };
    Batch {
        examples: 1,
        inputs: config.arrange(examples.iter().map(|example| &example.row)).into(),
        targets: examples
            .iter()
            .flat_map(|example| [example.net, example.gained, example.net, example.net])
            .collect(),
        weights: examples.iter().flat_map(weights).collect(),
    }
}

pub fn fit(settings: &Settings, books: &Arc<[Book]>, today: Day) -> Result<Fitted> {
    let examples = draw(settings, books, today);
    require!(
        examples.len() >= FEWEST_EXAMPLES,
        InvalidInput,
        "too few departures had flown by {} to train a network",
        date(today)
    );
    let level = (examples.iter().map(|example| f64::from(example.gained)).sum::<f64>()
        / examples.len() as f64)
        .max(0.1) as f32;
    let Settings { hidden_size, members, dropout, weight_decay, device, .. } = *settings;
    let flown = || {
        books.iter().flat_map(|book| book.as_of(today).departures(today - TRAINING_DAYS..=today))
    };
    let days = f64::from(today - flown().min().unwrap_or(today));
    // Examples of one departure say much the same, and more steps would learn them by heart.
    let steps = settings.max_steps.min(100 + flown().count() * 3 / 5);
    let single = Config {
        features: settings.features.clone(),
        hidden_size,
        members: 1,
        input_scales: input_scales(&examples),
        network_share: (100.0 * days / (days + EVEN_DAYS)).round() / 100.0,
    };

    let member = |index: usize| {
        let mut rng =
            Pcg64Mcg::seed_from_u64(settings.random_seed.wrapping_add(index as u64 * 7919));
        let objectives = vec![
            Objective::Squared,
            Objective::Squared,
            Objective::Quantile(0.1),
            Objective::Quantile(0.9),
        ];
        let mut learner = Learner::new(
            single.clone(),
            objectives,
            Tuning { seed: rng.random(), device, dropout, weight_decay },
        )
        .map_err(refused)?;
        for step in 0..steps {
            let chosen: Vec<_> = (0..settings.batch_size)
                .map(|_| &examples[rng.random_range(0..examples.len())])
                .collect();
            learner.step(
                &batch(&single, &chosen, level),
                settings.learning_rate * (1.0 - step as f64 / steps as f64),
            );
        }
        let renamed = learner
            .tensors()
            .into_iter()
            .map(|(name, tensor)| (name.replace(&member_prefix(0), &member_prefix(index)), tensor));
        Ok(renamed.collect::<Tensors>())
    };
    let tensors = (0..members)
        .into_par_iter()
        .map(member)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect();
    let weights = Weights { spec: Spec::Pooled(Config { members, ..single }), tensors };
    Ok(Fitted {
        weights: weights.into(),
        metrics: [("examples".into(), examples.len() as f64), ("steps".into(), steps as f64)]
            .into(),
    })
}
