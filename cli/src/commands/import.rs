use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::client::{Client, Uploader};
use paxcast_api::prose::count;
use paxcast_api::{Problem, Published, ReleaseReply, Scope};
use serde::Serialize;

use super::publish::ThenPromote;
use super::releases::describe_release;
use crate::output::{Output, as_problem, joined, printable};
use crate::progress::Progress;
use crate::upload::{Describe, Listed, Pattern, Preparer, discover, read_list};

#[derive(Default, clap::Args)]
pub struct Import {
    /// The folder that holds the fleet
    pub dir: PathBuf,
    /// How paths below it name their scope; * matches anything within one level
    #[arg(long, default_value = "{flight}/{cabin}/{class}")]
    pub pattern: String,
    /// A file of JSON lines that lists the models instead: scope and path, and perhaps datasets, tags, metrics, cutoff and series
    #[arg(long, value_name = "FILE", conflicts_with_all = ["pattern", "cabin"])]
    pub list: Option<PathBuf>,
    /// The cabin of every model, where the paths do not name one
    #[arg(long)]
    pub cabin: Option<String>,
    /// Read and run every model, but store nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Release the models that were published even if others failed
    #[arg(long, requires = "promote")]
    pub allow_failures: bool,
    /// Send files that the server already has, which repairs damaged copies
    #[arg(long)]
    pub resend: bool,
    #[command(flatten)]
    pub describe: Describe,
    #[command(flatten)]
    pub then: ThenPromote,
}

#[derive(Default, Serialize)]
pub struct Report {
    dry_run: bool,
    /// Models that could be read.
    usable: usize,
    created: usize,
    existing: usize,
    pub failed: Vec<Failure>,
    unmatched: Vec<String>,
    release: Option<ReleaseReply>,
    release_withheld: bool,
    versions: Vec<Imported>,
}

#[derive(Serialize)]
pub struct Failure {
    folder: String,
    /// None if its path gives none.
    scope: Option<Scope>,
    error: Problem,
}

#[derive(Serialize)]
struct Imported {
    folder: String,
    #[serde(flatten)]
    outcome: Planned,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Planned {
    Published(Published),
    DryRun { scope: Scope },
}

impl Import {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let report = self.execute(client).await?;
        if !report.failed.is_empty() {
            out.fail();
        }
        out.show(&report, Report::describe);
        Ok(())
    }

    pub async fn execute(self, client: &Client) -> Result<Report> {
        let found = match &self.list {
            Some(list) => read_list(list)?,
            None => discover(&self.dir, &Pattern::new(&self.pattern, self.cabin)?)?,
        };
        let name = |path: &PathBuf| {
            Some(path.to_string_lossy())
                .filter(|p| !p.is_empty())
                .unwrap_or(".".into())
                .into_owned()
        };
        let mut report = Report {
            dry_run: self.dry_run,
            unmatched: found.unmatched.iter().map(name).collect(),
            ..Report::default()
        };
        ensure!(
            !found.models.is_empty() || !found.failed.is_empty(),
            "nothing in {} matches the pattern {}{}",
            self.dir.display(),
            self.pattern,
            report
                .unmatched
                .first()
                .map_or(String::new(), |example| format!("; it holds folders like {example}"))
        );
        let total = found.models.len();
        let preparer = Arc::new(Preparer::new(self.describe, self.dry_run)?);
        let read = move |model: Listed| {
            let (preparer, dir) = (preparer.clone(), self.dir.clone());
            tokio::task::spawn_blocking(move || {
                let upload = preparer.prepare(&dir, &model).map_err(|e| as_problem(&e));
                ((name(&model.path), model.scope), upload)
            })
        };
        let readers = std::thread::available_parallelism().map_or(2, |cores| cores.get() + 1);
        let mut prepared = stream::iter(found.models).map(read).buffered(readers);

        let mut progress =
            Progress::new(if self.dry_run { "Checking" } else { "Publishing" }, total as u64);
        let (mut unreadable, (sender, receiver)) = (Vec::new(), tokio::sync::mpsc::channel(8));
        let reading = async {
            let sender = sender;
            while let Some(((folder, scope), upload)) = prepared.try_next().await? {
                match upload {
                    Ok(upload) => sender
                        .send(((folder, scope), upload))
                        .await
                        .ok()
                        .context("publishing stopped")?,
                    Err(error) => unreadable.push(Failure { folder, scope: Some(scope), error }),
                }
            }
            anyhow::Ok(())
        };
        let publishing = async {
            let mut receiver = receiver;
            let mut uploads = stream::poll_fn(|context| receiver.poll_recv(context));
            while self.dry_run
                && let Some(((folder, scope), _)) = uploads.next().await
            {
                report.versions.push(Imported { folder, outcome: Planned::DryRun { scope } });
                progress.set(report.versions.len() as u64);
            }
            let uploader = Uploader::new(client, self.resend);
            let mut batches = std::pin::pin!(uploader.publish_all(uploads));
            while let Some(batch) =
                batches.try_next().await.context("the import stopped; run it again to resume")?
            {
                batch.into_iter().for_each(|(model, outcome)| report.add(model, outcome));
                progress.set((report.versions.len() + report.failed.len()) as u64);
            }
            Ok(())
        };
        tokio::try_join!(biased; publishing, reading)?;
        drop(progress);

        report.failed.extend(unreadable);
        report.failed.extend(found.failed.into_iter().map(|(path, scope, error)| Failure {
            folder: name(&path),
            scope,
            error,
        }));
        report.failed.sort_by(|a, b| a.folder.cmp(&b.folder));
        report.versions.sort_by(|a, b| a.folder.cmp(&b.folder));
        report.usable = report.versions.len();
        let published = report.versions.iter().filter_map(|imported| match &imported.outcome {
            Planned::Published(published) => Some(published.id()),
            Planned::DryRun { .. } => None,
        });
        let published: Vec<_> = published.collect();
        if !published.is_empty() && (report.failed.is_empty() || self.allow_failures) {
            report.release = self.then.run(client, published).await?;
        } else {
            report.release_withheld = self.then.promote.is_some() && !self.dry_run;
        }
        Ok(report)
    }
}

impl Report {
    fn add(&mut self, (folder, scope): (String, Scope), outcome: Result<Published, Problem>) {
        match outcome {
            Ok(published) => {
                *if published.created { &mut self.created } else { &mut self.existing } += 1;
                self.versions.push(Imported { folder, outcome: Planned::Published(published) });
            }
            Err(error) => self.failed.push(Failure { folder, scope: Some(scope), error }),
        }
    }

    pub fn describe(&self) -> String {
        let mut lines: Vec<_> = self
            .unmatched
            .iter()
            .map(|folder| format!("skipped {folder}: it does not match the pattern"))
            .collect();
        lines.extend(
            self.failed
                .iter()
                .map(|Failure { folder, error, .. }| format!("failed  {folder}: {error}")),
        );
        let (models, failed) = (count(self.usable, "model"), self.failed.len());
        lines.push(match self.dry_run {
            true => format!("{models} can be published, {failed} failed. This was a dry run: nothing was stored."),
            false => format!("Published {models}: {} new, {} already there. {failed} failed.", self.created, self.existing),
        });
        lines.extend(self.release.iter().map(describe_release));
        if self.release_withheld {
            lines.push("Nothing was released. Mend the failures and run this again, or pass --allow-failures.".into());
        }
        printable(&joined(lines, "\n"))
    }
}
