use paxcast_api::{Proposal, ProposalStatus, Switch, VersionId};
use sqlx::{PgConnection, Result, query, query_as, query_scalar};

use super::column;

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

/// Returns whether that changed anything. It waits for the releases that have read the table.
pub async fn set_quarantine(db: &mut PgConnection, id: VersionId, switch: &Switch) -> Result<bool> {
    let change = match switch.on {
        true => query("INSERT INTO quarantines VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
            .bind(id.scope)
            .bind(id.version)
            .bind(&switch.reason),
        false => query("DELETE FROM quarantines WHERE scope = $1 AND version = $2")
            .bind(id.scope)
            .bind(id.version),
    };
    Ok(change.execute(db).await?.rows_affected() > 0)
}

/// Every quarantined version. None is added until the transaction ends.
pub async fn hold_quarantined(db: &mut PgConnection) -> Result<Vec<VersionId>> {
    query("LOCK TABLE quarantines IN SHARE MODE").execute(&mut *db).await?;
    query_as("SELECT scope, version FROM quarantines").fetch_all(db).await
}

pub async fn is_quarantined(db: &mut PgConnection, id: VersionId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM quarantines WHERE scope = $1 AND version = $2)";
    query_scalar(sql).bind(id.scope).bind(id.version).fetch_one(db).await
}

/// One of the versions whose files `gc` has freed.
pub async fn any_freed(db: &mut PgConnection, ids: &[VersionId]) -> Result<Option<VersionId>> {
    let sql = "SELECT scope, version FROM unnest($1, $2) AS wanted (scope, version) JOIN versions v USING (scope, version)
               WHERE EXISTS (SELECT FROM freed_blobs)
                 AND v.digest IN (SELECT manifest FROM manifest_files JOIN freed_blobs f ON f.digest = file WHERE stored)";
    let freed = query_as(sql).bind(column(ids, |id| id.scope)).bind(column(ids, |id| id.version));
    Ok(freed.fetch_all(db).await?.into_iter().next())
}

/// The means of the first of the metrics that any pair of versions both have.
pub async fn mean_scores(
    db: &mut PgConnection,
    pairs: &[[VersionId; 2]],
    metrics: &[&str],
) -> Result<Option<paxcast_api::ScoreChange>> {
    let sql = "SELECT metric, count(*) AS routes, avg((a.metrics->metric)::float8) AS before, avg((b.metrics->metric)::float8) AS after
               FROM unnest($1, $2, $3, $4) AS pair (scope_a, version_a, scope_b, version_b)
               JOIN annotations a ON (a.scope, a.version) = (scope_a, version_a)
               JOIN annotations b ON (b.scope, b.version) = (scope_b, version_b)
               JOIN unnest($5) WITH ORDINALITY AS wanted (metric, rank) ON a.metrics ? metric AND b.metrics ? metric
               GROUP BY metric, rank ORDER BY rank LIMIT 1";
    (query_as(sql).bind(column(pairs, |[a, _]| a.scope)).bind(column(pairs, |[a, _]| a.version)))
        .bind(column(pairs, |[_, b]| b.scope))
        .bind(column(pairs, |[_, b]| b.version))
        .bind(metrics)
        .fetch_optional(db)
        .await
}
