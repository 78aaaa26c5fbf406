use axum::extract::State;
use paxcast_api::{Page, Schedule, ScheduleName, Trigger};
use paxcast_registry::Result;
use paxcast_registry::http::{Allowed, Json, Path, Publish, Read};

use crate::Serving;

/// List schedules
#[utoipa::path(get, path = "/v1/schedules", tag = "runs", responses((status = OK, body = Page<Schedule>)))]
pub async fn list_schedules(
    State(serving): State<Serving>,
    _: Allowed<Read>,
) -> Result<Json<Page<Schedule>>> {
    Ok(Json(Page { items: serving.schedules().await?, next_cursor: None }))
}

/// Create or replace a schedule
#[utoipa::path(put, path = "/v1/schedules/{name}", tag = "runs", params(("name" = ScheduleName, Path)),
    request_body = Trigger, responses((status = OK, body = Schedule)))]
pub async fn set_schedule(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Path(name): Path<ScheduleName>,
    Json(trigger): Json<Trigger>,
) -> Result<Json<Schedule>> {
    serving.set_schedule(&caller, name, trigger).await.map(Json)
}

/// Remove a schedule
#[utoipa::path(delete, path = "/v1/schedules/{name}", tag = "runs", params(("name" = ScheduleName, Path)),
    responses((status = OK, body = Schedule)))]
pub async fn remove_schedule(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Path(name): Path<ScheduleName>,
) -> Result<Json<Schedule>> {
    serving.remove_schedule(&caller, name).await.map(Json)
}
