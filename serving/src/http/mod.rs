//! The routes that resolve keys, run models, and manage runs.

mod batch;
mod models;
mod runs;
mod schedules;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Serving;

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
        .with_state(serving)
}
