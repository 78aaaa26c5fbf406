use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, Result, query, query_scalar};

pub async fn get<T: DeserializeOwned + Default + Send + Unpin + 'static>(
    db: impl PgExecutor<'_>,
    name: &str,
) -> Result<T> {
    let value = query_scalar("SELECT value FROM settings WHERE name = $1")
        .bind(name)
        .fetch_optional(db)
        .await?;
    Ok(value.map_or_else(T::default, |Json(value)| value))
}

pub async fn set(db: &mut PgConnection, name: &str, value: &Value) -> Result<()> {
    let sql = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
    query(sql).bind(name).bind(value).execute(db).await.map(drop)
}
