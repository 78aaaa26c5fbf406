//! The backend that serves: one sequence at a time on one thread, so that a forecast cannot
//! depend on its neighbours in a batch.

mod kernels;
mod lags;
mod matrix;

use std::ops::Range;

pub use matrix::Matrix;

use crate::ops::{Activation, Ops};

pub struct Cpu;

/// Compiles the body for each set of vector instructions and runs the best that the CPU has.
macro_rules! vectorised {
    ($body:expr) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

impl Ops for Cpu {
    type Tensor = Matrix;

    fn matmul(&self, a: &Matrix, b: &Matrix) -> Matrix {
        a.view().times(b.view())
    }

    fn transposed_matmul(&self, a: &Matrix, b: &Matrix) -> Matrix {
        a.view().transposed().times(b.view())
    }

    fn transpose(&self, x: &Matrix) -> Matrix {
        x.transposed()
    }

    fn add(&self, mut x: Matrix, y: &Matrix) -> Matrix {
        assert!(
            y.values().len() == 1 || (y.cols() == x.cols() && [1, x.rows()].contains(&y.rows()))
        );
        vectorised!(for part in x.values_mut().chunks_exact_mut(y.values().len()) {
            kernels::add(part, y.values());
        });
        x
    }

    fn rows(&self, x: &Matrix, range: Range<usize>) -> Matrix {
        Matrix::new(x.cols(), x.values()[range.start * x.cols()..range.end * x.cols()].to_vec())
    }

    fn resize(&self, x: Matrix, rows: usize) -> Matrix {
        x.resized(rows)
    }

    fn mean(&self, x: &Matrix) -> Matrix {
        Matrix::new(x.cols(), kernels::column_means(x))
    }

    fn activate(&self, mut x: Matrix, activation: Activation) -> Matrix {
        match activation {
            Activation::Gelu => vectorised!(kernels::gelu(x.values_mut())),
            Activation::Relu => vectorised!(kernels::relu(x.values_mut())),
        }
        x
    }

    fn ring_kernel(&self, weights: &Matrix) -> Matrix {
        let taps = (0..3).flat_map(|tap| (tap..weights.cols()).step_by(3));
        let values = taps.flat_map(|col| (0..weights.rows()).map(move |out| weights.row(out)[col]));
        Matrix::new(weights.rows(), values.collect())
    }

    fn ring(&self, x: &Matrix, kernel: &Matrix) -> Matrix {
        let wrapped = Matrix::new(x.cols(), [x.row(x.rows() - 1), x.values(), x.row(0)].concat());
        wrapped.sliding_rows(3).times(kernel.view())
    }

    fn split(&self, x: &Matrix, window: usize) -> (Matrix, Matrix) {
        vectorised!(kernels::split(x, window))
    }

    fn norm(&self, mut x: Matrix, gain: &Matrix) -> Matrix {
        vectorised!(kernels::norm(&mut x, gain.values()));
        x
    }

    fn lag_scores(&self, queries: &Matrix, keys: &Matrix, scale: f32) -> Matrix {
        let products = keys.view().times(queries.view().transposed());
        let sums = vectorised!(kernels::wrapped_diagonal_sums(&products, scale));
        match sums.cols() % 2 {
            0 => sums,
            _ => self.matmul(&sums, &lags::odd_length_resampling(sums.cols())),
        }
    }

    fn mix_lags(&self, values: &Matrix, scores: &Matrix, count: usize) -> Matrix {
        let lags = lags::weighted(scores.values(), count);
        vectorised!(kernels::mix_shifted(values, &lags))
    }
}
