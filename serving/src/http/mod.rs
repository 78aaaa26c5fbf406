//! The routes that resolve keys and run models.

mod batch;
mod models;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Serving;

pub fn router(serving: Serving) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(models::resolve))
        .routes(routes!(models::resolve_without_cabin))
        .routes(routes!(models::predict))
        .with_state(serving)
}
