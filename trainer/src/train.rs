//! From the stored bookings to published, and perhaps released, versions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use paxcast_api::client::{Upload, Uploader};
use paxcast_api::*;
use paxcast_forecasting::{Book, Day, date};
use serde::Serialize;
use serde_json::json;

use crate::auto::{Contest, Rehearsal, Seat, Verdict};
use crate::families::{Fitted, Recipe, TRAINING_DAYS, pickup_books};
use crate::incumbent::{InService, Standing};
use crate::snapshot::{Slice, Snapshots};
use crate::source::Need;
use crate::{Plan, Result, Source, compute, in_flight, refused};

/// Names the data and settings that made a version, so that they need not make it again.
const RECIPE_TAG: &str = "recipe";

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

/// One model to fit, and the scopes to publish it under.
struct Task {
    recipe: Recipe,
    snapshots: Arc<Snapshots>,
    fitted_for: Scope,
    scopes: Vec<Scope>,
    rehearsal: Option<Arc<Rehearsal>>,
}

/// What all tasks share.
struct Context {
    today: Day,
    annotations: Annotate,
    revision: String,
    /// Existing versions by scope and recipe.
    known: HashMap<(Scope, String), VersionId>,
}

enum Prepared {
    /// Without weights: this version has them.
    Known(VersionId, Upload),
    New(Upload),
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

impl Task {
    /// One for each scope. An unchanged version is published again, which makes it the latest.
    async fn uploads(
        self: &Arc<Self>,
        source: &Source,
        context: &Arc<Context>,
    ) -> Result<Vec<Upload>> {
        let prepare = |may_reuse| {
            let (task, context) = (self.clone(), context.clone());
            compute(move || task.prepare(&context, may_reuse))
        };
        let mut uploads = Vec::new();
        for prepared in prepare(true).await? {
            uploads.push(match prepared {
                Prepared::New(upload) => upload,
                Prepared::Known(id, mut upload) => {
                    let known = source.client.version(id).await?;
                    if known.freed {
                        let refitted = prepare(false).await?.into_iter();
                        return Ok(refitted
                            .map(|(Prepared::New(upload) | Prepared::Known(_, upload))| upload)
                            .collect());
                    }
                    upload.version.manifest = known.manifest;
                    upload
                }
            });
        }
        Ok(uploads)
    }

    fn prepare(&self, context: &Context, may_reuse: bool) -> Result<Vec<Prepared>> {
        let (recipe, books, today) = (&self.recipe, &self.snapshots.books, context.today);
        let data = recipe.data(books, self.fitted_for, today)?;
        let (mut fitted, settings) = (None::<Fitted>, recipe.training_settings());
        let mut prepare = |&scope: &Scope| {
            let manifest = Manifest {
                family: recipe.family(),
                hyperparameters: settings.clone(),
                weights: None,
                input_kind: Some(recipe.input_kind()),
                datasets: Vec::new(),
                cutoff: Some(date(if self.rehearsal.is_some() { today } else { data.cutoff })),
                code_revision: Some(context.revision.clone()),
                library_version: None,
                sources: Vec::new(),
            };
            let version = NewVersion {
                scope,
                manifest,
                annotations: context.annotations.clone(),
                hash_only: false,
            };
            let mut upload = Upload { version, contents: Default::default() };
            let rehearsed = self.rehearsal.iter().flat_map(|r| {
                [(DatasetRole::Validation, &r.validation), (DatasetRole::Test, &r.test)]
            });
            let rehearsed = rehearsed.map(|(role, period)| {
                (role, Slice { scope, departures: period.clone(), today, fares: false })
            });
            for (role, slice) in data.slices.iter().cloned().chain(rehearsed) {
                let (dataset, content) = self.snapshots.get(role, &slice)?;
                upload.add_dataset(dataset, content);
            }
            let fingerprint = Digest::of_json(&json!([
                upload.version.manifest.content_digest(),
                recipe.name(),
                context.revision
            ]))
            .hex()[..32]
                .to_owned();
            if let Some(id) = context.known.get(&(scope, fingerprint.clone())).filter(|_| may_reuse)
            {
                return Ok(Prepared::Known(*id, upload));
            }
            let Fitted { weights, metrics } = match &fitted {
                Some(fitted) => fitted,
                None => fitted.insert(recipe.fit(books, self.fitted_for, today)?),
            };
            upload.set_weights(weights.write().map_err(refused)?);
            let NewVersion { manifest, annotations, .. } = &mut upload.version;
            manifest.hyperparameters.extend(weights.spec.parts().1);
            let metrics = metrics
                .clone()
                .into_iter()
                .chain(self.rehearsal.iter().flat_map(|rehearsal| rehearsal.metrics(scope)));
            annotations.metrics.extend(metrics.map(|(name, score)| (name, Some(score))));
            annotations.tags.extend(
                (recipe.family() != Family::Pickup).then(|| (RECIPE_TAG.into(), Some(fingerprint))),
            );
            if let Some(Verdict { candidates, skipped }) =
                self.rehearsal.as_ref().map(|rehearsal| &rehearsal.verdict)
            {
                let tried: Vec<_> =
                    candidates.iter().map(|candidate| candidate.name.clone()).collect();
                let lists = [("candidates", &tried), ("skipped_candidates", skipped)]
                    .into_iter()
                    .filter(|(_, names)| !names.is_empty());
                annotations
                    .tags
                    .extend(lists.map(|(tag, names)| (tag.into(), Some(names.join(", ")))));
            }
            Ok(Prepared::New(upload))
        };
        self.scopes.iter().map(&mut prepare).collect()
    }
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
