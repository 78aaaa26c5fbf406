//! Keeps `gc` from freeing bytes that a change is about to rely on.
//!
//! `gc` deletes an object only under an exclusive lock, and only while no row names it. A change
//! takes that lock shared and then looks for its objects: it either finds them gone, or commits its
//! rows before `gc` can look. No grace period is involved.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{Digest, EventKind, require};
use serde_json::json;

use crate::{Blobs, Change, Event, Result, db};

impl Change<'_> {
    /// Records blobs, by their sizes, as in use. Returns the log's entries for those that had been
    /// freed. Call it before locking a scope, a channel or the log.
    pub async fn rely_on(
        &mut self,
        blobs: &Blobs,
        sizes: &BTreeMap<Digest, u64>,
    ) -> Result<Vec<Event>> {
        db::blobs::hold(self.db()).await?;
        let new = db::blobs::record_use(self.db(), sizes).await?;
        let check = |digest: Digest| async move {
            require!(
                blobs.exists(digest).await?,
                BlobMissing,
                "the bytes of {digest} were freed a moment ago; send them again"
            );
            Ok::<_, crate::Error>(())
        };
        stream::iter(new.clone()).map(check).buffer_unordered(32).try_collect::<()>().await?;
        let restored = db::blobs::unfree(self.db(), &new).await?;
        Ok(restored
            .into_iter()
            .map(|digest| Event::new(EventKind::BlobRestored, digest, json!({})))
            .collect())
    }
}
