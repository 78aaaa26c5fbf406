//! The operations of auditors and approvers.

use std::path::Path;

use super::registry::version_path;
use super::{Client, NO_QUERY, Result, with_query};
use crate::*;

impl Client {
    /// Newest first, unless the filter says otherwise.
    pub async fn log(&self, filter: &LogFilter, limit: Option<usize>) -> Result<Vec<LogEntry>> {
        self.list("/v1/log", filter, limit).await
    }

    /// The next entries after one, oldest first.
    pub async fn log_after(&self, seq: i64) -> Result<Vec<LogEntry>> {
        let paging = Paging { cursor: Some(seq.to_string()), limit: Some(Paging::MAX_LIMIT) };
        Ok(self.get::<Page<LogEntry>>("/v1/log?oldest_first=true", &paging).await?.items)
    }

    pub async fn verify(&self) -> Result<Verification> {
        self.post("/v1/verify", &VerifyRequest::default()).await
    }

    pub async fn history(&self, key: Key, query: &HistoryQuery) -> Result<History> {
        self.get(&format!("/v1/lineage/history/{key}"), query).await
    }

    pub async fn trace(&self, key: Key, departure: Date, query: &RunQuery) -> Result<Trace> {
        self.get(&format!("/v1/lineage/trace/{key}/{departure}"), query).await
    }

    pub async fn impact(&self, digest: Digest) -> Result<Impact> {
        self.get(&format!("/v1/lineage/impact/{digest}"), NO_QUERY).await
    }

    pub async fn reproduce(
        &self,
        key: Key,
        departure: Date,
        query: &RunQuery,
    ) -> Result<Reproduction> {
        self.get(&format!("/v1/lineage/reproduce/{key}/{departure}"), query).await
    }

    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        self.get("/v1/checkpoint", NO_QUERY).await
    }

    pub async fn download_evidence(&self, query: &EvidenceQuery, to: &Path) -> Result<()> {
        self.download(&with_query("/v1/evidence", query)?, None, to).await
    }

    pub async fn collect(&self, collect: &Collect) -> Result<Collected> {
        self.post("/v1/gc", collect).await
    }

    pub async fn protect(&self, channel: Channel, switch: &Switch) -> Result<Switch> {
        self.put(&format!("/v1/channels/{channel}/protection"), switch).await
    }

    pub async fn quarantine(&self, id: VersionId, switch: &Switch) -> Result<Switch> {
        self.put(&format!("{}/quarantine", version_path(id)), switch).await
    }

    /// Newest first.
    pub async fn proposals(
        &self,
        filter: &ProposalFilter,
        limit: Option<usize>,
    ) -> Result<Vec<Proposal>> {
        self.list("/v1/proposals", filter, limit).await
    }

    pub async fn proposal(&self, proposal: i64) -> Result<ProposalDetails> {
        self.get(&format!("/v1/proposals/{proposal}"), NO_QUERY).await
    }

    pub async fn approve(&self, proposal: i64, approval: &Approval) -> Result<ReleaseReply> {
        self.post(&format!("/v1/proposals/{proposal}/approve"), approval).await
    }

    pub async fn reject(&self, proposal: i64, reason: &Reason) -> Result<Proposal> {
        self.post(&format!("/v1/proposals/{proposal}/reject"), reason).await
    }
}
