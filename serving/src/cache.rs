//! Loaded models, within a budget of bytes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use paxcast_api::{Digest, Problem, problem};
use paxcast_models::{Backend, Model};
use paxcast_registry::Result;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use crate::Options;
use crate::weights::WeightSource;
use crate::workers::{Priority, Workers};

#[derive(Clone)]
struct ByMemory;

impl Weighter<Digest, Arc<Model>> for ByMemory {
    fn weight(&self, _: &Digest, model: &Arc<Model>) -> u64 {
        model.memory() as u64
    }
}

/// Why a model is wanted, which decides whether it is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visit {
    /// It counts as use, and may evict another.
    Online,
    /// One of many. It is kept only where there is room.
    Batch,
    /// One of a fleet. It is kept where there is room, and only on its second visit: fresh memory
    /// costs as much as loading, and most sweeps come once.
    Sweep,
}

pub struct ModelCache {
    swept: Mutex<HashSet<Digest>>,
    loaded: Cache<Digest, Arc<Model>, ByMemory>,
    /// Hands a model to all who wait for it, whether or not it is then kept.
    arriving: Cache<Digest, Arc<Model>>,
    source: WeightSource,
    workers: Workers,
    backend: Backend,
}

impl ModelCache {
    pub fn new(
        source: WeightSource,
        workers: Workers,
        &Options { cache_bytes: bytes, backend, .. }: &Options,
    ) -> Self {
        // One shard, so that the budget is one sum and any model below it fits.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(4096)
            .weight_capacity(bytes)
            .build();
        let options = options.expect("both capacities are set");
        Self {
            loaded: Cache::with_options(options, ByMemory, Default::default(), Default::default()),
            arriving: Cache::new(256),
            swept: Mutex::default(),
            source,
            workers,
            backend,
        }
    }

    /// Loads a digest once, however many wait for it.
    pub async fn get(
        &self,
        weights: Digest,
        priority: Priority,
        visit: Visit,
    ) -> Result<Arc<Model>, Problem> {
        let kept = if visit == Visit::Online {
            self.loaded.get(&weights)
        } else {
            self.loaded.peek(&weights)
        };
        if let Some(model) = kept {
            return Ok(model);
        }
        let load = Box::pin(self.load(weights, priority));
        let model = self.arriving.get_or_insert_async(&weights, load).await?;
        // The cache starts evicting once its protected part, 97%, is full.
        let has_room =
            self.loaded.weight() + model.memory() as u64 <= self.loaded.capacity() / 100 * 95;
        let is_kept = match visit {
            Visit::Online => true,
            Visit::Batch => has_room,
            Visit::Sweep => {
                has_room && self.swept.lock().is_ok_and(|mut swept| !swept.insert(weights))
            }
        };
        if is_kept {
            self.loaded.insert(weights, model.clone());
        }
        self.arriving.remove(&weights);
        Ok(model)
    }

    async fn load(&self, weights: Digest, priority: Priority) -> Result<Arc<Model>> {
        // Another caller's load may have ended since this one looked.
        if let Some(model) = self.loaded.peek(&weights) {
            return Ok(model);
        }
        let unchecked = self.source.fetch(weights).await?;
        metrics::counter!("paxcast_model_loads_total").increment(1);
        let backend = self.backend;
        let load = move || -> Result<_> {
            let model = Model::load(&unchecked.check()?, backend);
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
        self.swept
            .lock()
            .iter_mut()
            .for_each(|swept| swept.retain(|weights| wanted.contains(weights)));
        self.loaded.retain(|weights, _| wanted.contains(weights));
    }

    pub fn measure(&self) {
        metrics::gauge!("paxcast_cache_bytes").set(self.loaded.weight() as f64);
        metrics::gauge!("paxcast_cache_models").set(self.loaded.len() as f64);
    }
}
