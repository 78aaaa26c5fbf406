//! Where the bookings came from, and how the streams are keeping up.

use super::prelude::*;

pub fn import_link(import: &Import) -> Markup {
    html! { a href={ "/console/imports/" (import.import) } { (brief(&import.name)) } }
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Query(Cursor { cursor }): Query<Cursor>,
) -> Result<Markup> {
    let bookings = &console.serving.bookings;
    let imports = bookings.imports(&page_after(cursor)).await?;
    Ok(layout::page(
        &visitor,
        Section::Bookings,
        "Bookings",
        html! {
            (heading("Bookings", html! { "Files, databases and Kafka topics, in the order in which they were stored." }, html! {}))
            (card("Imports", html! {
                @if imports.items.is_empty() { (empty("No bookings yet.", "paxcast bookings import FILE")) } @else {
                    (table(&[">Import", "Source", "Kind", ">Rows", "Booked", "Stored"], html! { @for import in &imports.items { tr {
                        td.number { (import.import) }
                        td.wrap { (import_link(import)) @if import.withdrawn.is_some() { " " (badge(Tone::Bad, "withdrawn")) } }
                        td { (import.kind) }
                        td.number { (whole(import.rows)) }
                        td { (import.booked) }
                        td { (moment(import.imported_at)) " · " (import.imported_by) }
                    } } }))
                }
                (older("/console/bookings", &[], &imports.next_cursor))
            }))
        },
    ))
}

pub async fn import(
    State(console): State<Console>,
    visitor: Visitor,
    Path(number): Path<i64>,
) -> Result<Markup> {
    let (import, title) =
        (console.serving.bookings.find_import(number).await?, format!("Import {number}"));
    let about = html! { "Stored by " (import.imported_by) " on " (moment(import.imported_at)) };
    let withdrawn = html! { @if import.withdrawn.is_some() { (badge(Tone::Bad, "withdrawn")) } };
    Ok(layout::page(
        &visitor,
        Section::Bookings,
        &title,
        html! {
            (heading(html! { (title) (withdrawn) }, about, html! { a.button href=(reach_path(import.dataset)) { "What did it touch?" } }))
            section.card { (facts([
                ("Source", text(&import.name)),
                ("Digest", html! { code { (import.dataset) } }),
                ("Rows", text(format!("{} of {}; {} repeated, {} rejected", whole(import.rows), import.kind, whole(import.repeats), whole(import.rejected)))),
                ("Departing", text(import.departures)),
                ("Booked", text(import.booked)),
            ])) }
        },
    ))
}
