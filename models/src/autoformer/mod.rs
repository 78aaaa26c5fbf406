//! Autoformer, as neuralforecast runs it.

mod config;
mod distribution;
mod network;
mod scaling;
mod window;

use std::sync::Arc;

pub use config::{Config, Loss};
pub use distribution::Distribution;
use scaling::{Affine, Revin};
pub use scaling::{LocalScaler, Scaler};
pub use window::Window;

use crate::backend::Loaded;
use crate::cpu::Matrix;
use crate::error::ensure;
use crate::weights::Tensors;
use crate::{Backend, Input, Outputs, Result};

pub struct Autoformer {
    config: Config,
    pub(crate) names: Arc<[String]>,
    revin: Option<Revin>,
    network: Loaded<Config>,
    memory: usize,
}

impl Autoformer {
    pub(crate) fn load(config: Config, tensors: &Tensors, backend: Backend) -> Result<Self> {
        let network = Loaded::new(&config, tensors, backend)?;
        // Folding leaves two matrices of each attention, which in the first layers are thin.
        let (d, thin) =
            (config.hidden_size, config.encoder_layers.min(1) + config.decoder_layers.min(1));
        let square = config.encoder_layers + 2 * config.decoder_layers - thin;
        let folded =
            size_of::<f32>() * (2 * square * d * d + 2 * thin * d * (3 + config.exogenous().len()));
        let unfolded = tensors.iter().filter(|(name, _)| !name.ends_with("_projection.weight"));
        let memory = folded + unfolded.map(|(_, tensor)| tensor.bytes.len()).sum::<usize>() + 4096;
        let first = |name: &str| tensors.get(name).map(|tensor| f64::from(tensor.values()[0]));
        let revin = first("scaler.revin_weight").zip(first("scaler.revin_bias"));
        let revin = revin.map(|(weight, bias)| Revin { weight, bias });
        let model_name = config.alias.as_deref().unwrap_or("Autoformer");
        let names = config.loss.output_names.iter().map(|end| format!("{model_name}{end}"));
        Ok(Self { names: names.collect(), config, revin, network, memory })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The output column that is the forecast itself: the mean or median where there are several.
    pub fn point_column(&self) -> Option<usize> {
        self.column(&["", "-median"]).or((self.names.len() == 1).then_some(0))
    }

    /// The output columns that bound a step at 80%.
    pub fn interval_columns(&self) -> Option<[usize; 2]> {
        Some([
            self.column(&["-lo-80", "-lo-80.0", "_ql0.1"])?,
            self.column(&["-hi-80", "-hi-80.0", "_ql0.9"])?,
        ])
    }

    fn column(&self, endings: &[&str]) -> Option<usize> {
        self.config.loss.output_names.iter().position(|name| endings.contains(&name.as_str()))
    }

    /// Forecasts the `h` steps after the history.
    pub fn predict(&self, input: &Input) -> Result<Outputs> {
        let config = &self.config;
        let Window { inputs, local, window } = Window::new(config, input)?;
        let inputs: Vec<_> =
            inputs.into_iter().map(|(columns, values)| Matrix::new(columns, values)).collect();
        let raw = self.network.run(config, &inputs);
        ensure!(raw.values().iter().all(|value| value.is_finite()), Input, "{OVERFLOW}");

        let mut columns = vec![Vec::with_capacity(config.h); self.names.len()];
        let mut step = Vec::new();
        let scaling = self.revin.map_or(window, |revin| revin.correct(window));
        for row in (0..config.h).map(|t| raw.row(t)) {
            match config.loss.distribution {
                Some(family) => step = family.summarise(row, scaling, &config.loss)?,
                None => {
                    let undo = |&v: &f32| config.scaler().undo(v.into(), scaling);
                    step.splice(.., row.iter().map(undo));
                }
            }
            for (column, value) in columns.iter_mut().zip(&step) {
                column.push(local.undo(*value) as f32);
            }
        }
        ensure!(columns.iter().flatten().all(|value| value.is_finite()), Input, "{OVERFLOW}");
        Ok(Outputs { names: self.names.clone(), times: Vec::new(), columns })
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
            ..Input::default()
        }
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory
    }
}

const OVERFLOW: &str = "the forecast is not finite; the input or the weights overflow float32";
