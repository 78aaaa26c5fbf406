//! Issuing, revoking and recognising tokens.

use std::collections::HashMap;

use arc_swap::ArcSwap;
use chrono::Utc;
use paxcast_api::{
    Digest, EventKind, IssuedToken, NewToken, Problem, Token, check_text, problem, require,
};
use serde_json::json;
use tokio::sync::Mutex;

use crate::{Caller, Event, Registry, Result, db};

const PREFIX: &str = "pax_";
const SECRET_BYTES: usize = 32;

/// Every token by its hash, so that a request costs no query.
#[derive(Default)]
pub(crate) struct KnownTokens {
    by_hash: ArcSwap<HashMap<Digest, Token>>,
    /// The last log entry about tokens that `by_hash` reflects.
    generation: Mutex<i64>,
}

pub(crate) fn random_secret() -> String {
    hex::encode(rand::random::<[u8; SECRET_BYTES]>())
}

impl Registry {
    pub async fn issue_token(&self, caller: &Caller, new: NewToken) -> Result<IssuedToken> {
        check_text("the owner", &new.owner, 128)?;
        require!(
            new.expires_at.is_none_or(|at| at.0 > Utc::now()),
            Invalid,
            "the token would already have expired"
        );
        let mut change = self.begin(caller).await?;
        if let Some(Token { id, .. }) = change.earlier_reply(&new).await? {
            Err(problem!(
                Conflict,
                "this request already issued token {id}, whose secret is not kept; revoke it and issue another"
            ))?;
        }
        // The secret is random and long, so a fast hash protects it as well as a slow one.
        let secret = format!("{PREFIX}{}", random_secret());
        let hash = Digest::of(&secret);
        let NewToken { owner, role, expires_at } = new;
        let owner = owner.trim().to_owned();
        let detail = json!({ "role": role, "expires_at": expires_at, "hash": hash, "issuer_token": caller.token });
        let (id, issued_at) =
            change.log(vec![Event::new(EventKind::TokenIssued, &owner, detail)]).await?;
        let issued_by = caller.owner.clone();
        let token = Token { id, owner, role, issued_by, issued_at, expires_at, revoked_at: None };
        db::tokens::insert(change.db(), &token, hash, caller.token).await?;
        Ok(IssuedToken { token: secret, details: change.commit(token).await? })
    }

    pub async fn revoke_token(&self, caller: &Caller, id: i64) -> Result<Token> {
        let mut change = self.begin(caller).await?;
        let token = db::tokens::lock(change.db(), id).await?;
        let mut token = token.ok_or_else(|| {
            problem!(NotFound, "there is no token {id}; `paxcast token list` shows them")
        })?;
        if token.revoked_at.is_none() {
            let event = Event::new(EventKind::TokenRevoked, &token.owner, json!({ "id": id }));
            let (_, at) = change.log(vec![event]).await?;
            db::tokens::revoke(change.db(), id, at).await?;
            token.revoked_at = Some(at);
        }
        let token = change.commit(token).await?;
        self.refresh_tokens().await?;
        Ok(token)
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(db::tokens::all(&self.pool).await?.into_iter().map(|row| row.token).collect())
    }

    /// Whose token this is, and why it is no longer good, if it is not.
    pub(crate) async fn identify(&self, secret: &str) -> Result<(Caller, Option<Problem>)> {
        self.identify_by_hash(Digest::of(secret), secret.len() == PREFIX.len() + 2 * SECRET_BYTES)
            .await
    }

    pub(crate) async fn identify_by_hash(
        &self,
        hash: Digest,
        well_formed: bool,
    ) -> Result<(Caller, Option<Problem>)> {
        let known = &self.shared.tokens.by_hash;
        if well_formed && !known.load().contains_key(&hash) {
            // It may have been issued elsewhere a moment ago.
            self.refresh_tokens().await?;
        }
        let known = known.load();
        let token = known.get(&hash).ok_or_else(|| {
            problem!(Unauthenticated, "this token is unknown; ask an admin for one")
        })?;
        let expired = token.expires_at.filter(|at| at.0 <= Utc::now()).map(|_| "has expired");
        let lapse = token.revoked_at.map(|_| "was revoked").or(expired);
        let caller = Caller {
            owner: token.owner.clone(),
            role: token.role,
            token: Some(token.id),
            idempotency_key: None,
        };
        Ok((
            caller,
            lapse
                .map(|why| problem!(Unauthenticated, "this token {why}; ask an admin for another")),
        ))
    }

    pub(crate) async fn refresh_tokens(&self) -> Result<()> {
        let known = &self.shared.tokens;
        let current = db::tokens::generation(&self.pool).await?;
        let mut generation = known.generation.lock().await;
        if *generation < current {
            let rows = db::tokens::all(&self.pool).await?;
            known.by_hash.store(
                rows.into_iter().map(|row| (row.hash, row.token)).collect::<HashMap<_, _>>().into(),
            );
            *generation = current;
        }
        Ok(())
    }
}
