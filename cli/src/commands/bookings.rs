use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::or_blank;
use paxcast_api::{Reason, Vantage};

use super::bookings_import::ImportFiles;
use super::{Limit, streams};
use crate::output::{Output, details, moment, printable};

#[derive(clap::Subcommand)]
pub enum Bookings {
    /// Import CSV (gzipped or not) or Parquet files, or a query on another Postgres, each atomically
    Import(ImportFiles),
    /// Store JSON events from Kafka, each exactly once
    Consume(streams::Consume),
    /// Show each consumer group's lag and rejects
    Streams(streams::Which),
    /// List the Kafka messages that could not be read
    Rejects(streams::Rejects),
    /// Read those messages again
    Retry(streams::Retry),
    /// List imports, newest first
    #[command(visible_alias = "imports")]
    List(Limit),
    /// Take an import's rows out of every later forecast
    Withdraw {
        /// Its number in `bookings list`
        import: i64,
        /// Why, for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Show the state of the bookings, their last date and their flights
    Status,
}

impl Bookings {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        match self {
            Self::Import(files) => files.run(client, out).await?,
            Self::Consume(consume) => consume.run(client, out).await?,
            Self::Streams(which) => streams::list(client, out, which).await?,
            Self::Rejects(rejects) => rejects.run(client, out).await?,
            Self::Retry(retry) => retry.run(client, out).await?,
            Self::List(Limit { limit }) => out.list(
                &client.imports(&Default::default(), limit).await?,
                "No imports yet. `paxcast bookings import FILE` makes one.",
                [
                    "import",
                    "file",
                    "kind",
                    "rows",
                    "departures",
                    "booked",
                    "imported",
                    "by",
                    "note",
                ],
                |i| {
                    let note = if i.withdrawn.is_some() {
                        "withdrawn"
                    } else if i.replaces {
                        "replaces"
                    } else {
                        ""
                    };
                    let [number, kind, rows] =
                        [i.import.to_string(), i.kind.to_string(), i.rows.to_string()];
                    let (when, by) = (moment(i.imported_at), i.imported_by.clone());
                    [
                        number,
                        i.name.clone(),
                        kind,
                        rows,
                        i.departures.to_string(),
                        i.booked.to_string(),
                        when,
                        by,
                        note.into(),
                    ]
                },
            ),
            Self::Withdraw { import, reason } => {
                out.show(&client.withdraw(import, &Reason { reason }).await?, |found| {
                    format!(
                        "Import {import} ({}) is withdrawn. Earlier runs keep its rows.",
                        printable(&found.name)
                    )
                })
            }
            Self::Status => out.show(&client.bookings(Vantage::default()).await?, |summary| {
                details([
                    ("State", summary.state.to_string()),
                    ("As of", or_blank(summary.as_of)),
                    ("Flights", summary.flights.len().to_string()),
                ])
            }),
        }
        Ok(())
    }
}
