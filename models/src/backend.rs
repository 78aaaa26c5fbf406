//! A network's description, and the place where it runs. No tensor type leaves this crate.

use crate::Result;
use crate::cpu::{Cpu, Matrix};
use crate::ops::Ops;
use crate::weights::{Shapes, Tensors, ensure_shapes};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Backend {
    /// paxcast's own, which is the fastest on a CPU.
    #[default]
    Native,
    Torch(Device),
}

impl Backend {
    /// Says what this build or this machine lacks for it.
    pub fn ensure_available(self) -> Result<()> {
        match self {
            Self::Native => Ok(()),
            #[cfg(feature = "torch")]
            Self::Torch(device) => crate::torch::Torch::new(device).map(drop),
            #[cfg(not(feature = "torch"))]
            Self::Torch(_) => Err(crate::Error::Invalid(
                "this is the slim build, without libtorch; `make build` builds one with the `torch` feature".into(),
            )),
        }
    }
}

/// A network, written once for every backend.
pub trait Blueprint: Clone {
    type On<B: Ops>: Send;

    /// Checks the limits and lists the tensors.
    fn shapes(&self) -> Result<Shapes>;

    /// `parameter` gives a stored tensor as a matrix of its first dimension by all the others;
    /// a vector is one row.
    fn build<B: Ops>(&self, ops: &B, parameter: impl Fn(&str) -> B::Tensor) -> Self::On<B>;

    fn forward<B: Ops>(&self, ops: &B, network: &Self::On<B>, inputs: &[B::Tensor]) -> B::Tensor;
}

/// A network with its parameters on a backend.
pub(crate) enum Loaded<N: Blueprint> {
    Native(N::On<Cpu>),
    /// libtorch's tensors may move between threads, but not be shared by them.
    #[cfg(feature = "torch")]
    Torch(std::sync::Mutex<(crate::torch::Torch, N::On<crate::torch::Torch>)>),
}

pub(crate) fn as_matrix(shape: &[usize], values: Vec<f32>) -> Matrix {
    Matrix::new(values.len() / if shape.len() == 1 { 1 } else { shape[0] }, values)
}

impl<N: Blueprint> Loaded<N> {
    pub fn new(blueprint: &N, tensors: &Tensors, backend: Backend) -> Result<Self> {
        ensure_shapes(tensors, &blueprint.shapes()?)?;
        let matrix = |name: &str| as_matrix(&tensors[name].shape, tensors[name].values());
        #[cfg(feature = "torch")]
        if let Backend::Torch(device) = backend {
            let torch = crate::torch::Torch::new(device)?;
            let network = blueprint.build(&torch, |name| torch.upload(&matrix(name)));
            return Ok(Self::Torch((torch, network).into()));
        }
        backend.ensure_available()?;
        Ok(Self::Native(blueprint.build(&Cpu, matrix)))
    }

    pub fn run(&self, blueprint: &N, inputs: &[Matrix]) -> Matrix {
        match self {
            Self::Native(network) => blueprint.forward(&Cpu, network, inputs),
            #[cfg(feature = "torch")]
            Self::Torch(shared) => {
                let (torch, network) =
                    &*shared.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                crate::torch::use_one_thread();
                let inputs: Vec<_> =
                    inputs.iter().map(|input| torch.upload(input).unsqueeze(0)).collect();
                crate::torch::download(&blueprint.forward(torch, network, &inputs))
            }
        }
    }
}
