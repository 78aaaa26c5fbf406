use paxcast_api::{ScoreChange, VersionId};
use sqlx::{PgConnection, Result, query_as};

use super::column;

/// The means of the first of the metrics that any pair of versions both have.
pub async fn means(
    db: &mut PgConnection,
    pairs: &[[VersionId; 2]],
    metrics: &[&str],
) -> Result<Option<ScoreChange>> {
    let sql = "SELECT metric, count(*) AS routes, avg((a.metrics->metric)::float8) AS before, avg((b.metrics->metric)::float8) AS after
               FROM unnest($1, $2, $3, $4) AS pair (scope_a, version_a, scope_b, version_b)
               JOIN annotations a ON (a.scope, a.version) = (scope_a, version_a)
               JOIN annotations b ON (b.scope, b.version) = (scope_b, version_b)
               JOIN unnest($5) WITH ORDINALITY AS wanted (metric, rank) ON a.metrics ? metric AND b.metrics ? metric
               GROUP BY metric, rank ORDER BY rank LIMIT 1";
    (query_as(sql).bind(column(pairs, |[a, _]| a.scope)).bind(column(pairs, |[a, _]| a.version)))
        .bind(column(pairs, |[_, b]| b.scope))
        .bind(column(pairs, |[_, b]| b.version))
        .bind(metrics)
        .fetch_optional(db)
        .await
}
