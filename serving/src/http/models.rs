use axum::extract::State;
use axum::response::Response;
use paxcast_api::*;
use paxcast_registry::Result;
use paxcast_registry::http::{Allowed, Json, Path, Query, Read};

use super::batch::{Admitted, reply};
use crate::Serving;

/// Find the version that serves a key
#[utoipa::path(get, path = "/v1/resolve/{flight}/{cabin}/{class}", tag = "serving",
    params(("flight" = Flight, Path), ("cabin" = Cabin, Path), ("class" = Class, Path), ResolveQuery),
    responses((status = OK, body = Resolution)))]
pub async fn resolve(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(key): Path<Lookup>,
    Query(query): Query<ResolveQuery>,
) -> Result<Json<Resolution>> {
    serving.resolve(key, query).await.map(Json)
}

/// Find the version that serves a flight and class, where those determine the cabin
#[utoipa::path(get, path = "/v1/resolve/{flight}/{class}", tag = "serving",
    params(("flight" = Flight, Path), ("class" = Class, Path), ResolveQuery),
    responses((status = OK, body = Resolution)))]
pub async fn resolve_without_cabin(
    serving: State<Serving>,
    caller: Allowed<Read>,
    key: Path<Lookup>,
    query: Query<ResolveQuery>,
) -> Result<Json<Resolution>> {
    resolve(serving, caller, key, query).await
}

/// Run each key's model on a series that the caller brings
///
/// One release serves the whole batch. Results keep the order of the items, and a bad item fails
/// alone.
#[utoipa::path(post, path = "/v1/predict", tag = "serving", request_body = Batch<PredictItem>,
    responses((status = OK, body = BatchReply<Prediction>)))]
pub async fn predict(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Admitted { channel, as_of, items, mut ticket }: Admitted<PredictItem>,
) -> Result<Response> {
    require!(as_of.is_none(), Invalid, "as_of is for /v1/forecast; predict reads no bookings");
    ticket.add_steps(items.iter().flatten().filter_map(|item| item.horizon))?;
    let table = serving.routing.table(channel).await?;
    let results: Vec<_> =
        serving.predict(&table, items).await.into_iter().map(Into::into).collect();
    reply(results.len(), BatchReply { channel, release: table.release, results }).await
}

/// Forecast open departures from the stored bookings
///
/// One release and one state of the bookings serve the whole batch. Results keep the order of the
/// items, and a bad item fails alone.
#[utoipa::path(post, path = "/v1/forecast", tag = "serving", request_body = ForecastBatch<ForecastItem>,
    responses((status = OK, body = ForecastReply)))]
pub async fn forecast(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Admitted { channel, as_of, items, mut ticket }: Admitted<ForecastItem>,
) -> Result<Response> {
    let admit = |days| ticket.add_steps([days].into_iter());
    reply(items.len(), serving.forecast(channel, as_of, items, admit).await?).await
}
