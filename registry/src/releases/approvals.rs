//! The second person that a protected channel needs, and quarantine.

use paxcast_api::*;
use serde_json::json;
use sqlx::PgConnection;

use super::{Delta, Terms, current_release};
use crate::versions::unknown_version;
use crate::{Caller, Change, Event, Registry, Result, db};

fn subject(proposal: i64) -> String {
    format!("proposal:{proposal}")
}

async fn find(db: &mut PgConnection, proposal: i64) -> Result<Proposal> {
    let found = db::proposals::list(db, None, Some(proposal.saturating_add(1)), 1)
        .await?
        .pop()
        .filter(|found| found.proposal == proposal);
    Ok(found.ok_or_else(|| {
        problem!(NotFound, "there is no proposal {proposal}; `paxcast proposals` lists them")
    })?)
}

async fn changes(db: &mut PgConnection, proposal: &Proposal) -> Result<Delta> {
    let delta = Delta::parse(&db::proposals::changes(db, proposal.proposal).await?)
        .filter(|delta| delta.digest() == proposal.digest);
    Ok(delta.ok_or_else(|| {
        problem!(
            Damaged,
            "the changes of proposal {} no longer match their digest",
            proposal.proposal
        )
    })?)
}

/// Locks the proposal's channel, which every decision does first.
async fn open(db: &mut PgConnection, proposal: i64) -> Result<Proposal> {
    let channel = find(db, proposal).await?.channel;
    db::releases::lock_channel(db, channel).await?;
    let found = find(db, proposal).await?;
    require!(
        found.decided_by.is_none(),
        Conflict,
        "proposal {proposal} has already been {}",
        found.status
    );
    Ok(found)
}

/// Records a release that has to wait, or finds the open proposal that says the same.
pub(super) async fn propose(change: &mut Change<'_>, terms: &Terms, delta: &Delta) -> Result<i64> {
    let (text, Terms { channel, base, restores, reason, author, .. }) =
        (delta.text(), terms.clone());
    let (digest, &Delta { added, changed, removed, .. }) = (Digest::of(&text), delta);
    let open = db::proposals::list(change.db(), Some(ProposalStatus::Open), None, i64::MAX).await?;
    if let Some(same) = open.iter().find(|p| {
        (p.channel, p.digest, p.restores, &p.proposed_by) == (channel, digest, restores, &author)
    }) {
        return Ok(same.proposal);
    }
    let detail = json!({
        "base": base, "restores": restores, "changes": digest, "added": added, "changed": changed, "removed": removed, "reason": reason,
    });
    let (proposal, proposed_at) =
        change.log(vec![Event::new(EventKind::ReleaseProposed, channel, detail)]).await?;
    let (status, proposed_by) = (ProposalStatus::Open, author);
    let row = Proposal {
        proposal,
        status,
        channel,
        base,
        restores,
        digest,
        added,
        changed,
        removed,
        reason,
        proposed_by,
        proposed_at,
        decided_by: None,
    };
    db::proposals::insert(change.db(), &row, &text).await?;
    Ok(proposal)
}

impl Registry {
    pub async fn proposals(
        &self,
        filter: ProposalFilter,
        paging: &Paging,
    ) -> Result<Page<Proposal>> {
        let rows = db::proposals::list(
            &mut *self.pool.acquire().await?,
            filter.status,
            paging.after()?,
            paging.rows(),
        )
        .await?;
        Ok(paging.page(rows, |proposal| proposal.proposal))
    }

    pub async fn find_proposal(&self, proposal: i64) -> Result<Proposal> {
        find(&mut *self.pool.acquire().await?, proposal).await
    }

    pub async fn proposal(&self, proposal: i64) -> Result<ProposalDetails> {
        let mut db = self.pool.acquire().await?;
        let proposal = find(&mut db, proposal).await?;
        Ok(ProposalDetails { changes: changes(&mut db, &proposal).await?.changes, proposal })
    }

    /// Releases exactly what was proposed.
    pub async fn approve(
        &self,
        caller: &Caller,
        proposal: i64,
        approval: Approval,
    ) -> Result<ReleaseReply> {
        self.ensure_second_person(caller, proposal).await?;
        let mut change = self.begin(caller).await?;
        if let Some(reply) = self.earlier_release(&mut change, &(proposal, &approval)).await? {
            return Ok(reply);
        }
        let found = open(change.db(), proposal).await?;
        let Proposal { channel, base, restores, digest, .. } = found;
        let delta = changes(change.db(), &found).await?;
        let objection = if found.status != ProposalStatus::Open {
            Some(problem!(
                StaleRelease,
                "{channel} has moved on from release {base} since proposal {proposal} was made; propose it again"
            ))
        } else if approval.digest.is_some_and(|seen| seen != digest) {
            Some(problem!(
                DigestMismatch,
                "the changes of proposal {proposal} have the digest {digest}"
            ))
        } else {
            super::barred(change.db(), &delta).await?
        };
        if let Some(problem) = objection {
            drop(change);
            return Err(self.refuse(caller, subject(proposal), problem).await);
        }
        let (approved_by, author) = (Some(caller.owner.clone()), found.proposed_by);
        self.commit_release(
            change,
            Terms {
                channel,
                base,
                restores,
                reason: found.reason,
                author,
                proposal: Some(proposal),
                approved_by,
                quarantined: Vec::new(),
            },
            &delta,
        )
        .await
    }

    async fn ensure_second_person(&self, caller: &Caller, proposal: i64) -> Result<()> {
        let mut db = self.pool.acquire().await?;
        let author = find(&mut db, proposal).await?.proposed_by;
        let is_author = |name: &String| name.to_lowercase() == author.to_lowercase();
        let objection = match caller.token {
            None => "the in-process CLI cannot approve; call a server with an approver's token"
                .to_owned(),
            Some(_) if is_author(&caller.owner) => {
                format!("{author} made this proposal, so someone else has to approve it")
            }
            Some(token) if db::tokens::issuers(&mut db, token).await?.iter().any(is_author) => {
                format!(
                    "this token stems from {author}, who made the proposal; approve with one that someone else issued"
                )
            }
            Some(_) => return Ok(()),
        };
        drop(db);
        Err(self.refuse(caller, subject(proposal), problem!(Forbidden, "{objection}")).await)
    }

    /// An approver may reject any proposal, and an author their own.
    pub async fn reject(
        &self,
        caller: &Caller,
        proposal: i64,
        reason: Option<String>,
    ) -> Result<Proposal> {
        check_reason(&reason)?;
        let author = self.find_proposal(proposal).await?.proposed_by;
        if author != caller.owner {
            self.demand(caller, Permission::Approve, || subject(proposal)).await?;
        }
        let mut change = self.begin(caller).await?;
        if let Some(reply) = change.earlier_reply(&(proposal, &reason)).await? {
            return Ok(reply);
        }
        let found = open(change.db(), proposal).await?;
        db::proposals::reject(change.db(), proposal, &caller.owner).await?;
        change
            .log(vec![Event::new(
                EventKind::ProposalRejected,
                subject(proposal),
                json!({ "reason": reason }),
            )])
            .await?;
        change
            .commit(Proposal {
                status: ProposalStatus::Rejected,
                decided_by: Some(caller.owner.clone()),
                ..found
            })
            .await
    }

    pub async fn protect(
        &self,
        caller: &Caller,
        channel: Channel,
        switch: Switch,
    ) -> Result<Switch> {
        check_reason(&switch.reason)?;
        let mut change = self.begin(caller).await?;
        current_release(change.db(), channel).await?;
        if db::releases::set_protected(change.db(), channel, switch.on).await? {
            let kind =
                if switch.on { EventKind::ChannelProtected } else { EventKind::ProtectionLifted };
            change.log(vec![Event::new(kind, channel, json!({ "reason": switch.reason }))]).await?;
        }
        change.commit(switch).await
    }

    /// Routes that already lead to the version stay until a release changes them.
    pub async fn quarantine(
        &self,
        caller: &Caller,
        id: VersionId,
        switch: Switch,
    ) -> Result<Switch> {
        check_reason(&switch.reason)?;
        let mut change = self.begin(caller).await?;
        db::versions::summary(change.db(), id).await?.ok_or_else(|| unknown_version(id))?;
        if db::barred::set_quarantine(change.db(), id, &switch).await? {
            let kind =
                if switch.on { EventKind::VersionQuarantined } else { EventKind::QuarantineLifted };
            change.log(vec![Event::new(kind, id, json!({ "reason": switch.reason }))]).await?;
        }
        change.commit(switch).await
    }
}
