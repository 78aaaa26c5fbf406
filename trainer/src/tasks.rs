//! The fits that one family needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use paxcast_api::{Flight, Problem, Scope, Shard};
use paxcast_forecasting::Book;

use crate::families::{Recipe, TRAINING_DAYS, pickup_books};
use crate::snapshot::Snapshots;
use crate::source::Need;
use crate::task::Task;
use crate::{Contest, Result, Source, compute, in_flight};

/// A flight's bookings are in memory only while its own models are fitted.
pub fn tasks<'a>(
    source: &'a Source,
    recipe: &'a Recipe,
    shard: Shard,
    flights: &[Flight],
) -> impl Stream<Item = Result<Task>> + use<'a> {
    let (today, started) = (source.today, Arc::new(AtomicUsize::new(0)));
    let need = Need::since(today - TRAINING_DAYS, matches!(recipe, Recipe::Pooled(_)));
    // Where fitting dwarfs reading, shards deal out the models themselves, which is more even.
    let (flights, dealing) = match recipe {
        Recipe::Autoformer(_) => (&source.flights[..], shard),
        _ => (flights, Shard::WHOLE),
    };
    let groups: Vec<_> = match recipe.is_per_flight() {
        true => flights.iter().copied().map(Some).collect(),
        false => shard.takes(0).then_some(None).into_iter().collect(),
    };
    let total = groups.len();
    let load = move |flight: Option<Flight>| async move {
        let books: Arc<[Book]> = match (flight, recipe) {
            (Some(flight), Recipe::Pickup(settings)) => {
                pickup_books(source, *settings, flight).await?.into()
            }
            (Some(flight), _) => [source.book(flight, need).await?].into(),
            (None, _) => source.fleet(need).await?,
        };
        // Its final fit holds nothing back, so its scores come from a rehearsal.
        let rehearsal = match recipe {
            Recipe::Pooled(_) => {
                let (contest, books) = (Contest::new(vec![recipe.clone()])?, books.clone());
                Some(Arc::new(compute(move || contest.rehearse(&books, today)).await?))
            }
            _ => None,
        };
        Ok::<_, Problem>((
            recipe.scopes(if flight.is_some() { &books[..1] } else { &books }, today),
            Arc::new(Snapshots::new(books)),
            rehearsal,
        ))
    };
    let of_group =
        move |(scopes, snapshots, rehearsal): (Vec<Scope>, Arc<Snapshots>, Option<_>)| {
            (source.progress)("Training", started.fetch_add(1, Ordering::Relaxed), total);
            let task = move |scope| {
                Ok(Task {
                    recipe: recipe.clone(),
                    snapshots: snapshots.clone(),
                    fitted_for: scope,
                    scopes: vec![scope],
                    rehearsal: rehearsal.clone(),
                })
            };
            stream::iter(scopes).map(task)
        };
    stream::iter(groups)
        .map(load)
        .buffered(in_flight())
        .map_ok(of_group)
        .try_flatten()
        .enumerate()
        .filter_map(move |(place, task)| {
            std::future::ready((task.is_err() || dealing.takes(place)).then_some(task))
        })
}
