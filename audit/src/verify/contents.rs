//! Rehashes the stored bookings and forecasts.

use std::collections::HashMap;

use futures::TryStreamExt;
use paxcast_api::{Date, Digest, Finding, Hasher, Run, RunStatus, Subject};
use paxcast_registry::db::CopyRows;
use paxcast_registry::{Error, Result};
use paxcast_serving::db::{forecasts, runs};
use paxcast_serving::runs::layout::{flight_text, run_text};
use sqlx::{PgConnection, Row, query, query_as, query_scalar};

use crate::finding;

pub async fn bookings(db: &mut PgConnection) -> Result<Vec<Finding>> {
    let sql = "SELECT subject, detail->>'chunks' FROM log WHERE kind = 'bookings_imported'";
    let logged: Vec<(String, Option<String>)> = query_as(sql).fetch_all(&mut *db).await?;
    let (mut hashers, mut rows) = (
        HashMap::<i64, Hasher>::new(),
        query("SELECT * FROM booking_chunks ORDER BY import, part").fetch(db),
    );
    while let Some(row) = rows.try_next().await? {
        let (import, mut encoded) = (row.try_get("import")?, CopyRows::default());
        encoded.row(row.len() as i16);
        for column in 0..row.len() {
            encoded.field(row.try_get_unchecked::<Option<&[u8]>, _>(column)?);
        }
        hashers.entry(import).or_default().update(encoded.bytes());
    }
    let mut stored: HashMap<_, _> = hashers
        .into_iter()
        .map(|(import, hasher)| (format!("import:{import}"), hasher.finish().to_string()))
        .collect();
    let altered = logged.into_iter().filter(|(import, digest)| stored.remove(import) != *digest);
    let mut findings: Vec<_> = altered
        .map(|(import, _)| finding(import, "its stored rows do not match their digest"))
        .collect();
    findings.extend(stored.into_keys().map(|import| {
        finding(import, "the database has rows of it, but the log does not have it")
    }));
    Ok(findings)
}

/// Also gives the number of departures that it checked.
pub async fn forecasts(db: &mut PgConnection) -> Result<(Vec<Finding>, u64)> {
    let (mut findings, mut checked) = (Vec::new(), 0);
    for run in runs::list(&mut *db, None, i64::MAX).await? {
        match check_run(db, &run).await {
            Ok((found, departures)) => {
                findings.extend(found);
                checked += departures;
            }
            Err(Error::Database(sqlx::Error::ColumnDecode { index, .. })) => findings
                .push(finding(Subject::Run(run.run), format!("its column {index} cannot be read"))),
            Err(error) => return Err(error),
        }
    }
    Ok((findings, checked))
}

async fn check_run(db: &mut PgConnection, run: &Run) -> Result<(Vec<Finding>, u64)> {
    let (subject, flights, mut findings) =
        (Subject::Run(run.run), forecasts::flights(db, run.run).await?, Vec::new());
    if run.status != RunStatus::Running && run.digest != Some(Digest::of(run_text(&flights))) {
        findings.push(finding(subject, "its flights do not match its digest"));
    }
    let mut failures = forecasts::failures_by_flight(db, run.run).await?;
    let mut departures = 0;
    for (flight, digest) in flights {
        let rows = forecasts::of_flight(&mut *db, run.run, flight).await?;
        if Digest::of(flight_text(
            rows.iter().map(|(row, _)| row),
            &failures.remove(&flight).unwrap_or_default(),
        )) != digest
        {
            findings.push(finding(
                format!("{subject} {flight}"),
                "its forecasts do not match their digest",
            ));
        }
        let is_altered =
            |(row, figures): &&(paxcast_serving::runs::layout::Departure, Option<Vec<u8>>)| {
                run.expired_at.is_none()
                    && figures.as_ref().map(Digest::of) != Some(row.days_digest)
            };
        let altered: Vec<Date> =
            rows.iter().filter(is_altered).map(|(row, _)| row.departure).collect();
        findings.extend(altered.into_iter().map(|date| {
            finding(
                format!("{subject} {flight} {date}"),
                "its daily figures do not match their digest",
            )
        }));
        departures += rows.len() as i64;
    }
    let stored: i64 = query_scalar("SELECT count(*) FROM forecasts WHERE run = $1")
        .bind(run.run)
        .fetch_one(db)
        .await?;
    if stored != departures || !failures.is_empty() {
        findings.push(finding(
            subject,
            "it has forecasts or failures of a flight that it never dealt with",
        ));
    }
    Ok((findings, departures as u64))
}
