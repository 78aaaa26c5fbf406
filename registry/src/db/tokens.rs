use paxcast_api::{Digest, EventKind, Time, Token};
use sqlx::{FromRow, PgConnection, PgPool, Result, query, query_as, query_scalar};

#[derive(FromRow)]
pub struct Stored {
    pub hash: Digest,
    #[sqlx(flatten)]
    pub token: Token,
}

pub async fn insert(
    db: &mut PgConnection,
    token: &Token,
    hash: Digest,
    issuer: Option<i64>,
) -> Result<()> {
    (query("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, $8)")
        .bind(token.id)
        .bind(hash))
    .bind(&token.owner)
    .bind(token.role)
    .bind(&token.issued_by)
    .bind(token.issued_at)
    .bind(token.expires_at)
    .bind(issuer)
    .execute(&mut *db)
    .await?;
    super::announce(db).await
}

pub async fn lock(db: &mut PgConnection, id: i64) -> Result<Option<Token>> {
    query_as("SELECT * FROM tokens WHERE id = $1 FOR UPDATE").bind(id).fetch_optional(db).await
}

pub async fn revoke(db: &mut PgConnection, id: i64, at: Time) -> Result<()> {
    query("UPDATE tokens SET revoked_at = $2 WHERE id = $1")
        .bind(id)
        .bind(at)
        .execute(&mut *db)
        .await?;
    super::announce(db).await
}

pub async fn all(db: impl sqlx::PgExecutor<'_>) -> Result<Vec<Stored>> {
    query_as("SELECT * FROM tokens ORDER BY id").fetch_all(db).await
}

/// The number of the last log entry about a token.
pub async fn generation(db: &PgPool) -> Result<i64> {
    let sql = "SELECT coalesce(max((SELECT seq FROM log WHERE log.kind >= wanted.kind AND log.kind <= wanted.kind
                                    ORDER BY log.kind DESC, seq DESC LIMIT 1)), 0)
               FROM unnest($1) AS wanted (kind)";
    query_scalar(sql).bind([EventKind::TokenIssued, EventKind::TokenRevoked]).fetch_one(db).await
}

/// Who issued a token, and the owners of the tokens that theirs stems from.
pub async fn issuers(db: &mut PgConnection, id: i64) -> Result<Vec<String>> {
    let sql = "WITH RECURSIVE line AS (
                   SELECT issued_by AS name, issuer_token FROM tokens WHERE id = $1
                   UNION SELECT owner, t.issuer_token FROM tokens t JOIN line ON t.id = line.issuer_token
               ) SELECT name FROM line";
    query_scalar(sql).bind(id).fetch_all(db).await
}
