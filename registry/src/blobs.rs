//! Immutable bytes under their SHA-256. Nothing enters or leaves without being checked.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{GetResult, GetResultPayload, ObjectStore, ObjectStoreExt};
use paxcast_api::{Digest, Hasher, Problem, problem, require};
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use crate::{Error, Result};

#[derive(Clone)]
pub struct Blobs {
    store: Arc<dyn ObjectStore>,
}

/// A blob that has been found but not yet checked.
pub struct Unchecked {
    digest: Digest,
    source: Source,
}

enum Source {
    File(std::fs::File, u64),
    Fetched(Bytes),
    Intact(Bytes),
}

impl Unchecked {
    pub fn fetched(digest: Digest, bytes: Bytes) -> Self {
        Self { digest, source: Source::Fetched(bytes) }
    }

    /// For bytes that have just been hashed.
    pub fn intact(bytes: Bytes) -> Self {
        Self { digest: Digest::default(), source: Source::Intact(bytes) }
    }

    /// Reads and hashes, on the calling thread: the bytes are then warm in its cache.
    pub fn check(self) -> Result<Bytes> {
        let bytes = match self.source {
            Source::Intact(bytes) => return Ok(bytes),
            Source::Fetched(bytes) => bytes,
            Source::File(file, size) => {
                let mut bytes = Vec::with_capacity(size as usize);
                std::io::Read::read_to_end(&mut &file, &mut bytes)?;
                bytes.into()
            }
        };
        if Digest::of(&bytes) == self.digest { Ok(bytes) } else { Err(altered(self.digest).into()) }
    }
}

impl Blobs {
    /// The largest blob.
    pub const MAX_BYTES: u64 = 300 << 30;
    /// S3 allows 10,000 parts.
    const PART_BYTES: usize = 32 << 20;
    /// The largest blob that is read into memory at once.
    const MAX_WHOLE_BYTES: u64 = paxcast_models::weights::MAX_BYTES as u64;

    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store }
    }

    /// Stores bytes whose digest the caller has computed. Overwriting repairs a damaged copy.
    pub async fn put(&self, digest: Digest, bytes: Bytes) -> Result<()> {
        self.store.put(&path(digest), bytes.into()).await?;
        Ok(())
    }

    /// Stores a stream, which becomes visible only if it matches the digest. Returns its size.
    pub async fn put_stream(
        &self,
        digest: Digest,
        chunks: impl Stream<Item = Result<Bytes>>,
    ) -> Result<u64> {
        let mut writer =
            BufWriter::with_capacity(self.store.clone(), path(digest), Self::PART_BYTES)
                .with_max_concurrency(2);
        let mut chunks = std::pin::pin!(chunks);
        let copy = async {
            let (mut hasher, mut size) = (Hasher::default(), 0);
            while let Some(chunk) = chunks.try_next().await? {
                size += chunk.len() as u64;
                require!(
                    size <= Self::MAX_BYTES,
                    TooLarge,
                    "a file may have {} GiB at most",
                    Self::MAX_BYTES >> 30
                );
                hasher.update(&chunk);
                writer.put(chunk).await?;
            }
            let actual = hasher.finish();
            require!(
                actual == digest,
                DigestMismatch,
                "the bytes sent as {digest} hash to {actual}"
            );
            Ok(size)
        };
        let copied: Result<u64> = copy.await;
        match copied {
            Ok(_) => writer.shutdown().await?,
            Err(_) => writer.abort().await?,
        }
        copied
    }

    /// Waits for the store, and leaves the work of reading a local file and of hashing.
    pub async fn fetch(&self, digest: Digest) -> Result<Unchecked> {
        Self::receive(digest, self.find(digest).await?).await
    }

    async fn receive(digest: Digest, found: GetResult) -> Result<Unchecked> {
        let size = found.meta.size;
        require!(size <= Self::MAX_WHOLE_BYTES, Damaged, "{}", altered(digest));
        let source = match found.payload {
            GetResultPayload::File(file, _) => Source::File(file, size),
            GetResultPayload::Stream(_) => Source::Fetched(found.bytes().await?),
        };
        Ok(Unchecked { digest, source })
    }

    pub async fn get(&self, digest: Digest) -> Result<Bytes> {
        Self::read_whole(digest, self.find(digest).await?).await
    }

    async fn read_whole(digest: Digest, found: GetResult) -> Result<Bytes> {
        let unchecked = Self::receive(digest, found).await?;
        spawn_blocking(|| unchecked.check()).await?
    }

    /// A blob of any size, with that size. Damage is an error here if the blob is small, and
    /// otherwise takes the place of its last chunk.
    pub async fn stream(&self, digest: Digest) -> Result<(u64, BoxStream<'static, Result<Bytes>>)> {
        let found = self.find(digest).await?;
        let size = found.meta.size;
        if size <= Self::PART_BYTES as u64 {
            let bytes = Self::read_whole(digest, found).await?;
            return Ok((size, stream::iter([Ok(bytes)]).boxed()));
        }
        let (mut hasher, mut seen) = (Hasher::default(), 0);
        let chunks = found.into_stream().map(move |chunk| {
            let chunk = chunk?;
            hasher.update(&chunk);
            seen += chunk.len() as u64;
            require!(
                seen < size || hasher.clone().finish() == digest,
                Damaged,
                "{}",
                altered(digest)
            );
            Ok(chunk)
        });
        Ok((size, chunks.boxed()))
    }

    /// Hashes a blob of any size, and returns that size if it is intact.
    pub async fn verify(&self, digest: Digest) -> Result<u64> {
        let found = self.find(digest).await?;
        let (actual, size) = match found.payload {
            GetResultPayload::File(file, _) => spawn_blocking(|| Digest::of_reader(file)).await??,
            GetResultPayload::Stream(mut chunks) => {
                let mut hasher = Hasher::default();
                while let Some(chunk) = chunks.try_next().await? {
                    hasher.update(chunk);
                }
                (hasher.finish(), found.meta.size)
            }
        };
        if actual == digest { Ok(size) } else { Err(altered(digest).into()) }
    }

    pub async fn exists(&self, digest: Digest) -> Result<bool> {
        match self.store.head(&path(digest)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub async fn delete(&self, digest: Digest) -> Result<()> {
        match self.store.delete(&path(digest)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    async fn find(&self, digest: Digest) -> Result<GetResult> {
        self.store.get(&path(digest)).await.map_err(|error| match error {
            object_store::Error::NotFound { .. } => {
                problem!(Damaged, "{digest} is missing from the object store; {REMEDY}").into()
            }
            other => Error::Store(other),
        })
    }
}

const REMEDY: &str = "publish the same files again to restore it";

fn altered(digest: Digest) -> Problem {
    problem!(Damaged, "the stored bytes of {digest} no longer match that digest; {REMEDY}")
}

/// A folder for each first byte keeps a local store's folders small.
fn path(digest: Digest) -> Path {
    let hex = digest.hex();
    Path::from_iter(["sha256", &hex[..2], &hex])
}
