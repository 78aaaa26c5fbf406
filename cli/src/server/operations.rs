//! The routes for probes and for Prometheus.

use axum::extract::{FromRef, State};
use metrics_exporter_prometheus::PrometheusHandle;
use paxcast_registry::Registry;
use paxcast_registry::http::{Allowed, Json, Read};
use paxcast_serving::Serving;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

#[derive(Clone)]
struct Probes {
    serving: Serving,
    metrics: PrometheusHandle,
}

impl FromRef<Probes> for Registry {
    fn from_ref(probes: &Probes) -> Self {
        Self::from_ref(&probes.serving)
    }
}

pub fn router(serving: Serving, metrics: PrometheusHandle) -> OpenApiRouter {
    let router =
        OpenApiRouter::new().routes(routes!(live)).routes(routes!(ready)).routes(routes!(scrape));
    router.with_state(Probes { serving, metrics })
}

#[derive(Serialize, ToSchema)]
struct Liveness {
    live: bool,
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    ready: bool,
    /// Seconds since the routes were last known to be current. Below one while the database is up.
    stale_seconds: f64,
}

/// Whether the process answers
#[utoipa::path(get, path = "/health/live", tag = "operations", security(()), responses((status = OK, body = Liveness)))]
async fn live() -> Json<Liveness> {
    Json(Liveness { live: true })
}

/// Whether the server can forecast
///
/// It listens only once it has read the routes, and goes on serving them while the database is down.
#[utoipa::path(get, path = "/health/ready", tag = "operations", security(()), responses((status = OK, body = Readiness)))]
async fn ready(State(probes): State<Probes>) -> Json<Readiness> {
    Json(Readiness { ready: true, stale_seconds: probes.serving.staleness().as_secs_f64() })
}

/// Metrics in Prometheus' text format
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = OK, body = String)))]
async fn scrape(State(probes): State<Probes>, _: Allowed<Read>) -> String {
    probes.serving.measure();
    // The other figures matter most while the database is down.
    let filter = Default::default();
    let streams = tokio::time::timeout(
        std::time::Duration::from_millis(500),
        probes.serving.bookings.streams(&filter),
    )
    .await;
    for stream in streams.into_iter().flatten().flatten() {
        let labels = [
            ("group", stream.group),
            ("topic", stream.topic),
            ("partition", stream.partition.to_string()),
        ];
        metrics::gauge!("paxcast_kafka_lag_messages", &labels).set(stream.lag as f64);
        metrics::gauge!("paxcast_kafka_rejects", &labels).set(stream.rejects as f64);
        metrics::gauge!("paxcast_kafka_seen_timestamp_seconds", &labels)
            .set(stream.seen_at.0.timestamp() as f64);
    }
    probes.metrics.render()
}
