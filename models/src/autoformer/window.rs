//! From a series to the network's scaled input, in training as in serving.

use super::Config;
use super::scaling::Affine;
use crate::error::ensure;
use crate::{Error, Input, Result};

pub struct Window {
    /// The network's inputs, each with its number of columns: the encoder's rows, the decoder's rows,
    /// and the target's mean. A row is the target before, at and after its time, wrapping round,
    /// and then the exogenous columns.
    pub inputs: Vec<(usize, Vec<f32>)>,
    pub(super) local: Affine,
    pub(super) window: Affine,
}

/// One input column as the network sees it, and the scalings that made it so.
struct Column {
    values: Vec<f32>,
    local: Affine,
    window: Affine,
}

impl Window {
    pub fn new(config: &Config, input: &Input) -> Result<Self> {
        config.check_input(input)?;
        let Column { values: mut target, local, window } = config.scale(0, &input.history, input);
        if config.exclude_insample_y {
            target.fill(0.0);
        }
        let exogenous: Vec<_> = (config.exogenous().iter().enumerate())
            .map(|(index, name)| config.scale(index + 1, &input.exogenous[name], input).values)
            .collect();
        let rows = |series: &[f32], start: usize| {
            let (mut rows, length) =
                (Vec::with_capacity(series.len() * (3 + exogenous.len())), series.len());
            for t in 0..length {
                rows.extend([
                    series[(t + length - 1) % length],
                    series[t],
                    series[(t + 1) % length],
                ]);
                rows.extend(exogenous.iter().map(|column| column[start + t]));
            }
            (3 + exogenous.len(), rows)
        };
        let mean = target.iter().map(|&value| f64::from(value)).sum::<f64>() / target.len() as f64;
        let ahead = rows(&decoder_start(config, &target), config.input_size - config.overlap());
        let inputs = vec![rows(&target, 0), ahead, (1, vec![mean as f32])];
        Ok(Self { inputs, local, window })
    }

    /// A future value on the scale of the network's output.
    pub fn scale(&self, config: &Config, value: f32) -> f32 {
        config.scaler().apply(self.local.apply(value.into()), self.window) as f32
    }
}

/// The seasonal part of the target's last rows, and then zeros for the horizon.
///
/// It sums differences from each row itself, so that it is exactly zero wherever the target is
/// flat. A thin series often has nothing else here, and rounding residue would choose the lags.
fn decoder_start(config: &Config, target: &[f32]) -> Vec<f32> {
    let (window, last) = (config.moving_average_window, target.len() - 1);
    let seasonal = (target.len() - config.overlap()..=last).map(|t| {
        let around = (t..t + window).map(|u| target[u.saturating_sub(window / 2).min(last)]);
        around.map(|value| target[t] - value).sum::<f32>() / window as f32
    });
    seasonal.chain(std::iter::repeat_n(0.0, config.h)).collect()
}

impl Config {
    fn check_input(&self, input: &Input) -> Result<()> {
        let (length, h) = (input.history.len(), self.h);
        ensure!(length > 0, Input, "history is empty; give at least one value");
        ensure_finite("history", &input.history)?;
        for name in self.exogenous() {
            let column = input.exogenous.get(name).ok_or_else(|| {
                let needed = self.exogenous().join(", ");
                Error::Input(format!(
                    "exogenous column {name} is missing; the model needs {needed}"
                ))
            })?;
            ensure!(
                column.len() == length + h,
                Input,
                "exogenous column {name} has {} values; it needs {} ({length} of history and {h} ahead)",
                column.len(),
                length + h
            );
            ensure_finite(name, column)?;
        }
        if let Some(mask) = &input.available_mask {
            ensure!(
                mask.len() == length && mask.iter().all(|flag| [0.0, 1.0].contains(flag)),
                Input,
                "available_mask needs a 0 or 1 for each of the {length} history values"
            );
            let window = &mask[length.saturating_sub(self.input_size)..];
            ensure!(window.contains(&1.0), Input, "available_mask hides the model's whole window");
        }
        Ok(())
    }

    /// Scales column `index` (the target is 0) and cuts or pads it to the window.
    fn scale(&self, index: usize, values: &[f32], input: &Input) -> Column {
        let (config, length) = (self, input.history.len());
        let local = match (config.local_scaler_type, &config.local_scaler_stats) {
            (None, _) => Affine::IDENTITY,
            (Some(_), Some(saved)) => Affine::saved(saved[index]),
            (Some(scaler), None) => scaler.fit(&values[..length]),
        };
        let start = length.saturating_sub(config.input_size);
        let locally_scaled = |row: usize| local.apply(values[row].into()) as f32;
        let valid = (start..length)
            .filter(|&row| input.available_mask.as_ref().is_none_or(|mask| mask[row] != 0.0));
        let window = config.scaler().fit(valid.map(locally_scaled));
        let padding = std::iter::repeat_n(0.0, config.input_size.saturating_sub(length));
        let padded = padding.chain((start..values.len()).map(locally_scaled));
        let values =
            padded.map(|value| config.scaler().apply(value.into(), window) as f32).collect();
        Column { values, local, window }
    }
}

fn ensure_finite(name: &str, values: &[f32]) -> Result<()> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(index) => Err(Error::Input(format!("{name}[{index}] is not a finite float32"))),
        None => Ok(()),
    }
}
