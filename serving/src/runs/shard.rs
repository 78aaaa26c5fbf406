//! One shard of a run, on a machine that has only a URL and a token.

use std::sync::Arc;

use futures::{StreamExt, stream};
use paxcast_api::client::Client;
use paxcast_api::*;
use paxcast_forecasting::day;
use paxcast_registry::Result;
use tokio_util::task::AbortOnDropHandle;

use crate::Options;
use crate::engine::Engine;
use crate::pinned::{Books, Pinned};
use crate::routing::Table;
use crate::weights::WeightSource;

/// Forecasts and uploads the assignment's remaining flights, and tells `progress` how many are done.
pub async fn work_on_shard(
    client: &Client,
    assignment: &Assignment,
    options: &Options,
    mut progress: impl FnMut(usize),
) -> Result<()> {
    let Job { job, channel, release, state, as_of, run, .. } = assignment.job;
    let run = client.run(run.unwrap_or_default()).await?;
    let routes =
        assignment.routes.iter().map(|route| ((route.scope, route.departures), route.target));
    let pinned = Pinned {
        table: Arc::new(Table { channel, release, routes: routes.collect() }),
        state,
        flights: client.bookings(Vantage { as_of: None, state: Some(state) }).await?.flights.into(),
        books: Books::Server(client.clone()),
        today: day(as_of),
        allow_later_cutoff: run.allow_later_cutoff,
    };
    let engine = Engine::start(WeightSource::Server(client.clone()), options)?;
    let one = |flight| {
        let (engine, pinned, client) = (engine.clone(), pinned.clone(), client.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let packed = engine.compute(&pinned, flight, run.days).await?.encode();
            Result::<_>::Ok(client.upload_flight(job, packed.into()).await?.status)
        }))
    };
    let flights = stream::iter(assignment.remaining.clone());
    let mut uploads = flights.map(one).buffer_unordered(engine.flights_at_once()).enumerate();
    while let Some((done, status)) = uploads.next().await
        && status?? == RunStatus::Running
    {
        progress(done + 1);
    }
    Ok(())
}
