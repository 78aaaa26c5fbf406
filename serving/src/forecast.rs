//! Forecasts from the stored bookings, for requests and for runs alike.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::*;
use paxcast_bookings::{Ledger, Reach};
use paxcast_forecasting::features::Tallies;
use paxcast_forecasting::{Book, Day, Forecaster, Projection, View, date, day};
use paxcast_models::{Model, Path};
use paxcast_registry::Result;
use paxcast_registry::db::routes::Target;

use crate::Serving;
use crate::cache::Visit;
use crate::predict::runnable;
use crate::routing::Table;
use crate::workers::Priority;

/// All that decides a forecast.
#[derive(Clone)]
pub struct Pinned {
    pub table: Arc<Table>,
    pub ledger: Arc<Ledger>,
    pub today: Day,
    pub allow_later_cutoff: bool,
}

/// A forecast with the version that made it.
#[derive(Clone)]
pub struct Made {
    pub scope: Scope,
    pub target: Target,
    pub projection: Projection,
}

impl Made {
    pub fn describe(self, key: Key) -> Forecast {
        describe(
            (key.cabin, key.class),
            VersionId { scope: self.scope, version: self.target.version },
            self.target.digest,
            self.projection,
        )
    }
}

/// Departures of one flight's keys that share a version.
struct Job {
    book: Arc<Book>,
    today: Day,
    kind: Option<InputKind>,
    fleet: Arc<Tallies>,
    parts: Vec<Part>,
}

/// Some departures of one key, and where their forecasts belong among the results.
struct Part {
    key: Key,
    departures: Vec<Day>,
    place: [usize; 2],
}

fn work(model: &Model, job: Job) -> Result<Vec<Result<Vec<Projection>, Problem>>, Problem> {
    let forecaster = Forecaster::new(model, job.kind, job.book.as_of(job.today), &job.fleet);
    Ok(job.parts.iter().map(|part| forecaster.forecast(part.key, &part.departures)).collect())
}

impl Pinned {
    /// A model of final bookings reads all of a flight's past; the others, its last year.
    pub fn reach(&self, flight: Flight) -> Reach {
        let any = |test: fn(&Target) -> bool| {
            self.table.routes.around(flight).any(|route| test(route.target))
        };
        let departures = if any(|target| target.input_kind == Some(InputKind::Daily)) {
            DateRange::ALL
        } else {
            Reach::as_of(self.today).departures
        };
        Reach { departures, fares: any(|target| target.family == Family::Pooled) }
    }

    fn route(&self, key: Key, departure: Day) -> Result<(Scope, Target, Digest), Problem> {
        let route = self.table.resolve(key.into(), Some(date(departure)))?;
        let (scope, target, as_of) = (route.scope, *route.target, date(self.today));
        if let Some(cutoff) =
            target.cutoff.filter(|cutoff| *cutoff > as_of && !self.allow_later_cutoff)
        {
            return Err(problem!(
                LaterCutoff,
                "{scope}@{} saw data up to {cutoff}, after the as-of date {as_of}; train as of that date, or run with --allow-later-cutoff",
                target.version
            ));
        }
        Ok((scope, target, runnable(scope, &target)?))
    }
}

impl Serving {
    /// For each key of one flight, the forecast of each of its wanted departures.
    pub(crate) async fn forecast_flight(
        &self,
        pinned: &Pinned,
        book: &Arc<Book>,
        wanted: &[(Key, &[Day])],
        part_of_sweep: bool,
    ) -> Vec<Vec<Result<Made, Problem>>> {
        let (mut groups, mut pieces) = (Vec::<(_, Vec<Part>)>::new(), Vec::new());
        for (index, &(key, departures)) in wanted.iter().enumerate() {
            let limited = key
                .scopes()
                .iter()
                .any(|&scope| pinned.table.routes.of_scope(scope).any(|r| !r.departures.is_all()));
            let mut start = 0;
            for alike in departures
                .chunk_by(|&a, &b| !limited || pinned.route(key, a) == pinned.route(key, b))
            {
                let route = pinned.route(key, alike[0]);
                // An Autoformer runs once or more for each departure, so those are spread over the workers.
                let is_slow =
                    route.as_ref().is_ok_and(|(_, target, _)| target.family == Family::Autoformer);
                let is_shared = route
                    .as_ref()
                    .is_ok_and(|(_, target, _)| target.input_kind == Some(InputKind::Daily));
                for departures in alike.chunks(if is_slow && !is_shared { 1 } else { alike.len() })
                {
                    let part = Part { key, departures: departures.into(), place: [index, start] };
                    start += departures.len();
                    match groups.iter_mut().filter(|_| !is_slow).find(|(other, _)| *other == route)
                    {
                        Some((_, parts)) => parts.push(part),
                        None => groups.push((route.clone(), vec![part])),
                    }
                }
            }
        }
        let (mut jobs, mut owners) = (Vec::new(), Vec::new());
        for (route, parts) in groups {
            owners.push((
                route.clone(),
                parts.iter().map(|part| (part.place, part.departures.len())).collect::<Vec<_>>(),
            ));
            let job = async {
                let (_, target, weights) = route?;
                let fleet = self.fleet_features(pinned, &target).await?;
                Ok((
                    weights,
                    Job {
                        book: book.clone(),
                        today: pinned.today,
                        kind: target.input_kind,
                        fleet,
                        parts,
                    },
                ))
            };
            jobs.push(job.await);
        }
        for (outcome, (route, parts)) in
            self.evaluate(jobs, work, part_of_sweep).await.into_iter().zip(owners)
        {
            let outcomes = outcome.unwrap_or_else(|problem| vec![Err(problem); parts.len()]);
            for ((place, count), outcome) in parts.into_iter().zip(outcomes) {
                let made = match route
                    .clone()
                    .and_then(|(scope, target, _)| Ok((scope, target, outcome?)))
                {
                    Ok((scope, target, all)) => all
                        .into_iter()
                        .map(|projection| Ok(Made { scope, target, projection }))
                        .collect(),
                    Err(problem) => vec![Err(problem); count],
                };
                pieces.push((place, made));
            }
        }
        pieces.sort_unstable_by_key(|(place, _)| *place);
        let mut results = vec![Vec::new(); wanted.len()];
        pieces.into_iter().for_each(|([index, _], made)| results[index].extend(made));
        results
    }

    /// A version's features that span flights, which take a pass over the whole fleet, once.
    async fn fleet_features(&self, pinned: &Pinned, target: &Target) -> Result<Arc<Tallies>> {
        let Some(weights) = target.weights.filter(|_| target.family == Family::Pooled) else {
            return Ok(Arc::default());
        };
        let tally = async {
            let (model, mut tallies) = (
                self.models.get(weights, Priority::Online, Visit::Online).await?,
                Tallies::default(),
            );
            if let Model::Pooled(model) = &*model
                && Tallies::span_flights(&model.config.features)
            {
                for &flight in &pinned.ledger.flights {
                    let book = self
                        .bookings
                        .read_book(
                            &pinned.ledger,
                            flight,
                            Reach { fares: true, ..Reach::as_of(pinned.today) },
                        )
                        .await?;
                    tallies.add_to_fleet(&model.config.features, book.as_of(pinned.today));
                }
            }
            Ok(Arc::new(tallies))
        };
        self.fleet_features
            .get_or_insert_async(&(pinned.ledger.state, pinned.today, weights), tally)
            .await
    }

    pub async fn forecast(
        &self,
        channel: Channel,
        as_of: Option<Date>,
        items: Vec<Result<ForecastItem, Problem>>,
    ) -> Result<ForecastReply> {
        let (table, ledger) =
            (self.routing.table(channel).await?, self.bookings.ledger(None).await?);
        let as_of = ledger.as_of(as_of)?;
        let pinned = Pinned { table, ledger, today: day(as_of), allow_later_cutoff: false };
        let (mut results, mut flights) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (index, item) in items.into_iter().enumerate() {
            match item {
                Ok(item) => flights.entry(item.flight).or_default().push((index, item)),
                Err(problem) => results.push((index, Err(problem))),
            }
        }
        let is_sweep = flights.len() > 8;
        let answers = stream::iter(flights)
            .map(|(flight, items)| self.answer(&pinned, flight, items, is_sweep));
        results.extend(answers.buffer_unordered(4).try_concat().await?);
        results.sort_unstable_by_key(|(index, _)| *index);
        let results = results.into_iter().map(|(_, result)| result.into()).collect();
        Ok(ForecastReply {
            channel,
            release: pinned.table.release,
            as_of,
            state: pinned.ledger.state,
            results,
        })
    }

    async fn answer(
        &self,
        pinned: &Pinned,
        flight: Flight,
        items: Vec<(usize, ForecastItem)>,
        is_sweep: bool,
    ) -> Result<Vec<(usize, Result<Forecast, Problem>)>> {
        let book = self.bookings.book(&pinned.ledger, flight, pinned.reach(flight)).await?;
        let view = book.as_of(pinned.today);
        let known: Vec<_> = view.series().map(|series| series.key()).collect();
        let (mut results, mut keys) = (Vec::new(), BTreeMap::<Key, (Vec<usize>, Vec<Day>)>::new());
        for (index, item) in items {
            match locate(view, &known, &item) {
                Ok(key) => keys.entry(key).or_default().extend([(index, day(item.departure))]),
                Err(problem) => results.push((index, Err(problem))),
            }
        }
        let wanted: Vec<_> =
            keys.iter().map(|(key, (_, departures))| (*key, &departures[..])).collect();
        for ((key, (indices, _)), made) in
            keys.iter().zip(self.forecast_flight(pinned, &book, &wanted, is_sweep).await)
        {
            results.extend(
                indices
                    .iter()
                    .copied()
                    .zip(made.into_iter().map(|made| made.map(|made| made.describe(*key)))),
            );
        }
        Ok(results)
    }
}

/// The key of an item whose departure is open.
fn locate(view: View, known: &[Key], item: &ForecastItem) -> Result<Key, Problem> {
    let (ForecastItem { flight, cabin, class, departure }, as_of) = (*item, date(view.today()));
    let lookup = Lookup { flight, cabin, class };
    let mut matching = known
        .iter()
        .filter(|key| key.class == class && cabin.is_none_or(|cabin| cabin == key.cabin));
    let key = matching
        .next()
        .ok_or_else(|| problem!(NotFound, "{lookup} has no bookings as of {as_of}"))?;
    require!(
        matching.next().is_none(),
        Ambiguous,
        "{flight} has the class {class} in several cabins; give the cabin"
    );
    require!(
        departure > as_of,
        InvalidInput,
        "the departure on {departure} is not after the as-of date {as_of}"
    );
    require!(
        day(departure) - view.today() <= crate::runs::MAX_DAYS,
        InvalidInput,
        "the departure is more than {} days ahead",
        crate::runs::MAX_DAYS
    );
    let operates = view.departures(day(departure)..=day(departure)).next().is_some();
    require!(
        operates,
        NotFound,
        "{flight} does not operate on {departure}: it has no booking and no schedule lists it"
    );
    Ok(*key)
}

pub fn describe(
    (cabin, class): (Cabin, Class),
    id: VersionId,
    digest: Digest,
    projection: Projection,
) -> Forecast {
    let Projection { on_hand, path: Path { cumulative, bounds } } = projection;
    let before = [on_hand].into_iter().chain(cumulative.iter().copied());
    let [lower, upper] = bounds.map_or([None, None], |bounds| bounds.map(Some));
    Forecast {
        cabin,
        class,
        scope: id.scope,
        version: id.version,
        digest,
        on_hand,
        days_before: (0..cumulative.len() as i32).rev().collect(),
        bookings: cumulative.iter().zip(before).map(|(after, before)| after - before).collect(),
        cumulative,
        lower,
        upper,
    }
}
