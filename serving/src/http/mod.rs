//! The routes that resolve keys, run models, and manage runs.

mod batch;
mod jobs;
mod models;
mod open_inference;
mod runs;
mod schedules;
mod tensors;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Serving;
pub use open_inference::InferenceError;
pub use tensors::InferRequest;

pub fn router(serving: Serving) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(models::resolve))
        .routes(routes!(models::resolve_without_cabin))
        .routes(routes!(models::predict))
        .routes(routes!(models::forecast))
        .routes(routes!(runs::stored_forecasts))
        .routes(routes!(runs::start_run, runs::list_runs))
        .routes(routes!(runs::show_run))
        .routes(routes!(runs::list_failures))
        .routes(routes!(runs::resume_run))
        .routes(routes!(runs::cancel_run))
        .routes(routes!(runs::export_run))
        .routes(routes!(runs::show_retention, runs::set_retention))
        .routes(routes!(runs::show_accuracy))
        .routes(routes!(schedules::list_schedules))
        .routes(routes!(schedules::set_schedule, schedules::remove_schedule))
        .routes(routes!(jobs::join_job))
        .routes(routes!(jobs::upload_flight))
        .routes(routes!(jobs::finish_shard))
        .routes(routes!(jobs::release_job))
        .merge(open_inference::router())
        .with_state(serving)
}
