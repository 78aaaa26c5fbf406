//! Gradient descent on any network.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tch::Tensor;
use tch::nn::{AdamW, Optimizer, OptimizerConfig, VarStore};

use super::{Torch, download};
use crate::error::invalid;
use crate::weights::{self, Shapes, Tensors};
use crate::{Blueprint, Device, Result};

/// What one output column is trained towards.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objective {
    Absolute,
    Squared,
    Quantile(f64),
}

#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    pub seed: u64,
    pub device: Device,
    pub dropout: f64,
    pub weight_decay: f64,
}

/// Examples, one after another in every list.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub examples: usize,
    /// Each input's number of columns, with its values.
    pub inputs: Vec<(usize, Vec<f32>)>,
    /// For each row of the output, a value for each column.
    pub targets: Vec<f32>,
    /// How much each target counts.
    pub weights: Vec<f32>,
}

pub struct Learner<N> {
    blueprint: N,
    shapes: Shapes,
    objectives: Vec<Objective>,
    parameters: BTreeMap<String, Tensor>,
    optimiser: Optimizer,
    training: Torch,
    serving: Torch,
}

/// PyTorch's defaults: uniform within 1/√inputs, wider for an embedding, and plain for a norm.
fn initial_values(name: &str, shapes: &Shapes, rng: &mut Pcg64Mcg) -> Vec<f32> {
    let shape_of = |wanted: &str| {
        shapes.iter().find(|(name, _)| name == wanted).map_or(&[][..], |(_, shape)| shape)
    };
    let inputs: usize = shape_of(&name.replace(".bias", ".weight")).iter().skip(1).product();
    let bound = if name.contains("tokenConv") { 6.0 } else { 1.0 } / inputs as f32;
    let value = |_| match name.split_once("layernorm.") {
        Some((_, part)) => f32::from(part == "weight"),
        None => rng.random_range(-1.0..1.0) * bound.sqrt(),
    };
    (0..shape_of(name).iter().product()).map(value).collect()
}

impl<N: Blueprint> Learner<N> {
    /// The same seed and batches give the same weights, whatever other threads do.
    pub fn new(blueprint: N, objectives: Vec<Objective>, tuning: Tuning) -> Result<Self> {
        keep_freed_memory();
        let (shapes, mut rng) = (blueprint.shapes()?, Pcg64Mcg::seed_from_u64(tuning.seed));
        let training = Torch::for_training(tuning.device, tuning.dropout, rng.random())?;
        let store = VarStore::new(training.device);
        let parameter = |(name, shape): &(String, Vec<usize>)| {
            let values = training
                .upload(&crate::backend::as_matrix(shape, initial_values(name, &shapes, &mut rng)));
            (name.clone(), store.root().var_copy(&name.replace('.', "/"), &values))
        };
        let parameters = shapes.iter().map(parameter).collect();
        let optimiser = AdamW { wd: tuning.weight_decay, ..AdamW::default() }.build(&store, 0.0);
        let optimiser = optimiser.map_err(|error| invalid!("{error}"))?;
        Ok(Self {
            blueprint,
            shapes,
            objectives,
            parameters,
            optimiser,
            training,
            serving: Torch::new(tuning.device)?,
        })
    }

    /// One step of Adam. Returns the loss before it.
    pub fn step(&mut self, batch: &Batch, learning_rate: f64) -> f64 {
        let loss = self.loss(&self.training, batch);
        self.optimiser.set_lr(learning_rate);
        self.optimiser.backward_step(&loss);
        loss.double_value(&[])
    }

    /// The loss of the forecasts that would be served.
    pub fn evaluate(&self, batch: &Batch) -> f64 {
        tch::no_grad(|| self.loss(&self.serving, batch).double_value(&[]))
    }

    fn loss(&self, ops: &Torch, batch: &Batch) -> Tensor {
        let upload = |columns: usize, values: &[f32]| {
            Tensor::from_slice(values)
                .view([batch.examples as i64, -1, columns as i64])
                .to(ops.device)
        };
        let inputs: Vec<_> =
            batch.inputs.iter().map(|(columns, values)| upload(*columns, values)).collect();
        let network = self.blueprint.build(ops, |name| self.parameters[name].shallow_clone());
        let errors = upload(self.objectives.len(), &batch.targets)
            - self.blueprint.forward(ops, &network, &inputs);
        let losses = errors
            .chunk(self.objectives.len() as i64, -1)
            .into_iter()
            .zip(&self.objectives)
            .map(|(error, objective)| match *objective {
                Objective::Absolute => error.abs(),
                Objective::Squared => error.square(),
                Objective::Quantile(level) => (&error * level).maximum(&(&error * (level - 1.0))),
            });
        let weights = upload(self.objectives.len(), &batch.weights);
        (Tensor::cat(&losses.collect::<Vec<_>>(), -1) * &weights).sum(None)
            / weights.count_nonzero(None).clamp_min(1)
    }

    pub fn tensors(&self) -> Tensors<'static> {
        let tensor = |(name, shape): &(String, Vec<usize>)| {
            (
                name.clone(),
                weights::Tensor::new(shape.clone(), download(&self.parameters[name]).values()),
            )
        };
        self.shapes.iter().map(tensor).collect()
    }
}

/// libtorch allocates with malloc, which by default returns every large tensor to the kernel and
/// then faults its pages in again on the next step.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets two thresholds, under malloc's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
    }
}
