//! Forecasting one flight's keys, for requests, runs and shards alike.

use std::sync::Arc;

use paxcast_api::*;
use paxcast_bookings::Reach;
use paxcast_forecasting::features::Tallies;
use paxcast_forecasting::{Book, Day, Forecaster, Projection};
use paxcast_models::{Model, Path};
use paxcast_registry::Result;

use crate::cache::Visit;
use crate::engine::Engine;
use crate::pinned::{Chosen, Pinned};
use crate::workers::Priority;

/// A forecast with the version that made it.
#[derive(Clone)]
pub struct Made {
    pub scope: Scope,
    pub target: Target,
    pub projection: Projection,
}

impl Made {
    pub fn describe(self, key: Key) -> Forecast {
        let id = VersionId { scope: self.scope, version: self.target.version };
        describe((key.cabin, key.class), id, self.target.digest, self.projection)
    }
}

/// Some departures of one key, and their place among all of the flight's forecasts.
#[derive(Clone)]
struct Part {
    key: Key,
    departures: Vec<Day>,
    start: usize,
}

/// Parts that one version forecasts in one go.
type Group = (Result<Chosen, Problem>, Vec<Part>);

struct Task {
    book: Arc<Book>,
    today: Day,
    chosen: Chosen,
    fleet: Arc<Tallies>,
    parts: Vec<Part>,
}

fn group(pinned: &Pinned, wanted: &[(Key, &[Day])]) -> Vec<Group> {
    let (mut groups, mut start) = (Vec::<Group>::new(), 0);
    for &(key, departures) in wanted {
        for stretch in pinned.stretches(key, departures) {
            let chosen = pinned.choose(key, stretch[0]);
            // An Autoformer is slow, so its work is spread over the workers instead. One of final
            // bookings serves all of a key's departures with one pass.
            let slow =
                chosen.iter().map(|chosen| chosen.target).find(|t| t.family == Family::Autoformer);
            let is_split = slow.is_some_and(|target| target.input_kind != Some(InputKind::Daily));
            for departures in stretch.chunks(if is_split { 1 } else { stretch.len() }) {
                let part = Part { key, departures: departures.into(), start };
                start += departures.len();
                match groups
                    .iter_mut()
                    .take_while(|_| slow.is_none())
                    .find(|group| group.0 == chosen)
                {
                    Some((_, parts)) => parts.push(part),
                    None => groups.push((chosen.clone(), vec![part])),
                }
            }
        }
    }
    groups
}

fn work(model: &Model, task: Task) -> Result<Vec<Result<Vec<Made>, Problem>>, Problem> {
    let Chosen { scope, target, .. } = task.chosen;
    let forecaster =
        Forecaster::new(model, target.input_kind, task.book.as_of(task.today), &task.fleet);
    let made = |part: &Part| {
        let projections = forecaster.forecast(part.key, &part.departures)?;
        Ok(projections.into_iter().map(|projection| Made { scope, target, projection }).collect())
    };
    Ok(task.parts.iter().map(made).collect())
}

impl Engine {
    /// For each key, the forecast of each of its wanted departures.
    pub(crate) async fn forecast_flight(
        &self,
        pinned: &Pinned,
        book: &Arc<Book>,
        wanted: &[(Key, &[Day])],
        part_of_sweep: bool,
    ) -> Vec<Vec<Result<Made, Problem>>> {
        let (groups, mut tasks) = (group(pinned, wanted), Vec::new());
        for (chosen, parts) in groups.clone() {
            let task = async {
                let (chosen, book) = (chosen?, book.clone());
                let fleet = self.fleet_features(pinned, chosen).await?;
                Ok((chosen.weights, Task { book, today: pinned.today, chosen, fleet, parts }))
            };
            tasks.push(task.await);
        }
        let mut outcomes = Vec::new();
        for (done, (_, parts)) in
            self.evaluate(tasks, work, part_of_sweep).await.into_iter().zip(groups)
        {
            let done = done.unwrap_or_else(|problem| vec![Err(problem); parts.len()]);
            outcomes.extend(parts.into_iter().zip(done));
        }
        outcomes.sort_unstable_by_key(|(part, _)| part.start);
        let mut in_order = outcomes.into_iter().flat_map(|(part, outcome)| match outcome {
            Ok(made) => made.into_iter().map(Ok).collect(),
            Err(problem) => vec![Err(problem); part.departures.len()],
        });
        wanted
            .iter()
            .map(|(_, departures)| in_order.by_ref().take(departures.len()).collect())
            .collect()
    }

    /// A version's features that span flights, which take a pass over the whole fleet, once.
    async fn fleet_features(&self, pinned: &Pinned, chosen: Chosen) -> Result<Arc<Tallies>> {
        if chosen.target.family != Family::Pooled {
            return Ok(Arc::default());
        }
        let tally = async {
            let model = self.models.get(chosen.weights, Priority::Online, Visit::Online).await?;
            let (mut tallies, reach) =
                (Tallies::default(), Reach { fares: true, ..Reach::as_of(pinned.today) });
            if let Model::Pooled(model) = &*model
                && Tallies::span_flights(&model.config.features)
            {
                for &flight in pinned.flights.iter() {
                    let book = pinned.book(flight, reach).await?;
                    let (features, today) = (model.config.features.clone(), pinned.today);
                    let add = move || {
                        tallies.add_to_fleet(&features, book.as_of(today));
                        tallies
                    };
                    tallies = self.workers.run(Priority::Bulk, add).await?;
                }
            }
            Ok(Arc::new(tallies))
        };
        self.fleet_features
            .get_or_insert_async(&(pinned.state, pinned.today, chosen.weights), tally)
            .await
    }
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
