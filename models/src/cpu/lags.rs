//! Choosing the lags of an auto-correlation.

use std::convert::Infallible;
use std::f64::consts::PI;
use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;

use super::Matrix;

/// Scores closer than this share of the largest magnitude count as equal.
const TIE: f32 = 1e-5;

/// The `count` best lags.
///
/// Most lags of a thin series tie. Taking the lowest of them, instead of those that rounding
/// favours, keeps the forecast the same on every machine.
pub fn choose(scores: &[f32], count: usize) -> Vec<usize> {
    if count == 0 || !scores.iter().all(|score| score.is_finite()) {
        return (0..count).collect();
    }
    let cut = *scores.to_vec().select_nth_unstable_by(count - 1, |a, b| b.total_cmp(a)).1;
    let tolerance = TIE * scores.iter().fold(0.0, |most, score| score.abs().max(most));
    let above = (0..scores.len()).filter(|&lag| scores[lag] - cut > tolerance);
    let tied = (0..scores.len()).filter(|&lag| (scores[lag] - cut).abs() <= tolerance);
    above.chain(tied).take(count).collect()
}

/// The `count` best lags with the softmax of their scores.
pub fn weighted(scores: &[f32], count: usize) -> Vec<(usize, f32)> {
    if !scores.iter().all(|score| score.is_finite()) {
        return vec![(0, f32::NAN)];
    }
    let lags = choose(scores, count);
    let best = lags.iter().fold(f32::MIN, |best, &lag| scores[lag].max(best));
    // Weights that cannot matter would be subnormal, which is slow to multiply by.
    let relevant = lags.into_iter().filter(|&lag| scores[lag] - best > -40.0);
    let lags: Vec<_> = relevant.map(|lag| (lag, (scores[lag] - best).exp())).collect();
    let total: f32 = lags.iter().map(|(_, weight)| weight).sum();
    lags.into_iter().map(|(lag, weight)| (lag, weight / total)).collect()
}

/// The `[length, length − 1]` matrix that inverts a spectrum of odd `length` at one less.
pub fn odd_length_resampling(length: usize) -> Arc<Matrix> {
    static MATRICES: LazyLock<Cache<usize, Arc<Matrix>>> = LazyLock::new(|| Cache::new(16));
    let build = || {
        let (from, to) = (length as f64, length as f64 - 1.0);
        // The sum of cosines over the spectrum, in closed form.
        let weight = |source: usize, lag: usize| match PI * (lag as f64 / to - source as f64 / from)
        {
            0.0 => 1.0,
            half_angle => ((to * half_angle).sin() / half_angle.tan() / to) as f32,
        };
        let cells = (0..length).flat_map(|source| (0..length - 1).map(move |lag| (source, lag)));
        let values = cells.map(|(source, lag)| weight(source, lag)).collect();
        Ok::<_, Infallible>(Arc::new(Matrix::new(length - 1, values)))
    };
    let Ok(matrix) = MATRICES.get_or_insert_with(&length, build);
    matrix
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_the_lowest_lags_whatever_the_rounding() {
        assert_eq!(choose(&[1.0, 1.000_001, 5.0, 1.000_002, -3.0], 3), [2, 0, 1]);
        assert_eq!(choose(&[0.0; 4], 2), [0, 1]);
    }

    #[test]
    fn a_real_difference_is_no_tie() {
        assert_eq!(choose(&[1.0, 1.001, 5.0, 1.002], 2), [2, 3]);
    }
}
