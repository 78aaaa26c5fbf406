//! The operations of a shard.

use bytes::Bytes;
use reqwest::Method;

use super::{Client, Result};
use crate::*;

impl Client {
    pub async fn join_job(&self, join: &JoinJob) -> Result<Assignment> {
        self.post("/v1/jobs", join).await
    }

    pub async fn finish_shard(&self, job: i64, done: &ShardDone) -> Result<JobProgress> {
        self.post(&format!("/v1/jobs/{job}/shards"), done).await
    }

    /// However many shards ask, the job makes one release.
    pub async fn release_job(&self, job: i64, promotion: &Promotion) -> Result<ReleaseReply> {
        self.post(&format!("/v1/jobs/{job}/release"), promotion).await
    }

    pub async fn upload_flight(&self, job: i64, packed: Bytes) -> Result<Run> {
        let path = format!("/v1/jobs/{job}/flights");
        self.call(|| self.request(Method::POST, &path).body(packed.clone())).await
    }

    /// The caller checks the bytes against their digest.
    pub async fn unchecked_blob(&self, digest: Digest) -> Result<Bytes> {
        self.bytes(&format!("/v1/blobs/{digest}")).await
    }
}
