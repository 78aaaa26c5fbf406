//! The backend that trains, and runs on CUDA. Sequences come in batches: [batch, time, channels].

mod learner;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

pub use learner::{Batch, Learner, Objective, Tuning};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tch::{Kind, Tensor};

use crate::cpu::{Matrix, lags};
use crate::error::ensure;
use crate::ops::{Activation, Ops};
use crate::{Device, Result};

pub struct Torch {
    device: tch::Device,
    /// Set while training.
    training: Option<RefCell<Dropout>>,
    /// The matrix that leaves a sequence's seasonal part, by length and window.
    filters: RefCell<HashMap<(i64, usize), Tensor>>,
}

/// libtorch's generator is shared by the whole process, and slow. Each mask is instead a stretch,
/// at a random place, of one long run of our own draws.
struct Dropout {
    rate: f64,
    rng: Pcg64Mcg,
    draws: Tensor,
}

/// Models are spread over the cores instead, and sums then keep one order.
pub fn use_one_thread() {
    if tch::get_num_threads() != 1 {
        tch::set_num_threads(1);
    }
}

pub fn download(tensor: &Tensor) -> Matrix {
    let values = Vec::try_from(tensor.detach().flatten(0, -1)).expect("a float tensor");
    Matrix::new(length(tensor, -1) as usize, values)
}

fn length(tensor: &Tensor, axis: isize) -> i64 {
    let shape = tensor.size();
    shape[shape.len().wrapping_add_signed(axis)]
}

impl Torch {
    pub fn new(device: Device) -> Result<Self> {
        // Loaded only on demand, because that takes longer than most commands do.
        // SAFETY: it is libtorch's own library, whose initialisers register its kernels.
        static CUDA: LazyLock<Option<libloading::Library>> =
            LazyLock::new(|| unsafe { libloading::Library::new("libtorch_cuda.so") }.ok());
        let device = match device {
            Device::Cpu => tch::Device::Cpu,
            Device::Cuda => {
                ensure!(
                    CUDA.is_some() && tch::Cuda::is_available(),
                    Invalid,
                    "libtorch finds no CUDA device on this machine"
                );
                tch::Device::Cuda(0)
            }
        };
        use_one_thread();
        Ok(Self { device, training: None, filters: RefCell::default() })
    }

    fn for_training(device: Device, rate: f64, seed: u64) -> Result<Self> {
        let dropout = Dropout {
            rate,
            rng: Pcg64Mcg::seed_from_u64(seed),
            draws: Tensor::from_slice::<f32>(&[]),
        };
        Ok(Self { training: Some(dropout.into()), ..Self::new(device)? })
    }

    pub fn upload(&self, matrix: &Matrix) -> Tensor {
        Tensor::from_slice(matrix.values()).view([matrix.rows() as i64, -1]).to(self.device)
    }

    /// For each sequence, row and lag, the row that lies that lag further on.
    fn shifted_rows(&self, lags: &Tensor, rows: i64) -> Tensor {
        let each = Tensor::arange(rows, (Kind::Int64, self.device));
        let circle = Tensor::cat(&[&each, &each], 0).unfold(0, rows, 1);
        circle
            .index_select(0, &lags.flatten(0, -1))
            .view([length(lags, -2), -1, rows])
            .transpose(1, 2)
    }
}

impl Ops for Torch {
    type Tensor = Tensor;

    fn constant(&self, columns: usize, values: Vec<f32>) -> Tensor {
        self.upload(&Matrix::new(columns, values))
    }

    fn matmul(&self, a: &Tensor, b: &Tensor) -> Tensor {
        a.matmul(b)
    }

    fn transposed_matmul(&self, a: &Tensor, b: &Tensor) -> Tensor {
        a.tr().matmul(b)
    }

    fn transpose(&self, x: &Tensor) -> Tensor {
        x.tr()
    }

    fn add(&self, x: Tensor, y: &Tensor) -> Tensor {
        x + y
    }

    fn linear(&self, x: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
        x.linear(&weight.tr(), Some(bias.view([-1])))
    }

    fn multiply(&self, x: Tensor, y: &Tensor) -> Tensor {
        x * y
    }

    fn rows(&self, x: &Tensor, range: Range<usize>) -> Tensor {
        x.narrow(-2, range.start as i64, range.len() as i64)
    }

    fn resize(&self, x: Tensor, rows: usize) -> Tensor {
        match rows as i64 - length(&x, -2) {
            0 => x,
            more => x.constant_pad_nd([0, 0, 0, more]),
        }
    }

    fn stack(&self, a: &Tensor, b: &Tensor) -> Tensor {
        Tensor::cat(&[a, b], 0)
    }

    fn activate(&self, x: Tensor, activation: Activation) -> Tensor {
        match activation {
            Activation::Gelu => x.gelu("none"),
            Activation::Relu => x.relu(),
        }
    }

    fn softplus(&self, x: Tensor) -> Tensor {
        x.softplus()
    }

    fn dropout(&self, x: Tensor) -> Tensor {
        let Some(mut dropout) =
            self.training.as_ref().map(RefCell::borrow_mut).filter(|d| d.rate > 0.0)
        else {
            return x;
        };
        let (Dropout { rate, rng, draws }, count) = (&mut *dropout, x.numel());
        if draws.numel() < 2 * count {
            let (dropped, kept) =
                ((*rate * f64::from(u32::MAX)) as u32, 1.0 / (1.0 - *rate as f32));
            let values: Vec<_> = (0..2 * count)
                .map(|_| if rng.random::<u32>() < dropped { 0.0 } else { kept })
                .collect();
            *draws = Tensor::from_slice(&values).to(self.device);
        }
        let mask = draws
            .narrow(0, rng.random_range(0..draws.numel() - count) as i64, count as i64)
            .view_as(&x);
        x * mask
    }

    fn ring_kernel(&self, weights: &Tensor) -> Tensor {
        let outputs = length(weights, -2);
        weights.view([outputs, -1, 3]).permute([2, 1, 0]).reshape([-1, outputs])
    }

    fn ring(&self, x: &Tensor, kernel: &Tensor) -> Tensor {
        // Shifting is a copy, so it is done on the few output columns.
        let taps = x.matmul(&Tensor::cat(&kernel.chunk(3, 0), 1)).chunk(3, -1);
        taps[0].roll(1, -2) + &taps[1] + taps[2].roll(-1, -2)
    }

    fn split(&self, x: &Tensor, window: usize) -> (Tensor, Tensor) {
        let seasonal = self.seasonal(x, window);
        let trend = x - &seasonal;
        (seasonal, trend)
    }

    fn seasonal(&self, x: &Tensor, window: usize) -> Tensor {
        let rows = length(x, -2);
        let mut filters = self.filters.borrow_mut();
        let filter = filters.entry((rows, window)).or_insert_with(|| {
            let identity = download(&Tensor::eye(rows, (Kind::Float, tch::Device::Cpu)));
            self.upload(&crate::cpu::Cpu.seasonal(&identity, window))
        });
        let filter = filter.expand([length(x, -3), rows, rows], false);
        // Training does not mind the residue that a flat sequence leaves.
        if self.training.is_some() { filter.bmm(x) } else { filter.bmm(&(x - x.narrow(-2, 0, 1))) }
    }

    fn norm(&self, x: Tensor, gain: &Tensor) -> Tensor {
        let mut normal = x.layer_norm([length(&x, -1)], Some(gain.view([-1])), None, 1e-5, false);
        if self.training.is_none() {
            normal = &normal - normal.narrow(-2, 0, 1);
        }
        &normal - normal.mean_dim(-2, true, None)
    }

    fn correlate(&self, [queries, keys, values]: [&Tensor; 3], scale: f32, count: usize) -> Tensor {
        if count == 0 {
            return values.zeros_like();
        }
        let (batch, rows) = (length(queries, -3), length(queries, -2));
        let products = keys.bmm(&queries.transpose(1, 2));
        let wrapped_diagonals = |products: &Tensor| {
            let doubled = Tensor::cat(&[products, products], -1);
            doubled
                .as_strided([batch, rows, rows], [2 * rows * rows, 2 * rows + 1, 1], None)
                .sum_dim_intlist(1, false, None)
        };
        let all = match rows % 2 {
            0 => wrapped_diagonals(&products.detach()),
            _ => wrapped_diagonals(&products)
                .matmul(&self.upload(&lags::odd_length_resampling(rows as usize))),
        };
        let scores = download(&all);
        let chosen = (0..scores.rows())
            .flat_map(|row| lags::choose(scores.row(row), count))
            .map(|lag| lag as i64);
        let chosen =
            Tensor::from_slice(&chosen.collect::<Vec<_>>()).view([batch, -1]).to(self.device);
        let shifted = self.shifted_rows(&chosen, rows);
        // Summing the chosen diagonals again spares the backward pass all the others.
        let scores = match rows % 2 {
            0 => products.gather(2, &shifted, false).sum_dim_intlist(1, false, None),
            _ => all.gather(1, &chosen, false),
        };
        let weights = (scores * f64::from(scale))
            .softmax(-1, None)
            .threshold(1e-12, 0.0)
            .unsqueeze(1)
            .expand_as(&shifted);
        products.detach().zeros_like().scatter_(2, &shifted, &weights).bmm(values)
    }
}
