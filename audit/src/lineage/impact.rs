//! All that a file touched.

use std::collections::BTreeSet;

use paxcast_api::{Channel, Digest, Impact, ReleaseId, Scope, Serves, VersionId};
use paxcast_registry::Result;
use paxcast_registry::db::column;
use sqlx::{query_as, query_scalar};

use crate::Auditor;

impl Auditor {
    pub async fn impact(&self, digest: Digest) -> Result<Impact> {
        let mut tx = self.registry().begin_snapshot().await?;
        let imports = paxcast_bookings::sources::of_file(&mut tx, digest).await?;
        let sql = "SELECT DISTINCT dataset FROM dataset_imports WHERE import IN (SELECT origin FROM imports WHERE import = ANY($1)) ORDER BY 1";
        let snapshots: Vec<Digest> = query_scalar(sql)
            .bind(column(&imports, |import| import.import))
            .fetch_all(&mut *tx)
            .await?;
        let sql = "SELECT scope, version FROM version_datasets WHERE dataset = ANY($2 || $1)
                   UNION SELECT scope, version FROM versions WHERE digest IN (SELECT manifest FROM manifest_files WHERE file = $1 UNION SELECT $1)
                   ORDER BY 1, 2";
        let versions: Vec<VersionId> =
            query_as(sql).bind(digest).bind(&snapshots).fetch_all(&mut *tx).await?;

        let sql = "SELECT scope, version, channel, since, until FROM service_spans
                   WHERE scope = ANY($1) AND (scope, version) IN (SELECT * FROM unnest($1, $2)) ORDER BY channel, scope";
        let spans = query_as::<_, (Scope, i32, Channel, i32, Option<i32>)>(sql)
            .bind(column(&versions, |id| id.scope))
            .bind(column(&versions, |id| id.version));
        let spans = spans.fetch_all(&mut *tx).await?;
        let stretches: BTreeSet<_> = spans
            .iter()
            .map(|&(_, _, channel, since, until)| (channel, since, until.unwrap_or(i32::MAX)))
            .collect();
        let releases: BTreeSet<_> =
            stretches.iter().map(|&(channel, since, _)| (channel, since)).collect();
        let current = spans.into_iter().filter(|(.., until)| until.is_none());
        let mut in_service: Vec<_> = current
            .map(|(scope, version, channel, ..)| Serves {
                channel,
                version: VersionId { scope, version },
            })
            .collect();
        in_service.dedup();

        let all: Vec<(i64, Channel, i32, i64)> =
            query_as("SELECT run, channel, release, state FROM runs ORDER BY run")
                .fetch_all(&mut *tx)
                .await?;
        let is_touched = |&(_, channel, release, state): &(i64, Channel, i32, i64)| {
            stretches
                .iter()
                .any(|&(own, since, until)| own == channel && (since..until).contains(&release))
                || imports.iter().any(|import| {
                    (import.import..import.withdrawn.unwrap_or(i64::MAX)).contains(&state)
                })
        };
        let runs = all.into_iter().filter(is_touched).map(|(run, ..)| run).collect();
        let releases = releases
            .into_iter()
            .map(|(channel, release)| ReleaseId { channel, release: Some(release) })
            .collect();
        Ok(Impact { digest, imports, snapshots, versions, releases, runs, in_service })
    }
}
