//! The registry's routes, and the extractors and error body that every crate's routes share.

mod access;
mod approvals;
mod channels;
mod datasets;
mod extract;
mod publish;
mod streaming;
mod tokens;
mod versions;

pub use access::{Administer, Allowed, Approve, Audit, Publish, Read, ReadData, Release};
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
pub use datasets::download;
pub use extract::{
    Json, Path, Query, body_chunks, content_length, parse_form, parse_json, read_body,
};
use paxcast_api::{Code, ErrorBody, Problem};
pub use streaming::written_body;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
pub use versions::VersionPath;

use crate::{Error, Registry};

pub fn router(registry: Registry) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(publish::publish_versions, versions::list_versions))
        .routes(routes!(versions::show_version, versions::annotate_version))
        .routes(routes!(versions::download_file))
        .routes(routes!(versions::compare_versions))
        .routes(routes!(publish::find_missing_blobs))
        .routes(routes!(publish::upload_blob, datasets::download_blob))
        .routes(routes!(datasets::list_datasets))
        .routes(routes!(datasets::show_dataset))
        .routes(routes!(datasets::download_dataset))
        .routes(routes!(channels::list_channels))
        .routes(routes!(channels::list_routes))
        .routes(routes!(channels::list_releases, channels::promote))
        .routes(routes!(channels::roll_back))
        .routes(routes!(channels::diff_releases))
        .routes(routes!(tokens::list_tokens, tokens::issue_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(approvals::protect))
        .routes(routes!(approvals::quarantine))
        .routes(routes!(approvals::list_proposals))
        .routes(routes!(approvals::show_proposal))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::reject))
        .with_state(registry)
}

tokio::task_local! {
    /// The id of the request that this task is answering.
    pub static REQUEST_ID: HeaderValue;
}

pub(crate) fn request_id() -> Option<String> {
    REQUEST_ID.try_with(|id| id.to_str().ok().map(Into::into)).ok().flatten()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut error = Problem::from(self);
        error.request_id = request_id();
        let advice = match error.code {
            Code::Unauthenticated => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            Code::Overloaded | Code::Unavailable => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (error.code.status(), advice, axum::Extension(error.clone()), Json(ErrorBody { error }))
            .into_response()
    }
}
