use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use paxcast_api::client::Client;
use paxcast_api::prose::{count, or_blank};
use paxcast_api::*;
use paxcast_serving::Options;
use paxcast_serving::runs::work_on_shard;
use paxcast_tables::Format;
use serde::Serialize;

use super::Limit;
use super::curves::AsOf;
use super::shards::{Sharding, describe_job};
use crate::files::ensure_folder_of;
use crate::output::{Output, details, joined, moment};
use crate::progress::Progress;

#[derive(Default, clap::Args)]
pub struct Start {
    #[command(flatten)]
    pub as_of: AsOf,
    /// How far ahead departures are forecast [default: 90]
    #[arg(long)]
    pub days: Option<i32>,
    /// [default: production]
    #[arg(long)]
    pub channel: Option<Channel>,
    /// Use versions that saw data after the as-of date; the run records it
    #[arg(long)]
    pub allow_later_cutoff: bool,
    /// Also write every day's figures to this .csv or .parquet file
    #[arg(long, short, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub sharding: Sharding,
    /// Threads of this shard [default: one for each core]
    #[arg(long, value_name = "N", requires = "shard")]
    pub workers: Option<NonZeroUsize>,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub run: Run,
    /// A shard lists those of its own flights.
    pub failures: Vec<RunFailure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<Job>,
}

fn file_format(path: &Path) -> Result<FileFormat> {
    Ok(if Format::of(path)? == Format::Csv { FileFormat::Csv } else { FileFormat::Parquet })
}

impl Start {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        self.execute(client).await?.conclude(out);
        Ok(())
    }

    pub async fn execute(self, client: &Client) -> Result<Report> {
        self.out.as_deref().map(ensure_folder_of).transpose()?;
        let format = self.out.as_deref().map(file_format).transpose()?;
        let new = NewRun {
            channel: self.channel,
            as_of: self.as_of.as_of,
            days: self.days,
            allow_later_cutoff: self.allow_later_cutoff,
        };
        let report = match self.sharding.join(Work::Run(new.clone())) {
            Some(join) => do_shard(client, &join, self.workers).await?,
            None => follow(client, client.start_run(&new).await?).await?,
        };
        if let Some((path, format)) =
            self.out.zip(format).filter(|_| report.run.status == RunStatus::Complete)
        {
            let run = report.run.run;
            (client.export_run(run, format, &path).await).with_context(|| {
                format!("run {run} is stored; `paxcast runs export {run}` writes it")
            })?;
        }
        Ok(report)
    }
}

async fn do_shard(
    client: &Client,
    join: &JoinJob,
    workers: Option<NonZeroUsize>,
) -> Result<Report> {
    let (assignment, usual) = (client.join_job(join).await?, Options::default());
    let options = Options { threads: workers.unwrap_or(usual.threads), ..usual };
    let mut progress = Progress::new("Forecasting flights", assignment.remaining.len() as u64);
    let worked = work_on_shard(client, &assignment, &options, |done| progress.set(done as u64));
    worked.await.map_err(Problem::from).context("the shard stopped; run it again to resume")?;
    let done = ShardDone { index: join.shard.index, versions: Vec::new() };
    let job = client.finish_shard(assignment.job.job, &done).await?.job;
    let run = client.run(job.run.context("the job is not a run")?).await?;
    let (mut failures, own) =
        (client.run_failures(run.run).await?, HashSet::<_>::from_iter(assignment.flights));
    failures.retain(|failure| own.contains(&failure.key.flight));
    Ok(Report { run, failures, job: Some(job) })
}

async fn follow(client: &Client, mut run: Run) -> Result<Report> {
    let (mut progress, began) =
        (Progress::new("Forecasting flights", run.flights as u64), Instant::now());
    while run.status == RunStatus::Running {
        tokio::time::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        )
        .await;
        run = client.run(run.run).await?;
        progress.set(run.flights_done as u64);
    }
    Ok(Report { failures: client.run_failures(run.run).await?, run, job: None })
}

impl Report {
    fn conclude(&self, out: &Output) {
        if matches!(self.run.status, RunStatus::Failed | RunStatus::Cancelled)
            || !self.failures.is_empty()
        {
            out.fail();
        }
        out.show(self, Self::describe);
    }

    pub fn describe(&self) -> String {
        const SHOWN: usize = 20;
        let Self { run, failures, job } = self;
        let mut reasons: Vec<_> = failures
            .iter()
            .take(SHOWN)
            .map(|failure| format!("{}: {}", failure.key, failure.message))
            .collect();
        reasons.extend(
            (failures.len() > SHOWN)
                .then(|| format!("and {} more, which --json lists", failures.len() - SHOWN)),
        );
        let unknown = format!(
            "{} used a version with no recorded cut-off, which may have seen later data",
            count(run.keys_without_cutoff, "key")
        );
        let is_empty = run.status == RunStatus::Failed
            && failures.is_empty()
            && run.flights_done == run.flights;
        details([
            (
                "Run",
                format!(
                    "{} ({}{})",
                    run.run,
                    run.status,
                    if is_empty { ": no departure is open in those days" } else { "" }
                ),
            ),
            ("As of", format!("{}, for the next {}", run.as_of, count(run.days, "day"))),
            (
                "Pinned to",
                format!("{}@{} and bookings state {}", run.channel, run.release, run.state),
            ),
            (
                "Forecast",
                format!(
                    "{}, with {} of {} done",
                    count(run.keys, "key"),
                    run.flights_done,
                    count(run.flights, "flight")
                ),
            ),
            ("Shards", or_blank(job.as_ref().map(describe_job))),
            ("Cut-offs", or_blank((run.keys_without_cutoff > 0).then_some(unknown))),
            (
                "Override",
                or_blank(
                    run.allow_later_cutoff.then_some("versions with a later cut-off were allowed"),
                ),
            ),
            ("Expired", or_blank(run.expired_at.map(moment))),
            ("Failed", joined(reasons, "\n")),
        ])
    }
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Runs {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List runs, newest first; the default
    List(Limit),
    /// Show a run and the keys that failed
    Show { run: i64 },
    /// Stop a run; readers keep the one before
    Cancel { run: i64 },
    /// Finish a run whose process has gone
    Resume { run: i64 },
    /// Write a run's daily figures to a file
    Export {
        run: i64,
        /// A .csv or .parquet file
        #[arg(long, short, value_name = "FILE")]
        out: PathBuf,
    },
    /// Show or set how many of each channel's runs keep their daily figures
    Keep {
        /// A number, or all
        #[arg(value_parser = retention)]
        runs: Option<RunRetention>,
    },
}

fn retention(text: &str) -> Result<RunRetention> {
    Ok(RunRetention { keep: (text != "all").then(|| text.parse()).transpose()? })
}

impl Runs {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        match self.action.unwrap_or(Action::List(self.limit)) {
            Action::List(Limit { limit }) => out.list(
                &client.runs(limit).await?,
                "No runs yet. `paxcast run` makes one.",
                [
                    "run", "status", "as of", "release", "state", "flights", "keys", "failed",
                    "started", "by",
                ],
                |r| {
                    let status = if r.status == RunStatus::Complete && r.expired_at.is_some() {
                        "expired".into()
                    } else {
                        r.status.to_string()
                    };
                    let (release, flights) = (
                        format!("{}@{}", r.channel, r.release),
                        format!("{}/{}", r.flights_done, r.flights),
                    );
                    let [run, state, keys, failed] =
                        [r.run, r.state, r.keys.into(), r.keys_failed.into()]
                            .map(|number| number.to_string());
                    [
                        run,
                        status,
                        r.as_of.to_string(),
                        release,
                        state,
                        flights,
                        keys,
                        failed,
                        moment(r.started_at),
                        r.started_by.clone(),
                    ]
                },
            ),
            Action::Show { run } => out.show(
                &Report {
                    run: client.run(run).await?,
                    failures: client.run_failures(run).await?,
                    job: None,
                },
                Report::describe,
            ),
            Action::Cancel { run } => {
                out.show(&client.cancel_run(run).await?, |_| format!("Run {run} is cancelled."))
            }
            Action::Resume { run } => {
                follow(client, client.resume_run(run).await?).await?.conclude(out)
            }
            Action::Export { run, out: path } => {
                ensure_folder_of(&path)?;
                client.export_run(run, file_format(&path)?, &path).await?;
                out.show(&serde_json::json!({ "file": path.to_string_lossy() }), |_| {
                    format!("Wrote run {run} to {}.", path.display())
                });
            }
            Action::Keep { runs } => {
                out.show(&client.run_retention(runs.as_ref()).await?, |retention| {
                    match retention.keep {
                        Some(keep) => format!(
                            "Each channel's last {} keep their daily figures.",
                            count(keep, "complete run")
                        ),
                        None => "Every complete run keeps its daily figures.".into(),
                    }
                })
            }
        }
        Ok(())
    }
}
