//! Autoformer, as neuralforecast runs it.

mod config;
mod distribution;
mod network;
mod scaling;

use std::sync::Arc;

pub use config::{Config, Loss};
pub use distribution::Distribution;
use network::{Network, Window, decoder_start};
use scaling::{Affine, Revin};
pub use scaling::{LocalScaler, Scaler};

use crate::cpu::{Cpu, Matrix};
use crate::error::ensure;
use crate::weights::{Tensors, ensure_shapes};
use crate::{Error, Input, Outputs, Result};

pub struct Autoformer {
    config: Config,
    names: Arc<[String]>,
    revin: Option<Revin>,
    network: Network<Cpu>,
}

/// One input column as the network sees it, and the scalings that made it so.
struct Column {
    values: Vec<f32>,
    local: Affine,
    window: Affine,
}

impl Autoformer {
    pub(crate) fn load(config: Config, tensors: &Tensors) -> Result<Self> {
        ensure_shapes(tensors, &config.shapes()?)?;
        let network = Network::new(&Cpu, &config, |name| {
            let tensor = &tensors[name];
            let rows = if tensor.shape.len() == 1 { 1 } else { tensor.shape[0] };
            let values = tensor.values();
            Matrix::new(values.len() / rows, values)
        });
        let first = |name: &str| tensors.get(name).map(|tensor| f64::from(tensor.values()[0]));
        let revin = first("scaler.revin_weight").zip(first("scaler.revin_bias"));
        let revin = revin.map(|(weight, bias)| Revin { weight, bias });
        let model_name = config.alias.as_deref().unwrap_or("Autoformer");
        let names = config.loss.output_names.iter().map(|end| format!("{model_name}{end}"));
        Ok(Self { names: names.collect(), config, revin, network })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Forecasts the `h` steps after the history.
    pub fn predict(&self, input: &Input) -> Result<Outputs> {
        let config = &self.config;
        self.validate(input)?;
        let mut target = self.scale(0, &input.history, input);
        if config.exclude_insample_y {
            target.values.fill(0.0);
        }
        let exogenous: Vec<f32> = (config.exogenous().iter().enumerate())
            .flat_map(|(index, name)| self.scale(index + 1, &input.exogenous[name], input).values)
            .collect();
        let exogenous = (!exogenous.is_empty())
            .then(|| Matrix::new(config.input_size + config.h, exogenous).transposed());
        let decoder_start = Matrix::new(1, decoder_start(config, &target.values));
        let window = Window { target: Matrix::new(1, target.values), decoder_start, exogenous };
        let raw = self.network.forward(&Cpu, &window);
        ensure!(raw.values().iter().all(|value| value.is_finite()), Input, "{OVERFLOW}");

        let mut columns = vec![Vec::with_capacity(config.h); self.names.len()];
        let mut step = Vec::new();
        let scaling = self.revin.map_or(target.window, |revin| revin.correct(target.window));
        for row in (0..config.h).map(|t| raw.row(t)) {
            match config.loss.distribution {
                Some(family) => step = family.summarise(row, scaling, &config.loss)?,
                None => {
                    let undo = |&v: &f32| config.scaler().undo(v.into(), scaling);
                    step.splice(.., row.iter().map(undo));
                }
            }
            for (column, value) in columns.iter_mut().zip(&step) {
                column.push(target.local.undo(*value) as f32);
            }
        }
        ensure!(columns.iter().flatten().all(|value| value.is_finite()), Input, "{OVERFLOW}");
        Ok(Outputs { names: self.names.clone(), columns })
    }

    fn validate(&self, input: &Input) -> Result<()> {
        let (length, h) = (input.history.len(), self.config.h);
        ensure!(length > 0, Input, "history is empty; give at least one value");
        ensure_finite("history", &input.history)?;
        for name in self.config.exogenous() {
            let column = input.exogenous.get(name).ok_or_else(|| {
                let needed = self.config.exogenous().join(", ");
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
            let window = &mask[length.saturating_sub(self.config.input_size)..];
            ensure!(window.contains(&1.0), Input, "available_mask hides the model's whole window");
        }
        Ok(())
    }

    /// Scales column `index` (the target is 0) and cuts or pads it to the window.
    fn scale(&self, index: usize, values: &[f32], input: &Input) -> Column {
        let (config, length) = (&self.config, input.history.len());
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

    /// An ordinary series, at the level that the model was trained on where that is known.
    pub(crate) fn trial_input(&self) -> Input {
        let config = &self.config;
        let series = |index: usize, length: usize| {
            let saved = config.local_scaler_stats.as_ref();
            let level = saved.map_or(Affine::IDENTITY, |stats| Affine::saved(stats[index]));
            (0..length).map(|t| level.undo((1 + t * t % 7) as f64) as f32).collect()
        };
        let exogenous = (config.exogenous().iter().enumerate())
            .map(|(index, name)| (name.clone(), series(index + 1, config.input_size + config.h)));
        Input {
            history: series(0, config.input_size),
            exogenous: exogenous.collect(),
            available_mask: None,
        }
    }

    pub(crate) fn memory(&self) -> usize {
        const BOOKKEEPING: usize = 4096;
        self.network.parameters().map(|matrix| size_of_val(matrix.values())).sum::<usize>()
            + BOOKKEEPING
    }
}

const OVERFLOW: &str = "the forecast is not finite; the input or the weights overflow float32";

fn ensure_finite(name: &str, values: &[f32]) -> Result<()> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(index) => Err(Error::Input(format!("{name}[{index}] is not a finite float32"))),
        None => Ok(()),
    }
}
