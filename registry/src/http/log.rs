use axum::extract::State;
use paxcast_api::{LogEntry, LogFilter, Page, Paging};

use super::{Allowed, Audit, Json, Query};
use crate::{Registry, Result, db};

/// Read the log, newest first
#[utoipa::path(get, path = "/v1/log", tag = "audit", params(LogFilter, Paging),
    responses((status = OK, body = Page<LogEntry>)))]
pub async fn read_log(
    State(registry): State<Registry>,
    _: Allowed<Audit>,
    Query(filter): Query<LogFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<LogEntry>>> {
    let entries = db::log::search(&registry.pool, &filter, paging.after()?, paging.rows()).await?;
    Ok(Json(paging.page(entries, |entry| entry.seq)))
}
