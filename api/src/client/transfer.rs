//! Streaming files of any size to and from the server.

use std::path::Path;

use http::Method;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;

use super::{Client, Result, decode, unreachable};
use crate::{Digest, Hasher, Problem, problem, require};

pub(super) fn file_problem(path: &Path, error: &std::io::Error) -> Problem {
    problem!(Invalid, "{}: {error}", path.display())
}

impl Client {
    pub(super) async fn send_file<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        file: &Path,
    ) -> Result<T> {
        let opened =
            tokio::fs::File::open(file).await.map_err(|error| file_problem(file, &error))?;
        require!(!file.is_dir(), Invalid, "{} is a folder", file.display());
        let chunks = tokio_util::io::ReaderStream::with_capacity(opened, 1 << 20);
        let request = self.request(method, path).body(reqwest::Body::wrap_stream(chunks));
        decode(self.send_once(request).await?).await
    }

    /// The file appears only once it is whole and has matched the digest.
    pub(super) async fn download(
        &self,
        path: &str,
        digest: Option<Digest>,
        to: &Path,
    ) -> Result<()> {
        let failed = |error: std::io::Error| file_problem(to, &error);
        let broken = |error| {
            problem!(
                Damaged,
                "the download broke off, or its bytes are damaged: {}",
                unreachable(&error)
            )
        };
        let mut response = self.send(|| self.request(Method::GET, path)).await?;
        let partial = tempfile::TempPath::try_from_path(to.with_added_extension("partial"))
            .map_err(failed)?;
        let mut file = tokio::fs::File::create(&partial).await.map_err(failed)?;
        let mut hasher = digest.map(|_| Hasher::default());
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            hasher.iter_mut().for_each(|hasher| hasher.update(&chunk));
            file.write_all(&chunk).await.map_err(failed)?;
        }
        file.flush().await.map_err(failed)?;
        require!(
            hasher.map(Hasher::finish) == digest,
            Damaged,
            "the downloaded bytes do not match their digest"
        );
        partial.persist(to).map_err(|error| failed(error.error))
    }
}
