//! Listing and withdrawing imports.

use paxcast_api::{EventKind, Import, ImportFilter, Page, Paging, check_reason, problem};
use paxcast_registry::{Caller, Event, Result};
use serde_json::json;
use sqlx::PgConnection;

use crate::{Bookings, db};

impl Bookings {
    pub async fn imports(&self, filter: &ImportFilter, paging: &Paging) -> Result<Page<Import>> {
        let rows = db::imports(
            &self.registry.pool,
            filter.feed.as_deref(),
            paging.after()?,
            paging.rows(),
        )
        .await?;
        Ok(paging.page(rows, |import| import.import))
    }

    pub async fn find_import(&self, import: i64) -> Result<Import> {
        find(&mut *self.registry.pool.acquire().await?, import).await
    }

    /// Earlier states, and so earlier runs, keep the import's rows.
    pub async fn withdraw(
        &self,
        caller: &Caller,
        import: i64,
        reason: Option<String>,
    ) -> Result<Import> {
        check_reason(&reason)?;
        let mut change = self.registry.begin(caller).await?;
        let withdrawal = db::next_state(change.db()).await?;
        let found = find(change.db(), import).await?;
        if found.withdrawn.is_some() {
            return Ok(found);
        }
        db::withdraw(change.db(), withdrawal, import).await?;
        let detail = json!({ "withdrawal": withdrawal, "reason": reason });
        change
            .log(vec![Event::new(EventKind::BookingsWithdrawn, format!("import:{import}"), detail)])
            .await?;
        change.commit(Import { withdrawn: Some(withdrawal), ..found }).await
    }
}

async fn find(db: &mut PgConnection, import: i64) -> Result<Import> {
    let found = db::imports(db, None, Some(import.saturating_add(1)), 1)
        .await?
        .pop()
        .filter(|found| found.import == import);
    Ok(found.ok_or_else(|| {
        problem!(NotFound, "there is no import {import}; `paxcast bookings list` shows them")
    })?)
}
