//! Finding a flight.

use axum::response::{IntoResponse, Redirect, Response};

use super::prelude::*;

const SHOWN: usize = 600;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Query(Search { q }): Query<Search>,
) -> Result<Response> {
    let (flights, name) =
        (console.serving.flights().await?, q.split('/').next().unwrap_or_default());
    if let Some(flight) = name.parse::<Flight>().ok().filter(|flight| flights.contains(flight)) {
        return Ok(Redirect::to(&format!("/console/flights/{flight}")).into_response());
    }
    let part = name.replace(' ', "").to_uppercase();
    let matching: Vec<_> =
        flights.iter().filter(|flight| flight.as_str().contains(&part)).collect();
    let about = html! { (count(matching.len(), "flight")) @if !part.is_empty() { " with “" (q) "”" } @if matching.len() > SHOWN { "; these are the first " (SHOWN) } };
    let page = layout::page(
        &visitor,
        Section::Fleet,
        "Flights",
        html! {
            (heading("Flights", about, html! {}))
            section.card {
                @if matching.is_empty() { (empty("No such flight has bookings or a route.", "paxcast bookings import FILE")) }
                div.chips { @for flight in matching.iter().take(SHOWN) { a.id href={ "/console/flights/" (flight) } { (flight) } } }
            }
        },
    );
    Ok(page.into_response())
}
