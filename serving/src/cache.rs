//! Loaded models, within a budget of bytes.

use std::collections::HashSet;
use std::sync::Arc;

use paxcast_api::{Digest, Problem, problem};
use paxcast_models::Model;
use paxcast_registry::{Blobs, Result};
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use crate::workers::{Priority, Workers};

#[derive(Clone)]
struct ByMemory;

impl Weighter<Digest, Arc<Model>> for ByMemory {
    fn weight(&self, _: &Digest, model: &Arc<Model>) -> u64 {
        model.memory() as u64
    }
}

pub struct ModelCache {
    loaded: Cache<Digest, Arc<Model>, ByMemory>,
    blobs: Blobs,
    workers: Workers,
}

impl ModelCache {
    pub fn new(blobs: Blobs, workers: Workers, bytes: u64) -> Self {
        // One shard, so that the budget is one sum and any model below it fits.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(4096)
            .weight_capacity(bytes)
            .build();
        let options = options.expect("both capacities are set");
        Self {
            loaded: Cache::with_options(options, ByMemory, Default::default(), Default::default()),
            blobs,
            workers,
        }
    }

    /// Loads a digest once, however many wait for it.
    ///
    /// A sweep visits each model once, so it neither counts as use nor evicts anything: what it
    /// loads is kept only where there is room.
    pub async fn get(
        &self,
        weights: Digest,
        priority: Priority,
        sweep: bool,
    ) -> Result<Arc<Model>, Problem> {
        if sweep && let Some(model) = self.loaded.peek(&weights) {
            return Ok(model);
        }
        let slot = match self.loaded.get_value_or_guard_async(&weights).await {
            Ok(model) => return Ok(model),
            Err(slot) => slot,
        };
        let model = Box::pin(self.load(weights, priority)).await?;
        // The cache starts evicting once its protected part, 97%, is full.
        let room = self.loaded.capacity() / 100 * 95;
        if !sweep || self.loaded.weight() + model.memory() as u64 <= room {
            let _ = slot.insert(model.clone());
        }
        Ok(model)
    }

    async fn load(&self, weights: Digest, priority: Priority) -> Result<Arc<Model>> {
        let unchecked = self.blobs.fetch(weights).await?;
        metrics::counter!("paxcast_model_loads_total").increment(1);
        let load = move || -> Result<_> {
            let model = Model::load(&unchecked.check()?);
            Ok(Arc::new(
                model.map_err(|error| problem!(Damaged, "cannot load {weights}: {error}"))?,
            ))
        };
        self.workers.run(priority, load).await?
    }

    pub fn keep_only(&self, wanted: &HashSet<Digest>) {
        // Holding the retired models until after `retain` frees them outside the cache's lock.
        let _retired: Vec<_> =
            self.loaded.iter().filter(|(weights, _)| !wanted.contains(weights)).collect();
        self.loaded.retain(|weights, _| wanted.contains(weights));
    }

    pub fn measure(&self) {
        metrics::gauge!("paxcast_cache_bytes").set(self.loaded.weight() as f64);
        metrics::gauge!("paxcast_cache_models").set(self.loaded.len() as f64);
    }
}
