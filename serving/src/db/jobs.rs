use paxcast_api::{Digest, Job, ReleaseReply, ShardDone, VersionId};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, Result, query, query_as, query_scalar};

macro_rules! jobs {
    ($rest:literal) => {
        concat!(
            "SELECT *, extract(epoch FROM now() - touched_at)::bigint AS idle_seconds,
                    (SELECT count(*)::integer FROM job_shards WHERE job = jobs.job) AS shards_done
             FROM jobs ",
            $rest
        )
    };
}

#[derive(FromRow)]
pub struct Found {
    #[sqlx(flatten)]
    pub job: Job,
    pub request: Digest,
    pub idle_seconds: i64,
}

/// Holds back other shards' joining until the transaction ends.
pub async fn next_number(db: &mut PgConnection) -> Result<i64> {
    const LOCK: i64 = i64::from_be_bytes(*b"paxcastj");
    query("SELECT pg_advisory_xact_lock($1)").bind(LOCK).execute(&mut *db).await?;
    query_scalar("SELECT coalesce(max(job), 0) + 1 FROM jobs").fetch_one(db).await
}

/// The job of that name, or else the last nameless one with that request.
pub async fn find(
    db: &mut PgConnection,
    name: Option<&str>,
    request: Digest,
) -> Result<Option<Found>> {
    let sql = jobs!(
        "WHERE name = $1 OR (coalesce(name, $1) IS NULL AND request = $2) ORDER BY job DESC LIMIT 1"
    );
    query_as(sql).bind(name).bind(request).fetch_optional(db).await
}

/// Also notes that the job is alive, and locks it.
pub async fn touch(db: &mut PgConnection, job: i64) -> Result<Option<Job>> {
    query("UPDATE jobs SET touched_at = now() WHERE job = $1").bind(job).execute(&mut *db).await?;
    query_as(jobs!("WHERE job = $1")).bind(job).fetch_optional(db).await
}

pub async fn insert(
    db: &mut PgConnection,
    job: &Job,
    name: Option<&str>,
    request: Digest,
) -> Result<()> {
    let sql = "INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    (query(sql).bind(job.job).bind(name).bind(request).bind(job.shards).bind(job.channel))
        .bind(job.release)
        .bind(job.state)
        .bind(job.as_of)
        .bind(job.run)
        .execute(db)
        .await
        .map(drop)
}

pub async fn finish_shard(db: &mut PgConnection, job: i64, done: &ShardDone) -> Result<()> {
    let sql = "INSERT INTO job_shards VALUES ($1, $2, $3) ON CONFLICT (job, shard) DO UPDATE SET versions = $3";
    query(sql)
        .bind(job)
        .bind(i32::from(done.index))
        .bind(&done.versions)
        .execute(db)
        .await
        .map(drop)
}

pub async fn versions(db: &mut PgConnection, job: i64) -> Result<Vec<VersionId>> {
    query_scalar("SELECT unnest(versions) FROM job_shards WHERE job = $1 ORDER BY 1")
        .bind(job)
        .fetch_all(db)
        .await
}

pub async fn set_released(db: impl PgExecutor<'_>, job: i64, reply: &ReleaseReply) -> Result<()> {
    let sql = "UPDATE jobs SET released = $2::json WHERE job = $1 AND released IS NULL";
    query(sql).bind(job).bind(Json(reply)).execute(db).await.map(drop)
}
