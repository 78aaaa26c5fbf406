//! Compares the champions with what is in service, and releases only what is no worse.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::*;
use paxcast_forecasting::{Book, Errors, day};
use paxcast_models::{Backend, Model};
use serde::Serialize;

use crate::auto::Rehearsal;
use crate::lineup::{Entrant, FleetFeatures, Lineup, covering};
use crate::{Result, Source, compute, in_flight, refused};

/// A squared error within this factor of the incumbent's is no worse. The champion is judged by an
/// older fit than the one that would be released.
const TOLERANCE: f64 = 1.05;
/// Fewer forecasts than this settle nothing.
const FEWEST_CELLS: u64 = 30;

/// The same forecasts by the incumbents and by the champions, made after the incumbents' cut-offs.
#[derive(Debug, Clone, Serialize)]
pub struct InService {
    pub channel: Channel,
    pub release: i32,
    pub incumbent: Scores,
    pub champion: Scores,
    pub held: Vec<Held>,
}

/// Routes that stay as they are.
#[derive(Debug, Clone, Serialize)]
pub struct Held {
    pub scope: Scope,
    pub reason: String,
}

#[derive(Clone, Default)]
struct Duel {
    incumbent: Errors,
    champion: Errors,
    /// An incumbent of a family that was not a candidate, so that only forecasts can displace it.
    stranger: Option<VersionId>,
}

impl Duel {
    fn add(&mut self, other: &Self) {
        self.incumbent += other.incumbent;
        self.champion += other.champion;
        self.stranger = self.stranger.or(other.stranger);
    }

    fn objection(&self) -> Option<String> {
        let [theirs, ours] =
            [self.incumbent, self.champion].map(|errors| errors.scores().rmse.unwrap_or(0.0));
        match self.stranger {
            _ if self.incumbent.cells >= FEWEST_CELLS => (self.champion.squared
                > TOLERANCE * self.incumbent.squared)
                .then(|| format!("the incumbent is better: RMSE {theirs:.3} against {ours:.3}")),
            Some(id) => Some(format!(
                "{id} cannot be compared: it cannot forecast from bookings, or too little has flown since its cut-off"
            )),
            None => None,
        }
    }
}

pub(crate) struct Standing {
    pub report: InService,
    /// The channel's routes that are not limited to some departures.
    routes: BTreeMap<Scope, i32>,
    /// Flights with a key that a route of their own serves.
    self_served: BTreeSet<Flight>,
}

async fn load(
    source: &Source,
    routes: impl Iterator<Item = (Scope, i32)>,
) -> Result<(Lineup, BTreeMap<Scope, (VersionId, Family)>)> {
    let (mut lineup, mut versions) = (Lineup::new(), BTreeMap::new());
    for (scope, version) in routes {
        let id = VersionId { scope, version };
        let Manifest { family, weights, input_kind: kind, cutoff, .. } =
            source.client.version(id).await?.manifest;
        versions.insert(scope, (id, family));
        if let Some(weights) = weights.filter(|_| cutoff.map(day) < Some(source.today)) {
            let model = Model::load(&source.client.file(id, weights).await?, Backend::Native)
                .map_err(refused)?;
            lineup.insert(scope, Entrant { model: Arc::new(model), kind, cutoff: cutoff.map(day) });
        }
    }
    Ok((lineup, versions))
}

impl Standing {
    pub async fn measure(
        source: &Source,
        channel: Channel,
        rehearsal: &Arc<Rehearsal>,
        books: &Arc<[Book]>,
    ) -> Result<Self> {
        let release = source
            .client
            .channels()
            .await?
            .iter()
            .find(|found| found.channel == channel)
            .map_or(0, |found| found.release);
        let routes = if release > 0 {
            source.client.routes(ReleaseId { channel, release: Some(release) }, None).await?
        } else {
            Vec::new()
        };
        let routes: BTreeMap<_, _> = routes
            .into_iter()
            .filter(|route| route.departures.is_all())
            .map(|route| (route.scope, route.version))
            .collect();
        let of_flight = |flight: Option<Flight>| {
            let start = flight.map_or(Scope::ALL, Scope::of_flight);
            routes
                .range(start..)
                .take_while(move |(scope, _)| scope.flight() == flight)
                .map(|(scope, version)| (*scope, *version))
        };
        let shared = load(source, of_flight(None)).await?;
        let fleet = Arc::new(FleetFeatures::new(books.clone()));
        let duel = async |index: usize| {
            (source.progress)("Comparing with what is in service", index, books.len());
            let (mut lineup, mut versions) =
                load(source, of_flight(Some(books[index].flight))).await?;
            lineup.extend(shared.0.clone());
            versions.extend(&shared.1);
            let (rehearsal, books, fleet) = (rehearsal.clone(), books.clone(), fleet.clone());
            compute(move || {
                Ok((
                    books[index].flight,
                    duels(&rehearsal, &books[index], &fleet, &lineup, &versions),
                ))
            })
            .await
        };
        let flights: Vec<_> =
            stream::iter(0..books.len()).map(duel).buffered(in_flight()).try_collect().await?;

        let (mut all, mut fleet_wide, mut held, mut self_served) =
            (Duel::default(), Duel::default(), Vec::new(), BTreeSet::new());
        for (flight, [own, shared]) in &flights {
            let mut whole = Duel::default();
            [own, shared].into_iter().for_each(|duel| whole.add(duel));
            all.add(&whole);
            fleet_wide.add(shared);
            self_served.extend(of_flight(Some(*flight)).next().map(|_| *flight));
            held.extend(
                whole
                    .objection()
                    .filter(|_| self_served.contains(flight))
                    .map(|reason| Held { scope: Scope::of_flight(*flight), reason }),
            );
        }
        held.extend(fleet_wide.objection().map(|reason| Held { scope: Scope::ALL, reason }));
        let report = InService {
            channel,
            release,
            incumbent: all.incumbent.scores(),
            champion: all.champion.scores(),
            held,
        };
        Ok(Self { report, routes, self_served })
    }

    /// Sets the champions that are not held back, and removes the routes that would shadow them.
    pub fn promotion(&self, versions: &[VersionId], flights: &[Flight]) -> Promotion {
        let held: BTreeSet<_> = self.report.held.iter().map(|held| held.scope.flight()).collect();
        // While the fleet-wide routes stay, so do the flights that only they serve.
        let is_free = |flight: Option<Flight>| {
            !held.contains(&flight)
                && (!held.contains(&None) || flight.is_some_and(|f| self.self_served.contains(&f)))
        };
        let versions: Vec<_> =
            versions.iter().copied().filter(|id| is_free(id.scope.flight())).collect();
        let set: BTreeSet<_> = versions.iter().map(|id| id.scope).collect();
        let is_shadow = |scope: &&Scope| {
            let has_successor = set.contains(&Scope::ALL)
                || scope.flight().is_some_and(|flight| set.contains(&Scope::of_flight(flight)));
            let was_judged =
                scope.flight().is_none_or(|flight| flights.binary_search(&flight).is_ok());
            has_successor && was_judged && is_free(scope.flight()) && !set.contains(scope)
        };
        let remove = self.routes.keys().filter(is_shadow).copied().collect();
        let options =
            ReleaseOptions { expect_release: Some(self.report.release), ..Default::default() };
        Promotion {
            versions,
            remove,
            departures: Some(DateRange::ALL),
            options,
            ..Default::default()
        }
    }
}

/// One flight's duels: on the keys that its own routes serve, and on those that the fleet's do.
fn duels(
    rehearsal: &Rehearsal,
    book: &Book,
    fleet: &FleetFeatures,
    lineup: &Lineup,
    versions: &BTreeMap<Scope, (VersionId, Family)>,
) -> [Duel; 2] {
    let (mut duels, keys) = (<[Duel; 2]>::default(), rehearsal.grid.keys(book));
    let serving: Vec<_> = keys.iter().map(|key| covering(versions, *key)).collect();
    // A key whose own version cannot be asked must not fall through to a wider one.
    let is_asked = |key: usize| serving[key].is_some_and(|(scope, _)| lineup.contains_key(&scope));
    let earliest = lineup.values().map(|entrant| entrant.cutoff).min();
    let grid =
        rehearsal.grid.with_origins(|origin| earliest.is_some_and(|cutoff| cutoff <= Some(origin)));
    for (theirs, ours) in
        grid.cells(book, lineup, fleet).iter().zip(rehearsal.cells(&grid, book, fleet))
    {
        if let Some((scope, _)) =
            serving[theirs.key].filter(|_| theirs.made.is_some() && is_asked(theirs.key))
        {
            duels[usize::from(scope.flight().is_none())].add(&Duel {
                incumbent: theirs.errors(),
                champion: ours.errors(),
                stranger: None,
            });
        }
    }
    for (scope, (id, family)) in serving.into_iter().flatten() {
        if rehearsal.recipes.iter().all(|recipe| recipe.family() != *family) {
            duels[usize::from(scope.flight().is_none())].stranger = Some(*id);
        }
    }
    duels
}
