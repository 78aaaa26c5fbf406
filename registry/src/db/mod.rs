//! The queries. Those that take a connection run in their caller's transaction.

pub mod barred;
pub mod blobs;
mod copy;
pub mod datasets;
pub mod idempotency;
pub mod log;
pub mod proposals;
pub mod releases;
pub mod routes;
pub mod scores;
pub mod search;
pub mod sessions;
pub mod settings;
pub mod tokens;
pub mod versions;

pub use copy::CopyRows;

/// One field of each row, as an array for `UNNEST`.
pub fn column<'a, R: 'a, T>(
    rows: impl IntoIterator<Item = &'a R>,
    field: impl Fn(&'a R) -> T,
) -> Vec<T> {
    rows.into_iter().map(field).collect()
}

/// Wakes the followers in other processes once the transaction commits.
async fn announce(db: &mut sqlx::PgConnection) -> sqlx::Result<()> {
    sqlx::query("SELECT pg_notify($1, '')")
        .bind(crate::follow::ANNOUNCEMENTS)
        .execute(db)
        .await
        .map(drop)
}
