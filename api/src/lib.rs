//! Identifiers, request and reply types, the error body and the typed client.

#[macro_use]
mod text;

pub mod client;
mod dates;
mod digest;
mod key;
mod log;
mod page;
mod predict;
mod problem;
mod release;
mod token;
mod version;

pub use dates::*;
pub use digest::*;
pub use key::*;
pub use log::*;
pub use page::*;
pub use predict::*;
pub use problem::*;
pub use release::*;
pub use token::*;
pub use version::*;
