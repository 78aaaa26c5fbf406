//! Follows the log's hashes from entry to entry. The server, the CLI and bundles all use this.

use paxcast_api::{Checkpoint, Digest, Finding, LogEntry};

use crate::finding;

#[derive(Default)]
pub struct Chain {
    pub seq: i64,
    pub head: Digest,
    pub findings: Vec<Finding>,
    checkpoint: Option<Checkpoint>,
}

impl Chain {
    /// From the log's start. With a checkpoint, the chain must pass through it.
    pub fn new(checkpoint: Option<Checkpoint>) -> Self {
        Self {
            findings: checkpoint
                .iter()
                .filter_map(|checkpoint| crate::check_signature(checkpoint).err())
                .collect(),
            checkpoint,
            ..Self::default()
        }
    }

    pub fn push(&mut self, entry: &LogEntry) {
        let subject = || format!("log entry {}", entry.seq);
        if entry.seq != self.seq + 1 || entry.previous != self.head {
            self.findings.push(finding(
                subject(),
                format!("does not follow entry {}: one was removed, moved or replaced", self.seq),
            ));
        }
        if entry.computed_hash() != entry.hash {
            self.findings.push(finding(subject(), "does not match its hash"));
        }
        self.advance(entry.seq, entry.hash);
    }

    /// Steps over an entry of which only the digest of its body is shown.
    pub fn skip(&mut self, body: Digest) {
        self.advance(self.seq + 1, LogEntry::link(self.head, body));
    }

    fn advance(&mut self, seq: i64, hash: Digest) {
        (self.seq, self.head) = (seq, hash);
        if self
            .checkpoint
            .take_if(|checkpoint| checkpoint.seq == seq)
            .is_some_and(|checkpoint| checkpoint.hash != hash)
        {
            self.findings.push(finding(
                "checkpoint",
                format!("entry {seq} is not the one that was signed: the log was rewritten"),
            ));
        }
    }

    pub fn finish(mut self) -> Vec<Finding> {
        if let Some(checkpoint) = self.checkpoint.filter(|checkpoint| checkpoint.seq > 0) {
            self.findings.push(finding(
                "checkpoint",
                format!(
                    "the log has no entry {}, which was signed: it was shortened",
                    checkpoint.seq
                ),
            ));
        }
        self.findings
    }
}
