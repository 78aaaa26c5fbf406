//! How a new import's rows stand to those already stored.

use std::sync::Arc;

use foldhash::HashMap;
use paxcast_api::{DateRange, ImportKind, Key, problem};
use paxcast_forecasting::{Records, date};
use paxcast_registry::Result;
use sqlx::PgConnection;

use super::buffer::Extent;
use crate::ledger::{Entry, Mask};
use crate::read::{SeenIds, Stored, scan};
use crate::{Ledger, Reach, db};

#[derive(Default)]
pub struct Meeting {
    /// Stored rows that the new ones would replace, or could count twice.
    pub overlapping: u64,
    /// New rows whose event id is known.
    pub repeats: u64,
}

/// Reads the new import's chunks, which this transaction has written, beside the stored ones.
/// One that `carries_on` from a cursor cannot repeat its own feed's rows, nor Kafka's messages
/// one another.
pub async fn examine(
    db: &mut PgConnection,
    known: Option<Arc<Ledger>>,
    new: &Entry,
    mask: &Mask,
    extent: &Extent,
    carries_on: bool,
) -> Result<Meeting> {
    let mut meeting = Meeting::default();
    let flights = match new.kind {
        ImportKind::Schedule => return Ok(meeting),
        ImportKind::Events if extent.rows_with_id == 0 => db::flights_near(db, new).await?,
        _ => new.flights.clone(),
    };
    let mut ledger = Ledger::read(db, known, new.import - 1).await?;
    ledger.add(Entry { mask: None, ..new.clone() });
    ledger.state = new.import;
    let all_have_ids = extent.rows_with_id == extent.rows;
    // Only an event id can repeat a row of another day.
    let booked = if extent.rows_with_id == 0 { new.booked } else { DateRange::ALL };
    for flight in flights {
        let (mut levels, mut conflict, mut month) = (HashMap::default(), None, 0);
        let visit = |found: &mut Records, seen: &mut SeenIds, row: Stored| {
            let (record, key) = (row.record, found.keys[usize::from(row.record.key)]);
            if row.entry.import == new.import {
                meeting.repeats += u64::from(seen.is_repeat(&row));
                if std::mem::replace(&mut month, seen.month) != month {
                    levels.clear();
                }
                let place = (record.key, record.departure, record.days_before);
                if new.kind == ImportKind::Snapshots
                    && levels.insert(place, record.seats).is_some_and(|other| other != record.seats)
                {
                    conflict = Some((Key { flight, cabin: key.0, class: key.1 }, record));
                }
            } else if row.entry.kind != ImportKind::Schedule {
                let feeds = |system| row.entry.feed_from(system).zip(new.feed_from(system));
                let is_own = (carries_on && row.entry.feed == new.feed) || feeds("kafka").is_some();
                // A new query may read the same table as an old one, whose ids it does not share.
                let ids_tell = all_have_ids
                    && row.id != 0
                    && (carries_on || feeds("postgres").is_none_or(|(old, new)| old == new));
                let could_repeat = new.mask.is_some() || !(seen.is_repeat(&row) || ids_tell);
                meeting.overlapping +=
                    u64::from(could_repeat && !is_own && new.covers(mask, flight, key, record));
            }
        };
        scan(
            db,
            &ledger,
            &mut Records::new(flight),
            Reach { departures: new.departures, fares: false },
            booked,
            visit,
        )
        .await?;
        if let Some((key, record)) = conflict {
            let (departure, on) = (date(record.departure), date(record.booked()));
            Err(problem!(
                Ambiguous,
                "the file gives {key} departing {departure} two different figures on hand on {on}"
            ))?;
        }
    }
    Ok(meeting)
}
