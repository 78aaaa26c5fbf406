//! Versions, datasets, releases, the log, tokens and blobs, and their HTTP routes.
//!
//! A handler in [`http`] makes one call to an operation on [`Registry`]. The operation validates,
//! runs the queries of `db` in one [`Change`], and commits that with its log entries.

mod annotations;
mod blobs;
mod change;
mod compare;
mod custody;
mod database;
mod datasets;
pub mod db;
mod error;
mod follow;
pub mod http;
mod publish;
pub mod releases;
pub mod routes;
mod sessions;
mod store;
mod tokens;
mod versions;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

pub use blobs::{Blobs, Unchecked};
pub use change::{Caller, Change, Event};
pub use database::connect;
pub use error::{Error, Result};
use paxcast_api::Channel;
use quick_cache::sync::Cache;
use sqlx::PgPool;
pub use store::open_store;
use tokio::sync::watch;
pub use versions::read_version;

/// A handle on the database and the object store. Clones share everything.
#[derive(Clone)]
pub struct Registry {
    pub pool: PgPool,
    pub blobs: Blobs,
    shared: Arc<Shared>,
}

struct Shared {
    tokens: tokens::KnownTokens,
    /// The log entry of the last release that this process committed.
    own_release: AtomicI64,
    /// Ticks whenever the database may have changed.
    changes: watch::Sender<()>,
    /// The routes of the releases that are being paged through.
    listed: Cache<(Channel, i32), Arc<routes::Routes<i32>>>,
}

impl Registry {
    pub fn new(pool: PgPool, blobs: Blobs) -> Self {
        let shared = Shared {
            tokens: tokens::KnownTokens::default(),
            own_release: AtomicI64::new(0),
            changes: watch::Sender::new(()),
            listed: Cache::new(2),
        };
        Self { pool, blobs, shared: Arc::new(shared) }
    }
}
