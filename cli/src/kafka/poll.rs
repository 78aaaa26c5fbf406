//! Gathers messages into batches, on a thread that may block.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use paxcast_api::{Segment, StreamBatch, Subscription};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message};
use tokio::sync::mpsc::Sender;

use super::Settings;
use super::assignment::{Assigner, PATIENCE};

const BATCH_BYTES: usize = 16 << 20;
const BATCH_MESSAGES: usize = 200_000;
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);
/// A consumer that is to stop at the end does not wait for its brokers for ever.
const FIRST_CONTACT: Duration = Duration::from_secs(30);

/// The user's own settings override these.
const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "paxcast"),
    // New partitions are then noticed in seconds, and not in five minutes.
    ("topic.metadata.refresh.interval.ms", "10000"),
    ("statistics.interval.ms", "1000"),
    // The usual second's pause, whenever the queue is full, would leave the server idle.
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.wait.max.ms", "100"),
];

/// Offsets are kept in the database, and a jump in them would lose events.
const FIXED: [(&str, &str); 3] = [
    ("enable.auto.commit", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "false"),
];

/// Whether waiting cannot mend it.
pub fn is_fatal(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    matches!(error, KafkaError::MessageConsumptionFatal(_))
        || matches!(
            error.rdkafka_error_code(),
            Some(
                Fatal
                    | SaslAuthenticationFailed
                    | TopicAuthorizationFailed
                    | GroupAuthorizationFailed
                    | AutoOffsetReset
                    | BadMessage
                    | BadCompression
                    | NotImplemented
            )
        )
}

fn check(error: KafkaError, settings: &Settings) -> Result<()> {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::AutoOffsetReset) => bail!(
            "a partition no longer has the offset that this group goes on from. If retention deleted messages, carry on \
             under a new --group and import the gap from elsewhere; if the topic was made anew, consume that topic \
             alone under a new --cluster, since other topics would then be stored again"
        ),
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) if settings.until_end => {
            bail!("a topic does not exist")
        }
        _ if is_fatal(&error) => Err(error.into()),
        _ => Ok(()),
    }
}

fn connect(context: Assigner, settings: &Settings) -> Result<BaseConsumer<Assigner>> {
    let (mut config, given) =
        (ClientConfig::new(), settings.properties.iter().map(|(key, value)| (&**key, &**value)));
    for (key, value) in DEFAULTS
        .into_iter()
        .chain(given)
        .chain(FIXED)
        .chain([("group.id", &*settings.subscription.group)])
    {
        config.set(key, value);
    }
    config.create_with_context(context).map_err(|error| match error {
        // The error's own text would show the value, which may be a password.
        KafkaError::ClientConfig(_, _, key, _) => {
            anyhow!("librdkafka does not know the setting {key}, or refuses its value")
        }
        other => other.into(),
    })
}

/// Two clusters may have topics of one name, whose offsets mean different things.
fn cluster_id(consumer: &BaseConsumer<Assigner>, settings: &Settings) -> Result<Option<String>> {
    let began = Instant::now();
    while !consumer.context().stop.is_cancelled() {
        if consumer.fetch_metadata(None, PATIENCE).is_ok()
            && let Some(id) = consumer.client().fetch_cluster_id(PATIENCE)
        {
            return Ok(Some(id));
        }
        while let Some(Err(error)) = consumer.poll(POLL) {
            // Later on, this code may only mean that a broker went away during the handshake.
            anyhow::ensure!(
                error.rdkafka_error_code() != Some(RDKafkaErrorCode::Authentication),
                error
            );
            check(error, settings)?;
        }
        anyhow::ensure!(
            !settings.until_end || began.elapsed() < FIRST_CONTACT,
            "no broker answered in {FIRST_CONTACT:?}"
        );
    }
    Ok(None)
}

#[derive(Default)]
struct Gathered {
    segments: Vec<Segment>,
    /// The places of the segments that can still be added to. The last used comes last, since
    /// messages arrive in long runs of one partition.
    open: Vec<usize>,
    messages: usize,
    bytes: usize,
}

impl Gathered {
    fn add(&mut self, message: &BorrowedMessage, is_wanted: bool) {
        let (topic, partition, payload) =
            (message.topic(), message.partition(), message.payload().unwrap_or_default());
        let found = self.open.iter().rposition(|&place| {
            (self.segments[place].partition, &*self.segments[place].topic) == (partition, topic)
        });
        let place = match (found, is_wanted) {
            (Some(found), true) => {
                self.open[found..].rotate_left(1);
                self.open[self.open.len() - 1]
            }
            (Some(found), false) => {
                self.open.remove(found);
                return;
            }
            (None, false) => return,
            (None, true) => {
                self.open.push(self.segments.len());
                self.segments.push(Segment {
                    topic: topic.into(),
                    partition,
                    ..Default::default()
                });
                self.segments.len() - 1
            }
        };
        self.segments[place].push(message.offset(), payload);
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + payload.len());
    }

    fn is_full(&self) -> bool {
        self.messages >= BATCH_MESSAGES || self.bytes >= BATCH_BYTES
    }
}

pub fn run(context: Assigner, settings: &Settings, batches: Sender<StreamBatch>) -> Result<()> {
    let (consumer, given) = (connect(context, settings)?, &settings.subscription);
    let cluster = if given.cluster.is_empty() {
        cluster_id(&consumer, settings)?
    } else {
        Some(given.cluster.clone())
    };
    let (Some(cluster), context) = (cluster, consumer.context()) else { return Ok(()) };
    let subscription =
        Subscription { cluster: context.cluster.get_or_init(|| cluster).clone(), ..given.clone() };
    let send = |gathered: Gathered, positions| {
        batches
            .blocking_send(StreamBatch {
                subscription: subscription.clone(),
                segments: gathered.segments,
                positions,
            })
            .is_ok()
    };
    // A bad mapping or group is refused before this consumer takes anyone's partitions.
    context.check(&subscription)?;
    consumer.subscribe(&settings.topics.iter().map(String::as_str).collect::<Vec<_>>())?;

    let (from, began) = (given.from.map(|time| time.0.timestamp_millis()), Instant::now());
    let (mut gathered, mut generation, mut due) = (Gathered::default(), 0, began);
    for turn in 0u64.. {
        let polled = consumer.poll(POLL);
        if let Some(failure) = context.failure.get() {
            return if context.stop.is_cancelled() { Ok(()) } else { Err(anyhow!("{failure}")) };
        }
        let latest = context.generation.load(Ordering::Relaxed);
        if std::mem::replace(&mut generation, latest) != latest
            && !send(std::mem::take(&mut gathered), Vec::new())
        {
            break;
        }
        let is_idle = polled.is_none();
        match polled {
            Some(Ok(message)) => gathered.add(
                &message,
                from.is_none_or(|from| message.timestamp().to_millis().is_none_or(|at| at >= from)),
            ),
            Some(Err(error)) => check(error, settings)?,
            None => {}
        }
        if !is_idle && !gathered.is_full() && !turn.is_multiple_of(16) {
            continue;
        }
        let (is_due, is_stopping) =
            (gathered.is_full() || Instant::now() >= due, context.stop.is_cancelled());
        if is_due || is_stopping || (is_idle && settings.until_end) {
            let (positions, is_at_end) = context.positions(&consumer)?;
            let is_last = is_stopping || (settings.until_end && is_at_end);
            if is_due || is_last {
                if !send(std::mem::take(&mut gathered), positions) || is_last {
                    break;
                }
                // Each batch is an import for good. Short waits at first let a newcomer see it work.
                due = Instant::now()
                    + (began.elapsed() / 10).max(SHORTEST_WAIT).min(settings.max_wait);
            }
        }
    }
    Ok(())
}
