//! Approving, rejecting and rolling back. Each first shows what it will do, and then does just that.

use axum::response::Redirect;

use super::prelude::*;
use crate::session::Submitted;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Reject,
}

#[derive(Deserialize)]
pub struct Decision {
    reason: Option<String>,
    digest: Option<Digest>,
    to: Option<i32>,
    expect_release: Option<i32>,
}

impl Decision {
    fn reason(&self) -> Option<String> {
        self.reason.clone().filter(|reason| !reason.trim().is_empty())
    }
}

fn confirmation(
    visitor: &Visitor,
    title: &str,
    content: Markup,
    [action, back]: [&str; 2],
    fields: Markup,
    verb: &str,
) -> Markup {
    layout::page(
        visitor,
        Section::Releases,
        title,
        html! {
            section.card.confirm {
                h1 { (title) }
                (content)
                (visitor.form(action, html! { (fields) div.actions { a.button href=(back) { "Cancel" } button.primary { (verb) } } }))
            }
        },
    )
}

fn reason_field() -> Markup {
    html! { label { "Reason, for the record" input name="reason" maxlength="1000" autofocus; } }
}

pub async fn confirm(
    State(console): State<Console>,
    visitor: Visitor,
    Path((number, verdict)): Path<(i64, Verdict)>,
) -> Result<Markup> {
    let (proposal, back) =
        (console.registry.find_proposal(number).await?, format!("/console/proposals/{number}"));
    let (verb, effect, fields) = match verdict {
        Verdict::Approve => (
            "Approve",
            "It is released at once.",
            html! { input type="hidden" name="digest" value=(proposal.digest); },
        ),
        Verdict::Reject => ("Reject", "It can then never be approved.", reason_field()),
    };
    let content = html! { p { (effect) } (super::proposals::summary(&console, &proposal).await?) };
    let action = format!("{back}/{}", verb.to_lowercase());
    Ok(confirmation(
        &visitor,
        &format!("{verb} proposal {number}?"),
        content,
        [&action, &back],
        fields,
        verb,
    ))
}

pub async fn decide(
    State(console): State<Console>,
    Path((number, verdict)): Path<(i64, Verdict)>,
    Submitted(visitor, decision): Submitted<Decision>,
) -> Result<Redirect> {
    let permission =
        if verdict == Verdict::Approve { Permission::Approve } else { Permission::Release };
    visitor.demand(&console, permission, format!("proposal:{number}")).await?;
    match verdict {
        Verdict::Approve => {
            _ = console
                .registry
                .approve(&visitor.caller, number, Approval { digest: decision.digest })
                .await?
        }
        Verdict::Reject => {
            _ = console.registry.reject(&visitor.caller, number, decision.reason()).await?
        }
    }
    Ok(Redirect::to(&format!("/console/proposals/{number}")))
}

pub async fn confirm_rollback(
    State(console): State<Console>,
    visitor: Visitor,
    Path(channel): Path<Channel>,
    Query(Decision { to, .. }): Query<Decision>,
) -> Result<Markup> {
    let current =
        console.registry.find_release(ReleaseId { channel, release: None }).await?.release;
    let to = console.registry.rollback_target(channel, current, to).await?;
    let restored = console.registry.find_release(ReleaseId { channel, release: Some(to) }).await?;
    let [from_id, to_id] =
        [current, to].map(|release| ReleaseId { channel, release: Some(release) });
    let content = html! {
        p { "A new release restores the routes of release " (to) ". On a protected channel it may become a proposal. "
            a href=(link_to("/console/diff", &[("from", &from_id), ("to", &to_id)])) { "See the changes" } }
        (facts([
            ("In service", release_link(channel, current)),
            ("To restore", html! { (release_link(channel, to)) ", of " (moment(restored.released_at)) }),
            ("Its reason", text(or_blank(restored.reason))),
        ]))
    };
    let fields = html! { input type="hidden" name="to" value=(to); input type="hidden" name="expect_release" value=(current); (reason_field()) };
    let [action, back] = [
        format!("/console/rollback/{channel}"),
        link_to("/console/releases", &[("channel", &channel)]),
    ];
    Ok(confirmation(
        &visitor,
        &format!("Roll {channel} back to release {to}?"),
        content,
        [&action, &back],
        fields,
        "Roll back",
    ))
}

pub async fn roll_back(
    State(console): State<Console>,
    Path(channel): Path<Channel>,
    Submitted(visitor, decision): Submitted<Decision>,
) -> Result<Redirect> {
    visitor.demand(&console, Permission::Release, channel).await?;
    let options = ReleaseOptions {
        reason: decision.reason(),
        expect_release: decision.expect_release,
        dry_run: false,
    };
    let reply = console
        .registry
        .rollback(&visitor.caller, channel, Rollback { to: decision.to, options })
        .await?;
    Ok(Redirect::to(&match reply.proposal {
        Some(proposal) => format!("/console/proposals/{proposal}"),
        None => link_to("/console/releases", &[("channel", &channel)]),
    }))
}
