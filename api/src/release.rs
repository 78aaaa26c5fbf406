//! Channels, their releases and the resolution of a key.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Channel, Date, DateRange, Digest, Family, InputKind, Problem, Scope, Time, VersionId, problem,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct ChannelSummary {
    pub channel: Channel,
    /// 0 before the first release.
    pub release: i32,
    pub routes: i32,
    pub released_at: Option<Time>,
    /// Whether a release needs a second person.
    pub protected: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub scope: Scope,
    #[serde(default, skip_serializing_if = "DateRange::is_all")]
    pub departures: DateRange,
    pub version: i32,
}

/// One route's version before and after. Null means no route.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct RouteChange {
    pub scope: Scope,
    #[serde(default, skip_serializing_if = "DateRange::is_all")]
    pub departures: DateRange,
    pub before: Option<i32>,
    pub after: Option<i32>,
}

/// What every kind of release takes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReleaseOptions {
    pub reason: Option<String>,
    /// Refuses the release unless the channel is still at this one.
    pub expect_release: Option<i32>,
    /// Lists the changes without making them.
    pub dry_run: bool,
}

/// Starts from the channel's routes (or those of `from`), removes `remove`, sets what `latest`,
/// `tags` and `family` select, and then sets `versions`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Promotion {
    pub versions: Vec<VersionId>,
    /// Selects each scope's latest version.
    pub latest: bool,
    /// Selects each scope's latest version among those with all of these: `key=value` or `key`.
    pub tags: Vec<String>,
    /// Selects each scope's latest version among those of this family.
    pub family: Option<Family>,
    /// Scopes that lose their routes: all of them, or the one for `departures`.
    pub remove: Vec<Scope>,
    /// A channel or release to mirror.
    pub from: Option<ReleaseId>,
    /// Limits the routes that are set to these departure dates.
    pub departures: Option<DateRange>,
    pub options: ReleaseOptions,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// The release whose routes to restore; 0 empties the channel. By default, one step back.
    pub to: Option<i32>,
    pub options: ReleaseOptions,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReleaseReply {
    pub channel: Channel,
    /// Where the channel stands now.
    pub release: i32,
    /// False for a dry run, for a proposal, and if there was nothing to change.
    pub created: bool,
    /// For a rollback, the release whose routes came back.
    pub restores: Option<i32>,
    pub added: i32,
    pub changed: i32,
    pub removed: i32,
    /// On a protected channel, the proposal that waits for approval, or that was approved.
    pub proposal: Option<i64>,
    /// Versions that were selected but left out, because they are in quarantine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quarantined: Vec<VersionId>,
    /// Listed for a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<RouteChange>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Release {
    pub channel: Channel,
    pub release: i32,
    /// For a rollback, the release whose routes came back.
    pub restores: Option<i32>,
    pub added: i32,
    pub changed: i32,
    pub removed: i32,
    pub reason: Option<String>,
    pub released_by: String,
    pub released_at: Time,
    pub proposal: Option<i64>,
    /// For a rollback, who approved the release that it restores.
    pub approved_by: Option<String>,
}

/// A channel as it is now (`production`), or at one of its releases (`production@7`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReleaseId {
    pub channel: Channel,
    pub release: Option<i32>,
}

impl FromStr for ReleaseId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (channel, release) = text.split_once('@').map_or((text, None), |(c, r)| (c, Some(r)));
        let release = (release.map(str::parse).transpose())
            .map_err(|_| problem!(Invalid, "{text:?} is no release; write it like production@7"))?;
        Ok(Self { channel: channel.parse()?, release })
    }
}

impl Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.channel.fmt(f)?;
        self.release.map_or(Ok(()), |release| write!(f, "@{release}"))
    }
}

json_as_text!(ReleaseId, "production@7");

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RoutesQuery {
    /// By default, the current one.
    pub release: Option<i32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    pub from: ReleaseId,
    pub to: ReleaseId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub from: ReleaseId,
    pub to: ReleaseId,
    pub changes: Vec<RouteChange>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResolveQuery {
    /// `production` unless given.
    pub channel: Option<Channel>,
    /// Without it, routes that are limited to some departures do not apply.
    #[param(value_type = Option<String>, format = Date)]
    pub departure: Option<Date>,
    /// Answers as of this past moment.
    pub at: Option<Time>,
}

/// The version that serves a key, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resolution {
    pub channel: Channel,
    pub release: i32,
    /// The most specific scope with a route.
    pub scope: Scope,
    pub version: i32,
    pub digest: Digest,
    pub family: Family,
    pub input_kind: Option<InputKind>,
    /// Set if the route is limited to these departures.
    #[serde(default, skip_serializing_if = "DateRange::is_all")]
    pub departures: DateRange,
    /// The more specific scopes, which had no route that applies.
    pub passed_over: Vec<Scope>,
}

pub fn check_reason(reason: &Option<String>) -> Result<(), crate::Problem> {
    reason.iter().try_for_each(|reason| crate::check_text("the reason", reason, 4096))
}
