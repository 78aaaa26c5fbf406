//! The fleet as a whole: its flights, its keys, and how many of those have a model.

use std::collections::BTreeSet;

use paxcast_api::*;
use paxcast_registry::Result;

use crate::{Serving, db};

/// How many keys a channel serves in each way, leaving aside routes that are limited to some dates.
#[derive(Debug, Default, PartialEq)]
pub struct Coverage {
    pub own: usize,
    pub fallback: usize,
    pub none: usize,
}

impl Serving {
    /// Of all channels together.
    pub fn route_count(&self) -> usize {
        self.routing.snapshot().tables().map(|table| table.routes.len()).sum()
    }

    /// Those with bookings, or with a route in any channel.
    pub async fn flights(&self) -> Result<BTreeSet<Flight>> {
        let (snapshot, mut flights) =
            (self.routing.current().await?, self.bookings.ledger(None).await?.flights.to_vec());
        for table in snapshot.tables() {
            flights.extend(table.routes.iter().filter_map(|route| route.scope.flight()));
        }
        flights.dedup();
        Ok(flights.into_iter().collect())
    }

    /// The keys with a route of their own in any channel.
    pub async fn routed_keys(&self, flight: Option<Flight>) -> Result<BTreeSet<Key>> {
        let (snapshot, mut keys) = (self.routing.current().await?, BTreeSet::new());
        for table in snapshot.tables() {
            match flight {
                Some(flight) => {
                    keys.extend(table.routes.around(flight).filter_map(|route| route.scope.key()))
                }
                None => keys.extend(table.routes.iter().filter_map(|route| route.scope.key())),
            }
        }
        Ok(keys)
    }

    /// Over the keys that have had bookings lately, and those that are routed.
    pub async fn coverage(&self, channel: Channel) -> Result<Coverage> {
        let (table, mut keys) = (self.routing.table(channel).await?, self.routed_keys(None).await?);
        keys.extend(self.bookings.known_keys().await?);
        let count = move || {
            let mut coverage = Coverage::default();
            for key in keys {
                *match table.routes.find(key, None) {
                    Some(route) if route.scope == key.into() => &mut coverage.own,
                    Some(_) => &mut coverage.fallback,
                    None => &mut coverage.none,
                } += 1;
            }
            coverage
        };
        Ok(tokio::task::spawn_blocking(count).await?)
    }

    /// Each channel's newest, whatever became of it.
    pub async fn last_runs(&self) -> Result<Vec<Run>> {
        Ok(db::runs::last_of_each_channel(&self.registry.pool).await?)
    }

    /// The runs that still have a departure's daily figures, newest first.
    pub async fn runs_of_departure(&self, flight: Flight, departure: Date) -> Result<Vec<Run>> {
        Ok(db::runs::of_departure(&self.registry.pool, flight, departure).await?)
    }
}
