//! Autoformers, at any scope.

#[cfg(feature = "torch")]
mod fit;
#[cfg(feature = "torch")]
mod windows;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

#[cfg(feature = "torch")]
pub(crate) use fit::fit;
use paxcast_api::{DatasetRole, InputKind, Scope, require};
use paxcast_forecasting::{BUILT_IN_COLUMNS, Book, Day, date};
use paxcast_models::Device;
use paxcast_models::autoformer::Scaler;
use serde::{Deserialize, Serialize};

use super::{Data, TRAINING_DAYS};
use crate::Result;
use crate::snapshot::{Slice, books_in};

/// What one model covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Key,
    /// One cabin of one flight.
    Cabin,
    Flight,
    All,
}

impl Level {
    pub(crate) fn scopes(self, books: &[Book], today: Day) -> Vec<Scope> {
        let keys =
            books.iter().flat_map(|book| book.as_of(today).series().map(|series| series.key()));
        let scope = |key: paxcast_api::Key| {
            if self == Self::All { Scope::ALL } else { key.scopes()[self as usize] }
        };
        keys.map(scope).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// For the mean, which is what adds up over days.
    Mse,
    Mae,
    /// The median and the 10% and 90% quantiles.
    Quantile,
}

/// Named as in neuralforecast, where it has the setting.
#[derive(Debug, Clone, Serialize)]
pub struct Settings {
    #[serde(skip)]
    pub level: Level,
    #[serde(skip)]
    pub input: InputKind,
    pub input_size: usize,
    pub h: usize,
    pub hidden_size: usize,
    pub futr_exog_list: Vec<String>,
    pub scaler_type: Scaler,
    #[serde(rename = "objective")]
    pub loss: Loss,
    pub max_steps: usize,
    pub windows_batch_size: usize,
    pub learning_rate: f64,
    pub dropout: f64,
    pub val_check_steps: usize,
    /// Training stops after this many checks without a better validation loss.
    pub early_stop_patience_steps: usize,
    pub random_seed: u64,
    #[serde(skip)]
    pub device: Device,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            level: Level::Key,
            input: InputKind::Curve,
            input_size: 56,
            h: 28,
            hidden_size: 32,
            futr_exog_list: BUILT_IN_COLUMNS.map(Into::into).into(),
            scaler_type: Scaler::Identity,
            loss: Loss::Mse,
            max_steps: 500,
            windows_batch_size: 32,
            learning_rate: 0.002,
            dropout: 0.05,
            val_check_steps: 50,
            early_stop_patience_steps: 4,
            random_seed: 1,
            device: Device::Cpu,
        }
    }
}

/// Departures in the order of time: to learn from, to stop by, and to be scored on.
pub(crate) struct Periods {
    pub train: RangeInclusive<Day>,
    pub validation: RangeInclusive<Day>,
    pub test: RangeInclusive<Day>,
}

impl Periods {
    const SHORTEST_DAYS: Day = 21;

    /// They end with the last flown departure, so that a scope with no new one has the same data.
    pub fn new(books: &[Book], scope: Scope, today: Day) -> Result<Self> {
        let flown = || {
            books_in(books, scope)
                .flat_map(|book| book.as_of(today).departures(today - TRAINING_DAYS..=today))
        };
        let (first, last) = (flown().min().unwrap_or(today), flown().max().unwrap_or(today));
        require!(
            last - first >= Self::SHORTEST_DAYS,
            InvalidInput,
            "it needs {} days of departures flown by {}",
            Self::SHORTEST_DAYS,
            date(today)
        );
        let unit = ((last - first) / 10).min(14);
        Ok(Self {
            train: first..=last - 3 * unit,
            validation: last - 3 * unit + 1..=last - unit,
            test: last - unit + 1..=last,
        })
    }

    pub fn cutoff(&self) -> Day {
        *self.test.end()
    }

    pub fn data(self, scope: Scope) -> Data {
        let cutoff = self.cutoff();
        let periods = [
            (DatasetRole::Train, self.train),
            (DatasetRole::Validation, self.validation),
            (DatasetRole::Test, self.test),
        ];
        Data {
            slices: periods
                .map(|(role, departures)| {
                    (role, Slice { scope, departures, today: cutoff, fares: false })
                })
                .into(),
            cutoff,
        }
    }
}
