//! The model families' maths, the weights format and the neuralforecast reader.
//!
//! Nothing here is asynchronous, and nothing speaks SQL or HTTP.

pub mod autoformer;
mod backend;
mod cpu;
mod error;
pub mod features;
mod model;
pub mod neuralforecast;
mod ops;
mod path;
pub mod pickup;
pub mod pooled;
pub mod prophet;
#[cfg(feature = "torch")]
pub mod torch;
pub mod weights;

pub use backend::{Backend, Blueprint, Device};
pub use error::{Error, Result};
pub use model::{Input, Model, Outputs, Spec};
pub use ops::Activation;
pub use path::Path;
