use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_api::{Date, Key, Vantage, parse_date};

use crate::output::{Output, figure, table};

#[derive(Clone, Copy, Default, clap::Args)]
pub struct AsOf {
    /// Use only what was booked by this date [default: the last booked_on]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub as_of: Option<Date>,
}

impl From<AsOf> for Vantage {
    fn from(AsOf { as_of }: AsOf) -> Self {
        Self { as_of, state: None }
    }
}

#[derive(clap::Args)]
pub struct Curve {
    /// Such as SU100/Y/M
    key: Key,
    #[arg(value_parser = parse_date)]
    departure: Date,
    #[command(flatten)]
    as_of: AsOf,
}

impl Curve {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(&client.curve(self.key, self.departure, self.as_of.into()).await?, describe_curve);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Profile {
    /// Such as SU100/Y/M
    key: Key,
    #[command(flatten)]
    as_of: AsOf,
}

impl Profile {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(&client.profile(self.key, self.as_of.into()).await?, describe_curve);
        Ok(())
    }
}

fn describe_curve(curve: &paxcast_api::Curve) -> String {
    let (what, decimals) = match curve.departure {
        Some(departure) => (format!("departing {departure}"), 0),
        None => (format!("over {}", count(curve.departures, "departure")), 3),
    };
    let days = (0..curve.bookings.len())
        .filter(|&day| curve.bookings[day] != 0.0 || day + 1 == curve.bookings.len());
    let rows = days.map(|day| {
        [
            curve.days_before[day].to_string(),
            figure(Some(curve.bookings[day]), decimals),
            figure(Some(curve.cumulative[day]), decimals),
        ]
    });
    format!(
        "{} {what}, as of {}\n{}",
        curve.key,
        curve.as_of,
        table(["days before", "bookings", "   total"], rows)
    )
}
