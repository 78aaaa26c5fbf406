//! Versions, their datasets and what is noted beside them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Cabin, Channel, Class, Date, DateRange, Digest, Flight, Outcome, Scope, Time, VersionId,
};

word_enum! {
    Family {
        Autoformer,
        /// The classical model: what earlier departures still picked up from this day on.
        Pickup,
        /// One small network for every key.
        Pooled,
        /// A trend with seasonalities and holidays, for a daily series.
Prophet,
/// Any files: versioned, released and downloaded, but not run.
        External,
    }
}

word_enum! {
    /// The series that a model was trained on.
    InputKind {
        /// One departure's net bookings on each day before it.
        Curve,
        /// The key's mean curve over the past year.
        Profile,
        /// The final bookings of each day's departure.
        Daily,
    }
}

word_enum! { DatasetRole { Train, Validation, Test } }

/// All that makes a version. Its canonical JSON is stored, and its SHA-256 is the version's digest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub family: Family,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub hyperparameters: Map<String, Value>,
    /// The canonical weights file. Null for `external`.
    pub weights: Option<Digest>,
    pub input_kind: Option<InputKind>,
    #[serde(default)]
    pub datasets: Vec<DatasetUse>,
    /// The last date of data that the model saw.
    #[schema(value_type = Option<String>, format = Date)]
    pub cutoff: Option<Date>,
    pub code_revision: Option<String>,
    pub library_version: Option<String>,
    /// The files that were published. Their bytes are kept for `external` alone.
    #[serde(default)]
    pub sources: Vec<SourceFile>,
}

impl Manifest {
    /// Equal for two manifests that differ only in provenance.
    pub fn content_digest(&self) -> Digest {
        let mut datasets: Vec<_> = self
            .datasets
            .iter()
            .map(|used| (used.role, used.content.unwrap_or(used.digest)))
            .collect();
        datasets.sort_unstable();
        datasets.dedup();
        let files = (self.family == Family::External).then_some(&self.sources);
        let (family, settings) = (self.family, &self.hyperparameters);
        Digest::of_json(&json!([
            family,
            settings,
            self.weights,
            files,
            self.input_kind,
            datasets,
            self.cutoff
        ]))
    }

    /// Every file that it names, with whether its bytes are stored.
    pub fn named_files(&self) -> impl Iterator<Item = (Digest, bool)> {
        let sources = self.sources.iter().map(|file| (file.digest, self.weights.is_none()));
        self.weights.map(|weights| (weights, true)).into_iter().chain(sources)
    }

    /// The model's stored files, and then its datasets.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.files()
            .into_iter()
            .map(|(_, digest)| digest)
            .chain(self.datasets.iter().map(|dataset| dataset.digest))
    }

    /// The stored files that make the model, by name.
    pub fn files(&self) -> Vec<(&str, Digest)> {
        match self.weights {
            Some(weights) => vec![("weights.safetensors", weights)],
            None => self.sources.iter().map(|file| (file.name.as_str(), file.digest)).collect(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceFile {
    /// A relative path with `/` between its parts.
    pub name: String,
    pub digest: Digest,
    pub size: u64,
}

impl SourceFile {
    /// Whether a name stays within the folder that it is written to.
    pub fn is_safe_name(name: &str) -> bool {
        !name.contains('\\') && name.split('/').all(|part| !["", ".", ".."].contains(&part))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DatasetUse {
    pub role: DatasetRole,
    pub name: String,
    /// The SHA-256 of all of the file's bytes.
    pub digest: Digest,
    pub size: u64,
    /// For a format whose bytes differ from save to save, a digest of the data alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// For a snapshot of the stored bookings, the imports that its rows came from. A stream's batches
    /// of one day are named by the first, and the highest number here is the last that counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<i64>,
}

/// What sits beside a version and may change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Annotations {
    #[cfg_attr(feature = "sqlx", sqlx(json))]
    pub tags: BTreeMap<String, String>,
    #[cfg_attr(feature = "sqlx", sqlx(json))]
    pub metrics: BTreeMap<String, f64>,
    pub note: Option<String>,
}

/// A change to [`Annotations`]. A null tag or metric, or an empty note, removes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Annotate {
    pub tags: BTreeMap<String, Option<String>>,
    pub metrics: BTreeMap<String, Option<f64>>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVersion {
    pub scope: Scope,
    pub manifest: Manifest,
    #[serde(default)]
    pub annotations: Annotate,
    /// Records the datasets' digests without their bytes.
    #[serde(default)]
    pub hash_only: bool,
}

impl NewVersion {
    /// The most versions in one request.
    pub const MAX_BATCH: usize = 1000;
    /// The most bytes in one request. Larger files go to `PUT /v1/blobs/{digest}` first.
    pub const MAX_REQUEST_BYTES: usize = 320 << 20;

    /// The blobs that have to be stored for this version.
    pub fn blobs(&self) -> Vec<Digest> {
        let wanted = if self.hash_only { self.manifest.files().len() } else { usize::MAX };
        self.manifest.blobs().take(wanted).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Published {
    pub scope: Scope,
    pub version: i32,
    pub digest: Digest,
    /// False if the scope already had a version with this content.
    pub created: bool,
}

impl Published {
    pub fn id(&self) -> VersionId {
        VersionId { scope: self.scope, version: self.version }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PublishReply {
    /// In the order of the request.
    pub results: Vec<Outcome<Published>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Digests {
    pub digests: Vec<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct VersionSummary {
    pub scope: Scope,
    pub version: i32,
    pub digest: Digest,
    pub family: Family,
    pub input_kind: Option<InputKind>,
    #[schema(value_type = Option<String>, format = Date)]
    pub cutoff: Option<Date>,
    pub published_by: String,
    pub published_at: Time,
    #[serde(flatten)]
    #[cfg_attr(feature = "sqlx", sqlx(flatten))]
    pub annotations: Annotations,
}

impl VersionSummary {
    pub fn id(&self) -> VersionId {
        VersionId { scope: self.scope, version: self.version }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Version {
    #[serde(flatten)]
    pub summary: VersionSummary,
    pub manifest: Manifest,
    /// Where it serves now.
    pub routes: Vec<InService>,
    pub quarantined: bool,
    /// Whether `gc` has freed its files. Publishing it again restores them.
    pub freed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct InService {
    pub channel: Channel,
    #[serde(default, skip_serializing_if = "DateRange::is_all")]
    pub departures: DateRange,
}

/// Every given condition must hold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct VersionFilter {
    pub scope: Option<Scope>,
    pub flight: Option<Flight>,
    pub cabin: Option<Cabin>,
    pub class: Option<Class>,
    pub family: Option<Family>,
    /// `key=value`, or `key` for any value. May be repeated.
    #[serde(default)]
    pub tag: Vec<String>,
    /// Versions that used this dataset, in any role.
    pub dataset: Option<Digest>,
    /// Only each scope's latest version.
    #[serde(default)]
    pub latest: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CompareQuery {
    pub a: VersionId,
    pub b: VersionId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub a: VersionId,
    pub b: VersionId,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// A path such as `hyperparameters.hidden_size`.
    pub field: String,
    pub a: Value,
    pub b: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Dataset {
    pub digest: Digest,
    /// The name under which it was first seen.
    pub name: String,
    pub size: i64,
    /// Whether its bytes are kept, or its digest alone.
    pub stored: bool,
    /// How many versions use it.
    pub versions: i64,
}
