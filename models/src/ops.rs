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
    type Tensor: Send;

    /// A matrix of fixed values, row by row.
    fn constant(&self, columns: usize, values: Vec<f32>) -> Self::Tensor;

    /// a·b
    fn matmul(&self, a: &Self::Tensor, b: &Self::Tensor) -> Self::Tensor;

    /// aᵀ·b
    fn transposed_matmul(&self, a: &Self::Tensor, b: &Self::Tensor) -> Self::Tensor;

    fn transpose(&self, x: &Self::Tensor) -> Self::Tensor;

    /// x + y, where y is of x's shape, one row, or one number.
    fn add(&self, x: Self::Tensor, y: &Self::Tensor) -> Self::Tensor;

    /// x·weight + bias
    fn linear(&self, x: &Self::Tensor, weight: &Self::Tensor, bias: &Self::Tensor) -> Self::Tensor {
        self.add(self.matmul(x, weight), bias)
    }

    /// Element by element.
    fn multiply(&self, x: Self::Tensor, y: &Self::Tensor) -> Self::Tensor;

    fn rows(&self, x: &Self::Tensor, range: Range<usize>) -> Self::Tensor;

    /// Keeps the first `rows` rows, or appends rows of zeros up to that many.
    fn resize(&self, x: Self::Tensor, rows: usize) -> Self::Tensor;

    /// The rows of `a` and then those of `b`.
    fn stack(&self, a: &Self::Tensor, b: &Self::Tensor) -> Self::Tensor;

    fn activate(&self, x: Self::Tensor, activation: Activation) -> Self::Tensor;

    /// ln(1 + eˣ)
    fn softplus(&self, x: Self::Tensor) -> Self::Tensor;

    /// Does nothing outside training.
    fn dropout(&self, x: Self::Tensor) -> Self::Tensor {
        x
    }

    /// Turns convolution weights `[out, in · 3]` into the kernel that [`Ops::ring`] takes.
    fn ring_kernel(&self, weights: &Self::Tensor) -> Self::Tensor;

    /// A convolution of width 3 over time that wraps round.
    fn ring(&self, x: &Self::Tensor, kernel: &Self::Tensor) -> Self::Tensor;

    /// (x − m, m), where m is the moving average over `window` rows with the edges repeated.
    /// A flat sequence must give exactly zero, or rounding residue would choose the lags.
    fn split(&self, x: &Self::Tensor, window: usize) -> (Self::Tensor, Self::Tensor);

    /// The first part of [`Ops::split`].
    fn seasonal(&self, x: &Self::Tensor, window: usize) -> Self::Tensor;

    /// Layer normalisation times `gain`, less each channel's mean over time.
    fn norm(&self, x: Self::Tensor, gain: &Self::Tensor) -> Self::Tensor;

    /// Of queries, keys and values: sums the values shifted by each of the `count` best lags,
    /// weighted by the softmax of those lags' scores.
    ///
    /// A lag's score is `scale` · Σₜ queries[t + lag] · keys[t], wrapping round. The scores of an
    /// odd length are resampled to one fewer, as neuralforecast's inverse FFT does.
    fn correlate(&self, sequences: [&Self::Tensor; 3], scale: f32, count: usize) -> Self::Tensor;
}

pub struct Linear<B: Ops> {
    /// [in, out]
    pub weight: B::Tensor,
    pub bias: B::Tensor,
}

impl<B: Ops> Linear<B> {
    pub fn named(ops: &B, name: &str, parameter: impl Fn(&str) -> B::Tensor) -> Self {
        Self {
            weight: ops.transpose(&parameter(&format!("{name}.weight"))),
            bias: parameter(&format!("{name}.bias")),
        }
    }

    pub fn forward(&self, ops: &B, x: &B::Tensor) -> B::Tensor {
        ops.linear(x, &self.weight, &self.bias)
    }
}
