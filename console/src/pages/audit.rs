//! The log, the last verification, and evidence.

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Redirect};
use strum::VariantArray;

use super::prelude::*;
use crate::session::{NoFields, Submitted};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    actor: String,
    kind: Option<EventKind>,
    subject: String,
    since: Option<Date>,
    until: Option<Date>,
    cursor: Option<String>,
}

impl Filter {
    fn to_api(&self) -> LogFilter {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        LogFilter {
            actor: given(&self.actor),
            kind: self.kind,
            subject: given(&self.subject),
            since: self.since.map(Time::start_of),
            until: self.until.map(Time::end_of),
            oldest_first: false,
        }
    }
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Query(filter): Query<Filter>,
) -> Result<Markup> {
    let record = match visitor.may(Permission::Audit) {
        true => html! {
            div.columns { (card("Last verification", verification(&console, &visitor).await?)) (card("Evidence", evidence_form(&visitor))) }
            (card("Log", log(&console, &filter).await?))
        },
        false => {
            html! { section.card { (empty("The log, verification and evidence are for approvers, auditors and admins.", "paxcast token create NAME --role auditor")) } }
        }
    };
    Ok(layout::page(
        &visitor,
        Section::Audit,
        "Audit",
        html! {
            (heading("Audit", html! { "What served when, from which data, on whose word, and that nothing was altered." }, html! {}))
            div.columns {
                (card("What served a key?", super::lineage::history_form("", Channel::default(), None)))
                (card("What did a file touch?", super::lineage::reach_form("")))
            }
            (record)
        },
    ))
}

async fn verification(console: &Console, visitor: &Visitor) -> Result<Markup> {
    let is_running = console.memos.verifying.try_lock().is_err();
    Ok(html! {
        @match console.auditor.last_verification().await? {
            None => (empty("Nothing has been verified yet.", "paxcast verify")),
            Some(LastVerification { at, by, report }) => {
                p { @if report.ok { (badge(Tone::Good, "nothing was altered")) } @else { (badge(Tone::Bad, count(report.findings.len(), "problem"))) } " " (moment(at)) " · " (by) }
                p.muted { "Checked " (whole(report.log_entries)) " log entries, " (count(report.versions, "version")) " and " (indicatif::BinaryBytes(report.bytes)) " in " (count(report.blobs, "blob")) "." }
                @for Finding { subject, problem } in report.findings.iter().take(20) { p.notice.bad { (subject) ": " (prose(problem)) } }
            },
        }
        @if is_running { p.muted data-waiting role="status" { "Verifying…" } } @else { (visitor.form("/console/audit/verify", html! { button { "Verify now" } })) }
    })
}

pub async fn verify(
    State(console): State<Console>,
    Submitted(visitor, NoFields {}): Submitted<NoFields>,
) -> Result<Redirect> {
    visitor.demand(&console, Permission::Audit, "verify").await?;
    if let Ok(turn) = console.memos.verifying.clone().try_lock_owned() {
        tokio::spawn(async move {
            if let Err(error) = console.auditor.verify(&visitor.caller, None).await {
                tracing::error!("cannot verify: {error}");
            }
            drop(turn);
        });
    }
    Ok(Redirect::to("/console/audit"))
}

fn evidence_form(visitor: &Visitor) -> Markup {
    html! {
        form.inline action="/console/audit/evidence" {
            label.grow { "Version, release or run" input.id name="subject" placeholder="SU100/Y/M@3, production@7 or run:12" required; }
            @if visitor.may(Permission::ReadData) { label.check { input type="checkbox" name="with_bytes" value="true"; "With its files" } }
            button { "Download" }
        }
        p.muted.small { "Anyone can check a bundle offline with " code { "paxcast verify --bundle FILE" } "." }
    }
}

pub async fn evidence(
    State(console): State<Console>,
    visitor: Visitor,
    Query(query): Query<EvidenceQuery>,
) -> Result<impl IntoResponse> {
    visitor.demand(&console, Permission::Audit, query.subject).await?;
    let name = query.subject.to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let bundle = console.auditor.evidence_for(&visitor.caller, query).await?;
    Ok(([(CONTENT_DISPOSITION, format!("attachment; filename=evidence-{name}.zip"))], bundle))
}

fn subject_link(subject: &str) -> Markup {
    let path = match (subject.parse(), subject.split_once(':')) {
        (Ok(Subject::Version(id)), _) => version_path(id),
        (Ok(Subject::Release(id)), _) => format!("/console/releases/{id}"),
        (_, Some((kind @ ("run" | "import" | "proposal"), number)))
            if number.parse::<i64>().is_ok() =>
        {
            format!("/console/{kind}s/{number}")
        }
        _ => return text(brief(subject)),
    };
    html! { a.id href=(path) { (subject) } }
}

async fn log(console: &Console, filter: &Filter) -> Result<Markup> {
    let entries = console.auditor.log(&filter.to_api(), &page_after(filter.cursor.clone())).await?;
    let (kind, [since, until]) =
        (or_blank(filter.kind), [filter.since, filter.until].map(or_blank));
    let kinds =
        [(String::new(), "any".into())].into_iter().chain(EventKind::VARIANTS.iter().map(option));
    Ok(html! {
        form.inline action="/console/audit" {
            label { "Actor" input name="actor" value=(filter.actor); }
            (select("Kind", "kind", kinds, &kind))
            label { "Subject" input.id name="subject" value=(filter.subject) placeholder="SU100/Y/M"; }
            label { "From" input type="date" name="since" value=(since); }
            label { "To" input type="date" name="until" value=(until); }
            button { "Filter" }
        }
        @if entries.items.is_empty() { p.muted { "No entry matches." } } @else {
            (table(&[">Entry", "Time", "Actor", "Kind", "Subject", "Why"], html! { @for entry in &entries.items { tr {
                td.number title=(entry.hash) { (entry.seq) }
                td { (moment(entry.at)) }
                td { (entry.actor) }
                td { (entry.kind.replace('_', " ")) }
                td { (subject_link(&entry.subject)) }
                td.wrap { (brief(entry.reason())) }
            } } }))
        }
        (older("/console/audit", &[("actor", &filter.actor), ("kind", &kind), ("subject", &filter.subject), ("since", &since), ("until", &until)], &entries.next_cursor))
    })
}
