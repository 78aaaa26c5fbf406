//! The queries.

use std::ops::Range;

use paxcast_api::{OffsetRange, Stream, StreamBatch, StreamFilter, Subscription};
use paxcast_registry::db::column;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{FromRow, PgConnection, PgPool, Postgres, Result, Row, query, query_as, query_scalar};

use super::read::{Covering, NewReject};

/// Moves the group's positions on. False if the group has another selection.
pub async fn advance(
    db: &mut PgConnection,
    StreamBatch { subscription, positions, .. }: &StreamBatch,
    selection: &str,
) -> Result<bool> {
    let sql = r#"WITH moved AS (
                     INSERT INTO streams SELECT DISTINCT ON (topic, partition) $1, $2, *, $3, now()
                     FROM unnest($4, $5, $6, $7) AS new (topic, partition, next, "end") ORDER BY topic, partition
                     ON CONFLICT (cluster, "group", topic, partition) DO UPDATE
                     SET next = greatest(streams.next, excluded.next), "end" = greatest(streams."end", excluded."end"), seen_at = now())
                 SELECT NOT EXISTS (SELECT FROM streams WHERE (cluster, "group") = ($1, $2) AND selection <> $3)"#;
    (query_scalar(sql).bind(&subscription.cluster).bind(&subscription.group).bind(selection))
        .bind(column(positions, |at| at.topic.as_str()))
        .bind(column(positions, |at| at.partition))
        .bind(column(positions, |at| at.next.max(0)))
        .bind(column(positions, |at| at.end.max(0)))
        .fetch_one(db)
        .await
}

pub async fn streams(db: &PgPool, filter: &StreamFilter) -> Result<Vec<Stream>> {
    let sql = r#"SELECT streams.*, greatest("end" - next, 0) AS lag, coalesce(rejects, 0) AS rejects FROM streams
                 LEFT JOIN (SELECT cluster, "group", topic, partition, count(*) AS rejects FROM stream_rejects GROUP BY 1, 2, 3, 4) counted
                 USING (cluster, "group", topic, partition)
                 WHERE coalesce("group" = $1, true) AND coalesce(topic = $2, true) ORDER BY "group", topic, partition"#;
    query_as(sql).bind(&filter.group).bind(&filter.topic).fetch_all(db).await
}

/// Binds a cluster as $1, and ranges as $2 to $5.
fn over<'q>(
    sql: &'static str,
    cluster: &'q str,
    ranges: impl Iterator<Item = &'q OffsetRange> + Clone,
) -> Query<'q, Postgres, PgArguments> {
    (query(sql).bind(cluster).bind(column(ranges.clone(), |range| range.topic.as_str())))
        .bind(column(ranges.clone(), |range| range.partition))
        .bind(column(ranges.clone(), |range| range.first))
        .bind(column(ranges, |range| range.last))
}

fn covering_of(row: &PgRow) -> Result<Covering> {
    let range = OffsetRange {
        topic: row.try_get(0)?,
        partition: row.try_get(1)?,
        first: row.try_get(2)?,
        last: row.try_get(3)?,
    };
    Ok(Covering { range, conditions: row.try_get(4)? })
}

/// The ranges of the imports that count, where they meet these.
pub async fn covering(
    db: &mut PgConnection,
    cluster: &str,
    spans: &[OffsetRange],
) -> Result<Vec<Covering>> {
    let sql = "SELECT DISTINCT o.topic, o.partition, o.first, o.last, conditions
               FROM unnest($2, $3, $4, $5) AS span (topic, partition, first, last), LATERAL (
                   SELECT * FROM import_offsets WHERE (cluster, topic, partition) = ($1, span.topic, span.partition)
                   AND last >= span.first AND first <= span.last OFFSET 0) o
               WHERE import NOT IN (SELECT import FROM withdrawals)";
    over(sql, cluster, spans.iter()).fetch_all(db).await?.iter().map(covering_of).collect()
}

pub async fn rejects_within(
    db: &mut PgConnection,
    cluster: &str,
    spans: &[OffsetRange],
) -> Result<Vec<(i64, Covering)>> {
    let sql = r#"SELECT r.topic, r.partition, "offset", "offset", conditions, id
                 FROM unnest($2, $3, $4, $5) AS span (topic, partition, first, last) JOIN stream_rejects r
                 ON (cluster, r.topic, r.partition) = ($1, span.topic, span.partition) AND "offset" BETWEEN first AND last"#;
    over(sql, cluster, spans.iter())
        .fetch_all(db)
        .await?
        .iter()
        .map(|row| Ok((row.try_get(5)?, covering_of(row)?)))
        .collect()
}

pub async fn add_offsets(
    db: &mut PgConnection,
    import: i64,
    subscription: &Subscription,
    ranges: &[OffsetRange],
) -> Result<()> {
    let sql = "INSERT INTO import_offsets SELECT $6, $1, *, $7 FROM unnest($2, $3, $4, $5)";
    over(sql, &subscription.cluster, ranges.iter())
        .bind(import)
        .bind(&subscription.conditions)
        .execute(db)
        .await
        .map(drop)
}

pub async fn replace_rejects(
    db: &mut PgConnection,
    subscription: &Subscription,
    settled: &[i64],
    new: &[NewReject],
) -> Result<()> {
    let sql = "WITH settled AS (DELETE FROM stream_rejects WHERE id = ANY($10))
               INSERT INTO stream_rejects SELECT (SELECT coalesce(max(id), 0) FROM stream_rejects) + place, $1, $8, topic, partition, first, $9, $11, $12, reason, payload
               FROM unnest($2, $3, $4, $5, $6, $7) WITH ORDINALITY AS new (topic, partition, first, last, reason, payload, place)";
    (over(sql, &subscription.cluster, new.iter().map(|reject| &reject.at)))
        .bind(column(new, |reject| reject.reason.as_str()))
        .bind(column(new, |reject| &reject.payload[..]))
        .bind(&subscription.group)
        .bind(&subscription.conditions)
        .bind(settled)
        .bind(&subscription.mapping)
        .bind(subscription.from.map(|from| from.0))
        .execute(db)
        .await
        .map(drop)
}

/// The origin of a feed's last import, and whether that was made today.
pub async fn last_origin(db: &mut PgConnection, feed: Option<&str>) -> Result<Option<(i64, bool)>> {
    let sql = "SELECT origin, imported_at::date = current_date FROM imports WHERE feed = $1 ORDER BY import DESC LIMIT 1";
    query_as(sql).bind(feed).fetch_optional(db).await
}

#[derive(Clone, FromRow)]
pub struct StoredReject {
    pub id: i64,
    pub cluster: String,
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub conditions: Vec<String>,
    pub mapping: Option<String>,
    pub from: Option<chrono::DateTime<chrono::Utc>>,
    pub reason: String,
    pub payload: Vec<u8>,
}

/// Those above the range's start, up to and including its end, each with the first bytes of its payload.
pub async fn rejects(
    db: &mut PgConnection,
    filter: &StreamFilter,
    ids: Range<i64>,
    rows: i64,
    bytes: i32,
) -> Result<Vec<StoredReject>> {
    let sql = r#"SELECT id, cluster, "group", topic, partition, "offset", conditions, mapping, "from", reason, substring(payload FOR least($6, length(payload))) AS payload
                 FROM stream_rejects WHERE coalesce("group" = $1, true) AND coalesce(topic = $2, true) AND id > $3 AND id <= $4 ORDER BY id LIMIT $5"#;
    query_as(sql)
        .bind(&filter.group)
        .bind(&filter.topic)
        .bind(ids.start)
        .bind(ids.end)
        .bind(rows)
        .bind(bytes)
        .fetch_all(db)
        .await
}

pub async fn last_reject(db: &mut PgConnection) -> Result<i64> {
    query_scalar("SELECT coalesce(max(id), 0) FROM stream_rejects").fetch_one(db).await
}

/// Returns the names of those that were there.
pub async fn discard(db: &mut PgConnection, rejects: &[StoredReject]) -> Result<Vec<String>> {
    let sql = r#"DELETE FROM stream_rejects WHERE (cluster, "group", topic, partition, "offset") IN (SELECT * FROM unnest($1, $2, $3, $4, $5))
                 RETURNING format('%s[%s] %s', topic, partition, "offset")"#;
    (query_scalar(sql).bind(column(rejects, |reject| reject.cluster.as_str())))
        .bind(column(rejects, |reject| reject.group.as_str()))
        .bind(column(rejects, |reject| reject.topic.as_str()))
        .bind(column(rejects, |reject| reject.partition))
        .bind(column(rejects, |reject| reject.offset))
        .fetch_all(db)
        .await
}
