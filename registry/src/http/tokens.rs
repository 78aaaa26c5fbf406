use axum::extract::State;
use paxcast_api::{IssuedToken, NewToken, Page, Token};

use super::{Administer, Allowed, Audit, Json, Path};
use crate::{Registry, Result};

/// List tokens, without their secrets
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", responses((status = OK, body = Page<Token>)))]
pub async fn list_tokens(
    State(registry): State<Registry>,
    _: Allowed<Audit>,
) -> Result<Json<Page<Token>>> {
    Ok(Json(Page { items: registry.tokens().await?, next_cursor: None }))
}

/// Issue a token
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = NewToken,
    responses((status = OK, body = IssuedToken)))]
pub async fn issue_token(
    State(registry): State<Registry>,
    caller: Allowed<Administer>,
    Json(new): Json<NewToken>,
) -> Result<Json<IssuedToken>> {
    registry.issue_token(&caller, new).await.map(Json)
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{id}", tag = "tokens", params(("id" = i64, Path)),
    responses((status = OK, body = Token)))]
pub async fn revoke_token(
    State(registry): State<Registry>,
    caller: Allowed<Administer>,
    Path(id): Path<i64>,
) -> Result<Json<Token>> {
    registry.revoke_token(&caller, id).await.map(Json)
}
