//! Turns a folder that neuralforecast saved into paxcast's hyperparameters and weights.

mod checkpoint;
mod export;
mod folder;
mod pickle;
mod python;
mod release;
mod tagged;

use std::collections::HashMap;

pub use export::export;
pub use folder::{File, Folder};
use release::Release;
use serde_json::{Map, Value, json};
pub use tagged::dataset_content;

use crate::autoformer::{Config, Distribution, Loss};
use crate::error::{ensure, invalid};
use crate::model::pick;
use crate::weights::{MAX_BYTES, Tensors, Weights};
use crate::{Error, Result, Spec};

/// What the user knows and the files do not say.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hints<'a> {
    pub library_version: Option<&'a str>,
    /// Whose saved scaler statistics to use: a `unique_id`, or `row:N` counted from 0.
    pub series: Option<&'a str>,
}

#[derive(Debug, Clone)]
pub struct Converted {
    pub hyperparameters: Map<String, Value>,
    /// The canonical weights file.
    pub weights: Vec<u8>,
    /// The hinted release, unless the files' format shows that it did not write them.
    pub library_version: Option<String>,
}

struct SavedModel<'a> {
    class: Option<String>,
    hyperparameters: Map<String, Value>,
    loss: SavedLoss,
    tensors: Tensors<'a>,
}

struct SavedLoss {
    name: String,
    output_names: Value,
    distribution: Value,
    return_params: Value,
}

#[derive(Default)]
struct Configuration {
    settings: Map<String, Value>,
    statistics: SavedStatistics,
}

impl Configuration {
    const SETTINGS: &[&str] = &["freq", "local_scaler_type", "target_col", "prediction_intervals"];

    fn get(&self, name: &str) -> &Value {
        self.settings.get(name).unwrap_or(&Value::Null)
    }
}

/// The local scaler's shift and scale for each column and training series.
#[derive(Default)]
struct SavedStatistics {
    columns: HashMap<String, Vec<Vec<f64>>>,
    /// The rows' `unique_id`s, where the folder kept them.
    series: Vec<String>,
}

const QUANTILES: &str = "loss.quantiles";

fn is_weight(name: &str) -> bool {
    let other = ["__hparams__.", "loss.", "valid_loss."].iter().any(|p| name.starts_with(p));
    name == QUANTILES || !other
}

impl Folder {
    pub fn convert(&self, hints: Hints) -> Result<Converted> {
        let hinted: Option<Release> = hints.library_version.map(str::parse).transpose()?;
        let (saved, configuration) = self.read()?;
        let SavedModel { mut hyperparameters, mut tensors, .. } = saved;
        let release = |subject: &str| match (self.is_pickled(), hinted) {
            (false, _) => Ok(Release::WITHOUT_PICKLES),
            (true, Some(release)) => Ok(release),
            (true, None) => Err(Error::Ambiguous(format!(
                "{subject} works differently in different releases of neuralforecast, and the files \
                 do not say which wrote them; pass --library-version, such as 1.7.2"
            ))),
        };
        ensure_supported(&hyperparameters, &configuration)?;

        let quantiles = tensors.remove(QUANTILES).map(|tensor| tensor.values());
        let loss = saved.loss.interpret(&quantiles.unwrap_or_default(), release)?;
        hyperparameters.insert("loss".into(), json!(loss));
        for name in ["freq", "local_scaler_type"] {
            hyperparameters.insert(name.into(), configuration.get(name).clone());
        }
        let reads_exogenous = tensors.keys().any(|name| name.contains(".temporal_embedding."));
        if self.is_pickled() && is_set(hyperparameters.get("futr_exog_list")) && !reads_exogenous {
            hyperparameters.insert("futr_exog_ignored".into(), true.into());
        }
        let mut config: Config = pick(&hyperparameters)?;
        if config.local_scaler_type.is_some()
            && release("local_scaler_type")? < Release::REFITS_SCALERS
        {
            let target = configuration.get("target_col").as_str().unwrap_or("y");
            let columns = [target].into_iter().chain(config.exogenous().iter().map(String::as_str));
            let statistics = configuration.statistics.select(columns, hints.series)?;
            hyperparameters.insert("local_scaler_stats".into(), json!(statistics));
            config.local_scaler_stats = Some(statistics);
        }
        // Only the target's element is used, and the shape changed between releases.
        let columns = 1 + config.exogenous().len();
        for (_, tensor) in tensors.iter_mut().filter(|(name, _)| name.starts_with("scaler.revin_"))
        {
            if tensor.bytes.len() >= size_of::<f32>()
                && (config.futr_exog_ignored || tensor.shape == [1, 1, columns])
            {
                tensor.bytes.to_mut().truncate(columns * size_of::<f32>());
                tensor.shape = vec![1, 1, columns, 1];
            }
        }

        let size: usize = tensors.values().map(|tensor| tensor.bytes.len()).sum();
        ensure!(
            size < MAX_BYTES,
            Invalid,
            "the weights exceed the limit of {} MiB",
            MAX_BYTES >> 20
        );
        let weights = Weights { spec: Spec::Autoformer(config), tensors };
        weights.validate().map_err(|error| in_file(&self.model, error))?;
        let plausible = self.is_pickled() || hinted >= Some(Release::WITHOUT_PICKLES);
        let library_version = hints.library_version.filter(|_| plausible).map(Into::into);
        Ok(Converted { hyperparameters, weights: weights.write()?, library_version })
    }

    fn read(&self) -> Result<(SavedModel<'_>, Configuration)> {
        fn parse<'a, T>(file: &'a File, read: impl FnOnce(&'a [u8]) -> Result<T>) -> Result<T> {
            read(&file.bytes).map_err(|error| in_file(file, error))
        }
        let (mut model, configuration);
        if self.is_pickled() {
            model = parse(&self.model, checkpoint::read_model)?;
            if let Some(file) = self.companion("alias_to_model.pkl") {
                model.class = parse(file, |bytes| checkpoint::class_of(bytes, self.model_name()))?;
            }
            let file = self.companion("configuration.pkl");
            configuration = file.map(|file| parse(file, checkpoint::read_configuration));
        } else {
            model = parse(&self.model, tagged::read_model)?;
            let file = self.companion("configuration.json");
            configuration = file.map(|file| parse(file, tagged::read_configuration));
        }
        let is_autoformer = match &model.class {
            Some(class) => class.to_ascii_lowercase().trim_start_matches("auto") == "former",
            None => ["MovingAvg_window", "factor"]
                .iter()
                .all(|k| model.hyperparameters.contains_key(*k)),
        };
        let class = model.class.as_deref().unwrap_or(self.model_name());
        ensure!(is_autoformer, Unsupported, "the model {class} (only Autoformer is)");
        Ok((model, configuration.transpose()?.unwrap_or_default()))
    }
}

fn in_file(file: &File, error: Error) -> Error {
    match error {
        Error::Invalid(cause) => invalid!("{}: {cause}", file.name),
        other => other,
    }
}

fn is_set(value: Option<&Value>) -> bool {
    value.is_some_and(|value| !value.is_null() && *value != json!([]))
}

fn ensure_supported(hyperparameters: &Map<String, Value>, folder: &Configuration) -> Result<()> {
    for name in ["cat_exog_list", "hist_exog_list", "stat_exog_list"] {
        ensure!(!is_set(hyperparameters.get(name)), Unsupported, "{name}");
    }
    ensure!(folder.get("local_scaler_type") != "boxcox", Unsupported, "local_scaler_type boxcox");
    ensure!(
        folder.get("prediction_intervals").is_null(),
        Unsupported,
        "conformal prediction_intervals"
    );
    Ok(())
}

impl SavedLoss {
    fn interpret(
        self,
        quantiles: &[f32],
        release: impl Fn(&str) -> Result<Release>,
    ) -> Result<Loss> {
        Loss::ensure_supported(&self.name)?;
        let distribution = match self.distribution.as_str() {
            None => None,
            Some("Normal") => Some(Distribution::Normal),
            Some("Poisson") => Some(Distribution::Poisson),
            Some(name @ "StudentT") => Some(match release(name)? < Release::STUDENT_FROM_THREE {
                true => Distribution::EarlyStudentT,
                false => Distribution::StudentT,
            }),
            Some(name @ "NegativeBinomial") => {
                Some(match release(name)? < Release::COUNTS_BY_SPREAD {
                    true => Distribution::EarlyNegativeBinomial,
                    false => Distribution::NegativeBinomial,
                })
            }
            Some(other) => return Err(Error::Unsupported(format!("the distribution {other}"))),
        };
        Ok(Loss {
            name: self.name,
            output_names: serde_json::from_value(self.output_names)
                .map_err(|_| invalid!("the loss has no list of output_names"))?,
            distribution,
            // Rounded, so that the float32 nearest to 0.1 reads as 0.1.
            quantiles: quantiles.iter().map(|&q| (f64::from(q) * 1e6).round() / 1e6).collect(),
            return_params: self.return_params == true,
        })
    }
}

impl SavedStatistics {
    fn select<'a>(
        &self,
        columns: impl Iterator<Item = &'a str>,
        series: Option<&str>,
    ) -> Result<Vec<[f64; 2]>> {
        let count = self.columns.values().next().map_or(0, Vec::len);
        let choices = match self.series.is_empty() {
            true => format!("row:0 to row:{}", count.saturating_sub(1)),
            false => format!("such as {}", self.series[..count.min(5)].join(", ")),
        };
        let row = match series {
            _ if count <= 1 => 0,
            None => {
                return Err(Error::Ambiguous(format!(
                    "the folder holds scaler statistics for {count} series; say which with --series ({choices})"
                )));
            }
            Some(wanted) => (self.series.iter().position(|name| name == wanted))
                .or_else(|| wanted.strip_prefix("row:")?.parse().ok().filter(|row| *row < count))
                .ok_or_else(|| {
                    invalid!("no series is called {wanted}; choose another ({choices})")
                })?,
        };
        let statistics = |column: &str| match self.columns.get(column)?.get(row)?[..] {
            [shift, scale] if shift.is_finite() && scale.is_finite() => Some([shift, scale]),
            _ => None,
        };
        columns
            .map(|column| {
                statistics(column)
                    .ok_or_else(|| invalid!("no usable scaler statistics for {column}"))
            })
            .collect()
    }
}
