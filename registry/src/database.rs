//! Connecting to Postgres.

use std::time::Duration;

use paxcast_api::problem;
use sqlx::migrate::MigrateError;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool, Row};

use crate::Result;

/// Brings the schema up to date and opens a pool.
pub async fn connect(options: PgConnectOptions) -> Result<PgPool> {
    let options = options.application_name("paxcast").disable_statement_logging().options([
        ("search_path", paxcast_migrations::SCHEMA),
        ("client_min_messages", "warning"),
        // Our queries are short; compiling one takes longer than running it.
        ("jit", "off"),
        // Batches range from one row to a fleet, and no one plan suits both.
        ("plan_cache_mode", "force_custom_plan"),
        // Whatever the server's defaults, an acknowledged write is on disk and locks work as meant.
        ("synchronous_commit", "on"),
        ("default_transaction_isolation", "read committed"),
    ]);
    // A pool would hide the reason for a failure behind a time-out.
    let mut first = options.connect().await?;
    paxcast_migrations::migrator().run(&mut first).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => problem!(
            Conflict,
            "the database has schema version {version}, which is newer than this paxcast; upgrade paxcast"
        ),
        other => problem!(Internal, "cannot bring the database's schema up to date: {other}"),
    })?;
    first.close().await?;
    let pool = PgPoolOptions::new().max_connections(16).acquire_timeout(Duration::from_secs(10));
    Ok(pool.after_release(|db, _| Box::pin(is_clean(db))).connect_lazy_with(options))
}

/// Work that is dropped in the middle of a `BEGIN` or a `COPY` leaves its connection in a
/// transaction or out of step with the server, and sqlx would lend it out again.
async fn is_clean(db: &mut PgConnection) -> sqlx::Result<bool> {
    let rows = sqlx::raw_sql("SELECT now() = statement_timestamp() AS clean").fetch_all(db).await?;
    Ok(matches!(&rows[..], [row] if row.try_get("clean").is_ok_and(|clean| clean)))
}
