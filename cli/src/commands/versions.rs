use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use paxcast_api::client::Client;
use paxcast_api::prose::or_blank;
use paxcast_api::*;

use super::Limit;
use crate::output::{Output, details, joined, moment, table};
use crate::upload::Labels;

#[derive(clap::Args)]
pub struct List {
    /// Only this scope
    scope: Option<Scope>,
    /// Only scopes of this flight
    #[arg(long)]
    flight: Option<Flight>,
    /// Only scopes of this cabin
    #[arg(long)]
    cabin: Option<Cabin>,
    /// Only scopes of this booking class
    #[arg(long)]
    class: Option<Class>,
    /// Only this family
    #[arg(long)]
    family: Option<Family>,
    /// Only with this tag, or with any value of KEY. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    tag: Vec<String>,
    /// Only those that used this dataset
    #[arg(long, value_name = "FILE|DIGEST", value_parser = file_or_digest)]
    dataset: Option<Digest>,
    /// Only each scope's latest
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    limit: Limit,
}

pub fn file_or_digest(text: &str) -> Result<Digest> {
    text.parse().or_else(|_| {
        Ok(crate::upload::hash(Path::new(text))
            .context("it is neither a file nor a digest of 64 digits")?
            .0)
    })
}

fn pairs<V: std::fmt::Display>(entries: &std::collections::BTreeMap<String, V>) -> String {
    joined(entries.iter().map(|(name, value)| format!("{name}={value}")), " ")
}

impl List {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self { scope, flight, cabin, class, family, tag, dataset, latest, limit } = self;
        let filter = VersionFilter { scope, flight, cabin, class, family, tag, dataset, latest };
        out.list(
            &client.versions(&filter, limit.limit).await?,
            "No version matches. `paxcast publish` and `paxcast import` add some.",
            ["version", "family", "input", "digest", "published", "by", "tags", "metrics"],
            |v| {
                let (when, by) = (moment(v.published_at), v.published_by.clone());
                let (tags, metrics) = (pairs(&v.annotations.tags), pairs(&v.annotations.metrics));
                [
                    v.id().to_string(),
                    v.family.to_string(),
                    or_blank(v.input_kind),
                    v.digest.short(),
                    when,
                    by,
                    tags,
                    metrics,
                ]
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Show {
    /// Such as SU100/Y/M@3
    version: VersionId,
}

impl Show {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(
            &client.version(self.version).await?,
            |Version { summary, manifest, routes, quarantined, freed }| {
                let route = |route: &InService| {
                    format!("{} {}", route.channel, super::releases::departures(route.departures))
                };
                let dataset = |d: &DatasetUse| {
                    format!("{} {} ({}) {}", d.role, d.name, ByteSize(d.size), d.digest)
                };
                let settings =
                    manifest.hyperparameters.iter().filter(|(_, value)| !value.is_null());
                details([
                    ("Version", summary.id().to_string()),
                    ("Digest", summary.digest.to_string()),
                    ("Family", summary.family.to_string()),
                    (
                        "Published",
                        format!("{} by {}", moment(summary.published_at), summary.published_by),
                    ),
                    ("Serves", joined(routes.iter().map(route), "\n")),
                    (
                        "Barred",
                        joined(
                            [
                                quarantined.then_some("in quarantine"),
                                freed.then_some("its files were freed"),
                            ]
                            .into_iter()
                            .flatten(),
                            "; ",
                        ),
                    ),
                    ("Input", or_blank(manifest.input_kind)),
                    ("Cut-off", or_blank(manifest.cutoff)),
                    ("Weights", or_blank(manifest.weights)),
                    ("Datasets", joined(manifest.datasets.iter().map(dataset), "\n")),
                    ("Library", or_blank(manifest.library_version.as_ref())),
                    ("Code", or_blank(manifest.code_revision.as_ref())),
                    ("Tags", pairs(&summary.annotations.tags)),
                    ("Metrics", pairs(&summary.annotations.metrics)),
                    ("Note", or_blank(summary.annotations.note.as_ref())),
                    (
                        "Files",
                        joined(
                            manifest
                                .sources
                                .iter()
                                .map(|f| format!("{} {}", f.digest.short(), f.name)),
                            "\n",
                        ),
                    ),
                    (
                        "Settings",
                        joined(settings.map(|(name, value)| format!("{name} = {value}")), "\n"),
                    ),
                ])
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Compare {
    /// Such as SU100/Y/M@2
    a: VersionId,
    /// Such as SU100/Y/M@3
    b: VersionId,
}

impl Compare {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(&client.compare(self.a, self.b).await?, |Comparison { a, b, differences }| {
            let text = |value: &serde_json::Value| match value.as_str() {
                Some(text) => text.parse().map_or(text.into(), |digest: Digest| digest.short()),
                None => or_blank(Some(value).filter(|value| !value.is_null())),
            };
            let rows = differences.iter().map(|d| [d.field.clone(), text(&d.a), text(&d.b)]);
            match differences.is_empty() {
                true => format!("{a} and {b} do not differ."),
                false => table(["field", &a.to_string(), &b.to_string()], rows),
            }
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Annotate {
    /// Such as SU100/Y/M@3
    version: VersionId,
    #[command(flatten)]
    labels: Labels,
    /// A tag to remove. May be repeated
    #[arg(long, value_name = "KEY")]
    remove_tag: Vec<String>,
    /// A metric to remove. May be repeated
    #[arg(long, value_name = "KEY")]
    remove_metric: Vec<String>,
}

impl Annotate {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let mut edit = self.labels.edit();
        edit.tags.extend(self.remove_tag.into_iter().map(|name| (name, None)));
        edit.metrics.extend(self.remove_metric.into_iter().map(|name| (name, None)));
        ensure!(edit != Default::default(), "nothing to change; pass --tag, --metric or --note");
        out.show(
            &client.annotate(self.version, &edit).await?,
            |Annotations { tags, metrics, note }| {
                let version = ("Version", self.version.to_string());
                details([
                    version,
                    ("Tags", pairs(tags)),
                    ("Metrics", pairs(metrics)),
                    ("Note", or_blank(note.as_ref())),
                ])
            },
        );
        Ok(())
    }
}

pub async fn datasets(client: &Client, out: &Output, limit: Option<usize>) -> Result<()> {
    out.list(
        &client.datasets(limit).await?,
        "No datasets yet. `paxcast publish --dataset train=FILE` records one.",
        ["digest", "name", "size", "kept", "versions"],
        |d| {
            let kept = if d.stored { "bytes" } else { "hash only" };
            [
                d.digest.to_string(),
                d.name.clone(),
                ByteSize(d.size as u64).to_string(),
                kept.into(),
                d.versions.to_string(),
            ]
        },
    );
    Ok(())
}
