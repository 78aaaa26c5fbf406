//! The options that say what to fit, which `train` and `backtest` share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use paxcast_api::{Family, Flight, InputKind};
use paxcast_forecasting::BUILT_IN_COLUMNS;
use paxcast_models::Device;
use paxcast_models::autoformer::Scaler;
use paxcast_models::features::Feature;
use paxcast_models::pickup::Method;
use paxcast_trainer::families::autoformer::{self, Level, Loss};
use paxcast_trainer::families::{PickupSettings, Recipe, pooled};
use paxcast_trainer::{Contest, Plan};

#[derive(Default, clap::Args)]
pub struct What {
    /// The best of several candidates, or one family [default: auto]
    #[arg(long, value_parser = ["auto", "pickup", "pooled", "prophet", "autoformer"])]
    pub family: Option<String>,
    /// The families that `auto` tries [default: pooled,pickup,prophet]
    #[arg(long, value_delimiter = ',', value_name = "FAMILIES")]
    pub candidates: Vec<Family>,
    /// Only these flights
    #[arg(long, value_delimiter = ',', value_name = "FLIGHTS")]
    pub flight: Vec<Flight>,
    /// Models that are fitted at once [default: one for each core]
    #[arg(long, value_name = "N")]
    pub workers: Option<NonZeroUsize>,
    #[command(flatten)]
    pub pickup: PickupOptions,
    #[command(flatten)]
    pub network: NetworkOptions,
    #[command(flatten)]
    pub autoformer: AutoformerOptions,
    #[command(flatten)]
    pub prophet: super::prophet::ProphetOptions,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Pickup")]
pub struct PickupOptions {
    /// additive, multiplicative or gross [default: additive]
    #[arg(long, value_parser = word::<Method>)]
    method: Option<Method>,
    /// The window of departures [default: 8]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=104))]
    weeks: Option<u16>,
    /// Average over all departures, not over those of the same weekday
    #[arg(long)]
    all_weekdays: bool,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Networks")]
pub struct NetworkOptions {
    /// [default: 1]
    #[arg(long)]
    seed: Option<u32>,
    /// cpu or cuda [default: cpu]
    #[arg(long, value_parser = device)]
    device: Option<Device>,
    /// The most steps of training [default: 800 for pooled, 500 for autoformer]
    #[arg(long, value_name = "N")]
    pub steps: Option<NonZeroUsize>,
    /// [default: 48 for pooled, 32 for autoformer]
    #[arg(long, value_name = "N")]
    hidden_size: Option<usize>,
    /// Examples in a step [default: 512 for pooled, 32 for autoformer]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    batch_size: Option<u16>,
    /// [default: 0.004 for pooled, 0.002 for autoformer]
    #[arg(long, value_name = "RATE", value_parser = share)]
    learning_rate: Option<f64>,
    /// [default: 0.3 for pooled, 0.05 for autoformer]
    #[arg(long, value_name = "RATE", value_parser = share)]
    dropout: Option<f64>,
    /// A TOML file that declares the pooled network's features
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
}

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Autoformer")]
pub struct AutoformerOptions {
    /// One model for each key, cabin or flight, or for all [default: key; all under auto]
    #[arg(long, value_name = "LEVEL", value_parser = word::<Level>)]
    per: Option<Level>,
    /// curve, profile or daily [default: curve]
    #[arg(long, value_name = "KIND")]
    input: Option<InputKind>,
    /// Days of history [default: 56]
    #[arg(long, value_name = "DAYS")]
    input_size: Option<usize>,
    /// Days ahead in one pass [default: 28]
    #[arg(long, value_name = "DAYS")]
    h: Option<usize>,
    /// mse, mae or quantile [default: mse]
    #[arg(long, value_parser = word::<Loss>)]
    loss: Option<Loss>,
    /// identity, standard, robust, invariant, minmax or minmax1 [default: identity]
    #[arg(long, value_parser = word::<Scaler>)]
    scaler: Option<Scaler>,
    /// Any of days_left, weekday and profile, or none [default: all three]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    exogenous: Option<Vec<String>>,
    /// Steps between checks on the validation period [default: 50]
    #[arg(long, value_name = "N")]
    check_every: Option<NonZeroUsize>,
    /// Stop after this many checks without progress [default: 4]
    #[arg(long, value_name = "N")]
    patience: Option<usize>,
}

pub fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_json::from_value(text.to_lowercase().into())?)
}

fn share(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .context("it must be at least 0 and below 1")
}

pub fn device(text: &str) -> Result<Device> {
    match text {
        "cpu" => Ok(Device::Cpu),
        "cuda" => Ok(Device::Cuda),
        _ => bail!("it must be cpu or cuda"),
    }
}

/// The declaration in a file, or else the default one.
pub fn features(file: Option<&Path>) -> Result<Vec<Feature>> {
    let Some(file) = file else { return Ok(paxcast_trainer::features::defaults()) };
    Ok(paxcast_trainer::features::parse(&crate::files::read_text(file)?)?)
}

impl What {
    pub fn plan(&self) -> Result<Plan> {
        self.workers.iter().for_each(|workers| paxcast_trainer::set_workers(workers.get()));
        let family = self
            .family
            .as_deref()
            .filter(|family| *family != "auto")
            .map(str::parse)
            .transpose()?;
        ensure!(
            family.is_none() || self.candidates.is_empty(),
            "--candidates is for --family auto"
        );
        let families = match family {
            Some(family) => vec![family],
            None if self.candidates.is_empty() => {
                vec![Family::Pooled, Family::Pickup, Family::Prophet]
            }
            None => self.candidates.clone(),
        };
        let uses = |family| families.contains(&family);
        ensure!(
            uses(Family::Pickup) || self.pickup == Default::default(),
            "--method, --weeks and --all-weekdays are for --family pickup"
        );
        ensure!(
            uses(Family::Autoformer) || self.autoformer == Default::default(),
            "some of these options are for --family autoformer"
        );
        ensure!(
            uses(Family::Pooled) || self.network.features.is_none(),
            "--features is for --family pooled"
        );
        ensure!(
            uses(Family::Pooled)
                || uses(Family::Autoformer)
                || self.network == NetworkOptions { seed: self.network.seed, ..Default::default() },
            "some of these options are for --family pooled or autoformer"
        );
        ensure!(
            uses(Family::Prophet) || self.prophet == Default::default(),
            "some of these options are for --family prophet"
        );
        let recipes = families
            .iter()
            .map(|&each| self.recipe(each, family.is_none()))
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            self.flight.is_empty() || recipes.iter().all(Recipe::is_per_flight),
            "--flight is for models of single flights; one for the fleet learns from all of them"
        );
        if self.network.device == Some(Device::Cuda) {
            recipes.iter().try_for_each(Recipe::ensure_available)?;
        }
        Ok(if family.is_some() {
            Plan::One(recipes[0].clone())
        } else {
            Plan::Auto(Contest::new(recipes)?)
        })
    }

    fn recipe(&self, family: Family, is_candidate: bool) -> Result<Recipe> {
        let NetworkOptions {
            seed,
            device,
            steps,
            hidden_size,
            batch_size,
            learning_rate,
            dropout,
            ..
        } = self.network;
        let (random_seed, device) = (seed.map_or(1, u64::from), device.unwrap_or_default());
        Ok(match family {
            Family::Pickup => {
                let (PickupOptions { method, weeks, all_weekdays }, usual) =
                    (&self.pickup, PickupSettings::default());
                Recipe::Pickup(PickupSettings {
                    method: method.unwrap_or(usual.method),
                    weeks: weeks.map_or(usual.weeks, usize::from),
                    by_weekday: !all_weekdays,
                })
            }
            Family::Pooled => {
                let usual = pooled::Settings::default();
                Recipe::Pooled(pooled::Settings {
                    features: features(self.network.features.as_deref())?,
                    hidden_size: hidden_size.unwrap_or(usual.hidden_size),
                    max_steps: steps.map_or(usual.max_steps, usize::from),
                    batch_size: batch_size.map_or(usual.batch_size, usize::from),
                    learning_rate: learning_rate.unwrap_or(usual.learning_rate),
                    dropout: dropout.unwrap_or(usual.dropout),
                    random_seed,
                    device,
                    ..usual
                })
            }
            Family::Autoformer => {
                let (options, usual) = (&self.autoformer, autoformer::Settings::default());
                let mut columns = options.exogenous.clone().unwrap_or(usual.futr_exog_list);
                columns.retain(|name| name != "none");
                ensure!(
                    columns.iter().all(|name| BUILT_IN_COLUMNS.contains(&name.as_str())),
                    "--exogenous takes {}, or none",
                    BUILT_IN_COLUMNS.join(", ")
                );
                ensure!(
                    options.scaler != Some(Scaler::Revin),
                    "revin models can be imported, but not trained"
                );
                ensure!(
                    !is_candidate || options.per.is_none(),
                    "as a candidate, the Autoformer is one model for all keys"
                );
                Recipe::Autoformer(autoformer::Settings {
                    level: options.per.unwrap_or(if is_candidate {
                        Level::All
                    } else {
                        usual.level
                    }),
                    input: options.input.unwrap_or(usual.input),
                    input_size: options.input_size.unwrap_or(usual.input_size),
                    h: options.h.unwrap_or(usual.h),
                    hidden_size: hidden_size.unwrap_or(usual.hidden_size),
                    futr_exog_list: columns,
                    scaler_type: options.scaler.unwrap_or(usual.scaler_type),
                    loss: options.loss.unwrap_or(usual.loss),
                    max_steps: steps.map_or(usual.max_steps, usize::from),
                    windows_batch_size: batch_size.map_or(usual.windows_batch_size, usize::from),
                    learning_rate: learning_rate.unwrap_or(usual.learning_rate),
                    dropout: dropout.unwrap_or(usual.dropout),
                    val_check_steps: options.check_every.map_or(usual.val_check_steps, usize::from),
                    early_stop_patience_steps: options
                        .patience
                        .unwrap_or(usual.early_stop_patience_steps),
                    random_seed,
                    device,
                })
            }
            Family::Prophet => Recipe::Prophet(self.prophet.settings(seed, Default::default())?),
            Family::External => bail!("external models are published, not trained"),
        })
    }
}
