//! One small network for every key.
//!
//! It does not output bookings, but how much to trust each of several classical estimates of them.
//! That lets one set of weights serve a class with a booking a month and one with hundreds a day.

use serde::{Deserialize, Serialize};

use crate::backend::Loaded;
use crate::cpu::Matrix;
use crate::error::ensure;
use crate::features::{self, Feature};
use crate::ops::{Activation, Linear, Ops};
use crate::weights::{Shapes, Tensors};
use crate::{Backend, Blueprint, Result};

/// Inputs that describe a booking curve and its past, before the declared features.
pub const CURVE_INPUTS: usize = 46;
/// Estimates of the bookings still to be made.
pub const GAINS: usize = 9;
/// Those, and then estimates of what may be cancelled.
pub const ESTIMATES: usize = GAINS + 3;
/// What is still to come: net bookings, new bookings, and the net's 10% and 90% quantiles.
pub const OUTPUTS: usize = 4;
/// The net and each quantile weigh the estimates in their own way.
const HEADS: usize = 3;
/// Standardised inputs are cut off here, so that the unheard-of is treated as merely unusual.
const REACH: f32 = 5.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub features: Vec<Feature>,
    pub hidden_size: usize,
    /// Networks that are trained apart and averaged.
    pub members: usize,
    /// Each input's mean and standard deviation in training.
    pub input_scales: Vec<[f64; 2]>,
    /// The network's share in a forecast. The rest is plain pickup, which a short log cannot mislead.
    pub network_share: f64,
}

/// One key's open departure.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// NaN where a value is unknown.
    pub inputs: Vec<f32>,
    pub estimates: [f32; ESTIMATES],
}

impl Config {
    pub fn inputs(&self) -> usize {
        CURVE_INPUTS + self.features.len()
    }

    /// The network's inputs, each with its number of columns.
    pub fn arrange<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> [(usize, Vec<f32>); 2] {
        let (mut inputs, mut estimates) = (Vec::new(), Vec::new());
        for row in rows {
            let standard = row
                .inputs
                .iter()
                .zip(&self.input_scales)
                .map(|(value, [mean, spread])| (value - *mean as f32) / *spread as f32);
            inputs.extend(
                standard.map(|value| if value.is_nan() { 0.0 } else { value.clamp(-REACH, REACH) }),
            );
            (0..HEADS).for_each(|_| estimates.extend(row.estimates));
        }
        [(self.inputs(), inputs), (HEADS * ESTIMATES, estimates)]
    }
}

pub struct Network<B: Ops> {
    members: Vec<[Linear<B>; 3]>,
    /// Adds the weighted estimates up to the outputs, and averages the members.
    totals: B::Tensor,
}

pub fn member_prefix(index: usize) -> String {
    format!("members.{index}.")
}

impl Blueprint for Config {
    type On<B: Ops> = Network<B>;

    fn shapes(&self) -> Result<Shapes> {
        features::validate(&self.features)?;
        let (hidden, members) = (self.hidden_size, self.members);
        ensure!(
            (1..=1024).contains(&hidden),
            Invalid,
            "hidden_size is {hidden}; the limit is 1 to 1024"
        );
        ensure!((1..=32).contains(&members), Invalid, "members is {members}; the limit is 1 to 32");
        ensure!(
            self.input_scales.len() == self.inputs(),
            Invalid,
            "input_scales needs a row for each of {} inputs",
            self.inputs()
        );
        ensure!(
            (0.0..=1.0).contains(&self.network_share),
            Invalid,
            "network_share must be from 0 to 1"
        );
        let sizes = [self.inputs(), hidden, hidden, HEADS * ESTIMATES];
        let layers = (0..members).flat_map(|member| {
            (0..3).map(move |layer| (format!("{}{layer}", member_prefix(member)), layer))
        });
        let tensors = |(name, layer): (String, usize)| {
            [
                (format!("{name}.weight"), vec![sizes[layer + 1], sizes[layer]]),
                (format!("{name}.bias"), vec![sizes[layer + 1]]),
            ]
        };
        Ok(layers.flat_map(tensors).collect())
    }

    fn build<B: Ops>(&self, ops: &B, parameter: impl Fn(&str) -> B::Tensor) -> Network<B> {
        let member = |member| {
            std::array::from_fn(|layer| {
                Linear::named(ops, &format!("{}{layer}", member_prefix(member)), &parameter)
            })
        };
        let share = |column: usize| {
            let (head, is_gain) = (column / ESTIMATES, column % ESTIMATES < GAINS);
            let signed = if is_gain { 1.0 } else { -1.0 };
            [
                (head == 0, signed),
                (head == 0 && is_gain, 1.0),
                (head == 1, signed),
                (head == 2, signed),
            ]
            .map(|(counts, sign)| if counts { sign / self.members as f32 } else { 0.0 })
        };
        let totals = ops.constant(OUTPUTS, (0..HEADS * ESTIMATES).flat_map(share).collect());
        Network { members: (0..self.members).map(member).collect(), totals }
    }

    /// [rows, inputs] and [rows, estimates for each head] -> [rows, outputs]
    fn forward<B: Ops>(&self, ops: &B, network: &Network<B>, inputs: &[B::Tensor]) -> B::Tensor {
        let trust = |[first, second, last]: &[Linear<B>; 3]| {
            let hidden =
                ops.dropout(ops.activate(first.forward(ops, &inputs[0]), Activation::Gelu));
            let hidden = ops.dropout(ops.activate(second.forward(ops, &hidden), Activation::Gelu));
            ops.softplus(last.forward(ops, &hidden))
        };
        let trust = network.members[1..]
            .iter()
            .fold(trust(&network.members[0]), |sum, member| ops.add(sum, &trust(member)));
        ops.matmul(&ops.multiply(trust, &inputs[1]), &network.totals)
    }
}

pub struct Pooled {
    pub config: Config,
    network: Loaded<Config>,
    memory: usize,
}

impl Pooled {
    pub(crate) fn load(config: Config, tensors: &Tensors, backend: Backend) -> Result<Self> {
        let memory = tensors.values().map(|tensor| tensor.bytes.len()).sum::<usize>() + 8192;
        Ok(Self { network: Loaded::new(&config, tensors, backend)?, config, memory })
    }

    pub fn predict(&self, rows: &[Row]) -> Vec<[f32; OUTPUTS]> {
        // A matrix product's rounding depends on its shape, so every product has this many rows.
        const BLOCK: usize = 24;
        let block = |rows: &[Row]| {
            let inputs = self
                .config
                .arrange(rows.iter())
                .map(|(columns, values)| Matrix::new(columns, values).resized(BLOCK));
            self.network.run(&self.config, &inputs).values().as_chunks().0[..rows.len()].to_vec()
        };
        rows.chunks(BLOCK).flat_map(block).collect()
    }

    pub(crate) fn try_out(&self) -> Result<()> {
        let row = Row { inputs: vec![1.0; self.config.inputs()], estimates: [1.0; ESTIMATES] };
        ensure!(
            self.predict(&[row]).as_flattened().iter().all(|value| value.is_finite()),
            Input,
            "the forecast is not finite"
        );
        Ok(())
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory
    }
}
