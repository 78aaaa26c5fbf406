//! Changing a channel.

mod approvals;
mod delta;
mod plan;
mod read;
mod scores;

use std::collections::HashSet;

pub use delta::Delta;
pub use read::routes_at;

use paxcast_api::{
    Channel, EventKind, Problem, Promotion, Release, ReleaseId, ReleaseOptions, ReleaseReply,
    Rollback, VersionId, check_reason, problem,
};
use serde_json::json;
use sqlx::PgConnection;

use self::plan::plan;
use crate::routes::Routes;
use crate::{Caller, Change, Event, Registry, Result, db};

pub fn unknown_channel(channel: Channel) -> Problem {
    problem!(NotFound, "there is no channel {channel}; `paxcast channels` lists them")
}

/// Where a channel stands. One that does not exist is refused.
pub async fn current_release(db: &mut PgConnection, channel: Channel) -> Result<i32> {
    Ok(db::releases::current(db, channel).await?.ok_or_else(|| unknown_channel(channel))?)
}

/// A locked channel on its way to new routes.
struct Draft {
    channel: Channel,
    release: i32,
    current: Routes<i32>,
    target: Routes<i32>,
    restores: Option<i32>,
    protected: bool,
    quarantined: Vec<VersionId>,
}

/// All of a release but its changes.
#[derive(Clone)]
struct Terms {
    channel: Channel,
    base: i32,
    restores: Option<i32>,
    reason: Option<String>,
    author: String,
    proposal: Option<i64>,
    approved_by: Option<String>,
    /// Those that a selection passed over.
    quarantined: Vec<VersionId>,
}

impl Terms {
    fn reply(&self, &Delta { added, changed, removed, .. }: &Delta) -> ReleaseReply {
        let Self { channel, base: release, restores, proposal, .. } = *self;
        ReleaseReply {
            channel,
            release,
            created: false,
            restores,
            added,
            changed,
            removed,
            proposal,
            quarantined: self.quarantined.clone(),
            changes: None,
        }
    }
}

/// Names a quarantined or freed version, and keeps any from becoming so until the commit.
async fn barred(db: &mut PgConnection, delta: &Delta) -> Result<Option<Problem>> {
    db::blobs::hold(db).await?;
    let (versions, quarantined) = (
        Vec::from_iter(delta.versions()),
        HashSet::<_>::from_iter(db::barred::hold_quarantined(db).await?),
    );
    if let Some(id) = versions.iter().find(|id| quarantined.contains(id)) {
        return Ok(Some(problem!(
            Quarantined,
            "{id} is in quarantine, so no release may route to it"
        )));
    }
    let freed = db::barred::any_freed(db, &versions).await?;
    Ok(freed.map(|id| {
        problem!(Freed, "gc has freed the files of {id}; publish it again to restore them")
    }))
}

impl Draft {
    async fn open(
        db: &mut PgConnection,
        channel: Channel,
        options: &ReleaseOptions,
    ) -> Result<Self> {
        check_reason(&options.reason)?;
        let (release, protected) = db::releases::lock_channel(db, channel).await?;
        if let Some(expected) = options.expect_release.filter(|expected| *expected != release) {
            Err(problem!(
                StaleRelease,
                "{channel} is at release {release}, not {expected}; review what changed and try again"
            ))?;
        }
        let current = db::routes::current(db, channel).await?;
        Ok(Self {
            channel,
            release,
            target: current.clone(),
            current,
            restores: None,
            protected,
            quarantined: Vec::new(),
        })
    }
}

impl Registry {
    /// Makes one release of a promotion. A channel comes into being with its first release.
    pub async fn promote(
        &self,
        caller: &Caller,
        channel: Channel,
        promotion: Promotion,
    ) -> Result<ReleaseReply> {
        let mut change = self.begin(caller).await?;
        if let Some(reply) = self.earlier_release(&mut change, &(channel, &promotion)).await? {
            return Ok(reply);
        }
        let mut draft = Draft::open(change.db(), channel, &promotion.options).await?;
        plan(change.db(), &mut draft, &promotion).await?;
        self.release(change, caller, draft, promotion.options).await
    }

    pub async fn rollback(
        &self,
        caller: &Caller,
        channel: Channel,
        rollback: Rollback,
    ) -> Result<ReleaseReply> {
        let mut change = self.begin(caller).await?;
        if let Some(reply) = self.earlier_release(&mut change, &(channel, &rollback)).await? {
            return Ok(reply);
        }
        let mut draft = Draft::open(change.db(), channel, &rollback.options).await?;
        let to = rollback_target(change.db(), channel, draft.release, rollback.to).await?;
        (_, draft.target) =
            routes_at(change.db(), ReleaseId { channel, release: Some(to) }).await?;
        draft.restores = Some(to);
        self.release(change, caller, draft, rollback.options).await
    }

    /// The release that a rollback from `current` would restore.
    pub async fn rollback_target(
        &self,
        channel: Channel,
        current: i32,
        to: Option<i32>,
    ) -> Result<i32> {
        rollback_target(&mut *self.pool.acquire().await?, channel, current, to).await
    }

    /// Another replica may have made it, and whoever acknowledges a release serves it at once.
    async fn earlier_release(
        &self,
        change: &mut Change<'_>,
        request: &impl serde::Serialize,
    ) -> Result<Option<ReleaseReply>> {
        let reply = change.earlier_reply(request).await?;
        if reply.is_some() {
            self.note_own_release(db::log::head(change.db()).await?.0);
        }
        Ok(reply)
    }

    async fn release(
        &self,
        mut change: Change<'_>,
        caller: &Caller,
        draft: Draft,
        options: ReleaseOptions,
    ) -> Result<ReleaseReply> {
        let Draft { channel, release: base, restores, quarantined, .. } = draft;
        draft.target.ensure_no_overlap()?;
        let delta = Delta::new(draft.current.changes_to(&draft.target));
        if let Some(problem) = barred(change.db(), &delta).await? {
            drop(change);
            return Err(if options.dry_run {
                problem.into()
            } else {
                self.refuse(caller, channel, problem).await
            });
        }
        // Returning to a release that was approved needs no second person.
        let approved_by = match restores {
            Some(restored) => db::releases::get(change.db(), channel, restored)
                .await?
                .and_then(|release| release.approved_by),
            None => None,
        };
        let terms = Terms {
            channel,
            base,
            restores,
            reason: options.reason,
            author: caller.owner.clone(),
            proposal: None,
            approved_by,
            quarantined,
        };
        Ok(if options.dry_run {
            ReleaseReply { changes: Some(delta.changes.clone()), ..terms.reply(&delta) }
        } else if delta.changes.is_empty() {
            // A channel that never had a release is not worth keeping for an idempotency key.
            if base == 0 { terms.reply(&delta) } else { change.commit(terms.reply(&delta)).await? }
        } else if draft.protected && terms.approved_by.is_none() {
            let proposal = Some(approvals::propose(&mut change, &terms, &delta).await?);
            change.commit(ReleaseReply { proposal, ..terms.reply(&delta) }).await?
        } else {
            self.commit_release(change, terms, &delta).await?
        })
    }

    async fn commit_release(
        &self,
        mut change: Change<'_>,
        terms: Terms,
        delta: &Delta,
    ) -> Result<ReleaseReply> {
        let (reply, &Delta { added, changed, removed, .. }) = (terms.reply(delta), delta);
        let Terms { channel, base, restores, reason, author, proposal, approved_by, .. } = terms;
        let release = base + 1;
        let parent = match restores {
            Some(restored) => db::releases::parent(change.db(), channel, restored).await?,
            None => base,
        };
        db::routes::apply(change.db(), channel, release, &delta.changes).await?;
        let detail = json!({
            "restores": restores, "parent": parent, "added": added, "changed": changed, "removed": removed,
            "changes": delta.digest(), "reason": reason, "author": author, "proposal": proposal, "approved_by": approved_by,
        });
        let id = ReleaseId { channel, release: Some(release) };
        let (entry, released_at) =
            change.log(vec![Event::new(EventKind::ReleaseCreated, id, detail)]).await?;
        let row = Release {
            channel,
            release,
            restores,
            added,
            changed,
            removed,
            reason,
            released_by: author,
            released_at,
            proposal,
            approved_by,
        };
        db::releases::insert(change.db(), &row, parent).await?;
        let reply = change.commit(ReleaseReply { release, created: true, ..reply }).await?;
        self.note_own_release(entry);
        Ok(reply)
    }
}

async fn rollback_target(
    db: &mut PgConnection,
    channel: Channel,
    current: i32,
    to: Option<i32>,
) -> Result<i32> {
    let parent = db::releases::parent(db, channel, current).await?;
    Ok(to.or(Some(parent).filter(|parent| *parent > 0)).ok_or_else(|| {
        problem!(
            Conflict,
            "{channel} has no earlier release to go back to; `--to 0` would empty it"
        )
    })?)
}
