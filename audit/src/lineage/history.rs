//! What served a key, and when.

use paxcast_api::{History, HistoryQuery, Key, Period, Release, RouteChange, VersionId, require};
use paxcast_registry::releases::current_release;
use paxcast_registry::routes::Routes;
use paxcast_registry::{Result, db};
use sqlx::{FromRow, query_as};

use crate::Auditor;

#[derive(FromRow)]
struct Step {
    #[sqlx(flatten)]
    change: RouteChange,
    #[sqlx(flatten)]
    release: Release,
}

impl Auditor {
    pub async fn history(&self, key: Key, query: HistoryQuery) -> Result<History> {
        require!(
            query.at.is_none() || (query.since, query.until) == (None, None),
            Invalid,
            "give either a moment, or since and until"
        );
        paxcast_api::Time::check_span(query.since, query.until)?;
        let (channel, since, until) =
            (query.channel.unwrap_or_default(), query.at.or(query.since), query.at.or(query.until));
        let mut db = self.registry().pool.acquire().await?;
        let sql = "SELECT scope, departures, before, after, r.* FROM (SELECT * FROM route_changes WHERE scope = ANY($2) OFFSET 0) c,
                   LATERAL (SELECT * FROM releases WHERE (channel, release) = (c.channel, c.release) OFFSET 0) r
                   WHERE c.channel = $1 ORDER BY c.release";
        let steps: Vec<Step> =
            query_as(sql).bind(channel).bind(key.scopes()).fetch_all(&mut *db).await?;
        if steps.is_empty() {
            current_release(&mut db, channel).await?;
        }
        let (mut routes, mut turns) =
            (Routes::default(), Vec::<(&Release, Option<VersionId>)>::new());
        for steps in steps.chunk_by(|a, b| a.release.release == b.release.release) {
            steps.iter().for_each(|Step { change, .. }| {
                routes.set(change.scope, change.departures, change.after)
            });
            let serving = routes
                .find(key, query.departure)
                .map(|route| VersionId { scope: route.scope, version: *route.target });
            if serving != turns.last().and_then(|(_, before)| *before) {
                turns.push((&steps[0].release, serving));
            }
        }
        let ends = turns.iter().skip(1).map(|(next, _)| Some(next.released_at)).chain([None]);
        let overlaps = |((release, _), end): &(&(&Release, _), Option<_>)| {
            until.is_none_or(|until| release.released_at <= until)
                && since.zip(*end).is_none_or(|(since, end)| since < end)
        };
        let wanted: Vec<_> = turns.iter().zip(ends).filter(overlaps).collect();
        let versions = db::versions::summaries(
            &mut db,
            &wanted.iter().filter_map(|((_, id), _)| *id).collect::<Vec<_>>(),
        )
        .await?;
        let period = |(&(release, id), until): (&(&Release, _), _)| Period {
            release: release.clone(),
            until,
            version: versions.iter().find(|version| Some(version.id()) == id).cloned(),
        };
        Ok(History { key, channel, periods: wanted.into_iter().map(period).collect() })
    }
}
