//! The report of `paxcast series --plot`: one file, which needs no server.

use maud::{DOCTYPE, PreEscaped, html};

use crate::chart::Chart;
use crate::widgets::{card, heading, table};

/// `failed` has each series that was left out, with the reason.
pub fn page(
    title: &str,
    about: &str,
    charts: &[(String, Chart)],
    failed: &[(&str, &str)],
) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(crate::STYLE)) }
                script { (PreEscaped(crate::SCRIPT)) }
            }
            body { main.report {
                (heading(title, html! { (about) }, html! {}))
                @if !failed.is_empty() {
                    (card("Left out", table(&["Series", "Reason"], html! { @for (name, reason) in failed { tr { td { (name) } td.wrap { (reason) } } } })))
                }
                div.columns { @for (name, chart) in charts { (card(name, html! { (chart) })) } }
            } }
        }
    };
    page.into_string()
}
