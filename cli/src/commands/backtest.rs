//! Commands that replay past departures.

use std::path::PathBuf;

use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_api::{DateRange, Flight, Vantage};
use paxcast_trainer::{BacktestReport, Source, features};
use serde_json::json;

use super::curves::AsOf;
use super::recipe::{self, What};
use super::train::describe_skipped;
use crate::files::write_table;
use crate::output::{Output, SCORE_COLUMNS, figure, joined, score_cells, wide_table};
use crate::progress::Progress;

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
