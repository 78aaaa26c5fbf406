//! Where a stored forecast came from, and whether it comes out the same again.

use paxcast_api::*;
use paxcast_bookings::sources;
use paxcast_forecasting::label;
use paxcast_registry::{Result, db};
use paxcast_serving::runs::layout::{Departure, Finals};
use sqlx::{PgConnection, query_as, query_scalar};

use crate::Auditor;

/// A key's stored forecast, expired or not.
struct Stored {
    run: Run,
    row: Departure,
    version: VersionId,
    finals: Finals,
}

async fn find(
    db: &mut PgConnection,
    key: Key,
    departure: Date,
    query: &RunQuery,
) -> Result<Stored> {
    let unknown = || {
        problem!(
            NotFound,
            "no such run has a forecast for {key} on {departure}; `paxcast runs` lists them"
        )
    };
    let sql = "SELECT r.* FROM runs r JOIN forecasts f USING (run)
               WHERE flight = $1 AND departure = $2 AND $3 = ANY(f.keys) AND status = 'complete'
                 AND CASE WHEN $4::bigint IS NULL THEN channel = $5 ELSE run = $4 END
               ORDER BY run DESC LIMIT 1";
    let runs = query_as(sql)
        .bind(key.flight)
        .bind(departure)
        .bind(label(key))
        .bind(query.run)
        .bind(query.channel.unwrap_or_default());
    let run: Run = runs.fetch_optional(&mut *db).await?.ok_or_else(unknown)?;
    let sql = "SELECT * FROM forecasts WHERE flight = $1 AND departure = $2 AND run = $3";
    let row: Departure =
        query_as(sql).bind(key.flight).bind(departure).bind(run.run).fetch_one(db).await?;
    let (_, place, finals) =
        row.finals().find(|(own, ..)| *own == label(key)).ok_or_else(unknown)?;
    Ok(Stored { version: *row.versions.get(place).ok_or_else(unknown)?, run, row, finals })
}

impl Auditor {
    pub async fn trace(&self, key: Key, departure: Date, query: RunQuery) -> Result<Trace> {
        let mut db = self.registry().pool.acquire().await?;
        let Stored { run, version, finals: [on_hand, forecast, ..], .. } =
            find(&mut db, key, departure, &query).await?;
        let release = db::releases::get(&mut db, run.channel, run.release).await?;
        let release = release.ok_or_else(|| {
            problem!(Damaged, "the release of run {} is gone; run `paxcast verify`", run.run)
        })?;
        let version = paxcast_registry::read_version(&mut db, version).await?;
        let training_imports = sources::of_datasets(&mut db, &version.manifest.datasets).await?;
        let run_imports = sources::of_flight(&mut db, key.flight, run.state).await?;
        Ok(Trace {
            key,
            departure,
            on_hand,
            forecast,
            run,
            release,
            version,
            training_imports,
            run_imports,
        })
    }

    pub async fn reproduce(
        &self,
        key: Key,
        departure: Date,
        query: RunQuery,
    ) -> Result<Reproduction> {
        let mut db = self.registry().pool.acquire().await?;
        let Stored { run, row, version, finals } = find(&mut db, key, departure, &query).await?;
        let sql =
            "SELECT figures FROM forecast_days WHERE run = $1 AND flight = $2 AND departure = $3";
        let figures: Option<Vec<u8>> = query_scalar(sql)
            .bind(run.run)
            .bind(key.flight)
            .bind(departure)
            .fetch_optional(&mut *db)
            .await?;
        drop(db);
        let again = self.serving.recompute(&run, key, departure).await?;

        let days = |f: &Forecast| {
            [Some(&f.cumulative), f.lower.as_ref(), f.upper.as_ref()]
                .into_iter()
                .flatten()
                .flatten()
                .copied()
                .collect::<Vec<_>>()
        };
        let last = |days: Option<&Vec<f32>>| {
            days.and_then(|days| days.last().copied()).unwrap_or(f32::NAN)
        };
        let mut ours = vec![
            again.on_hand,
            last(Some(&again.cumulative)),
            last(again.lower.as_ref()),
            last(again.upper.as_ref()),
        ];
        let mut theirs = finals.to_vec();
        if let Some(figures) = figures {
            theirs.extend(
                row.unpack(&figures)?
                    .iter()
                    .filter(|f| (f.cabin, f.class) == (key.cabin, key.class))
                    .flat_map(days),
            );
            ours.extend(days(&again));
        }
        let pairs = || ours.iter().zip(&theirs).filter(|(a, b)| !(a.is_nan() && b.is_nan()));
        let is_alike = ours.len() == theirs.len()
            && (again.scope, again.version) == (version.scope, version.version);
        Ok(Reproduction {
            key,
            departure,
            run: run.run,
            version,
            matches: is_alike && pairs().all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs().max(1.0)),
            identical: is_alike && pairs().all(|(a, b)| a == b),
            figures: pairs().count(),
            largest_difference: pairs().map(|(a, b)| (a - b).abs()).fold(0.0, f32::max),
            stored: finals[1],
            recomputed: ours[1],
        })
    }
}
