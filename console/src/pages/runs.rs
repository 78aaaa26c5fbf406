//! Runs, their progress, their failures and their files.

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;

use super::prelude::*;

fn progress(run: &Run) -> Markup {
    html! {
        progress value=(run.flights_done) max=(run.flights.max(1)) data-waiting[run.status == RunStatus::Running] aria-label="Flights done" {}
        " " (whole(run.flights_done)) " of " (whole(run.flights))
    }
}

fn downloads(run: &Run, class: &str) -> Markup {
    html! { @if run.status == RunStatus::Complete && run.expired_at.is_none() {
        @for (format, name) in [("csv", "CSV"), ("parquet", "Parquet")] { a class=(class) href={ "/console/runs/" (run.run) "/export?format=" (format) } { (name) } " " }
    } }
}

pub async fn list(
    State(console): State<Console>,
    visitor: Visitor,
    Query(Onward { cursor }): Query<Onward>,
) -> Result<Markup> {
    let runs = console.serving.runs(&page_after(cursor)).await?;
    Ok(layout::page(
        &visitor,
        Section::Runs,
        "Runs",
        html! {
            (heading("Runs", html! { "Each forecasts every open departure, pinned to one release and one state of the bookings." }, html! {}))
            section.card {
                @if runs.items.is_empty() { (empty("No runs yet.", "paxcast run")) } @else {
                    (table(&["Run", "Status", "As of", "Release", "Flights", ">Keys", ">Failed", "Started", "Download"], html! {
                        @for run in &runs.items { tr {
                            td { (run_link(run.run)) }
                            td { (run_badge(run)) }
                            td { (run.as_of) }
                            td { (release_link(run.channel, run.release)) }
                            td { (progress(run)) }
                            td.number { (whole(run.keys)) }
                            td.number { @if run.keys_failed > 0 { (badge(Tone::Bad, whole(run.keys_failed))) } @else { "0" } }
                            td { (moment(run.started_at)) " · " (run.started_by) }
                            td { (downloads(run, "spaced")) }
                        } }
                    }))
                }
                (older("/console/runs", &[], &runs.next_cursor))
            }
        },
    ))
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Path(number): Path<i64>,
    Query(Onward { cursor }): Query<Onward>,
) -> Result<Markup> {
    let (run, title) = (console.serving.run(number).await?, format!("Run {number}"));
    let failures = console.serving.run_failures(number, &page_after(cursor)).await?;
    let actions = html! {
        (downloads(&run, "button"))
        @if visitor.may(Permission::Audit) && run.digest.is_some() { a.button href=(evidence_path(Subject::Run(number))) { "Download evidence" } }
    };
    Ok(layout::page(
        &visitor,
        Section::Runs,
        &title,
        html! {
            (heading(html! { (title) (run_badge(&run)) }, html! { "Started by " (run.started_by) " on " (moment(run.started_at)) }, actions))
            @if run.allow_later_cutoff { p.notice.warn { "Versions that saw data after the as-of date were allowed." } }
            section.card { (facts([
                ("As of", html! { (run.as_of) ", for the next " (count(run.days, "day")) }),
                ("Pinned to", html! { (release_link(run.channel, run.release)) " and state " (run.state) " of the bookings" }),
                ("Flights", progress(&run)),
                ("Keys forecast", text(whole(run.keys))),
                ("Without a cut-off", text(or_blank((run.keys_without_cutoff > 0).then(|| count(run.keys_without_cutoff, "key") + ", whose versions may have seen later data")))),
                ("Took", text(or_blank(run.finished_at.map(|end| format!("{:.1} s", (end.0 - run.started_at.0).as_seconds_f64()))))),
                ("Digest", html! { @if let Some(digest) = run.digest { code { (digest) } } }),
            ])) }
            section.card #failures {
                h2 { (count(run.keys_failed, "failure")) }
                @if !failures.items.is_empty() {
                    (table(&["Key", "Code", "Reason"], html! { @for failure in &failures.items { tr {
                        td { (key_link(failure.key, run.channel)) } td { code { (failure.code) } } td.wrap { (prose(&failure.message)) }
                    } } }))
                }
                (older(&format!("/console/runs/{number}"), &[], &failures.next_cursor))
            }
        },
    ))
}

pub async fn export(
    State(console): State<Console>,
    _: Visitor,
    Path(run): Path<i64>,
    Query(ExportQuery { format }): Query<ExportQuery>,
) -> Result<impl IntoResponse> {
    let format = format.unwrap_or(FileFormat::Csv);
    let name = [(CONTENT_DISPOSITION, format!("attachment; filename=run-{run}.{format}"))];
    Ok((name, console.serving.export_run(run, format).await?))
}
