use paxcast_api::{Digest, LogEntry, LogFilter, Time, canonical_json};
use sqlx::{PgConnection, PgPool, Result, query, query_as};

use super::column;

/// Locks the log. Returns its last number, a time later than every entry's, and its last hash.
pub async fn lock_head(db: &mut PgConnection) -> Result<(i64, Time, Digest)> {
    // The outer query reads the clock only once the inner one holds the lock.
    let sql = "SELECT seq, greatest(clock_timestamp(), at + interval '1 microsecond'), hash
               FROM (SELECT * FROM log_head FOR UPDATE OFFSET 0) head";
    query_as(sql).fetch_one(db).await
}

/// Appends entries of one actor and time.
pub async fn append(db: &mut PgConnection, entries: &[LogEntry]) -> Result<()> {
    let Some(last) = entries.last() else { return Ok(()) };
    let sql = "WITH head AS (UPDATE log_head SET seq = $1, at = $2, hash = $3)
               INSERT INTO log SELECT seq, $2, $4, kind, subject, detail::json, previous, hash
               FROM unnest($5, $6, $7, $8, $9, $10) AS new (seq, kind, subject, detail, previous, hash)";
    (query(sql).bind(last.seq).bind(last.at).bind(last.hash).bind(&last.actor))
        .bind(column(entries, |entry| entry.seq))
        .bind(column(entries, |entry| entry.kind.as_str()))
        .bind(column(entries, |entry| entry.subject.as_str()))
        .bind(column(entries, |entry| canonical_json(&entry.detail)))
        .bind(column(entries, |entry| entry.previous))
        .bind(column(entries, |entry| entry.hash))
        .execute(db)
        .await
        .map(drop)
}

/// The last entry's number and hash.
pub async fn head(db: &mut PgConnection) -> Result<(i64, Digest)> {
    query_as("SELECT seq, hash FROM log_head").fetch_one(db).await
}

pub async fn search(
    db: &PgPool,
    filter: &LogFilter,
    cursor: Option<i64>,
    rows: i64,
) -> Result<Vec<LogEntry>> {
    // 'A' is the character after '@'.
    let sql = "SELECT * FROM log
               WHERE ($1::text IS NULL OR actor = $1) AND ($2::text IS NULL OR kind = $2)
                 AND ($3::text IS NULL OR subject = $3 OR (subject > $3 || '@' AND subject < $3 || 'A'))
                 AND ($4::timestamptz IS NULL OR at >= $4) AND ($5::timestamptz IS NULL OR at <= $5)
                 AND ($6::bigint IS NULL OR CASE WHEN $8 THEN seq > $6 ELSE seq < $6 END)
               ORDER BY CASE WHEN $8 THEN seq END, CASE WHEN NOT $8 THEN seq END DESC LIMIT $7";
    (query_as(sql).bind(&filter.actor).bind(filter.kind).bind(&filter.subject))
        .bind(filter.since)
        .bind(filter.until)
        .bind(cursor)
        .bind(rows)
        .bind(filter.oldest_first)
        .fetch_all(db)
        .await
}
