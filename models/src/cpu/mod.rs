//! The backend that serves: one sequence at a time on one thread, so that a forecast cannot
//! depend on its neighbours in a batch.

mod kernels;
pub mod lags;
mod matrix;

use std::ops::Range;

pub use matrix::Matrix;

use crate::ops::{Activation, Ops};

pub struct Cpu;

/// Compiles the body for each set of vector instructions and runs the best that the CPU has.
macro_rules! vectorised {
    ($body:expr) => {
        dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

/// The bound makes each closure a plain `FnOnce`. Any other kind is called through a shim that is
/// not inlined, and so is compiled without the vector instructions.
fn dispatch<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}

impl Ops for Cpu {
    type Tensor = Matrix;

    fn constant(&self, columns: usize, values: Vec<f32>) -> Matrix {
        Matrix::new(columns, values)
    }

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

    fn multiply(&self, mut x: Matrix, y: &Matrix) -> Matrix {
        assert_eq!((x.rows(), x.cols()), (y.rows(), y.cols()));
        x.values_mut().iter_mut().zip(y.values()).for_each(|(x, y)| *x *= y);
        x
    }

    fn softplus(&self, mut x: Matrix) -> Matrix {
        x.values_mut()
            .iter_mut()
            .for_each(|x| *x = if *x > 20.0 { *x } else { (1.0 + x.exp()).ln() });
        x
    }

    fn rows(&self, x: &Matrix, range: Range<usize>) -> Matrix {
        Matrix::new(x.cols(), x.values()[range.start * x.cols()..range.end * x.cols()].to_vec())
    }

    fn resize(&self, x: Matrix, rows: usize) -> Matrix {
        x.resized(rows)
    }

    fn stack(&self, a: &Matrix, b: &Matrix) -> Matrix {
        Matrix::new(a.cols(), [a.values(), b.values()].concat())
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
        let (mut seasonal, mut trend) =
            (Matrix::zeros(x.rows(), x.cols()), Matrix::zeros(x.rows(), x.cols()));
        vectorised!(kernels::split(x, window, &mut seasonal, Some(&mut trend)));
        (seasonal, trend)
    }

    fn seasonal(&self, x: &Matrix, window: usize) -> Matrix {
        let mut seasonal = Matrix::zeros(x.rows(), x.cols());
        vectorised!(kernels::split(x, window, &mut seasonal, None));
        seasonal
    }

    fn norm(&self, mut x: Matrix, gain: &Matrix) -> Matrix {
        vectorised!(kernels::norm(&mut x, gain.values()));
        x
    }

    fn correlate(&self, [queries, keys, values]: [&Matrix; 3], scale: f32, count: usize) -> Matrix {
        let products = keys.view().times(queries.view().transposed());
        let mut scores = vectorised!(kernels::wrapped_diagonal_sums(&products, scale));
        if scores.cols() % 2 == 1 {
            scores = self.matmul(&scores, &lags::odd_length_resampling(scores.cols()));
        }
        let lags = lags::weighted(scores.values(), count);
        vectorised!(kernels::mix_shifted(values, &lags))
    }
}
