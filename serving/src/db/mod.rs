//! The queries.

pub mod forecasts;
pub mod jobs;
pub mod runs;
pub mod schedules;

/// Lets the transaction commit without waiting for the disk.
pub async fn relax_commit(db: &mut sqlx::PgConnection) -> sqlx::Result<()> {
    sqlx::query("SET LOCAL synchronous_commit = off").execute(db).await.map(drop)
}
