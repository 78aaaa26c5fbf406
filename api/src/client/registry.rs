//! The operations on versions, releases and tokens.

use std::path::Path;

use bytes::Bytes;
use http::Method;
use reqwest::multipart::{Form, Part};

use super::{Client, NO_QUERY, Result};
use crate::*;

pub(super) fn version_path(id: VersionId) -> String {
    format!("/v1/versions/{}/{}", id.scope, id.version)
}

impl Client {
    /// Publishes versions, with the bytes that the server does not have yet.
    pub async fn publish(
        &self,
        versions: &[NewVersion],
        blobs: &[(Digest, Bytes)],
    ) -> Result<PublishReply> {
        let list = serde_json::to_vec(versions).map_err(|error| problem!(Invalid, "{error}"))?;
        let list = Bytes::from(list);
        let part = |bytes: &Bytes| Part::stream_with_length(bytes.clone(), bytes.len() as u64);
        let form = || {
            let form = Form::new().percent_encode_noop().part("versions", part(&list));
            blobs
                .iter()
                .fold(form, |form, (digest, bytes)| form.part(digest.to_string(), part(bytes)))
        };
        self.call(|| self.request(Method::POST, "/v1/versions").multipart(form())).await
    }

    /// Those of the digests whose bytes the server lacks.
    pub async fn missing_blobs(&self, digests: Vec<Digest>) -> Result<Vec<Digest>> {
        Ok(self.post::<Digests>("/v1/blobs/missing", &Digests { digests }).await?.digests)
    }

    /// Streams a file of any size to the store.
    pub async fn upload(&self, digest: Digest, path: &Path) -> Result<Blob> {
        self.send_file(Method::PUT, &format!("/v1/blobs/{digest}"), path).await
    }

    pub async fn versions(
        &self,
        filter: &VersionFilter,
        limit: Option<usize>,
    ) -> Result<Vec<VersionSummary>> {
        self.list("/v1/versions", filter, limit).await
    }

    pub async fn version(&self, id: VersionId) -> Result<Version> {
        self.get(&version_path(id), NO_QUERY).await
    }

    pub async fn annotate(&self, id: VersionId, change: &Annotate) -> Result<Annotations> {
        self.call(|| self.request(Method::PATCH, &version_path(id)).json(change)).await
    }

    pub async fn compare(&self, a: VersionId, b: VersionId) -> Result<Comparison> {
        self.get("/v1/compare", &CompareQuery { a, b }).await
    }

    /// One of a version's files, checked against its digest.
    pub async fn file(&self, id: VersionId, digest: Digest) -> Result<Bytes> {
        let bytes = self.bytes(&format!("{}/files/{digest}", version_path(id))).await?;
        require!(
            Digest::of(&bytes) == digest,
            Damaged,
            "the downloaded bytes do not match {digest}"
        );
        Ok(bytes)
    }

    pub async fn download_file(&self, id: VersionId, digest: Digest, to: &Path) -> Result<()> {
        self.download(&format!("{}/files/{digest}", version_path(id)), Some(digest), to).await
    }

    pub async fn datasets(&self, limit: Option<usize>) -> Result<Vec<Dataset>> {
        self.list("/v1/datasets", NO_QUERY, limit).await
    }

    pub async fn download_dataset(&self, digest: Digest, to: &Path) -> Result<()> {
        self.download(&format!("/v1/datasets/{digest}/content"), Some(digest), to).await
    }

    pub async fn channels(&self) -> Result<Vec<ChannelSummary>> {
        self.list("/v1/channels", NO_QUERY, None).await
    }

    pub async fn routes(&self, id: ReleaseId, limit: Option<usize>) -> Result<Vec<Route>> {
        let path = format!("/v1/channels/{}/routes", id.channel);
        self.list(&path, &RoutesQuery { release: id.release }, limit).await
    }

    /// Newest first.
    pub async fn releases(&self, channel: Channel, limit: Option<usize>) -> Result<Vec<Release>> {
        self.list(&format!("/v1/channels/{channel}/releases"), NO_QUERY, limit).await
    }

    pub async fn promote(&self, channel: Channel, promotion: &Promotion) -> Result<ReleaseReply> {
        self.post(&format!("/v1/channels/{channel}/releases"), promotion).await
    }

    pub async fn rollback(&self, channel: Channel, rollback: &Rollback) -> Result<ReleaseReply> {
        self.post(&format!("/v1/channels/{channel}/rollback"), rollback).await
    }

    pub async fn diff(&self, from: ReleaseId, to: ReleaseId) -> Result<Diff> {
        self.get("/v1/diff", &DiffQuery { from, to }).await
    }

    pub async fn resolve(&self, key: Lookup, query: &ResolveQuery) -> Result<Resolution> {
        self.get(&format!("/v1/resolve/{key}"), query).await
    }

    pub async fn predict(&self, batch: &Batch<PredictItem>) -> Result<BatchReply<Prediction>> {
        self.post("/v1/predict", batch).await
    }

    pub async fn issue_token(&self, token: &NewToken) -> Result<IssuedToken> {
        self.post("/v1/tokens", token).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.list("/v1/tokens", NO_QUERY, None).await
    }

    pub async fn revoke_token(&self, id: i64) -> Result<Token> {
        self.call(|| self.request(Method::DELETE, &format!("/v1/tokens/{id}"))).await
    }
}
