//! Where shards meet. An outside engine starts them; this only pins their inputs and counts them.

use std::collections::{BTreeMap, HashSet};

use paxcast_api::*;
use paxcast_bookings::Ledger;
use paxcast_registry::db::releases;
use paxcast_registry::{Caller, Change, Result};
use sqlx::PgConnection;

use crate::runs::{self, FlightResult};
use crate::{Serving, db};

/// A nameless job that no shard has called on for this long is not joined again.
const ABANDONED_SECONDS: i64 = 6 * 3600;

async fn touch(db: &mut PgConnection, job: i64) -> Result<Job> {
    Ok(db::jobs::touch(db, job)
        .await?
        .ok_or_else(|| problem!(NotFound, "there is no job {job}"))?)
}

/// Whether a nameless shard belongs to this job: it is under way, or a new one would do the same.
async fn is_current(db: &mut PgConnection, found: &db::jobs::Found, state: i64) -> Result<bool> {
    let job = &found.job;
    let status = match job.run {
        Some(run) => db::runs::get(&mut *db, run)
            .await?
            .filter(|run| run.expired_at.is_none())
            .map(|run| run.status),
        None if job.shards_done < job.shards => Some(RunStatus::Running),
        None => Some(RunStatus::Complete),
    };
    let release = releases::current(db, job.channel).await?.unwrap_or(0);
    let own_release = job.released.as_ref().map_or(job.release, |reply| reply.release);
    Ok(match status {
        Some(RunStatus::Running) => found.idle_seconds < ABANDONED_SECONDS,
        Some(RunStatus::Complete) => (job.state, own_release) == (state, release),
        _ => false,
    })
}

async fn open(
    change: &mut Change<'_>,
    caller: &Caller,
    ledger: &Ledger,
    number: i64,
    join: &JoinJob,
) -> Result<Job> {
    let (channel, release, as_of, run) = match &join.work {
        Work::Run(new) => {
            let run = runs::open(change, caller, ledger, new, Some(join.shard.count)).await?;
            (run.channel, run.release, run.as_of, Some(run.run))
        }
        &Work::Train { channel, as_of, .. } => {
            let release = releases::current(change.db(), channel).await?.unwrap_or(0);
            (channel, release, ledger.as_of(as_of)?, None)
        }
    };
    let (shards, state) = (join.shard.count.into(), ledger.state);
    Ok(Job {
        job: number,
        shards,
        shards_done: 0,
        channel,
        release,
        state,
        as_of,
        run,
        released: None,
    })
}

impl Serving {
    pub async fn join_job(&self, caller: &Caller, join: JoinJob) -> Result<Assignment> {
        let (name, request) =
            (join.name.as_deref(), Digest::of_json(&(&join.work, join.shard.count)));
        name.iter().try_for_each(|name| check_text("the job's name", name, 256))?;
        let ledger = self.bookings.ledger(None).await?;
        let mut change = self.registry.begin(caller).await?;
        let number = db::jobs::next_number(change.db()).await?;
        let (job, superseded) = match db::jobs::find(change.db(), name, request).await? {
            Some(found)
                if name.is_some() || is_current(change.db(), &found, ledger.state).await? =>
            {
                require!(
                    found.request == request,
                    Conflict,
                    "the job {} was started with other settings or another number of shards; choose a new name",
                    name.unwrap_or_default()
                );
                (touch(change.db(), found.job.job).await?, None)
            }
            earlier => {
                let job = open(&mut change, caller, &ledger, number, &join).await?;
                db::jobs::insert(change.db(), &job, name, request).await?;
                (job, earlier.and_then(|found| found.job.run))
            }
        };
        change.commit(()).await?;
        if let Some(run) = superseded {
            self.end_run(caller, run, Some(RunStatus::Cancelled)).await?;
        }
        self.assign(job, join.shard).await
    }

    async fn assign(&self, job: Job, shard: Shard) -> Result<Assignment> {
        let largest_first = self.bookings.flights_by_size(job.state).await?.into_iter().enumerate();
        let flights: Vec<_> = largest_first
            .filter_map(|(place, flight)| shard.takes(place).then_some(flight))
            .collect();
        let (mut remaining, mut routes) = (Vec::new(), BTreeMap::new());
        if let Some(run) = job.run
            && self.run(run).await?.status == RunStatus::Running
        {
            let done =
                db::forecasts::flights(&mut *self.registry.pool.acquire().await?, run).await?;
            let done: HashSet<_> = done.into_iter().map(|(flight, _)| flight).collect();
            remaining.extend(flights.iter().filter(|flight| !done.contains(flight)));
            let table = self.table_at(job.channel, job.release).await?;
            let around = remaining.iter().flat_map(|&flight| table.routes.around(flight));
            routes.extend(around.map(|route| ((route.scope, route.departures), *route.target)));
        }
        let route = |((scope, departures), target)| TargetRoute { scope, departures, target };
        Ok(Assignment { job, flights, remaining, routes: routes.into_iter().map(route).collect() })
    }

    async fn job(&self, job: i64) -> Result<Job> {
        let mut tx = self.registry.pool.begin().await?;
        db::relax_commit(&mut tx).await?;
        let job = touch(&mut tx, job).await?;
        tx.commit().await?;
        Ok(job)
    }

    /// Stores a flight that a shard has forecast, unless the run has it already.
    pub async fn accept_flight(&self, job: i64, packed: Vec<u8>) -> Result<Run> {
        let run = self.job(job).await?.run;
        let run =
            self.run(run.ok_or_else(|| problem!(Conflict, "job {job} is not a run"))?).await?;
        if run.status != RunStatus::Running {
            return Ok(run);
        }
        let (pinned, days) = (self.pin(&run).await?, run.days);
        let result =
            tokio::task::spawn_blocking(move || FlightResult::decode(&packed, &pinned, days));
        self.store(run.run, result.await??).await?;
        self.run(run.run).await
    }

    /// The shard that brings a run's last flight ends it.
    pub async fn finish_shard(
        &self,
        caller: &Caller,
        job: i64,
        done: ShardDone,
    ) -> Result<JobProgress> {
        let found = self.job(job).await?;
        let shards = found.shards;
        require!(i32::from(done.index) < shards, Invalid, "job {job} has {shards} shards");
        // Flights do not wait for the disk, so a crash of Postgres may have undone the last ones.
        let lost = self
            .assign(found, Shard { index: done.index, count: shards as u16 })
            .await?
            .remaining
            .len();
        require!(
            lost == 0,
            Conflict,
            "{lost} of this shard's flights are not stored; run it again"
        );
        let mut tx = self.registry.pool.begin().await?;
        touch(&mut tx, job).await?;
        db::jobs::finish_shard(&mut tx, job, &done).await?;
        let job = touch(&mut tx, job).await?;
        let versions = match job.shards_done == shards {
            true => Some(db::jobs::versions(&mut tx, job.job).await?),
            false => None,
        };
        tx.commit().await?;
        if let Some(run) = job.run
            && let run = self.run(run).await?
            && run.flights_done == run.flights
        {
            self.end_run(caller, run.run, None).await?;
        }
        Ok(JobProgress { job, versions })
    }

    pub async fn release_job(
        &self,
        caller: &Caller,
        job: i64,
        promotion: Promotion,
    ) -> Result<ReleaseReply> {
        let Job { channel, shards, shards_done, released, .. } = self.job(job).await?;
        require!(shards_done == shards, Conflict, "only {shards_done} of {shards} shards are done");
        if let Some(reply) = released {
            return Ok(reply);
        }
        // Shards that finish together, or again after a crash, then get the same reply.
        let caller = Caller { idempotency_key: Some(format!("job:{job}")), ..caller.clone() };
        let reply = self.registry.promote(&caller, channel, promotion).await?;
        db::jobs::set_released(&self.registry.pool, job, &reply).await?;
        Ok(reply)
    }
}
