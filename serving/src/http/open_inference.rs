//! The Open Inference Protocol (KServe v2) over REST.

use std::collections::BTreeMap;

use axum::extract::{Request, State};
use axum::http::HeaderName;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use paxcast_api::{Channel, Date, Lookup, MAX_BATCH_ITEMS, Problem, Target, problem, require};
use paxcast_models::{Input, Model};
use paxcast_registry::http::{Allowed, Json, Path, Read};
use paxcast_registry::{Error, Result};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::batch::{admit, off_the_runtime};
use super::tensors::*;
use crate::Serving;
use crate::cache::Visit;
use crate::predict::runnable;
use crate::workers::Priority;

const JSON_LENGTH: HeaderName = HeaderName::from_static("inference-header-content-length");

const MAX_COLUMNS: usize = 64;
const MAX_NAME_BYTES: usize = 32 << 20;

pub fn router() -> OpenApiRouter<Serving> {
    OpenApiRouter::new()
        .routes(routes!(server_metadata))
        .routes(routes!(server_live))
        .routes(routes!(server_ready))
        .routes(routes!(model_metadata))
        .routes(routes!(version_metadata))
        .routes(routes!(model_ready))
        .routes(routes!(version_ready))
        .routes(routes!(infer))
        .routes(routes!(infer_with_version))
}

/// The protocol's own shape of an error.
#[derive(Serialize, ToSchema)]
pub struct InferenceError {
    error: String,
}

impl InferenceError {
    pub fn covers(path: &str) -> bool {
        path == "/v2" || path.starts_with("/v2/")
    }

    /// Gives a refusal this shape, and leaves any other reply alone.
    pub fn reshape(mut response: Response) -> Response {
        if let Some(problem) = response.extensions().get::<Problem>() {
            *response.body_mut() =
                Json(Self { error: problem.message.clone() }).into_response().into_body();
            response.headers_mut().remove(axum::http::header::CONTENT_LENGTH);
        }
        response
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Slot {
    /// A key with dots for its slashes.
    #[param(example = "SU100.Y.M")]
    model: String,
    #[param(ignore)]
    version: Option<String>,
}

impl Serving {
    async fn select(&self, slot: &Slot, departure: Option<Date>) -> Result<(Provenance, Target)> {
        let key: Lookup = slot
            .model
            .replace('.', "/")
            .parse()
            .map_err(|cause| problem!(NotFound, "a model's name is like SU100.Y.M: {cause}"))?;
        let (scope, target, table) =
            match slot.version.as_deref().map(|text| text.parse().map_err(|_| text)) {
                Some(Ok(number)) => {
                    let (scope, target) = self.resolve_number(key, number, departure).await?;
                    (scope, target, None)
                }
                channel => {
                    let channel =
                        channel.and_then(Result::err).map_or(Ok(Channel::default()), str::parse)?;
                    let table = self.routing.table(channel).await?;
                    let route = table.resolve(key, departure)?;
                    (route.scope, *route.target, Some((channel, table.release)))
                }
            };
        let (Target { version, digest, .. }, (channel, release)) = (target, table.unzip());
        Ok((Provenance { scope, version, digest, channel, release }, target))
    }

    async fn describe_model(&self, slot: Slot) -> Result<ModelMetadata> {
        let (provenance, target) = self.select(&slot, None).await?;
        let model = self
            .engine
            .models
            .get(runnable(provenance.scope, &target)?, Priority::Online, Visit::Online)
            .await?;
        let (inputs, outputs) = model.signature().map_err(Error::from)?;
        let tensors = |names: Vec<String>| {
            names
                .into_iter()
                .map(|name| TensorMetadata { name, datatype: Datatype::Fp32, shape: vec![-1, -1] })
                .collect()
        };
        Ok(ModelMetadata {
            name: slot.model,
            versions: vec![target.version.to_string()],
            platform: format!("paxcast_{}", target.family),
            inputs: tensors(inputs),
            outputs: tensors(outputs),
        })
    }
}

/// One input for each row of the tensors, and whether they had rows.
fn to_inputs(
    tensors: Vec<Tensor>,
    horizon: Option<usize>,
) -> Result<(Vec<Input>, Option<usize>), Problem> {
    let (count, mut named) = (tensors.len(), BTreeMap::new());
    named.extend(tensors.into_iter().map(|tensor| (tensor.name.clone(), tensor)));
    require!(named.len() == count, Invalid, "two inputs have the same name");
    let history = named.remove("history").or_else(|| named.remove("y"));
    let history =
        history.or_else(|| named.pop_first().filter(|_| count == 1).map(|(_, only)| only));
    let history = history.ok_or_else(|| problem!(Invalid, "no input is called history"))?;
    let rows = history.rows.unwrap_or(1);
    require!(
        rows <= MAX_BATCH_ITEMS,
        TooLarge,
        "a batch may have {MAX_BATCH_ITEMS} series at most"
    );
    if let Some(other) = named.values().find(|other| other.rows.unwrap_or(1) != rows) {
        return Err(problem!(
            Invalid,
            "{} and {} differ in their number of series",
            other.name,
            history.name
        ));
    }
    require!(
        named.len() <= MAX_COLUMNS,
        TooLarge,
        "a request may have {MAX_COLUMNS} inputs at most"
    );
    // Every series gets its own copy of the names.
    require!(
        rows * named.keys().map(String::len).sum::<usize>() <= MAX_NAME_BYTES,
        TooLarge,
        "the inputs' names are too long for {rows} series"
    );
    let mask = named.remove("available_mask");
    let input = |row| Input {
        history: history.row(row),
        exogenous: named.iter().map(|(name, column)| (name.clone(), column.row(row))).collect(),
        available_mask: mask.as_ref().map(|mask| mask.row(row)),
        times: Vec::new(),
        horizon,
    };
    Ok(((0..rows).map(input).collect(), history.rows))
}

/// Run a key's model in production
///
/// Tensors come as JSON, or as bytes after it under `Inference-Header-Content-Length`.
#[utoipa::path(post, path = "/v2/models/{model}/infer", tag = "open inference", params(Slot), request_body = InferRequest, responses((status = OK, body = InferReply)))]
async fn infer(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(slot): Path<Slot>,
    request: Request,
) -> Result<Response> {
    let headers = request.headers();
    require!(
        !headers.contains_key(CONTENT_ENCODING),
        BadRequest,
        "send the body without compression"
    );
    let json_bytes =
        headers.get(JSON_LENGTH).map(|value| String::from_utf8_lossy(value.as_bytes()).parse());
    let json_bytes =
        json_bytes.transpose().map_err(|_| problem!(BadRequest, "{JSON_LENGTH} is no number"))?;
    let (body, mut ticket) = admit(&serving, request).await?;
    let read = off_the_runtime(body.len() > 64 << 10, move || {
        let (request, tensors) = InferRequest::read(&body, json_bytes.unwrap_or(body.len()))?;
        let inputs =
            to_inputs(tensors, request.parameters.and_then(|parameters| parameters.horizon))?;
        Ok::<_, Problem>((request, inputs))
    });
    let (InferRequest { id, parameters, outputs: wanted, .. }, (inputs, rows)) = read.await??;
    ticket.add_items(inputs.len())?;
    ticket.add_steps(inputs.iter().filter_map(|input| input.horizon))?;

    let parameters = parameters.unwrap_or_default();
    let (provenance, target) = serving.select(&slot, parameters.departure).await?;
    let weights = runnable(provenance.scope, &target)?;
    let tasks = inputs.into_iter().map(|input| Ok((weights, input))).collect();
    let run = |model: &Model, input| Ok(model.predict(&input).map_err(Error::from)?);
    let results = serving
        .engine
        .evaluate(tasks, run, false)
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;

    let (names, mut binary, mut outputs) = (&results[0].names, Vec::new(), Vec::new());
    let all =
        || names.iter().map(|name| WantedOutput { name: name.clone(), parameters: None }).collect();
    let wanted = wanted.filter(|wanted| !wanted.is_empty()).unwrap_or_else(all);
    require!(wanted.len() <= names.len(), Invalid, "the model's outputs are {}", names.join(", "));
    for WantedOutput { name, parameters: own } in wanted {
        let column = names.iter().position(|known| *known == name).ok_or_else(|| {
            problem!(Invalid, "the model has no output {name:?}; it has {}", names.join(", "))
        })?;
        let data = results.iter().flat_map(|result| &result.columns[column]).copied().collect();
        let shape = rows.into_iter().chain([results[0].columns[column].len()]).collect();
        let mut output = OutputTensor {
            name,
            shape,
            datatype: Datatype::Fp32,
            parameters: None,
            data: Some(data),
        };
        if own.and_then(|own| own.binary_data).or(parameters.binary_data) == Some(true) {
            output.move_into(&mut binary);
        }
        outputs.push(output);
    }
    let model_version = target.version.to_string();
    let reply =
        InferReply { model_name: slot.model, model_version, id, parameters: provenance, outputs };
    off_the_runtime(results.len() > 64, move || write(&reply, binary)).await
}

fn write(reply: &InferReply, binary: Vec<u8>) -> Response {
    if binary.is_empty() {
        return Json(reply).into_response();
    }
    let json = serde_json::to_vec(reply).unwrap_or_default();
    let headers =
        [(CONTENT_TYPE, "application/octet-stream".into()), (JSON_LENGTH, json.len().to_string())];
    (headers, [json, binary].concat()).into_response()
}

/// Run a key's model in a channel, or a version by its number
#[utoipa::path(post, path = "/v2/models/{model}/versions/{version}/infer", tag = "open inference",
    params(Slot, ("version" = String, Path)), request_body = InferRequest, responses((status = OK, body = InferReply)))]
async fn infer_with_version(
    serving: State<Serving>,
    caller: Allowed<Read>,
    slot: Path<Slot>,
    request: Request,
) -> Result<Response> {
    infer(serving, caller, slot, request).await
}

#[derive(Serialize, ToSchema)]
struct ModelMetadata {
    name: String,
    versions: Vec<String>,
    platform: String,
    inputs: Vec<TensorMetadata>,
    outputs: Vec<TensorMetadata>,
}

#[derive(Serialize, ToSchema)]
struct TensorMetadata {
    name: String,
    datatype: Datatype,
    shape: Vec<i64>,
}

/// The inputs and outputs of a key's model in production
#[utoipa::path(get, path = "/v2/models/{model}", tag = "open inference", params(Slot), responses((status = OK, body = ModelMetadata)))]
async fn model_metadata(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(slot): Path<Slot>,
) -> Result<Json<ModelMetadata>> {
    serving.describe_model(slot).await.map(Json)
}

/// The inputs and outputs of a key's model in a channel, or of a version
#[utoipa::path(get, path = "/v2/models/{model}/versions/{version}", tag = "open inference", params(Slot, ("version" = String, Path)), responses((status = OK, body = ModelMetadata)))]
async fn version_metadata(
    serving: State<Serving>,
    caller: Allowed<Read>,
    slot: Path<Slot>,
) -> Result<Json<ModelMetadata>> {
    model_metadata(serving, caller, slot).await
}

#[derive(Serialize, ToSchema)]
struct ModelReady {
    name: String,
    ready: bool,
}

/// Whether a key's model in production loads
#[utoipa::path(get, path = "/v2/models/{model}/ready", tag = "open inference", params(Slot), responses((status = OK, body = ModelReady)))]
async fn model_ready(
    State(serving): State<Serving>,
    _: Allowed<Read>,
    Path(slot): Path<Slot>,
) -> Result<Json<ModelReady>> {
    Ok(Json(ModelReady { name: serving.describe_model(slot).await?.name, ready: true }))
}

/// Whether a key's model in a channel, or a version, loads
#[utoipa::path(get, path = "/v2/models/{model}/versions/{version}/ready", tag = "open inference", params(Slot, ("version" = String, Path)), responses((status = OK, body = ModelReady)))]
async fn version_ready(
    serving: State<Serving>,
    caller: Allowed<Read>,
    slot: Path<Slot>,
) -> Result<Json<ModelReady>> {
    model_ready(serving, caller, slot).await
}

#[derive(Serialize, ToSchema)]
struct ServerMetadata {
    name: &'static str,
    version: &'static str,
    extensions: Vec<&'static str>,
}

/// The server's name and extensions
#[utoipa::path(get, path = "/v2", tag = "open inference", responses((status = OK, body = ServerMetadata)))]
async fn server_metadata(_: Allowed<Read>) -> Json<ServerMetadata> {
    Json(ServerMetadata {
        name: "paxcast",
        version: env!("CARGO_PKG_VERSION"),
        extensions: vec!["binary_tensor_data"],
    })
}

#[derive(Serialize, ToSchema)]
struct Health {
    live: bool,
    ready: bool,
}

/// Whether the process answers
#[utoipa::path(get, path = "/v2/health/live", tag = "open inference", security(()), responses((status = OK, body = Health)))]
async fn server_live() -> Json<Health> {
    Json(Health { live: true, ready: true })
}

/// Whether the server can forecast, which it can once it listens
#[utoipa::path(get, path = "/v2/health/ready", tag = "open inference", security(()), responses((status = OK, body = Health)))]
async fn server_ready() -> Json<Health> {
    server_live().await
}
