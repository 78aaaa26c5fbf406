//! Draws training windows, each built as serving would have built it on its own day.

use std::ops::RangeInclusive;

use paxcast_api::{InputKind, require};
use paxcast_forecasting::{Day, Inputs, Series};
use paxcast_models::autoformer::{Config, Scaler, Window};
use paxcast_models::torch::Batch;
use paxcast_models::weights::{Tensor, Tensors};
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use crate::{Result, refused};

/// Curves are cut at up to this many days before departure.
const LONGEST_HORIZON: Day = 90;

pub struct Windows<'a> {
    pub config: &'a Config,
    pub kind: InputKind,
    pub series: &'a [Series<'a>],
    pub units: Units,
}

/// Without a scaler, a column of days would dwarf one of thin bookings. Training therefore sees
/// each in a unit of its own, which is afterwards folded into the weights.
pub struct Units {
    target: f32,
    exogenous: Vec<f32>,
}

impl Units {
    pub fn new(
        config: &Config,
        kind: InputKind,
        series: &[Series],
        period: &RangeInclusive<Day>,
    ) -> Self {
        let finals: Vec<_> = series
            .iter()
            .flat_map(|series| series.curves(period.clone()))
            .map(|curve| f64::from(curve.total().abs()))
            .collect();
        let mean = (finals.iter().sum::<f64>() / finals.len().max(1) as f64) as f32;
        let target = if kind == InputKind::Daily { mean / 2.0 } else { mean / 20.0 }.max(0.25);
        let unit = |unit: f32| if config.scaler() == Scaler::Identity { unit } else { 1.0 };
        let of_column = |name: &String| match name.as_str() {
            "days_left" => 60.0,
            "weekday" => 4.0,
            _ => target,
        };
        Self {
            target: unit(target),
            exogenous: config.exogenous().iter().map(of_column).map(unit).collect(),
        }
    }

    /// Makes the network take and give plain bookings.
    pub fn fold(&self, tensors: &mut Tensors) {
        for (name, tensor) in tensors {
            let factors = match name.as_str() {
                name if name.contains("tokenConv") => vec![1.0 / self.target],
                name if name.contains("temporal_embedding") => {
                    self.exogenous.iter().map(|unit| 1.0 / unit).collect()
                }
                name if name.contains(".projection.") => vec![self.target],
                _ => continue,
            };
            let values: Vec<_> = tensor
                .values()
                .iter()
                .zip(factors.iter().cycle())
                .map(|(value, factor)| value * factor)
                .collect();
            *tensor = Tensor::new(tensor.shape.clone(), &values);
        }
    }
}

impl Windows<'_> {
    /// Every target belongs to a departure of the period.
    pub fn batch(
        &self,
        period: &RangeInclusive<Day>,
        size: usize,
        rng: &mut Pcg64Mcg,
    ) -> Result<Batch> {
        let mut batch = Batch::default();
        for _ in 0..100 * size {
            let series = self.series[rng.random_range(0..self.series.len())];
            self.add(&mut batch, series, rng.random_range(period.clone()), *period.end(), rng)?;
            if batch.examples == size {
                break;
            }
        }
        require!(
            batch.examples > 0,
            InvalidInput,
            "it has too few departures to train and validate on"
        );
        Ok(batch)
    }

    /// Adds nothing if the flight did not operate on that day, or had no past before it.
    fn add(
        &self,
        batch: &mut Batch,
        series: Series,
        departure: Day,
        last: Day,
        rng: &mut Pcg64Mcg,
    ) -> Result<()> {
        let Some(curve) = series.curve(departure) else { return Ok(()) };
        let (config, is_daily) = (self.config, self.kind == InputKind::Daily);
        let days_left = if is_daily { 1 } else { rng.random_range(1..=LONGEST_HORIZON) };
        let inputs = Inputs::new(series.back_to(departure - days_left));
        let Ok(timeline) = inputs.timeline(self.kind, departure, config.input_size, config.h)
        else {
            return Ok(());
        };
        let window = Window::new(config, &timeline.input(config, timeline.history.clone())?)
            .map_err(refused)?;
        let to_come = curve.daily(days_left - 1, 0);
        for (step, &day) in timeline.dates[timeline.history.len()..].iter().enumerate() {
            let actual = if is_daily {
                series.curve(day).filter(|_| day <= last).map(|curve| curve.total())
            } else {
                to_come.get(step).copied()
            };
            let target =
                actual.map_or(0.0, |actual| window.scale(config, actual) / self.units.target);
            batch.targets.extend(std::iter::repeat_n(target, config.loss.width()));
            batch
                .weights
                .extend(std::iter::repeat_n(f32::from(actual.is_some()), config.loss.width()));
        }
        batch.inputs.resize(window.inputs.len(), (0, Vec::new()));
        for (index, (columns, values)) in window.inputs.into_iter().enumerate() {
            let units =
                [self.units.target; 3].into_iter().chain(self.units.exogenous.iter().copied());
            batch.inputs[index].0 = columns;
            batch.inputs[index]
                .1
                .extend(values.iter().zip(units.cycle()).map(|(value, unit)| value / unit));
        }
        batch.examples += 1;
        Ok(())
    }
}
