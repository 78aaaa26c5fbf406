//! Gathers a bundle from one state of the database, and streams it.

use std::collections::{BTreeSet, HashSet};
use std::io::Write;

use axum::body::Body;
use futures::TryStreamExt;
use paxcast_api::*;
use paxcast_registry::http::written_body;
use paxcast_registry::releases::Delta;
use paxcast_registry::{Blobs, Result, db};
use paxcast_serving::db::{forecasts, runs};
use paxcast_serving::runs::layout::{flight_text, run_text};
use sqlx::{PgConnection, query_as, query_scalar};
use tokio::sync::Semaphore;
use zip::ZipWriter;
use zip::write::{SimpleFileOptions, StreamWriter};

use super::{COVER, Cover, FORMAT, LOG, object};
use crate::Auditor;

/// Each holds a connection for as long as its client takes to read.
static DOWNLOADS: Semaphore = Semaphore::const_new(4);

struct Bundle<W: Write> {
    zip: ZipWriter<StreamWriter<W>>,
    written: HashSet<Digest>,
    with_bytes: bool,
    /// The subjects whose log entries are shown.
    subjects: BTreeSet<String>,
    versions: BTreeSet<VersionId>,
}

impl Auditor {
    pub(crate) async fn evidence(
        &self,
        EvidenceQuery { subject, with_bytes }: EvidenceQuery,
    ) -> Result<Body> {
        let turn = DOWNLOADS.try_acquire().map_err(|_| {
            problem!(Overloaded, "other bundles are being downloaded; try again when they are done")
        })?;
        let (mut tx, blobs) =
            (crate::snapshot(self.registry()).await?, self.registry().blobs.clone());
        let kinds = [EventKind::VersionPublished, EventKind::ReleaseCreated, EventKind::RunEnded];
        let sql = "SELECT EXISTS (SELECT FROM log WHERE subject = $1 AND kind = ANY($2))";
        let is_known: bool =
            query_scalar(sql).bind(subject.to_string()).bind(kinds).fetch_one(&mut *tx).await?;
        require!(is_known, NotFound, "there is no {subject}, or it is a run that has not ended");
        let checkpoint = self.sign_head(&mut tx).await?;
        let runtime = tokio::runtime::Handle::current();
        Ok(written_body(move |out| {
            let _turn = turn;
            let bundle = Bundle {
                zip: ZipWriter::new_stream(out),
                written: HashSet::new(),
                with_bytes,
                subjects: BTreeSet::new(),
                versions: BTreeSet::new(),
            };
            runtime
                .block_on(async move { bundle.write(&mut tx, &blobs, subject, checkpoint).await })
        }))
    }
}

impl<W: Write> Bundle<W> {
    fn start(&mut self, name: &str) -> Result<()> {
        Ok(self
            .zip
            .start_file(name, SimpleFileOptions::default().large_file(true))
            .map_err(std::io::Error::from)?)
    }

    fn add(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let digest = Digest::of(&bytes);
        if self.written.insert(digest) {
            self.start(&object(digest))?;
            self.zip.write_all(bytes.as_ref())?;
        }
        Ok(())
    }

    async fn write(
        mut self,
        db: &mut PgConnection,
        blobs: &Blobs,
        subject: Subject,
        checkpoint: Checkpoint,
    ) -> Result<()> {
        self.subjects.insert(subject.to_string());
        match subject {
            Subject::Version(id) => _ = self.versions.insert(id),
            Subject::Release(id) => self.add_release(db, id).await?,
            Subject::Run(run) => self.add_run(db, run).await?,
        }
        let absent = self.add_versions(db, blobs).await?;
        self.add_log(db).await?;
        self.start(COVER)?;
        let cover =
            Cover { format: FORMAT, subject, checkpoint, with_bytes: self.with_bytes, absent };
        self.zip.write_all(canonical_json(&cover).as_bytes())?;
        Ok(self.zip.finish().map(drop).map_err(std::io::Error::from)?)
    }

    async fn add_release(&mut self, db: &mut PgConnection, id: ReleaseId) -> Result<()> {
        let sql = "SELECT * FROM route_changes WHERE channel = $1 AND release = $2";
        let delta =
            Delta::new(query_as(sql).bind(id.channel).bind(id.release).fetch_all(db).await?);
        self.versions.extend(delta.versions());
        self.add(delta.text())
    }

    async fn add_run(&mut self, db: &mut PgConnection, number: i64) -> Result<()> {
        let run = runs::get(&mut *db, number)
            .await?
            .ok_or_else(|| problem!(Damaged, "run {number} is gone"))?;
        self.subjects.insert(format!("{}@{}", run.channel, run.release));
        let sql = "SELECT DISTINCT subject FROM log WHERE kind = 'bookings_imported' AND substr(subject, 8)::bigint <= $1";
        self.subjects
            .extend(query_scalar::<_, String>(sql).bind(run.state).fetch_all(&mut *db).await?);
        let mut failures = forecasts::failures_by_flight(db, number).await?;
        let flights = forecasts::flights(db, number).await?;
        for (flight, _) in &flights {
            let rows = forecasts::of_flight(&mut *db, number, *flight).await?;
            self.add(flight_text(
                rows.iter().map(|(row, _)| row),
                &failures.remove(flight).unwrap_or_default(),
            ))?;
            for (row, figures) in rows {
                self.versions.extend(row.versions);
                if self.with_bytes {
                    [Some(row.finals), figures]
                        .into_iter()
                        .flatten()
                        .try_for_each(|bytes| self.add(bytes))?;
                }
            }
        }
        self.add(run_text(&flights))
    }

    /// Returns the files that were wanted but are not kept.
    async fn add_versions(&mut self, db: &mut PgConnection, blobs: &Blobs) -> Result<Vec<Digest>> {
        let (ids, mut files) =
            (Vec::from_iter(std::mem::take(&mut self.versions)), BTreeSet::new());
        self.subjects.extend(ids.iter().map(ToString::to_string));
        let sql = "SELECT manifest FROM unnest($1, $2) AS wanted (scope, version) JOIN versions USING (scope, version) JOIN manifests USING (digest)";
        let mut texts = query_scalar::<_, String>(sql)
            .bind(db::column(&ids, |id| id.scope))
            .bind(db::column(&ids, |id| id.version))
            .fetch(&mut *db);
        while let Some(text) = texts.try_next().await? {
            self.add(&text)?;
            let manifest: Manifest = serde_json::from_str(&text).map_err(|_| {
                problem!(Damaged, "a manifest cannot be read; run `paxcast verify`")
            })?;
            self.subjects.extend(
                manifest
                    .datasets
                    .iter()
                    .flat_map(|used| &used.imports)
                    .map(|import| format!("import:{import}")),
            );
            files.extend(manifest.blobs().filter(|_| self.with_bytes));
        }
        drop(texts);
        let kept = db::blobs::sizes(db, &Vec::from_iter(files.iter().copied())).await?;
        for &digest in files.iter().filter(|digest| kept.contains_key(digest)) {
            if self.written.insert(digest) {
                self.start(&object(digest))?;
                let (_, mut chunks) = blobs.stream(digest).await?;
                while let Some(chunk) = chunks.try_next().await? {
                    self.zip.write_all(&chunk)?;
                }
            }
        }
        Ok(files.into_iter().filter(|digest| !kept.contains_key(digest)).collect())
    }

    async fn add_log(&mut self, db: &mut PgConnection) -> Result<()> {
        self.start(LOG)?;
        let subjects = Vec::from_iter(self.subjects.iter().cloned());
        let sql = "SELECT * FROM log WHERE seq >= (SELECT min(seq) FROM (SELECT seq FROM log WHERE subject = ANY($1) OFFSET 0) shown) ORDER BY seq";
        let mut entries = query_as::<_, LogEntry>(sql).bind(subjects).fetch(db);
        while let Some(entry) = entries.try_next().await? {
            let line = if self.subjects.contains(&entry.subject) {
                canonical_json(&entry)
            } else {
                format!("\"{}\"", entry.body_digest())
            };
            self.zip.write_all((line + "\n").as_bytes())?;
        }
        Ok(())
    }
}
