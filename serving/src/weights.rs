//! Where weights come from, and the disk cache that spares a remote store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use paxcast_api::Digest;
use paxcast_api::client::Client;
use paxcast_registry::{Blobs, Result, Unchecked};
use quick_cache::sync::Cache;
use quick_cache::{Lifecycle, OptionsBuilder, Weighter};
use tokio::task::spawn_blocking;

pub enum WeightSource {
    Store(Blobs),
    Cached(Blobs, Arc<DiskCache>),
    /// A shard's.
    Server(Client),
}

impl WeightSource {
    pub async fn fetch(&self, digest: Digest) -> Result<Unchecked> {
        match self {
            Self::Store(blobs) => blobs.fetch(digest).await,
            Self::Server(client) => {
                Ok(Unchecked::fetched(digest, client.unchecked_blob(digest).await?))
            }
            Self::Cached(blobs, disk) => {
                let (reader, writer) = (disk.clone(), disk.clone());
                if let Some(bytes) = spawn_blocking(move || reader.get(digest)).await? {
                    metrics::counter!("paxcast_disk_cache_hits_total").increment(1);
                    return Ok(Unchecked::intact(bytes));
                }
                let bytes = blobs.get(digest).await?;
                Ok(Unchecked::intact(
                    spawn_blocking(move || {
                        // A full disk costs speed, not the forecast.
                        if let Err(error) = writer.put(digest, &bytes) {
                            tracing::debug!("cannot cache {digest}: {error}");
                        }
                        bytes
                    })
                    .await?,
                ))
            }
        }
    }
}

/// Files named by their digest, within a budget of bytes.
pub struct DiskCache {
    folder: Folder,
    sizes: Cache<Digest, u64, BySize, foldhash::fast::RandomState, Folder>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Digest, u64> for BySize {
    fn weight(&self, _: &Digest, size: &u64) -> u64 {
        (*size).max(1)
    }
}

#[derive(Clone)]
struct Folder(PathBuf);

impl Folder {
    fn file(&self, digest: Digest) -> PathBuf {
        self.0.join(digest.hex())
    }
}

impl Lifecycle<Digest, u64> for Folder {
    type RequestState = ();

    fn on_evict(&self, (): &mut (), digest: Digest, _: u64) {
        let _ = std::fs::remove_file(self.file(digest));
    }
}

impl DiskCache {
    /// Takes over what an earlier process left in the folder.
    pub fn open(folder: &Path, bytes: u64) -> std::io::Result<Self> {
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(4096)
            .weight_capacity(bytes)
            .build();
        let (options, folder) = (options.expect("both capacities are set"), Folder(folder.into()));
        let sizes = Cache::with_options(options, BySize, Default::default(), folder.clone());
        for entry in std::fs::read_dir(&folder.0)?.flatten() {
            if let (Ok(digest), Ok(file)) =
                (entry.file_name().to_string_lossy().parse(), entry.metadata())
            {
                sizes.insert(digest, file.len());
            }
        }
        Ok(Self { folder, sizes })
    }

    /// A copy that is damaged or half written counts as none.
    fn get(&self, digest: Digest) -> Option<Bytes> {
        self.sizes.get(&digest)?;
        let bytes = std::fs::read(self.folder.file(digest)).ok()?;
        (Digest::of(&bytes) == digest).then(|| bytes.into())
    }

    fn put(&self, digest: Digest, bytes: &[u8]) -> std::io::Result<()> {
        self.sizes.remove(&digest);
        let written = std::fs::write(self.folder.file(digest), bytes);
        self.sizes.insert(digest, bytes.len() as u64);
        written
    }
}
