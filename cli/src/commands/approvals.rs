use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::or_blank;
use paxcast_api::*;

use super::Limit;
use super::releases::{changes_table, describe_release};
use crate::output::{Output, details, moment};

#[derive(clap::Args)]
pub struct OnOrOff {
    /// Undo it
    #[arg(long)]
    lift: bool,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
}

impl From<OnOrOff> for Switch {
    fn from(OnOrOff { lift, reason }: OnOrOff) -> Self {
        Self { on: !lift, reason }
    }
}

#[derive(clap::Args)]
pub struct Protect {
    channel: Channel,
    #[command(flatten)]
    switch: OnOrOff,
}

impl Protect {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(
            &client.protect(self.channel, &self.switch.into()).await?,
            |switch| match switch.on {
                true => format!(
                    "A release to {} is now a proposal until someone else approves it.",
                    self.channel
                ),
                false => format!("{} is no longer protected.", self.channel),
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Quarantine {
    /// Such as SU100/Y/M@3
    version: VersionId,
    #[command(flatten)]
    switch: OnOrOff,
}

impl Quarantine {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let (id, switch) =
            (self.version, client.quarantine(self.version, &self.switch.into()).await?);
        let serves: String = client
            .version(id)
            .await?
            .routes
            .iter()
            .map(|route| {
                format!("\nIt still serves in {}, until a release replaces it.", route.channel)
            })
            .collect();
        out.show(&switch, |switch| {
            if switch.on {
                format!("No new release can route to {id}.{serves}")
            } else {
                format!("{id} can be released again.")
            }
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Proposals {
    /// Show this one, with its changes
    proposal: Option<i64>,
    /// open, stale, approved or rejected
    #[arg(long)]
    status: Option<ProposalStatus>,
    #[command(flatten)]
    limit: Limit,
}

impl Proposals {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Some(proposal) = self.proposal else {
            out.list(
                &client
                    .proposals(&ProposalFilter { status: self.status }, self.limit.limit)
                    .await?,
                "No proposals. A release to a protected channel makes one.",
                [
                    "proposal",
                    "status",
                    "changes",
                    "routes",
                    "proposed",
                    "by",
                    "decided by",
                    "reason",
                ],
                |p| {
                    let (base, routes) = (
                        format!("{}@{}", p.channel, p.base),
                        format!("+{} ~{} -{}", p.added, p.changed, p.removed),
                    );
                    let [decider, reason] =
                        [&p.decided_by, &p.reason].map(|text| or_blank(text.as_ref()));
                    [
                        p.proposal.to_string(),
                        p.status.to_string(),
                        base,
                        routes,
                        moment(p.proposed_at),
                        p.proposed_by.clone(),
                        decider,
                        reason,
                    ]
                },
            );
            return Ok(());
        };
        out.show(&client.proposal(proposal).await?, |ProposalDetails { proposal: p, changes }| {
            let about = details([
                (
                    "Proposal",
                    format!("{} ({}), to change {}@{}", p.proposal, p.status, p.channel, p.base),
                ),
                ("Proposed", format!("{} by {}", moment(p.proposed_at), p.proposed_by)),
                ("Rolls back to", or_blank(p.restores.map(|to| format!("{}@{to}", p.channel)))),
                ("Reason", or_blank(p.reason.as_ref())),
                ("Decided by", or_blank(p.decided_by.as_ref())),
                ("Digest", p.digest.to_string()),
            ]);
            format!("{about}\n{}", changes_table(changes))
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Approve {
    proposal: i64,
    /// Refuse unless the changes have the digest that you reviewed
    #[arg(long)]
    digest: Option<Digest>,
}

impl Approve {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(
            &client.approve(self.proposal, &Approval { digest: self.digest }).await?,
            describe_release,
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Reject {
    proposal: i64,
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
}

impl Reject {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(&client.reject(self.proposal, &Reason { reason: self.reason }).await?, |p| {
            format!("Proposal {} is rejected.", p.proposal)
        });
        Ok(())
    }
}
