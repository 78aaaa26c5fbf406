//! Consuming from Kafka, and what became of the messages.

use std::path::PathBuf;

use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_api::{Consumed, StreamFilter, Time};

use super::Limit;
use crate::files::read_text;
use crate::output::{Output, moment};

#[derive(clap::Args)]
pub struct Consume {
    /// Topics of JSON events. One that starts with ^ is a regular expression
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    /// Some of the cluster's brokers
    #[arg(long, env = "PAXCAST_KAFKA_BROKERS", value_name = "HOST:PORT,…", required_unless_present_any = ["config", "set"])]
    brokers: Option<String>,
    /// Consumers of one group share its partitions; a replay needs a group of its own
    #[arg(long, default_value = "paxcast", value_name = "NAME")]
    group: String,
    /// A file of librdkafka's settings, such as those for TLS and SASL: a KEY=VALUE on each line
    #[arg(long, env = "PAXCAST_KAFKA_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// One such setting. May be repeated
    #[arg(long, short = 'X', value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A TOML file that names the fields, the date format and constants
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
    /// Keep only such events: flight=SU100,SU101 or departure_date=2027-01-01..2027-03-31. May be repeated
    #[arg(long = "where", value_name = "FIELD=VALUES")]
    conditions: Vec<String>,
    /// Keep only messages that were written from this moment on [default: all that the topic has]
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Stop at the messages that are there now
    #[arg(long)]
    until_end: bool,
    /// The longest that an event waits to be stored
    #[arg(long, default_value = "30s", value_name = "DURATION")]
    max_wait: humantime::Duration,
    /// The name under which offsets are recorded; a topic that is made anew needs a new one [default: the cluster's id]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

fn describe(Consumed { stored, known, filtered, rejected }: &Consumed) -> String {
    let advice = if *rejected > 0 { " `paxcast bookings rejects` says why." } else { "" };
    format!(
        "Stored {}. {known} were known, {filtered} did not meet --where, and {rejected} could not be read.{advice}",
        count(*stored, "event")
    )
}

impl Consume {
    #[cfg(not(feature = "kafka"))]
    pub async fn run(self, _: &Client, _: &Output) -> Result<()> {
        anyhow::bail!("this build cannot consume from Kafka; install it with `--features kafka`")
    }

    #[cfg(feature = "kafka")]
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        use anyhow::Context;

        let file = self.config.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let lines =
            file.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let pair = |line: &str| {
            line.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into()))
        };
        let properties =
            lines.chain(self.set.iter().map(String::as_str)).map(pair).collect::<Option<Vec<_>>>();
        let mut properties =
            properties.context("each of Kafka's settings needs an = between its two parts")?;
        properties.extend(self.brokers.map(|brokers| ("bootstrap.servers".into(), brokers)));
        let Self { topics, group, conditions, from, until_end, .. } = self;
        let (cluster, mapping) =
            (self.cluster.unwrap_or_default(), self.mapping.as_deref().map(read_text).transpose()?);
        let subscription = paxcast_api::Subscription { cluster, group, mapping, conditions, from };
        let settings = crate::kafka::Settings {
            topics,
            properties,
            subscription,
            max_wait: *self.max_wait,
            until_end,
        };

        let spinner = indicatif::ProgressBar::new_spinner();
        let consumed =
            crate::kafka::consume(client, settings, super::serve::on_signal()?, |total| {
                spinner.set_message(describe(total))
            })
            .await?;
        spinner.finish_and_clear();
        if until_end && consumed.rejected > 0 {
            out.fail();
        }
        out.show(&consumed, describe);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Which {
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
}

impl From<Which> for StreamFilter {
    fn from(Which { group, topic }: Which) -> Self {
        Self { group, topic }
    }
}

pub async fn list(client: &Client, out: &Output, which: Which) -> Result<()> {
    let header = ["group", "topic", "partition", "next", "lag", "rejects", "last heard"];
    out.list(
        &client.streams(&which.into()).await?,
        "No streams. `paxcast bookings consume TOPIC` starts one.",
        header,
        |s| {
            let [partition, next, lag, rejects] =
                [s.partition.into(), s.next, s.lag, s.rejects].map(|number| number.to_string());
            [s.group.clone(), s.topic.clone(), partition, next, lag, rejects, moment(s.seen_at)]
        },
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct Rejects {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    limit: Limit,
}

impl Rejects {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let rejects = client.rejects(&self.which.into(), self.limit.limit).await?;
        out.list(
            &rejects,
            "Every message could be read.",
            ["topic", "partition", "offset", "reason", "message"],
            |r| {
                [
                    r.topic.clone(),
                    r.partition.to_string(),
                    r.offset.to_string(),
                    r.reason.clone(),
                    r.payload.chars().take(80).collect(),
                ]
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Retry {
    #[command(flatten)]
    which: Which,
    /// The mapping to read them with [default: the one that each was last read with]
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
    /// Give up on those that still cannot be read; the log records their offsets
    #[arg(long)]
    discard: bool,
}

impl Retry {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let retry = paxcast_api::Retry {
            mapping: self.mapping.as_deref().map(read_text).transpose()?,
            discard: self.discard,
        };
        let consumed = client.retry_rejects(&self.which.into(), &retry).await?;
        if consumed.rejected > 0 && !self.discard {
            out.fail();
        }
        out.show(&consumed, |consumed| match self.discard {
            true => format!(
                "{} Discarded {}.",
                describe(&Consumed { rejected: 0, ..*consumed }),
                count(consumed.rejected, "message")
            ),
            false => describe(consumed),
        });
        Ok(())
    }
}
