use axum::extract::State;
use paxcast_api::{
    Channel, ChannelSummary, Diff, DiffQuery, Page, Paging, Promotion, Release, ReleaseId,
    ReleaseReply, Rollback, Route, RoutesQuery,
};

use super::{Allowed, Json, Path, Query, Read};
use crate::{Registry, Result};

/// List channels
#[utoipa::path(get, path = "/v1/channels", tag = "releases", responses((status = OK, body = Page<ChannelSummary>)))]
pub async fn list_channels(
    State(registry): State<Registry>,
    _: Allowed<Read>,
) -> Result<Json<Page<ChannelSummary>>> {
    Ok(Json(Page { items: registry.channels().await?, next_cursor: None }))
}

/// List a channel's routes
#[utoipa::path(get, path = "/v1/channels/{channel}/routes", tag = "releases",
    params(("channel" = Channel, Path), RoutesQuery, Paging), responses((status = OK, body = Page<Route>)))]
pub async fn list_routes(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Path(channel): Path<Channel>,
    Query(RoutesQuery { release }): Query<RoutesQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Route>>> {
    registry.routes(ReleaseId { channel, release }, &paging).await.map(Json)
}

/// List a channel's releases, newest first
#[utoipa::path(get, path = "/v1/channels/{channel}/releases", tag = "releases",
    params(("channel" = Channel, Path), Paging), responses((status = OK, body = Page<Release>)))]
pub async fn list_releases(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Path(channel): Path<Channel>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Release>>> {
    registry.releases(channel, &paging).await.map(Json)
}

/// Promote: set and remove routes in one release
#[utoipa::path(post, path = "/v1/channels/{channel}/releases", tag = "releases",
    params(("channel" = Channel, Path)), request_body = Promotion, responses((status = OK, body = ReleaseReply)))]
pub async fn promote(
    State(registry): State<Registry>,
    caller: Allowed<super::Release>,
    Path(channel): Path<Channel>,
    Json(promotion): Json<Promotion>,
) -> Result<Json<ReleaseReply>> {
    registry.promote(&caller, channel, promotion).await.map(Json)
}

/// Roll back: restore an earlier release's routes in a new release
#[utoipa::path(post, path = "/v1/channels/{channel}/rollback", tag = "releases",
    params(("channel" = Channel, Path)), request_body = Rollback, responses((status = OK, body = ReleaseReply)))]
pub async fn roll_back(
    State(registry): State<Registry>,
    caller: Allowed<super::Release>,
    Path(channel): Path<Channel>,
    Json(rollback): Json<Rollback>,
) -> Result<Json<ReleaseReply>> {
    registry.rollback(&caller, channel, rollback).await.map(Json)
}

/// Compare two releases or channels
#[utoipa::path(get, path = "/v1/diff", tag = "releases", params(DiffQuery), responses((status = OK, body = Diff)))]
pub async fn diff_releases(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Query(DiffQuery { from, to }): Query<DiffQuery>,
) -> Result<Json<Diff>> {
    registry.diff(from, to).await.map(Json)
}
