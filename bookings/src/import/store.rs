//! Storing an import, wherever its rows came from.

use paxcast_api::{Digest, EventKind, Import, ImportKind, Problem, Time};
use paxcast_registry::{Caller, Change, Event, Result};
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::buffer::{Buffer, Extent, Parcel};
use crate::db;
use crate::ledger::Entry;

/// One thread reads the rows while this task copies their chunks into Postgres.
pub async fn load<T: Send + 'static>(
    db: &mut PgConnection,
    import: i64,
    read: impl FnOnce(Buffer) -> Result<T, Problem> + Send + 'static,
) -> Result<T> {
    let (sender, mut parcels) = tokio::sync::mpsc::channel::<Parcel>(16);
    let reading = tokio::task::spawn_blocking(move || read(Buffer::new(import, sender)));
    while let Some(Parcel { rows, years }) = parcels.recv().await {
        db::add_partitions(db, &Vec::from_iter(years)).await?;
        rows.copy_into(db, "booking_chunks").await?;
    }
    Ok(reading.await??)
}

/// A plain import of rows that have been loaded.
pub fn describe(
    import: i64,
    kind: ImportKind,
    name: String,
    dataset: Digest,
    extent: &Extent,
    caller: &Caller,
) -> Import {
    Import {
        import,
        kind,
        name,
        dataset,
        rows: extent.rows as i64,
        repeats: 0,
        rejected: 0,
        rejects: None,
        departures: extent.departures,
        booked: extent.booked,
        replaces: false,
        imported_by: caller.owner.clone(),
        imported_at: Time(chrono::Utc::now()),
        withdrawn: None,
        source: None,
        feed: None,
    }
}

/// Makes the loaded rows count, and logs that after `events`. `how` says how they were read.
pub async fn record(
    change: &mut Change<'_>,
    import: &mut Import,
    entry: &Entry,
    [identity, chunks]: [Digest; 2],
    how: Value,
    mut events: Vec<Event>,
) -> Result<()> {
    let mut detail = json!({
        "kind": import.kind, "name": import.name, "dataset": import.dataset, "source": import.source, "feed": import.feed,
        "rows": import.rows, "repeats": import.repeats, "rejected": import.rejected, "rejects": import.rejects,
        "departures": import.departures, "booked": import.booked, "replaces": import.replaces, "origin": entry.origin,
        "flights": Digest::of_json(&entry.flights), "mask": entry.mask.as_ref().map(Digest::of_json),
        "chunks": chunks, "identity": identity,
    });
    for (name, value) in how.as_object().into_iter().flatten() {
        detail[name] = value.clone();
    }
    events.push(Event::new(
        EventKind::BookingsImported,
        format!("import:{}", import.import),
        detail,
    ));
    db::next_state(change.db()).await?;
    (_, import.imported_at) = change.log(events).await?;
    Ok(db::insert_import(change.db(), import, identity, entry).await?)
}
