//! Working through a run, a flight to a transaction, so that a crash loses almost nothing.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use paxcast_api::*;
use paxcast_forecasting::{Day, date, day};
use paxcast_registry::{Caller, Error, Result};
use sqlx::Connection;

use super::layout::{Departure, flight_text};
use crate::forecast::{Made, Pinned};
use crate::workers::Priority;
use crate::{Serving, db};

/// One flight's part of a run.
pub struct FlightResult {
    pub flight: Flight,
    pub departures: Vec<(Departure, Vec<u8>)>,
    pub failures: Vec<RunFailure>,
    pub keys: i32,
    pub keys_without_cutoff: i32,
    pub digest: Digest,
}

impl FlightResult {
    fn new(
        flight: Flight,
        keys: &[Key],
        days: &[Day],
        made: &[Vec<Result<Made, Problem>>],
    ) -> Self {
        let departure = |(index, &day): (usize, &Day)| {
            Departure::pack(
                date(day),
                keys.iter()
                    .zip(made)
                    .filter_map(|(key, made)| Some((*key, made[index].as_ref().ok()?))),
            )
        };
        let departures: Vec<_> = days
            .iter()
            .enumerate()
            .map(departure)
            .filter(|(row, _)| !row.keys.is_empty())
            .collect();
        let failure = |(&key, made): (&Key, &Vec<Result<Made, Problem>>)| {
            let Problem { code, message, .. } =
                made.iter().find_map(|made| made.as_ref().err())?.clone();
            Some(RunFailure { key, code, message })
        };
        let mut failures: Vec<_> = keys.iter().zip(made).filter_map(failure).collect();
        failures.sort_by_cached_key(|failure| failure.key.to_string());
        let count = |counts: fn(&Made) -> bool| {
            made.iter().filter(|made| made.iter().flatten().any(counts)).count() as i32
        };
        let digest = Digest::of(flight_text(departures.iter().map(|(row, _)| row), &failures));
        Self {
            flight,
            departures,
            failures,
            keys: count(|_| true),
            keys_without_cutoff: count(|made| made.target.cutoff.is_none()),
            digest,
        }
    }
}

impl Serving {
    /// Works on a run in the background until it has ended, unless another process does.
    pub(crate) fn execute(&self, run: i64) {
        if !self.executing.lock().is_ok_and(|mut runs| runs.insert(run)) {
            return;
        }
        let serving = self.clone();
        tokio::spawn(async move {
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
                tokio::time::sleep(Duration::from_secs(2)).await;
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
            let flights: Vec<_> = pinned
                .ledger
                .flights
                .iter()
                .copied()
                .filter(|flight| !done.contains(flight))
                .collect();
            let one = |flight| {
                let (serving, pinned) = (self.clone(), pinned.clone());
                let work = async move {
                    serving.store(number, serving.compute(&pinned, flight, run.days).await?).await
                };
                tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work))
            };
            let mut stored =
                stream::iter(flights).map(one).buffer_unordered((self.workers.count + 2).min(8));
            while let Some(still_running) = stored.next().await {
                match still_running? {
                    Ok(true) => {}
                    // Cancelling drops the partition that the flights in progress are written to.
                    Err(error) if self.run(number).await?.status == RunStatus::Running => {
                        return Err(error);
                    }
                    _ => return Ok(()),
                }
            }
            self.end_run(&Caller::system(run.started_by), number, None).await?;
        }
        Ok(claim.close().await?)
    }

    async fn pin(&self, run: &Run) -> Result<Pinned> {
        let (table, ledger) = (
            self.table_at(run.channel, run.release).await?,
            self.bookings.ledger(Some(run.state)).await?,
        );
        Ok(Pinned {
            table,
            ledger,
            today: day(run.as_of),
            allow_later_cutoff: run.allow_later_cutoff,
        })
    }

    /// Forecasts every known key of a flight for each of its open departures.
    async fn compute(&self, pinned: &Pinned, flight: Flight, days: i32) -> Result<FlightResult> {
        let book = self.bookings.read_book(&pinned.ledger, flight, pinned.reach(flight)).await?;
        let view = book.as_of(pinned.today);
        let (keys, days): (Vec<_>, Vec<_>) =
            (view.series().map(|series| series.key()).collect(), view.open(days).collect());
        let wanted: Vec<_> = keys.iter().map(|key| (*key, &days[..])).collect();
        let made = self.forecast_flight(pinned, &book, &wanted, true).await;
        // An outage is not the key's fault: the run waits for the store instead.
        if let Some(outage) = made
            .iter()
            .flatten()
            .find_map(|made| made.as_ref().err().filter(|p| p.code == Code::Unavailable))
        {
            return Err(Error::Refused(outage.clone()));
        }
        Ok(self
            .workers
            .run(Priority::Bulk, move || FlightResult::new(flight, &keys, &days, &made))
            .await?)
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
        let book =
            self.bookings.read_book(&pinned.ledger, key.flight, pinned.reach(key.flight)).await?;
        let made = self
            .forecast_flight(&pinned, &book, &[(key, &[day(departure)])], true)
            .await
            .concat()
            .pop();
        Ok(made.ok_or_else(|| problem!(Internal, "no forecast was made"))??.describe(key))
    }

    /// Returns whether the run is still running.
    async fn store(&self, run: i64, result: FlightResult) -> Result<bool> {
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
