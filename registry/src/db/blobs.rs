use std::collections::{BTreeMap, HashMap};

use paxcast_api::Digest;
use sqlx::{PgConnection, PgExecutor, Result, query, query_as, query_scalar};

use super::column;

/// "paxcastb"
const LOCK: i64 = 0x7061_7863_6173_7462;

/// Nothing is freed until this transaction ends.
pub async fn hold(db: &mut PgConnection) -> Result<()> {
    query("SELECT pg_advisory_xact_lock_shared($1)").bind(LOCK).execute(db).await.map(drop)
}

/// Waits for every [`hold`], and keeps new ones waiting until this transaction ends.
pub async fn exclude_holders(db: &mut PgConnection) -> Result<()> {
    query("SELECT pg_advisory_xact_lock($1)").bind(LOCK).execute(db).await.map(drop)
}

pub async fn sizes(db: impl PgExecutor<'_>, digests: &[Digest]) -> Result<HashMap<Digest, u64>> {
    let rows: Vec<(Digest, i64)> =
        query_as("SELECT digest, size FROM blobs WHERE digest = ANY($1)")
            .bind(digests)
            .fetch_all(db)
            .await?;
    Ok(rows.into_iter().map(|(digest, size)| (digest, size as u64)).collect())
}

/// Returns those that had no row. The order of digests keeps publishers from deadlocking.
pub async fn record_use(
    db: &mut PgConnection,
    sizes: &BTreeMap<Digest, u64>,
) -> Result<Vec<Digest>> {
    let sql = "WITH used AS (INSERT INTO blobs SELECT * FROM unnest($1, $2)
                             ON CONFLICT (digest) DO UPDATE SET used_at = now() RETURNING digest, xmax = 0 AS is_new)
               SELECT digest FROM used WHERE is_new";
    query_scalar(sql)
        .bind(column(sizes.keys(), |digest| *digest))
        .bind(column(sizes.values(), |size| *size as i64))
        .fetch_all(db)
        .await
}

/// Returns those that had been freed.
pub async fn unfree(db: &mut PgConnection, digests: &[Digest]) -> Result<Vec<Digest>> {
    query_scalar("DELETE FROM freed_blobs WHERE digest = ANY($1) RETURNING digest")
        .bind(digests)
        .fetch_all(db)
        .await
}

pub async fn is_freed(db: impl PgExecutor<'_>, digest: Digest) -> Result<bool> {
    query_scalar("SELECT EXISTS (SELECT FROM freed_blobs WHERE digest = $1)")
        .bind(digest)
        .fetch_one(db)
        .await
}
