use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_api::{Scores, Work};
use paxcast_trainer::{Failure, Held, Source, TrainReport};

use super::curves::AsOf;
use super::publish::ThenPromote;
use super::recipe::What;
use super::releases::describe_release;
use super::shards::{Sharding, describe_job};
use crate::output::{Output, SCORE_COLUMNS, joined, score_cells, wide_table};
use crate::progress::Progress;
use crate::upload::Labels;

#[derive(Default, clap::Args)]
pub struct Train {
    #[command(flatten)]
    pub as_of: AsOf,
    #[command(flatten)]
    pub then: ThenPromote,
    #[command(flatten)]
    pub labels: Labels,
    #[command(flatten)]
    pub what: What,
    #[command(flatten)]
    pub sharding: Sharding,
}

impl Train {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let report = self.execute(client).await?;
        if !report.failed.is_empty() {
            out.fail();
        }
        out.show(&report, describe_training);
        Ok(())
    }

    pub async fn execute(self, client: &Client) -> Result<TrainReport> {
        let (ThenPromote { promote, reason }, annotations) = (self.then, self.labels.edit());
        let train = paxcast_trainer::Train {
            plan: self.what.plan()?,
            promote,
            reason,
            annotations,
            revision: env!("PAXCAST_REVISION").into(),
        };
        let (channel, as_of) = (promote.unwrap_or_default(), self.as_of.as_of);
        let work = Work::Train { channel, as_of, settings: train.digest(&self.what.flight) };
        let (only, progress) = (&self.what.flight, Progress::staged());
        Ok(match self.sharding.join(work) {
            Some(join) => train.run_shard(client, &join, only, progress).await?,
            None => {
                train.run(&Source::open(client, self.as_of.into(), only, progress).await?).await?
            }
        })
    }
}

fn scores_table<const N: usize>(
    labels: [&str; N],
    rows: impl IntoIterator<Item = ([String; N], Scores)>,
) -> String {
    let header = labels.into_iter().chain(SCORE_COLUMNS).map(Into::into).collect();
    wide_table(
        header,
        rows.into_iter()
            .map(|(labels, scores)| labels.into_iter().chain(score_cells(&scores)).collect()),
    )
}

pub fn describe_skipped(skipped: &[String]) -> Option<String> {
    (!skipped.is_empty()).then(|| {
        format!("Skipped {}: this is the slim build, without libtorch.", skipped.join(", "))
    })
}

pub fn describe_training(report: &TrainReport) -> String {
    let mut lines =
        vec![format!("As of {}, with the bookings in state {}.", report.as_of, report.state)];
    if let Some(verdict) = &report.verdict {
        let rows = verdict.candidates.iter().flat_map(|c| {
            [
                ([c.name.clone(), c.keys.to_string(), "validation".into()], c.validation.clone()),
                (["".into(), "".into(), "test".into()], c.test.clone()),
            ]
        });
        lines.push(scores_table(["CANDIDATE", "KEYS WON", "PERIOD"], rows));
        lines.extend(describe_skipped(&verdict.skipped));
    }
    if let Some(now) = report.in_service.as_ref().filter(|now| now.release > 0) {
        let rows = [
            ([format!("{}@{}", now.channel, now.release)], now.incumbent.clone()),
            (["champions".into()], now.champion.clone()),
        ];
        lines.push(match now.incumbent.cells {
            0 => format!(
                "Nothing in {} can be compared: it has the champions' own settings, or no forecasts after its cut-off.",
                now.channel
            ),
            cells => format!(
                "On {} made after the incumbents' cut-offs:\n{}",
                count(cells, "forecast"),
                scores_table(["MODELS"], rows)
            ),
        });
        lines.extend((now.flights_without_cutoff > 0).then(|| {
            format!(
                "On {} an incumbent's cut-off is unknown, so it may have seen those dates.",
                count(now.flights_without_cutoff, "flight")
            )
        }));
        lines.extend(
            now.held.iter().map(|Held { scope, reason }| format!("held    {scope}: {reason}")),
        );
    }
    lines.extend(
        report.failed.iter().map(|Failure { scope, error }| format!("failed  {scope}: {error}")),
    );
    let (versions, failed) = (count(report.versions.len(), "version"), report.failed.len());
    lines.push(format!(
        "Published {versions}: {} new, {} unchanged. {failed} failed.",
        report.created, report.unchanged
    ));
    lines.extend(report.job.iter().map(|job| describe_job(job) + "."));
    lines.extend(report.release.iter().map(describe_release));
    lines.extend((report.shadowing > 0).then(|| {
        format!(
            "{} of narrower scopes stay in front of these versions.",
            count(report.shadowing, "route")
        )
    }));
    joined(lines, "\n")
}
