use axum::extract::State;
use axum::response::Response;
use paxcast_api::{
    Annotate, Annotations, CompareQuery, Comparison, Digest, Page, Paging, Scope, Version,
    VersionFilter, VersionId, VersionSummary,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::datasets::download;
use super::{Allowed, Json, Path, Publish, Query, Read};
use crate::{Registry, Result};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct VersionPath {
    /// A flight, or `*`.
    flight: String,
    cabin: String,
    class: String,
    version: i32,
}

impl VersionPath {
    pub fn id(&self) -> Result<VersionId> {
        Ok(VersionId {
            scope: Scope::from_parts(&self.flight, &self.cabin, &self.class)?,
            version: self.version,
        })
    }
}

/// List and search versions
#[utoipa::path(get, path = "/v1/versions", tag = "versions", params(VersionFilter, Paging),
    responses((status = OK, body = Page<VersionSummary>)))]
pub async fn list_versions(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Query(filter): Query<VersionFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<VersionSummary>>> {
    registry.versions(&filter, &paging).await.map(Json)
}

/// Show a version
#[utoipa::path(get, path = "/v1/versions/{flight}/{cabin}/{class}/{version}", tag = "versions",
    params(VersionPath), responses((status = OK, body = Version)))]
pub async fn show_version(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Path(path): Path<VersionPath>,
) -> Result<Json<Version>> {
    registry.version(path.id()?).await.map(Json)
}

/// Change a version's tags, metrics or note
#[utoipa::path(patch, path = "/v1/versions/{flight}/{cabin}/{class}/{version}", tag = "versions",
    params(VersionPath), request_body = Annotate, responses((status = OK, body = Annotations)))]
pub async fn annotate_version(
    State(registry): State<Registry>,
    caller: Allowed<Publish>,
    Path(path): Path<VersionPath>,
    Json(edit): Json<Annotate>,
) -> Result<Json<Annotations>> {
    registry.annotate(&caller, path.id()?, edit).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct FilePath {
    digest: Digest,
}

/// Download a version's weights, or one of an external version's files
#[utoipa::path(get, path = "/v1/versions/{flight}/{cabin}/{class}/{version}/files/{digest}", tag = "versions",
    params(VersionPath, FilePath), responses((status = OK, content_type = "application/octet-stream")))]
pub async fn download_file(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Path(path): Path<VersionPath>,
    Path(FilePath { digest }): Path<FilePath>,
) -> Result<Response> {
    registry.ensure_file_of(path.id()?, digest).await?;
    download(&registry, digest).await
}

/// Compare two versions
#[utoipa::path(get, path = "/v1/compare", tag = "versions", params(CompareQuery),
    responses((status = OK, body = Comparison)))]
pub async fn compare_versions(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Query(CompareQuery { a, b }): Query<CompareQuery>,
) -> Result<Json<Comparison>> {
    registry.compare(a, b).await.map(Json)
}
