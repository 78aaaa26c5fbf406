//! Booking records: their import, their storage, and their routes.

mod chunk;
mod curves;
mod db;
pub mod http;
mod import;
mod imports;
mod ledger;
mod read;
pub mod sources;
mod streams;

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::FromRef;
pub use import::{Filter, Mapping};
pub use ledger::Ledger;
use paxcast_registry::Registry;
use quick_cache::sync::Cache;
pub use read::Reach;

/// Clones share everything.
#[derive(Clone)]
pub struct Bookings {
    registry: Registry,
    /// Where an uploaded file lies while it is read.
    spool: Arc<PathBuf>,
    /// By state.
    ledgers: Arc<Cache<i64, Arc<Ledger>>>,
    books: Arc<read::BookCache>,
}

impl Bookings {
    pub fn new(registry: Registry, spool: PathBuf) -> Self {
        Self {
            registry,
            spool: spool.into(),
            ledgers: Arc::new(Cache::new(32)),
            books: Arc::new(read::book_cache()),
        }
    }
}

impl FromRef<Bookings> for Registry {
    fn from_ref(bookings: &Bookings) -> Self {
        bookings.registry.clone()
    }
}
