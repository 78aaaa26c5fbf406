use anyhow::Result;
use bytesize::ByteSize;
use paxcast_api::client::Client;
use paxcast_api::{EventKind, Finding, LogFilter, Time, Verification};

use crate::output::{Output, count, joined, moment, printable};

#[derive(clap::Args)]
pub struct Log {
    /// Only what this person or job did
    #[arg(long)]
    actor: Option<String>,
    /// Only this kind, such as release_created or version_published
    #[arg(long)]
    kind: Option<EventKind>,
    /// Only about this version, scope, release or channel
    #[arg(long)]
    subject: Option<String>,
    /// Only from this moment on
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Only up to this moment
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Log {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self { actor, kind, subject, since, until, limit } = self;
        out.list(
            &client.log(&LogFilter { actor, kind, subject, since, until }, limit).await?,
            "No entry matches.",
            ["entry", "time", "actor", "kind", "subject"],
            |e| {
                [
                    e.seq.to_string(),
                    moment(e.at),
                    e.actor.clone(),
                    e.kind.clone(),
                    e.subject.clone(),
                ]
            },
        );
        Ok(())
    }
}

pub async fn verify(client: &Client, out: &Output) -> Result<()> {
    let verification = client.verify().await?;
    if !verification.ok {
        out.fail();
    }
    out.show(&verification, describe_verification);
    Ok(())
}

pub fn describe_verification(report: &Verification) -> String {
    let findings =
        report.findings.iter().map(|Finding { subject, problem }| format!("{subject}: {problem}"));
    let verdict = if report.ok {
        "Nothing was altered".into()
    } else {
        count(report.findings.len(), "problem")
    };
    let summary = format!(
        "{verdict}: checked {} log entries, {} and {} ({}).",
        report.log_entries,
        count(report.versions, "version"),
        count(report.blobs, "blob"),
        ByteSize(report.bytes)
    );
    printable(&joined(findings.chain([summary]), "\n"))
}
