//! Messages that could not be read, and reading them again.

use std::collections::BTreeMap;

use paxcast_api::*;
use paxcast_registry::{Caller, Event, Result};
use serde_json::json;

use super::db::{self, StoredReject};
use crate::Bookings;
use crate::import::{Mapping, TURN};

/// Each may have a mebibyte.
const RETRIED_AT_ONCE: i64 = 250;

impl Bookings {
    pub async fn rejects(&self, filter: &StreamFilter, paging: &Paging) -> Result<Page<Reject>> {
        let ids = paging.after()?.unwrap_or(0)..i64::MAX;
        let rows = db::rejects(
            &mut *self.registry.pool.acquire().await?,
            filter,
            ids,
            paging.rows(),
            4096,
        )
        .await?;
        let shown =
            |StoredReject { id, group, topic, partition, offset, reason, payload, .. }| Reject {
                id,
                group,
                topic,
                partition,
                offset,
                reason,
                payload: String::from_utf8_lossy(&payload).into(),
            };
        Ok(paging.page(rows.into_iter().map(shown).collect(), |reject| reject.id))
    }

    /// Each is read under its group's conditions. One that fails again is kept with its new reason.
    pub async fn retry_rejects(
        &self,
        caller: &Caller,
        filter: &StreamFilter,
        retry: Retry,
    ) -> Result<Consumed> {
        Mapping::parse(retry.mapping.as_deref().unwrap_or_default())?;
        let (mut total, mut ids) = (
            Consumed::default(),
            0..db::last_reject(&mut *self.registry.pool.acquire().await?).await?,
        );
        loop {
            let _turn = TURN.acquire().await;
            let mut change = self.registry.begin(caller).await?;
            crate::db::lock_state(change.db()).await?;
            let mut rows =
                db::rejects(change.db(), filter, ids.clone(), RETRIED_AT_ONCE, i32::MAX).await?;
            let Some(last) = rows.last() else { return Ok(total) };
            ids.start = last.id;
            let mut batches = BTreeMap::<_, Vec<_>>::new();
            for row in &mut rows {
                let payload = std::mem::take(&mut row.payload);
                let StoredReject {
                    cluster,
                    group,
                    topic,
                    partition,
                    offset,
                    conditions,
                    mapping,
                    from,
                    ..
                } = row.clone();
                let segment = Segment {
                    topic,
                    partition,
                    messages: vec![(offset, payload.len() as u32)],
                    payloads: payload,
                };
                let mapping = retry.mapping.clone().or(mapping);
                batches
                    .entry((cluster, group, conditions, mapping, from))
                    .or_default()
                    .push(segment);
            }
            for ((cluster, group, conditions, mapping, from), segments) in batches {
                let subscription =
                    Subscription { cluster, group, conditions, mapping, from: from.map(Time) };
                let batch = StreamBatch { subscription, segments, positions: Vec::new() };
                super::validate(&batch)?;
                total += super::store(&mut change, caller, batch).await?;
            }
            if retry.discard
                && let gone @ [_, ..] = &db::discard(change.db(), &rows).await?[..]
            {
                change
                    .log(vec![Event::new(
                        EventKind::RejectsDiscarded,
                        "bookings",
                        json!({ "messages": gone }),
                    )])
                    .await?;
            }
            change.commit(()).await?;
        }
    }
}
