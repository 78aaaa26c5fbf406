//! Finding versions by a filter.

use paxcast_api::{VersionFilter, VersionId, VersionSummary};
use serde_json::json;
use sqlx::{PgConnection, PgPool, Postgres, QueryBuilder, Result, query_as};

use super::versions::annotated;

pub async fn versions(
    db: &PgPool,
    filter: &VersionFilter,
    after: Option<VersionId>,
    rows: i64,
) -> Result<Vec<VersionSummary>> {
    let push_cursor = |sql: &mut QueryBuilder<Postgres>| {
        if let Some(id) = after {
            sql.push(" AND (scope, version) > (")
                .push_bind(id.scope)
                .push(", ")
                .push_bind(id.version)
                .push(")");
        }
    };
    let mut sql = QueryBuilder::default();
    let is_narrow = filter.scope.is_some() || filter.flight.is_some();
    if !is_narrow && (filter.dataset.is_some() || filter.latest || !filter.tag.is_empty()) {
        // One table leads and takes the cursor. In a join, Postgres would scan on from the cursor
        // for every row.
        sql.push("SELECT found.* FROM (");
        match (filter.dataset, filter.latest) {
            (Some(dataset), _) => {
                sql.push("SELECT DISTINCT scope, version FROM version_datasets WHERE dataset = ")
                    .push_bind(dataset);
            }
            (None, true) => {
                _ = sql.push(
                    "SELECT * FROM (SELECT scope, latest AS version FROM scopes) s WHERE true",
                )
            }
            (None, false) => push_tags(
                sql.push("SELECT scope, version FROM annotations a WHERE true"),
                &filter.tag,
            ),
        }
        push_cursor(&mut sql);
        sql.push(" ORDER BY 1, 2) d, LATERAL (").push(annotated!());
        push_filter(
            &mut sql,
            &VersionFilter {
                dataset: None,
                latest: filter.latest && filter.dataset.is_some(),
                ..filter.clone()
            },
        );
        sql.push(" AND (v.scope, v.version) = (d.scope, d.version) OFFSET 0) found ORDER BY d.scope, d.version");
    } else {
        push_filter(sql.push(annotated!()), filter);
        push_cursor(&mut sql);
        sql.push(" ORDER BY v.scope, v.version");
    }
    sql.push(" LIMIT ").push_bind(rows);
    sql.build_query_as().fetch_all(db).await
}

/// For each scope, its latest version if that matches, else its highest that does.
pub async fn latest_matching(
    db: &mut PgConnection,
    filter: &VersionFilter,
) -> Result<Vec<VersionId>> {
    if *filter == VersionFilter::default() {
        return query_as("SELECT scope, latest AS version FROM scopes WHERE latest > 0")
            .fetch_all(db)
            .await;
    }
    let mut sql = QueryBuilder::new(
        "SELECT DISTINCT ON (v.scope) v.scope, v.version
         FROM versions v LEFT JOIN annotations a USING (scope, version) JOIN scopes s USING (scope) ",
    );
    push_filter(&mut sql, filter);
    sql.push(" ORDER BY v.scope, v.version = s.latest DESC, v.version DESC");
    sql.build_query_as().fetch_all(db).await
}

fn push_filter(sql: &mut QueryBuilder<Postgres>, filter: &VersionFilter) {
    sql.push("WHERE true");
    if let Some(scope) = filter.scope {
        sql.push(" AND v.scope = ").push_bind(scope);
    }
    if let Some(flight) = filter.flight {
        // '0' is the character after '/'.
        sql.push(" AND v.scope > ").push_bind(format!("{flight}/"));
        sql.push(" AND v.scope < ").push_bind(format!("{flight}0"));
    }
    if let Some(cabin) = filter.cabin {
        sql.push(" AND split_part(v.scope, '/', 2) = ").push_bind(cabin);
    }
    if let Some(class) = filter.class {
        sql.push(" AND split_part(v.scope, '/', 3) = ").push_bind(class);
    }
    if let Some(family) = filter.family {
        sql.push(" AND v.family = ").push_bind(family);
    }
    push_tags(sql, &filter.tag);
    if let Some(dataset) = filter.dataset {
        sql.push(" AND (v.scope, v.version) IN (SELECT scope, version FROM version_datasets WHERE dataset = ");
        sql.push_bind(dataset).push(")");
    }
    if filter.latest {
        sql.push(" AND (v.scope, v.version) IN (SELECT scope, latest FROM scopes)");
    }
}

fn push_tags(sql: &mut QueryBuilder<Postgres>, tags: &[String]) {
    for tag in tags {
        match tag.split_once('=') {
            Some((name, value)) => sql.push(" AND a.tags @> ").push_bind(json!({ name: value })),
            None => sql.push(" AND a.tags ? ").push_bind(tag.clone()),
        };
    }
}
