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
    lanes.iter().sum::<f32>() + rest.iter().map(|&value| term(value)).sum::<f32>()
}

/// Averages differences from the first row, so that a flat column's mean is exact.
#[inline(always)]
pub fn column_means(x: &Matrix) -> Vec<f32> {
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
pub fn split(x: &Matrix, window: usize) -> (Matrix, Matrix) {
    let (rows, cols, half) = (x.rows(), x.cols(), window / 2);
    let (first, share) = (x.row(0), 1.0 / window as f32);
    // The window's sum of differences from the first row, which is zero while x is flat.
    let mut sums = vec![0.0; cols];
    for t in 1..=half {
        for ((sum, value), first) in sums.iter_mut().zip(x.row(t.min(rows - 1))).zip(first) {
            *sum += value - first;
        }
    }
    let (mut seasonal, mut trend) = (Matrix::zeros(rows, cols), Matrix::zeros(rows, cols));
    for t in 0..rows {
        let entering = x.row((t + half + 1).min(rows - 1));
        let leaving = x.row(t.saturating_sub(half));
        let (row, seasonal, trend) = (x.row(t), seasonal.row_mut(t), trend.row_mut(t));
        for col in 0..cols {
            let mean = sums[col] * share;
            seasonal[col] = (row[col] - first[col]) - mean;
            trend[col] = mean + first[col];
            sums[col] += entering[col] - leaving[col];
        }
    }
    (seasonal, trend)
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
            assert_eq!(split(&flat, window), (Matrix::zeros(30, 1), flat.clone()));
        }
    }
}
