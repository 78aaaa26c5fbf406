//! Carries messages from Kafka to the server, which stores them together with their offsets.

mod assignment;
mod poll;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use paxcast_api::client::Client;
use paxcast_api::{Code, Consumed, Problem, Subscription};
use tokio_util::sync::CancellationToken;

/// How long a stopping consumer waits for its last batch to be stored.
const GRACE: Duration = Duration::from_secs(10);

pub struct Settings {
    pub topics: Vec<String>,
    /// librdkafka's.
    pub properties: Vec<(String, String)>,
    /// An empty cluster is asked of the brokers.
    pub subscription: Subscription,
    pub max_wait: Duration,
    /// Whether to stop at the offsets that were the partitions' ends when they were assigned.
    pub until_end: bool,
}

/// Tries again for as long as the server or its database is out of reach.
async fn persist<T, F: Future<Output = Result<T, Problem>>>(
    call: impl Fn() -> F,
) -> Result<T, Problem> {
    loop {
        match call().await {
            Err(problem) if [Code::Unavailable, Code::Overloaded].contains(&problem.code) => {
                tracing::warn!("waiting: {problem}")
            }
            done => return done,
        }
    }
}

pub async fn consume(
    client: &Client,
    settings: Settings,
    stop: CancellationToken,
    mut progress: impl FnMut(&Consumed),
) -> Result<Consumed> {
    // One batch is gathered while the one before is stored.
    let (sender, mut batches) = tokio::sync::mpsc::channel(1);
    let (settings, runtime) = (Arc::new(settings), tokio::runtime::Handle::current());
    let context =
        assignment::Assigner::new(client.clone(), settings.clone(), runtime, stop.clone());
    let polling = tokio::task::spawn_blocking(move || poll::run(context, &settings, sender));

    let (mut total, _stop_polling) = (Consumed::default(), stop.clone().drop_guard());
    let store = async {
        while let Some(batch) = batches.recv().await {
            total += persist(|| client.store_batch(&batch)).await?;
            progress(&total);
        }
        anyhow::Ok(())
    };
    let give_up = async {
        stop.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        stored = store => stored?,
        () = give_up => tracing::warn!("the last messages were not stored, and will be read again"),
    }
    drop(batches);
    polling.await.context("the consumer crashed")??;
    Ok(total)
}
