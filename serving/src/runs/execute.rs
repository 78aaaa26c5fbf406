//! Working through a run, a flight to a transaction, so that a crash loses almost nothing.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use paxcast_api::*;
use paxcast_forecasting::day;
use paxcast_registry::{Caller, Error, Result};
use sqlx::Connection;

use super::FlightResult;
use crate::pinned::Pinned;
use crate::{Serving, db};

/// Between tries during an outage, each of which goes through all the remaining flights.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

impl Serving {
    /// Works on a run in the background until it has ended, unless another process does.
    pub(crate) fn execute(&self, run: i64) {
        if !self.executing.lock().is_ok_and(|mut runs| runs.insert(run)) {
            return;
        }
        let serving = self.clone();
        tokio::spawn(async move {
            let mut pause = Duration::from_secs(1);
            while let Err(error) = serving.work_on(run).await {
                if serving.registry.pool.is_closed() {
                    break;
                }
                let problem = Problem::from(error);
                if problem.code != Code::Unavailable {
                    tracing::error!(run, "the run cannot go on: {problem}");
                    let _ = serving
                        .end_run(&Caller::system("paxcast"), run, Some(RunStatus::Failed))
                        .await;
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
            serving.executing.lock().map(|mut runs| runs.remove(&run)).ok();
        });
    }

    async fn work_on(&self, number: i64) -> Result<()> {
        // The claim is a lock of this connection, so it ends with this process.
        let mut claim = self.registry.pool.acquire().await?.detach();
        while !db::runs::try_claim(&mut claim, number).await? {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let run = self.run(number).await?;
        if run.status == RunStatus::Running {
            let pinned = self.pin(&run).await?;
            let done: HashSet<_> = db::forecasts::flights(&mut claim, number)
                .await?
                .into_iter()
                .map(|(flight, _)| flight)
                .collect();
            let flights: Vec<_> =
                pinned.flights.iter().copied().filter(|flight| !done.contains(flight)).collect();
            let one = |flight| {
                let (serving, pinned) = (self.clone(), pinned.clone());
                let work = async move {
                    serving
                        .store(number, serving.engine.compute(&pinned, flight, run.days).await?)
                        .await
                };
                tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work))
            };
            let mut stored =
                stream::iter(flights).map(one).buffer_unordered(self.engine.flights_at_once());
            let mut waiting = Ok(());
            while let Some(still_running) = stored.next().await {
                match still_running? {
                    Ok(true) => {}
                    Ok(false) => return Ok(()),
                    // A model that is out of reach holds up only its own flight.
                    Err(Error::Refused(outage)) if outage.code == Code::Unavailable => {
                        if self.run(number).await?.status != RunStatus::Running {
                            return Ok(());
                        }
                        waiting = Err(outage);
                    }
                    Err(error) => return Err(error),
                }
            }
            waiting?;
            self.end_run(&Caller::system(run.started_by), number, None).await?;
        }
        Ok(claim.close().await?)
    }

    pub(crate) async fn pin(&self, run: &Run) -> Result<Pinned> {
        let table = self.table_at(run.channel, run.release).await?;
        let ledger = self.bookings.ledger(Some(run.state)).await?;
        let pinned = Pinned::stored(table, &self.bookings, ledger, day(run.as_of));
        Ok(Pinned { allow_later_cutoff: run.allow_later_cutoff, ..pinned })
    }

    /// One forecast of a run, from the run's own inputs.
    pub async fn recompute(&self, run: &Run, key: Key, departure: Date) -> Result<Forecast> {
        let pinned = self.pin(run).await?;
        require!(
            day(departure) > pinned.today,
            Damaged,
            "run {} cannot have forecast {departure}; run `paxcast verify`",
            run.run
        );
        let book = pinned.book(key.flight, pinned.reach(key.flight)).await?;
        let made = self
            .engine
            .forecast_flight(&pinned, &book, &[(key, &[day(departure)])], true)
            .await
            .concat()
            .pop();
        Ok(made.ok_or_else(|| problem!(Internal, "no forecast was made"))??.describe(key))
    }

    /// Returns whether the run is still running.
    pub(crate) async fn store(&self, run: i64, result: FlightResult) -> Result<bool> {
        match self.insert_flight(run, result).await {
            // Cancelling drops the partition that the flights in progress are written to.
            Err(_) if self.run(run).await?.status != RunStatus::Running => Ok(false),
            stored => stored,
        }
    }

    async fn insert_flight(&self, run: i64, result: FlightResult) -> Result<bool> {
        let mut tx = self.registry.pool.begin().await?;
        if !db::forecasts::insert(&mut tx, run, &result).await? {
            return Ok(true);
        }
        if !db::runs::count_flight(&mut tx, run, &result).await? {
            return Ok(false);
        }
        tx.commit().await?;
        Ok(true)
    }
}
