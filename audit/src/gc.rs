//! Frees old bytes, and keeps their manifests and digests.
//!
//! First the rows go, with their log entries, and then the objects. Killed in between, it leaves
//! objects that nothing names, and the next run deletes them.

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{
    Collect, Collected, Digest, EventKind, ProposalStatus, VersionId, problem, require,
};
use paxcast_registry::db::{self, column};
use paxcast_registry::releases::Delta;
use paxcast_registry::{Caller, Error, Event, Result};
use serde_json::json;
use sqlx::{PgConnection, query, query_as, query_scalar};

use crate::Auditor;

const CENTURY_SECONDS: u64 = 100 * 366 * 86_400;

/// The old blobs that nothing protects. A release is kept if it is current, the one before that,
/// the one that a rollback would restore, or the one behind a run that has not expired.
const UNPROTECTED: &str = "
    WITH kept_runs AS (SELECT * FROM runs WHERE expired_at IS NULL),
    kept_releases AS (
        SELECT channel, unnest(ARRAY[release, release - 1, parent]) AS release FROM channels JOIN releases USING (channel, release)
        UNION SELECT channel, release FROM kept_runs
    ),
    kept AS (
        SELECT scope, version FROM service_spans s
        WHERE EXISTS (SELECT FROM kept_releases k WHERE k.channel = s.channel AND k.release >= since AND coalesce(k.release < until, true))
        UNION SELECT * FROM unnest($2, $3)
    )
    SELECT digest, size FROM blobs WHERE digest IN (
        SELECT digest FROM blobs WHERE used_at < now() - make_interval(secs => $1)
        EXCEPT SELECT file FROM kept JOIN versions v USING (scope, version) JOIN manifest_files ON manifest = v.digest WHERE stored
        EXCEPT SELECT dataset FROM kept JOIN version_datasets USING (scope, version)
        EXCEPT SELECT dataset FROM imports i LEFT JOIN withdrawals USING (import)
               WHERE EXISTS (SELECT FROM kept_runs WHERE state >= i.import AND coalesce(state < withdrawal, true))
    )";

/// While this waits, publishers queue behind it, so it does not wait long.
async fn exclude_holders(db: &mut PgConnection) -> Result<()> {
    query("SET LOCAL lock_timeout = '10s'").execute(&mut *db).await?;
    db::blobs::exclude_holders(db).await.map_err(|error| {
        match error.as_database_error().and_then(|error| error.code()) {
            Some(code) if code == "55P03" => problem!(
                Conflict,
                "a backup or a long change is using the store; run gc when that has ended"
            )
            .into(),
            _ => Error::Database(error),
        }
    })
}

async fn proposed(db: &mut PgConnection) -> Result<Vec<VersionId>> {
    let mut versions = Vec::new();
    for proposal in db::proposals::list(db, Some(ProposalStatus::Open), None, i64::MAX).await? {
        versions.extend(
            Delta::parse(&db::proposals::changes(db, proposal.proposal).await?)
                .iter()
                .flat_map(Delta::versions),
        );
    }
    Ok(versions)
}

impl Auditor {
    pub async fn collect(
        &self,
        caller: &Caller,
        Collect { older_than_seconds, apply }: Collect,
    ) -> Result<Collected> {
        require!(older_than_seconds < CENTURY_SECONDS, Invalid, "the age is more than a century");
        let mut change = self.registry().begin(caller).await?;
        if apply {
            exclude_holders(change.db()).await?;
        }
        let proposed = proposed(change.db()).await?;
        let old = query_as::<_, (Digest, i64)>(UNPROTECTED).bind(older_than_seconds as f64);
        let old = old
            .bind(column(&proposed, |id| id.scope))
            .bind(column(&proposed, |id| id.version))
            .fetch_all(change.db())
            .await?;
        let digests = column(&old, |(digest, _)| *digest);
        let sql = "SELECT scope, version FROM versions WHERE digest IN (SELECT manifest FROM manifest_files WHERE stored AND file = ANY($1)) ORDER BY 1, 2";
        let versions = query_as(sql).bind(&digests).fetch_all(change.db()).await?;
        let collected = Collected {
            applied: apply,
            blobs: old.len() as u64,
            bytes: old.iter().map(|(_, size)| *size as u64).sum(),
            versions,
        };
        if apply {
            let sql = "WITH gone AS (DELETE FROM blobs WHERE digest = ANY($1) RETURNING digest) INSERT INTO freed_blobs SELECT digest FROM gone";
            query(sql).bind(&digests).execute(change.db()).await?;
            change
                .log(
                    old.iter()
                        .map(|(digest, size)| {
                            Event::new(EventKind::BlobFreed, digest, json!({ "size": size }))
                        })
                        .collect(),
                )
                .await?;
            change.commit(()).await?;
            while self.delete_some().await? {}
        }
        Ok(collected)
    }

    /// A publisher that restored one meanwhile has taken it off the list.
    async fn delete_some(&self) -> Result<bool> {
        let mut tx = self.registry().pool.begin().await?;
        exclude_holders(&mut tx).await?;
        let sql = "UPDATE freed_blobs SET deleted = true WHERE digest IN (SELECT digest FROM freed_blobs WHERE NOT deleted LIMIT 512) RETURNING digest";
        let digests: Vec<Digest> = query_scalar(sql).fetch_all(&mut *tx).await?;
        let any = !digests.is_empty();
        stream::iter(digests)
            .map(|digest| self.registry().blobs.delete(digest))
            .buffer_unordered(32)
            .try_collect::<()>()
            .await?;
        tx.commit().await?;
        Ok(any)
    }
}
