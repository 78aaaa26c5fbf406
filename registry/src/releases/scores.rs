//! What a proposal would do to accuracy, by the scores that its versions carry.

use paxcast_api::{ReleaseId, RouteChange, ScoreChange, VersionId};

use crate::routes::Routes;
use crate::{Registry, Result, db};

/// Errors, so less is better. The first that versions on both sides have is used.
const METRICS: [&str; 6] =
    ["test_wape", "validation_wape", "wape", "test_rmse", "validation_rmse", "rmse"];

/// The version that served a route's keys before: its own, or a wider scope's.
fn predecessor(routes: &Routes<i32>, change: &RouteChange) -> Option<VersionId> {
    if let Some(version) = change.before {
        return Some(VersionId { scope: change.scope, version });
    }
    let route = (change.scope.and_wider())
        .flat_map(|scope| routes.of_scope(scope))
        .find(|route| route.departures.is_all())?;
    Some(VersionId { scope: route.scope, version: *route.target })
}

impl Registry {
    pub async fn score_change(&self, proposal: i64) -> Result<Option<ScoreChange>> {
        let details = self.proposal(proposal).await?;
        let base =
            ReleaseId { channel: details.proposal.channel, release: Some(details.proposal.base) };
        let mut db = self.pool.acquire().await?;
        let (_, routes) = super::routes_at(&mut db, base).await?;
        let pair = |change: &RouteChange| {
            Some([
                predecessor(&routes, change)?,
                VersionId { scope: change.scope, version: change.after? },
            ])
        };
        let pairs: Vec<_> = details.changes.iter().filter_map(pair).collect();
        Ok(db::scores::means(&mut db, &pairs, &METRICS).await?)
    }
}
