//! Evidence bundles: a ZIP archive that proves a version, release or run with no server at hand.
//!
//! `evidence.json` names the subject and holds a signed checkpoint. `log.jsonl` has a line for each
//! entry from the first that matters up to the checkpoint: the entry itself, or for one that is
//! somebody else's business, only the digest of its body. All else lies in `objects/` under its
//! SHA-256, and is reached from those entries.

mod check;
mod write;

pub use check::{BundleReport, check};
use paxcast_api::{Checkpoint, Digest, Subject};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const COVER: &str = "evidence.json";
const LOG: &str = "log.jsonl";

#[derive(Serialize, Deserialize)]
struct Cover {
    format: u32,
    subject: Subject,
    checkpoint: Checkpoint,
    with_bytes: bool,
    /// Bytes that the server no longer had, or never stored.
    absent: Vec<Digest>,
}

fn object(digest: Digest) -> String {
    format!("objects/{}", digest.hex())
}
