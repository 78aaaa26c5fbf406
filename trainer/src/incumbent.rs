//! Compares the champions with what is in service, and releases only what is no worse.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::*;
use paxcast_forecasting::{Book, Errors, day};
use paxcast_models::{Backend, Model};
use serde::Serialize;

use crate::lineup::{Entrant, FleetFeatures, Lineup, covering};
use crate::rehearsal::Rehearsal;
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
    /// Flights with an incumbent whose cut-off is unknown, so that it may have seen what it was asked.
    pub flights_without_cutoff: usize,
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
    /// Such an incumbent that gave no forecast, whatever the others gave.
    mute: Option<VersionId>,
    has_unknown_cutoff: bool,
}

impl Duel {
    fn add(&mut self, other: &Self) {
        self.incumbent += other.incumbent;
        self.champion += other.champion;
        self.stranger = self.stranger.or(other.stranger);
        self.mute = self.mute.or(other.mute);
        self.has_unknown_cutoff |= other.has_unknown_cutoff;
    }

    fn objection(&self) -> Option<String> {
        let [theirs, ours] =
            [self.incumbent, self.champion].map(|errors| errors.scores().rmse.unwrap_or(0.0));
        let is_settled = self.incumbent.cells >= FEWEST_CELLS;
        if let Some(id) = self.mute.or(self.stranger.filter(|_| !is_settled)) {
            return Some(format!(
                "{id} cannot be compared: it cannot forecast from bookings, or too little has flown since its cut-off"
            ));
        }
        let doubt = if self.has_unknown_cutoff { ", but its cut-off is unknown" } else { "" };
        (is_settled && self.champion.squared > TOLERANCE * self.incumbent.squared)
            .then(|| format!("the incumbent is better: RMSE {theirs:.3} against {ours:.3}{doubt}"))
    }
}

type Versions = BTreeMap<Scope, (VersionId, Arc<Manifest>)>;

pub(crate) struct Standing {
    pub report: InService,
    /// The channel's routes that are not limited to some departures.
    routes: BTreeMap<Scope, i32>,
    /// Flights with a key that a route of their own serves.
    self_served: BTreeSet<Flight>,
}

/// Fetches the weights only of the versions that will be asked.
async fn load(
    source: &Source,
    is_asked: impl Fn(Scope, &Manifest) -> bool,
    routes: impl Iterator<Item = (Scope, i32)>,
) -> Result<(Lineup, Versions)> {
    let (mut lineup, mut versions) = (Lineup::new(), Versions::new());
    for (scope, version) in routes {
        let id = VersionId { scope, version };
        let manifest = source.client.version(id).await?.manifest;
        let (kind, cutoff) = (manifest.input_kind, manifest.cutoff.map(day));
        if let Some(weights) = manifest.weights
            && cutoff < Some(source.today)
            && is_asked(scope, &manifest)
        {
            match source.client.file(id, weights).await {
                Err(problem) if problem.code == Code::Damaged => {}
                bytes => {
                    let load = move || Model::load(&bytes?, Backend::Native).map_err(refused);
                    let model = Arc::new(compute(load).await?);
                    lineup.insert(scope, Entrant { model, kind, cutoff });
                }
            }
        }
        versions.insert(scope, (id, Arc::new(manifest)));
    }
    Ok((lineup, versions))
}

impl Standing {
    pub async fn measure(
        source: &Source,
        ReleaseId { channel, release }: ReleaseId,
        rehearsal: &Arc<Rehearsal>,
        books: &Arc<[Book]>,
    ) -> Result<Self> {
        let current = source
            .client
            .channels()
            .await?
            .iter()
            .find(|found| found.channel == channel)
            .map_or(0, |found| found.release);
        let release = release.unwrap_or(current);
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
        let shared = load(source, |_, _| true, of_flight(None)).await?;
        let fleet = Arc::new(FleetFeatures::new(books.clone()));
        let duel = async |index: usize| {
            (source.progress)("Comparing with what is in service", index, books.len());
            let keys = rehearsal.grid.keys(&books[index]);
            let is_asked = |scope: Scope, manifest: &Manifest| {
                let mut served = keys.iter().filter(|&&key| scope.covers(key.into()));
                served.any(|&key| !rehearsal.champion_recipe(key).made(manifest))
            };
            let (mut lineup, mut versions) =
                load(source, is_asked, of_flight(Some(books[index].flight))).await?;
            lineup.extend(shared.0.clone());
            versions.extend(shared.1.clone());
            let (rehearsal, books, fleet) = (rehearsal.clone(), books.clone(), fleet.clone());
            compute(move || {
                Ok((
                    books[index].flight,
                    duels(&rehearsal, &books[index], &fleet, &lineup, &versions)?,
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
            flights_without_cutoff: flights
                .iter()
                .filter(|(_, duels)| duels.iter().any(|duel| duel.has_unknown_cutoff))
                .count(),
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
    versions: &Versions,
) -> Result<[Duel; 2]> {
    // An earlier fit of the champion's own recipe has only its freshness to lose, and is not asked.
    let rival = |key: Key| {
        covering(versions, key)
            .filter(|(_, (_, manifest))| !rehearsal.champion_recipe(key).made(manifest))
    };
    let rivals: Vec<_> = rehearsal.grid.keys(book).into_iter().map(rival).collect();
    let earliest =
        rivals.iter().flatten().filter_map(|(scope, _)| Some(lineup.get(scope)?.cutoff)).min();
    let grid =
        rehearsal.grid.with_origins(|origin| earliest.is_some_and(|cutoff| cutoff <= Some(origin)));

    let (mut duels, mut answered, theirs) =
        (<[Duel; 2]>::default(), BTreeSet::new(), grid.cells(book, lineup, fleet));
    for (theirs, ours) in theirs.iter().zip(rehearsal.cells(&grid, book, fleet)?) {
        // A key whose own version cannot be asked must not fall through to a wider one.
        if let Some((scope, _)) = rivals[theirs.key]
            .filter(|(scope, _)| theirs.made.is_some() && lineup.contains_key(scope))
        {
            let duel = &mut duels[usize::from(scope.flight().is_none())];
            duel.incumbent += theirs.errors();
            duel.champion += ours.errors();
            answered.insert(scope);
        }
    }
    for (scope, (id, manifest)) in rivals.into_iter().flatten() {
        let duel = &mut duels[usize::from(scope.flight().is_none())];
        duel.has_unknown_cutoff |= answered.contains(&scope) && manifest.cutoff.is_none();
        if rehearsal.recipes.iter().all(|recipe| recipe.family() != manifest.family) {
            duel.stranger = Some(*id);
            // A fleet-wide version is not to blame for a flight that had nothing to ask it.
            let was_asked =
                scope.flight().is_some() || !theirs.is_empty() || !lineup.contains_key(&scope);
            duel.mute = duel.mute.or((was_asked && !answered.contains(&scope)).then_some(*id));
        }
    }
    Ok(duels)
}
