//! Answers that take a pass over the fleet. They are worked out in the background and kept, so
//! that no page waits for them.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use maud::{Markup, html};
use paxcast_api::*;
use paxcast_registry::Result;
use quick_cache::sync::Cache;
use tokio::sync::{Mutex, watch};

use crate::Console;
use crate::pages::fleet::Performance;
use crate::widgets::prose;

#[derive(Default)]
pub struct Memos {
    pub coverage: Memo<Channel, paxcast_serving::Coverage>,
    pub performance: Memo<(), Performance>,
    pub proposals: Memo<i64, Vec<RouteChange>>,
    pub score_changes: Memo<i64, Option<ScoreChange>>,
    pub diffs: Memo<String, Diff>,
    pub impacts: Memo<Digest, Impact>,
    /// Held while this process verifies.
    pub verifying: Arc<Mutex<()>>,
}

/// The state of the registry that a page shows.
#[derive(Clone, Copy)]
pub struct Now {
    log_entry: i64,
    patience: Duration,
}

impl Now {
    /// For an answer that later changes cannot alter.
    pub fn forever(self) -> Self {
        Self { log_entry: 0, ..self }
    }
}

impl Console {
    /// A small fleet's answers come so soon that a placeholder would only flicker.
    pub async fn now(&self) -> Result<Now> {
        let (log_entry, _) =
            paxcast_registry::db::log::head(&mut *self.registry.pool.acquire().await?).await?;
        let flights = self.serving.bookings.ledger(None).await?.flights.len();
        let is_small = flights <= 100 && self.serving.route_count() <= 5_000;
        Ok(Now { log_entry, patience: Duration::from_millis(if is_small { 2_000 } else { 5 }) })
    }
}

pub struct Memo<K, V>(Cache<K, Arc<Slot<V>>>);

struct Slot<V> {
    last: watch::Sender<Option<Arc<Entry<V>>>>,
    working: Arc<Mutex<()>>,
}

struct Entry<V> {
    log_entry: i64,
    value: Result<V, Problem>,
    /// Keeps a registry that changes all the time from spending more than a tenth on this.
    rests_until: Instant,
}

pub struct Answer<V> {
    entry: Option<Arc<Entry<V>>>,
    is_current: bool,
}

impl<K: Eq + Hash + Clone, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Cache::new(32))
    }
}

impl<K: Eq + Hash + Clone, V: Send + Sync + 'static> Memo<K, V> {
    pub async fn get(
        &self,
        key: K,
        now: Now,
        work: impl Future<Output = Result<V>> + Send + 'static,
    ) -> Answer<V> {
        let new = || {
            Ok::<_, std::convert::Infallible>(Arc::new(Slot {
                last: watch::Sender::new(None),
                working: Arc::default(),
            }))
        };
        let Ok(slot) = self.0.get_or_insert_with(&key, new);
        let is_current = |entry: &Option<Arc<Entry<V>>>| {
            entry.as_ref().is_some_and(|entry| entry.log_entry >= now.log_entry)
        };
        let mut updates = slot.last.subscribe();
        let last = updates.borrow_and_update().clone();
        let is_resting = last.as_ref().is_some_and(|entry| Instant::now() < entry.rests_until);
        let is_wanted = !is_current(&last) || last.is_some_and(|entry| entry.value.is_err());
        if is_wanted && !is_resting {
            if let Ok(turn) = slot.working.clone().try_lock_owned() {
                tokio::spawn(async move {
                    let (began, value) = (Instant::now(), work.await.map_err(Problem::from));
                    let rests_until =
                        began + (10 * began.elapsed()).saturating_sub(Duration::from_secs(5));
                    drop(turn);
                    slot.last.send_replace(Some(Arc::new(Entry {
                        log_entry: now.log_entry,
                        value,
                        rests_until,
                    })));
                });
            }
            let _ = tokio::time::timeout(now.patience, updates.changed()).await;
        }
        let entry = updates.borrow().clone();
        Answer { is_current: is_current(&entry), entry }
    }
}

impl<V> Answer<V> {
    /// The page's script asks again while something is `data-waiting`.
    pub fn show(&self, render: impl FnOnce(&V) -> Markup) -> Markup {
        html! {
            @match self.entry.as_ref().map(|entry| &entry.value) {
                None => p.muted data-waiting role="status" { "Working this out…" },
                Some(Err(problem)) => p.muted { (prose(&problem.message)) },
                Some(Ok(value)) => (render(value)),
            }
            @if self.entry.is_some() && !self.is_current {
                p.muted.small data-waiting role="status" { "From before the latest change; being brought up to date." }
            }
        }
    }
}
