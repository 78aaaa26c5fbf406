//! An import: one file, validated, in one transaction.

mod buffer;
mod file;
mod filter;
mod mapping;
mod overlap;
mod rows;

use std::sync::Arc;

use buffer::{Buffer, Parcel};
use bytes::Bytes;
use file::{Outcome, Plan};
use filter::Filter;
pub use filter::spans;
use futures::{Stream, TryStreamExt};
use paxcast_api::*;
use paxcast_registry::db::datasets;
use paxcast_registry::{Caller, Event, Result};
use serde_json::json;
use sqlx::PgConnection;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;

use crate::ledger::{Entry, Mask};
use crate::{Bookings, db};

pub const EARLIEST: Date = Date::from_ymd_opt(1990, 1, 1).unwrap();
pub const LATEST: Date = Date::from_ymd_opt(2099, 12, 31).unwrap();

/// Imports take turns in the database anyway. Waiting here holds no connection.
static TURN: Semaphore = Semaphore::const_new(1);

/// A file on this machine that has no name, so that it goes with the process.
struct Spooled {
    file: std::fs::File,
    digest: Digest,
    size: u64,
}

impl Spooled {
    fn path(&self) -> std::path::PathBuf {
        format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file)).into()
    }
}

impl Bookings {
    pub async fn import(
        &self,
        caller: &Caller,
        options: ImportOptions,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<ImportReply> {
        let name = options.name.clone().unwrap_or_else(|| "bookings".into());
        check_text("the file's name", &name, 1024)?;
        let source = self.spool(body).await?;
        let (path, planned) = (source.path(), options.clone());
        let plan = Arc::new(spawn_blocking(move || Plan::new(&path, &planned)).await??);

        let _turn = TURN.acquire().await;
        let mut change = self.registry.begin(caller).await?;
        let number = db::next_state(change.db()).await?;
        if let Some(import) = db::same_import(change.db(), source.digest, plan.identity()).await? {
            return Ok(ImportReply { created: false, import, reading: None });
        }
        let rejects =
            options.skip_bad_rows.then(|| tempfile::tempfile_in(&*self.spool)).transpose()?;
        let Outcome { extent, mut reading, rejected } =
            load(change.db(), number, plan.clone(), rejects.as_ref()).await?;
        let (Filter { departures, booked, .. }, replaces) =
            (plan.filter.clone(), options.overlap == Some(Overlap::Replace));
        let mask = Mask { keys: extent.keys.clone(), departures, booked };
        let entry = Entry {
            import: number,
            kind: plan.layout.kind,
            departures: extent.departures,
            booked: extent.booked,
            mask: replaces.then(|| mask.clone()),
            flights: extent.keys.keys().copied().collect(),
        };
        let meeting = overlap::examine(change.db(), &entry, &mask, &extent).await?;
        reading.overlapping = meeting.overlapping;
        let mut import = Import {
            import: number,
            kind: entry.kind,
            name,
            dataset: source.digest,
            rows: extent.rows as i64,
            repeats: meeting.repeats as i64,
            rejected: rejected as i64,
            rejects: None,
            departures: entry.departures,
            booked: entry.booked,
            replaces,
            imported_by: caller.owner.clone(),
            imported_at: Time(chrono::Utc::now()),
            withdrawn: None,
        };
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

        let rejects = rejects.filter(|_| rejected > 0).map(hashed);
        let rejects = futures::future::OptionFuture::from(rejects).await.transpose()?;
        import.rejects = rejects.as_ref().map(|file| file.digest);
        for file in
            [Some(&source).filter(|_| !options.hash_only), rejects.as_ref()].into_iter().flatten()
        {
            let chunks = tokio_util::io::ReaderStream::with_capacity(
                tokio::fs::File::open(file.path()).await?,
                1 << 20,
            );
            self.registry.blobs.put_stream(file.digest, chunks.err_into()).await?;
        }
        let stored =
            [Some(&source).filter(|_| !options.hash_only), rejects.as_ref()].into_iter().flatten();
        let mut events = change
            .rely_on(&self.registry.blobs, &stored.map(|file| (file.digest, file.size)).collect())
            .await?;
        datasets::add_one(change.db(), source.digest, &import.name, source.size).await?;
        let detail = json!({
            "kind": import.kind, "name": import.name, "dataset": import.dataset, "hash_only": options.hash_only,
            "rows": import.rows, "repeats": import.repeats, "rejected": import.rejected, "rejects": import.rejects,
            "departures": import.departures, "booked": import.booked, "replaces": import.replaces,
            "flights": Digest::of_json(&entry.flights), "mask": entry.mask.as_ref().map(Digest::of_json),
            "chunks": extent.digest, "identity": plan.identity(),
            "mapping": options.mapping, "where": options.conditions, "date_order": reading.date_order,
        });
        events.push(Event::new(EventKind::BookingsImported, format!("import:{number}"), detail));
        (_, import.imported_at) = change.log(events).await?;
        db::insert_import(change.db(), &import, plan.identity(), &entry).await?;
        change.commit(ImportReply { created: true, import, reading: Some(reading) }).await
    }

    /// A file is read more than once, and Parquet from its end.
    async fn spool(&self, body: impl Stream<Item = Result<Bytes>>) -> Result<Spooled> {
        let file = tempfile::tempfile_in(&*self.spool)?;
        let mut out = tokio::io::BufWriter::with_capacity(
            1 << 20,
            tokio::fs::File::from_std(file.try_clone()?),
        );
        let (mut body, mut hasher, mut size) = (std::pin::pin!(body), Hasher::default(), 0);
        while let Some(chunk) = body.try_next().await? {
            hasher.update(&chunk);
            size += chunk.len() as u64;
            out.write_all(&chunk).await?;
        }
        out.flush().await?;
        Ok(Spooled { file, digest: hasher.finish(), size })
    }
}

async fn hashed(mut file: std::fs::File) -> Result<Spooled> {
    let hash = move || {
        std::io::Seek::rewind(&mut file)?;
        Digest::of_reader(&file).map(|(digest, size)| Spooled { file, digest, size })
    };
    Ok(spawn_blocking(hash).await??)
}

/// One thread reads the file while this task copies its chunks into Postgres.
async fn load(
    db: &mut PgConnection,
    import: i64,
    plan: Arc<Plan>,
    rejects: Option<&std::fs::File>,
) -> Result<Outcome> {
    let (sender, mut parcels) = mpsc::channel::<Parcel>(16);
    let rejects = rejects.map(std::fs::File::try_clone).transpose()?;
    let reading = spawn_blocking(move || plan.read(Buffer::new(import, sender), rejects.as_ref()));
    while let Some(Parcel { rows, years }) = parcels.recv().await {
        db::add_partitions(db, &Vec::from_iter(years)).await?;
        rows.copy_into(db, "booking_chunks").await?;
    }
    Ok(reading.await??)
}
