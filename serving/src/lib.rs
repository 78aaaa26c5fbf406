//! The routing table, the model cache, inference, runs, and their HTTP routes.

mod accuracy;
mod admission;
mod cache;
pub mod db;
mod engine;
mod fleet;
mod flight;
mod forecast;
pub mod http;
mod jobs;
mod numbered;
mod pinned;
mod predict;
mod routing;
pub mod runs;
mod schedules;
mod weights;
mod workers;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use axum::extract::FromRef;
use paxcast_bookings::Bookings;
use paxcast_models::Backend;
use paxcast_registry::{Registry, Result};

pub use accuracy::HORIZON_BANDS;
use admission::Admission;
use engine::Engine;
pub use fleet::Coverage;
use routing::Routing;
pub use weights::DiskCache;
use weights::WeightSource;

#[derive(Clone)]
pub struct Options {
    /// The most memory that loaded models may take.
    pub cache_bytes: u64,
    /// Threads that load and run models.
    pub threads: NonZeroUsize,
    pub backend: Backend,
    pub disk_cache: Option<Arc<DiskCache>>,
}

impl Default for Options {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { cache_bytes: 2 << 30, threads, backend: Backend::Native, disk_cache: None }
    }
}

/// Clones share everything.
#[derive(Clone)]
pub struct Serving {
    pub registry: Registry,
    pub bookings: Bookings,
    routing: Arc<Routing>,
    engine: Engine,
    admission: Admission,
    /// The runs that this process is working on, or waiting for its turn at.
    executing: Arc<Mutex<HashSet<i64>>>,
}

impl FromRef<Serving> for Registry {
    fn from_ref(serving: &Serving) -> Self {
        serving.registry.clone()
    }
}

impl Serving {
    pub fn new(registry: Registry, bookings: Bookings, options: Options) -> Result<Self> {
        let source = match options.disk_cache.clone() {
            Some(disk) => WeightSource::Cached(registry.blobs.clone(), disk),
            None => WeightSource::Store(registry.blobs.clone()),
        };
        Ok(Self {
            routing: Arc::new(Routing::new(registry.clone())),
            engine: Engine::start(source, &options)?,
            admission: Admission::default(),
            registry,
            bookings,
            executing: Arc::default(),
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
                let models = self.engine.models.clone();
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
        self.engine.models.measure();
    }
}
