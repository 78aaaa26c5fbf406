//! Curves, profiles, model inputs and error measures. Pure, and shared by training and serving.
//!
//! Everything reads the bookings through a [`View`], which cannot show what happened after its date.

mod book;
mod errors;
pub mod features;
mod forecast;
pub mod generate;
mod inputs;
pub mod pickup;
pub mod pooled;
mod records;
mod view;

pub use book::{Book, Event};
use chrono::NaiveDate;
pub use errors::Errors;
pub use forecast::{Forecaster, Projection, error_unit};
pub use inputs::{BUILT_IN_COLUMNS, Inputs};
pub use records::{Record, Records};
pub use view::{Curve, Profile, Series, View};

/// Days since 1970-01-01.
pub type Day = i32;

/// How far back departures matter to a forecast: a year and the weeks around it. A class that has
/// had no bookings for this long is no longer known.
pub const MEMORY_DAYS: Day = 400;

pub fn day(date: NaiveDate) -> Day {
    date.to_epoch_days()
}

pub fn date(day: Day) -> NaiveDate {
    NaiveDate::from_epoch_days(day).unwrap_or(if day < 0 { NaiveDate::MIN } else { NaiveDate::MAX })
}

/// From Monday as 0.
pub fn weekday(day: Day) -> usize {
    (day + 3).rem_euclid(7) as usize
}

/// `Y/M`: a key within its flight.
pub fn label(key: paxcast_api::Key) -> String {
    format!("{}/{}", key.cabin, key.class)
}

pub fn parse_label(label: &str) -> Option<(paxcast_api::Cabin, paxcast_api::Class)> {
    let (cabin, class) = label.split_once('/')?;
    Some((cabin.parse().ok()?, class.parse().ok()?))
}
