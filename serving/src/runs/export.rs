//! A run as one file, streamed a flight at a time.

use std::io::Write;

use axum::body::Body;
use paxcast_api::{FileFormat, Flight, Forecast, problem, require};
use paxcast_registry::http::written_body;
use paxcast_registry::{Error, Result};
use paxcast_tables::{Field, Format, Kind, Writer};
use tokio::runtime::Handle;

use crate::{Serving, db};

const COLUMNS: [(&str, Kind); 10] = [
    ("flight", Kind::Text),
    ("cabin", Kind::Text),
    ("booking_class", Kind::Text),
    ("departure_date", Kind::Date),
    ("days_before", Kind::Integer),
    ("bookings", Kind::Float),
    ("cumulative", Kind::Float),
    ("lower", Kind::Float),
    ("upper", Kind::Float),
    ("version", Kind::Text),
];

impl Serving {
    pub async fn export_run(&self, run: i64, format: FileFormat) -> Result<Body> {
        self.readable_run(run).await?;
        let flights =
            db::forecasts::flights(&mut *self.registry.pool.acquire().await?, run).await?;
        let serving = self.clone();
        Ok(written_body(move |out| {
            serving.write_run(run, flights.into_iter().map(|(flight, _)| flight), format, out)
        }))
    }

    fn write_run(
        &self,
        run: i64,
        flights: impl Iterator<Item = Flight>,
        format: FileFormat,
        out: impl Write + Send,
    ) -> Result<()> {
        let failed = |error| Error::from(problem!(Internal, "cannot write the file: {error}"));
        let format = if format == FileFormat::Csv { Format::Csv } else { Format::Parquet };
        let mut writer = Writer::new(format, out, &COLUMNS).map_err(failed)?;
        for flight in flights {
            let mut forecasts = Vec::new();
            for (row, figures) in Handle::current().block_on(db::forecasts::of_flight(
                &self.registry.pool,
                run,
                flight,
            ))? {
                require!(figures.is_some(), NotFound, "run {run} expired while it was being read");
                forecasts.extend(
                    row.unpack(&figures.unwrap_or_default())?
                        .into_iter()
                        .map(|forecast| (row.departure, forecast)),
                );
            }
            forecasts.sort_by_key(|(_, forecast)| (forecast.cabin, forecast.class));
            for (departure, forecast) in &forecasts {
                let Forecast {
                    cabin, class, days_before, bookings, cumulative, lower, upper, ..
                } = forecast;
                let version = format!("{}@{}", forecast.scope, forecast.version);
                for day in 0..cumulative.len() {
                    let bound = |bound: &Option<Vec<f32>>| {
                        Field::Float(bound.as_ref().map_or(f32::NAN, |days| days[day]))
                    };
                    let row = [
                        Field::Text(flight.as_str()),
                        Field::Text(cabin.as_str()),
                        Field::Text(class.as_str()),
                        Field::Date(*departure),
                        Field::Integer(days_before[day]),
                        Field::Float(bookings[day]),
                        Field::Float(cumulative[day]),
                        bound(lower),
                        bound(upper),
                        Field::Text(&version),
                    ];
                    writer.row(&row).map_err(failed)?;
                }
            }
        }
        writer.finish().map(drop).map_err(failed)
    }
}
