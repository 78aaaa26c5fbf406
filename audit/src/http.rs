//! The auditor's routes.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use paxcast_api::*;
use paxcast_registry::Result;
use paxcast_registry::http::{Administer, Allowed, Audit, Json, Path, Query, Read, VersionPath};
use paxcast_tables::{Field, Format, Kind, Writer};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Auditor;

pub fn router(auditor: Auditor) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(history))
        .routes(routes!(trace))
        .routes(routes!(version_lineage))
        .routes(routes!(impact))
        .routes(routes!(reproduce))
        .routes(routes!(read_log))
        .routes(routes!(verify))
        .routes(routes!(sign_checkpoint))
        .routes(routes!(download_evidence))
        .routes(routes!(collect_garbage))
        .with_state(auditor)
}

pub fn to_csv<T: Tabular>(answer: &T) -> String {
    let write = || {
        let mut writer = Writer::new(
            Format::Csv,
            Vec::new(),
            &T::COLUMNS.iter().map(|name| (*name, Kind::Text)).collect::<Vec<_>>(),
        )?;
        answer.rows().iter().try_for_each(|row| {
            writer.row(&row.iter().map(|cell| Field::Text(cell)).collect::<Vec<_>>())
        })?;
        writer.finish()
    };
    String::from_utf8_lossy(&write().expect("writing to memory")).into()
}

fn answer(
    answer: impl Tabular + Serialize,
    Query(FormatQuery { format }): Query<FormatQuery>,
) -> Response {
    match format {
        Some(AnswerFormat::Csv) => {
            ([(CONTENT_TYPE, "text/csv; charset=utf-8")], to_csv(&answer)).into_response()
        }
        _ => Json(answer).into_response(),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct KeyPath {
    flight: Flight,
    cabin: Cabin,
    class: Class,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct DeparturePath {
    #[param(value_type = String, format = Date)]
    departure: Date,
}

fn key(Path(KeyPath { flight, cabin, class }): Path<KeyPath>) -> Key {
    Key { flight, cabin, class }
}

/// What served a key, at a moment or over a period
#[utoipa::path(get, path = "/v1/lineage/history/{flight}/{cabin}/{class}", tag = "audit", params(KeyPath, HistoryQuery, FormatQuery),
    responses((status = OK, content((History = "application/json"), ("text/csv")))))]
async fn history(
    State(auditor): State<Auditor>,
    _: Allowed<Read>,
    path: Path<KeyPath>,
    Query(query): Query<HistoryQuery>,
    format: Query<FormatQuery>,
) -> Result<Response> {
    Ok(answer(auditor.history(key(path), query).await?, format))
}

/// Where a stored forecast came from
#[utoipa::path(get, path = "/v1/lineage/trace/{flight}/{cabin}/{class}/{departure}", tag = "audit",
    params(KeyPath, DeparturePath, RunQuery, FormatQuery), responses((status = OK, content((Trace = "application/json"), ("text/csv")))))]
async fn trace(
    State(auditor): State<Auditor>,
    _: Allowed<Read>,
    path: Path<KeyPath>,
    Path(DeparturePath { departure }): Path<DeparturePath>,
    Query(query): Query<RunQuery>,
    format: Query<FormatQuery>,
) -> Result<Response> {
    Ok(answer(auditor.trace(key(path), departure, query).await?, format))
}

/// Where a version came from, and where it went
#[utoipa::path(get, path = "/v1/lineage/versions/{flight}/{cabin}/{class}/{version}", tag = "audit", params(VersionPath), responses((status = OK, body = VersionLineage)))]
async fn version_lineage(
    State(auditor): State<Auditor>,
    _: Allowed<Read>,
    Path(path): Path<VersionPath>,
) -> Result<Json<VersionLineage>> {
    auditor.version_lineage(path.id()?).await.map(Json)
}

/// All that a file touched
#[utoipa::path(get, path = "/v1/lineage/impact/{digest}", tag = "audit", params(("digest" = Digest, Path), FormatQuery),
    responses((status = OK, content((Impact = "application/json"), ("text/csv")))))]
async fn impact(
    State(auditor): State<Auditor>,
    _: Allowed<Read>,
    Path(digest): Path<Digest>,
    format: Query<FormatQuery>,
) -> Result<Response> {
    Ok(answer(auditor.impact(digest).await?, format))
}

/// Compute a stored forecast again from its pinned inputs, and compare
#[utoipa::path(get, path = "/v1/lineage/reproduce/{flight}/{cabin}/{class}/{departure}", tag = "audit",
    params(KeyPath, DeparturePath, RunQuery, FormatQuery), responses((status = OK, content((Reproduction = "application/json"), ("text/csv")))))]
async fn reproduce(
    State(auditor): State<Auditor>,
    _: Allowed<Read>,
    path: Path<KeyPath>,
    Path(DeparturePath { departure }): Path<DeparturePath>,
    Query(query): Query<RunQuery>,
    format: Query<FormatQuery>,
) -> Result<Response> {
    Ok(answer(auditor.reproduce(key(path), departure, query).await?, format))
}

/// Read the log
///
/// As CSV, a page's last `seq` is the cursor of the next.
#[utoipa::path(get, path = "/v1/log", tag = "audit", params(LogFilter, Paging, FormatQuery),
    responses((status = OK, content((Page<LogEntry> = "application/json"), ("text/csv")))))]
async fn read_log(
    State(auditor): State<Auditor>,
    _: Allowed<Audit>,
    Query(filter): Query<LogFilter>,
    Query(paging): Query<Paging>,
    format: Query<FormatQuery>,
) -> Result<Response> {
    Ok(answer(auditor.log(&filter, &paging).await?, format))
}

/// Replay the log against every table, and rehash every stored byte
#[utoipa::path(post, path = "/v1/verify", tag = "audit", params(FormatQuery), request_body = VerifyRequest,
    responses((status = OK, content((Verification = "application/json"), ("text/csv")))))]
async fn verify(
    State(auditor): State<Auditor>,
    caller: Allowed<Audit>,
    format: Query<FormatQuery>,
    Json(request): Json<VerifyRequest>,
) -> Result<Response> {
    Ok(answer(auditor.verify(&caller, request.checkpoint).await?, format))
}

/// A signed statement of the log's last entry, to keep
#[utoipa::path(get, path = "/v1/checkpoint", tag = "audit", responses((status = OK, body = Checkpoint)))]
async fn sign_checkpoint(
    State(auditor): State<Auditor>,
    _: Allowed<Audit>,
) -> Result<Json<Checkpoint>> {
    auditor.checkpoint().await.map(Json)
}

/// A bundle that proves a version, release or run offline
#[utoipa::path(get, path = "/v1/evidence", tag = "audit", params(EvidenceQuery), responses((status = OK, content_type = "application/zip")))]
async fn download_evidence(
    State(auditor): State<Auditor>,
    caller: Allowed<Audit>,
    Query(query): Query<EvidenceQuery>,
) -> Result<Response> {
    Ok(([(CONTENT_TYPE, "application/zip")], auditor.evidence_for(&caller, query).await?)
        .into_response())
}

/// Free old bytes, or say which would be freed
#[utoipa::path(post, path = "/v1/gc", tag = "audit", request_body = Collect, responses((status = OK, body = Collected)))]
async fn collect_garbage(
    State(auditor): State<Auditor>,
    caller: Allowed<Administer>,
    Json(collect): Json<Collect>,
) -> Result<Json<Collected>> {
    auditor.collect(&caller, collect).await.map(Json)
}
