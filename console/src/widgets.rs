//! Small pieces that many pages use. All text goes through `maud`, which escapes it.

use std::fmt::Display;

use maud::{Markup, Render, html};
pub use paxcast_api::prose::{count, or_blank};
use paxcast_api::*;

/// Rows of a long table on one page.
pub const PAGE_ROWS: usize = 100;

/// Leaves out the fields that are empty.
pub fn link_to(path: &str, fields: &[(&str, &dyn Display)]) -> String {
    let fields = fields
        .iter()
        .map(|(name, value)| (name, value.to_string()))
        .filter(|(_, value)| !value.is_empty());
    let query = serde_html_form::to_string(fields.collect::<Vec<_>>()).unwrap_or_default();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub fn page_after(cursor: Option<String>) -> Paging {
    Paging { cursor, limit: Some(PAGE_ROWS as u32) }
}

pub fn older(path: &str, fields: &[(&str, &dyn Display)], cursor: &Option<String>) -> Markup {
    html! {
        @if let Some(cursor) = cursor {
            p.more { a rel="next" href=(link_to(path, &[fields, &[("cursor", cursor)]].concat())) { "Next page →" } }
        }
    }
}

pub fn whole(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{}{}", if number < 0 { "−" } else { "" }, indicatif::HumanCount(number.unsigned_abs()))
}

pub fn figure(value: Option<impl Into<f64>>, decimals: usize) -> String {
    value.map_or("–".into(), |value| format!("{:.decimals$}", value.into()))
}

pub fn moment(time: Time) -> Markup {
    html! { time datetime=(time) title=(time) { (time.0.format("%Y-%m-%d %H:%M UTC")) } }
}

/// A message, with its `commands` set as code.
pub fn prose(text: &str) -> Markup {
    html! { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn digest(digest: Digest) -> Markup {
    html! { code title=(digest) { (digest.short()) } }
}

pub fn version_path(id: VersionId) -> String {
    format!("/console/versions/{id}")
}

pub fn version_link(id: VersionId) -> Markup {
    html! { a.id href=(version_path(id)) { (id) } }
}

pub fn release_path(channel: Channel, release: i32) -> String {
    format!("/console/releases/{channel}@{release}")
}

pub fn release_link(channel: Channel, release: i32) -> Markup {
    html! { @if release > 0 { a.id href=(release_path(channel, release)) { (channel) "@" (release) } } @else { (channel) } }
}

pub fn run_link(run: i64) -> Markup {
    html! { a href={ "/console/runs/" (run) } { "Run " (run) } }
}

pub fn key_link(key: Key, channel: Channel) -> Markup {
    let class = paxcast_forecasting::label(key);
    html! { a.id href=(link_to(&format!("/console/flights/{}", key.flight), &[("class", &class), ("channel", &channel)])) { (key) } }
}

pub fn reach_path(digest: Digest) -> String {
    link_to("/console/audit/reach", &[("digest", &digest)])
}

pub fn evidence_path(subject: Subject) -> String {
    link_to("/console/audit/evidence", &[("subject", &subject)])
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

pub fn badge(tone: Tone, text: impl Display) -> Markup {
    html! { span.badge.(["plain", "good", "warn", "bad"][tone as usize]) { (text) } }
}

pub fn run_badge(run: &Run) -> Markup {
    match run.status {
        RunStatus::Complete if run.expired_at.is_some() => badge(Tone::Plain, "expired"),
        RunStatus::Complete => badge(Tone::Good, run.status),
        RunStatus::Running => badge(Tone::Warn, run.status),
        RunStatus::Failed => badge(Tone::Bad, run.status),
        RunStatus::Cancelled => badge(Tone::Plain, run.status),
    }
}

pub fn route_counts(added: i32, changed: i32, removed: i32) -> String {
    let parts = [(added, "added"), (changed, "changed"), (removed, "removed")]
        .into_iter()
        .filter(|(routes, _)| *routes > 0);
    parts.map(|(routes, how)| format!("{} {how}", whole(routes))).collect::<Vec<_>>().join(", ")
}

pub fn heading(title: impl Render, about: Markup, actions: Markup) -> Markup {
    html! { header.heading { div { h1 { (title) } p.muted { (about) } } div.actions { (actions) } } }
}

pub fn card(title: impl Render, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

/// Says what is missing, and gives the command that makes it.
pub fn empty(text: &str, command: &str) -> Markup {
    html! { div.empty { p { (text) } pre { (command) } } }
}

/// A heading that starts with `>` is of a column of numbers.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" { table {
            thead { tr { @for name in headings { th.number[name.starts_with('>')] scope="col" { (name.trim_start_matches('>')) } } } }
            tbody { (rows) }
        } }
    }
}

/// Labelled values, without those that are empty.
pub fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl.facts { @for (label, value) in rows { @if !value.0.is_empty() { dt { (label) } dd { (value) } } } } }
}

pub fn text(value: impl Display) -> Markup {
    html! { (value) }
}

pub fn select(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (String, String)>,
    chosen: &str,
) -> Markup {
    html! { label { (label) select name=(name) { @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } } } } }
}

pub fn option(value: impl Display) -> (String, String) {
    (value.to_string(), value.to_string())
}

/// One page of a release's or a proposal's changes.
pub fn changes_table(changes: &[RouteChange]) -> Markup {
    let version = |scope, version: Option<i32>| match version {
        Some(version) => version_link(VersionId { scope, version }),
        None => html! { span.muted { "no route" } },
    };
    table(
        &["Scope", "Departures", "Before", "After", ""],
        html! {
            @for &RouteChange { scope, departures, before, after } in changes { tr {
                td.id { (scope) }
                td { @if departures.is_all() { span.muted { "all" } } @else { (departures) } }
                td { (version(scope, before)) }
                td { (version(scope, after)) }
                td { @if let (Some(before), Some(version)) = (before, after) {
                    a href={ (link_to(&version_path(VersionId { scope, version }), &[("with", &VersionId { scope, version: before })])) "#comparison" } { "Compare" }
                } }
            } }
        },
    )
}

/// The page of a list in memory that starts at a cursor.
pub fn slice_page<T>(all: &[T], cursor: Option<usize>) -> (&[T], Option<String>) {
    let rest = all.get(cursor.unwrap_or(0)..).unwrap_or_default();
    let next = (rest.len() > PAGE_ROWS).then(|| (cursor.unwrap_or(0) + PAGE_ROWS).to_string());
    (&rest[..rest.len().min(PAGE_ROWS)], next)
}

/// The start of a text that may be long, for a list.
pub fn brief(text: &str) -> String {
    cut(text, 200)
}

pub fn cut(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
