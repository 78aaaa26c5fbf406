//! The auditor's routes.

use axum::extract::State;
use paxcast_api::Verification;
use paxcast_registry::http::{Allowed, Audit, Json};
use paxcast_registry::{Registry, Result};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn router(registry: Registry) -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(verify)).with_state(registry)
}

/// Check the log's chain, the manifests and every stored byte
#[utoipa::path(post, path = "/v1/verify", tag = "audit", responses((status = OK, body = Verification)))]
async fn verify(State(registry): State<Registry>, _: Allowed<Audit>) -> Result<Json<Verification>> {
    crate::verify(&registry).await.map(Json)
}
