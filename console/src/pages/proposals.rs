//! Releases that wait for a second person.

use futures::future::join_all;

use super::prelude::*;
use crate::memo::Now;

const LISTED: usize = 8;

fn status_badge(status: ProposalStatus) -> Markup {
    let tone = match status {
        ProposalStatus::Open => Tone::Warn,
        ProposalStatus::Approved => Tone::Good,
        ProposalStatus::Rejected | ProposalStatus::Stale => Tone::Plain,
    };
    badge(tone, status)
}

pub async fn accuracy_change(console: &Console, now: Now, proposal: i64) -> Markup {
    let registry = console.registry.clone();
    let change = console
        .memos
        .score_changes
        .get(proposal, now, async move { registry.score_change(proposal).await })
        .await;
    change.show(|change| match change {
        None => html! { span.muted { "no scores to compare" } },
        Some(ScoreChange { metric, routes, before, after }) => {
            let (tone, word) = match after - before {
                ..-0.005 => (Tone::Good, "lower"),
                0.005.. => (Tone::Bad, "higher"),
                _ => (Tone::Plain, "the same"),
            };
            html! { (metric) " " (format!("{before:.2} → {after:.2}")) " " (badge(tone, word)) " " span.muted { "mean of " (count(*routes, "route")) ", each as scored when trained" } }
        }
    })
}

/// The open ones, and then the latest of the others.
pub async fn list(console: &Console) -> Result<Markup> {
    let (now, mut proposals) = (
        console.now().await?,
        console.registry.proposals(ProposalFilter::default(), &page_after(None)).await?.items,
    );
    proposals.sort_by_key(|proposal| proposal.status != ProposalStatus::Open);
    proposals.truncate(
        LISTED.max(
            proposals.iter().filter(|proposal| proposal.status == ProposalStatus::Open).count(),
        ),
    );
    let changes = join_all(
        proposals
            .iter()
            .take(LISTED)
            .map(|proposal| accuracy_change(console, now, proposal.proposal)),
    )
    .await;
    Ok(card(
        "Proposals",
        html! {
            @if proposals.is_empty() { (empty("None. A release to a protected channel waits here for a second person.", "paxcast protect production")) } @else {
                (table(&["Proposal", "Status", "Channel", "Routes", "Accuracy change", "Proposed"], html! {
                    @for (place, proposal) in proposals.iter().enumerate() { tr {
                        td { a href={ "/console/proposals/" (proposal.proposal) } { "Proposal " (proposal.proposal) } }
                        td { (status_badge(proposal.status)) }
                        td { (proposal.channel) }
                        td { (route_counts(proposal.added, proposal.changed, proposal.removed)) }
                        td { @if let Some(change) = changes.get(place) { (change) } }
                        td { (moment(proposal.proposed_at)) " · " (proposal.proposed_by) }
                    } }
                }))
            }
        },
    ))
}

pub async fn summary(console: &Console, proposal: &Proposal) -> Result<Markup> {
    Ok(facts([
        ("Changes", release_link(proposal.channel, proposal.base)),
        ("Routes", text(route_counts(proposal.added, proposal.changed, proposal.removed))),
        (
            "Accuracy change",
            accuracy_change(console, console.now().await?, proposal.proposal).await,
        ),
        ("Reason", text(or_blank(proposal.reason.as_ref()))),
        ("Proposed by", text(&proposal.proposed_by)),
        ("Decided by", text(or_blank(proposal.decided_by.as_ref()))),
        ("Digest", html! { code { (proposal.digest) } }),
    ]))
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Path(number): Path<i64>,
    Query(Onward { cursor }): Query<Onward<usize>>,
) -> Result<Markup> {
    let (registry, proposal) =
        (console.registry.clone(), console.registry.find_proposal(number).await?);
    let changes = console
        .memos
        .proposals
        .get(number, console.now().await?.forever(), async move {
            Ok(registry.proposal(number).await?.changes)
        })
        .await;
    let (path, title, is_own) = (
        format!("/console/proposals/{number}"),
        format!("Proposal {number}"),
        proposal.proposed_by == visitor.caller.owner,
    );
    let actions = html! {
        @if proposal.decided_by.is_none() && (visitor.may(Permission::Approve) || is_own) { a.button href={ (path) "/reject" } { "Reject…" } }
        @if proposal.status == ProposalStatus::Open && visitor.may(Permission::Approve) && !is_own { a.button.primary href={ (path) "/approve" } { "Approve…" } }
    };
    let summary = summary(&console, &proposal).await?;
    Ok(layout::page(
        &visitor,
        Section::Releases,
        &title,
        html! {
            (heading(html! { (title) (status_badge(proposal.status)) }, html! { "Made on " (moment(proposal.proposed_at)) }, actions))
            @if proposal.status == ProposalStatus::Stale { p.notice { (proposal.channel) " has had another release since, so this has to be proposed again." } }
            section.card { (summary) }
            (card("Routes", changes.show(|all| {
                let (changes, next) = slice_page(all, cursor);
                html! { (changes_table(changes)) (older(&path, &[], &next)) }
            })))
        },
    ))
}
