//! Gives each request an id, a log line and a place in the metrics.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusHandle};
use paxcast_api::Problem;
use paxcast_registry::http::REQUEST_ID;
use paxcast_serving::http::InferenceError;

const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub fn install_metrics() -> Result<PrometheusHandle, BuildError> {
    const SECONDS: &[f64] =
        &[0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 60.0];
    PrometheusBuilder::new().set_buckets(SECONDS)?.install_recorder()
}

pub async fn observe(request: Request, next: Next) -> Response {
    let started = Instant::now();
    let is_plain = |id: &&HeaderValue| {
        (1..=128).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
    };
    let id = request.headers().get(X_REQUEST_ID).filter(is_plain).cloned().unwrap_or_else(new_id);
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let route =
        request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    // Reads come by the ten thousand a second, and a line for each would halve that.
    let is_routine = method == Method::GET
        || matches!(route.as_str(), "/v1/predict" | "/v1/forecast")
        || InferenceError::covers(&route);

    let mut response = REQUEST_ID.scope(id.clone(), next.run(request)).await;

    let (status, elapsed) = (response.status(), started.elapsed());
    let labels = [("route", route), ("status", status.as_str().to_owned())];
    metrics::histogram!("paxcast_http_request_seconds", &labels).record(elapsed);
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                request_id = id.to_str().ok(),
                %method,
                path = uri.path(),
                status = status.as_u16(),
                ms = elapsed.as_micros() as f64 / 1e3,
                error = response.extensions().get::<Problem>().map(|problem| problem.message.as_str()),
                "request"
            )
        };
    }
    match status.as_u16() {
        500.. => log!(error),
        ..400 if is_routine => log!(debug),
        _ => log!(info),
    }
    response.headers_mut().insert(X_REQUEST_ID, id);
    if InferenceError::covers(uri.path()) { InferenceError::reshape(response) } else { response }
}

fn new_id() -> HeaderValue {
    HeaderValue::try_from(format!("{:016x}", rand::random::<u64>())).expect("hexadecimal digits")
}
