//! Checks that nothing was altered.

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{Digest, Finding, LogEntry, Scope, Verification};
use paxcast_registry::{Error, Registry, Result};
use sqlx::{PgConnection, query_as, query_scalar};

pub async fn verify(registry: &Registry) -> Result<Verification> {
    let mut report = Verification::default();
    let mut tx = registry.begin_snapshot().await?;
    chain(&mut tx, &mut report).await?;
    manifests(&mut tx, &mut report).await?;
    let sql =
        "SELECT digest FROM blobs UNION SELECT weights FROM versions WHERE weights IS NOT NULL";
    let digests = query_scalar(sql).fetch_all(&mut *tx).await?;
    tx.commit().await?;
    blobs(registry, digests, &mut report).await?;
    report.ok = report.findings.is_empty();
    Ok(report)
}

fn found(report: &mut Verification, subject: impl ToString, problem: impl ToString) {
    report.findings.push(Finding { subject: subject.to_string(), problem: problem.to_string() });
}

async fn chain(db: &mut PgConnection, report: &mut Verification) -> Result<()> {
    let head: (i64, Digest) =
        query_as("SELECT seq, hash FROM log_head").fetch_one(&mut *db).await?;
    let (mut entries, mut last) =
        (query_as::<_, LogEntry>("SELECT * FROM log ORDER BY seq").fetch(db), 0);
    while let Some(entry) = entries.try_next().await? {
        let subject = format!("log entry {}", entry.seq);
        if entry.seq != last + 1 || entry.previous != report.head {
            found(report, &subject, format!("does not follow entry {last}"));
        }
        if entry.computed_hash() != entry.hash {
            found(report, &subject, "does not match its hash");
        }
        (last, report.head) = (entry.seq, entry.hash);
        report.log_entries += 1;
    }
    if head != (last, report.head) {
        found(report, "log", format!("ends at entry {last}, but its head is entry {}", head.0));
    }
    Ok(())
}

async fn manifests(db: &mut PgConnection, report: &mut Verification) -> Result<()> {
    let sql =
        "SELECT scope, version, digest, manifest FROM versions LEFT JOIN manifests USING (digest)";
    let mut rows = query_as::<_, (Scope, i32, Digest, Option<String>)>(sql).fetch(db);
    while let Some((scope, version, digest, manifest)) = rows.try_next().await? {
        if manifest.map(Digest::of) != Some(digest) {
            found(report, format!("{scope}@{version}"), "its manifest does not match its digest");
        }
        report.versions += 1;
    }
    Ok(())
}

async fn blobs(registry: &Registry, digests: Vec<Digest>, report: &mut Verification) -> Result<()> {
    let check = |digest| async move { (digest, registry.blobs.verify(digest).await) };
    let mut checks = stream::iter(digests).map(check).buffer_unordered(16);
    while let Some((digest, checked)) = checks.next().await {
        report.blobs += 1;
        match checked {
            Ok(size) => report.bytes += size,
            Err(Error::Refused(problem)) => found(report, digest, problem),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
