use paxcast_api::Digest;
use serde_json::Value;
use sqlx::{PgConnection, Result, query, query_as};

/// Takes the key, or returns the request and reply that it was first used for.
/// Keys are kept for a week; each claim clears a few that are older.
pub async fn claim(
    db: &mut PgConnection,
    actor: &str,
    key: &str,
    request: Digest,
) -> Result<Option<(Digest, Value)>> {
    let sql = "WITH expired AS (
                   DELETE FROM idempotency_keys WHERE (actor, key) IN (
                       SELECT actor, key FROM idempotency_keys
                       WHERE first_at < now() - interval '7 days' AND (actor, key) <> ($1, $2)
                       LIMIT 8 FOR UPDATE SKIP LOCKED))
               INSERT INTO idempotency_keys (actor, key, request) VALUES ($1, $2, $3)
               ON CONFLICT DO NOTHING";
    if query(sql).bind(actor).bind(key).bind(request).execute(&mut *db).await?.rows_affected() == 1
    {
        return Ok(None);
    }
    let sql = "SELECT request, reply FROM idempotency_keys WHERE actor = $1 AND key = $2";
    query_as(sql).bind(actor).bind(key).fetch_optional(db).await
}

pub async fn settle(db: &mut PgConnection, actor: &str, key: &str, reply: &str) -> Result<()> {
    let sql = "UPDATE idempotency_keys SET reply = $3::json WHERE actor = $1 AND key = $2";
    query(sql).bind(actor).bind(key).bind(reply).execute(db).await.map(drop)
}
