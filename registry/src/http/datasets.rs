use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use paxcast_api::{Dataset, Digest, Page, Paging, problem, require};

use super::{Allowed, Json, Path, Query, Read, ReadData};
use crate::{Registry, Result, db};

/// List datasets
#[utoipa::path(get, path = "/v1/datasets", tag = "datasets", params(Paging),
    responses((status = OK, body = Page<Dataset>)))]
pub async fn list_datasets(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Dataset>>> {
    registry.datasets(&paging).await.map(Json)
}

/// Show a dataset
#[utoipa::path(get, path = "/v1/datasets/{digest}", tag = "datasets", params(("digest" = Digest, Path)),
    responses((status = OK, body = Dataset)))]
pub async fn show_dataset(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Path(digest): Path<Digest>,
) -> Result<Json<Dataset>> {
    registry.dataset(digest).await.map(Json)
}

/// Download a dataset
#[utoipa::path(get, path = "/v1/datasets/{digest}/content", tag = "datasets", params(("digest" = Digest, Path)),
    responses((status = OK, content_type = "application/octet-stream")))]
pub async fn download_dataset(
    State(registry): State<Registry>,
    _: Allowed<ReadData>,
    Path(digest): Path<Digest>,
) -> Result<Response> {
    registry.dataset(digest).await?;
    download(&registry, digest).await
}

/// Download any stored file by its digest
#[utoipa::path(get, path = "/v1/blobs/{digest}", tag = "versions", params(("digest" = Digest, Path)),
    responses((status = OK, content_type = "application/octet-stream")))]
pub async fn download_blob(
    State(registry): State<Registry>,
    _: Allowed<ReadData>,
    Path(digest): Path<Digest>,
) -> Result<Response> {
    download(&registry, digest).await
}

pub async fn download(registry: &Registry, digest: Digest) -> Result<Response> {
    let found = match db::blobs::sizes(&registry.pool, &[digest]).await?.is_empty() {
        false => registry.blobs.stream(digest).await,
        true => {
            Err(problem!(NotFound, "the bytes of {digest} are not stored, only the hash at most")
                .into())
        }
    };
    // Asked last, because gc may free the bytes after their row was seen.
    require!(
        found.is_ok() || !db::blobs::is_freed(&registry.pool, digest).await?,
        Freed,
        "gc has freed the bytes of {digest}; publishing them again restores them"
    );
    let (size, chunks) = found?;
    let headers =
        [(CONTENT_TYPE, "application/octet-stream".into()), (CONTENT_LENGTH, size.to_string())];
    Ok((headers, Body::from_stream(chunks)).into_response())
}
