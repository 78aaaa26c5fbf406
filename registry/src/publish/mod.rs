//! Publishing: check each version, store its bytes, then number and log them all at once.

mod check;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use bytes::Bytes;
pub(crate) use check::Accepted;
use check::Available;
use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{
    Digest, EventKind, NewVersion, Problem, PublishReply, Published, VersionId, require,
};
use serde_json::json;

use crate::annotations::{annotated, apply};
use crate::{Caller, Change, Error, Event, Registry, Result, db};

/// Versions in progress at once: enough to hide the wait for the disk or S3.
const CONCURRENCY: usize = 16;

impl Registry {
    /// `attached` holds bytes under digests that the caller has computed.
    /// A version that is refused fails alone and leaves nothing behind.
    pub async fn publish(
        &self,
        caller: &Caller,
        versions: Vec<NewVersion>,
        attached: HashMap<Digest, Bytes>,
    ) -> Result<PublishReply> {
        let limit = NewVersion::MAX_BATCH;
        require!(
            versions.len() <= limit,
            TooLarge,
            "a request may publish {limit} versions at most"
        );
        let request = Digest::of(serde_json::to_vec(&versions).unwrap_or_default());
        let needed: Vec<_> = versions.iter().flat_map(NewVersion::blobs).collect();
        let available =
            Available { attached, stored: db::blobs::sizes(&self.pool, &needed).await? };
        let checked: Vec<_> =
            versions.into_iter().map(|new| Accepted::new(new, &available)).collect();
        let known = db::versions::with_content(&self.pool, checked.iter().flatten()).await?;

        let written = Mutex::new(HashSet::new());
        let admit = |version: Result<Accepted, Problem>| async {
            let admitted = async {
                let version = version?;
                if !known.contains_key(&(version.new.scope, version.content)) {
                    self.try_out(&version.new.manifest, &available).await?;
                }
                self.store_attached(&version.new, &available, &written).await?;
                Ok(version)
            };
            match admitted.await {
                Err(Error::Refused(problem)) => Ok(Err(problem)),
                other => other.map(Ok),
            }
        };
        let admitted: Vec<_> =
            stream::iter(checked).map(admit).buffered(CONCURRENCY).try_collect().await?;

        let mut change = self.begin(caller).await?;
        if let Some(reply) = change.earlier_reply(&request).await? {
            return Ok(reply);
        }
        let used = admitted.iter().flatten().flat_map(|version| version.new.blobs());
        let used = used.filter_map(|digest| Some((digest, available.size(digest)?))).collect();
        let restored = change.rely_on(&self.blobs, &used).await?;
        let results = register(&mut change, &caller.owner, &admitted, restored).await?;
        change.commit(PublishReply { results: results.into_iter().map(Into::into).collect() }).await
    }

    /// A failed write fails the whole request, so one version may rely on another's.
    async fn store_attached(
        &self,
        version: &NewVersion,
        available: &Available,
        written: &Mutex<HashSet<Digest>>,
    ) -> Result<()> {
        let attached =
            version.blobs().into_iter().filter_map(|d| Some((d, available.attached.get(&d)?)));
        let first =
            attached.filter(|(digest, _)| written.lock().is_ok_and(|mut all| all.insert(*digest)));
        let puts = first.map(|(digest, bytes)| self.blobs.put(digest, bytes.clone()));
        futures::future::try_join_all(puts).await.map(drop)
    }
}

async fn register(
    change: &mut Change<'_>,
    owner: &str,
    admitted: &[Result<Accepted, Problem>],
    mut events: Vec<Event>,
) -> Result<Vec<Result<Published, Problem>>> {
    let accepted = || admitted.iter().flatten();

    let scopes: Vec<_> = accepted().map(|version| version.new.scope).collect();
    let mut counters = db::versions::lock_scopes(change.db(), &scopes).await?;
    let mut known = db::versions::with_content(change.db(), accepted()).await?;
    let (mut created, mut edited) = (Vec::new(), HashSet::new());

    let mut number = |version| -> Result<Published, Problem> {
        let &Accepted { ref new, content, digest, .. } = version;
        let (scope, counter) = (new.scope, counters.entry(new.scope).or_default());
        let existing = known.get(&(scope, content));
        let is_new = existing.is_none();
        let mut row = existing.cloned().unwrap_or_else(|| db::versions::Known {
            version: counter.last_version + 1,
            digest,
            ..Default::default()
        });
        let id = VersionId { scope, version: row.version };
        let annotations = apply(row.annotations.clone(), &new.annotations)?;
        if is_new {
            counter.last_version = id.version;
            created.push((id, version));
            let detail = json!({ "digest": digest, "hash_only": new.hash_only });
            events.push(Event::new(EventKind::VersionPublished, id, detail));
        } else if counter.latest != id.version {
            events.push(Event::new(
                EventKind::VersionRepublished,
                id,
                json!({ "digest": row.digest }),
            ));
        }
        counter.latest = id.version;
        if annotations != row.annotations {
            events.push(annotated(id, &annotations));
            edited.insert((scope, content));
            row.annotations = annotations;
        }
        let published =
            Published { scope, version: id.version, digest: row.digest, created: is_new };
        known.insert((scope, content), row);
        Ok(published)
    };
    let results =
        admitted.iter().map(|version| number(version.as_ref().map_err(Clone::clone)?)).collect();
    if events.is_empty() {
        return Ok(results);
    }
    let edited: Vec<_> = (known.into_iter().filter(|(key, _)| edited.contains(key)))
        .map(|((scope, _), row)| (VersionId { scope, version: row.version }, row.annotations))
        .collect();
    db::datasets::add(
        change.db(),
        created.iter().flat_map(|(_, v)| &v.new.manifest.datasets).collect(),
    )
    .await?;
    db::versions::add_manifests(change.db(), &created).await?;
    db::versions::set_counters(change.db(), &counters).await?;
    let (_, at) = change.log(events).await?;
    db::versions::insert(change.db(), &created, owner, at).await?;
    db::versions::set_annotations(change.db(), &edited).await?;
    Ok(results)
}
