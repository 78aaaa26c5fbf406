//! Messages from Kafka, each counted once.
//!
//! A batch is an import, and commits with the offsets that it accounts for. A message within the
//! offsets of an import that counts is passed over, whoever brings it, so a consumer may crash,
//! lose its partitions or replay them without care.

mod db;
mod read;
mod rejects;

use paxcast_api::*;
use paxcast_registry::{Caller, Change, Result};
use serde_json::json;

use crate::Bookings;
use crate::import::{Extent, Filter, Mapping, TURN, describe, load, overlap, record};
use crate::ledger::{Entry, Mask};
use read::{Accounted, Reading};

fn validate(batch: &StreamBatch) -> Result<(), Problem> {
    let Subscription { cluster, group, conditions, mapping, .. } = &batch.subscription;
    let topics = batch
        .segments
        .iter()
        .map(|segment| &segment.topic)
        .chain(batch.positions.iter().map(|position| &position.topic));
    [cluster, group]
        .into_iter()
        .chain(topics)
        .try_for_each(|name| check_text("a cluster, group or topic", name, 255))?;
    conditions.iter().chain(mapping).try_for_each(|text| {
        check_text("the mapping or a condition", &format!("-{}", text.replace('\r', "")), 64 << 10)
    })?;
    let kind = Mapping::parse(mapping.as_deref().unwrap_or_default())?.kind;
    require!(
        kind.is_none_or(|kind| kind == ImportKind::Events),
        Invalid,
        "a stream carries events, not snapshots or a schedule"
    );
    Filter::parse(conditions)?;

    let mut spans: Vec<_> = batch.segments.iter().filter_map(read::span).collect();
    spans.sort_by(|a, b| (&a.topic, a.partition, a.first).cmp(&(&b.topic, b.partition, b.first)));
    let is_whole = |segment: &Segment| {
        segment.iter().count() == segment.messages.len()
            && segment.messages.is_sorted_by(|a, b| a.0 < b.0)
    };
    let is_apart = |[a, b]: &[OffsetRange; 2]| {
        (&a.topic, a.partition) != (&b.topic, b.partition) || a.last < b.first
    };
    require!(
        batch.segments.iter().all(is_whole) && spans.array_windows().all(is_apart),
        Invalid,
        "the batch's messages are cut short, out of order or repeated"
    );
    Ok(())
}

impl Bookings {
    pub async fn store_batch(&self, caller: &Caller, batch: StreamBatch) -> Result<Consumed> {
        validate(&batch)?;
        let Subscription { group, conditions, from, .. } = &batch.subscription;
        let _turn = futures::future::OptionFuture::from(
            (!batch.segments.is_empty()).then(|| TURN.acquire()),
        )
        .await;
        let mut change = self.registry.begin(caller).await?;
        let selection = canonical_json(&(conditions, from));
        let is_alike = db::advance(change.db(), &batch, &selection).await?;
        require!(
            is_alike,
            Conflict,
            "the group {group} has another --where or --from; a replay needs a --group of its own"
        );
        let consumed = match batch.segments.is_empty() {
            true => Consumed::default(),
            false => store(&mut change, caller, batch).await?,
        };
        change.commit(consumed).await
    }

    pub async fn streams(&self, filter: &StreamFilter) -> Result<Vec<Stream>> {
        Ok(db::streams(&self.registry.pool, filter).await?)
    }
}

async fn store(
    change: &mut Change<'_>,
    caller: &Caller,
    StreamBatch { subscription, segments, .. }: StreamBatch,
) -> Result<Consumed> {
    let number = crate::db::lock_state(change.db()).await? + 1;
    let spans: Vec<_> = segments.iter().filter_map(read::span).collect();
    let accounted = Accounted {
        imports: db::covering(change.db(), &subscription.cluster, &spans).await?,
        rejects: db::rejects_within(change.db(), &subscription.cluster, &spans).await?,
    };
    let own = subscription.clone();
    let Reading { consumed, extent, covered, rejects, settled } =
        load(change.db(), number, move |buffer| read::read(&own, &segments, &accounted, buffer))
            .await?;
    db::replace_rejects(change.db(), &subscription, &settled, &rejects).await?;
    if consumed.stored == 0 {
        return Ok(consumed);
    }

    let Subscription { cluster, group, mapping, conditions, .. } = &subscription;
    let mut offsets = Vec::new();
    covered.iter().for_each(|range| range.clone().merge_into(&mut offsets));
    let mut lines: Vec<_> = covered
        .iter()
        .map(|OffsetRange { topic, partition, first, last }| {
            format!("{cluster} {topic} {partition} {first} {last} {}\n", conditions.join(" "))
        })
        .collect();
    lines.sort_unstable();
    let (source, digest) = (
        ImportSource::Kafka { cluster: cluster.clone(), group: group.clone(), offsets },
        Digest::of(lines.concat()),
    );
    // The messages stay in Kafka, so the list of their offsets stands for the import's file.
    let mut import = describe(
        number,
        ImportKind::Events,
        format!("Kafka group {group}"),
        digest,
        &extent,
        caller,
    );
    (import.rejected, import.feed, import.source) =
        (consumed.rejected as i64, Some(source.feed(conditions)), Some(source));
    let last = db::last_origin(change.db(), import.feed.as_deref()).await?;
    // A feed's batches of one day are one step of lineage, named after the first.
    let origin = last.filter(|(_, is_today)| *is_today).map_or(number, |(origin, _)| origin);
    let entry = Entry { origin, ..Entry::new(&import, &extent) };
    if last.is_none() && subscription.from.is_none() {
        refuse_overlap(change, &entry, &extent).await?;
    }
    paxcast_registry::db::datasets::add_one(
        change.db(),
        digest,
        &import.name,
        lines.concat().len() as u64,
    )
    .await?;
    let reading = json!({ "hash_only": true, "mapping": mapping, "where": conditions });

    record(
        change,
        &mut import,
        &entry,
        [Digest::of_json(&reading), extent.digest],
        reading,
        Vec::new(),
    )
    .await?;
    db::add_offsets(change.db(), number, &subscription, &covered).await?;
    Ok(consumed)
}

/// A topic's oldest messages are often in the history that was imported already.
async fn refuse_overlap(change: &mut Change<'_>, entry: &Entry, extent: &Extent) -> Result<()> {
    let mask = Mask { keys: extent.keys.clone(), departures: [].into(), booked: [].into() };
    let rows = overlap::examine(change.db(), None, entry, &mask, extent, false).await?.overlapping;
    require!(
        rows == 0,
        Overlap,
        "{rows} imported rows have the keys and dates of the first messages (booked {}), and without event ids \
         repeats cannot be told; pass --from with the moment at which that history ends",
        entry.booked
    );
    Ok(())
}
