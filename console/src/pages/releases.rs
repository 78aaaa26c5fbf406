//! A channel's timeline, one release, and the difference between any two.

use super::fleet::channels_in_use;
use super::prelude::*;

#[derive(Deserialize)]
pub struct Choice {
    channel: Option<Channel>,
    cursor: Option<String>,
}

fn rollback_path(channel: Channel, to: Option<i32>) -> String {
    link_to(&format!("/console/rollback/{channel}"), &[("to", &or_blank(to))])
}

pub fn authors(release: &Release) -> Markup {
    html! { (release.released_by) @if let Some(by) = &release.approved_by { ", approved by " (by) } }
}

fn diff_form(from: &str, to: &str) -> Markup {
    html! { form.inline action="/console/diff" {
        label { "From" input.id name="from" value=(from) required; }
        label { "To" input.id name="to" value=(to) required; }
        button { "Compare" }
    } }
}

pub async fn timeline(
    State(console): State<Console>,
    visitor: Visitor,
    Query(choice): Query<Choice>,
) -> Result<Markup> {
    let (channel, channels) =
        (choice.channel.unwrap_or_default(), channels_in_use(&console).await?);
    let current = channels
        .iter()
        .find(|summary| summary.channel == channel)
        .map_or(0, |summary| summary.release);
    let releases = console.registry.releases(channel, &page_after(choice.cursor)).await?;
    let proposals = super::proposals::list(&console).await?;
    let other = channels
        .iter()
        .find(|summary| summary.channel != channel)
        .map_or("staging", |summary| summary.channel.as_str());
    Ok(layout::page(
        &visitor,
        Section::Releases,
        "Releases",
        html! {
            (heading("Releases", html! { "Each is one atomic change to a channel. A rollback is a new release." }, diff_form(channel.as_str(), other)))
            (proposals)
            section.card {
                h2 { "Timeline" span.tabs { @for summary in &channels {
                    a href=(link_to("/console/releases", &[("channel", &summary.channel)])) aria-current=[(summary.channel == channel).then_some("true")] { (summary.channel) }
                } } }
                @if releases.items.is_empty() { (empty("Nothing has been released.", &format!("paxcast promote {channel} --latest"))) }
                ol.timeline { @for release in &releases.items {
                    li.current[release.release == current] {
                        div {
                            p {
                                (release_link(channel, release.release))
                                @if release.release == current { (badge(Tone::Good, "in service")) }
                                @if let Some(restored) = release.restores { (badge(Tone::Warn, format!("rollback to {restored}"))) }
                                span { (route_counts(release.added, release.changed, release.removed)) }
                            }
                            @if let Some(reason) = &release.reason { p.note { (brief(reason)) } }
                            p.muted.small { span { (moment(release.released_at)) " · " (authors(release)) } }
                        }
                        @if visitor.may(Permission::Release) && current > 1 {
                            @if release.release == current { a.button href=(rollback_path(channel, None)) { "Roll back…" } }
                            @else { a.small href=(rollback_path(channel, Some(release.release))) { "Restore…" } }
                        }
                    }
                } }
                (older("/console/releases", &[("channel", &channel)], &releases.next_cursor))
            }
        },
    ))
}

pub async fn release(
    State(console): State<Console>,
    visitor: Visitor,
    Path(id): Path<ReleaseId>,
    Query(Onward { cursor }): Query<Onward>,
) -> Result<Markup> {
    let release = console.registry.find_release(id).await?;
    let (channel, id) = (id.channel, ReleaseId { release: Some(release.release), ..id });
    let changes =
        console.registry.release_changes(channel, release.release, &page_after(cursor)).await?;
    let about = html! { "Released by " (authors(&release)) " on " (moment(release.released_at)) };
    let actions = html! {
        a.button href=(link_to("/console/releases", &[("channel", &channel)])) { "Timeline" }
        @if visitor.may(Permission::Audit) { a.button href=(evidence_path(Subject::Release(id))) { "Download evidence" } }
    };
    Ok(layout::page(
        &visitor,
        Section::Releases,
        &id.to_string(),
        html! {
            (heading(html! { span.id { (id) } }, about, actions))
            @if let Some(reason) = &release.reason { p.notice.note { (reason) } }
            @if let Some(restored) = release.restores { p.notice.warn { "A rollback to the routes of release " (restored) "." } }
            (card(html! { "Routes: " (route_counts(release.added, release.changed, release.removed)) }, html! {
                (changes_table(&changes.items))
                (older(&release_path(channel, release.release), &[], &changes.next_cursor))
            }))
        },
    ))
}

pub async fn diff(
    State(console): State<Console>,
    visitor: Visitor,
    Query(DiffQuery { from, to }): Query<DiffQuery>,
    Query(Onward { cursor }): Query<Onward<usize>>,
) -> Result<Markup> {
    let registry = console.registry.clone();
    let (from, to) = (registry.pin_release(from).await?, registry.pin_release(to).await?);
    let diff = console
        .memos
        .diffs
        .get(format!("{from} {to}"), console.now().await?.forever(), async move {
            registry.diff(from, to).await
        })
        .await;
    Ok(layout::page(
        &visitor,
        Section::Releases,
        "Difference",
        html! {
            (heading("Difference", html! { "From " (from) " to " (to) }, diff_form(&from.to_string(), &to.to_string())))
            section.card { (diff.show(|diff| {
                let (changes, next) = slice_page(&diff.changes, cursor);
                html! {
                    h2 { (count(diff.changes.len(), "change")) }
                    @if !changes.is_empty() { (changes_table(changes)) }
                    (older("/console/diff", &[("from", &from), ("to", &to)], &next))
                }
            })) }
        },
    ))
}
