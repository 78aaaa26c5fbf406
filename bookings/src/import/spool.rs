//! A file is read more than once, and Parquet from its end, so it waits on this machine.

use std::fs::File;
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use paxcast_api::{Digest, Hasher};
use paxcast_registry::Result;
use tokio::io::{AsyncWriteExt, BufWriter};

/// It has no name, so that it goes with the process.
pub struct Spooled {
    file: File,
    pub digest: Digest,
    pub size: u64,
}

impl Spooled {
    pub async fn receive(folder: &Path, body: impl Stream<Item = Result<Bytes>>) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)?;
        let mut out = BufWriter::with_capacity(1 << 20, tokio::fs::File::from(file.try_clone()?));
        let (mut body, mut hasher, mut size) = (std::pin::pin!(body), Hasher::default(), 0);
        while let Some(chunk) = body.try_next().await? {
            hasher.update(&chunk);
            size += chunk.len() as u64;
            out.write_all(&chunk).await?;
        }
        out.flush().await?;
        Ok(Self { file, digest: hasher.finish(), size })
    }

    pub async fn of_written(mut file: File) -> Result<Self> {
        let hash = move || {
            file.rewind()?;
            Digest::of_reader(&file).map(|(digest, size)| Self { file, digest, size })
        };
        Ok(tokio::task::spawn_blocking(hash).await??)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }
}
