//! Datasets, and files too large to travel with their version.

use bytes::Bytes;
use futures::Stream;
use paxcast_api::{Blob, Dataset, Digest, EventKind, Page, Paging, problem};
use serde_json::json;

use crate::{Caller, Event, Registry, Result, db};

impl Registry {
    pub async fn datasets(&self, paging: &Paging) -> Result<Page<Dataset>> {
        let rows = db::datasets::list(&self.pool, None, paging.after()?, paging.rows()).await?;
        Ok(paging.page(rows, |dataset| dataset.digest))
    }

    pub async fn dataset(&self, digest: Digest) -> Result<Dataset> {
        let found = db::datasets::list(&self.pool, Some(digest), None, 1).await?.pop();
        Ok(found.ok_or_else(|| problem!(NotFound, "no dataset has the digest {digest}"))?)
    }

    pub async fn missing_blobs(&self, mut digests: Vec<Digest>) -> Result<Vec<Digest>> {
        let stored = db::blobs::sizes(&self.pool, &digests).await?;
        digests.retain(|digest| !stored.contains_key(digest));
        Ok(digests)
    }

    pub async fn upload(
        &self,
        caller: &Caller,
        digest: Digest,
        chunks: impl Stream<Item = Result<Bytes>>,
    ) -> Result<Blob> {
        let size = self.blobs.put_stream(digest, chunks).await?;
        let mut change = self.begin(caller).await?;
        let mut events = change.rely_on(&self.blobs, &[(digest, size)].into()).await?;
        events.push(Event::new(EventKind::BlobStored, digest, json!({ "size": size })));
        change.log(events).await?;
        change.commit(Blob { digest, size }).await
    }
}
