//! Publishing many versions, sending only the bytes that the server lacks.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::sync::Mutex;

use super::transfer::file_problem;
use super::{Client, Result};
use crate::{Code, DatasetUse, Digest, NewVersion, Outcome, Problem, Published};

/// Small enough to keep a few in flight, large enough to share a commit among many.
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_VERSIONS: usize = 250;
const BATCHES_IN_FLIGHT: usize = 3;

/// Where a blob's bytes are.
#[derive(Debug, Clone)]
pub enum Content {
    Memory(Bytes),
    /// With its size.
    File(PathBuf, u64),
}

impl Content {
    /// Whether it is streamed ahead of its version, instead of attached to it.
    pub fn travels_alone(&self) -> bool {
        matches!(self, Self::File(_, size) if *size > 4 << 20)
    }

    fn attached_bytes(&self) -> u64 {
        match self {
            _ if self.travels_alone() => 0,
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(_, size) => *size,
        }
    }
}

/// A version with its bytes.
#[derive(Debug, Clone)]
pub struct Upload {
    pub version: NewVersion,
    pub contents: BTreeMap<Digest, Content>,
}

impl Upload {
    pub fn set_weights(&mut self, weights: Vec<u8>) {
        let digest = Digest::of(&weights);
        self.version.manifest.weights = Some(digest);
        self.contents.insert(digest, Content::Memory(weights.into()));
    }

    pub fn add_dataset(&mut self, dataset: DatasetUse, content: Content) {
        if !self.version.hash_only {
            self.contents.insert(dataset.digest, content);
        }
        self.version.manifest.datasets.push(dataset);
    }
}

/// Publishes through one client.
pub struct Uploader<'a> {
    client: &'a Client,
    /// Sends even what the server has, which repairs a damaged copy.
    resend: bool,
    streamed: Mutex<HashSet<Digest>>,
}

impl<'a> Uploader<'a> {
    pub fn new(client: &'a Client, resend: bool) -> Self {
        Self { client, resend, streamed: Mutex::default() }
    }

    /// Publishes a stream in batches, and gives each upload's label with its outcome, a batch at a
    /// time. An error means that the server could not be used at all.
    pub fn publish_all<L>(
        &self,
        uploads: impl Stream<Item = (L, Upload)> + Unpin,
    ) -> impl Stream<Item = Result<Vec<(L, Result<Published>)>>> {
        let batches = stream::unfold(uploads.fuse(), |mut uploads| async {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while bytes < BATCH_BYTES && batch.len() < BATCH_VERSIONS {
                let Some((label, upload)) = uploads.next().await else { break };
                bytes += upload.contents.values().map(Content::attached_bytes).sum::<u64>();
                batch.push((label, upload));
            }
            (!batch.is_empty()).then_some((batch, uploads))
        });
        let publish = async |batch: Vec<(L, Upload)>| {
            let (labels, uploads): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            Ok(labels.into_iter().zip(self.publish(uploads).await?).collect())
        };
        batches.map(publish).buffer_unordered(BATCHES_IN_FLIGHT)
    }

    /// Publishes one batch.
    pub async fn publish(&self, uploads: Vec<Upload>) -> Result<Vec<Result<Published>>> {
        let (versions, contents): (Vec<_>, Vec<_>) =
            uploads.into_iter().map(|u| (u.version, u.contents)).unzip();
        let contents: BTreeMap<_, _> = contents.into_iter().flatten().collect();
        let is_missing = |problem: &Problem| problem.code == Code::BlobMissing;
        for _ in 0..3 {
            match self.send(&versions, &contents).await {
                // `gc` freed something between our asking and our sending.
                Err(problem) if is_missing(&problem) => {}
                Ok(outcomes)
                    if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(is_missing)) => {}
                done => return done,
            }
            self.streamed.lock().await.clear();
        }
        self.send(&versions, &contents).await
    }

    async fn stream(&self, digest: Digest, path: &Path) -> Result<()> {
        let mut streamed = self.streamed.lock().await;
        if !streamed.contains(&digest) {
            self.client.upload(digest, path).await?;
            streamed.insert(digest);
        }
        Ok(())
    }

    async fn send(
        &self,
        versions: &[NewVersion],
        contents: &BTreeMap<Digest, Content>,
    ) -> Result<Vec<Result<Published>>> {
        let all = contents.keys().copied().collect();
        let wanted = if self.resend { all } else { self.client.missing_blobs(all).await? };
        let (mut attached, mut room) = (Vec::new(), NewVersion::MAX_REQUEST_BYTES as u64 / 8);
        let mut faults = BTreeMap::new();
        for (digest, content) in
            wanted.into_iter().filter_map(|digest| Some((digest, contents.get(&digest)?)))
        {
            let sent = match content {
                Content::Memory(bytes) => Ok(Some(bytes.clone())),
                Content::File(path, size) if !content.travels_alone() && *size <= room => {
                    room -= size;
                    (tokio::fs::read(path).await.map(|bytes| Some(bytes.into())))
                        .map_err(|error| file_problem(path, &error))
                }
                Content::File(path, _) => self.stream(digest, path).await.map(|()| None),
            };
            match sent {
                Ok(bytes) => attached.extend(bytes.map(|bytes| (digest, bytes))),
                Err(problem) if matches!(problem.code, Code::Invalid | Code::DigestMismatch) => {
                    faults.insert(digest, problem);
                }
                Err(problem) => return Err(problem),
            }
        }
        // A file that has changed or gone fails only the versions that name it.
        let explained = |(outcome, version): (Outcome<_>, &NewVersion)| {
            outcome.into_result().map_err(|problem| {
                version.blobs().iter().find_map(|blob| faults.get(blob).cloned()).unwrap_or(problem)
            })
        };
        match self.client.publish(versions, &attached).await {
            Ok(reply) => Ok(reply.results.into_iter().zip(versions).map(explained).collect()),
            // A file changed while it was being read, which is no reason to stop the other batches.
            Err(problem) if problem.code == Code::DigestMismatch => {
                Ok(vec![Err(problem); versions.len()])
            }
            Err(problem) => Err(problem),
        }
    }
}
