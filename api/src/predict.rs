//! Running a model on a series that the caller brings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Cabin, Channel, Class, Date, Digest, Flight, Outcome, Scope};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch<T> {
    /// `production` unless given.
    pub channel: Option<Channel>,
    pub items: Vec<T>,
}

/// The most items in one batch.
pub const MAX_BATCH_ITEMS: usize = 100_000;
/// The most bytes in one batch.
pub const MAX_BATCH_BYTES: usize = 128 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PredictItem {
    pub flight: Flight,
    /// May be left out where flight and class determine it.
    pub cabin: Option<Cabin>,
    pub class: Class,
    /// Selects among routes that are limited to some departure dates.
    #[schema(value_type = Option<String>, format = Date)]
    pub departure: Option<Date>,
    /// Oldest first. A Prophet model needs none.
    #[serde(default)]
    pub history: Vec<f32>,
    /// Each column has a value for every history row and then for every step ahead.
    pub exogenous: Option<BTreeMap<String, Vec<f32>>>,
    /// neuralforecast's mask: 0 for each history row that scaling should leave out, else 1.
    pub available_mask: Option<Vec<f32>>,
    /// For a Prophet model, the dates or times to forecast.
    pub dates: Option<Vec<crate::Time>>,
    /// Or how many steps after the history that it was fitted to: 30 unless given.
    pub horizon: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BatchReply<T> {
    pub channel: Channel,
    /// The one release that served every item.
    pub release: i32,
    /// In the order of the items.
    pub results: Vec<Outcome<T>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Prediction {
    pub scope: Scope,
    pub version: i32,
    pub digest: Digest,
    /// The model's raw outputs, under its own column names.
    pub outputs: BTreeMap<String, Vec<f32>>,
    /// Of the outputs, from a Prophet model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dates: Vec<crate::Time>,
}
