//! The API description, and the page that shows it without a network.

use axum::Router;
use paxcast_api::*;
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
    components(schemas(AnswerFormat, Breakdown, ErrorBody, Subject, EventKind, FileFormat, Overlap, ReleaseId, VersionId)),
)]
struct Preamble;

pub fn router(routes: openapi::OpenApi) -> Router {
    let mut description = Preamble::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let error = ResponseBuilder::new()
        .description("An error, with a stable code")
        .content("application/json", Content::new(Some(Ref::from_schema_name(ErrorBody::name()))))
        .build();
    for item in description.paths.paths.values_mut() {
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
