//! A module for each page.

pub mod audit;
pub mod bookings;
pub mod decisions;
mod departure;
pub mod fleet;
pub mod flight;
mod graph;
pub mod lineage;
pub mod proposals;
pub mod releases;
pub mod runs;
pub mod search;
pub mod version;

/// What every page uses.
mod prelude {
    pub use axum::extract::State;
    pub use maud::{Markup, html};
    pub use paxcast_api::*;
    pub use paxcast_registry::Result;
    pub use paxcast_registry::http::Path;
    pub use serde::Deserialize;

    pub(crate) use crate::Console;
    pub(crate) use crate::layout::{self, Section};
    pub use crate::session::Visitor;
    pub use crate::widgets::*;

    /// A query without the fields that a form left blank.
    pub struct Query<T>(pub T);

    impl<T: serde::de::DeserializeOwned, S: Sync> axum::extract::FromRequestParts<S> for Query<T> {
        type Rejection = paxcast_registry::Error;

        async fn from_request_parts(parts: &mut axum::http::request::Parts, _: &S) -> Result<Self> {
            let filled = parts
                .uri
                .query()
                .unwrap_or_default()
                .split('&')
                .filter(|field| !field.ends_with('='));
            Ok(Self(paxcast_registry::http::parse_form(
                filled.collect::<Vec<_>>().join("&").as_bytes(),
            )?))
        }
    }

    #[derive(Deserialize)]
    pub struct Onward<T = String> {
        pub cursor: Option<T>,
    }

    /// Takes "there is none" for an answer.
    pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(paxcast_registry::Error::Refused(problem))
                if problem.code.status().is_client_error() =>
            {
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}
