//! Dropping the daily figures of old runs. What made each forecast, and its final figures, stay.

use paxcast_api::{EventKind, RunRetention, Subject, require};
use paxcast_registry::db::settings;
use paxcast_registry::{Caller, Event, Result};
use serde_json::json;

use crate::{Serving, db};

const SETTING: &str = "run-retention";

impl Serving {
    pub async fn run_retention(&self) -> Result<RunRetention> {
        Ok(settings::get(&self.registry.pool, SETTING).await?)
    }

    pub async fn set_run_retention(
        &self,
        caller: &Caller,
        retention: RunRetention,
    ) -> Result<RunRetention> {
        require!(
            retention.keep.is_none_or(|keep| keep >= 1),
            Invalid,
            "at least each channel's latest run is kept"
        );
        let mut change = self.registry.begin(caller).await?;
        change.log(vec![Event::new(EventKind::SettingChanged, SETTING, json!(retention))]).await?;
        settings::set(change.db(), SETTING, &json!(retention)).await?;
        let retention = change.commit(retention).await?;
        self.expire_runs().await;
        Ok(retention)
    }

    /// A long query may hold a partition, which is no fault of the change that came before.
    pub(super) async fn expire_runs(&self) {
        if let Err(error) = self.try_to_expire().await {
            tracing::warn!("old runs stay until the next one ends: {error}");
        }
    }

    async fn try_to_expire(&self) -> Result<()> {
        let caller = Caller::system("paxcast");
        for run in
            db::runs::due_to_expire(&self.registry.pool, self.run_retention().await?.keep).await?
        {
            let mut change = self.registry.begin(&caller).await?;
            db::runs::drop_partition(change.db(), run).await?;
            if db::runs::lock(change.db(), run).await?.is_some_and(|run| run.expired_at.is_none()) {
                let (_, at) = change
                    .log(vec![Event::new(EventKind::RunExpired, Subject::Run(run), json!({}))])
                    .await?;
                db::runs::expire(change.db(), run, at).await?;
                change.commit(()).await?;
            }
        }
        Ok(())
    }
}
