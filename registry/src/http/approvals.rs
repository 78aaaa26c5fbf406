use axum::extract::State;
use paxcast_api::{
    Approval, Channel, Page, Paging, Proposal, ProposalDetails, ProposalFilter, Reason,
    ReleaseReply, Switch,
};

use super::versions::VersionPath;
use super::{Administer, Allowed, Approve, Json, Path, Query, Read, Release};
use crate::{Registry, Result};

/// Protect a channel, or lift its protection
#[utoipa::path(put, path = "/v1/channels/{channel}/protection", tag = "approvals", params(("channel" = Channel, Path)),
    request_body = Switch, responses((status = OK, body = Switch)))]
pub async fn protect(
    State(registry): State<Registry>,
    caller: Allowed<Administer>,
    Path(channel): Path<Channel>,
    Json(switch): Json<Switch>,
) -> Result<Json<Switch>> {
    registry.protect(&caller, channel, switch).await.map(Json)
}

/// Keep a version out of every new release, or let it in again
#[utoipa::path(put, path = "/v1/versions/{flight}/{cabin}/{class}/{version}/quarantine", tag = "approvals",
    params(VersionPath), request_body = Switch, responses((status = OK, body = Switch)))]
pub async fn quarantine(
    State(registry): State<Registry>,
    caller: Allowed<Approve>,
    Path(path): Path<VersionPath>,
    Json(switch): Json<Switch>,
) -> Result<Json<Switch>> {
    registry.quarantine(&caller, path.id()?, switch).await.map(Json)
}

/// List proposals, newest first
#[utoipa::path(get, path = "/v1/proposals", tag = "approvals", params(ProposalFilter, Paging),
    responses((status = OK, body = Page<Proposal>)))]
pub async fn list_proposals(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Query(filter): Query<ProposalFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Proposal>>> {
    registry.proposals(filter, &paging).await.map(Json)
}

/// Show a proposal with its changes
#[utoipa::path(get, path = "/v1/proposals/{proposal}", tag = "approvals", params(("proposal" = i64, Path)),
    responses((status = OK, body = ProposalDetails)))]
pub async fn show_proposal(
    State(registry): State<Registry>,
    _: Allowed<Read>,
    Path(proposal): Path<i64>,
) -> Result<Json<ProposalDetails>> {
    registry.proposal(proposal).await.map(Json)
}

/// Approve a proposal, which releases it
///
/// The approver is another owner than its author, on a token that does not stem from the author.
#[utoipa::path(post, path = "/v1/proposals/{proposal}/approve", tag = "approvals", params(("proposal" = i64, Path)),
    request_body = Approval, responses((status = OK, body = ReleaseReply)))]
pub async fn approve(
    State(registry): State<Registry>,
    caller: Allowed<Approve>,
    Path(proposal): Path<i64>,
    Json(approval): Json<Approval>,
) -> Result<Json<ReleaseReply>> {
    registry.approve(&caller, proposal, approval).await.map(Json)
}

/// Reject a proposal, or withdraw your own
#[utoipa::path(post, path = "/v1/proposals/{proposal}/reject", tag = "approvals", params(("proposal" = i64, Path)),
    request_body = Reason, responses((status = OK, body = Proposal)))]
pub async fn reject(
    State(registry): State<Registry>,
    caller: Allowed<Release>,
    Path(proposal): Path<i64>,
    Json(Reason { reason }): Json<Reason>,
) -> Result<Json<Proposal>> {
    registry.reject(&caller, proposal, reason).await.map(Json)
}
