use std::collections::HashMap;

use paxcast_api::{Channel, Date, DateRange, Digest, Flight, Key, RunFailure};
use paxcast_registry::db::CopyRows;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool, Result, Row, query, query_as};

use crate::runs::FlightResult;
use crate::runs::layout::Departure;

/// False if the run has this flight already.
pub async fn insert(db: &mut PgConnection, run: i64, result: &FlightResult) -> Result<bool> {
    let flight = result.flight;
    // Ending the run waits for the disk, and with that for everything before it.
    let sql = "INSERT INTO run_flights SELECT $1, $2, $3 FROM set_config('synchronous_commit', 'off', true) ON CONFLICT DO NOTHING";
    if query(sql)
        .bind(run)
        .bind(flight)
        .bind(result.digest())
        .execute(&mut *db)
        .await?
        .rows_affected()
        == 0
    {
        return Ok(false);
    }
    let [mut forecasts, mut days, mut failures] = <[CopyRows; 3]>::default();
    for (row, figures) in &result.departures {
        (forecasts
            .row(9)
            .field(run)
            .field(flight)
            .field(row.departure)
            .field(&row.keys)
            .field(&row.versions))
        .field(&row.digests)
        .field(&row.key_versions)
        .field(&row.finals)
        .field(row.days_digest);
        days.row(4).field(run).field(flight).field(row.departure).field(&figures[..]);
    }
    for RunFailure { key, code, message } in &result.failures {
        failures.row(4).field(run).field(key).field(code).field(message);
    }
    forecasts.copy_into(db, "forecasts").await?;
    days.copy_into(db, "forecast_days").await?;
    failures.copy_into(db, "run_failures").await?;
    Ok(true)
}

/// The flights that a run has dealt with, in order.
pub async fn flights(db: &mut PgConnection, run: i64) -> Result<Vec<(Flight, Digest)>> {
    query_as("SELECT flight, digest FROM run_flights WHERE run = $1 ORDER BY flight")
        .bind(run)
        .fetch_all(db)
        .await
}

pub async fn failures(
    db: impl PgExecutor<'_>,
    run: i64,
    after: Option<Key>,
    rows: i64,
) -> Result<Vec<RunFailure>> {
    let sql = "SELECT * FROM run_failures WHERE run = $1 AND key > coalesce($2, '') ORDER BY key LIMIT $3";
    query_as(sql).bind(run).bind(after).bind(rows).fetch_all(db).await
}

pub async fn failures_by_flight(
    db: &mut PgConnection,
    run: i64,
) -> Result<HashMap<Flight, Vec<RunFailure>>> {
    let mut flights = HashMap::<_, Vec<_>>::new();
    for failure in failures(db, run, None, i64::MAX).await? {
        flights.entry(failure.key.flight).or_default().push(failure);
    }
    Ok(flights)
}

#[derive(FromRow)]
pub struct Found {
    pub run: i64,
    pub channel: Channel,
    pub release: i32,
    pub as_of: Date,
    #[sqlx(flatten)]
    pub row: Departure,
    pub figures: Vec<u8>,
}

/// A departure in the given complete run, or else in the channel's latest.
pub async fn find(
    db: &PgPool,
    run: Option<i64>,
    channel: Channel,
    flight: Flight,
    departure: Date,
) -> Result<Option<Found>> {
    query_as("SELECT * FROM stored_forecast($1, $2, $3, $4)")
        .bind(run)
        .bind(channel)
        .bind(flight)
        .bind(departure)
        .fetch_optional(db)
        .await
}

/// A flight's departures in order, each with its daily figures unless those have expired.
pub async fn of_flight(
    db: impl PgExecutor<'_>,
    run: i64,
    flight: Flight,
) -> Result<Vec<(Departure, Option<Vec<u8>>)>> {
    let sql = "SELECT * FROM forecasts LEFT JOIN forecast_days USING (run, flight, departure)
               WHERE run = $1 AND flight = $2 ORDER BY departure";
    let rows = query(sql).bind(run).bind(flight).fetch_all(db).await?;
    rows.iter().map(|row| Ok((Departure::from_row(row)?, row.try_get("figures")?))).collect()
}

#[derive(FromRow)]
pub struct Scorable {
    pub channel: Channel,
    pub as_of: Date,
    #[sqlx(flatten)]
    pub row: Departure,
}

/// What complete runs forecast for a flight's departures. A rerun of a day supersedes the first.
/// Runs whose versions may have seen the future are left out.
pub async fn scorable(
    db: &PgPool,
    flight: Flight,
    departures: DateRange,
    channel: Option<Channel>,
) -> Result<Vec<Scorable>> {
    let sql = "SELECT DISTINCT ON (departure, channel, as_of) channel, as_of, f.* FROM forecasts f JOIN runs USING (run)
               WHERE flight = $1 AND departure BETWEEN $2 AND $3 AND status = 'complete' AND NOT allow_later_cutoff
                 AND ($4::text IS NULL OR channel = $4)
               ORDER BY departure, channel, as_of, run DESC";
    query_as(sql)
        .bind(flight)
        .bind(departures.first)
        .bind(departures.last)
        .bind(channel)
        .fetch_all(db)
        .await
}
