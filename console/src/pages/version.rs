//! One version: what it is, when it served, and where it came from.

use serde_json::Value;

use super::prelude::*;

/// A longer value is folded away, and cut. `paxcast show` has it whole.
const LONGEST_VALUE: usize = 60;

#[derive(Deserialize)]
pub struct Choice {
    with: Option<VersionId>,
}

fn value(shown: &Value) -> Markup {
    let text = shown.as_str().map_or_else(|| shown.to_string(), Into::into);
    match (shown, text.parse()) {
        (Value::Null, _) => html! { span.muted { "–" } },
        (_, Ok(hash)) => digest(hash),
        (Value::Array(items), _)
            if (1..=4).contains(&items.len()) && items.iter().all(Value::is_string) =>
        {
            html! { @for (place, item) in items.iter().enumerate() { @if place > 0 { ", " } (value(item)) } }
        }
        (Value::Array(items), _) if text.len() > LONGEST_VALUE => {
            html! { details { summary { (count(items.len(), "item")) } code { (brief(&text)) } } }
        }
        _ => {
            html! { (brief(text.strip_suffix(".0").filter(|_| shown.is_number()).unwrap_or(&text))) }
        }
    }
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Path(id): Path<VersionId>,
    Query(Choice { with }): Query<Choice>,
) -> Result<Markup> {
    let lineage = console.auditor.version_lineage(id).await?;
    let Version { summary, manifest, routes, quarantined, freed } = &lineage.version;
    let Annotations { tags, metrics, note } = &summary.annotations;
    let other = with.or((id.version > 1).then_some(VersionId { version: id.version - 1, ..id }));
    let comparison = match other {
        Some(other) => Some(console.registry.compare(other, id).await?),
        None => None,
    };
    let title = html! {
        span.id { (id) }
        @for route in routes { (badge(Tone::Good, format!("serves in {}", route.channel))) }
        @if *quarantined { (badge(Tone::Bad, "in quarantine")) }
        @if *freed { (badge(Tone::Warn, "files freed")) }
    };
    let about = html! { (summary.family) ", published by " (summary.published_by) " on " (moment(summary.published_at)) };
    let actions = html! {
        @if let Some(flight) = id.scope.flight() { a.button href={ "/console/flights/" (flight) } { "Flight " (flight) } }
        @if visitor.may(Permission::Audit) { a.button href=(evidence_path(Subject::Version(id))) { "Download evidence" } }
    };
    Ok(layout::page(
        &visitor,
        Section::Fleet,
        &id.to_string(),
        html! {
            (heading(title, about, actions))
            @if let Some(note) = note { p.notice.note { (note) } }
            (card("Lineage", super::graph::draw(&lineage)))
            div.columns {
                div {
                    (card("Provenance", facts([
                        ("Digest", html! { code { (summary.digest) } }),
                        ("Weights", html! { @if let Some(weights) = manifest.weights { code { (weights) } } }),
                        ("Input", text(or_blank(manifest.input_kind))),
                        ("Data cut-off", text(manifest.cutoff.map_or("not recorded".into(), |date| date.to_string()))),
                        ("Code", text(or_blank(manifest.code_revision.as_ref()))),
                        ("Library", text(or_blank(manifest.library_version.as_ref()))),
                        ("Tags", html! { @for (name, value) in tags.iter().take(PAGE_ROWS) { span.tag { (name) "=" (value) } } }),
                    ])))
                    (card("Scores", html! {
                        @if metrics.is_empty() { (empty("No scores were recorded.", &format!("paxcast annotate '{id}' --metric wape=11.2"))) }
                        (facts(metrics.iter().map(|(name, score)| (name.as_str(), text((score * 1e4).round() / 1e4)))))
                    }))
                    (card("When it served", service(id, &lineage.service)))
                }
                div {
                    (card("Datasets", datasets(&manifest.datasets)))
                    (card("Hyperparameters", html! {
                        @if manifest.hyperparameters.is_empty() { p.muted { "None were recorded." } }
                        (facts(manifest.hyperparameters.iter().filter(|(_, setting)| !setting.is_null()).take(PAGE_ROWS).map(|(name, setting)| (name.as_str(), value(setting)))))
                    }))
                }
            }
            section.card #comparison {
                h2 { "Comparison" form.inline action={ (version_path(id)) "#comparison" } {
                    input.id name="with" value=(or_blank(other)) placeholder="SU100/Y/M@2" aria-label="Another version" required; button { "Compare" }
                } }
                @match &comparison {
                    None => p.muted { "This is its scope's first version. Name any other to compare with." },
                    Some(Comparison { differences, .. }) if differences.is_empty() => p.muted { "They do not differ." },
                    Some(Comparison { a, b, differences }) => (table(&["Field", &a.to_string(), &b.to_string()], html! {
                        @for each in differences.iter().take(PAGE_ROWS) { tr { td { (each.field) } td.wrap { (value(&each.a)) } td.wrap { (value(&each.b)) } } }
                    })),
                }
            }
        },
    ))
}

fn service(id: VersionId, spans: &[ServiceSpan]) -> Markup {
    if spans.is_empty() {
        return empty("It has never been released.", &format!("paxcast promote staging '{id}'"));
    }
    table(
        &["Release", "From", "Until", "Departures"],
        html! {
            @for span in spans.iter().take(PAGE_ROWS) { tr {
                td { (release_link(span.channel, span.release)) }
                td { (moment(span.since)) }
                td { @match span.until { Some(until) => (moment(until)), None => "now" } }
                td { @if span.departures.is_all() { span.muted { "all" } } @else { (span.departures) } }
            } }
        },
    )
}

fn datasets(datasets: &[DatasetUse]) -> Markup {
    if datasets.is_empty() {
        return empty(
            "No dataset was recorded.",
            "paxcast publish SCOPE PATH --dataset train=FILE",
        );
    }
    table(
        &["Role", "Name", ">Size", "Digest"],
        html! {
            @for dataset in datasets.iter().take(PAGE_ROWS) { tr {
                td { (dataset.role) }
                td.wrap { a href=(reach_path(dataset.digest)) { (dataset.name) } }
                td.number { (indicatif::BinaryBytes(dataset.size)) }
                td { (digest(dataset.digest)) }
            } }
        },
    )
}
