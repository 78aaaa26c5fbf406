//! Reading what runs have stored.

use paxcast_api::*;
use paxcast_registry::Result;

use crate::{Serving, db};

impl Serving {
    /// A complete run that still has its daily figures.
    pub(super) async fn readable_run(&self, run: i64) -> Result<Run> {
        let found = self.run(run).await?;
        require!(
            found.status == RunStatus::Complete,
            Conflict,
            "run {run} is {}, not complete",
            found.status
        );
        require!(
            found.expired_at.is_none(),
            NotFound,
            "the daily figures of run {run} have expired"
        );
        Ok(found)
    }

    pub async fn stored_forecasts(
        &self,
        flight: Flight,
        departure: Date,
        query: StoredQuery,
    ) -> Result<StoredForecasts> {
        let channel = query.channel.unwrap_or_default();
        let Some(found) =
            db::forecasts::find(&self.registry.pool, query.run, channel, flight, departure).await?
        else {
            let run = match query.run {
                Some(run) => run,
                None => db::runs::latest(&self.registry.pool, channel).await?.ok_or_else(|| {
                    problem!(NotFound, "{channel} has no complete run; `paxcast run` makes one")
                })?,
            };
            let Run { as_of, days, .. } = self.readable_run(run).await?;
            return Err(problem!(NotFound, "run {run} (the {days} days after {as_of}) has no forecast for {flight} on {departure}").into());
        };
        let mut forecasts = found.row.unpack(&found.figures)?;
        forecasts.retain(|f| {
            query.cabin.is_none_or(|cabin| cabin == f.cabin)
                && query.class.is_none_or(|class| class == f.class)
        });
        let db::forecasts::Found { run, channel, release, as_of, .. } = found;
        require!(
            !forecasts.is_empty(),
            NotFound,
            "run {run} has no forecast for that cabin and class of {flight} on {departure}"
        );
        Ok(StoredForecasts { run, channel, release, as_of, flight, departure, forecasts })
    }
}
