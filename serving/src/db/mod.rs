//! The queries.

pub mod forecasts;
pub mod runs;
pub mod schedules;
