use paxcast_api::{Schedule, ScheduleName, Time};
use sqlx::{PgConnection, PgExecutor, Result, query, query_as, query_scalar};

pub async fn all(db: impl PgExecutor<'_>) -> Result<Vec<Schedule>> {
    query_as("SELECT * FROM schedules ORDER BY name").fetch_all(db).await
}

/// Replicas' clocks may differ, so all go by the database's.
pub async fn now(db: &mut PgConnection) -> Result<Time> {
    query_scalar("SELECT clock_timestamp()").fetch_one(db).await
}

/// `None` while another replica looks at it, or its last run is still going.
pub async fn claim(db: &mut PgConnection, name: ScheduleName) -> Result<Option<Schedule>> {
    let sql = "SELECT * FROM schedules WHERE name = $1
               AND NOT EXISTS (SELECT FROM runs WHERE run = last_run AND status = 'running')
               FOR UPDATE SKIP LOCKED";
    query_as(sql).bind(name).fetch_optional(db).await
}

pub async fn save(db: &mut PgConnection, schedule: &Schedule) -> Result<()> {
    let sql = "INSERT INTO schedules VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
               ON CONFLICT (name) DO UPDATE
               SET (cron, timezone, after_bookings, channel, days, next_at, counted_from, last_run, last_error)
                 = ($2, $3, $4, $5, $6, $7, $8, coalesce($9, schedules.last_run), $10)";
    let trigger = &schedule.trigger;
    (query(sql)
        .bind(schedule.name)
        .bind(&trigger.cron)
        .bind(&trigger.timezone)
        .bind(trigger.after_bookings))
    .bind(trigger.channel)
    .bind(trigger.days)
    .bind(schedule.next_at)
    .bind(schedule.counted_from)
    .bind(schedule.last_run)
    .bind(&schedule.last_error)
    .execute(db)
    .await
    .map(drop)
}

pub async fn remove(db: &mut PgConnection, name: ScheduleName) -> Result<Option<Schedule>> {
    query_as("DELETE FROM schedules WHERE name = $1 RETURNING *")
        .bind(name)
        .fetch_optional(db)
        .await
}
