//! An auditor's answers as rows of CSV.

use crate::*;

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
            rows.extend(imports.iter().map(|i| {
                row![link, i.import, i.dataset, i.imported_by, i.imported_at, i.origin()]
            }));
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
