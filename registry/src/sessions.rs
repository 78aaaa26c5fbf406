//! Browsers' sessions, so that no cookie has to hold a token.

use paxcast_api::Digest;

use crate::tokens::random_secret;
use crate::{Caller, Registry, Result, db};

const HOURS: i32 = 12;

impl Registry {
    /// Trades a token for a session's secret.
    pub async fn open_session(&self, token: &str) -> Result<String> {
        if let (_, Some(lapse)) = self.identify(token).await? {
            return Err(lapse.into());
        }
        let secret = random_secret();
        db::sessions::insert(&self.pool, Digest::of(&secret), Digest::of(token), HOURS).await?;
        Ok(secret)
    }

    /// `None` once the session or its token has ended.
    pub async fn resume_session(&self, secret: &str) -> Result<Option<Caller>> {
        let Some(token) = db::sessions::token_hash(&self.pool, Digest::of(secret)).await? else {
            return Ok(None);
        };
        let (caller, lapse) = self.identify_by_hash(token, true).await?;
        Ok(lapse.is_none().then_some(caller))
    }

    pub async fn close_session(&self, secret: &str) -> Result<()> {
        Ok(db::sessions::delete(&self.pool, Digest::of(secret)).await?)
    }
}
