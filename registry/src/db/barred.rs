//! Versions that no new release may route to.

use paxcast_api::{Switch, VersionId};
use sqlx::{PgConnection, Result, query, query_as, query_scalar};

use super::column;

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
