//! Protected channels, their proposals, and quarantine.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Channel, Digest, RouteChange, Time};

word_enum! {
    ProposalStatus {
        Open,
        /// The channel has had another release since, so it can no longer be approved.
        Stale,
        Approved,
        Rejected,
    }
}

/// A release to a protected channel that waits for a second person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Proposal {
    pub proposal: i64,
    pub status: ProposalStatus,
    pub channel: Channel,
    /// The release that it changes.
    pub base: i32,
    pub restores: Option<i32>,
    /// Of its changes.
    pub digest: Digest,
    pub added: i32,
    pub changed: i32,
    pub removed: i32,
    pub reason: Option<String>,
    pub proposed_by: String,
    pub proposed_at: Time,
    /// Who approved or rejected it.
    pub decided_by: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProposalDetails {
    #[serde(flatten)]
    pub proposal: Proposal,
    pub changes: Vec<RouteChange>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ProposalFilter {
    pub status: Option<ProposalStatus>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// Refuses unless the changes have this digest.
    pub digest: Option<Digest>,
}

/// Turns a channel's protection, or a version's quarantine, on or off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub on: bool,
    pub reason: Option<String>,
}

/// The mean of one score over the routes of a proposal that have it both before and after.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct ScoreChange {
    pub metric: String,
    pub routes: i64,
    pub before: f64,
    pub after: f64,
}
