use std::path::PathBuf;

use anyhow::{Context, Result};
use paxcast_api::client::Client;
use paxcast_api::prose::or_blank;
use paxcast_api::*;
use serde::Serialize;

use super::releases::departures;
use crate::history::{self, History};
use crate::output::{Output, details, joined, wide_table};

#[derive(clap::Args)]
struct Target {
    /// SU100/Y/M, or SU100/M where flight and class determine the cabin
    key: Lookup,
    #[arg(long, default_value = "production")]
    channel: Channel,
    /// Selects among routes that are limited to some departure dates
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    departure: Option<Date>,
}

#[derive(clap::Args)]
pub struct Resolve {
    #[command(flatten)]
    target: Target,
    /// Answer as of this past moment, such as 2027-01-05T12:00:00Z; without an offset it is UTC
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
}

impl Resolve {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Target { key, channel, departure } = self.target;
        let query = ResolveQuery { channel: Some(channel), departure, at: self.at };
        out.show(&client.resolve(key, &query).await?, describe_resolution);
        Ok(())
    }
}

pub fn describe_resolution(found: &Resolution) -> String {
    let why = match &found.passed_over[..] {
        [] => format!("{} has a route of its own", found.scope),
        narrower => format!(
            "{} is the narrowest scope with a route; none applies for {}",
            found.scope,
            joined(narrower, ", ")
        ),
    };
    details([
        ("Version", format!("{}@{}", found.scope, found.version)),
        ("Release", format!("{}@{}", found.channel, found.release)),
        ("Why", why),
        ("Departures", departures(found.departures)),
        ("Family", found.family.to_string()),
        ("Input", or_blank(found.input_kind)),
        ("Digest", found.digest.to_string()),
    ])
}

#[derive(clap::Args)]
pub struct Predict {
    #[command(flatten)]
    target: Target,
    /// The series, oldest first, or - for standard input
    ///
    /// Bare numbers; a JSON list; a JSON object with `history` and `exogenous`; or a CSV or Parquet
    /// table with a column `y`, whose other columns are exogenous and go on past the last `y`.
    #[arg(long, value_name = "FILE", required_unless_present_any = ["horizon", "dates"])]
    history: Option<PathBuf>,
    /// For a Prophet model, the steps to forecast after the history that it was fitted to
    #[arg(long, value_name = "N", conflicts_with = "dates")]
    horizon: Option<usize>,
    /// Or the dates to forecast
    #[arg(long, value_delimiter = ',')]
    dates: Option<Vec<Time>>,
}

#[derive(Serialize)]
struct Report {
    channel: Channel,
    release: i32,
    #[serde(flatten)]
    prediction: Prediction,
}

impl Predict {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Target { key: Lookup { flight, cabin, class }, channel, departure } = self.target;
        let History { history, exogenous, available_mask } = match &self.history {
            Some(path) => history::read(path).with_context(|| path.display().to_string())?,
            None => History::default(),
        };
        let item = PredictItem {
            flight,
            cabin,
            class,
            departure,
            history,
            exogenous,
            available_mask,
            dates: self.dates,
            horizon: self.horizon,
        };
        let mut reply =
            client.predict(&Batch { channel: Some(channel), items: vec![item] }).await?;
        let prediction = reply.results.pop().context("no reply")?.into_result()?;
        out.show(
            &Report { channel, release: reply.release, prediction },
            |Report { release, prediction, .. }| {
                let Prediction { scope, version, digest, outputs, dates } = prediction;
                let first = if dates.is_empty() { "step" } else { "date" };
                let header = [first.into()]
                    .into_iter()
                    .chain(outputs.keys().map(|name| format!("{name:>10}")))
                    .collect();
                let has_times = dates.iter().any(|date| date.0.time() != Default::default());
                let shown =
                    |date: &Time| date.0.format(if has_times { "%F %T" } else { "%F" }).to_string();
                let row = |step: usize| {
                    let values = outputs.values().map(|column| format!("{:10.3}", column[step]));
                    [dates.get(step).map_or((step + 1).to_string(), shown)]
                        .into_iter()
                        .chain(values)
                        .collect()
                };
                let steps = outputs.values().map(Vec::len).min().unwrap_or(0);
                format!(
                    "{scope}@{version} ({digest}) in {channel}@{release}\n{}",
                    wide_table(header, (0..steps).map(row))
                )
            },
        );
        Ok(())
    }
}
