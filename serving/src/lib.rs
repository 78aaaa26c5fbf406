//! The routing table, the model cache, inference, and their HTTP routes.

mod admission;
mod cache;
pub mod http;
mod predict;
mod routing;
mod workers;

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::extract::FromRef;
use paxcast_registry::{Registry, Result};

use admission::Admission;
use cache::ModelCache;
use routing::Routing;
use workers::Workers;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The most memory that loaded models may take.
    pub cache_bytes: u64,
    /// Threads that load and run models.
    pub threads: NonZeroUsize,
}

impl Default for Options {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { cache_bytes: 2 << 30, threads }
    }
}

/// Clones share everything.
#[derive(Clone)]
pub struct Serving {
    registry: Registry,
    routing: Arc<Routing>,
    models: Arc<ModelCache>,
    workers: Workers,
    admission: Admission,
}

impl FromRef<Serving> for Registry {
    fn from_ref(serving: &Serving) -> Self {
        serving.registry.clone()
    }
}

impl Serving {
    pub fn new(registry: Registry, options: Options) -> Result<Self> {
        let workers = Workers::start(options.threads)?;
        let models = ModelCache::new(registry.blobs.clone(), workers.clone(), options.cache_bytes);
        Ok(Self {
            routing: Arc::new(Routing::new(registry.clone())),
            models: Arc::new(models),
            admission: Admission::default(),
            registry,
            workers,
        })
    }

    /// Reads the routes now, instead of on the first request.
    pub async fn warm_up(&self) -> Result<()> {
        self.routing.refresh().await
    }

    /// Follows other processes' releases, and frees the models that they retire. Never returns.
    pub async fn follow(&self) {
        let (mut changes, mut generation, mut reachable) = (self.registry.changes(), 0, true);
        while changes.changed().await.is_ok() {
            let refreshed = self.routing.refresh().await;
            match (&refreshed, reachable) {
                (Err(error), true) => tracing::warn!("serving the last known releases: {error}"),
                (Ok(()), false) => tracing::info!("the releases are current again"),
                _ => {}
            }
            reachable = refreshed.is_ok();
            let snapshot = self.routing.snapshot();
            if snapshot.generation != generation {
                generation = snapshot.generation;
                let models = self.models.clone();
                tokio::task::spawn_blocking(move || models.keep_only(&snapshot.weights()));
            }
        }
    }

    /// How long ago the routes were last known to be current.
    pub fn staleness(&self) -> std::time::Duration {
        self.routing.staleness()
    }

    /// Sets the gauges, ahead of a scrape.
    pub fn measure(&self) {
        metrics::gauge!("paxcast_routes_staleness_seconds").set(self.staleness());
        self.routing.snapshot().measure();
        self.models.measure();
    }
}
