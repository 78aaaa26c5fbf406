use std::path::PathBuf;

use anyhow::Result;
use paxcast_api::prose::count;
use paxcast_api::{Date, parse_date};
use paxcast_forecasting::generate::Airline;
use paxcast_forecasting::{Day, date, day};
use paxcast_tables::Field;
use paxcast_trainer::BOOKING_COLUMNS;
use serde_json::json;

use crate::files::write_table;
use crate::output::Output;
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Generate {
    /// A .csv or .parquet file
    #[arg(long, short, value_name = "FILE")]
    pub out: PathBuf,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub flights: u32,
    /// Booking classes on each flight
    #[arg(long, default_value_t = 25, value_parser = clap::value_parser!(u8).range(1..=25))]
    pub classes: u8,
    /// Days of flown departures; 180 days of open ones follow
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(i32).range(1..=3660))]
    pub days: Day,
    /// The mean number of seats that a departure sells
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub seats: u16,
    /// The last day with bookings
    #[arg(long, default_value = "2026-12-31", value_name = "DATE", value_parser = parse_date)]
    pub as_of: Date,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

impl Generate {
    pub async fn run(self, out: &Output) -> Result<()> {
        let rows = self.write().await?;
        out.show(&json!({ "rows": rows, "flights": self.flights }), |_| self.describe(rows));
        Ok(())
    }

    pub fn describe(&self, rows: usize) -> String {
        format!(
            "Wrote {} of {}, booked up to {}.",
            count(rows, "row"),
            count(self.flights, "flight"),
            self.as_of
        )
    }

    pub async fn write(&self) -> Result<usize> {
        let airline = Airline {
            seed: self.seed,
            classes: self.classes.into(),
            days: self.days,
            today: day(self.as_of),
            seats: self.seats.into(),
        };
        let (mut progress, mut rows) = (Progress::new("Generating", self.flights.into()), 0);
        write_table(&self.out, &BOOKING_COLUMNS, async |file| {
            for index in 0..self.flights {
                let flight = airline.flight(index as usize);
                for record in &flight.records {
                    let (cabin, class) = &flight.keys[usize::from(record.key)];
                    let [name, cabin, class] =
                        [flight.flight.as_str(), cabin.as_str(), class.as_str()].map(Field::Text);
                    let [departure, booked] =
                        [record.departure, record.booked()].map(date).map(Field::Date);
                    file.row(&[
                        name,
                        departure,
                        cabin,
                        class,
                        booked,
                        Field::Integer(record.seats),
                        Field::Float(record.fare),
                    ])?;
                }
                rows += flight.records.len();
                progress.set(index.into());
            }
            Ok(rows)
        })
        .await
    }
}
