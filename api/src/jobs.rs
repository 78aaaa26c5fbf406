//! Training and runs that are shared among machines.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

/// One of a job's parts: `2/8`. Engines count from 0 or from 1, so `8/8` is `0/8`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    pub index: u16,
    pub count: u16,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };
    pub const MAX_COUNT: u16 = 10_000;

    /// Whether the item at this place of a list falls to this shard. Dealing back and forth evens
    /// out a list that is sorted by size.
    pub fn takes(self, place: usize) -> bool {
        let count = usize::from(self.count);
        let turn = place % (2 * count);
        turn.min(2 * count - 1 - turn) == usize::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parts = text.split_once('/');
        match parts.and_then(|(index, count)| index.parse::<u16>().ok().zip(count.parse().ok())) {
            Some((index, count @ 1..=Self::MAX_COUNT)) if index <= count => {
                Ok(Self { index: index % count, count })
            }
            _ => Err(problem!(
                Invalid,
                "{text:?} is no shard; write it like 2/8, with {} shards at most",
                Self::MAX_COUNT
            )),
        }
    }
}

impl Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

json_as_text!(Shard, "2/8");

/// What all shards of a job ask for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Work {
    Run(NewRun),
    Train {
        /// The one that is compared with, and perhaps released to.
        channel: Channel,
        #[schema(value_type = Option<String>, format = Date)]
        as_of: Option<Date>,
        /// Of all the other settings.
        settings: Digest,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinJob {
    /// Without one, shards with the same settings find each other.
    pub name: Option<String>,
    pub shard: Shard,
    pub work: Work,
}

/// The first shard to arrive pins the inputs of all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Job {
    pub job: i64,
    pub shards: i32,
    pub shards_done: i32,
    pub channel: Channel,
    pub release: i32,
    /// The state of the bookings.
    pub state: i64,
    #[schema(value_type = String, format = Date)]
    pub as_of: Date,
    pub run: Option<i64>,
    /// The release that ended a training job.
    #[cfg_attr(feature = "sqlx", sqlx(json(nullable)))]
    pub released: Option<ReleaseReply>,
}

/// One shard's part of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub job: Job,
    pub flights: Vec<Flight>,
    /// In a run, those of the flights that it does not have yet.
    pub remaining: Vec<Flight>,
    /// In a run, the routes that can cover them.
    pub routes: Vec<TargetRoute>,
}

/// All that serving needs to know of a version.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Target {
    pub version: i32,
    pub digest: Digest,
    pub family: Family,
    pub weights: Option<Digest>,
    pub input_kind: Option<InputKind>,
    #[schema(value_type = Option<String>, format = Date)]
    pub cutoff: Option<Date>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TargetRoute {
    pub scope: Scope,
    pub departures: DateRange,
    pub target: Target,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ShardDone {
    pub index: u16,
    /// What a shard of training published.
    #[serde(default)]
    pub versions: Vec<VersionId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobProgress {
    pub job: Job,
    /// Every shard's versions, once all are done.
    pub versions: Option<Vec<VersionId>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_counted_from_either_end_share_out_every_item_evenly() {
        for numbers in [0..=4, 1..=5] {
            let shards: Vec<Shard> = numbers.map(|i| format!("{i}/5").parse().unwrap()).collect();
            for place in 0..40 {
                assert_eq!(shards.iter().filter(|shard| shard.takes(place)).count(), 1);
            }
            for shard in shards {
                assert_eq!((0..40).filter(|&place| shard.takes(place)).sum::<usize>(), 156);
            }
        }
        assert!(["6/5", "0/0", "-1/2", "1", "1/20000"].iter().all(|t| t.parse::<Shard>().is_err()));
    }
}
