use paxcast_api::Digest;
use sqlx::{PgPool, Result, query, query_scalar};

/// Also clears those that have expired.
pub async fn insert(db: &PgPool, hash: Digest, token_hash: Digest, hours: i32) -> Result<()> {
    let sql = "WITH expired AS (DELETE FROM sessions WHERE expires_at < now())
               INSERT INTO sessions VALUES ($1, $2, now() + make_interval(hours => $3))";
    query(sql).bind(hash).bind(token_hash).bind(hours).execute(db).await.map(drop)
}

pub async fn token_hash(db: &PgPool, hash: Digest) -> Result<Option<Digest>> {
    query_scalar("SELECT token_hash FROM sessions WHERE hash = $1 AND expires_at > now()")
        .bind(hash)
        .fetch_optional(db)
        .await
}

pub async fn delete(db: &PgPool, hash: Digest) -> Result<()> {
    query("DELETE FROM sessions WHERE hash = $1").bind(hash).execute(db).await.map(drop)
}
