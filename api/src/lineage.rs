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

/// An answer that can be given as CSV.
pub trait Tabular {
    const COLUMNS: &[&str];

    fn rows(&self) -> Vec<Vec<String>>;
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

macro_rules! row {
    ($($cell:expr),+ $(,)?) => { vec![$($cell.to_string()),+] };
}

impl Tabular for History {
    const COLUMNS: &[&str] = &[
        "key",
        "channel",
        "from",
        "until",
        "release",
        "version",
        "digest",
        "published_by",
        "promoted_by",
        "approved_by",
        "reason",
    ];

    fn rows(&self) -> Vec<Vec<String>> {
        let row = |Period { release: r, until, version }: &Period| {
            let version = version.as_ref();
            let [id, digest, by] = [
                text(version.map(VersionSummary::id)),
                text(version.map(|v| v.digest)),
                text(version.map(|v| &v.published_by)),
            ];
            row![
                self.key,
                self.channel,
                r.released_at,
                text(*until),
                r.release,
                id,
                digest,
                by,
                r.released_by,
                text(r.approved_by.as_ref()),
                text(r.reason.as_ref())
            ]
        };
        self.periods.iter().map(row).collect()
    }
}

impl Tabular for Trace {
    const COLUMNS: &[&str] = &["link", "name", "digest", "by", "at", "detail"];

    fn rows(&self) -> Vec<Vec<String>> {
        let Self { run, release, version: Version { summary, manifest, .. }, .. } = self;
        let approval = text(release.approved_by.as_ref().map(|by| format!("approved by {by}")));
        let mut rows = vec![
            row!["forecast", format!("{} {}", self.key, self.departure), "", "", "", self.forecast],
            row![
                "run",
                run.run,
                text(run.digest),
                run.started_by,
                run.started_at,
                format!("as of {}", run.as_of)
            ],
            row![
                "release",
                format!("{}@{}", release.channel, release.release),
                "",
                release.released_by,
                release.released_at,
                approval
            ],
            row![
                "version",
                summary.id(),
                summary.digest,
                summary.published_by,
                summary.published_at,
                summary.family
            ],
            row!["weights", "", text(manifest.weights), "", "", ""],
            row!["settings", "", "", "", "", canonical_json(&manifest.hyperparameters)],
            row!["code", text(manifest.code_revision.as_ref()), "", "", "", ""],
        ];
        rows.extend(
            manifest.datasets.iter().map(|d| row!["dataset", d.name, d.digest, "", "", d.role]),
        );
        for (link, imports) in
            [("training import", &self.training_imports), ("run import", &self.run_imports)]
        {
            rows.extend(
                imports
                    .iter()
                    .map(|i| row![link, i.import, i.dataset, i.imported_by, i.imported_at, i.name]),
            );
        }
        rows
    }
}

impl Tabular for Impact {
    const COLUMNS: &[&str] = &["kind", "name", "channel"];

    fn rows(&self) -> Vec<Vec<String>> {
        (self.imports.iter().map(|import| row!["import", import.import, ""]))
            .chain(self.snapshots.iter().map(|digest| row!["snapshot", digest, ""]))
            .chain(self.versions.iter().map(|id| row!["version", id, ""]))
            .chain(self.releases.iter().map(|id| row!["release", id, id.channel]))
            .chain(self.runs.iter().map(|run| row!["run", run, ""]))
            .chain(
                self.in_service
                    .iter()
                    .map(|serves| row!["in_service", serves.version, serves.channel]),
            )
            .collect()
    }
}

impl Tabular for Reproduction {
    const COLUMNS: &[&str] = &[
        "key",
        "departure",
        "run",
        "version",
        "matches",
        "identical",
        "figures",
        "largest_difference",
        "stored",
        "recomputed",
    ];

    fn rows(&self) -> Vec<Vec<String>> {
        let Self {
            key,
            departure,
            run,
            version,
            matches,
            identical,
            figures,
            largest_difference,
            stored,
            recomputed,
        } = self;
        vec![row![
            key,
            departure,
            run,
            version,
            matches,
            identical,
            figures,
            largest_difference,
            stored,
            recomputed
        ]]
    }
}

impl Tabular for Page<LogEntry> {
    const COLUMNS: &[&str] =
        &["seq", "at", "actor", "kind", "subject", "detail", "previous", "hash"];

    fn rows(&self) -> Vec<Vec<String>> {
        self.items
            .iter()
            .map(|e| {
                row![
                    e.seq,
                    e.at,
                    e.actor,
                    e.kind,
                    e.subject,
                    canonical_json(&e.detail),
                    e.previous,
                    e.hash
                ]
            })
            .collect()
    }
}

impl Tabular for Verification {
    const COLUMNS: &[&str] = &["subject", "problem"];

    fn rows(&self) -> Vec<Vec<String>> {
        self.findings.iter().map(|finding| row![finding.subject, finding.problem]).collect()
    }
}
