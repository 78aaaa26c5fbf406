//! The hash-chained log and the check of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::{Digest, Time, canonical_json};

word_enum! {
    EventKind {
        VersionPublished, VersionRepublished, VersionAnnotated, BlobStored, ReleaseCreated,
        TokenIssued, TokenRevoked, AccessRefused,
        BookingsImported, BookingsWithdrawn,
        RejectsDiscarded, RunStarted, RunEnded, RunExpired, ScheduleSet,
        ScheduleRemoved, SettingChanged, ChannelProtected, ProtectionLifted, ReleaseProposed, ProposalRejected,
        VersionQuarantined, QuarantineLifted, BlobFreed, BlobRestored,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct LogEntry {
    /// Counts from 1 without gaps.
    pub seq: i64,
    pub at: Time,
    pub actor: String,
    /// An `EventKind`.
    pub kind: String,
    pub subject: String,
    pub detail: Value,
    /// The hash of the entry before; all zeros for the first.
    pub previous: Digest,
    /// The SHA-256 of the 32 bytes of `previous` followed by those of the body's digest.
    pub hash: Digest,
}

impl LogEntry {
    /// The SHA-256 of the canonical JSON of all but the two hashes. With it, a chain can be followed
    /// past an entry that is not shown.
    pub fn body_digest(&self) -> Digest {
        let Self { seq, at, actor, kind, subject, detail, previous: _, hash: _ } = self;
        // These names are in canonical order already, and sorting them is most of the cost.
        let [actor, kind, subject] = [actor, kind, subject].map(|text| json!(text));
        let detail = canonical_json(detail);
        Digest::of(format!(
            r#"{{"actor":{actor},"at":"{at}","detail":{detail},"kind":{kind},"seq":{seq},"subject":{subject}}}"#
        ))
    }

    /// Why it was done, or why it was refused.
    pub fn reason(&self) -> &str {
        self.detail["reason"].as_str().or(self.detail["why"].as_str()).unwrap_or_default()
    }

    pub fn link(previous: Digest, body: Digest) -> Digest {
        Digest::of([previous.0, body.0].as_flattened())
    }

    pub fn computed_hash(&self) -> Digest {
        Self::link(self.previous, self.body_digest())
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogFilter {
    pub actor: Option<String>,
    pub kind: Option<EventKind>,
    /// A whole subject, or the scope or channel before its `@`.
    pub subject: Option<String>,
    pub since: Option<Time>,
    /// A date includes that day.
    #[serde(default, deserialize_with = "Time::deserialize_end")]
    pub until: Option<Time>,
    /// Otherwise the newest come first.
    #[serde(default)]
    pub oldest_first: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub ok: bool,
    pub log_entries: u64,
    /// The hash of the last entry.
    pub head: Digest,
    pub versions: u64,
    /// Departures in stored runs.
    pub forecasts: u64,
    pub blobs: u64,
    pub bytes: u64,
    pub findings: Vec<Finding>,
}

/// Something that is not as it was recorded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub subject: String,
    pub problem: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct LastVerification {
    pub at: Time,
    pub by: String,
    #[cfg_attr(feature = "sqlx", sqlx(json))]
    pub report: Verification,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_body_is_hashed_as_canonical_json(text in "(?s).{0,20}", seq in 0..1i64 << 53, score in -1e30..1e30) {
            let (at, detail, none) = (Time::default(), json!({ &text: score, "a": [] }), Digest::default());
            let body = json!({ "seq": seq, "at": at, "actor": text, "kind": text, "subject": text, "detail": detail });
            let [actor, kind, subject] = [(); 3].map(|()| text.clone());
            let entry = LogEntry { seq, at, actor, kind, subject, detail, previous: none, hash: none };
            prop_assert_eq!(entry.body_digest(), Digest::of_json(&body));
        }
    }
}
