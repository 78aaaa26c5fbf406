//! A transaction that is logged and safe to repeat.

use paxcast_api::{Digest, EventKind, LogEntry, Permission, Role, Time, problem, require};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::{PgConnection, Postgres, Transaction};

use crate::{Registry, Result, db};

/// Who asks.
#[derive(Debug, Clone)]
pub struct Caller {
    pub owner: String,
    pub role: Role,
    /// `None` for the in-process CLI and for the server itself.
    pub token: Option<i64>,
    pub idempotency_key: Option<String>,
}

impl Caller {
    /// The server acting by itself.
    pub fn system(name: impl Into<String>) -> Self {
        Self { owner: name.into(), role: Role::Publisher, token: None, idempotency_key: None }
    }
}

/// What a log entry says.
pub struct Event {
    pub kind: EventKind,
    pub subject: String,
    pub detail: Value,
}

impl Event {
    pub fn new(kind: EventKind, subject: impl ToString, detail: Value) -> Self {
        Self { kind, subject: subject.to_string(), detail }
    }
}

pub struct Change<'a> {
    tx: Transaction<'static, Postgres>,
    caller: &'a Caller,
    claimed_key: Option<&'a str>,
}

impl Registry {
    pub async fn begin<'a>(&self, caller: &'a Caller) -> Result<Change<'a>> {
        Ok(Change { tx: self.pool.begin().await?, caller, claimed_key: None })
    }

    /// A transaction for reading, in which the database stands still.
    pub async fn begin_snapshot(&self) -> Result<Transaction<'static, Postgres>> {
        Ok(self.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?)
    }

    /// Refuses, on the record, unless the caller's role has the permission.
    pub async fn demand(
        &self,
        caller: &Caller,
        permission: Permission,
        subject: impl FnOnce() -> String,
    ) -> Result<()> {
        if caller.role.allows(permission) {
            return Ok(());
        }
        let why = format!("the role {} lacks the permission {permission}", caller.role);
        Err(self
            .refuse(caller, subject(), problem!(Forbidden, "{why}; use a token of another role"))
            .await)
    }

    /// Puts a refusal on the record.
    pub(crate) async fn refuse(
        &self,
        caller: &Caller,
        subject: impl ToString,
        problem: paxcast_api::Problem,
    ) -> crate::Error {
        let event = Event::new(
            EventKind::AccessRefused,
            subject,
            serde_json::json!({ "why": problem.message }),
        );
        self.record(caller, event).await.err().unwrap_or(problem.into())
    }

    /// Logs something that changes nothing else.
    pub async fn record(&self, caller: &Caller, event: Event) -> Result<()> {
        let mut change = self.begin(caller).await?;
        change.log(vec![event]).await?;
        change.commit(()).await
    }
}

impl Change<'_> {
    pub fn db(&mut self) -> &mut PgConnection {
        &mut self.tx
    }

    /// The reply that this request already got under the caller's idempotency key, if any.
    /// A try that is still in progress is waited for. Call it before taking any lock.
    pub async fn earlier_reply<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
    ) -> Result<Option<T>> {
        let Some(key) = self.caller.idempotency_key.as_deref() else { return Ok(None) };
        let request = Digest::of(serde_json::to_vec(request).unwrap_or_default());
        let owner = &self.caller.owner;
        let Some((earlier, reply)) =
            db::idempotency::claim(&mut self.tx, owner, key, request).await?
        else {
            self.claimed_key = Some(key);
            return Ok(None);
        };
        require!(
            earlier == request,
            IdempotencyKeyReused,
            "this idempotency key was used for another request; send a new one"
        );
        let reply = serde_json::from_value(reply);
        Ok(Some(
            reply.map_err(|_| problem!(Conflict, "this request has already been carried out"))?,
        ))
    }

    /// Appends to the log, and returns the last entry's number and the entries' time.
    ///
    /// The log stays locked until the commit, so call this after every step that can wait.
    pub async fn log(&mut self, events: Vec<Event>) -> Result<(i64, Time)> {
        let (mut seq, at, mut previous) = db::log::lock_head(&mut self.tx).await?;
        let chained = events.into_iter().map(|Event { kind, subject, detail }| {
            seq += 1;
            let (actor, kind) = (self.caller.owner.clone(), kind.to_string());
            let mut entry =
                LogEntry { seq, at, actor, kind, subject, detail, previous, hash: previous };
            entry.hash = entry.computed_hash();
            previous = entry.hash;
            entry
        });
        let entries: Vec<_> = chained.collect();
        db::log::append(&mut self.tx, &entries).await?;
        Ok((seq, at))
    }

    pub async fn commit<T: Serialize>(mut self, reply: T) -> Result<T> {
        if let Some(key) = self.claimed_key {
            let stored = serde_json::to_string(&reply).unwrap_or_default();
            db::idempotency::settle(&mut self.tx, &self.caller.owner, key, &stored).await?;
        }
        self.tx.commit().await?;
        Ok(reply)
    }
}
