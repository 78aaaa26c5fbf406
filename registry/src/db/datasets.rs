use paxcast_api::{Dataset, DatasetUse, Digest};
use sqlx::{PgConnection, PgPool, Result, query, query_as};

use super::column;

pub async fn add_one(db: &mut PgConnection, digest: Digest, name: &str, size: u64) -> Result<()> {
    let sql = "INSERT INTO datasets VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    query(sql).bind(digest).bind(name).bind(size as i64).execute(db).await.map(drop)
}

/// Rows are inserted in digest order, so that concurrent publishers cannot deadlock.
pub async fn add(db: &mut PgConnection, mut datasets: Vec<&DatasetUse>) -> Result<()> {
    datasets.sort_by_key(|dataset| dataset.digest);
    query("INSERT INTO datasets SELECT * FROM unnest($1, $2, $3) ON CONFLICT DO NOTHING")
        .bind(column(&datasets, |dataset| dataset.digest))
        .bind(column(&datasets, |dataset| dataset.name.as_str()))
        .bind(column(&datasets, |dataset| dataset.size as i64))
        .execute(&mut *db)
        .await?;
    let sources = datasets
        .iter()
        .flat_map(|dataset| dataset.imports.iter().map(|import| (dataset.digest, *import)));
    let (digests, imports): (Vec<_>, Vec<_>) = sources.unzip();
    let sql = "INSERT INTO dataset_imports SELECT * FROM unnest($1, $2) ORDER BY 1, 2 ON CONFLICT DO NOTHING";
    query(sql).bind(digests).bind(imports).execute(db).await.map(drop)
}

pub async fn list(
    db: &PgPool,
    only: Option<Digest>,
    after: Option<Digest>,
    rows: i64,
) -> Result<Vec<Dataset>> {
    let sql = "SELECT digest, name, size, EXISTS (SELECT FROM blobs WHERE digest = d.digest) AS stored,
                      (SELECT count(*) FROM (SELECT DISTINCT scope, version FROM version_datasets WHERE dataset = d.digest) users) AS versions
               FROM datasets d
               WHERE ($1::bytea IS NULL OR digest = $1) AND ($2::bytea IS NULL OR digest > $2)
               ORDER BY digest LIMIT $3";
    query_as(sql).bind(only).bind(after).bind(rows).fetch_all(db).await
}
