use paxcast_api::{Channel, ChannelSummary, Release, Time};
use sqlx::{PgConnection, PgExecutor, Result, query, query_as, query_scalar};

/// Locks a channel, creating it if need be, and returns its release and whether it is protected.
pub async fn lock_channel(db: &mut PgConnection, channel: Channel) -> Result<(i32, bool)> {
    let sql = "INSERT INTO channels (channel) VALUES ($1)
               ON CONFLICT (channel) DO UPDATE SET release = channels.release RETURNING release, protected";
    query_as(sql).bind(channel).fetch_one(db).await
}

pub async fn current(db: &mut PgConnection, channel: Channel) -> Result<Option<i32>> {
    query_scalar("SELECT release FROM channels WHERE channel = $1")
        .bind(channel)
        .fetch_optional(db)
        .await
}

/// The release that was in force at a moment: 0 before the first, none if there is no channel.
pub async fn at_time(db: &mut PgConnection, channel: Channel, at: Time) -> Result<Option<i32>> {
    let sql =
        "SELECT coalesce((SELECT release FROM releases WHERE channel = $1 AND released_at <= $2
                                ORDER BY released_at DESC LIMIT 1), 0)
               FROM channels WHERE channel = $1";
    query_scalar(sql).bind(channel).bind(at).fetch_optional(db).await
}

pub async fn parent(db: &mut PgConnection, channel: Channel, release: i32) -> Result<i32> {
    let sql = "SELECT parent FROM releases WHERE channel = $1 AND release = $2";
    Ok(query_scalar(sql).bind(channel).bind(release).fetch_optional(db).await?.unwrap_or(0))
}

pub async fn insert(db: &mut PgConnection, row: &Release, parent: i32) -> Result<()> {
    let sql = "WITH moved AS (UPDATE channels SET release = $2, routes = routes + $5 - $7 WHERE channel = $1)
               INSERT INTO releases VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
    (query(sql).bind(row.channel).bind(row.release).bind(row.restores).bind(parent))
        .bind(row.added)
        .bind(row.changed)
        .bind(row.removed)
        .bind(&row.reason)
        .bind(&row.released_by)
        .bind(row.released_at)
        .bind(row.proposal)
        .bind(&row.approved_by)
        .execute(&mut *db)
        .await?;
    super::announce(db).await
}

pub async fn channels(db: impl PgExecutor<'_>) -> Result<Vec<ChannelSummary>> {
    let sql = "SELECT channel, release, routes, released_at, protected
               FROM channels LEFT JOIN releases USING (channel, release) ORDER BY channel";
    query_as(sql).fetch_all(db).await
}

/// Newest first.
pub async fn list(
    db: &mut PgConnection,
    channel: Channel,
    before: Option<i32>,
    rows: i64,
) -> Result<Vec<Release>> {
    let sql =
        "SELECT * FROM releases WHERE channel = $1 AND release < $2 ORDER BY release DESC LIMIT $3";
    query_as(sql).bind(channel).bind(before.unwrap_or(i32::MAX)).bind(rows).fetch_all(db).await
}

pub async fn get(db: &mut PgConnection, channel: Channel, release: i32) -> Result<Option<Release>> {
    query_as("SELECT * FROM releases WHERE channel = $1 AND release = $2")
        .bind(channel)
        .bind(release)
        .fetch_optional(db)
        .await
}

/// Returns whether that changed anything.
pub async fn set_protected(
    db: &mut PgConnection,
    channel: Channel,
    protected: bool,
) -> Result<bool> {
    let sql = "UPDATE channels SET protected = $2 WHERE channel = $1 AND protected <> $2";
    Ok(query(sql).bind(channel).bind(protected).execute(db).await?.rows_affected() > 0)
}
