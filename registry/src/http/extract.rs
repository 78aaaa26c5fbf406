//! Extractors whose refusals have the one error body and name the field at fault.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use paxcast_api::{Problem, problem, require};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Enough to promote a million versions by name.
const MAX_JSON_BYTES: usize = 32 << 20;
/// Bytes a second.
const SLOWEST_BODY: f64 = 1000.0;
/// How far a body may fall behind that.
const BODY_PATIENCE: Duration = Duration::from_secs(30);

pub struct Json<T>(pub T);
pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let body = read_body(request, MAX_JSON_BYTES).await?;
        Ok(Self(parse_json(if body.is_empty() { b"{}" } else { &body })?))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|error| problem!(Invalid, "{error}"))?.0))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(parse_form(parts.uri.query().unwrap_or_default().as_bytes())?))
    }
}

/// Reads a query or a form.
pub fn parse_form<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    require!(
        !bytes.contains(&0) && !bytes.windows(3).any(|part| part == b"%00"),
        Invalid,
        "the query contains a NUL character"
    );
    let fields = serde_html_form::Deserializer::from_bytes(bytes);
    serde_path_to_error::deserialize(fields).map_err(|error| problem!(Invalid, "{error}"))
}

pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Problem> {
    serde_json::from_slice(bytes).map_err(|error| {
        if !error.is_data() {
            let line = bytes.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1));
            let found = line.and_then(|line| line.get(error.column().saturating_sub(1)..)).unwrap_or_default();
            return match found {
                [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..] => {
                    problem!(BadRequest, "a number is not finite (NaN or Infinity), which JSON does not allow: {error}")
                }
                _ if error.to_string().contains("out of range") => {
                    problem!(Invalid, "a number is too large to be a finite float32: {error}")
                }
                _ => problem!(BadRequest, "the body is not JSON: {error}"),
            };
        }
        // Tracking the path is slow, so it is done only for what has already failed.
        let again = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        problem!(Invalid, "{}", again.err().map_or(error.to_string(), |located| located.to_string()))
    })
}

/// The body's stated length, which must be within the limit.
pub fn content_length(request: &Request, limit: usize) -> Result<Option<usize>, Problem> {
    let header = request.headers().get(axum::http::header::CONTENT_LENGTH);
    let length = header.and_then(|value| value.to_str().ok()?.parse().ok());
    if length.is_some_and(|length| length > limit) { Err(too_large(limit)) } else { Ok(length) }
}

fn too_large(limit: usize) -> Problem {
    problem!(TooLarge, "the body is larger than {} MiB; send it in several requests", limit >> 20)
}

/// The body piece by piece, ending in an error if it stalls, trickles or passes the limit.
pub fn body_chunks(body: Body, limit: usize) -> impl Stream<Item = Result<Bytes>> + Send + 'static {
    futures::stream::try_unfold(
        (body.into_data_stream(), 0, BODY_PATIENCE),
        move |(mut chunks, size, patience)| async move {
            let began = std::time::Instant::now();
            let next = tokio::time::timeout(patience, chunks.next()).await;
            let next = next.map_err(|_| {
                problem!(
                    BadRequest,
                    "the body stalled, or came at under {SLOWEST_BODY} bytes a second"
                )
            })?;
            let Some(chunk) = next else { return Ok(None) };
            let chunk =
                chunk.map_err(|error| problem!(BadRequest, "the body broke off: {error}"))?;
            let size = size + chunk.len();
            // Waiting uses patience up, and bytes earn it back.
            let earned = std::time::Duration::from_secs_f64(chunk.len() as f64 / SLOWEST_BODY);
            let patience = (patience + earned).saturating_sub(began.elapsed()).min(BODY_PATIENCE);
            if size > limit {
                Err(too_large(limit).into())
            } else {
                Ok(Some((chunk, (chunks, size, patience))))
            }
        },
    )
}

pub async fn read_body(request: Request, limit: usize) -> Result<Vec<u8>> {
    let body = Vec::with_capacity(content_length(&request, limit)?.unwrap_or(0));
    let append = |mut body: Vec<u8>, chunk: Bytes| async move {
        body.extend_from_slice(&chunk);
        Ok(body)
    };
    body_chunks(request.into_body(), limit).try_fold(body, append).await
}
