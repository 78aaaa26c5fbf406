use paxcast_api::{Channel, Run, Time};
use sqlx::{
    AssertSqlSafe, PgConnection, PgExecutor, PgPool, Result, query, query_as, query_scalar,
};

use crate::runs::FlightResult;

/// The first half of our advisory locks' keys: "pax" and "r".
const LOCKS: i32 = 0x7061_7872;

/// Holds back other starts until the transaction ends.
pub async fn next_number(db: &mut PgConnection) -> Result<i64> {
    query("SELECT pg_advisory_xact_lock($1, 0)").bind(LOCKS).execute(&mut *db).await?;
    query_scalar("SELECT coalesce(max(run), 0) + 1 FROM runs").fetch_one(db).await
}

/// The claim lasts as long as the connection.
pub async fn try_claim(db: &mut PgConnection, run: i64) -> Result<bool> {
    query_scalar("SELECT pg_try_advisory_lock($1, $2::integer)")
        .bind(LOCKS)
        .bind(run)
        .fetch_one(db)
        .await
}

pub async fn running_alike(db: &mut PgConnection, run: &Run) -> Result<Option<Run>> {
    let sql = "SELECT * FROM runs WHERE status = 'running' AND NOT EXISTS (SELECT FROM jobs WHERE run = runs.run)
               AND (channel, release, state, as_of, days, allow_later_cutoff) = ($1, $2, $3, $4, $5, $6)";
    (query_as(sql)
        .bind(run.channel)
        .bind(run.release)
        .bind(run.state)
        .bind(run.as_of)
        .bind(run.days))
    .bind(run.allow_later_cutoff)
    .fetch_optional(db)
    .await
}

pub async fn add_partition(db: &mut PgConnection, run: i64) -> Result<()> {
    query("SELECT add_partition('forecast_days', $1)").bind(run).execute(db).await.map(drop)
}

/// Gives up soon, because readers would queue behind a wait for someone's long query.
pub async fn drop_partition(db: &mut PgConnection, run: i64) -> Result<()> {
    let sql = format!(
        "SET LOCAL lock_timeout = '500ms'; DROP TABLE IF EXISTS forecast_days_{run}; SET LOCAL lock_timeout = 0"
    );
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await.map(drop)
}

pub async fn insert(db: &mut PgConnection, run: &Run) -> Result<()> {
    let sql = "INSERT INTO runs (run, status, channel, release, state, as_of, days, allow_later_cutoff, flights, started_by, started_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
    (query(sql).bind(run.run).bind(run.status).bind(run.channel).bind(run.release).bind(run.state))
        .bind(run.as_of)
        .bind(run.days)
        .bind(run.allow_later_cutoff)
        .bind(run.flights)
        .bind(&run.started_by)
        .bind(run.started_at)
        .execute(db)
        .await
        .map(drop)
}

/// False if the run is no longer running.
pub async fn count_flight(db: &mut PgConnection, run: i64, result: &FlightResult) -> Result<bool> {
    let sql = "UPDATE runs SET flights_done = flights_done + 1, keys = keys + $2, keys_failed = keys_failed + $3,
                               keys_without_cutoff = keys_without_cutoff + $4
               WHERE run = $1 AND status = 'running'";
    let update = query(sql)
        .bind(run)
        .bind(result.keys)
        .bind(result.failures.len() as i32)
        .bind(result.keys_without_cutoff);
    Ok(update.execute(db).await?.rows_affected() == 1)
}

pub async fn end(db: &mut PgConnection, run: &Run) -> Result<()> {
    let sql = "UPDATE runs SET status = $2, digest = $3, finished_at = $4 WHERE run = $1";
    query(sql)
        .bind(run.run)
        .bind(run.status)
        .bind(run.digest)
        .bind(run.finished_at)
        .execute(db)
        .await
        .map(drop)
}

pub async fn expire(db: &mut PgConnection, run: i64, at: Time) -> Result<()> {
    query("UPDATE runs SET expired_at = $2 WHERE run = $1")
        .bind(run)
        .bind(at)
        .execute(db)
        .await
        .map(drop)
}

pub async fn get(db: impl PgExecutor<'_>, run: i64) -> Result<Option<Run>> {
    query_as("SELECT * FROM runs WHERE run = $1").bind(run).fetch_optional(db).await
}

pub async fn lock(db: &mut PgConnection, run: i64) -> Result<Option<Run>> {
    query_as("SELECT * FROM runs WHERE run = $1 FOR NO KEY UPDATE")
        .bind(run)
        .fetch_optional(db)
        .await
}

pub async fn list(db: impl PgExecutor<'_>, before: Option<i64>, rows: i64) -> Result<Vec<Run>> {
    let sql = "SELECT * FROM runs WHERE run < $1 ORDER BY run DESC LIMIT $2";
    query_as(sql).bind(before.unwrap_or(i64::MAX)).bind(rows).fetch_all(db).await
}

pub async fn latest(db: &PgPool, channel: Channel) -> Result<Option<i64>> {
    query_scalar("SELECT max(run) FROM runs WHERE status = 'complete' AND channel = $1")
        .bind(channel)
        .fetch_one(db)
        .await
}

/// Those that are the servers' own work, and not that of shards.
pub async fn running(db: &PgPool) -> Result<Vec<i64>> {
    query_scalar("SELECT run FROM runs WHERE status = 'running' EXCEPT SELECT run FROM jobs")
        .fetch_all(db)
        .await
}

/// Runs that ended without completing, and complete ones beyond their channel's newest `keep`.
pub async fn due_to_expire(db: &PgPool, keep: Option<i32>) -> Result<Vec<i64>> {
    let sql = "SELECT run FROM (SELECT *, rank() OVER (PARTITION BY channel, status ORDER BY run DESC) FROM runs) r
               WHERE expired_at IS NULL AND status <> 'running' AND (status <> 'complete' OR rank > $1)";
    query_scalar(sql).bind(keep).fetch_all(db).await
}

pub async fn last_of_each_channel(db: &PgPool) -> Result<Vec<Run>> {
    query_as("SELECT DISTINCT ON (channel) * FROM runs ORDER BY channel, run DESC")
        .fetch_all(db)
        .await
}

pub async fn of_departure(
    db: &PgPool,
    flight: paxcast_api::Flight,
    departure: paxcast_api::Date,
) -> Result<Vec<Run>> {
    let sql = "SELECT runs.* FROM forecasts JOIN runs USING (run)
               WHERE flight = $1 AND departure = $2 AND status = 'complete' AND expired_at IS NULL ORDER BY run DESC";
    query_as(sql).bind(flight).bind(departure).fetch_all(db).await
}
