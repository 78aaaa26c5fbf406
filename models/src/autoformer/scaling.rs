//! The two scalings of an input column: over its whole history, then over the window.

use serde::{Deserialize, Serialize};

/// v ↦ (v − shift) / scale
#[derive(Debug, Clone, Copy)]
pub struct Affine {
    pub shift: f64,
    pub scale: f64,
}

impl Affine {
    pub const IDENTITY: Self = Self { shift: 0.0, scale: 1.0 };

    pub fn saved([shift, scale]: [f64; 2]) -> Self {
        Self { shift, scale: if scale == 0.0 { 1.0 } else { scale } }
    }

    pub fn apply(self, value: f64) -> f64 {
        (value - self.shift) / self.scale
    }

    pub fn undo(self, value: f64) -> f64 {
        value * self.scale + self.shift
    }
}

/// The learnt correction that `revin` applies on the way out, to distributions too.
#[derive(Debug, Clone, Copy)]
pub struct Revin {
    pub weight: f64,
    pub bias: f64,
}

impl Revin {
    pub fn correct(self, Affine { shift, scale }: Affine) -> Affine {
        Affine { shift: shift + self.bias, scale: scale * (self.weight.max(0.0) + EPSILON) }
    }
}

/// Scaling by the statistics of a whole series.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocalScaler {
    Standard,
    Minmax,
    Robust,
    RobustIqr,
}

impl LocalScaler {
    pub(super) fn fit(self, values: &[f32]) -> Affine {
        let sample = Sample::new(values.iter().map(|&value| value.into()));
        let median = sample.quantile(0.5);
        Affine::saved(match self {
            Self::Standard => [sample.mean(), sample.deviation()],
            Self::Minmax => [sample.min(), sample.range()],
            Self::Robust => [median, sample.distances(median).quantile(0.5)],
            Self::RobustIqr => [median, sample.quantile(0.75) - sample.quantile(0.25)],
        })
    }
}

/// Scaling by the statistics of the window's valid rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scaler {
    #[default]
    Identity,
    Standard,
    Robust,
    Invariant,
    Minmax,
    Minmax1,
    Revin,
}

const EPSILON: f64 = 1e-6;

/// The median absolute deviation of a standard normal distribution.
const NORMAL_MAD: f64 = 0.674_489_750_196_081_7;

impl Scaler {
    pub(super) fn fit(self, valid: impl Iterator<Item = f32>) -> Affine {
        if self == Self::Identity {
            return Affine::IDENTITY;
        }
        let sample = Sample::new(valid.map(f64::from));
        let Affine { shift, scale } = Affine::saved(match self {
            Self::Identity | Self::Standard | Self::Revin => [sample.mean(), sample.deviation()],
            Self::Minmax | Self::Minmax1 => [sample.min(), sample.range()],
            Self::Robust | Self::Invariant => {
                let median = sample.lower_median();
                match sample.distances(median).lower_median() {
                    0.0 => [median, NORMAL_MAD * sample.deviation()],
                    spread => [median, spread],
                }
            }
        });
        Affine { shift, scale: scale + EPSILON }
    }

    pub(super) fn apply(self, value: f64, window: Affine) -> f64 {
        let scaled = window.apply(value);
        match self {
            Self::Invariant => scaled.asinh(),
            Self::Minmax1 => 2.0 * scaled - 1.0,
            _ => scaled,
        }
    }

    pub(super) fn undo(self, output: f64, window: Affine) -> f64 {
        match self {
            Self::Invariant => window.undo(output.sinh()),
            Self::Minmax1 => window.undo((output + 1.0) / 2.0),
            _ => window.undo(output),
        }
    }
}

/// At least one value, in ascending order.
struct Sample(Vec<f64>);

impl Sample {
    fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable_by(f64::total_cmp);
        Self(values)
    }

    fn min(&self) -> f64 {
        self.0[0]
    }

    fn range(&self) -> f64 {
        self.0[self.0.len() - 1] - self.min()
    }

    fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// The population's standard deviation: exactly zero for a constant, whatever the rounding.
    fn deviation(&self) -> f64 {
        if self.range() == 0.0 {
            return 0.0;
        }
        let mean = self.mean();
        let squares: f64 = self.0.iter().map(|value| (value - mean).powi(2)).sum();
        (squares / self.0.len() as f64).sqrt()
    }

    fn lower_median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2]
    }

    fn quantile(&self, share: f64) -> f64 {
        let position = share * (self.0.len() - 1) as f64;
        let (below, above) = (self.0[position as usize], self.0[position.ceil() as usize]);
        below + (above - below) * position.fract()
    }

    fn distances(&self, centre: f64) -> Self {
        Self::new(self.0.iter().map(|value| (value - centre).abs()))
    }
}
