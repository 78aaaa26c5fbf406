//! Identifiers, request and reply types, the error body and the typed client.

#[macro_use]
mod text;

mod accuracy;
mod approval;
mod bookings;
pub mod client;
mod custody;
mod dates;
mod digest;
mod jobs;
mod key;
mod lineage;
mod log;
mod page;
mod predict;
mod problem;
pub mod prose;
mod release;
mod runs;
mod streams;
mod tabular;
mod token;
mod version;

pub use accuracy::*;
pub use approval::*;
pub use bookings::*;
pub use custody::*;
pub use dates::*;
pub use digest::*;
pub use jobs::*;
pub use key::*;
pub use lineage::*;
pub use log::*;
pub use page::*;
pub use predict::*;
pub use problem::*;
pub use release::*;
pub use runs::*;
pub use streams::*;
pub use tabular::Tabular;
pub use token::*;
pub use version::*;
