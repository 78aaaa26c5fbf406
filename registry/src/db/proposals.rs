use paxcast_api::{Proposal, ProposalStatus};
use sqlx::{PgConnection, Result, query, query_as, query_scalar};

/// Newest first.
pub async fn list(
    db: &mut PgConnection,
    status: Option<ProposalStatus>,
    before: Option<i64>,
    rows: i64,
) -> Result<Vec<Proposal>> {
    let sql = "SELECT * FROM (
                   SELECT proposal, p.channel, base, p.restores, digest, p.added, p.changed, p.removed, p.reason,
                          proposed_by, proposed_at, coalesce(approved_by, rejected_by) AS decided_by,
                          CASE WHEN approved_by IS NOT NULL THEN 'approved' WHEN rejected_by IS NOT NULL THEN 'rejected'
                               WHEN c.release = base THEN 'open' ELSE 'stale' END AS status
                   FROM proposals p JOIN channels c USING (channel)
                   LEFT JOIN releases r USING (proposal) LEFT JOIN rejections USING (proposal)
               ) proposals
               WHERE ($1::text IS NULL OR status = $1) AND proposal < $2 ORDER BY proposal DESC LIMIT $3";
    query_as(sql).bind(status).bind(before.unwrap_or(i64::MAX)).bind(rows).fetch_all(db).await
}

pub async fn changes(db: &mut PgConnection, proposal: i64) -> Result<String> {
    query_scalar("SELECT changes FROM proposals WHERE proposal = $1")
        .bind(proposal)
        .fetch_one(db)
        .await
}

pub async fn insert(db: &mut PgConnection, row: &Proposal, changes: &str) -> Result<()> {
    let sql = "INSERT INTO proposals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
    (query(sql)
        .bind(row.proposal)
        .bind(row.channel)
        .bind(row.base)
        .bind(row.restores)
        .bind(row.digest))
    .bind(row.added)
    .bind(row.changed)
    .bind(row.removed)
    .bind(&row.reason)
    .bind(&row.proposed_by)
    .bind(row.proposed_at)
    .bind(changes)
    .execute(db)
    .await
    .map(drop)
}

pub async fn reject(db: &mut PgConnection, proposal: i64, by: &str) -> Result<()> {
    query("INSERT INTO rejections VALUES ($1, $2)")
        .bind(proposal)
        .bind(by)
        .execute(db)
        .await
        .map(drop)
}
