//! Loops shaped for the vectoriser. They are inlined into each instruction set's copy, and fix
//! their own order of summation, so all copies give the same bits.

use std::f32::consts::FRAC_1_SQRT_2;

use super::Matrix;

const LANES: usize = 16;

#[inline(always)]
pub fn add(x: &mut [f32], y: &[f32]) {
    for (x, y) in x.iter_mut().zip(y) {
        *x += y;
    }
}

#[inline(always)]
pub fn relu(x: &mut [f32]) {
    for x in x {
        // Not `max`, which would turn NaN into a plausible zero.
        *x = if *x < 0.0 { 0.0 } else { *x };
    }
}

/// The exact GELU, with erf from Abramowitz and Stegun 7.1.28 (error below 3e-7).
#[inline(always)]
pub fn gelu(x: &mut [f32]) {
    const COEFFICIENTS: [f32; 6] =
        [4.306_38e-5, 2.765_672e-4, 1.520_143e-4, 9.270_527e-3, 4.228_201e-2, 7.052_308e-2];
    for x in x {
        let z = x.abs() * FRAC_1_SQRT_2;
        let mut power = 0.0;
        for coefficient in COEFFICIENTS {
            power = (power + coefficient) * z;
        }
        power += 1.0;
        for _ in 0..4 {
            power *= power;
        }
        let tail = 0.5 / power;
        *x *= if *x > 0.0 { 1.0 - tail } else { tail };
    }
}

/// Σ term(v) over `values`, in independent lanes.
#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] += term(chunk[lane]);
        }
    }
    // Halving keeps the last additions from waiting for each other.
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0] + rest.iter().map(|&value| term(value)).sum::<f32>()
}

/// Averages differences from the first row, so that a flat column's mean is exact.
#[inline(always)]
fn column_means(x: &Matrix) -> Vec<f32> {
    let (first, rows) = (x.row(0), x.rows());
    let mut means = vec![0.0; x.cols()];
    for t in 1..rows {
        for ((mean, value), first) in means.iter_mut().zip(x.row(t)).zip(first) {
            *mean += value - first;
        }
    }
    for (mean, first) in means.iter_mut().zip(first) {
        *mean = *mean / rows as f32 + first;
    }
    means
}

#[inline(always)]
pub fn norm(x: &mut Matrix, gain: &[f32]) {
    let (rows, width) = (x.rows(), x.cols() as f32);
    for t in 0..rows {
        let row = x.row_mut(t);
        let mean = sum(row, |value| value) / width;
        let variance = sum(row, |value| (value - mean) * (value - mean)) / width;
        // An overflowed variance must spoil the row, not scale it to zero.
        let scale = if variance.is_finite() { 1.0 / (variance + 1e-5).sqrt() } else { f32::NAN };
        for (value, gain) in row.iter_mut().zip(gain) {
            *value = (*value - mean) * scale * gain;
        }
    }
    let means = column_means(x);
    for t in 0..rows {
        for (value, mean) in x.row_mut(t).iter_mut().zip(&means) {
            *value -= mean;
        }
    }
}

#[inline(always)]
pub fn split(x: &Matrix, window: usize, seasonal: &mut Matrix, mut trend: Option<&mut Matrix>) {
    const WIDE: usize = 2 * LANES;
    let whole = x.cols() / WIDE * WIDE;
    for start in (0..whole).step_by(WIDE) {
        split_columns::<WIDE>(x, start, window, seasonal, trend.as_deref_mut());
    }
    for start in whole..x.cols() {
        split_columns::<1>(x, start, window, seasonal, trend.as_deref_mut());
    }
}

/// `N` columns from `start`, whose running sums stay in registers.
#[inline(always)]
fn split_columns<const N: usize>(
    x: &Matrix,
    start: usize,
    window: usize,
    seasonal: &mut Matrix,
    mut trend: Option<&mut Matrix>,
) {
    let (last, half, share) = (x.rows() - 1, window / 2, 1.0 / window as f32);
    let first = columns::<N>(x, 0, start);
    // The window's sum of differences from the first row, which is zero while x is flat.
    let mut sums = [0.0; N];
    for t in 1..=half {
        let row = columns::<N>(x, t.min(last), start);
        for col in 0..N {
            sums[col] += row[col] - first[col];
        }
    }
    for t in 0..=last {
        let (entering, leaving) = (
            columns::<N>(x, (t + half + 1).min(last), start),
            columns::<N>(x, t.saturating_sub(half), start),
        );
        let (mut row, mut means) = (columns::<N>(x, t, start), [0.0; N]);
        for col in 0..N {
            let mean = sums[col] * share;
            row[col] = (row[col] - first[col]) - mean;
            means[col] = mean + first[col];
            sums[col] += entering[col] - leaving[col];
        }
        seasonal.row_mut(t)[start..][..N].copy_from_slice(&row);
        if let Some(trend) = &mut trend {
            trend.row_mut(t)[start..][..N].copy_from_slice(&means);
        }
    }
}

#[inline(always)]
fn columns<const N: usize>(x: &Matrix, row: usize, start: usize) -> [f32; N] {
    *x.row(row)[start..].first_chunk().expect("columns within the matrix")
}

/// Element `lag` of the result is `scale` · Σₜ square[t, (t + lag) mod T].
#[inline(always)]
pub fn wrapped_diagonal_sums(square: &Matrix, scale: f32) -> Matrix {
    let size = square.cols();
    let mut sums = vec![0.0; size];
    for t in 0..size {
        let (wrapped, ahead) = square.row(t).split_at(t);
        let (near, far) = sums.split_at_mut(size - t);
        add(near, ahead);
        add(far, wrapped);
    }
    for sum in &mut sums {
        *sum *= scale;
    }
    Matrix::new(size, sums)
}

/// Row t of the result is Σ weight · values[(t + lag) mod T].
#[inline(always)]
pub fn mix_shifted(values: &Matrix, lags: &[(usize, f32)]) -> Matrix {
    // Enough sums to keep the adders busy, few enough to stay in registers.
    const BLOCK: usize = 4 * LANES;
    let (size, cols) = (values.values().len(), values.cols());
    // With a block of the start repeated at the end, no block has to wrap within itself.
    let mut source = Vec::with_capacity(size + BLOCK);
    source.extend_from_slice(values.values());
    source.extend(values.values().iter().cycle().take(BLOCK));
    let mut mixed = Vec::with_capacity(size + BLOCK);
    for start in (0..size).step_by(BLOCK) {
        let mut sums = [0.0; BLOCK];
        for &(lag, weight) in lags {
            let from = start + lag * cols;
            let block = &source[if from < size { from } else { from - size }..][..BLOCK];
            for index in 0..BLOCK {
                sums[index] += weight * block[index];
            }
        }
        mixed.extend_from_slice(&sums);
    }
    mixed.truncate(size);
    Matrix::new(cols, mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gelu_follows_the_error_function() {
        let inputs: Vec<f32> = (-800..=800).map(|step| step as f32 / 100.0).collect();
        let mut outputs = inputs.clone();
        gelu(&mut outputs);
        for (input, output) in inputs.into_iter().map(f64::from).zip(outputs) {
            let exact = input * (1.0 + statrs::function::erf::erf(input / 2f64.sqrt())) / 2.0;
            assert!((f64::from(output) - exact).abs() < 2e-6, "gelu({input}) = {output}");
        }
    }

    #[test]
    fn a_flat_sequence_has_exactly_no_seasonal_part() {
        let flat = Matrix::new(1, vec![0.1; 30]);
        for window in [1, 5, 25, 101] {
            assert_eq!(
                crate::ops::Ops::split(&super::super::Cpu, &flat, window),
                (Matrix::zeros(30, 1), flat.clone())
            );
        }
    }
}
