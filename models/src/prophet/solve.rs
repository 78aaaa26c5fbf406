//! The mode of Prophet's posterior for a model that is linear in its parameters.
//!
//! For a given noise that is least squares with ridge and lasso penalties, which an active set
//! solves exactly. For given parameters the best noise has a closed form. The two alternate.

use nalgebra::{DMatrix, DVector};

/// The scale of the half-normal prior on the noise.
const NOISE_PRIOR: f64 = 0.5;
/// A series that can be matched exactly has no mode: the posterior grows as the noise vanishes.
const LEAST_NOISE: f64 = 1e-7;
const MAX_ROUNDS: usize = 200;

#[derive(Clone, Copy)]
pub enum Prior {
    Normal(f64),
    Laplace(f64),
}

/// The noise that suits a sum of squared residuals best.
pub fn best_noise(squares: f64, rows: usize) -> f64 {
    let (rows, squares) = (rows as f64, squares.max(0.0));
    let root = (rows * rows + 4.0 * squares / NOISE_PRIOR.powi(2)).sqrt();
    (2.0 * squares / (rows + root)).sqrt().max(LEAST_NOISE)
}

/// Minus the log posterior, up to a constant, at the best noise.
pub fn cost(squares: f64, rows: usize, parameters: &DVector<f64>, priors: &[Prior]) -> f64 {
    let penalty = |(value, prior): (&f64, &Prior)| match prior {
        Prior::Normal(scale) => (value / scale).powi(2) / 2.0,
        Prior::Laplace(scale) => value.abs() / scale,
    };
    let noise = best_noise(squares, rows);
    rows as f64 * noise.ln()
        + squares / (2.0 * noise * noise)
        + (noise / NOISE_PRIOR).powi(2) / 2.0
        + parameters.iter().zip(priors).map(penalty).sum::<f64>()
}

/// Starts from `parameters` and `noise`. `None` if the columns' scales defeat the arithmetic.
pub fn mode(
    design: &DMatrix<f64>,
    target: &DVector<f64>,
    priors: &[Prior],
    mut parameters: DVector<f64>,
    mut noise: f64,
) -> Option<DVector<f64>> {
    let (gram, moments) = (design.transpose() * design, design.tr_mul(target));
    for _ in 0..MAX_ROUNDS {
        minimise(&gram, &moments, priors, noise * noise, &mut parameters)?;
        let squares =
            target.norm_squared() + parameters.dot(&(&gram * &parameters - 2.0 * &moments));
        let before = std::mem::replace(&mut noise, best_noise(squares, target.len()));
        if (noise / before - 1.0).abs() < 1e-6 {
            break;
        }
    }
    Some(parameters)
}

/// Solves for the parameters that are not held at zero. One that would change its sign joins
/// those that are held, and the held one that most wants to move is let go.
fn minimise(
    gram: &DMatrix<f64>,
    moments: &DVector<f64>,
    priors: &[Prior],
    variance: f64,
    parameters: &mut DVector<f64>,
) -> Option<()> {
    let pull = |index: usize| match priors[index] {
        Prior::Normal(_) => 0.0,
        Prior::Laplace(scale) => variance / scale,
    };
    let mut hessian = gram.clone();
    for (index, prior) in priors.iter().enumerate() {
        let ridge = if let Prior::Normal(scale) = prior { variance / (scale * scale) } else { 0.0 };
        // Columns that repeat each other would otherwise leave nothing to divide by.
        hessian[(index, index)] = gram[(index, index)] * (1.0 + 1e-13) + ridge + 1e-18;
    }
    let sign = |index: usize| {
        (pull(index) == 0.0 || parameters[index] != 0.0).then(|| parameters[index].signum())
    };
    let mut signs: Vec<_> = (0..priors.len()).map(sign).collect();
    for _ in 0..20 * priors.len() {
        let free: Vec<_> =
            signs.iter().enumerate().filter_map(|(index, sign)| Some((index, (*sign)?))).collect();
        let block = DMatrix::from_fn(free.len(), free.len(), |row, column| {
            hessian[(free[row].0, free[column].0)]
        });
        let right = DVector::from_iterator(
            free.len(),
            free.iter().map(|&(index, sign)| moments[index] - pull(index) * sign),
        );
        let best = block.cholesky()?.solve(&right);

        let crossing = free
            .iter()
            .zip(&best)
            .filter(|&(&(index, sign), to)| pull(index) > 0.0 && to * sign < 0.0);
        let shares =
            crossing.map(|(&(index, _), to)| (parameters[index] / (parameters[index] - to), index));
        let first = shares.min_by(|a, b| a.0.total_cmp(&b.0));
        for (&(index, _), to) in free.iter().zip(&best) {
            parameters[index] += first.map_or(1.0, |(share, _)| share) * (to - parameters[index]);
        }
        if let Some((share, index)) = first {
            (parameters[index], signs[index]) = (0.0, None);
            // It was let go for a gain that was only rounding.
            if share == 0.0 { break } else { continue }
        }
        let slope = moments - &hessian * &*parameters;
        let held = (0..priors.len()).filter(|&index| {
            signs[index].is_none() && slope[index].abs() > pull(index) * (1.0 + 1e-8)
        });
        match held.max_by(|&a, &b| slope[a].abs().total_cmp(&slope[b].abs())) {
            Some(index) => signs[index] = Some(slope[index].signum()),
            None => break,
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_small_step_improves_on_the_mode(values in prop::collection::vec(-1.0..1.0, 40 * 7), scale in 0.01..2.0) {
            let all = DMatrix::from_vec(40, 7, values);
            let (design, target) = (all.columns(0, 6).into_owned(), all.column(6) * 0.3 + all.column(4));
            let priors = [[Prior::Normal(5.0); 3], [Prior::Laplace(scale); 3]].concat();
            let cost_of = |at: &DVector<f64>| cost((&design * at - &target).norm_squared(), 40, at, &priors);
            let found = mode(&design, &target, &priors, DVector::zeros(6), 1.0).unwrap();
            for (index, step) in (0..6).flat_map(|index| [(index, 1e-3), (index, -1e-3)]) {
                let mut moved = found.clone();
                moved[index] += step;
                prop_assert!(cost_of(&moved) > cost_of(&found));
            }
        }
    }
}
