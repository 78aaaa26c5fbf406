//! Every channel's routes, in memory, following the database.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use paxcast_api::Target;
use paxcast_api::{Channel, Date, Digest, Key, Lookup, Problem, Resolution, ResolveQuery, problem};
use paxcast_registry::releases::{current_release, unknown_channel};
use paxcast_registry::routes::{Match, Routes};
use paxcast_registry::{Registry, Result, db};
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use crate::Serving;

/// One release of one channel. A request holds it from start to end.
pub struct Table {
    pub channel: Channel,
    pub release: i32,
    pub routes: Routes<Target>,
}

impl Table {
    pub fn resolve(
        &self,
        key: Lookup,
        departure: Option<Date>,
    ) -> Result<Match<'_, Target>, Problem> {
        let Self { channel, release, .. } = self;
        self.routes.resolve(key, departure)?.ok_or_else(|| {
            problem!(NoRoute, "no route covers {key} in {channel} at release {release}; promote a version for it or for a wider scope")
        })
    }
}

#[derive(Clone)]
pub struct Snapshot {
    /// Counts the changes of any channel.
    pub generation: u64,
    /// The last log entry that this reflects; -1 before the first read.
    seen: i64,
    read_at: Instant,
    tables: HashMap<Channel, Arc<Table>>,
}

impl Snapshot {
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn weights(&self) -> HashSet<Digest> {
        let routes = self.tables.values().flat_map(|table| table.routes.iter());
        routes.filter_map(|route| route.target.weights).collect()
    }

    pub fn measure(&self) {
        for table in self.tables.values() {
            let channel = [("channel", table.channel.to_string())];
            metrics::gauge!("paxcast_release", &channel).set(table.release);
            metrics::gauge!("paxcast_routes", &channel).set(table.routes.len() as f64);
        }
    }
}

pub struct Routing {
    registry: Registry,
    snapshot: ArcSwap<Snapshot>,
    refreshing: Mutex<()>,
    /// Earlier releases, for the runs that are pinned to them.
    past: Cache<(Channel, i32), Arc<Table>>,
}

impl Routing {
    pub fn new(registry: Registry) -> Self {
        let unread =
            Snapshot { generation: 0, seen: -1, read_at: Instant::now(), tables: HashMap::new() };
        Self {
            registry,
            snapshot: ArcSwap::from_pointee(unread),
            refreshing: Mutex::new(()),
            past: Cache::new(2),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub fn staleness(&self) -> Duration {
        self.snapshot.load().read_at.elapsed()
    }

    /// Reads the database only if this process has acknowledged a release that it has not seen.
    pub async fn current(&self) -> Result<Arc<Snapshot>> {
        let needed = self.registry.own_release();
        if self.snapshot.load().seen < needed {
            let _turn = self.refreshing.lock().await;
            if self.snapshot.load().seen < needed {
                Box::pin(self.read_in_time()).await?;
            }
        }
        Ok(self.snapshot())
    }

    pub async fn table(&self, channel: Channel) -> Result<Arc<Table>> {
        Ok(self
            .current()
            .await?
            .tables
            .get(&channel)
            .ok_or_else(|| unknown_channel(channel))?
            .clone())
    }

    pub async fn refresh(&self) -> Result<()> {
        let _turn = self.refreshing.lock().await;
        self.read_in_time().await
    }

    /// A connection that died in silence would otherwise be waited on for hours.
    async fn read_in_time(&self) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(30);
        let read = tokio::time::timeout(PATIENCE, self.read()).await;
        read.map_err(|_| problem!(Unavailable, "the database did not answer in {PATIENCE:?}"))?
    }

    /// A failure leaves the last snapshot in place: no database is not the same as no routes.
    async fn read(&self) -> Result<()> {
        let mut next =
            Snapshot { read_at: Instant::now(), ..Snapshot::clone(&self.snapshot.load()) };
        let mut tx = self.registry.begin_snapshot().await?;
        next.seen = db::log::head(&mut tx).await?.0;
        for current in db::releases::channels(&mut *tx).await? {
            let (channel, release) = (current.channel, current.release);
            let routes = match next.tables.get(&channel) {
                Some(table) if table.release == release => continue,
                Some(table) if table.release + 1 == release => {
                    let mut routes = table.routes.clone();
                    db::routes::move_targets(
                        &mut tx,
                        &mut routes,
                        channel,
                        [table.release, release],
                    )
                    .await?;
                    routes
                }
                _ => db::routes::current_targets(&mut tx, channel).await?,
            };
            next.tables.insert(channel, Arc::new(Table { channel, release, routes }));
            next.generation += 1;
        }
        tx.commit().await?;
        self.snapshot.store(Arc::new(next));
        Ok(())
    }
}

impl Serving {
    pub async fn resolve(&self, key: Lookup, query: ResolveQuery) -> Result<Resolution> {
        let channel = query.channel.unwrap_or_default();
        let table = match query.at {
            None => self.routing.table(channel).await?,
            Some(at) => Arc::new(Box::pin(self.past_table(channel, at, key)).await?),
        };
        let Match { scope, departures, target } = table.resolve(key, query.departure)?;
        let Lookup { flight, cabin, class } = key;
        let scopes = cabin
            .or(scope.cabin())
            .into_iter()
            .flat_map(|cabin| Key { flight, cabin, class }.scopes());
        Ok(Resolution {
            channel,
            release: table.release,
            scope,
            version: target.version,
            digest: target.digest,
            family: target.family,
            input_kind: target.input_kind,
            departures,
            passed_over: scopes.take_while(|wider| *wider != scope).collect(),
        })
    }

    /// Any release of a channel, whole.
    pub(crate) async fn table_at(&self, channel: Channel, release: i32) -> Result<Arc<Table>> {
        if let Some(table) =
            self.routing.snapshot().tables.get(&channel).filter(|table| table.release == release)
        {
            return Ok(table.clone());
        }
        let read = async {
            let mut tx = self.registry.begin_snapshot().await?;
            let current = current_release(&mut tx, channel).await?;
            let mut routes = db::routes::current_targets(&mut tx, channel).await?;
            db::routes::move_targets(&mut tx, &mut routes, channel, [current, release]).await?;
            Ok(Arc::new(Table { channel, release, routes }))
        };
        self.routing.past.get_or_insert_async(&(channel, release), read).await
    }

    /// As much of the release in force at a moment as bears on one key.
    async fn past_table(
        &self,
        channel: Channel,
        at: paxcast_api::Time,
        key: Lookup,
    ) -> Result<Table> {
        let mut db = self.registry.pool.acquire().await?;
        let release = db::releases::at_time(&mut db, channel, at)
            .await?
            .ok_or_else(|| unknown_channel(channel))?;
        let routes = db::routes::targets_near(&mut db, channel, release, key).await?;
        Ok(Table { channel, release, routes })
    }
}
