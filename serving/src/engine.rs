//! Running work on models: grouped by model, fetched ahead, and answered in order.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use paxcast_api::{Digest, Problem};
use paxcast_forecasting::Day;
use paxcast_forecasting::features::Tallies;
use paxcast_models::Model;
use paxcast_registry::Result;
use quick_cache::sync::Cache;

use crate::Options;
use crate::cache::{ModelCache, Visit};
use crate::weights::WeightSource;
use crate::workers::{Priority, Workers};

/// A batch with more items than this gives way to smaller ones.
const ONLINE_ITEMS: usize = 32;
/// A batch with more models than this evicts none, and one with more than that is a sweep.
const ONLINE_MODELS: usize = 64;
const BATCH_MODELS: usize = 512;
/// Models on their way from the store at once.
const FETCH_AHEAD: usize = 32;
/// Items in one turn of a worker, after which another batch may have it.
const TURN: usize = 8;

/// The part of serving that needs no database. Clones share everything.
#[derive(Clone)]
pub struct Engine {
    pub models: Arc<ModelCache>,
    pub workers: Workers,
    /// By state of the bookings, day and weights.
    pub fleet_features: Arc<Cache<(i64, Day, Digest), Arc<Tallies>>>,
}

impl Engine {
    pub fn start(source: WeightSource, options: &Options) -> Result<Self> {
        options.backend.ensure_available()?;
        let workers = Workers::start(options.threads)?;
        let models = Arc::new(ModelCache::new(source, workers.clone(), options));
        Ok(Self { models, workers, fleet_features: Arc::new(Cache::new(32)) })
    }

    /// Enough to keep the workers busy while others wait for the database.
    pub fn flights_at_once(&self) -> usize {
        (self.workers.count + 2).min(8)
    }

    /// Applies `work` to each job with its model. Results keep the jobs' order and fail alone.
    pub(crate) async fn evaluate<J: Send + 'static, R: Send + 'static>(
        &self,
        jobs: Vec<Result<(Digest, J), Problem>>,
        work: fn(&Model, J) -> Result<R, Problem>,
        part_of_sweep: bool,
    ) -> Vec<Result<R, Problem>> {
        let priority = if jobs.len() <= ONLINE_ITEMS && !part_of_sweep {
            Priority::Online
        } else {
            Priority::Bulk
        };
        let mut results = Vec::with_capacity(jobs.len());
        let mut groups = HashMap::<Digest, Vec<(usize, J)>>::new();
        for (index, job) in jobs.into_iter().enumerate() {
            match job {
                Ok((weights, job)) => groups
                    .entry(weights)
                    .or_insert_with(|| Vec::with_capacity(1))
                    .push((index, job)),
                Err(problem) => results.push((index, Err(problem))),
            }
        }
        let visit = match groups.len() {
            models if part_of_sweep || models > BATCH_MODELS => Visit::Sweep,
            models if models > ONLINE_MODELS => Visit::Batch,
            _ => Visit::Online,
        };
        let group = |(weights, jobs): (Digest, Vec<(usize, J)>)| async move {
            match self.models.get(weights, priority, visit).await {
                Ok(model) => self.take_turns(model, jobs, work, priority).await,
                Err(problem) => {
                    jobs.into_iter().map(|(index, _)| (index, Err(problem.clone()))).collect()
                }
            }
        };
        let mut done = stream::iter(groups).map(group).buffer_unordered(FETCH_AHEAD);
        while let Some(group) = done.next().await {
            results.extend(group);
        }
        let failed = results.iter().filter(|(_, result)| result.is_err()).count();
        metrics::counter!("paxcast_items_total", "outcome" => "ok")
            .increment((results.len() - failed) as u64);
        metrics::counter!("paxcast_items_total", "outcome" => "failed").increment(failed as u64);
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    async fn take_turns<J: Send + 'static, R: Send + 'static>(
        &self,
        model: Arc<Model>,
        jobs: Vec<(usize, J)>,
        work: fn(&Model, J) -> Result<R, Problem>,
        priority: Priority,
    ) -> Vec<(usize, Result<R, Problem>)> {
        let size = jobs.len().div_ceil(self.workers.count).min(TURN);
        let turn = |turn: Vec<(usize, J)>| {
            let (model, indices) =
                (model.clone(), turn.iter().map(|(index, _)| *index).collect::<Vec<_>>());
            let run =
                move || turn.into_iter().map(|(index, job)| (index, work(&model, job))).collect();
            async move {
                let crashed =
                    |problem: Problem| indices.iter().map(|&i| (i, Err(problem.clone()))).collect();
                self.workers.run::<Vec<_>>(priority, run).await.unwrap_or_else(crashed)
            }
        };
        stream::iter(jobs)
            .chunks(size)
            .map(turn)
            .buffer_unordered(2 * self.workers.count)
            .concat()
            .await
    }
}
