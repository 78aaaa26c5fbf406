//! What spans the registry, the bookings and the runs: verification and its route.

pub mod http;
mod verify;

pub use verify::verify;
