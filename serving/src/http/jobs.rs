use axum::extract::{Request, State};
use paxcast_api::{Assignment, JobProgress, JoinJob, Promotion, ReleaseReply, Run, ShardDone};
use paxcast_registry::Result;
use paxcast_registry::http::{Allowed, Json, Path, Publish, read_body};
use tokio::sync::Semaphore;

use crate::Serving;

/// Enough for 150 keys of a daily flight, two years ahead.
const MAX_FLIGHT_BYTES: usize = 512 << 20;

/// Further shards wait their turn, and leave the database's other connections to other callers.
static UPLOADS: Semaphore = Semaphore::const_new(6);

/// Join a sharded training or run, starting it if need be
#[utoipa::path(post, path = "/v1/jobs", tag = "shards", request_body = JoinJob, responses((status = OK, body = Assignment)))]
pub async fn join_job(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Json(join): Json<JoinJob>,
) -> Result<Json<Assignment>> {
    serving.join_job(&caller, join).await.map(Json)
}

/// Upload one flight's forecasts, in the packed form of `paxcast run --shard`
#[utoipa::path(post, path = "/v1/jobs/{job}/flights", tag = "shards", params(("job" = i64, Path)),
    request_body(content_type = "application/octet-stream"), responses((status = OK, body = Run)))]
pub async fn upload_flight(
    State(serving): State<Serving>,
    _: Allowed<Publish>,
    Path(job): Path<i64>,
    request: Request,
) -> Result<Json<Run>> {
    let _turn = UPLOADS.acquire().await;
    serving.accept_flight(job, read_body(request, MAX_FLIGHT_BYTES).await?).await.map(Json)
}

/// Report a shard as done
#[utoipa::path(post, path = "/v1/jobs/{job}/shards", tag = "shards", params(("job" = i64, Path)), request_body = ShardDone, responses((status = OK, body = JobProgress)))]
pub async fn finish_shard(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Path(job): Path<i64>,
    Json(done): Json<ShardDone>,
) -> Result<Json<JobProgress>> {
    serving.finish_shard(&caller, job, done).await.map(Json)
}

/// Make a training job's one release
#[utoipa::path(post, path = "/v1/jobs/{job}/release", tag = "shards", params(("job" = i64, Path)), request_body = Promotion, responses((status = OK, body = ReleaseReply)))]
pub async fn release_job(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Path(job): Path<i64>,
    Json(promotion): Json<Promotion>,
) -> Result<Json<ReleaseReply>> {
    serving.release_job(&caller, job, promotion).await.map(Json)
}
