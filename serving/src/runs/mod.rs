//! Runs: forecasts for every open departure, pinned to one release and one state of the bookings.

mod execute;
mod export;
pub mod layout;
mod result;
mod retention;
mod shard;
mod stored;

use paxcast_api::*;
use paxcast_registry::releases::current_release;
use paxcast_registry::{Caller, Change, Event, Result};
pub use result::FlightResult;
use serde_json::json;
pub use shard::work_on_shard;

use crate::{Serving, db};

pub const DEFAULT_DAYS: i32 = 90;
pub const MAX_DAYS: i32 = 730;

fn unknown_run(run: i64) -> Problem {
    problem!(NotFound, "there is no run {run}; `paxcast runs` lists them")
}

pub fn check_days(days: Option<i32>) -> Result<i32, Problem> {
    let days = days.unwrap_or(DEFAULT_DAYS);
    require!(
        (1..=MAX_DAYS).contains(&days),
        Invalid,
        "days is {days}; the limit is 1 to {MAX_DAYS}"
    );
    Ok(days)
}

impl Serving {
    /// Starts a run, or goes on with the unfinished one that has the same inputs.
    pub async fn start_run(&self, caller: &Caller, new: NewRun) -> Result<Run> {
        let ledger = self.bookings.ledger(None).await?;
        let mut change = self.registry.begin(caller).await?;
        let run = match change.earlier_reply(&new).await? {
            Some(run) => run,
            None => {
                let run = open(&mut change, caller, &ledger, &new, None).await?;
                change.commit(run).await?
            }
        };
        self.execute(run.run);
        Ok(run)
    }

    pub async fn run(&self, run: i64) -> Result<Run> {
        Ok(db::runs::get(&self.registry.pool, run).await?.ok_or_else(|| unknown_run(run))?)
    }

    pub async fn runs(&self, paging: &Paging) -> Result<Page<Run>> {
        Ok(paging.page(
            db::runs::list(&self.registry.pool, paging.after()?, paging.rows()).await?,
            |run| run.run,
        ))
    }

    pub async fn run_failures(&self, run: i64, paging: &Paging) -> Result<Page<RunFailure>> {
        self.run(run).await?;
        let rows =
            db::forecasts::failures(&self.registry.pool, run, paging.after()?, paging.rows())
                .await?;
        Ok(paging.page(rows, |failure| failure.key))
    }

    /// Takes up a run whose process has gone. A server does that by itself.
    pub async fn resume_run(&self, run: i64) -> Result<Run> {
        let run = self.run(run).await?;
        require!(
            run.status != RunStatus::Cancelled,
            Conflict,
            "run {} was cancelled; start another",
            run.run
        );
        self.execute(run.run);
        Ok(run)
    }

    pub async fn cancel_run(&self, caller: &Caller, run: i64) -> Result<Run> {
        let run = self.end_run(caller, run, Some(RunStatus::Cancelled)).await?;
        require!(
            run.status == RunStatus::Cancelled,
            Conflict,
            "run {} has already ended as {}",
            run.run,
            run.status
        );
        Ok(run)
    }

    /// Ends a running run, with the given status or with the one that its results earn.
    pub(crate) async fn end_run(
        &self,
        caller: &Caller,
        run: i64,
        status: Option<RunStatus>,
    ) -> Result<Run> {
        let mut change = self.registry.begin(caller).await?;
        let mut run = db::runs::lock(change.db(), run).await?.ok_or_else(|| unknown_run(run))?;
        if run.status != RunStatus::Running {
            return Ok(run);
        }
        run.status =
            status.unwrap_or(if run.keys > 0 { RunStatus::Complete } else { RunStatus::Failed });
        run.digest = Some(Digest::of(layout::run_text(
            &db::forecasts::flights(change.db(), run.run).await?,
        )));
        let Run { status, digest, flights_done, keys, keys_failed, keys_without_cutoff, .. } = &run;
        let detail = json!({
            "status": status, "digest": digest, "flights_done": flights_done, "keys": keys,
            "keys_failed": keys_failed, "keys_without_cutoff": keys_without_cutoff,
        });
        run.finished_at = Some(
            change
                .log(vec![Event::new(EventKind::RunEnded, Subject::Run(run.run), detail)])
                .await?
                .1,
        );
        db::runs::end(change.db(), &run).await?;
        let run = change.commit(run).await?;
        self.expire_runs().await;
        Ok(run)
    }
}

/// Records a run, for [`Serving::execute`] or for that many shards to work on.
pub(crate) async fn open(
    change: &mut Change<'_>,
    caller: &Caller,
    ledger: &paxcast_bookings::Ledger,
    new: &NewRun,
    shards: Option<u16>,
) -> Result<Run> {
    let (channel, days, as_of) =
        (new.channel.unwrap_or_default(), check_days(new.days)?, ledger.as_of(new.as_of)?);
    let release = current_release(change.db(), channel).await?;
    require!(
        release > 0,
        Conflict,
        "{channel} has no release; `paxcast train --promote {channel}` makes one"
    );
    let mut run = Run {
        run: db::runs::next_number(change.db()).await?,
        status: RunStatus::Running,
        channel,
        release,
        state: ledger.state,
        as_of,
        days,
        allow_later_cutoff: new.allow_later_cutoff,
        flights: ledger.flights.len() as i32,
        flights_done: 0,
        keys: 0,
        keys_failed: 0,
        keys_without_cutoff: 0,
        digest: None,
        started_by: caller.owner.clone(),
        started_at: Time::default(),
        finished_at: None,
        expired_at: None,
    };
    if shards.is_none()
        && let Some(unfinished) = db::runs::running_alike(change.db(), &run).await?
    {
        return Ok(unfinished);
    }
    db::runs::add_partition(change.db(), run.run).await?;
    let detail = json!({
        "channel": channel, "release": release, "state": run.state, "as_of": as_of, "days": days,
        "allow_later_cutoff": run.allow_later_cutoff, "flights": run.flights, "shards": shards,
    });
    (_, run.started_at) =
        change.log(vec![Event::new(EventKind::RunStarted, Subject::Run(run.run), detail)]).await?;
    db::runs::insert(change.db(), &run).await?;
    Ok(run)
}
