//! The routes for imports, curves and profiles.

use axum::extract::{Request, State};
use axum::response::Response;
use paxcast_api::*;
use paxcast_registry::http::{
    Allowed, Json, Path, Publish, Query, Read, ReadData, body_chunks, content_length, download,
    read_body,
};
use paxcast_registry::{Blobs, Result};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{Bookings, Reach};

pub fn router(bookings: Bookings) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(summarise_bookings))
        .routes(routes!(import_bookings, list_imports))
        .routes(routes!(withdraw_import))
        .routes(routes!(store_batch, list_streams))
        .routes(routes!(list_rejects))
        .routes(routes!(retry_rejects))
        .routes(routes!(download_rejects))
        .routes(routes!(download_events))
        .routes(routes!(show_curve))
        .routes(routes!(show_profile))
        .with_state(bookings)
}

/// The state of the bookings, their last date and their flights
#[utoipa::path(get, path = "/v1/bookings", tag = "bookings", params(Vantage), responses((status = OK, body = BookingsSummary)))]
async fn summarise_bookings(
    State(bookings): State<Bookings>,
    _: Allowed<Read>,
    Query(vantage): Query<Vantage>,
) -> Result<Json<BookingsSummary>> {
    bookings.summary(vantage).await.map(Json)
}

/// Import a file of bookings, snapshots or departures
///
/// The body is CSV, gzipped or not, or Parquet. The import is atomic, and the same file again
/// changes nothing.
#[utoipa::path(post, path = "/v1/bookings/imports", tag = "bookings", params(ImportOptions),
    request_body(content_type = "application/octet-stream"), responses((status = OK, body = ImportReply)))]
async fn import_bookings(
    State(bookings): State<Bookings>,
    caller: Allowed<Publish>,
    Query(options): Query<ImportOptions>,
    request: Request,
) -> Result<Json<ImportReply>> {
    let limit = Blobs::MAX_BYTES as usize;
    content_length(&request, limit)?;
    bookings.import(&caller, options, body_chunks(request.into_body(), limit)).await.map(Json)
}

/// List imports, newest first
#[utoipa::path(get, path = "/v1/bookings/imports", tag = "bookings", params(ImportFilter, Paging), responses((status = OK, body = Page<Import>)))]
async fn list_imports(
    State(bookings): State<Bookings>,
    _: Allowed<Read>,
    Query(filter): Query<ImportFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Import>>> {
    bookings.imports(&filter, &paging).await.map(Json)
}

/// Store Kafka messages with their offsets, in the packed form of `paxcast bookings consume`
#[utoipa::path(post, path = "/v1/bookings/streams", tag = "bookings", request_body(content_type = "application/octet-stream"), responses((status = OK, body = Consumed)))]
async fn store_batch(
    State(bookings): State<Bookings>,
    caller: Allowed<Publish>,
    request: Request,
) -> Result<Json<Consumed>> {
    let batch = postcard::from_bytes(&read_body(request, StreamBatch::MAX_BYTES).await?);
    let batch = batch.map_err(|error| {
        problem!(Invalid, "cannot read the batch ({error}); use the server's version of paxcast")
    })?;
    bookings.store_batch(&caller, batch).await.map(Json)
}

/// Each consumer group's place and lag in each partition
#[utoipa::path(get, path = "/v1/bookings/streams", tag = "bookings", params(StreamFilter), responses((status = OK, body = Page<Stream>)))]
async fn list_streams(
    State(bookings): State<Bookings>,
    _: Allowed<Read>,
    Query(filter): Query<StreamFilter>,
) -> Result<Json<Page<Stream>>> {
    Ok(Json(Page { items: bookings.streams(&filter).await?, next_cursor: None }))
}

/// List the Kafka messages that could not be read
#[utoipa::path(get, path = "/v1/bookings/rejects", tag = "bookings", params(StreamFilter, Paging), responses((status = OK, body = Page<Reject>)))]
async fn list_rejects(
    State(bookings): State<Bookings>,
    _: Allowed<ReadData>,
    Query(filter): Query<StreamFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Reject>>> {
    bookings.rejects(&filter, &paging).await.map(Json)
}

/// Read those messages again
#[utoipa::path(post, path = "/v1/bookings/rejects/retry", tag = "bookings", params(StreamFilter), request_body = Retry, responses((status = OK, body = Consumed)))]
async fn retry_rejects(
    State(bookings): State<Bookings>,
    caller: Allowed<Publish>,
    Query(filter): Query<StreamFilter>,
    Json(retry): Json<Retry>,
) -> Result<Json<Consumed>> {
    bookings.retry_rejects(&caller, &filter, retry).await.map(Json)
}

/// Withdraw an import
#[utoipa::path(post, path = "/v1/bookings/imports/{import}/withdraw", tag = "bookings", params(("import" = i64, Path)),
    request_body = Reason, responses((status = OK, body = Import)))]
async fn withdraw_import(
    State(bookings): State<Bookings>,
    caller: Allowed<Publish>,
    Path(import): Path<i64>,
    Json(Reason { reason }): Json<Reason>,
) -> Result<Json<Import>> {
    bookings.withdraw(&caller, import, reason).await.map(Json)
}

/// Download the rows that an import set aside
#[utoipa::path(get, path = "/v1/bookings/imports/{import}/rejects", tag = "bookings", params(("import" = i64, Path)),
    responses((status = OK, content_type = "application/octet-stream")))]
async fn download_rejects(
    State(bookings): State<Bookings>,
    _: Allowed<ReadData>,
    Path(import): Path<i64>,
) -> Result<Response> {
    let rejects = bookings.find_import(import).await?.rejects;
    download(
        &bookings.registry,
        rejects.ok_or_else(|| problem!(NotFound, "import {import} rejected no rows"))?,
    )
    .await
}

/// Download one flight's bookings in the trainer's packed form
#[utoipa::path(get, path = "/v1/bookings/events/{flight}", tag = "bookings", params(("flight" = Flight, Path), EventsQuery),
    responses((status = OK, content_type = "application/octet-stream")))]
async fn download_events(
    State(bookings): State<Bookings>,
    _: Allowed<ReadData>,
    Path(flight): Path<Flight>,
    Query(EventsQuery { state, departures, fares }): Query<EventsQuery>,
) -> Result<Vec<u8>> {
    let ledger = bookings.ledger(state).await?;
    Ok(bookings.records(&ledger, flight, Reach { departures, fares }).await?.encode())
}

/// One departure's net bookings on each day before it
#[utoipa::path(get, path = "/v1/curves/{flight}/{cabin}/{class}/{departure}", tag = "bookings",
    params(("flight" = Flight, Path), ("cabin" = Cabin, Path), ("class" = Class, Path), ("departure" = String, Path, format = Date), Vantage),
    responses((status = OK, body = Curve)))]
async fn show_curve(
    State(bookings): State<Bookings>,
    _: Allowed<Read>,
    Path((flight, cabin, class, departure)): Path<(Flight, Cabin, Class, Date)>,
    Query(vantage): Query<Vantage>,
) -> Result<Json<Curve>> {
    bookings.curve(Key { flight, cabin, class }, Some(departure), vantage).await.map(Json)
}

/// A key's mean curve over the departures of the past year
#[utoipa::path(get, path = "/v1/profiles/{flight}/{cabin}/{class}", tag = "bookings",
    params(("flight" = Flight, Path), ("cabin" = Cabin, Path), ("class" = Class, Path), Vantage),
    responses((status = OK, body = Curve)))]
async fn show_profile(
    State(bookings): State<Bookings>,
    _: Allowed<Read>,
    Path((flight, cabin, class)): Path<(Flight, Cabin, Class)>,
    Query(vantage): Query<Vantage>,
) -> Result<Json<Curve>> {
    bookings.curve(Key { flight, cabin, class }, None, vantage).await.map(Json)
}
