use std::collections::HashMap;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use bytes::Bytes;
use paxcast_api::{Blob, Digest, Digests, NewVersion, Problem, PublishReply, problem, require};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::{Allowed, Json, Path, Publish, body_chunks, content_length, parse_json};
use crate::{Blobs, Registry, Result};

/// Bytes of publishing requests in memory at once; further requests wait their turn.
static MEMORY: Semaphore = Semaphore::const_new(NewVersion::MAX_REQUEST_BYTES);

/// The part `versions`, and any number of parts that are named by the digest of their bytes.
#[derive(ToSchema)]
struct Upload {
    versions: Vec<NewVersion>,
    #[schema(ignore, value_type = Object)]
    attached: HashMap<Digest, Bytes>,
}

/// Publish versions
///
/// Each model is loaded and run before it is accepted, and each version fails alone. Content that
/// its scope already has returns the existing version.
#[utoipa::path(post, path = "/v1/versions", tag = "versions",
    request_body(content = Upload, content_type = "multipart/form-data"),
    responses((status = OK, body = PublishReply)))]
pub async fn publish_versions(
    State(registry): State<Registry>,
    caller: Allowed<Publish>,
    request: Request,
) -> Result<Json<PublishReply>> {
    let length = content_length(&request, NewVersion::MAX_REQUEST_BYTES)?;
    let _memory = MEMORY.acquire_many(length.unwrap_or(NewVersion::MAX_REQUEST_BYTES) as u32).await;
    let Upload { versions, attached } = read_upload(request).await?;
    registry.publish(&caller, versions, attached).await.map(Json)
}

async fn read_upload(request: Request) -> Result<Upload> {
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(malformed)?;
    let mut parts = multer::Multipart::new(
        body_chunks(request.into_body(), NewVersion::MAX_REQUEST_BYTES),
        boundary,
    );
    let (mut versions, mut attached) = (None, HashMap::new());
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        let name = part.name().unwrap_or_default().to_owned();
        let bytes = part.bytes().await.map_err(malformed)?;
        if name == "versions" {
            versions = Some(parse_json(&bytes)?);
            continue;
        }
        let stated: Digest = name.parse()?;
        let (actual, bytes) = tokio::task::spawn_blocking(|| (Digest::of(&bytes), bytes)).await?;
        require!(actual == stated, DigestMismatch, "the bytes sent as {stated} hash to {actual}");
        attached.insert(actual, bytes);
    }
    let versions =
        versions.ok_or_else(|| problem!(Invalid, "the request has no part called `versions`"))?;
    Ok(Upload { versions, attached })
}

fn malformed(error: multer::Error) -> Problem {
    if let multer::Error::StreamReadFailed(cause) = &error
        && let Some(crate::Error::Refused(problem)) = cause.downcast_ref()
    {
        return problem.clone();
    }
    problem!(BadRequest, "the body must be multipart/form-data: {error}")
}

/// Find which blobs the store lacks
#[utoipa::path(post, path = "/v1/blobs/missing", tag = "versions", request_body = Digests,
    responses((status = OK, body = Digests)))]
pub async fn find_missing_blobs(
    State(registry): State<Registry>,
    _: Allowed<Publish>,
    Json(asked): Json<Digests>,
) -> Result<Json<Digests>> {
    Ok(Json(Digests { digests: registry.missing_blobs(asked.digests).await? }))
}

/// Upload a large file ahead of its version
#[utoipa::path(put, path = "/v1/blobs/{digest}", tag = "versions", params(("digest" = Digest, Path)),
    request_body(content_type = "application/octet-stream"), responses((status = OK, body = Blob)))]
pub async fn upload_blob(
    State(registry): State<Registry>,
    caller: Allowed<Publish>,
    Path(digest): Path<Digest>,
    request: Request,
) -> Result<Json<Blob>> {
    let limit = Blobs::MAX_BYTES as usize;
    content_length(&request, limit)?;
    registry.upload(&caller, digest, body_chunks(request.into_body(), limit)).await.map(Json)
}
