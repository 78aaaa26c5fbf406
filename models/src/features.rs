//! The declaration of point-in-time features, which is part of a version.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feature {
    pub name: String,
    pub aggregate: Aggregate,
    pub of: Quantity,
    /// The events of this many days, up to and including the row's date.
    pub days: i32,
    /// What an event must share with the row.
    #[serde(default)]
    pub by: BTreeSet<Dimension>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregate {
    Sum,
    Count,
    Mean,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// Each event's seats, negative for a cancellation.
    Seats,
    /// Each cancellation's seats, as a positive number.
    Cancellations,
    /// Each booking's fare, where it has one.
    Fares,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Flight,
    Cabin,
    Class,
    /// The departure's day of the week.
    Weekday,
    /// The departure's date.
    Departure,
}

pub fn validate(features: &[Feature]) -> Result<()> {
    ensure!(
        features.len() <= 64,
        Invalid,
        "there are {} features; the limit is 64",
        features.len()
    );
    let mut names = BTreeSet::new();
    for Feature { name, days, .. } in features {
        let plain = (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(plain, Invalid, "the feature name {name:?} must be 1 to 64 letters, digits and _");
        ensure!(names.insert(name), Invalid, "two features are called {name}");
        ensure!(
            (1..=365).contains(days),
            Invalid,
            "the feature {name} has {days} days; the limit is 1 to 365"
        );
    }
    Ok(())
}
