//! The web console: pages that are rendered on the server, from the operations that the API calls.

pub mod chart;
mod layout;
mod memo;
mod pages;
pub mod report;
mod session;
mod widgets;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use paxcast_audit::Auditor;
use paxcast_registry::Registry;
use paxcast_serving::Serving;

use pages::*;

const STYLE: &str = include_str!("../assets/console.css");
const SCRIPT: &str = include_str!("../assets/console.js");
const ICON: &str = include_str!("../assets/icon.svg");

/// Clones share everything.
#[derive(Clone)]
struct Console {
    registry: Registry,
    serving: Serving,
    auditor: Auditor,
    memos: Arc<memo::Memos>,
}

pub fn router(serving: Serving, auditor: Auditor) -> Router {
    let asset = |kind: &'static str, body: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], body) })
    };
    Router::new()
        .route("/", get(async || Redirect::to("/console")))
        .route("/console/", get(async || Redirect::to("/console")))
        .route("/console", get(fleet::page))
        .route("/console/sign-in", get(session::form).post(session::sign_in))
        .route("/console/sign-out", post(session::sign_out))
        .route("/console/flights", get(search::page))
        .route("/console/flights/{flight}", get(flight::page))
        .route("/console/versions/{*version}", get(version::page))
        .route("/console/releases", get(releases::timeline))
        .route("/console/releases/{release}", get(releases::release))
        .route("/console/diff", get(releases::diff))
        .route(
            "/console/rollback/{channel}",
            get(decisions::confirm_rollback).post(decisions::roll_back),
        )
        .route("/console/proposals/{proposal}", get(proposals::page))
        .route(
            "/console/proposals/{proposal}/{verdict}",
            get(decisions::confirm).post(decisions::decide),
        )
        .route("/console/runs", get(runs::list))
        .route("/console/runs/{run}", get(runs::page))
        .route("/console/runs/{run}/export", get(runs::export))
        .route("/console/bookings", get(bookings::page))
        .route("/console/imports/{import}", get(bookings::import))
        .route("/console/audit", get(audit::page))
        .route("/console/audit/history", get(lineage::history))
        .route("/console/audit/reach", get(lineage::reach))
        .route("/console/audit/verify", post(audit::verify))
        .route("/console/audit/evidence", get(audit::evidence))
        .route("/console/console.css", asset("text/css; charset=utf-8", STYLE))
        .route("/console/console.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/console/icon.svg", asset("image/svg+xml", ICON))
        .route("/console/{*other}", get(layout::not_found))
        .layer(map_response(layout::errors_as_pages))
        .layer(map_response(confine))
        .with_state(Console {
            registry: serving.registry.clone(),
            serving,
            auditor,
            memos: Arc::default(),
        })
}

async fn confine(mut response: Response) -> Response {
    const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
        connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
    let headers: [(HeaderName, _); 4] = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
