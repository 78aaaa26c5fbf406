//! What served a key, and what a file touched.

use super::prelude::*;

const LINKS_SHOWN: usize = 200;

#[derive(Deserialize)]
pub struct Question {
    key: Key,
    channel: Option<Channel>,
    at: Option<Time>,
    cursor: Option<usize>,
}

pub fn history_form(key: &str, channel: Channel, at: Option<Time>) -> Markup {
    html! { form.inline action="/console/audit/history" {
        label.grow { "Key" input.id name="key" value=(key) placeholder="SU100/Y/M" size="10" required; }
        label { "Channel" input name="channel" value=(channel) size="9"; }
        label { "At (UTC), or ever" input type="datetime-local" step="1" name="at" value=(or_blank(at.map(|at| at.0.format("%Y-%m-%dT%H:%M:%S")))); }
        button { "Ask" }
    } }
}

pub async fn history(
    State(console): State<Console>,
    visitor: Visitor,
    Query(Question { key, channel, at, cursor }): Query<Question>,
) -> Result<Markup> {
    let mut history =
        console.auditor.history(key, HistoryQuery { channel, at, ..Default::default() }).await?;
    history.periods.reverse();
    let (channel, (periods, next)) = (history.channel, slice_page(&history.periods, cursor));
    let about = html! { "In " (channel) @if let Some(at) = at { ", on " (moment(at)) } };
    Ok(layout::page(
        &visitor,
        Section::Audit,
        &format!("What served {key}"),
        html! {
            (heading(html! { span { "What served " (key_link(key, channel)) } }, about, history_form(&key.to_string(), channel, at)))
            section.card {
                @if periods.is_empty() { p.muted { "Nothing served it then." } } @else {
                    (table(&["From", "Until", "Version", "Release", "By", "Reason"], html! { @for Period { release, until, version } in periods { tr {
                        td { (moment(release.released_at)) }
                        td { @match until { Some(until) => (moment(*until)), None => "now" } }
                        td { @match version { Some(version) => (version_link(version.id())), None => span.muted { "no version" } } }
                        td { (release_link(channel, release.release)) }
                        td { (super::releases::authors(release)) }
                        td.wrap { (brief(release.reason.as_deref().unwrap_or_default())) }
                    } } }))
                }
                (older("/console/audit/history", &[("key", &key), ("channel", &channel), ("at", &or_blank(at))], &next))
            }
        },
    ))
}

#[derive(Deserialize)]
pub struct File {
    digest: Digest,
}

pub fn reach_form(digest: &str) -> Markup {
    html! { form.inline action="/console/audit/reach" {
        label.grow { "The SHA-256 of a dataset, export or model file" input.id name="digest" value=(digest) placeholder="sha256:…" required; }
        button { "Ask" }
    } }
}

fn links<T>(noun: &str, items: &[T], link: impl Fn(&T) -> Markup) -> Markup {
    card(
        count(items.len(), noun),
        html! {
            @if !items.is_empty() { div.chips { @for item in items.iter().take(LINKS_SHOWN) { span { (link(item)) } } } }
            @if items.len() > LINKS_SHOWN { p.muted.small { "These are the first " (LINKS_SHOWN) ". " code { "paxcast impact DIGEST --csv" } " lists all." } }
        },
    )
}

pub async fn reach(
    State(console): State<Console>,
    visitor: Visitor,
    Query(File { digest }): Query<File>,
) -> Result<Markup> {
    let auditor = console.auditor.clone();
    let impact = console
        .memos
        .impacts
        .get(digest, console.now().await?, async move { auditor.impact(digest).await })
        .await;
    Ok(layout::page(
        &visitor,
        Section::Audit,
        "A file's reach",
        html! {
            (heading("A file's reach", html! { code { (digest) } }, html! {}))
            (impact.show(|impact| html! {
                @if impact.imports.is_empty() && impact.versions.is_empty() { p.notice { "Nothing here was made from this file." } }
                @else if impact.in_service.is_empty() { p.notice { "No version that was made from it is in service." } }
                @else { (links("live route", &impact.in_service, |serves| html! { (version_link(serves.version)) " in " (serves.channel) })) }
                (links("import", &impact.imports, super::bookings::import_link))
                (links("version", &impact.versions, |id| version_link(*id)))
                (links("release", &impact.releases, |id| release_link(id.channel, id.release.unwrap_or(0))))
                (links("run", &impact.runs, |run| run_link(*run)))
            }))
        },
    ))
}
