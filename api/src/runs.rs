//! Forecasts from the stored bookings: on demand, in runs, and on a schedule.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Cabin, Channel, Class, Code, Date, Digest, Flight, Key, Outcome, Scope, Time};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForecastItem {
    pub flight: Flight,
    /// May be left out where flight and class determine it.
    pub cabin: Option<Cabin>,
    #[serde(alias = "booking_class")]
    pub class: Class,
    #[serde(alias = "departure_date")]
    #[schema(value_type = String, format = Date)]
    pub departure: Date,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForecastBatch<T> {
    /// `production` unless given.
    pub channel: Option<Channel>,
    /// By default, the last `booked_on`.
    #[schema(value_type = Option<String>, format = Date)]
    pub as_of: Option<Date>,
    pub items: Vec<T>,
}

/// One key's departure. The lists run from the day after the as-of date to the day of departure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    pub cabin: Cabin,
    pub class: Class,
    pub scope: Scope,
    pub version: i32,
    pub digest: Digest,
    pub on_hand: f32,
    pub days_before: Vec<i32>,
    /// Each day's expected net bookings.
    pub bookings: Vec<f32>,
    /// Those added to what is on hand. Never below zero.
    pub cumulative: Vec<f32>,
    /// With `upper`, bounds `cumulative` at 80%. Null for a model without intervals.
    pub lower: Option<Vec<f32>>,
    pub upper: Option<Vec<f32>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForecastReply {
    pub channel: Channel,
    pub release: i32,
    #[schema(value_type = String, format = Date)]
    pub as_of: Date,
    /// The state of the bookings.
    pub state: i64,
    /// In the order of the items.
    pub results: Vec<Outcome<Forecast>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct StoredQuery {
    /// By default, the channel's latest complete run.
    pub run: Option<i64>,
    /// `production` unless given.
    pub channel: Option<Channel>,
    pub cabin: Option<Cabin>,
    pub class: Option<Class>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoredForecasts {
    pub run: i64,
    pub channel: Channel,
    pub release: i32,
    #[schema(value_type = String, format = Date)]
    pub as_of: Date,
    pub flight: Flight,
    #[schema(value_type = String, format = Date)]
    pub departure: Date,
    pub forecasts: Vec<Forecast>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    /// `production` unless given.
    pub channel: Option<Channel>,
    /// By default, the last `booked_on`.
    #[schema(value_type = Option<String>, format = Date)]
    pub as_of: Option<Date>,
    /// How far ahead departures are forecast: 90 unless given, 730 at most.
    pub days: Option<i32>,
    /// Uses versions that saw data after the as-of date, instead of failing their keys.
    pub allow_later_cutoff: bool,
}

word_enum! {
    RunStatus {
        Running,
        /// Every flight was dealt with; some keys may have failed.
        Complete,
        /// No key could be forecast.
        Failed,
        Cancelled,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Run {
    pub run: i64,
    pub status: RunStatus,
    pub channel: Channel,
    pub release: i32,
    /// The state of the bookings.
    pub state: i64,
    #[schema(value_type = String, format = Date)]
    pub as_of: Date,
    pub days: i32,
    pub allow_later_cutoff: bool,
    pub flights: i32,
    pub flights_done: i32,
    /// Keys with at least one forecast.
    pub keys: i32,
    pub keys_failed: i32,
    /// Keys whose version has no recorded cut-off, and so may have seen later data.
    pub keys_without_cutoff: i32,
    /// Of all of its forecasts, once it has ended.
    pub digest: Option<Digest>,
    pub started_by: String,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    /// When its daily figures were dropped.
    pub expired_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct RunFailure {
    pub key: Key,
    pub code: Code,
    pub message: String,
}

word_enum! { FileFormat { Csv, Parquet } }

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// `csv` unless given.
    pub format: Option<FileFormat>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRetention {
    /// How many of each channel's complete runs keep their daily figures. Null keeps all.
    pub keep: Option<i32>,
}

/// Starts a run at the times of `cron`, after `after_bookings` new rows, or both.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
#[serde(default)]
pub struct Trigger {
    /// Five fields, or six with seconds first.
    pub cron: Option<String>,
    /// An IANA name such as `Europe/Lisbon`. UTC unless given.
    pub timezone: Option<String>,
    pub after_bookings: Option<i64>,
    pub channel: Option<Channel>,
    pub days: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Schedule {
    pub name: crate::ScheduleName,
    #[serde(flatten)]
    #[cfg_attr(feature = "sqlx", sqlx(flatten))]
    pub trigger: Trigger,
    pub next_at: Option<Time>,
    /// New rows are counted from this state of the bookings.
    pub counted_from: i64,
    pub last_run: Option<i64>,
    /// Why the last firing started no run.
    pub last_error: Option<String>,
}
