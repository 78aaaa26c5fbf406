//! An import: one file, validated, in one transaction.

mod buffer;
mod file;
mod filter;
mod mapping;
pub mod overlap;
mod rows;
mod spool;
mod store;

use std::sync::Arc;

pub use buffer::{Buffer, Extent};
use bytes::Bytes;
use file::{Outcome, Plan};
pub use filter::{Filter, spans};
use futures::{Stream, TryStreamExt};
pub use mapping::{FIELDS, Field, Mapping};
use paxcast_api::*;
use paxcast_registry::db::datasets;
use paxcast_registry::{Caller, Change, Event, Result};
pub use rows::{Fault, Names, Parsed, RowReader};
use serde_json::json;
use spool::Spooled;
use sqlx::PgConnection;
pub use store::{describe, load, record};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::ledger::{Entry, Mask};
use crate::{Bookings, db};

pub const EARLIEST: Date = Date::from_ymd_opt(1990, 1, 1).unwrap();
pub const LATEST: Date = Date::from_ymd_opt(2099, 12, 31).unwrap();

/// Imports take turns in the database anyway. Waiting here holds no connection.
pub static TURN: Semaphore = Semaphore::const_new(1);

impl Bookings {
    pub async fn import(
        &self,
        caller: &Caller,
        options: ImportOptions,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<ImportReply> {
        let name = options.name.clone().unwrap_or_else(|| "bookings".into());
        check_text("the file's name", &name, 1024)?;
        let source = options.source.as_deref().map(parse_source).transpose()?;
        let file = Spooled::receive(&self.spool, body).await?;
        let (path, planned) = (file.path(), options.clone());
        let plan = Arc::new(spawn_blocking(move || Plan::new(&path, &planned)).await??);

        let _turn = TURN.acquire().await;
        let mut change = self.registry.begin(caller).await?;
        let number = db::lock_state(change.db()).await? + 1;
        let replaces = options.overlap == Some(Overlap::Replace);
        if let Some(import) =
            db::same_import(change.db(), file.digest, plan.identity(), replaces).await?
        {
            return Ok(ImportReply { created: false, import, reading: None });
        }
        let rejects =
            options.skip_bad_rows.then(|| tempfile::tempfile_in(&*self.spool)).transpose()?;
        let (reader, set_aside) =
            (plan.clone(), rejects.as_ref().map(std::fs::File::try_clone).transpose()?);
        let Outcome { extent, mut reading, rejected } =
            load(change.db(), number, move |buffer| reader.read(buffer, set_aside.as_ref()))
                .await?;
        let mut import = Import {
            rejected: rejected as i64,
            replaces,
            feed: source.as_ref().map(|source| source.feed(&options.conditions)),
            source,
            ..describe(number, plan.layout.kind, name, file.digest, &extent, caller)
        };
        let carries_on = follows_cursor(change.db(), &import).await?;
        if extent.rows == 0 {
            require!(
                carries_on,
                Invalid,
                "the file has no rows{}",
                if reading.filtered > 0 { " that meet the conditions" } else { "" }
            );
            return Ok(ImportReply { created: false, import, reading: Some(reading) });
        }

        let Filter { departures, booked, .. } = plan.filter.clone();
        let mask = Mask { keys: extent.keys.clone(), departures, booked };
        let entry =
            Entry { mask: import.replaces.then(|| mask.clone()), ..Entry::new(&import, &extent) };
        let meeting = overlap::examine(
            change.db(),
            self.ledger_before(number),
            &entry,
            &mask,
            &extent,
            carries_on,
        )
        .await?;
        (reading.overlapping, import.repeats) = (meeting.overlapping, meeting.repeats as i64);
        if options.dry_run {
            return Ok(ImportReply { created: false, import, reading: Some(reading) });
        }
        require!(
            meeting.overlapping == 0 || options.overlap.is_some(),
            Overlap,
            "{} stored rows have this file's keys and lie within its dates (booked {}, departing {}), and without \
             event ids repeats cannot be told; pass --replace to put the file in their place, or --add to count both",
            meeting.overlapping,
            entry.booked,
            entry.departures
        );

        let rejects = futures::future::OptionFuture::from(
            rejects.filter(|_| rejected > 0).map(Spooled::of_written),
        )
        .await
        .transpose()?;
        import.rejects = rejects.as_ref().map(|file| file.digest);
        let kept: Vec<_> =
            Some(&file).filter(|_| !options.hash_only).into_iter().chain(&rejects).collect();
        let events = self.keep(&mut change, &kept).await?;
        datasets::add_one(change.db(), file.digest, &import.name, file.size).await?;
        let how = json!({ "hash_only": options.hash_only, "mapping": options.mapping, "where": options.conditions, "date_order": reading.date_order });
        record(&mut change, &mut import, &entry, [plan.identity(), extent.digest], how, events)
            .await?;
        change.commit(ImportReply { created: true, import, reading: Some(reading) }).await
    }

    /// Puts files into the store. Returns the log's entries for any that had been freed.
    async fn keep(&self, change: &mut Change<'_>, files: &[&Spooled]) -> Result<Vec<Event>> {
        for file in files {
            let chunks = tokio_util::io::ReaderStream::with_capacity(
                tokio::fs::File::open(file.path()).await?,
                1 << 20,
            );
            self.registry.blobs.put_stream(file.digest, chunks.err_into()).await?;
        }
        change
            .rely_on(
                &self.registry.blobs,
                &files.iter().map(|file| (file.digest, file.size)).collect(),
            )
            .await
    }
}

fn parse_source(text: &str) -> Result<ImportSource, Problem> {
    require!(!text.contains("\\u0000"), Invalid, "the source contains a NUL character");
    let source = paxcast_registry::http::parse_json(text.as_bytes())?;
    require!(
        matches!(source, ImportSource::Postgres { .. }),
        Invalid,
        "a file cannot come from Kafka"
    );
    Ok(source)
}

/// Whether an import goes on from its feed's last. It is refused if another has done so meanwhile.
async fn follows_cursor(db: &mut PgConnection, import: &Import) -> Result<bool> {
    let Some(cursor) =
        import.source.as_ref().and_then(ImportSource::cursor).filter(|_| !import.replaces)
    else {
        return Ok(false);
    };
    let last =
        db::imports(db, import.feed.as_deref(), None, 1).await?.pop().and_then(|last| last.source);
    let through = last.as_ref().and_then(ImportSource::cursor).map(|last| &last.through);
    require!(
        cursor.after.as_ref() == through,
        Conflict,
        "another import of this query has moved its cursor meanwhile; run this again"
    );
    Ok(through.is_some())
}
