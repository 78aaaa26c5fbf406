//! Where the bookings came from, and how the streams are keeping up.

use super::prelude::*;

const REJECTS_SHOWN: u32 = 20;

pub fn import_link(import: &Import) -> Markup {
    html! { a href={ "/console/imports/" (import.import) } { (brief(&import.name)) } }
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Query(Onward { cursor }): Query<Onward>,
) -> Result<Markup> {
    let bookings = &console.serving.bookings;
    let (imports, streams) = (
        bookings.imports(&ImportFilter::default(), &page_after(cursor)).await?,
        bookings.streams(&StreamFilter::default()).await?,
    );
    // A reason quotes its message, which is data.
    let rejects = match visitor.may(Permission::ReadData) {
        true => {
            bookings
                .rejects(
                    &StreamFilter::default(),
                    &Paging { cursor: None, limit: Some(REJECTS_SHOWN) },
                )
                .await?
                .items
        }
        false => Vec::new(),
    };
    Ok(layout::page(
        &visitor,
        Section::Bookings,
        "Bookings",
        html! {
            (heading("Bookings", html! { "Files, databases and Kafka topics, in the order in which they were stored." }, html! {}))
            (card("Streams", html! {
                @if streams.is_empty() { (empty("Nothing consumes a topic.", "paxcast bookings consume TOPIC --brokers HOST:9092")) } @else {
                    (table(&["Group", "Topic", ">Partition", ">Next offset", ">Lag, messages", ">Rejects", "Last heard"], html! { @for stream in streams.iter().take(5 * PAGE_ROWS) { tr {
                        td { (stream.group) }
                        td { (stream.topic) }
                        @for number in [stream.partition.into(), stream.next, stream.lag] { td.number { (whole(number)) } }
                        td.number { @if stream.rejects > 0 { (badge(Tone::Bad, whole(stream.rejects))) } @else { "0" } }
                        td { (moment(stream.seen_at)) }
                    } } }))
                }
            }))
            @if !rejects.is_empty() {
                (card("Messages that could not be read", html! {
                    (table(&["Topic", ">Partition", ">Offset", "Reason"], html! { @for reject in &rejects { tr {
                        td { (reject.topic) } td.number { (reject.partition) } td.number { (reject.offset) } td.wrap { (brief(&reject.reason)) }
                    } } }))
                    p.muted.small { code { "paxcast bookings rejects" } " lists all, and " code { "paxcast bookings retry --mapping FILE" } " reads them again." }
                }))
            }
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
                ("Read from", text(or_blank(import.source.as_ref()))),
                ("Digest", html! { code { (import.dataset) } }),
                ("Rows", text(format!("{} of {}; {} repeated, {} rejected", whole(import.rows), import.kind, whole(import.repeats), whole(import.rejected)))),
                ("Departing", text(import.departures)),
                ("Booked", text(import.booked)),
            ])) }
        },
    ))
}
