//! How far the future may stray: noise, and a trend that goes on changing as it has so far.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use statrs::distribution::{ContinuousCDF, Normal};

use super::Prophet;
use crate::Result;
use crate::error::ensure;

/// About a second's work.
const MAX_CHANGES: f64 = 5e7;

impl Prophet {
    /// Half the width of each row's interval, on the model's scale. `factors` multiply the trend.
    ///
    /// The simulated changes of slope are drawn in the order of time, so a row's interval does not
    /// depend on which other rows are asked for.
    pub(super) fn half_widths(
        &self,
        positions: &[f64],
        factors: &[f64],
        width: f64,
    ) -> Result<Vec<f64>> {
        let (samples, delta, normal) =
            (self.config.uncertainty_samples, &self.parameters.delta, Normal::standard());
        let mut widths = vec![
            self.parameters.sigma_obs * normal.inverse_cdf(0.5 + width / 2.0);
            positions.len()
        ];
        let mut future: Vec<_> = (0..positions.len()).filter(|&row| positions[row] > 1.0).collect();
        future.sort_by(|&a, &b| positions[a].total_cmp(&positions[b]));
        let (rate, size) = (
            (samples * delta.len()) as f64,
            delta.iter().map(|change| change.abs()).sum::<f64>() / delta.len() as f64,
        );
        let Some(&last) = future.last().filter(|_| size > 0.0) else { return Ok(widths) };
        ensure!(
            rate * (positions[last] - 1.0) <= MAX_CHANGES,
            Input,
            "a date is too far beyond so short a history to have an interval"
        );

        // Errors are symmetric, so their sizes are enough, and even steps through the noise's
        // distribution waste no sample.
        let noise = (0..samples)
            .map(|sample| normal.inverse_cdf(0.5 + (sample as f64 + 0.5) / samples as f64 / 2.0));
        let noise: Vec<_> =
            noise.map(|deviations| deviations * self.parameters.sigma_obs).collect();
        let mut rng = Pcg64Mcg::seed_from_u64(self.config.random_seed.into());
        let exponential = |rng: &mut Pcg64Mcg| -(1.0 - rng.random::<f64>()).ln();
        let (mut slopes, mut offsets, mut errors) =
            (vec![0.0; samples], vec![0.0; samples], Vec::new());
        let mut next_change = exponential(&mut rng) / rate;
        for row in future {
            let ahead = positions[row] - 1.0;
            while next_change < ahead {
                let (sample, sign) =
                    (rng.random_range(0..samples), if rng.random() { 1.0 } else { -1.0 });
                let change = sign * size * exponential(&mut rng);
                slopes[sample] += change;
                offsets[sample] += change * next_change;
                next_change += exponential(&mut rng) / rate;
            }
            // The bits of numbers without a sign are in their order, and compare faster.
            let error = |((slope, offset), noise): ((&f64, &f64), &f64)| {
                (factors[row] * (slope * ahead - offset) + noise).abs().to_bits()
            };
            errors.clear();
            errors.extend(slopes.iter().zip(&offsets).zip(&noise).map(error));
            widths[row] =
                f64::from_bits(*errors.select_nth_unstable((width * samples as f64) as usize).1);
        }
        Ok(widths)
    }
}
