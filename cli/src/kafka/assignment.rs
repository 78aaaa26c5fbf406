//! Starts each assigned partition where the database says, and keeps track of the partitions' ends.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use paxcast_api::client::Client;
use paxcast_api::{Position, StreamBatch, StreamFilter, Subscription};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Settings, persist};

pub const PATIENCE: Duration = Duration::from_secs(5);

/// A partition that this consumer has been given.
struct Assigned {
    /// `None` for a new partition whose leader did not answer.
    start: Option<i64>,
    /// Its end when it was assigned, and as last heard of.
    first_end: i64,
    end: i64,
}

pub struct Assigner {
    client: Client,
    settings: Arc<Settings>,
    runtime: Handle,
    pub stop: CancellationToken,
    pub cluster: OnceLock<String>,
    /// Counts the rebalances. Messages on either side of one may repeat or skip offsets.
    pub generation: AtomicU64,
    /// `None` between a revocation and the next assignment.
    assigned: Mutex<Option<HashMap<(String, i32), Assigned>>>,
    /// After this, no message may be used: its partition may not have started where it should.
    pub failure: OnceLock<String>,
}

impl Assigner {
    pub fn new(
        client: Client,
        settings: Arc<Settings>,
        runtime: Handle,
        stop: CancellationToken,
    ) -> Self {
        let (cluster, generation, assigned, failure) = Default::default();
        Self { client, settings, runtime, stop, cluster, generation, assigned, failure }
    }

    fn assigned(&self) -> MutexGuard<'_, Option<HashMap<(String, i32), Assigned>>> {
        self.assigned.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn check(&self, subscription: &Subscription) -> Result<()> {
        let empty = StreamBatch { subscription: subscription.clone(), ..Default::default() };
        self.runtime
            .block_on(self.stop.run_until_cancelled(persist(|| self.client.store_batch(&empty))))
            .transpose()?;
        Ok(())
    }

    /// One partition without a leader must not hold up the others, so this gives up on it. A consumer
    /// that is to stop at the ends has to know them, and tries again.
    fn ask<T>(&self, ask: impl Fn() -> KafkaResult<T>) -> Result<Option<T>> {
        loop {
            match ask() {
                Err(error) if !super::poll::is_fatal(&error) && !self.stop.is_cancelled() => {
                    tracing::warn!("waiting: {error}")
                }
                answer => return Ok(Some(answer?)),
            }
            if !self.settings.until_end {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    fn assign(&self, consumer: &BaseConsumer<Self>, partitions: &TopicPartitionList) -> Result<()> {
        let subscription = &self.settings.subscription;
        let filter = StreamFilter { group: Some(subscription.group.clone()), topic: None };
        let stored = self
            .runtime
            .block_on(self.stop.run_until_cancelled(persist(|| self.client.streams(&filter))));
        let (stored, mut new) = (stored.context("stopped")??, Vec::new());
        for mut element in partitions.elements() {
            let (topic, partition) = (element.topic().to_owned(), element.partition());
            let ends = self.ask(|| consumer.fetch_watermarks(&topic, partition, PATIENCE))?;
            let (low, end) = (ends.map(|(low, _)| low), ends.map_or(0, |(_, end)| end));
            let known = stored.iter().find(|stream| {
                (Some(&stream.cluster), &stream.topic, stream.partition)
                    == (self.cluster.get(), &topic, partition)
            });
            let start = match (known, subscription.from) {
                (Some(stream), _) => Some(stream.next),
                (None, Some(from)) => {
                    let mut wanted = TopicPartitionList::new();
                    wanted.add_partition_offset(
                        &topic,
                        partition,
                        Offset::Offset(from.0.timestamp_millis().max(0)),
                    )?;
                    let found =
                        self.ask(|| consumer.offsets_for_times(wanted.clone(), PATIENCE))?;
                    // Each message's own time is checked too, so starting early is only slower.
                    found.and_then(|found| number(found.elements().first()?.offset())).or(low)
                }
                (None, None) => low,
            };
            // Retention may move a new partition's start at any moment.
            let fixed = start.filter(|_| known.is_some() || start != low);
            element.set_offset(fixed.map_or(Offset::Beginning, Offset::Offset))?;
            new.push(((topic, partition), Assigned { start, first_end: end, end }));
        }
        self.assigned().get_or_insert_default().extend(new);
        Ok(())
    }

    /// Each partition's, after the messages that have been polled, and whether all are at the ends
    /// that they were assigned with.
    pub fn positions(&self, consumer: &BaseConsumer<Self>) -> Result<(Vec<Position>, bool)> {
        let (polled, assigned) = (consumer.position()?, self.assigned());
        let (mut positions, mut is_at_end) = (Vec::new(), assigned.is_some());
        for ((topic, partition), Assigned { start, first_end, end }) in assigned.iter().flatten() {
            let next = polled
                .find_partition(topic, *partition)
                .and_then(|element| number(element.offset()));
            let Some(next) = next.max(*start) else { continue };
            is_at_end &= next >= *first_end && *start <= Some(*first_end);
            positions.push(Position {
                topic: topic.clone(),
                partition: *partition,
                next,
                end: next.max(*end),
            });
        }
        Ok((positions, is_at_end))
    }
}

fn number(offset: Offset) -> Option<i64> {
    if let Offset::Offset(number) = offset { Some(number) } else { None }
}

impl ClientContext for Assigner {
    fn stats(&self, statistics: Statistics) {
        for ((topic, partition), assigned) in self.assigned().iter_mut().flatten() {
            let heard =
                statistics.topics.get(topic).and_then(|topic| topic.partitions.get(partition));
            assigned.end = heard.map_or(0, |partition| partition.hi_offset).max(assigned.end);
        }
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::warn!("Kafka: {reason}");
    }
}

impl ConsumerContext for Assigner {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        self.generation.fetch_add(1, Ordering::Relaxed);
        match rebalance {
            Rebalance::Assign(partitions) => {
                if let Err(error) = self.assign(consumer, partitions) {
                    let _ = self.failure.set(format!("{error:#}"));
                }
            }
            Rebalance::Revoke(partitions) => {
                let mut assigned = self.assigned();
                assigned.iter_mut().for_each(|own| {
                    own.retain(|(topic, partition), _| {
                        partitions.find_partition(topic, *partition).is_none()
                    })
                });
                assigned.take_if(|own| own.is_empty());
            }
            Rebalance::Error(_) => *self.assigned() = None,
        }
    }
}
