//! From the stored bookings to published, and perhaps released, versions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use paxcast_api::client::{Upload, Uploader};
use paxcast_api::*;
use paxcast_forecasting::{Book, date};
use serde::Serialize;

use crate::auto::{Contest, Seat, Verdict};
use crate::families::{Recipe, TRAINING_DAYS, pickup_books};
use crate::incumbent::{InService, Standing};
use crate::snapshot::Snapshots;
use crate::source::Need;
use crate::task::{Context, RECIPE_TAG, Task};
use crate::{Plan, Result, Source, compute, in_flight};

pub struct Train {
    pub plan: Plan,
    pub promote: Option<Channel>,
    pub reason: Option<String>,
    pub annotations: Annotate,
    /// Of paxcast itself.
    pub revision: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Failure {
    pub scope: Scope,
    pub error: Problem,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct TrainReport {
    pub as_of: Date,
    pub state: i64,
    pub created: usize,
    /// Versions that the same data and settings had already made.
    pub unchanged: usize,
    pub failed: Vec<Failure>,
    #[serde(flatten)]
    pub verdict: Option<Verdict>,
    pub in_service: Option<InService>,
    pub release: Option<ReleaseReply>,
    /// Narrower routes that stay in front of the released versions.
    pub shadowing: usize,
    pub versions: Vec<Published>,
}

impl Train {
    pub async fn run(self, source: &Source) -> Result<TrainReport> {
        let mut report =
            TrainReport { as_of: date(source.today), state: source.state, ..Default::default() };
        let promotion = match &self.plan {
            Plan::One(recipe) => {
                recipe.ensure_available()?;
                self.publish(source, tasks(source, recipe).boxed_local(), &mut report).await?;
                Promotion {
                    versions: report.versions.iter().map(Published::id).collect(),
                    ..Default::default()
                }
            }
            Plan::Auto(contest) => self.hold(source, contest.clone(), &mut report).await?,
        };
        require!(
            report.versions.len() + report.failed.len() > 0,
            Conflict,
            "no flight operates around {}",
            report.as_of
        );
        if let Some(channel) = self.promote.filter(|_| !promotion.versions.is_empty()) {
            let promotion = Promotion {
                options: ReleaseOptions { reason: self.reason, ..promotion.options },
                ..promotion
            };
            let released = source.client.promote(channel, &promotion).await;
            report.release = Some(released.map_err(|problem| Problem {
                message: format!("published, but not released: {problem}"),
                ..problem
            })?);
            if matches!(self.plan, Plan::One(_)) {
                report.shadowing = count_shadowing(source, channel, &promotion.versions).await?;
            }
        }
        Ok(report)
    }

    async fn hold(
        &self,
        source: &Source,
        contest: Contest,
        report: &mut TrainReport,
    ) -> Result<Promotion> {
        require!(
            !contest.candidates.is_empty(),
            Invalid,
            "this is the slim build, which cannot train {}",
            contest.skipped.join(" or ")
        );
        let (books, today) =
            (source.fleet(Need::since(source.today - TRAINING_DAYS, true)).await?, source.today);
        (source.progress)("Backtesting the candidates", 0, 1);
        let rehearsal = {
            let books = books.clone();
            Arc::new(compute(move || contest.rehearse(&books, today)).await?)
        };
        let standing =
            Standing::measure(source, self.promote.unwrap_or_default(), &rehearsal, &books).await?;
        let mut models = BTreeMap::<_, Vec<_>>::new();
        for Seat { scope, candidate, fitted_for } in rehearsal.seats(&books, today) {
            models.entry((candidate, fitted_for)).or_default().push(scope);
        }
        let (snapshots, total) = (Arc::new(Snapshots::new(books)), models.len());
        let tasks =
            models.into_iter().enumerate().map(|(done, ((candidate, fitted_for), scopes))| {
                (source.progress)("Training", done, total);
                let recipe = rehearsal.recipes[candidate].clone();
                Ok(Task {
                    recipe,
                    snapshots: snapshots.clone(),
                    fitted_for,
                    scopes,
                    rehearsal: Some(rehearsal.clone()),
                })
            });
        self.publish(source, stream::iter(tasks), report).await?;
        let promotion = standing.promotion(
            &report.versions.iter().map(Published::id).collect::<Vec<_>>(),
            &source.flights,
        );
        (report.verdict, report.in_service) =
            (Some(rehearsal.verdict.clone()), Some(standing.report));
        Ok(promotion)
    }

    /// Publishes each model as soon as it is fitted, so that an interrupted command loses little.
    async fn publish(
        &self,
        source: &Source,
        tasks: impl Stream<Item = Result<Task>>,
        report: &mut TrainReport,
    ) -> Result<()> {
        let is_quick = matches!(self.plan, Plan::One(Recipe::Pickup(_)));
        let filter = VersionFilter { tag: vec![RECIPE_TAG.into()], ..Default::default() };
        let known =
            if is_quick { Vec::new() } else { source.client.versions(&filter, None).await? };
        let known = known.into_iter().filter_map(|mut summary| {
            Some(((summary.scope, summary.annotations.tags.remove(RECIPE_TAG)?), summary.id()))
        });
        let (annotations, revision) = (self.annotations.clone(), self.revision.clone());
        let context = Arc::new(Context {
            today: source.today,
            annotations,
            revision,
            known: known.collect(),
        });
        let uploader = Uploader::new(&source.client, false);
        let fit = async |task: Task| {
            let task = Arc::new(task);
            Ok((task.uploads(source, &context).await, task))
        };
        // The tasks hold the temporary files, so they must outlive the upload.
        let send = async |fitted: Vec<(Result<Vec<Upload>>, Arc<Task>)>| {
            let (results, tasks): (Vec<_>, Vec<_>) = fitted.into_iter().unzip();
            let (mut uploads, mut outcomes) = (Vec::new(), Vec::new());
            for (result, task) in results.into_iter().zip(&tasks) {
                match result {
                    Ok(own) => uploads.extend(own),
                    Err(error) => outcomes
                        .extend(task.scopes.iter().map(|scope| (*scope, Err(error.clone())))),
                }
            }
            if !uploads.is_empty() {
                let scopes: Vec<_> = uploads.iter().map(|upload| upload.version.scope).collect();
                outcomes.extend(scopes.into_iter().zip(uploader.publish(uploads).await?));
            }
            Ok(outcomes)
        };
        let fitted = tasks.map_ok(fit).try_buffer_unordered(2 * in_flight());
        let batches = fitted.try_chunks(if is_quick { 32 } else { 1 }).map_err(|error| error.1);
        for (scope, outcome) in batches.map_ok(send).try_buffer_unordered(3).try_concat().await? {
            match outcome {
                Ok(published) => report.versions.push(published),
                Err(error) => report.failed.push(Failure { scope, error }),
            }
        }
        report.versions.sort_by_key(|published| published.scope);
        report.failed.sort_by_key(|failure| failure.scope);
        report.created = report.versions.iter().filter(|published| published.created).count();
        report.unchanged = report.versions.len() - report.created;
        Ok(())
    }
}

/// One family's tasks. A flight's bookings are in memory only while its own models are fitted.
fn tasks<'a>(source: &'a Source, recipe: &'a Recipe) -> impl Stream<Item = Result<Task>> + 'a {
    let (today, started) = (source.today, Arc::new(AtomicUsize::new(0)));
    let need = Need::since(today - TRAINING_DAYS, matches!(recipe, Recipe::Pooled(_)));
    let groups: Vec<_> = if recipe.is_per_flight() {
        source.flights.iter().copied().map(Some).collect()
    } else {
        vec![None]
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
                let (contest, books) = (Contest::new(vec![recipe.clone()]), books.clone());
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
    stream::iter(groups).map(load).buffered(in_flight()).map_ok(of_group).try_flatten()
}

async fn count_shadowing(
    source: &Source,
    channel: Channel,
    released: &[VersionId],
) -> Result<usize> {
    let released: std::collections::HashSet<_> = released.iter().map(|id| id.scope).collect();
    let routes = source.client.routes(ReleaseId { channel, release: None }, None).await?;
    let lies_within = |scope: Scope| {
        [scope.flight().map(Scope::of_flight), Some(Scope::ALL)]
            .into_iter()
            .flatten()
            .any(|wider| released.contains(&wider))
    };
    Ok(routes
        .iter()
        .filter(|route| !released.contains(&route.scope) && lies_within(route.scope))
        .count())
}
