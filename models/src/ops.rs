//! The tensor operations that the networks are written in.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    #[default]
    Gelu,
    Relu,
}

/// A backend. Every tensor is a matrix; a sequence has one row per time step.
///
/// Operations panic on shapes that do not fit: inputs are validated before they become tensors.
pub trait Ops {
    type Tensor;

    /// a·b
    fn matmul(&self, a: &Self::Tensor, b: &Self::Tensor) -> Self::Tensor;

    /// aᵀ·b
    fn transposed_matmul(&self, a: &Self::Tensor, b: &Self::Tensor) -> Self::Tensor;

    fn transpose(&self, x: &Self::Tensor) -> Self::Tensor;

    /// x + y, where y is of x's shape, one row, or one number.
    fn add(&self, x: Self::Tensor, y: &Self::Tensor) -> Self::Tensor;

    fn rows(&self, x: &Self::Tensor, range: Range<usize>) -> Self::Tensor;

    /// Keeps the first `rows` rows, or appends rows of zeros up to that many.
    fn resize(&self, x: Self::Tensor, rows: usize) -> Self::Tensor;

    /// Each column's mean, as one row.
    fn mean(&self, x: &Self::Tensor) -> Self::Tensor;

    fn activate(&self, x: Self::Tensor, activation: Activation) -> Self::Tensor;

    /// Turns convolution weights `[out, in · 3]` into the kernel that [`Ops::ring`] takes.
    fn ring_kernel(&self, weights: &Self::Tensor) -> Self::Tensor;

    /// A convolution of width 3 over time that wraps round.
    fn ring(&self, x: &Self::Tensor, kernel: &Self::Tensor) -> Self::Tensor;

    /// (x − m, m), where m is the moving average over `window` rows with the edges repeated.
    /// A flat sequence must give exactly zero, or rounding residue would choose the lags.
    fn split(&self, x: &Self::Tensor, window: usize) -> (Self::Tensor, Self::Tensor);

    /// Layer normalisation times `gain`, less each channel's mean over time.
    fn norm(&self, x: Self::Tensor, gain: &Self::Tensor) -> Self::Tensor;

    /// One row that scores each lag: `scale` · Σₜ queries[t + lag] · keys[t], wrapping round.
    /// An odd length is resampled to one lag fewer, as neuralforecast's inverse FFT does.
    fn lag_scores(&self, queries: &Self::Tensor, keys: &Self::Tensor, scale: f32) -> Self::Tensor;

    /// Sums `values` shifted by each of the `count` best lags, weighted by the scores' softmax.
    fn mix_lags(&self, values: &Self::Tensor, scores: &Self::Tensor, count: usize) -> Self::Tensor;
}
