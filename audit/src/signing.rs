//! Signed checkpoints. The key lies outside the database, out of its administrator's reach.

use std::io::Write;
use std::path::Path;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use hex::FromHex;
use paxcast_api::{Checkpoint, Finding, Time, problem};
use paxcast_registry::Result;
use sqlx::PgConnection;

use crate::{Auditor, finding};

/// A file of 64 hexadecimal digits, as `openssl rand -hex 32` prints them.
fn load(path: &Path) -> Result<SigningKey> {
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        file.as_file().sync_all()?;
        // If another process was first, its key is the one.
        let _ = file.persist_noclobber(path);
    }
    let seed = <[u8; 32]>::from_hex(std::fs::read_to_string(path)?.trim());
    Ok(SigningKey::from_bytes(&seed.map_err(|_| {
        problem!(Conflict, "the signing key's file must hold 64 hexadecimal digits")
    })?))
}

pub fn check_signature(checkpoint: &Checkpoint) -> Result<(), Finding> {
    let verified = || {
        let key =
            VerifyingKey::from_bytes(&<[u8; 32]>::from_hex(&checkpoint.public_key).ok()?).ok()?;
        let signature = Signature::from_bytes(&<[u8; 64]>::from_hex(&checkpoint.signature).ok()?);
        key.verify_strict(checkpoint.message().as_bytes(), &signature).ok()
    };
    verified().ok_or_else(|| finding("checkpoint", "its signature is not valid"))
}

impl Auditor {
    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        self.sign_head(&mut *self.registry().pool.acquire().await?).await
    }

    pub(crate) async fn sign_head(&self, db: &mut PgConnection) -> Result<Checkpoint> {
        let path = self.signing_key.clone();
        let path = path.ok_or_else(|| problem!(Conflict, "this server has no key to sign with; give it PAXCAST_SIGNING_KEY or PAXCAST_DATA_DIR"))?;
        let key = tokio::task::spawn_blocking(move || load(&path)).await??;
        let (seq, hash) = paxcast_registry::db::log::head(db).await?;
        let public_key = hex::encode(key.verifying_key().as_bytes());
        let unsigned = Checkpoint {
            seq,
            hash,
            at: Time(chrono::Utc::now()),
            public_key,
            signature: String::new(),
        };
        Ok(Checkpoint {
            signature: hex::encode(key.sign(unsigned.message().as_bytes()).to_bytes()),
            ..unsigned
        })
    }
}
