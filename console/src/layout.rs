//! What surrounds every page.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use paxcast_api::{Problem, problem};
use paxcast_registry::Error;

use crate::session::Visitor;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Fleet,
    Releases,
    Runs,
    Bookings,
    Audit,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Fleet, "Fleet", "/console"),
    (Section::Releases, "Releases", "/console/releases"),
    (Section::Runs, "Runs", "/console/runs"),
    (Section::Bookings, "Bookings", "/console/bookings"),
    (Section::Audit, "Audit", "/console/audit"),
];

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · paxcast" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script src="/console/console.js" {}
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="/console" { img src="/console/icon.svg" alt="" width="20" height="20"; "paxcast" } }
}

pub fn page(visitor: &Visitor, section: Section, title: &str, content: Markup) -> Markup {
    document(
        title,
        html! {
            a.skip href="#content" { "Skip to the content" }
            header.top {
                (brand())
                nav aria-label="Sections" {
                    @for (own, name, path) in SECTIONS { a href=(path) aria-current=[(own == section).then_some("page")] { (name) } }
                }
                form role="search" action="/console/flights" {
                    input #search type="search" name="q" placeholder="Find a flight  /" aria-label="Find a flight";
                }
                span.who { (visitor.caller.owner) " · " (visitor.caller.role) }
                button.quiet #theme type="button" aria-label="Switch between light and dark" { "◐" }
                (visitor.form("/console/sign-out", html! { button.quiet { "Sign out" } }))
            }
            main #content { (content) }
        },
    )
}

/// A page that needs no session.
pub fn bare(title: &str, content: Markup) -> Markup {
    document(title, html! { main.bare { (brand()) section.card { (content) } } })
}

pub async fn not_found(_: Visitor) -> Error {
    problem!(NotFound, "the console has no such page").into()
}

/// Operations and extractors refuse with the API's JSON, which this turns into a page.
pub async fn errors_as_pages(response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Problem>().cloned() else { return response };
    let title = response.status().canonical_reason().unwrap_or("Error");
    let page = bare(
        title,
        html! {
            h1 { (title) }
            p role="alert" { (crate::widgets::prose(&problem.message)) }
            @if let Some(id) = &problem.request_id { p.muted { "Request " code { (id) } } }
            p { a href="/console" { "Back to the fleet" } }
        },
    );
    (response.status(), axum::Extension(problem), page).into_response()
}
