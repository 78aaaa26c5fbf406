//! The commands. Most parse their arguments, call the client and print the reply.

mod approvals;
mod audit;
mod backtest;
mod bookings;
mod bookings_import;
mod curves;
mod demo;
mod download;
mod forecasts;
mod generate;
mod import;
mod lineage;
mod predict;
mod prophet;
mod publish;
mod recipe;
mod releases;
mod runs;
mod schedules;
mod series;
mod serve;
mod shards;
mod showcase;
mod streams;
mod tokens;
mod train;
mod upkeep;
mod versions;

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use paxcast_api::client::Client;
use tracing_subscriber::EnvFilter;

use crate::output::Output;
use crate::session::Session;
use crate::settings::Settings;

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole job on a generated airline, in a data directory of its own
    Demo(demo::Demo),
    /// Serve the HTTP API and the console
    Serve(serve::Serve),
    #[command(flatten)]
    Call(Box<Call>),
    /// Forecast every series of a table with Prophet's model; needs no database
    Series(Box<series::Series>),
    /// Write the bookings of a made-up airline of any size
    Generate(generate::Generate),
    /// Copy the database and the store into a new folder
    Backup(upkeep::Folder),
    /// Fill a new registry from a backup, and verify it
    Restore(upkeep::Folder),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    WatchPostgres { folder: PathBuf },
}

/// The commands that speak the HTTP API.
#[derive(Subcommand)]
pub enum Call {
    /// Publish one model as a new version of a scope
    Publish(publish::Publish),
    /// Publish a fleet of models from their folders
    Import(import::Import),
    /// List and search versions
    #[command(visible_aliases = ["list", "search"])]
    Versions(versions::List),
    /// Show a version
    Show(versions::Show),
    /// Compare two versions
    Compare(versions::Compare),
    /// Change a version's tags, metrics or note
    #[command(visible_alias = "tag")]
    Annotate(versions::Annotate),
    /// Download a version or a dataset
    Download(download::Download),
    /// List datasets
    Datasets(Limit),
    /// Set and remove a channel's routes in one release
    Promote(releases::Promote),
    /// Restore an earlier release's routes in a new release
    Rollback(releases::Rollback),
    /// List channels
    Channels,
    /// List a channel's releases, newest first
    Releases(releases::Releases),
    /// List the routes of a channel or release
    Routes(releases::Routes),
    /// Compare two releases or channels
    Diff(releases::Diff),
    /// Find the version that serves a key
    Resolve(predict::Resolve),
    /// Run a key's model on a series from a file
    Predict(predict::Predict),
    /// Write a version as a folder that neuralforecast loads
    Export(download::Export),
    /// Import, consume, list and withdraw booking records
    #[command(subcommand)]
    Bookings(bookings::Bookings),
    /// Show one departure's bookings on each day before it
    Curve(curves::Curve),
    /// Show a key's mean curve over the past year
    Profile(curves::Profile),
    /// Fit models to the stored bookings and publish them
    Train(train::Train),
    /// Measure a family on past departures
    Backtest(backtest::Backtest),
    /// Write point-in-time features to a file
    Features(backtest::Features),
    /// Forecast every open departure and store the result
    Run(runs::Start),
    /// List, show, cancel, resume and export runs
    Runs(runs::Runs),
    /// Forecast one departure from the stored bookings, now
    Forecast(forecasts::Forecast),
    /// Show a run's stored forecasts for one departure
    Forecasts(forecasts::Stored),
    /// Score stored forecasts against the departures that have flown
    Accuracy(forecasts::Accuracy),
    /// Have the server start runs by itself
    #[command(subcommand)]
    Schedule(schedules::Schedule),
    /// Read the log, newest first
    Log(audit::Log),
    /// Check that nothing was altered
    Verify(audit::Verify),
    /// Make releases to a channel need a second person
    Protect(approvals::Protect),
    /// List proposals, or show one
    Proposals(approvals::Proposals),
    /// Approve someone else's proposal, which releases it
    Approve(approvals::Approve),
    /// Reject a proposal, or withdraw your own
    Reject(approvals::Reject),
    /// Keep a version out of every new release
    Quarantine(approvals::Quarantine),
    /// What served a key, when, and on whose word
    History(lineage::Served),
    /// Where a stored forecast came from
    Trace(lineage::OneForecast),
    /// All that a file touched
    Impact(lineage::Reach),
    /// Compute a stored forecast again, and compare
    Reproduce(lineage::OneForecast),
    /// Sign the log's last entry, for an auditor to keep
    Checkpoint(audit::Sign),
    /// Write a bundle that proves a version, release or run offline
    Evidence(audit::Evidence),
    /// Free old bytes, keeping their manifests and digests
    Gc(upkeep::Gc),
    /// Issue, list and revoke tokens
    #[command(subcommand)]
    Token(tokens::Token),
}

#[derive(clap::Args)]
pub struct Limit {
    /// List at most this many
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

impl Command {
    pub fn run(self, settings: &Settings, out: &Output) -> Result<()> {
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "paxcast", &mut script);
                out.show(&*String::from_utf8_lossy(&script), |script| script.into());
                Ok(())
            }
            Self::WatchPostgres { folder } => crate::postgres::watch(&folder),
            Self::Generate(generate) => block_on("error", generate.run(out)),
            Self::Series(series) => block_on("error", series.run(out)),
            Self::Backup(to) => block_on("error", upkeep::back_up(settings, &to.dir, out)),
            Self::Restore(from) => block_on("error", upkeep::restore(settings, &from.dir, out)),
            Self::Call(ref call)
                if let Call::Verify(verify) = &**call
                    && let Some(bundle) = &verify.bundle =>
            {
                verify.offline(bundle, out)
            }
            Self::Serve(serve) => block_on("info", serve.run(settings, out)),
            Self::Demo(demo) => block_on("error", demo.run(out)),
            Self::Call(call) => block_on("error,paxcast::kafka=warn", async {
                if matches!(*call, Call::Verify(_) | Call::Checkpoint(_) | Call::Gc(_)) {
                    settings.ensure_used()?;
                }
                let session = Session::open(settings).await?;
                let result = call.run(&session.client, out).await;
                session.close().await;
                result
            }),
        }
    }
}

impl Call {
    async fn run(self, client: &Client, out: &Output) -> Result<()> {
        match self {
            Self::Publish(command) => command.run(client, out).await,
            Self::Import(command) => command.run(client, out).await,
            Self::Versions(command) => command.run(client, out).await,
            Self::Show(command) => command.run(client, out).await,
            Self::Compare(command) => command.run(client, out).await,
            Self::Annotate(command) => command.run(client, out).await,
            Self::Download(command) => command.run(client, out).await,
            Self::Datasets(Limit { limit }) => versions::datasets(client, out, limit).await,
            Self::Promote(command) => command.run(client, out).await,
            Self::Rollback(command) => command.run(client, out).await,
            Self::Channels => releases::channels(client, out).await,
            Self::Releases(command) => command.run(client, out).await,
            Self::Routes(command) => command.run(client, out).await,
            Self::Diff(command) => command.run(client, out).await,
            Self::Resolve(command) => command.run(client, out).await,
            Self::Predict(command) => command.run(client, out).await,
            Self::Export(command) => command.run(client, out).await,
            Self::Bookings(command) => command.run(client, out).await,
            Self::Curve(command) => command.run(client, out).await,
            Self::Profile(command) => command.run(client, out).await,
            Self::Train(command) => command.run(client, out).await,
            Self::Backtest(command) => command.run(client, out).await,
            Self::Features(command) => command.run(client, out).await,
            Self::Run(command) => command.run(client, out).await,
            Self::Runs(command) => command.run(client, out).await,
            Self::Forecast(command) => command.run(client, out).await,
            Self::Forecasts(command) => command.run(client, out).await,
            Self::Accuracy(command) => command.run(client, out).await,
            Self::Schedule(command) => command.run(client, out).await,
            Self::Log(command) => command.run(client, out).await,
            Self::Verify(command) => command.run(client, out).await,
            Self::Protect(command) => command.run(client, out).await,
            Self::Proposals(command) => command.run(client, out).await,
            Self::Approve(command) => command.run(client, out).await,
            Self::Reject(command) => command.run(client, out).await,
            Self::Quarantine(command) => command.run(client, out).await,
            Self::History(command) => command.run(client, out).await,
            Self::Trace(command) => command.trace(client, out).await,
            Self::Impact(command) => command.run(client, out).await,
            Self::Reproduce(command) => command.reproduce(client, out).await,
            Self::Checkpoint(command) => command.run(client, out).await,
            Self::Evidence(command) => command.run(client, out).await,
            Self::Gc(command) => command.run(client, out).await,
            Self::Token(command) => command.run(client, out).await,
        }
    }
}

/// Logs go to standard error: as text on a terminal, and otherwise as JSON lines.
fn block_on(log_level: &str, command: impl Future<Output = Result<()>>) -> Result<()> {
    let filter = EnvFilter::try_from_env("PAXCAST_LOG")
        .unwrap_or_else(|_| format!("error,paxcast={log_level}").into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        true => logs.init(),
        false => logs.json().flatten_event(true).init(),
    }
    // Many containers allow only 1,024 open files until they are asked for more.
    let files = rustix::process::Resource::Nofile;
    let most = rustix::process::getrlimit(files).maximum;
    let _ =
        rustix::process::setrlimit(files, rustix::process::Rlimit { current: most, maximum: most });
    tokio::runtime::Runtime::new()?.block_on(command)
}
