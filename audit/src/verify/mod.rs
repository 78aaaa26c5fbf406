//! Checks that nothing was altered: the chain, every table that the log governs, and every byte.

mod contents;
mod manifests;
mod releases;
mod tables;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{Checkpoint, Digest, Finding, LogEntry, Verification};
use paxcast_registry::{Error, Registry, Result, db};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, FromRow, PgConnection, query_as, query_scalar};

use crate::chain::Chain;
use crate::finding;

/// More of one kind would only bury the others.
const MAX_FINDINGS_OF_A_KIND: usize = 200;

impl crate::Auditor {
    /// Verifies, and keeps the result for the console.
    pub async fn verify(
        &self,
        caller: &paxcast_registry::Caller,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Verification> {
        // A caller's own checkpoint may be the thing that is wrong.
        let (is_general, report) =
            (checkpoint.is_none(), verify(self.registry(), checkpoint).await?);
        let sql = "INSERT INTO last_verification VALUES (true, now(), $1, $2::json)
                   ON CONFLICT (singleton) DO UPDATE SET (at, by, report) = (excluded.at, $1, excluded.report)";
        let keep = sqlx::query(sql).bind(&caller.owner).bind(sqlx::types::Json(&report));
        if is_general && let Err(error) = keep.execute(&self.registry().pool).await {
            tracing::warn!("cannot keep the verification's result: {error}");
        }
        Ok(report)
    }

    pub async fn last_verification(&self) -> Result<Option<paxcast_api::LastVerification>> {
        Ok(query_as("SELECT * FROM last_verification")
            .fetch_optional(&self.registry().pool)
            .await?)
    }
}

pub async fn verify(registry: &Registry, checkpoint: Option<Checkpoint>) -> Result<Verification> {
    let (mut report, mut tx) = (Verification::default(), crate::snapshot(registry).await?);
    let digests = query_scalar("SELECT digest FROM blobs").fetch_all(&mut *tx).await?;
    let mut second = beside(registry, &mut tx).await?;
    // The first part keeps this process busy, and the second Postgres.
    let hashes = async {
        let chain = chain(&mut second, checkpoint, &mut report).await?;
        Ok((chain, manifests::check(&mut second, &mut report).await?))
    };
    let replays = async {
        let mut tables = tables::replay(&mut tx).await?;
        tables.push(releases::check(&mut tx).await?);
        let bookings = contents::bookings(&mut tx).await?;
        let (altered, forecasts) = contents::forecasts(&mut tx).await?;
        Ok((tables, [bookings, altered], forecasts))
    };
    let ((chain, manifests), (tables, contents, forecasts), (blobs, bytes, damaged)) =
        tokio::try_join!(hashes, replays, blobs(registry, digests))?;
    second.close().await?;
    report.findings = [vec![chain], tables, vec![manifests], contents.into(), vec![damaged]]
        .into_iter()
        .flatten()
        .flat_map(|kind| kind.into_iter().take(MAX_FINDINGS_OF_A_KIND))
        .collect();
    Ok(Verification { ok: report.findings.is_empty(), blobs, bytes, forecasts, ..report })
}

/// A connection that sees just what a snapshot does. It is not from the pool, which callers that
/// each waited for a second one could exhaust.
async fn beside(registry: &Registry, snapshot: &mut PgConnection) -> Result<PgConnection> {
    let name: String = query_scalar("SELECT pg_export_snapshot()").fetch_one(snapshot).await?;
    let mut db = PgConnection::connect_with(&registry.pool.connect_options()).await?;
    let sql = format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '{name}'"
    );
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut db).await?;
    Ok(db)
}

/// An altered entry may not even be readable, which must not stop the other checks.
async fn attempt<Row>(
    db: &mut PgConnection,
    sql: String,
    about: &str,
    describe: impl Fn(Row) -> Finding,
) -> Result<Vec<Finding>>
where
    Row: for<'a> FromRow<'a, PgRow> + Send + Unpin,
{
    let mut savepoint = db.begin().await?;
    let findings = match query_as(AssertSqlSafe(sql)).fetch_all(&mut *savepoint).await {
        Ok(rows) => rows.into_iter().map(describe).collect(),
        Err(sqlx::Error::Database(error))
            if error.code().is_some_and(|code| code.starts_with("22")) =>
        {
            vec![finding(
                "log",
                format!("an entry about a {about} cannot be read: {}", error.message()),
            )]
        }
        Err(error) => return Err(Error::Database(error)),
    };
    savepoint.rollback().await?;
    Ok(findings)
}

async fn chain(
    db: &mut PgConnection,
    checkpoint: Option<Checkpoint>,
    report: &mut Verification,
) -> Result<Vec<Finding>> {
    let head: (i64, Digest) = paxcast_registry::db::log::head(&mut *db).await?;
    let (mut entries, mut chain) = (
        query_as::<_, LogEntry>("SELECT * FROM log ORDER BY seq").fetch(db),
        Chain::new(checkpoint),
    );
    while let Some(entry) = entries.try_next().await? {
        chain.push(&entry);
        report.log_entries += 1;
    }
    if head != (chain.seq, chain.head) {
        chain.findings.push(finding(
            "log",
            format!(
                "ends with entry {}, which is not the one recorded as its last ({})",
                chain.seq, head.0
            ),
        ));
    }
    report.head = chain.head;
    Ok(chain.finish())
}

/// How many there are, their bytes, and the damaged ones.
async fn blobs(registry: &Registry, digests: Vec<Digest>) -> Result<(u64, u64, Vec<Finding>)> {
    let (count, mut bytes, mut findings) = (digests.len() as u64, 0, Vec::new());
    let check = |digest| async move { (digest, registry.blobs.verify(digest).await) };
    let mut checks = stream::iter(digests).map(check).buffer_unordered(16);
    while let Some((digest, checked)) = checks.next().await {
        match checked {
            Ok(size) => bytes += size,
            // `gc` may have run since the list was read.
            Err(Error::Refused(_)) if db::blobs::is_freed(&registry.pool, digest).await? => {}
            Err(Error::Refused(problem)) => findings.push(finding(digest, problem)),
            Err(error) => return Err(error),
        }
    }
    Ok((count, bytes, findings))
}
