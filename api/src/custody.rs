//! What an auditor takes away, and what is let go: checkpoints, evidence and `gc`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Digest, Problem, ReleaseId, Time, VersionId, canonical_json, problem};

/// The server's signed word on what its log was.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub seq: i64,
    /// The hash of that entry.
    pub hash: Digest,
    pub at: Time,
    /// Ed25519, in hexadecimal.
    pub public_key: String,
    /// Over the canonical JSON of the other four fields.
    pub signature: String,
}

impl Checkpoint {
    pub fn message(&self) -> String {
        canonical_json(
            &serde_json::json!({ "seq": self.seq, "hash": self.hash, "at": self.at, "public_key": self.public_key }),
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyRequest {
    /// Also proves that the log extends this one.
    pub checkpoint: Option<Checkpoint>,
}

/// What a bundle is about: `SU100/Y/M@3`, `production@7` or `run:12`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Subject {
    Version(VersionId),
    Release(ReleaseId),
    Run(i64),
}

impl FromStr for Subject {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let unknown = || {
            problem!(
                Invalid,
                "{text:?} is no subject; write it like SU100/Y/M@3, production@7 or run:12"
            )
        };
        match text.strip_prefix("run:") {
            Some(number) => number.parse().map(Self::Run).map_err(|_| unknown()),
            None if text.contains('/') => text.parse().map(Self::Version),
            None => text
                .parse()
                .ok()
                .filter(|id: &ReleaseId| id.release.is_some())
                .map(Self::Release)
                .ok_or_else(unknown),
        }
    }
}

/// As the log spells it.
impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Version(id) => id.fmt(f),
            Self::Release(id) => id.fmt(f),
            Self::Run(run) => write!(f, "run:{run}"),
        }
    }
}

json_as_text!(Subject, "production@7");

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EvidenceQuery {
    pub subject: Subject,
    /// Also the weights, datasets and figures themselves.
    #[serde(default)]
    pub with_bytes: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Collect {
    /// Only bytes that no version or import has named for this long.
    pub older_than_seconds: u64,
    /// Without it, nothing is freed.
    #[serde(default)]
    pub apply: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Collected {
    pub applied: bool,
    pub blobs: u64,
    pub bytes: u64,
    /// The versions that lose their files. They keep their manifests and digests.
    pub versions: Vec<VersionId>,
}
