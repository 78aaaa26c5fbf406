use anyhow::{Context, Result};
use paxcast_api::client::Client;
use paxcast_api::*;
use serde::Serialize;

use super::curves::AsOf;
use crate::output::{Output, SCORE_COLUMNS, figure, score_cells, table, wide_table};

#[derive(clap::Args)]
pub struct Forecast {
    /// SU100/Y/M, or SU100/M where flight and class determine the cabin
    key: Lookup,
    #[arg(value_parser = parse_date)]
    departure: Date,
    #[arg(long, default_value = "production")]
    channel: Channel,
    #[command(flatten)]
    as_of: AsOf,
}

#[derive(Serialize)]
struct Report {
    channel: Channel,
    release: i32,
    as_of: Date,
    state: i64,
    #[serde(flatten)]
    forecast: paxcast_api::Forecast,
}

fn bounds(forecast: &paxcast_api::Forecast, day: usize) -> [String; 2] {
    [&forecast.lower, &forecast.upper].map(|bound| figure(bound.as_ref().map(|days| days[day]), 1))
}

fn daily_table(forecast: &paxcast_api::Forecast) -> String {
    let row = |day: usize| {
        let [lower, upper] = bounds(forecast, day);
        [
            forecast.days_before[day].to_string(),
            figure(Some(forecast.bookings[day]), 2),
            figure(Some(forecast.cumulative[day]), 1),
            lower,
            upper,
        ]
    };
    let days = table(
        ["days before", "bookings", "   total", "   lower", "   upper"],
        (0..forecast.cumulative.len()).map(row),
    );
    format!(
        "{} on hand; forecast by {}@{} ({})\n{days}",
        forecast.on_hand,
        forecast.scope,
        forecast.version,
        forecast.digest.short()
    )
}

impl Forecast {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let (Lookup { flight, cabin, class }, departure) = (self.key, self.departure);
        let batch = ForecastBatch {
            channel: Some(self.channel),
            as_of: self.as_of.as_of,
            items: vec![ForecastItem { flight, cabin, class, departure }],
        };
        let ForecastReply { channel, release, as_of, state, mut results } =
            client.forecast(&batch).await?;
        let forecast = results.pop().context("no reply")?.into_result()?;
        out.show(&Report { channel, release, as_of, state, forecast }, |report| {
            format!(
                "{} departing {departure}, as of {as_of}, in {channel}@{release}\n{}",
                self.key,
                daily_table(&report.forecast)
            )
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Stored {
    flight: Flight,
    #[arg(value_parser = parse_date)]
    departure: Date,
    /// Only this cabin
    #[arg(long)]
    cabin: Option<Cabin>,
    /// Only this booking class, day by day
    #[arg(long)]
    class: Option<Class>,
    /// [default: the channel's latest complete run]
    #[arg(long)]
    run: Option<i64>,
    /// [default: production]
    #[arg(long, conflicts_with = "run")]
    channel: Option<Channel>,
}

impl Stored {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self { flight, departure, cabin, class, run, channel } = self;
        out.show(
            &client
                .stored_forecasts(flight, departure, &StoredQuery { run, channel, cabin, class })
                .await?,
            describe_stored,
        );
        Ok(())
    }
}

pub fn describe_stored(stored: &StoredForecasts) -> String {
    let StoredForecasts { run, channel, release, as_of, flight, departure, forecasts } = stored;
    let row = |f: &paxcast_api::Forecast| {
        let [lower, upper] = bounds(f, f.cumulative.len().saturating_sub(1));
        let (key, version) =
            (format!("{}/{}", f.cabin, f.class), format!("{}@{}", f.scope, f.version));
        [
            key,
            figure(Some(f.on_hand), 0),
            figure(f.cumulative.last().copied(), 1),
            lower,
            upper,
            version,
        ]
    };
    let figures = match &forecasts[..] {
        [only] => daily_table(only),
        all => table(
            ["class", " on hand", "   final", "   lower", "   upper", "version"],
            all.iter().map(row),
        ),
    };
    format!(
        "{flight} departing {departure}, from run {run} as of {as_of}, in {channel}@{release}\n{figures}"
    )
}

#[derive(clap::Args)]
pub struct Accuracy {
    /// Any of horizon, version, key and week
    #[arg(long, value_delimiter = ',', default_value = "horizon")]
    by: Vec<Breakdown>,
    /// [default: the last 12 weeks]
    #[arg(long, value_name = "FROM..TO")]
    departures: Option<DateRange>,
    /// Only this channel
    #[arg(long)]
    channel: Option<Channel>,
    /// Only this flight
    #[arg(long)]
    flight: Option<Flight>,
    /// Only what has lately become worse; exits non-zero if there is any
    #[arg(long)]
    decaying: bool,
}

impl Accuracy {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self { by, departures, channel, flight, decaying } = self;
        let mut accuracy =
            client.accuracy(&AccuracyQuery { by: by.clone(), departures, channel, flight }).await?;
        accuracy.rows.retain(|row| row.decaying || !decaying);
        if decaying && !accuracy.rows.is_empty() {
            out.fail();
        }
        out.show(&accuracy, |accuracy| match accuracy.rows.is_empty() {
            true if decaying => "Nothing has lately become worse.".into(),
            _ => describe_accuracy(accuracy, &by),
        });
        Ok(())
    }
}

pub fn describe_accuracy(accuracy: &paxcast_api::Accuracy, by: &[Breakdown]) -> String {
    if accuracy.rows.is_empty() {
        return format!(
            "No departure in {} has both flown and been forecast by a run.",
            accuracy.departures
        );
    }
    let labels =
        ["CHANNEL".into()].into_iter().chain(by.iter().map(|by| by.to_string().to_uppercase()));
    let header = labels
        .chain(["CELLS"].into_iter().chain(SCORE_COLUMNS).chain(["RECENT WAPE %"]).map(Into::into));
    let rows = accuracy.rows.iter().map(|row| {
        let recent = figure(row.recent_wape, 1) + if row.decaying { "  decaying" } else { "" };
        let labels = [row.channel.to_string()].into_iter().chain(row.group.iter().cloned());
        labels
            .chain([row.scores.cells.to_string()])
            .chain(score_cells(&row.scores))
            .chain([recent])
            .collect()
    });
    format!(
        "Final bookings of the departures {}\n{}",
        accuracy.departures,
        wide_table(header.collect(), rows)
    )
}
