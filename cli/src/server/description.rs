//! The API description, and the page that shows it without a network.

use axum::Router;
use paxcast_api::*;
use paxcast_serving::http::InferenceError;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_swagger_ui::{Config, SwaggerUi};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "paxcast",
        description = "A model registry and forecast server for airline bookings. \
                       A write is safe to repeat under the same `Idempotency-Key` header.",
    ),
    security(("token" = [])),
    // Types that only parameters name are not collected with their routes.
    components(schemas(AnswerFormat, Breakdown, ErrorBody, Subject, EventKind, FileFormat, InferenceError, Overlap, ReleaseId, VersionId)),
)]
struct Preamble;

pub fn router(routes: openapi::OpenApi) -> Router {
    let mut description = Preamble::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    for (path, item) in &mut description.paths.paths {
        let shape =
            if InferenceError::covers(path) { InferenceError::name() } else { ErrorBody::name() };
        let content = Content::new(Some(Ref::from_schema_name(shape)));
        let error = ResponseBuilder::new()
            .description("An error")
            .content("application/json", content)
            .build();
        let operations =
            [&mut item.get, &mut item.put, &mut item.post, &mut item.patch, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), error.clone().into());
        }
    }
    // By default the page asks an outside validator for a badge.
    let offline = Config::default().validator_url("none");
    SwaggerUi::new("/docs").url("/openapi.json", description).config(offline).into()
}
