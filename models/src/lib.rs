//! The model families' maths, the weights format and the neuralforecast reader.
//!
//! Nothing here is asynchronous, and nothing speaks SQL or HTTP.

pub mod autoformer;
mod cpu;
mod error;
mod model;
pub mod neuralforecast;
mod ops;
pub mod weights;

pub use error::{Error, Result};
pub use model::{Input, Model, Outputs, Spec};
