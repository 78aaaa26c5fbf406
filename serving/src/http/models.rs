use axum::extract::State;
use axum::response::Response;
use paxcast_api::{
    Batch, BatchReply, Cabin, Class, Flight, Lookup, PredictItem, Prediction, Resolution,
    ResolveQuery,
};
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
    Admitted { channel, items, ticket: _ticket }: Admitted<PredictItem>,
) -> Result<Response> {
    let table = serving.routing.table(channel).await?;
    reply(&table, serving.predict(&table, items).await).await
}
