//! An auditor's questions and their answers.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::*;

word_enum! { AnswerFormat { Json, Csv } }

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FormatQuery {
    /// `json` unless given.
    pub format: Option<AnswerFormat>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// `production` unless given.
    pub channel: Option<Channel>,
    #[param(value_type = Option<String>, format = Date)]
    pub departure: Option<Date>,
    /// One moment, instead of `since` and `until`.
    pub at: Option<Time>,
    pub since: Option<Time>,
    /// A date includes that day.
    #[serde(default, deserialize_with = "Time::deserialize_end")]
    pub until: Option<Time>,
}

/// What served a key, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub key: Key,
    pub channel: Channel,
    pub periods: Vec<Period>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Period {
    /// The release that began it.
    pub release: Release,
    /// Null while it lasts.
    pub until: Option<Time>,
    /// Null while no route covered the key.
    pub version: Option<VersionSummary>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// By default, the channel's latest complete run that forecast this departure.
    pub run: Option<i64>,
    /// `production` unless given.
    pub channel: Option<Channel>,
}

/// Where a stored forecast came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    pub key: Key,
    #[schema(value_type = String, format = Date)]
    pub departure: Date,
    pub on_hand: f32,
    /// The final bookings that were forecast.
    pub forecast: f32,
    pub run: Run,
    pub release: Release,
    pub version: Version,
    /// The imports behind the version's datasets.
    pub training_imports: Vec<Import>,
    /// The imports of this flight that the run could read.
    pub run_imports: Vec<Import>,
}

/// All that a file touched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Impact {
    pub digest: Digest,
    pub imports: Vec<Import>,
    /// The training snapshots with rows of those imports.
    pub snapshots: Vec<Digest>,
    /// Those made from it or trained on it, directly or through a snapshot.
    pub versions: Vec<VersionId>,
    /// Those that set a route to one of the versions.
    pub releases: Vec<ReleaseId>,
    /// Those whose release routed one of the versions, or whose bookings held one of the imports.
    pub runs: Vec<i64>,
    pub in_service: Vec<Serves>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Serves {
    pub channel: Channel,
    pub version: VersionId,
}

/// A stored forecast beside the same one computed again from its pinned inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reproduction {
    pub key: Key,
    #[schema(value_type = String, format = Date)]
    pub departure: Date,
    pub run: i64,
    pub version: VersionId,
    /// Whether the version is the same and every figure is within 0.01% of the stored one, which
    /// allows for another processor's rounding.
    pub matches: bool,
    /// Whether they are the same to the last bit.
    pub identical: bool,
    /// Only the final figures are left of a run that has expired.
    pub figures: usize,
    pub largest_difference: f32,
    pub stored: f32,
    pub recomputed: f32,
}

/// Where a version came from, and where it went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionLineage {
    pub version: Version,
    /// The imports behind its datasets.
    pub imports: Vec<Import>,
    /// Newest first.
    pub service: Vec<ServiceSpan>,
    /// Those whose release routed it, newest first.
    pub runs: Vec<Run>,
}

/// A stretch of releases in which a channel routed a version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct ServiceSpan {
    pub channel: Channel,
    pub departures: crate::DateRange,
    pub release: i32,
    pub since: Time,
    /// The first release without it.
    pub replaced_by: Option<i32>,
    pub until: Option<Time>,
}

impl ServiceSpan {
    pub fn covers(&self, run: &Run) -> bool {
        run.channel == self.channel
            && (self.release..self.replaced_by.unwrap_or(i32::MAX)).contains(&run.release)
    }
}
