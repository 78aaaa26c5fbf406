use std::path::PathBuf;

use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::{DateRange, Flight, Scores, Vantage, Work};
use paxcast_trainer::{BacktestReport, Failure, Held, Source, TrainReport, features};
use serde_json::json;

use super::curves::AsOf;
use super::publish::ThenPromote;
use super::recipe::{self, What};
use super::releases::describe_release;
use super::shards::{Sharding, describe_job};
use crate::output::{
    Output, Progress, SCORE_COLUMNS, count, figure, joined, score_cells, wide_table, write_table,
};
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

fn describe_skipped(skipped: &[String]) -> Option<String> {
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

#[derive(clap::Args)]
struct Cells {
    /// The departures, such as 2027-05-04..2027-08-31
    #[arg(long, value_name = "FROM..TO")]
    departures: DateRange,
    /// Days before each departure
    #[arg(long, value_delimiter = ',', default_value = "7,14,28,56", value_name = "DAYS")]
    horizons: Vec<i32>,
}

#[derive(clap::Args)]
pub struct Backtest {
    #[command(flatten)]
    cells: Cells,
    /// Days between fits [default: 1 for pickup, otherwise 28]
    #[arg(long, value_name = "DAYS")]
    refit_every: Option<i32>,
    /// Write every forecast to this .csv or .parquet file
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    what: What,
}

impl Backtest {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Cells { departures, horizons } = self.cells;
        let backtest = paxcast_trainer::Backtest {
            plan: self.what.plan()?,
            departures,
            horizons,
            refit_every: self.refit_every,
        };
        let source =
            Source::open(client, Vantage::default(), &self.what.flight, Progress::staged()).await?;
        let report = match &self.out {
            Some(path) => {
                write_table(path, &paxcast_trainer::Backtest::COLUMNS, async |file| {
                    Ok(backtest.run(&source, Some(file)).await?)
                })
                .await?
            }
            None => backtest.run(&source, None).await?,
        };
        drop(source);
        out.show(&report, describe_backtest);
        Ok(())
    }
}

fn describe_backtest(report: &BacktestReport) -> String {
    let header = ["LEVEL", "HORIZON"]
        .into_iter()
        .chain(SCORE_COLUMNS)
        .chain(["ON HAND: WAPE %", "    RMSE", "  BIAS %"])
        .map(Into::into);
    let rows = report.rows.iter().map(|row| {
        let labels = [row.level.into(), row.horizon.map_or("all".into(), |days| days.to_string())];
        let baseline = [
            format!("{:>15}", figure(row.on_hand.wape, 1)),
            figure(row.on_hand.rmse, 3),
            figure(row.on_hand.bias, 1),
        ];
        labels.into_iter().chain(score_cells(&row.model)).chain(baseline).collect()
    });
    let heading = format!(
        "Departures {}, with {} between fits.",
        report.departures,
        count(report.refit_every, "day")
    );
    let unmodelled = (report.cells_without_model > 0).then(|| {
        format!(
            "{} had no model, and count with what was on hand.",
            count(report.cells_without_model, "cell")
        )
    });
    joined(
        [heading, wide_table(header.collect(), rows)]
            .into_iter()
            .chain(unmodelled)
            .chain(describe_skipped(&report.skipped)),
        "\n",
    )
}

#[derive(clap::Args)]
pub struct Features {
    /// A TOML file that declares them [default: those of the pooled family]
    #[arg(value_name = "FILE")]
    declaration: Option<PathBuf>,
    #[command(flatten)]
    cells: Cells,
    /// Only rows of these flights
    #[arg(long, value_delimiter = ',', value_name = "FLIGHTS")]
    flight: Vec<Flight>,
    #[command(flatten)]
    as_of: AsOf,
    /// A .parquet or .csv file
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
}

impl Features {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let (declared, Cells { departures, horizons }) =
            (recipe::features(self.declaration.as_deref())?, self.cells);
        let spans_flights = paxcast_forecasting::features::Tallies::span_flights(&declared);
        anyhow::ensure!(
            self.flight.is_empty() || !spans_flights,
            "--flight would leave other flights out of the features that span them"
        );
        let source =
            Source::open(client, self.as_of.into(), &self.flight, Progress::staged()).await?;
        let fill = async |file: &mut _| {
            Ok(features::backfill(&source, declared.clone(), departures, &horizons, file).await?)
        };
        let rows = write_table(&self.out, &features::columns(&declared), fill).await?;
        let (as_of, state) = (paxcast_forecasting::date(source.today), source.state);
        drop(source);
        out.show(&json!({ "rows": rows, "as_of": as_of, "state": state }), |_| {
            format!(
                "Wrote {} with {} to {}, as of {as_of}.",
                count(rows, "row"),
                count(declared.len(), "feature"),
                self.out.display()
            )
        });
        Ok(())
    }
}
