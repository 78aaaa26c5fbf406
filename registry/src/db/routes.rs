use futures::TryStreamExt;
use paxcast_api::{Channel, DateRange, InService, Lookup, RouteChange, Scope, Target, VersionId};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgConnection, Result, Row, query, query_as};

use super::column;
use crate::routes::Routes;

pub async fn current(db: &mut PgConnection, channel: Channel) -> Result<Routes<i32>> {
    let sql = "SELECT scope, departures, version FROM routes WHERE channel = $1";
    let rows: Vec<(Scope, DateRange, i32)> = query_as(sql).bind(channel).fetch_all(db).await?;
    Ok(rows
        .into_iter()
        .map(|(scope, departures, version)| ((scope, departures), version))
        .collect())
}

/// For each route that changed after a release, the first such change.
pub async fn first_changes_after(
    db: &mut PgConnection,
    channel: Channel,
    release: i32,
) -> Result<Vec<RouteChange>> {
    let sql =
        "SELECT DISTINCT ON (scope, departures) scope, departures, before, after FROM route_changes
               WHERE channel = $1 AND release > $2 ORDER BY scope, departures, release";
    query_as(sql).bind(channel).bind(release).fetch_all(db).await
}

pub async fn apply(
    db: &mut PgConnection,
    channel: Channel,
    release: i32,
    changes: &[RouteChange],
) -> Result<()> {
    // Removals are looked up one by one: as a join, they are quadratic in a channel that has only
    // just been filled, which the planner takes to be empty.
    let sql = "WITH new AS (
                   INSERT INTO route_changes SELECT $1, $2, * FROM unnest($3, $4, $5, $6) RETURNING *
               ), removed AS (
                   DELETE FROM routes WHERE ctid = ANY(ARRAY(
                       SELECT (SELECT ctid FROM routes WHERE (channel, scope, departures) = ($1, new.scope, new.departures))
                       FROM new WHERE after IS NULL))
               )
               INSERT INTO routes SELECT $1, scope, departures, after FROM new WHERE after IS NOT NULL
               ON CONFLICT (channel, scope, departures) DO UPDATE SET version = excluded.version";
    (query(sql).bind(channel).bind(release))
        .bind(column(changes, |change| change.scope))
        .bind(column(changes, |change| change.departures))
        .bind(column(changes, |change| change.before))
        .bind(column(changes, |change| change.after))
        .execute(db)
        .await
        .map(drop)
}

pub async fn serving(db: &mut PgConnection, id: VersionId) -> Result<Vec<InService>> {
    let sql = "SELECT channel, departures FROM routes
               WHERE channel = ANY(ARRAY(SELECT channel FROM channels)) AND scope = $1 AND version = $2
               ORDER BY channel, departures";
    query_as(sql).bind(id.scope).bind(id.version).fetch_all(db).await
}

/// Follows routes `r` to their versions. The lateral join keeps the work in proportion to the
/// routes, however many versions there are.
macro_rules! targets_of {
    ($routes:literal) => {
        concat!(
            "SELECT r.scope, r.departures, v.* FROM (", $routes, ") r
             LEFT JOIN LATERAL (SELECT version, digest, family, weights, input_kind, cutoff FROM versions
                                WHERE scope = r.scope AND version = r.version OFFSET 0) v ON true"
        )
    };
}

fn target(row: &PgRow) -> Result<Option<Target>> {
    row.try_get::<Option<i32>, _>("version")?.map(|_| Target::from_row(row)).transpose()
}

fn set_target(routes: &mut Routes<Target>, row: &PgRow) -> Result<()> {
    routes.set(row.try_get(0)?, row.try_get(1)?, target(row)?);
    Ok(())
}

pub async fn current_targets(db: &mut PgConnection, channel: Channel) -> Result<Routes<Target>> {
    let mut rows =
        query(targets_of!("SELECT * FROM routes WHERE channel = $1")).bind(channel).fetch(db);
    let mut routes = Routes::default();
    while let Some(row) = rows.try_next().await? {
        set_target(&mut routes, &row)?;
    }
    Ok(routes)
}

/// Moves routes from one release of their channel to another, forwards or back.
pub async fn move_targets(
    db: &mut PgConnection,
    routes: &mut Routes<Target>,
    channel: Channel,
    [from, to]: [i32; 2],
) -> Result<()> {
    let sql = match from < to {
        true => targets_of!(
            "SELECT DISTINCT ON (scope, departures) scope, departures, after AS version FROM route_changes
             WHERE channel = $1 AND release > $2 AND release <= $3 ORDER BY scope, departures, release DESC"
        ),
        false => targets_of!(
            "SELECT DISTINCT ON (scope, departures) scope, departures, before AS version FROM route_changes
             WHERE channel = $1 AND release > $3 AND release <= $2 ORDER BY scope, departures, release"
        ),
    };
    let mut rows = query(sql).bind(channel).bind(from).bind(to).fetch(db);
    while let Some(row) = rows.try_next().await? {
        set_target(routes, &row)?;
    }
    Ok(())
}

/// Those routes of a release that can bear on one key.
pub async fn targets_near(
    db: &mut PgConnection,
    channel: Channel,
    release: i32,
    key: Lookup,
) -> Result<Routes<Target>> {
    let sql = targets_of!(
        "SELECT DISTINCT ON (scope, departures) scope, departures, after AS version FROM route_changes
         WHERE channel = $1 AND release <= $2 AND scope = ANY($3) ORDER BY scope, departures, release DESC"
    );
    let scopes = match key.cabin {
        Some(cabin) => {
            paxcast_api::Key { flight: key.flight, cabin, class: key.class }.scopes().into()
        }
        None => {
            let sql = "SELECT scope FROM scopes
                       WHERE (scope > $1 || '/' AND scope < $1 || '0') OR (scope > '*/' AND scope < '*0')";
            sqlx::query_scalar::<_, Scope>(sql).bind(key.flight).fetch_all(&mut *db).await?
        }
    };
    let mut routes = Routes::default();
    for row in query(sql).bind(channel).bind(release).bind(scopes).fetch_all(db).await? {
        set_target(&mut routes, &row)?;
    }
    Ok(routes)
}

/// Those of the scopes that have any version, in their order, each with its version of this number.
pub async fn numbered_targets(
    db: &sqlx::PgPool,
    scopes: &[Scope],
    number: i32,
) -> Result<Vec<(Scope, Option<Target>)>> {
    let sql = targets_of!(
        "SELECT scope, '..' AS departures, $2 AS version FROM scopes WHERE scope = ANY($1) AND last_version > 0"
    );
    let mut routes = Vec::new();
    for row in query(sql).bind(scopes).bind(number).fetch_all(db).await? {
        routes.push((row.try_get(0)?, target(&row)?));
    }
    routes.sort_by_key(|(scope, _)| scopes.iter().position(|known| known == scope));
    Ok(routes)
}

pub async fn changes_of(
    db: &sqlx::PgPool,
    channel: Channel,
    release: i32,
    skip: i64,
    rows: i64,
) -> Result<Vec<RouteChange>> {
    let sql = "SELECT * FROM route_changes WHERE channel = $1 AND release = $2 ORDER BY scope, departures OFFSET $3 LIMIT $4";
    query_as(sql).bind(channel).bind(release).bind(skip).bind(rows).fetch_all(db).await
}
