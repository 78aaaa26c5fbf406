use std::collections::HashMap;

use paxcast_api::{Annotations, Digest, Scope, Time, VersionId, VersionSummary};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, Result, query, query_as, query_scalar};

use super::column;
use crate::publish::Accepted;

/// Selects from `versions v` and `annotations a`.
macro_rules! annotated {
    () => {
        "SELECT v.*, coalesce(a.tags, '{}') AS tags, coalesce(a.metrics, '{}') AS metrics, a.note
         FROM versions v LEFT JOIN annotations a USING (scope, version) "
    };
}
pub(super) use annotated;

#[derive(Default, FromRow)]
pub struct Counter {
    pub last_version: i32,
    pub latest: i32,
}

/// Locks scopes, creating those that are new. The order prevents deadlocks.
pub async fn lock_scopes(
    db: &mut PgConnection,
    scopes: &[Scope],
) -> Result<HashMap<Scope, Counter>> {
    let sql = "INSERT INTO scopes (scope) SELECT DISTINCT unnest($1) ORDER BY 1
               ON CONFLICT (scope) DO UPDATE SET latest = scopes.latest
               RETURNING scope, last_version, latest";
    let rows: Vec<(Scope, i32, i32)> = query_as(sql).bind(scopes).fetch_all(db).await?;
    Ok(rows
        .into_iter()
        .map(|(scope, last_version, latest)| (scope, Counter { last_version, latest }))
        .collect())
}

pub async fn set_counters(db: &mut PgConnection, counters: &HashMap<Scope, Counter>) -> Result<()> {
    let sql = "UPDATE scopes SET last_version = new.last_version, latest = new.latest
               FROM unnest($1, $2, $3) AS new (scope, last_version, latest)
               WHERE scopes.scope = new.scope AND scopes.scope = ANY($1)";
    query(sql)
        .bind(column(counters.keys(), |scope| *scope))
        .bind(column(counters.values(), |counter| counter.last_version))
        .bind(column(counters.values(), |counter| counter.latest))
        .execute(db)
        .await
        .map(drop)
}

/// A version that already has some content.
#[derive(Clone, Default, FromRow)]
pub struct Known {
    pub version: i32,
    pub digest: Digest,
    #[sqlx(flatten)]
    pub annotations: Annotations,
}

pub(crate) async fn with_content(
    db: impl PgExecutor<'_>,
    versions: impl IntoIterator<Item = &Accepted>,
) -> Result<HashMap<(Scope, Digest), Known>> {
    #[derive(FromRow)]
    struct Row {
        scope: Scope,
        content: Digest,
        #[sqlx(flatten)]
        known: Known,
    }
    let (scopes, contents): (Vec<_>, Vec<_>) =
        versions.into_iter().map(|v| (v.new.scope, v.content)).unzip();
    let sql = concat!(annotated!(), "WHERE v.scope = ANY($1) AND v.content = ANY($2)");
    let rows: Vec<Row> = query_as(sql).bind(scopes).bind(contents).fetch_all(db).await?;
    Ok(rows.into_iter().map(|row| ((row.scope, row.content), row.known)).collect())
}

pub(crate) async fn add_manifests(
    db: &mut PgConnection,
    versions: &[(VersionId, &Accepted)],
) -> Result<()> {
    query("INSERT INTO manifests SELECT * FROM unnest($1, $2) ORDER BY 1 ON CONFLICT DO NOTHING")
        .bind(column(versions, |(_, version)| version.digest))
        .bind(column(versions, |(_, version)| version.text.as_str()))
        .execute(&mut *db)
        .await?;
    let files: Vec<_> = versions
        .iter()
        .flat_map(|(_, v)| v.new.manifest.named_files().map(|file| (file, v.digest)))
        .collect();
    query("INSERT INTO manifest_files SELECT * FROM unnest($1, $2, $3) ORDER BY 1, 2 ON CONFLICT DO NOTHING")
        .bind(column(&files, |((file, _), _)| *file))
        .bind(column(&files, |(_, manifest)| *manifest))
        .bind(column(&files, |((_, stored), _)| *stored))
        .execute(db)
        .await
        .map(drop)
}

pub(crate) async fn insert(
    db: &mut PgConnection,
    versions: &[(VersionId, &Accepted)],
    by: &str,
    at: Time,
) -> Result<()> {
    let manifests = column(versions, |(_, version)| &version.new.manifest);
    query("INSERT INTO versions SELECT *, $9, $10 FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)")
        .bind(column(versions, |(id, _)| id.scope))
        .bind(column(versions, |(id, _)| id.version))
        .bind(column(versions, |(_, version)| version.digest))
        .bind(column(versions, |(_, version)| version.content))
        .bind(column(&manifests, |manifest| manifest.family))
        .bind(column(&manifests, |manifest| manifest.weights))
        .bind(column(&manifests, |manifest| manifest.input_kind))
        .bind(column(&manifests, |manifest| manifest.cutoff))
        .bind(by)
        .bind(at)
        .execute(&mut *db)
        .await?;
    let links: Vec<_> = (versions.iter())
        .flat_map(|(id, version)| version.new.manifest.datasets.iter().map(move |used| (id, used)))
        .collect();
    query(
        "INSERT INTO version_datasets SELECT * FROM unnest($1, $2, $3, $4) ON CONFLICT DO NOTHING",
    )
    .bind(column(&links, |(_, used)| used.digest))
    .bind(column(&links, |(id, _)| id.scope))
    .bind(column(&links, |(id, _)| id.version))
    .bind(column(&links, |(_, used)| used.role))
    .execute(db)
    .await
    .map(drop)
}

pub async fn set_annotations(
    db: &mut PgConnection,
    rows: &[(VersionId, Annotations)],
) -> Result<()> {
    let sql = "INSERT INTO annotations SELECT * FROM unnest($1, $2, $3, $4, $5)
               ON CONFLICT (scope, version) DO UPDATE
               SET tags = excluded.tags, metrics = excluded.metrics, note = excluded.note";
    query(sql)
        .bind(column(rows, |(id, _)| id.scope))
        .bind(column(rows, |(id, _)| id.version))
        .bind(column(rows, |(_, all)| Json(&all.tags)))
        .bind(column(rows, |(_, all)| Json(&all.metrics)))
        .bind(column(rows, |(_, all)| all.note.as_deref()))
        .execute(db)
        .await
        .map(drop)
}

pub async fn summary(db: &mut PgConnection, id: VersionId) -> Result<Option<VersionSummary>> {
    let sql = concat!(annotated!(), "WHERE v.scope = $1 AND v.version = $2");
    query_as(sql).bind(id.scope).bind(id.version).fetch_optional(db).await
}

pub async fn summaries(db: &mut PgConnection, ids: &[VersionId]) -> Result<Vec<VersionSummary>> {
    let sql = concat!(annotated!(), "WHERE v.scope = ANY($1) AND v.version = ANY($2)");
    query_as(sql)
        .bind(column(ids, |id| id.scope))
        .bind(column(ids, |id| id.version))
        .fetch_all(db)
        .await
}

pub async fn manifest(db: &mut PgConnection, digest: Digest) -> Result<Option<String>> {
    query_scalar("SELECT manifest FROM manifests WHERE digest = $1")
        .bind(digest)
        .fetch_optional(db)
        .await
}

pub async fn first_unknown(db: &mut PgConnection, ids: &[VersionId]) -> Result<Option<VersionId>> {
    // Numbers have no gaps, so the scope's counter knows.
    let sql = "SELECT wanted.* FROM unnest($1, $2) AS wanted (scope, version) LEFT JOIN scopes USING (scope)
               WHERE version NOT BETWEEN 1 AND coalesce(last_version, 0)";
    let unknown = query_as(sql).bind(column(ids, |id| id.scope)).bind(column(ids, |id| id.version));
    Ok(unknown.fetch_all(db).await?.into_iter().next())
}
