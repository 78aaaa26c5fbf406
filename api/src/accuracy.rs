//! How forecasts of final bookings compare with what happened.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Channel, DateRange, Flight};

/// Shares are in percent, and null where their divisor is zero.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scores {
    pub cells: u64,
    /// Σ |error| / Σ actual
    pub wape: Option<f64>,
    pub rmse: Option<f64>,
    /// Σ error / Σ actual
    pub bias: Option<f64>,
    /// How often the 80% interval held the actual figure.
    pub coverage: Option<f64>,
    /// The mean pinball loss of the interval's two bounds.
    pub pinball: Option<f64>,
}

word_enum! {
    /// What accuracy is broken down by, within each channel.
    Breakdown {
        Horizon,
        Version,
        Key,
        /// The week of departure, named by its Monday.
        Week,
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AccuracyQuery {
    /// `horizon` unless given. May be repeated.
    #[serde(default)]
    pub by: Vec<Breakdown>,
    /// By default, the last 12 weeks.
    pub departures: Option<DateRange>,
    pub channel: Option<Channel>,
    pub flight: Option<Flight>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Accuracy {
    pub departures: DateRange,
    pub state: i64,
    pub rows: Vec<AccuracyRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AccuracyRow {
    pub channel: Channel,
    /// One label for each `by`.
    pub group: Vec<String>,
    #[serde(flatten)]
    pub scores: Scores,
    /// The WAPE of the period's last 14 days of departures.
    pub recent_wape: Option<f64>,
    /// Whether those days are clearly worse than the earlier ones, at like horizons.
    pub decaying: bool,
}
