//! Exact means and quantiles of the distribution losses, where neuralforecast draws samples.

use serde::{Deserialize, Serialize};
use statrs::distribution::{
    ContinuousCDF, DiscreteCDF, NegativeBinomial, Normal, Poisson, StudentsT,
};

use super::Loss;
use super::scaling::Affine;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    Normal,
    StudentT,
    /// Degrees of freedom start from 2, not 3.
    #[serde(rename = "StudentT before 1.7.6")]
    EarlyStudentT,
    Poisson,
    NegativeBinomial,
    /// Scaled by the window's level, not its spread.
    #[serde(rename = "NegativeBinomial before 3.0.1")]
    EarlyNegativeBinomial,
}

/// Quantiles of counts are searched for, which takes longer the larger they are.
const MAX_COUNT: f64 = 1e9;

impl Distribution {
    pub(super) fn parameter_count(self) -> usize {
        match self {
            Self::Poisson => 1,
            Self::Normal | Self::NegativeBinomial | Self::EarlyNegativeBinomial => 2,
            Self::StudentT | Self::EarlyStudentT => 3,
        }
    }

    /// One step's columns: the mean, the loss's quantiles, and the parameters if it returns them.
    pub(super) fn summarise(self, raw: &[f32], window: Affine, loss: &Loss) -> Result<Vec<f64>> {
        let raw = |index: usize| f64::from(raw[index]);
        let columns = |mean: f64, quantile: &dyn Fn(f64) -> f64, parameters: &[f64]| {
            let quantiles = loss.quantiles.iter().map(|&share| quantile(share));
            let parameters = parameters.iter().copied().filter(|_| loss.return_params);
            [mean].into_iter().chain(quantiles).chain(parameters).collect()
        };
        let summary = match self {
            Self::Normal => {
                let (mean, spread) = (window.undo(raw(0)), (softplus(raw(1)) + 0.2) * window.scale);
                let normal = Normal::new(mean, spread).ok();
                normal.map(|n| columns(mean, &|share| n.inverse_cdf(share), &[mean, spread]))
            }
            Self::StudentT | Self::EarlyStudentT => {
                let freedom = softplus(raw(0)) + if self == Self::StudentT { 3.0 } else { 2.0 };
                let (mean, spread) = (window.undo(raw(1)), (softplus(raw(2)) + 0.1) * window.scale);
                let student = StudentsT::new(mean, spread, freedom).ok();
                student
                    .map(|t| columns(mean, &|share| t.inverse_cdf(share), &[freedom, mean, spread]))
            }
            Self::Poisson => {
                let rate = softplus(window.undo(raw(0))) + 1e-10;
                let poisson = Poisson::new(rate).ok().filter(|_| rate < MAX_COUNT);
                poisson.map(|p| columns(rate, &|share| p.inverse_cdf(share) as f64, &[rate]))
            }
            Self::NegativeBinomial | Self::EarlyNegativeBinomial => {
                let (level, dispersion) = (softplus(raw(0)) + 1e-8, softplus(raw(1)) + 1e-8);
                let (level, dispersion) = match self {
                    Self::NegativeBinomial => {
                        (window.undo(level), dispersion / (window.scale + 1.0))
                    }
                    _ => (level * window.shift, dispersion / (window.shift + 1.0)),
                };
                let (count, odds) = (1.0 / dispersion, level * dispersion);
                let chance = odds / (1.0 + odds) + 1e-8;
                let mean = count * chance / (1.0 - chance);
                let counts = NegativeBinomial::new(count, 1.0 - chance).ok();
                let counts = counts.filter(|_| (0.0..MAX_COUNT).contains(&mean));
                counts
                    .map(|c| columns(mean, &|share| c.inverse_cdf(share) as f64, &[count, chance]))
            }
        };
        summary.ok_or_else(|| {
            Error::Input(format!(
                "this history gives no valid {self:?} distribution; its level is negative or too large"
            ))
        })
    }
}

fn softplus(value: f64) -> f64 {
    value.max(0.0) + (-value.abs()).exp().ln_1p()
}
