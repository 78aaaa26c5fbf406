//! One network for the whole fleet.

#[cfg(feature = "torch")]
mod fit;

#[cfg(feature = "torch")]
pub(crate) use fit::fit;
use paxcast_api::{DatasetRole, Scope};
use paxcast_forecasting::Day;
use paxcast_models::Device;
use paxcast_models::features::{Feature, Quantity};
use serde::Serialize;

use super::{Data, TRAINING_DAYS};
use crate::snapshot::Slice;

#[derive(Debug, Clone, Serialize)]
pub struct Settings {
    pub features: Vec<Feature>,
    pub hidden_size: usize,
    pub members: usize,
    pub max_steps: usize,
    pub batch_size: usize,
    pub learning_rate: f64,
    pub dropout: f64,
    pub weight_decay: f64,
    /// About how many examples are drawn from the bookings.
    pub examples: usize,
    pub random_seed: u64,
    #[serde(skip)]
    pub device: Device,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            features: crate::features::defaults(),
            hidden_size: 48,
            members: 4,
            max_steps: 800,
            batch_size: 512,
            learning_rate: 0.004,
            dropout: 0.3,
            weight_decay: 0.1,
            examples: 200_000,
            random_seed: 1,
            device: Device::Cpu,
        }
    }
}

impl Settings {
    /// Open departures count too: they show the pace of booking.
    pub(crate) fn data(&self, today: Day) -> Data {
        let fares = self.features.iter().any(|feature| feature.of == Quantity::Fares);
        let slice =
            Slice { scope: Scope::ALL, departures: today - TRAINING_DAYS..=Day::MAX, today, fares };
        Data { slices: vec![(DatasetRole::Train, slice)], cutoff: today }
    }
}
