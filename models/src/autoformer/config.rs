//! An Autoformer's hyperparameters, their limits and the tensors that they call for.

use serde::{Deserialize, Serialize};

use super::{Distribution, LocalScaler, Scaler};
use crate::Result;
use crate::error::ensure;
use crate::ops::Activation;
use crate::weights::Shapes;

/// The hyperparameters that decide a forecast, under neuralforecast's names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub h: usize,
    pub input_size: usize,
    pub decoder_input_size_multiplier: f64,
    pub hidden_size: usize,
    pub n_head: usize,
    pub conv_hidden_size: usize,
    #[serde(rename = "MovingAvg_window")]
    pub moving_average_window: usize,
    pub factor: f64,
    pub activation: Activation,
    pub encoder_layers: usize,
    pub decoder_layers: usize,
    pub scaler_type: Option<Scaler>,
    pub futr_exog_list: Option<Vec<String>>,
    /// neuralforecast up to 1.7.2 accepted exogenous columns and then ignored them.
    #[serde(default)]
    pub futr_exog_ignored: bool,
    #[serde(default)]
    pub exclude_insample_y: bool,
    pub alias: Option<String>,
    pub loss: Loss,
    pub local_scaler_type: Option<LocalScaler>,
    /// Shift and scale of the target and then of each exogenous column, as saved in training.
    /// Without them, each request's history gives its own.
    pub local_scaler_stats: Option<Vec<[f64; 2]>>,
    /// The 10% and 90% quantiles of the errors of final bookings, in units of the square
    /// root of the movement that was forecast.
    /// paxcast's trainer measures them on its validation period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_errors: Option<[f64; 2]>,
}

/// What the network's outputs mean.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub name: String,
    /// What follows the model's name in each output column's name.
    pub output_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quantiles: Vec<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub return_params: bool,
}

impl Loss {
    /// The losses whose outputs are forecasts as they stand.
    const DIRECT: &[&str] = &[
        "MAE",
        "MSE",
        "RMSE",
        "MAPE",
        "SMAPE",
        "MASE",
        "relMSE",
        "HuberLoss",
        "TukeyLoss",
        "FreDF",
        "QuantileLoss",
        "HuberQLoss",
        "MQLoss",
        "HuberMQLoss",
    ];

    pub(crate) fn ensure_supported(name: &str) -> Result<()> {
        let known = name == "DistributionLoss" || Self::DIRECT.contains(&name);
        ensure!(known, Unsupported, "the loss {name}");
        Ok(())
    }

    /// Outputs of the network at each step.
    pub fn width(&self) -> usize {
        self.distribution.map_or(self.output_names.len(), Distribution::parameter_count)
    }

    fn validate(&self) -> Result<()> {
        Self::ensure_supported(&self.name)?;
        ensure!(
            self.distribution.is_some() == (self.name == "DistributionLoss"),
            Invalid,
            "a distribution goes with DistributionLoss and with no other loss"
        );
        ensure!(
            self.quantiles.iter().all(|quantile| 0.0 < *quantile && *quantile < 1.0),
            Invalid,
            "the loss's quantiles must lie strictly between 0 and 1"
        );
        if self.distribution.is_some() {
            let columns = 1 + self.quantiles.len() + usize::from(self.return_params) * self.width();
            let names = self.output_names.len();
            ensure!(names == columns, Invalid, "the loss has {columns} outputs but {names} names");
        }
        Ok(())
    }
}

/// The most rows in the encoder or the decoder; attention needs their square in memory.
const MAX_LENGTH: usize = 2048;

impl Config {
    pub fn scaler(&self) -> Scaler {
        self.scaler_type.unwrap_or_default()
    }

    /// The exogenous columns that the network reads, in its order.
    pub fn exogenous(&self) -> &[String] {
        self.futr_exog_list.as_deref().filter(|_| !self.futr_exog_ignored).unwrap_or_default()
    }

    /// Rows of history that start the decoder.
    pub(super) fn overlap(&self) -> usize {
        (self.input_size as f64 * self.decoder_input_size_multiplier).ceil() as usize
    }

    pub(super) fn attention_width(&self) -> usize {
        self.hidden_size / self.n_head * self.n_head
    }

    pub(super) fn lag_count(&self, length: usize) -> usize {
        (self.factor * (length as f64).ln()) as usize
    }

    fn validate(&self) -> Result<()> {
        let limits = [
            ("input_size", self.input_size, 2..=MAX_LENGTH),
            ("h", self.h, 1..=MAX_LENGTH),
            ("hidden_size", self.hidden_size, 1..=2048),
            ("n_head", self.n_head, 1..=self.hidden_size),
            ("conv_hidden_size", self.conv_hidden_size, 1..=8192),
            ("MovingAvg_window", self.moving_average_window, 1..=4 * MAX_LENGTH + 1),
            ("encoder_layers", self.encoder_layers, 0..=32),
            ("decoder_layers", self.decoder_layers, 0..=32),
            ("the number of exogenous columns", self.exogenous().len(), 0..=256),
            ("the number of outputs", self.loss.output_names.len(), 1..=256),
            (
                "ceil(input_size · decoder_input_size_multiplier)",
                self.overlap(),
                1..=self.input_size.saturating_sub(1),
            ),
            (
                "the decoder's length (h and its share of the input)",
                self.overlap().saturating_add(self.h),
                2..=MAX_LENGTH,
            ),
        ];
        for (name, value, range) in limits {
            let (least, most) = (range.start(), range.end());
            ensure!(
                range.contains(&value),
                Invalid,
                "{name} is {value}; the limit is {least} to {most}"
            );
        }
        let window = self.moving_average_window;
        ensure!(window % 2 == 1, Invalid, "MovingAvg_window is {window}; it must be odd");
        for length in [self.input_size, self.overlap() + self.h] {
            ensure!(
                self.factor >= 0.0 && self.lag_count(length) <= length / 2 * 2,
                Invalid,
                "factor {} asks for a number of lags that {length} rows do not have",
                self.factor
            );
        }
        ensure!(
            self.local_scaler_stats.as_ref().is_none_or(|s| s.len() == 1 + self.exogenous().len()),
            Invalid,
            "local_scaler_stats needs a row for the target and one for each exogenous column"
        );
        self.loss.validate()
    }

    /// Checks the limits and lists the model's tensors.
    pub(super) fn tensor_shapes(&self) -> Result<Shapes> {
        self.validate()?;
        let (d, e, f) = (self.hidden_size, self.attention_width(), self.conv_hidden_size);
        let (outputs, exogenous) = (self.loss.width(), self.exogenous().len());
        let mut shapes = Shapes::new();
        let mut add = |name: String, shape: &[usize]| shapes.push((name, shape.to_vec()));
        for (short, side) in [("enc", "encoder"), ("dec", "decoder")] {
            add(format!("{short}_embedding.value_embedding.tokenConv.weight"), &[d, 1, 3]);
            if exogenous > 0 {
                add(format!("{short}_embedding.temporal_embedding.embed.weight"), &[d, exogenous]);
            }
            add(format!("{side}.norm.layernorm.weight"), &[d]);
            add(format!("{side}.norm.layernorm.bias"), &[d]);
        }
        let encoders = (0..self.encoder_layers).map(|i| (encoder_layer(i), &["attention"][..]));
        let decoders = (0..self.decoder_layers)
            .map(|i| (decoder_layer(i), &["self_attention", "cross_attention"][..]));
        for (layer, attentions) in encoders.chain(decoders) {
            for attention in attentions {
                let projections = [("query", e, d), ("key", e, d), ("value", e, d), ("out", d, e)];
                for (role, rows, cols) in projections {
                    add(format!("{layer}.{attention}.{role}_projection.weight"), &[rows, cols]);
                    add(format!("{layer}.{attention}.{role}_projection.bias"), &[rows]);
                }
            }
            add(format!("{layer}.conv1.weight"), &[f, d, 1]);
            add(format!("{layer}.conv2.weight"), &[d, f, 1]);
        }
        for layer in (0..self.decoder_layers).map(decoder_layer) {
            add(format!("{layer}.projection.weight"), &[outputs, d, 3]);
        }
        add("decoder.projection.weight".into(), &[outputs, d]);
        add("decoder.projection.bias".into(), &[outputs]);
        if self.scaler() == Scaler::Revin {
            add("scaler.revin_weight".into(), &[1, 1, 1 + exogenous, 1]);
            add("scaler.revin_bias".into(), &[1, 1, 1 + exogenous, 1]);
        }
        Ok(shapes)
    }
}

pub(super) fn encoder_layer(index: usize) -> String {
    format!("encoder.attn_layers.{index}")
}

pub(super) fn decoder_layer(index: usize) -> String {
    format!("decoder.layers.{index}")
}
