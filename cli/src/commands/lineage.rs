use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::{count, or_blank};
use paxcast_api::*;

use super::versions::file_or_digest;
use crate::output::{Output, details, joined, moment, printable};

#[derive(Clone, Copy, clap::Args)]
pub struct Csv {
    /// Print CSV instead of text
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Csv {
    pub fn or<T: Tabular>(self, answer: &T, words: impl FnOnce(&T) -> String) -> String {
        if self.csv {
            paxcast_audit::to_csv(answer).trim_end().into()
        } else {
            printable(&words(answer))
        }
    }
}

fn describe_release(release: &Release) -> String {
    let how = if release.restores.is_some() { "rolled back" } else { "promoted" };
    let approval = or_blank(release.approved_by.as_ref().map(|by| format!(", approved by {by}")));
    let reason = or_blank(release.reason.as_ref().map(|reason| format!(": {reason}")));
    format!(
        "{}@{}, {how} by {}{approval}{reason}",
        release.channel, release.release, release.released_by
    )
}

fn describe_import(import: &Import) -> String {
    let withdrawn = if import.withdrawn.is_some() { ", since withdrawn" } else { "" };
    format!(
        "import {}: {} ({}), by {} at {}{withdrawn}",
        import.import,
        import.origin(),
        import.dataset.short(),
        import.imported_by,
        moment(import.imported_at)
    )
}

#[derive(clap::Args)]
pub struct Served {
    /// Such as SU100/Y/M
    key: Key,
    #[arg(long, default_value = "production")]
    channel: Channel,
    /// Selects among routes that are limited to some departure dates
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    departure: Option<Date>,
    /// Only what served at this moment; without an offset it is UTC
    #[arg(long, value_name = "TIME", conflicts_with_all = ["since", "until"])]
    at: Option<Time>,
    /// Only what served from this moment on
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Only what served up to this moment, or to the end of this date
    #[arg(long, value_name = "TIME", value_parser = Time::parse_end)]
    until: Option<Time>,
    #[command(flatten)]
    csv: Csv,
}

impl Served {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self { key, channel, departure, at, since, until, csv } = self;
        let period = |Period { release, until, version }: &Period| {
            let what = version.as_ref().map_or("no version".into(), |v| {
                format!(
                    "{} ({}), published by {} at {}",
                    v.id(),
                    v.digest.short(),
                    v.published_by,
                    moment(v.published_at)
                )
            });
            // In full, so that passing one to --at gives this answer again.
            format!(
                "From {} until {}\n  {what}\n  in {}",
                release.released_at,
                until.map_or("now".into(), |until| until.to_string()),
                describe_release(release)
            )
        };
        let words = |history: &History| match &history.periods[..] {
            [] => {
                let when = or_blank(at.or(until).map(|moment| format!(" up to {moment}")));
                format!("Nothing has served {key} in {channel}{when}.")
            }
            periods => joined(periods.iter().map(period), "\n"),
        };
        out.show(
            &client
                .history(key, &HistoryQuery { channel: Some(channel), departure, at, since, until })
                .await?,
            |history| csv.or(history, words),
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct OneForecast {
    /// Such as SU100/Y/M
    key: Key,
    #[arg(value_parser = parse_date)]
    departure: Date,
    /// [default: the channel's latest run that forecast this departure]
    #[arg(long)]
    run: Option<i64>,
    /// [default: production]
    #[arg(long, conflicts_with = "run")]
    channel: Option<Channel>,
    #[command(flatten)]
    csv: Csv,
}

impl OneForecast {
    pub async fn trace(self, client: &Client, out: &Output) -> Result<()> {
        let trace = client
            .trace(self.key, self.departure, &RunQuery { run: self.run, channel: self.channel })
            .await?;
        let words = |Trace {
                         key,
                         departure,
                         on_hand,
                         forecast,
                         run,
                         release,
                         version,
                         training_imports,
                         run_imports,
                     }: &Trace| {
            let Version { summary, manifest, .. } = version;
            let settings = manifest
                .hyperparameters
                .iter()
                .filter(|(_, value)| value.is_number() || value.is_string());
            details([
                (
                    "Forecast",
                    format!(
                        "{key} departing {departure}: {forecast:.1} final bookings, from {on_hand} on hand"
                    ),
                ),
                (
                    "Run",
                    format!(
                        "{} as of {}, started by {} at {}",
                        run.run,
                        run.as_of,
                        run.started_by,
                        moment(run.started_at)
                    ),
                ),
                ("Bookings", joined(run_imports.iter().map(describe_import), "\n")),
                ("Release", describe_release(release)),
                (
                    "Version",
                    format!(
                        "{} ({}), published by {} at {}",
                        summary.id(),
                        summary.family,
                        summary.published_by,
                        moment(summary.published_at)
                    ),
                ),
                ("Digest", summary.digest.to_string()),
                ("Weights", or_blank(manifest.weights)),
                (
                    "Settings",
                    joined(settings.map(|(name, value)| format!("{name} = {value}")), "\n"),
                ),
                ("Code", or_blank(manifest.code_revision.as_ref())),
                ("Cut-off", or_blank(manifest.cutoff)),
                (
                    "Datasets",
                    joined(
                        manifest
                            .datasets
                            .iter()
                            .map(|d| format!("{}: {} ({})", d.role, d.name, d.digest.short())),
                        "\n",
                    ),
                ),
                ("From", joined(training_imports.iter().map(describe_import), "\n")),
            ])
        };
        out.show(&trace, |trace| self.csv.or(trace, words));
        Ok(())
    }

    pub async fn reproduce(self, client: &Client, out: &Output) -> Result<()> {
        let again = client
            .reproduce(self.key, self.departure, &RunQuery { run: self.run, channel: self.channel })
            .await?;
        if !again.matches {
            out.fail();
        }
        let words = |r: &Reproduction| {
            let verdict = match (r.identical, r.matches) {
                (true, _) => "are identical".into(),
                (_, true) => format!("agree to within {:e}", r.largest_difference),
                _ => format!("DIFFER, by up to {}", r.largest_difference),
            };
            let what =
                format!("{} departing {} in run {}, by {}", r.key, r.departure, r.run, r.version);
            format!(
                "{what}: stored {}, recomputed {}.\nThe {} {verdict}.",
                r.stored,
                r.recomputed,
                count(r.figures, "figure")
            )
        };
        out.show(&again, |again| self.csv.or(again, words));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Reach {
    /// A booking export, dataset or model file, or its digest
    #[arg(value_name = "FILE|DIGEST", value_parser = file_or_digest)]
    file: Digest,
    #[command(flatten)]
    csv: Csv,
}

impl Reach {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        fn some(items: impl ExactSizeIterator<Item = impl std::fmt::Display>) -> String {
            const SHOWN: usize = 8;
            let more = or_blank(
                (items.len() > SHOWN).then(|| format!(" and {} more", items.len() - SHOWN)),
            );
            if items.len() == 0 { "none".into() } else { joined(items.take(SHOWN), ", ") + &more }
        }
        let words = |impact: &Impact| match impact.imports.is_empty() && impact.versions.is_empty()
        {
            true => format!(
                "No import or version names {}. A file must match byte for byte, so one that was saved again is not found.",
                impact.digest
            ),
            false => details([
                ("File", impact.digest.to_string()),
                ("Imports", joined(impact.imports.iter().map(describe_import), "\n")),
                ("Snapshots", some(impact.snapshots.iter().map(Digest::short))),
                ("Versions", some(impact.versions.iter())),
                ("Releases", some(impact.releases.iter())),
                ("Runs", some(impact.runs.iter())),
                (
                    "In service",
                    some(
                        impact
                            .in_service
                            .iter()
                            .map(|serves| format!("{} in {}", serves.version, serves.channel)),
                    ),
                ),
            ]),
        };
        out.show(&client.impact(self.file).await?, |impact| self.csv.or(impact, words));
        Ok(())
    }
}
