//! What spans the registry, the bookings and the runs: lineage, verification, evidence, retention
//! and backup, and their routes.

pub mod backup;
pub mod chain;
pub mod evidence;
mod gc;
pub mod http;
mod lineage;
mod signing;
mod verify;

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::FromRef;
pub use http::to_csv;
use paxcast_api::{EvidenceQuery, LogEntry, LogFilter, Page, Paging, Permission};
use paxcast_registry::{Caller, Registry, Result, db};
use paxcast_serving::Serving;
pub use signing::check_signature;
use sqlx::{Postgres, Transaction};
pub use verify::verify;

/// Clones share everything.
#[derive(Clone)]
pub struct Auditor {
    serving: Serving,
    /// The file of the key that signs checkpoints. It is made on first use.
    signing_key: Option<Arc<PathBuf>>,
}

impl Auditor {
    pub fn new(serving: Serving, signing_key: Option<PathBuf>) -> Self {
        Self { serving, signing_key: signing_key.map(Arc::new) }
    }

    pub async fn log(&self, filter: &LogFilter, paging: &Paging) -> Result<Page<LogEntry>> {
        paxcast_api::Time::check_span(filter.since, filter.until)?;
        let entries =
            db::log::search(&self.registry().pool, filter, paging.after()?, paging.rows()).await?;
        Ok(paging.page(entries, |entry| entry.seq))
    }

    /// A bundle with bytes holds datasets, which not every auditing role may read.
    pub async fn evidence_for(
        &self,
        caller: &Caller,
        query: EvidenceQuery,
    ) -> Result<axum::body::Body> {
        if query.with_bytes {
            self.registry()
                .demand(caller, Permission::ReadData, || query.subject.to_string())
                .await?;
        }
        self.evidence(query).await
    }

    fn registry(&self) -> &Registry {
        &self.serving.registry
    }
}

impl FromRef<Auditor> for Registry {
    fn from_ref(auditor: &Auditor) -> Self {
        auditor.registry().clone()
    }
}

/// One state of the database, in which no run expires: that would drop its partition regardless.
async fn snapshot(registry: &Registry) -> Result<Transaction<'static, Postgres>> {
    let mut tx = registry.begin_snapshot().await?;
    sqlx::query("LOCK TABLE forecast_days IN ACCESS SHARE MODE").execute(&mut *tx).await?;
    Ok(tx)
}

fn finding(subject: impl ToString, problem: impl ToString) -> paxcast_api::Finding {
    paxcast_api::Finding { subject: subject.to_string(), problem: problem.to_string() }
}
