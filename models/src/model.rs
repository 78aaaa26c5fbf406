//! What every family that paxcast runs has in common.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::autoformer::{self, Autoformer};
use crate::error::{ensure, invalid};
use crate::pickup::{self, Pickup};
use crate::pooled::{self, Pooled};
use crate::prophet::{self, Prophet};
use crate::weights::Weights;
use crate::{Backend, Error, Result};

/// A family with the hyperparameters that decide its forecasts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spec {
    Autoformer(autoformer::Config),
    Pickup(pickup::Config),
    Pooled(pooled::Config),
    Prophet(prophet::Config),
}

impl Spec {
    /// Picks what matters to inference out of all of a version's hyperparameters.
    pub fn new(family: &str, hyperparameters: &Map<String, Value>) -> Result<Self> {
        match family {
            "autoformer" => pick(hyperparameters).map(Self::Autoformer),
            "pickup" => pick(hyperparameters).map(Self::Pickup),
            "pooled" => pick(hyperparameters).map(Self::Pooled),
            "prophet" => pick(hyperparameters).map(Self::Prophet),
            other => Err(Error::Unsupported(format!("the family {other}"))),
        }
    }

    /// The family's name and its hyperparameters: the inverse of [`Spec::new`].
    pub fn parts(&self) -> (String, Map<String, Value>) {
        let tagged = serde_json::to_value(self).and_then(serde_json::from_value::<BTreeMap<_, _>>);
        tagged.ok().and_then(|mut tagged| tagged.pop_first()).unwrap_or_default()
    }

    fn ensure_same(&self, stored: &Self) -> Result<()> {
        if self == stored {
            return Ok(());
        }
        let ((family, given), (stored_family, stored)) = (self.parts(), stored.parts());
        let stored = Value::Object(stored);
        ensure!(
            family == stored_family,
            Invalid,
            "the weights are of the family {stored_family}, not {family}"
        );
        let differences: Vec<_> = (given.iter())
            .filter(|(name, value)| stored[name] != **value)
            .map(|(name, value)| format!("{name} is {value}, the weights have {}", stored[name]))
            .collect();
        Err(invalid!("hyperparameters disagree with the weights: {}", differences.join("; ")))
    }
}

pub(crate) fn pick<'a, T: Deserialize<'a>>(all: &'a Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(all).map_err(|error| invalid!("hyperparameters: {error}"))
}

/// One series, oldest value first.
#[derive(Debug, Clone, Default)]
pub struct Input {
    pub history: Vec<f32>,
    /// Each column covers the history and then the horizon.
    pub exogenous: BTreeMap<String, Vec<f32>>,
    /// Zero marks a history row that the window's statistics leave out.
    pub available_mask: Option<Vec<f32>>,
    /// For Prophet, the moments to forecast in seconds since 1970, or else how many steps.
    pub times: Vec<i64>,
    pub horizon: Option<usize>,
}

/// A model's raw forecast under its own column names.
#[derive(Debug, Clone, PartialEq)]
pub struct Outputs {
    pub names: Arc<[String]>,
    pub columns: Vec<Vec<f32>>,
    /// Empty for a model that knows no dates.
    pub times: Vec<i64>,
}

/// A model that is ready to run, from any number of threads.
pub enum Model {
    Autoformer(Box<Autoformer>),
    Pickup(Pickup),
    Pooled(Box<Pooled>),
    Prophet(Box<Prophet>),
}

impl Model {
    /// Loads a weights file that [`Model::check`] once accepted.
    pub fn load(bytes: &[u8], backend: Backend) -> Result<Self> {
        Self::new(&Weights::read(bytes)?, backend)
    }

    /// Proves that a weights file is canonical, finite, made for `spec`, and able to forecast.
    pub fn check(bytes: &[u8], spec: &Spec) -> Result<()> {
        let weights = Weights::read(bytes)?;
        spec.ensure_same(&weights.spec)?;
        weights.validate()?;
        ensure!(
            weights.write()? == bytes,
            Invalid,
            "the weights file is not in canonical form; publish it with the paxcast CLI"
        );
        let trial = match Self::new(&weights, Backend::Native)? {
            Self::Autoformer(model) => model.predict(&model.trial_input()).map(drop),
            Self::Pickup(model) => model.try_out(),
            Self::Pooled(model) => model.try_out(),
            Self::Prophet(model) => model.try_out(),
        };
        trial.map_err(|error| invalid!("the model failed its trial run: {error}"))
    }

    pub fn new(weights: &Weights, backend: Backend) -> Result<Self> {
        match &weights.spec {
            Spec::Autoformer(config) => Autoformer::load(config.clone(), &weights.tensors, backend)
                .map(|model| Self::Autoformer(model.into())),
            Spec::Pooled(config) => Pooled::load(config.clone(), &weights.tensors, backend)
                .map(|model| Self::Pooled(model.into())),
            Spec::Prophet(config) => Prophet::load(config.clone(), &weights.tensors)
                .map(|model| Self::Prophet(model.into())),
            Spec::Pickup(config) => {
                Pickup::load(config.clone(), &weights.tensors).map(Self::Pickup)
            }
        }
    }

    /// Forecasts from a series that the caller brings.
    pub fn predict(&self, input: &Input) -> Result<Outputs> {
        match self {
            Self::Autoformer(model) => {
                let is_plain = input.times.is_empty() && input.horizon.is_none();
                ensure!(
                    is_plain,
                    Input,
                    "an Autoformer takes a history, and neither dates nor a horizon"
                );
                model.predict(input)
            }
            Self::Prophet(model) => model.predict(input),
            _ => Err(reads_bookings()),
        }
    }

    /// The names of what [`Model::predict`] takes, and of what it gives.
    pub fn signature(&self) -> Result<(Vec<String>, Vec<String>)> {
        match self {
            Self::Autoformer(model) => Ok((
                [&["history".into()], model.config().exogenous()].concat(),
                model.names.to_vec(),
            )),
            Self::Prophet(model) => Ok((
                ["history".into()].into_iter().chain(model.config.inputs().cloned()).collect(),
                model.output_names(),
            )),
            _ => Err(reads_bookings()),
        }
    }

    /// Bytes that the loaded model occupies.
    pub fn memory(&self) -> usize {
        match self {
            Self::Autoformer(model) => model.memory(),
            Self::Pickup(model) => model.memory(),
            Self::Pooled(model) => model.memory(),
            Self::Prophet(model) => model.memory(),
        }
    }
}

fn reads_bookings() -> Error {
    Error::Input("this family reads the stored bookings; ask for a forecast instead".into())
}
