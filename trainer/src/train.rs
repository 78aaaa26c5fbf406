//! From the stored bookings to published, and perhaps released, versions.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use paxcast_api::client::{Client, Upload, Uploader};
use paxcast_api::*;
use paxcast_forecasting::{Book, date};
use serde::Serialize;

use crate::auto::Verdict;
use crate::incumbent::{InService, Standing};
use crate::rehearsal::{Rehearsal, Seat};
use crate::snapshot::Snapshots;
use crate::source::Need;
use crate::task::{Context, RECIPE_TAG, Task};
use crate::tasks::tasks;
use crate::{Plan, Progress, Result, Source, compute, in_flight};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
}

/// The rehearsal that chose the champions, and the bookings that it read.
type Contested = (Arc<Rehearsal>, Arc<[Book]>);

impl Train {
    pub async fn run(self, source: &Source) -> Result<TrainReport> {
        let (mut report, contested) = self.fit(source, Shard::WHOLE, &source.flights).await?;
        let versions: Vec<_> = report.versions.iter().map(Published::id).collect();
        require!(
            versions.len() + report.failed.len() > 0,
            Conflict,
            "no flight operates around {}",
            report.as_of
        );
        self.conclude(source, contested, versions, &mut report).await?;
        Ok(report)
    }

    /// Equal for the shards of one job.
    pub fn digest(&self, only: &[Flight]) -> Digest {
        Digest::of_json(&(format!("{:?}", self.plan), self.promote, &self.annotations, only))
    }

    /// Publishes one shard's models. The shard that finishes last releases those of all.
    pub async fn run_shard(
        self,
        client: &Client,
        join: &JoinJob,
        only: &[Flight],
        progress: Progress,
    ) -> Result<TrainReport> {
        let Assignment { job, mut flights, .. } = client.join_job(join).await?;
        let Job { as_of, state, .. } = job;
        if let release @ Some(_) = job.released.clone() {
            return Ok(TrainReport { as_of, state, release, job: Some(job), ..Default::default() });
        }
        let vantage = Vantage { as_of: Some(as_of), state: Some(state) };
        let source = Source::open(client, vantage, only, progress).await?;
        flights.retain(|flight| source.flights.binary_search(flight).is_ok());
        let (mut report, contested) = self.fit(&source, join.shard, &flights).await?;
        let versions = report.versions.iter().map(Published::id).collect();
        let JobProgress { job, versions } =
            client.finish_shard(job.job, &ShardDone { index: join.shard.index, versions }).await?;
        report.job = Some(job);
        if let Some(versions) = versions {
            self.conclude(&source, contested, versions, &mut report).await?;
        }
        Ok(report)
    }

    /// `flights` are the shard's share of the source's.
    async fn fit(
        &self,
        source: &Source,
        shard: Shard,
        flights: &[Flight],
    ) -> Result<(TrainReport, Option<Contested>)> {
        let mut report =
            TrainReport { as_of: date(source.today), state: source.state, ..Default::default() };
        let contest = match &self.plan {
            Plan::One(recipe) => {
                recipe.ensure_available()?;
                self.publish(
                    source,
                    tasks(source, recipe, shard, flights).boxed_local(),
                    &mut report,
                )
                .await?;
                return Ok((report, None));
            }
            Plan::Auto(contest) => contest.clone(),
        };
        let (books, today) = (
            source.fleet(Need::since(source.today - self.plan.history_days(), true)).await?,
            source.today,
        );
        (source.progress)("Backtesting the candidates", 0, 1);
        let rehearsal = {
            let books = books.clone();
            Arc::new(compute(move || contest.rehearse(&books, today)).await?)
        };

        let mut models = BTreeMap::<_, Vec<_>>::new();
        for Seat { scope, candidate, fitted_for } in rehearsal.seats(&books, today) {
            models.entry((candidate, fitted_for)).or_default().push(scope);
        }
        let (snapshots, total) = (Arc::new(Snapshots::new(books.clone())), models.len());
        let own = models.into_iter().enumerate().filter(|(place, _)| shard.takes(*place));
        let tasks = own.map(|(done, ((candidate, fitted_for), scopes))| {
            (source.progress)("Training", done, total);
            let (recipe, snapshots) = (rehearsal.recipes[candidate].clone(), snapshots.clone());
            Ok(Task { recipe, snapshots, fitted_for, scopes, rehearsal: Some(rehearsal.clone()) })
        });
        self.publish(source, stream::iter(tasks), &mut report).await?;
        report.verdict = Some(rehearsal.verdict.clone());
        Ok((report, Some((rehearsal, books))))
    }

    /// Compares champions with what is in service, and releases what was asked for.
    async fn conclude(
        &self,
        source: &Source,
        contested: Option<Contested>,
        versions: Vec<VersionId>,
        report: &mut TrainReport,
    ) -> Result<()> {
        let mut promotion = Promotion { versions, ..Default::default() };
        if let Some((rehearsal, books)) = &contested {
            let against = ReleaseId {
                channel: self.promote.unwrap_or_default(),
                release: report.job.as_ref().map(|job| job.release),
            };
            let standing = Standing::measure(source, against, rehearsal, books).await?;
            promotion = standing.promotion(&promotion.versions, &source.flights);
            report.in_service = Some(standing.report);
        }
        let Some(channel) = self.promote.filter(|_| !promotion.versions.is_empty()) else {
            return Ok(());
        };
        promotion.options.reason = self.reason.clone();
        let released = match &report.job {
            Some(job) => source.client.release_job(job.job, &promotion).await,
            None => source.client.promote(channel, &promotion).await,
        };
        report.release = Some(released.map_err(|problem| Problem {
            message: format!("published, but not released: {problem}"),
            ..problem
        })?);
        if contested.is_none() {
            report.shadowing = count_shadowing(source, channel, &promotion.versions).await?;
        }
        Ok(())
    }

    /// Publishes each model as soon as it is fitted, so that an interrupted command loses little.
    async fn publish(
        &self,
        source: &Source,
        tasks: impl Stream<Item = Result<Task>>,
        report: &mut TrainReport,
    ) -> Result<()> {
        let is_quick = matches!(&self.plan, Plan::One(recipe) if recipe.is_quick());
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
        let batches = fitted
            .try_chunks(if is_quick || matches!(self.plan, Plan::Auto(_)) { 32 } else { 1 })
            .map_err(|error| error.1);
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

async fn count_shadowing(
    source: &Source,
    channel: Channel,
    released: &[VersionId],
) -> Result<usize> {
    let released: std::collections::HashSet<_> = released.iter().map(|id| id.scope).collect();
    let routes = source.client.routes(ReleaseId { channel, release: None }, None).await?;
    let lies_within = |scope: Scope| scope.and_wider().any(|wider| released.contains(&wider));
    Ok(routes
        .iter()
        .filter(|route| !released.contains(&route.scope) && lies_within(route.scope))
        .count())
}
