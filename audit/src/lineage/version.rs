//! Where a version came from, and where it went.

use paxcast_api::{ServiceSpan, VersionId, VersionLineage};
use paxcast_bookings::sources;
use paxcast_registry::{Result, read_version};
use sqlx::query_as;

use crate::Auditor;

impl Auditor {
    pub async fn version_lineage(&self, id: VersionId) -> Result<VersionLineage> {
        let mut db = self.registry().pool.acquire().await?;
        let version = read_version(&mut db, id).await?;
        let imports = sources::of_datasets(&mut db, &version.manifest.datasets).await?;
        let sql = "SELECT s.channel, departures, s.since AS release, s.until AS replaced_by, a.released_at AS since, b.released_at AS until
                   FROM service_spans s JOIN releases a ON (a.channel, a.release) = (s.channel, s.since)
                   LEFT JOIN releases b ON (b.channel, b.release) = (s.channel, s.until)
                   WHERE scope = $1 AND version = $2 ORDER BY a.released_at DESC";
        let service: Vec<ServiceSpan> =
            query_as(sql).bind(id.scope).bind(id.version).fetch_all(&mut *db).await?;
        let mut runs = paxcast_serving::db::runs::list(&mut *db, None, i64::MAX).await?;
        runs.retain(|run| service.iter().any(|span| span.covers(run)));
        Ok(VersionLineage { version, imports, service, runs })
    }
}
