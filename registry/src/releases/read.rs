//! What a channel is, and what it was.

use std::sync::Arc;

use futures::TryFutureExt;
use paxcast_api::*;
use sqlx::PgConnection;

use super::current_release;
use crate::routes::Routes;
use crate::{Registry, Result, db};

impl Registry {
    /// Gives a channel's name its current number.
    pub async fn pin_release(&self, id: ReleaseId) -> Result<ReleaseId> {
        Ok(ReleaseId { release: Some(number(&mut *self.pool.acquire().await?, id).await?), ..id })
    }

    pub async fn find_release(&self, id: ReleaseId) -> Result<Release> {
        let mut db = self.pool.acquire().await?;
        let release = number(&mut db, id).await?;
        let found = db::releases::get(&mut db, id.channel, release).await?;
        Ok(found
            .ok_or_else(|| problem!(NotFound, "there is no release {}@{release}", id.channel))?)
    }

    pub async fn release_changes(
        &self,
        channel: Channel,
        release: i32,
        paging: &Paging,
    ) -> Result<Page<RouteChange>> {
        let start = paging.after::<u32>()?.unwrap_or(0) as usize;
        let rows =
            db::routes::changes_of(&self.pool, channel, release, start as i64, paging.rows())
                .await?;
        Ok(paging.page(rows, |_| start + paging.size()))
    }

    pub async fn channels(&self) -> Result<Vec<ChannelSummary>> {
        Ok(db::releases::channels(&self.pool).await?)
    }

    pub async fn releases(&self, channel: Channel, paging: &Paging) -> Result<Page<Release>> {
        let mut db = self.pool.acquire().await?;
        current_release(&mut db, channel).await?;
        let rows = db::releases::list(&mut db, channel, paging.after()?, paging.rows()).await?;
        Ok(paging.page(rows, |release| release.release))
    }

    /// The cursor pins the release, so that all pages show the same one.
    pub async fn routes(&self, mut id: ReleaseId, paging: &Paging) -> Result<Page<Route>> {
        let cursor = paging.after::<u64>()?;
        id.release = cursor.map(|cursor| (cursor >> 32) as i32).or(id.release);
        let start = cursor.unwrap_or(0) as u32 as usize;
        let mut db = self.pool.acquire().await?;
        let release = number(&mut db, id).await?;
        let read = routes_at(&mut db, ReleaseId { release: Some(release), ..id });
        let read = read.map_ok(|(_, routes)| Arc::new(routes));
        let routes = self.shared.listed.get_or_insert_async(&(id.channel, release), read).await?;
        let rows = routes.iter().skip(start).take(paging.rows() as usize);
        let rows = rows.map(|route| Route {
            scope: route.scope,
            departures: route.departures,
            version: *route.target,
        });
        Ok(paging.page(rows.collect(), |_| (release as u64) << 32 | (start + paging.size()) as u64))
    }

    pub async fn diff(&self, from: ReleaseId, to: ReleaseId) -> Result<Diff> {
        let mut db = self.pool.acquire().await?;
        let (first, before) = routes_at(&mut db, from).await?;
        let (second, after) = routes_at(&mut db, to).await?;
        Ok(Diff {
            from: ReleaseId { release: Some(first), ..from },
            to: ReleaseId { release: Some(second), ..to },
            changes: before.changes_to(&after),
        })
    }
}

/// A release's number and routes: today's, with every later change undone.
pub async fn routes_at(db: &mut PgConnection, id: ReleaseId) -> Result<(i32, Routes<i32>)> {
    let (channel, release) = (id.channel, number(db, id).await?);
    // In this order, a release that lands between the two reads is undone as well.
    let mut routes = db::routes::current(db, channel).await?;
    for change in db::routes::first_changes_after(db, channel, release).await? {
        routes.set(change.scope, change.departures, change.before);
    }
    Ok((release, routes))
}

async fn number(db: &mut PgConnection, id: ReleaseId) -> Result<i32> {
    let channel = id.channel;
    let current = current_release(db, channel).await?;
    let release = id.release.unwrap_or(current);
    require!(
        (0..=current).contains(&release),
        NotFound,
        "there is no release {id}; {channel} is at release {current}"
    );
    Ok(release)
}
