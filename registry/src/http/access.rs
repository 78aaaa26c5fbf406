//! Who may call a route. A handler states its permission by taking `Allowed<Permission>`.

use std::marker::PhantomData;
use std::ops::Deref;

use axum::extract::{FromRef, FromRequestParts};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use paxcast_api::client::IDEMPOTENCY_KEY;
use paxcast_api::{Permission, check_text, problem};

use crate::{Caller, Error, Registry, Result};

pub trait Needs {
    const PERMISSION: Permission;
}

macro_rules! permissions {
    ($($name:ident),+) => {$(
        pub struct $name;

        impl Needs for $name {
            const PERMISSION: Permission = Permission::$name;
        }
    )+};
}

permissions!(Read, Publish, Release, Approve, ReadData, Audit, Administer);

/// A caller whose role has the permission `P`.
pub struct Allowed<P>(pub Caller, PhantomData<fn() -> P>);

impl<P> Deref for Allowed<P> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}

impl<P: Needs, S: Sync> FromRequestParts<S> for Allowed<P>
where
    Registry: FromRef<S>,
{
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Ok(Self(admit(parts, &Registry::from_ref(state), P::PERMISSION).await?, PhantomData))
    }
}

async fn admit(parts: &Parts, registry: &Registry, permission: Permission) -> Result<Caller> {
    // Only the process that hosts the router can put a caller into a request.
    let (mut caller, lapse) = match parts.extensions.get::<Caller>() {
        Some(host) => (host.clone(), None),
        None => registry.identify(bearer(parts)?).await?,
    };
    let route =
        || format!("{} {}", parts.method, parts.uri.path()).chars().take(256).collect::<String>();
    match lapse {
        // A forecast job with an old token would flood the log.
        Some(problem) if permission == Permission::Read => return Err(problem.into()),
        Some(problem) => return Err(registry.refuse(&caller, route(), problem).await),
        None => {}
    }
    registry.demand(&caller, permission, route).await?;
    if let Some(key) = parts.headers.get(IDEMPOTENCY_KEY) {
        let key = String::from_utf8_lossy(key.as_bytes());
        check_text("the idempotency key", &key, 256)?;
        caller.idempotency_key = Some(key.into());
    }
    Ok(caller)
}

fn bearer(parts: &Parts) -> Result<&str> {
    let header =
        parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match header {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => Ok(secret.trim()),
        _ => Err(problem!(
            Unauthenticated,
            "send a token as `Authorization: Bearer ...`; `paxcast token create` issues one"
        )
        .into()),
    }
}
