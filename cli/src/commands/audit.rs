use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_api::*;
use paxcast_audit::chain::Chain;
use paxcast_audit::evidence::BundleReport;

use super::lineage::Csv;
use crate::output::{Output, joined, moment, printable, table};

#[derive(clap::Args)]
pub struct Log {
    /// Only what this person or job did
    #[arg(long)]
    actor: Option<String>,
    /// Only this kind, such as release_created or version_published
    #[arg(long)]
    kind: Option<EventKind>,
    /// Only about this: SU100/Y/M@3, SU100/Y/M, production@7, production, run:12 or import:4
    #[arg(long)]
    subject: Option<String>,
    /// Only from this moment on
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Only up to this moment, or to the end of this date
    #[arg(long, value_name = "TIME", value_parser = Time::parse_end)]
    until: Option<Time>,
    /// Start with the oldest
    #[arg(long)]
    oldest_first: bool,
    #[command(flatten)]
    limit: super::Limit,
    #[command(flatten)]
    csv: Csv,
}

impl Log {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self { actor, kind, subject, since, until, oldest_first, limit, csv } = self;
        let page = Page {
            items: client
                .log(&LogFilter { actor, kind, subject, since, until, oldest_first }, limit.limit)
                .await?,
            next_cursor: None,
        };
        let row = |e: &LogEntry| {
            [
                e.seq.to_string(),
                moment(e.at),
                e.actor.clone(),
                e.kind.clone(),
                e.subject.clone(),
                e.reason().into(),
            ]
        };
        out.show(&page.items, |entries| {
            csv.or(&page, |_| {
                if entries.is_empty() {
                    "No entry matches.".into()
                } else {
                    table(
                        ["entry", "time", "actor", "kind", "subject", "why"],
                        entries.iter().map(row),
                    )
                }
            })
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Verify {
    /// Also prove, on this machine, that today's log extends this checkpoint
    #[arg(long, value_name = "FILE", group = "signed")]
    checkpoint: Option<PathBuf>,
    /// Verify this evidence bundle instead, with no server and no database
    #[arg(long, value_name = "FILE", group = "signed", conflicts_with = "csv")]
    pub bundle: Option<PathBuf>,
    /// The key that must have signed the checkpoint or the bundle
    #[arg(long, value_name = "HEX", requires = "signed")]
    public_key: Option<String>,
    #[command(flatten)]
    csv: Csv,
}

impl Verify {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let read = |path: &PathBuf| {
            anyhow::Ok(serde_json::from_slice::<Checkpoint>(&std::fs::read(path)?)?)
        };
        let checkpoint =
            self.checkpoint.as_ref().map(read).transpose().context("cannot read the checkpoint")?;
        let mut report = client.verify().await?;
        if let Some(checkpoint) = &checkpoint {
            // The server is not taken at its word: its log is hashed again here.
            let mut chain = Chain::new(Some(checkpoint.clone()));
            while let entries @ [_, ..] = &client.log_after(chain.seq).await?[..] {
                let before = chain.seq;
                entries.iter().for_each(|entry| chain.push(entry));
                anyhow::ensure!(chain.seq > before, "the server's log does not move forward");
            }
            let new: Vec<_> = chain
                .finish()
                .into_iter()
                .chain(self.wrong_key(checkpoint))
                .filter(|found| !report.findings.contains(found))
                .collect();
            report.findings.extend(new);
            report.ok = report.findings.is_empty();
        }
        if !report.ok {
            out.fail();
        }
        let extends = checkpoint.filter(|_| report.ok).map(|c| {
            format!(
                "\nThe log extends the checkpoint of {} at entry {}, signed by {}.",
                moment(c.at),
                c.seq,
                c.public_key
            )
        });
        out.show(&report, |report| {
            self.csv
                .or(report, |report| describe_verification(report) + &extends.unwrap_or_default())
        });
        Ok(())
    }

    pub fn offline(&self, bundle: &Path, out: &Output) -> Result<()> {
        let mut report = paxcast_audit::evidence::check(bundle)?;
        report.findings.extend(self.wrong_key(&report.checkpoint));
        report.ok = report.findings.is_empty();
        if !report.ok {
            out.fail();
        }
        out.show(
            &report,
            |BundleReport {
                 subject,
                 checkpoint,
                 log_entries,
                 versions,
                 objects,
                 absent,
                 findings,
                 ..
             }| {
                let checked = format!(
                    "{subject}, with {log_entries} log entries, {} and {}",
                    count(*versions, "version"),
                    count(*objects, "object")
                );
                let absent = if absent.is_empty() {
                    String::new()
                } else {
                    format!(
                        "\nIt lacks the bytes of {}, which were not kept.",
                        count(absent.len(), "file")
                    )
                };
                format!(
                    "{}\nSigned at {} by the key {}.{absent}",
                    verdict(findings, &checked),
                    moment(checkpoint.at),
                    printable(&checkpoint.public_key)
                )
            },
        );
        Ok(())
    }

    fn wrong_key(&self, checkpoint: &Checkpoint) -> Option<Finding> {
        let expected = self
            .public_key
            .as_ref()
            .filter(|key| !key.eq_ignore_ascii_case(&checkpoint.public_key))?;
        Some(Finding {
            subject: "checkpoint".into(),
            problem: format!("it was signed by {}, not by {expected}", checkpoint.public_key),
        })
    }
}

fn verdict(findings: &[Finding], checked: &str) -> String {
    let lines = findings.iter().map(|Finding { subject, problem }| format!("{subject}: {problem}"));
    let verdict = if findings.is_empty() {
        "Nothing was altered".into()
    } else {
        count(findings.len(), "problem")
    };
    printable(&joined(lines.chain([format!("{verdict}: checked {checked}.")]), "\n"))
}

pub fn describe_verification(report: &Verification) -> String {
    let (versions, forecasts, blobs) = (
        count(report.versions, "version"),
        count(report.forecasts, "forecast departure"),
        count(report.blobs, "blob"),
    );
    verdict(
        &report.findings,
        &format!(
            "{} log entries, {versions}, {forecasts} and {blobs} ({})",
            report.log_entries,
            ByteSize(report.bytes)
        ),
    )
}

#[derive(clap::Args)]
pub struct Sign {
    /// Write it to this new file instead of printing it
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Sign {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let checkpoint = client.checkpoint().await?;
        let text = serde_json::to_string_pretty(&checkpoint)?;
        if let Some(path) = &self.out {
            // An earlier checkpoint is worth more than this one.
            let written = std::fs::File::create_new(path)
                .and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        out.show(&checkpoint, |c| {
            self.out.map_or(text, |path| {
                format!(
                    "Wrote {}: entry {}, signed by {}. Keep it out of this system's reach.",
                    path.display(),
                    c.seq,
                    c.public_key
                )
            })
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Evidence {
    /// A version, release or run: SU100/Y/M@3, production@7 or run:12
    subject: Subject,
    /// Also include the weights, datasets and figures themselves
    #[arg(long)]
    with_bytes: bool,
    /// The ZIP file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
}

impl Evidence {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        // A checkpoint, say, cannot be made again.
        if self.out.extension().is_none_or(|extension| extension != "zip") {
            crate::files::ensure_free(&self.out)?;
        }
        client
            .download_evidence(
                &EvidenceQuery { subject: self.subject, with_bytes: self.with_bytes },
                &self.out,
            )
            .await?;
        let file = self.out.to_string_lossy();
        out.show(&serde_json::json!({ "file": file }), |_| {
            format!("Wrote {file}. Anyone can check it with `paxcast verify --bundle {file}`.")
        });
        Ok(())
    }
}
