//! The queries.

use futures::stream::BoxStream;
use paxcast_api::{Date, DateRange, Digest, Flight, Import};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, PgExecutor, Result, query, query_as, query_scalar};

use crate::Reach;
use crate::ledger::Entry;

/// Selects the imports that meet a condition, each with its withdrawal.
macro_rules! select_imports {
    ($condition:literal) => {
        concat!("SELECT *, withdrawal AS withdrawn FROM imports LEFT JOIN withdrawals USING (import) WHERE ", $condition)
    };
}
pub(crate) use select_imports;

pub async fn state(db: &mut PgConnection) -> Result<i64> {
    query_scalar("SELECT state FROM booking_state").fetch_one(db).await
}

/// Waits for the import or withdrawal in progress, so that numbers follow the order of commits.
pub async fn lock_state(db: &mut PgConnection) -> Result<i64> {
    query_scalar("SELECT state FROM booking_state FOR UPDATE").fetch_one(db).await
}

pub async fn next_state(db: &mut PgConnection) -> Result<i64> {
    query_scalar("UPDATE booking_state SET state = state + 1 RETURNING state").fetch_one(db).await
}

/// The imports after one state, up to another.
pub fn entries(db: &mut PgConnection, [after, state]: [i64; 2]) -> BoxStream<'_, Result<Entry>> {
    let sql = "SELECT import, origin, feed, kind, departures, booked, flights, mask FROM imports WHERE import > $1 AND import <= $2 ORDER BY import";
    query_as(sql).bind(after).bind(state).fetch(db)
}

pub async fn withdrawn(db: &mut PgConnection, state: i64) -> Result<Vec<i64>> {
    query_scalar("SELECT import FROM withdrawals WHERE withdrawal <= $1")
        .bind(state)
        .fetch_all(db)
        .await
}

pub async fn rows_since(db: &mut PgConnection, state: i64) -> Result<(i64, i64)> {
    let sql = "SELECT (SELECT coalesce(sum(rows - repeats), 0)::bigint FROM imports
                       WHERE import > $1 AND kind <> 'schedule' AND import NOT IN (SELECT import FROM withdrawals)),
                      state
               FROM booking_state";
    query_as(sql).bind(state).fetch_one(db).await
}

/// Newest first.
pub async fn imports(
    db: impl PgExecutor<'_>,
    feed: Option<&str>,
    before: Option<i64>,
    rows: i64,
) -> Result<Vec<Import>> {
    let sql = select_imports!(
        "import < $1 AND ($3::text IS NULL OR (feed = $3 AND withdrawal IS NULL)) ORDER BY import DESC LIMIT $2"
    );
    query_as(sql).bind(before.unwrap_or(i64::MAX)).bind(rows).bind(feed).fetch_all(db).await
}

/// The live import of this file that read it in the same way. To be the same as one that replaces,
/// it has to replace too, and to be the last word on its flights.
pub async fn same_import(
    db: &mut PgConnection,
    dataset: Digest,
    identity: Digest,
    replaces: bool,
) -> Result<Option<Import>> {
    let sql = select_imports!(
        "dataset = $1 AND identity = $2 AND withdrawal IS NULL
         AND (NOT $3 OR (replaces AND NOT EXISTS (
             SELECT FROM imports later WHERE later.import > imports.import AND later.flights && imports.flights
             AND later.import NOT IN (SELECT import FROM withdrawals))))
         ORDER BY import DESC LIMIT 1"
    );
    query_as(sql).bind(dataset).bind(identity).bind(replaces).fetch_optional(db).await
}

pub async fn insert_import(
    db: &mut PgConnection,
    row: &Import,
    identity: Digest,
    Entry { flights, mask, origin, .. }: &Entry,
) -> Result<()> {
    let sql = "INSERT INTO imports VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16::json, $17::json, $18, $19)";
    (query(sql).bind(row.import).bind(row.kind).bind(&row.name).bind(row.dataset).bind(identity))
        .bind(row.rows)
        .bind(row.repeats)
        .bind(row.rejected)
        .bind(row.rejects)
        .bind(row.departures)
        .bind(row.booked)
        .bind(flights)
        .bind(row.replaces)
        .bind(&row.imported_by)
        .bind(row.imported_at)
        .bind(mask.as_ref().map(paxcast_api::canonical_json))
        .bind(row.source.as_ref().map(paxcast_api::canonical_json))
        .bind(&row.feed)
        .bind(origin)
        .execute(db)
        .await
        .map(drop)
}

pub async fn withdraw(db: &mut PgConnection, withdrawal: i64, import: i64) -> Result<()> {
    query("INSERT INTO withdrawals VALUES ($1, $2)")
        .bind(withdrawal)
        .bind(import)
        .execute(db)
        .await
        .map(drop)
}

/// A partition for each year of departures keeps the flown ones out of the open ones' way.
pub async fn add_partitions(db: &mut PgConnection, years: &[i32]) -> Result<()> {
    let sql = "SELECT add_partition('booking_chunks', year) FROM unnest($1) AS year";
    query(sql).bind(years).execute(db).await.map(drop)
}

/// The flights with chunks from before an import that may hold rows within its dates.
pub async fn flights_near(db: &mut PgConnection, new: &Entry) -> Result<Vec<Flight>> {
    let sql = "SELECT DISTINCT flight FROM booking_chunks
               WHERE flight = ANY($1) AND month > $2 - 31 AND month <= $3
                 AND last_booked >= $4 AND first_booked <= $5 AND import < $6";
    (query_scalar(sql).bind(&new.flights).bind(new.departures.first).bind(new.departures.last))
        .bind(new.booked.first)
        .bind(new.booked.last)
        .bind(new.import)
        .fetch_all(db)
        .await
}

/// Month, import, keys, events, fares and ids; within a month, in the order of import.
pub fn chunks(
    db: &mut PgConnection,
    flight: Flight,
    state: i64,
    Reach { departures, fares }: Reach,
    booked: DateRange,
) -> BoxStream<'_, Result<PgRow>> {
    let sql =
        "SELECT month, import, keys, events, CASE WHEN $5 THEN fares END, ids FROM booking_chunks
               WHERE flight = $1 AND import <= $2 AND month > $3 - 31 AND month <= $4
                 AND last_booked >= $6 AND first_booked <= $7
               ORDER BY month, import, part";
    // An open end lies outside Postgres' dates.
    let [first, last, since, until] =
        [departures.first, departures.last, booked.first, booked.last].map(|end| {
            end.clamp(Date::from_yo_opt(1900, 1).unwrap_or_default(), crate::import::LATEST)
        });
    query(sql)
        .bind(flight)
        .bind(state)
        .bind(first)
        .bind(last)
        .bind(fares)
        .bind(since)
        .bind(until)
        .fetch(db)
}

pub async fn by_size(
    db: impl PgExecutor<'_>,
    flights: &[Flight],
    state: i64,
) -> Result<Vec<Flight>> {
    let sql = "SELECT flight FROM booking_chunks WHERE flight = ANY($1) AND import <= $2
               GROUP BY flight ORDER BY sum(octet_length(events)) DESC, flight";
    query_scalar(sql).bind(flights).bind(state).fetch_all(db).await
}

/// The keys with rows for departures from a month on.
pub async fn keys_since(db: impl PgExecutor<'_>, month: Date) -> Result<Vec<paxcast_api::Key>> {
    let sql = "SELECT DISTINCT flight || '/' || unnest(keys) FROM (
                   SELECT DISTINCT flight, keys FROM booking_chunks WHERE month >= $1
                     AND import NOT IN (SELECT import FROM withdrawals)
                     AND import NOT IN (SELECT import FROM imports WHERE kind = 'schedule')) lists";
    query_scalar(sql).bind(month).fetch_all(db).await
}
