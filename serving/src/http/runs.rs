use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use paxcast_api::*;
use paxcast_registry::Result;
use paxcast_registry::http::{Administer, Allowed, Json, Path, Publish, Query, Read};

use crate::Serving;

/// The stored forecasts of one departure
#[utoipa::path(get, path = "/v1/forecasts/{flight}/{departure}", tag = "runs",
    params(("flight" = Flight, Path), ("departure" = String, Path, format = Date), StoredQuery),
    responses((status = OK, body = StoredForecasts)))]
pub async fn stored_forecasts(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path((flight, departure)): Path<(Flight, Date)>,
    Query(query): Query<StoredQuery>,
) -> Result<Json<StoredForecasts>> {
    serving.stored_forecasts(flight, departure, query).await.map(Json)
}

/// Start a run
///
/// It goes on in the background. An unfinished run with the same inputs is taken up instead.
#[utoipa::path(post, path = "/v1/runs", tag = "runs", request_body = NewRun, responses((status = OK, body = Run)))]
pub async fn start_run(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Json(new): Json<NewRun>,
) -> Result<Json<Run>> {
    serving.start_run(&caller, new).await.map(Json)
}

/// List runs, newest first
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(Paging), responses((status = OK, body = Page<Run>)))]
pub async fn list_runs(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Run>>> {
    serving.runs(&paging).await.map(Json)
}

/// Show a run and its progress
#[utoipa::path(get, path = "/v1/runs/{run}", tag = "runs", params(("run" = i64, Path)), responses((status = OK, body = Run)))]
pub async fn show_run(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(run): Path<i64>,
) -> Result<Json<Run>> {
    serving.run(run).await.map(Json)
}

/// List the keys that failed in a run
#[utoipa::path(get, path = "/v1/runs/{run}/failures", tag = "runs", params(("run" = i64, Path), Paging),
    responses((status = OK, body = Page<RunFailure>)))]
pub async fn list_failures(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(run): Path<i64>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<RunFailure>>> {
    serving.run_failures(run, &paging).await.map(Json)
}

/// Take up a run whose process has gone
#[utoipa::path(post, path = "/v1/runs/{run}/resume", tag = "runs", params(("run" = i64, Path)), responses((status = OK, body = Run)))]
pub async fn resume_run(
    State(serving): State<Serving>,
    _: Allowed<Publish>,
    Path(run): Path<i64>,
) -> Result<Json<Run>> {
    serving.resume_run(run).await.map(Json)
}

/// Cancel a run
#[utoipa::path(post, path = "/v1/runs/{run}/cancel", tag = "runs", params(("run" = i64, Path)), responses((status = OK, body = Run)))]
pub async fn cancel_run(
    State(serving): State<Serving>,
    caller: Allowed<Publish>,
    Path(run): Path<i64>,
) -> Result<Json<Run>> {
    serving.cancel_run(&caller, run).await.map(Json)
}

/// Download a whole run as CSV or Parquet
#[utoipa::path(get, path = "/v1/runs/{run}/export", tag = "runs", params(("run" = i64, Path), ExportQuery),
    responses((status = OK, content(("text/csv"), ("application/vnd.apache.parquet")))))]
pub async fn export_run(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(run): Path<i64>,
    Query(ExportQuery { format }): Query<ExportQuery>,
) -> Result<Response> {
    let format = format.unwrap_or(FileFormat::Csv);
    let content_type =
        if format == FileFormat::Csv { "text/csv" } else { "application/vnd.apache.parquet" };
    Ok(([(CONTENT_TYPE, content_type)], serving.export_run(run, format).await?).into_response())
}

/// How many runs keep their daily figures
#[utoipa::path(get, path = "/v1/settings/run-retention", tag = "runs", responses((status = OK, body = RunRetention)))]
pub async fn show_retention(
    State(serving): State<Serving>,
    _: Allowed<Read>,
) -> Result<Json<RunRetention>> {
    serving.run_retention().await.map(Json)
}

/// Set how many runs keep their daily figures, and drop the others' now
#[utoipa::path(put, path = "/v1/settings/run-retention", tag = "runs", request_body = RunRetention,
    responses((status = OK, body = RunRetention)))]
pub async fn set_retention(
    State(serving): State<Serving>,
    caller: Allowed<Administer>,
    Json(retention): Json<RunRetention>,
) -> Result<Json<RunRetention>> {
    serving.set_run_retention(&caller, retention).await.map(Json)
}

/// Score stored forecasts against the departures that have flown
#[utoipa::path(get, path = "/v1/accuracy", tag = "runs", params(AccuracyQuery), responses((status = OK, body = Accuracy)))]
pub async fn show_accuracy(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Query(query): Query<AccuracyQuery>,
) -> Result<Json<Accuracy>> {
    serving.accuracy(query).await.map(Json)
}
