//! Signing in, and the guards of pages and forms.

use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use maud::{Markup, html};
use paxcast_api::{Code, Digest, Permission, require};
use paxcast_registry::http::{Query, parse_form, read_body};
use paxcast_registry::{Caller, Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::widgets::link_to;
use crate::{Console, layout};

const COOKIE: &str = "paxcast_session";
const MAX_FORM_BYTES: usize = 64 << 10;

/// Someone who is signed in.
pub struct Visitor {
    pub caller: Caller,
    /// Shows that a form came from one of this session's pages.
    proof: String,
}

impl Visitor {
    pub fn may(&self, permission: Permission) -> bool {
        self.caller.role.allows(permission)
    }

    /// Refuses on the record, as the API does.
    pub async fn demand(
        &self,
        console: &Console,
        permission: Permission,
        subject: impl ToString,
    ) -> Result<()> {
        let subject = subject.to_string();
        console.registry.demand(&self.caller, permission, || subject).await
    }

    /// A form that changes something.
    pub fn form(&self, action: &str, fields: Markup) -> Markup {
        html! { form method="post" action=(action) { input type="hidden" name="proof" value=(self.proof); (fields) } }
    }
}

impl FromRequestParts<Console> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, Response> {
        let jar = CookieJar::from_headers(&parts.headers);
        let secret = jar.get(COOKIE).map_or("", Cookie::value);
        match console.registry.resume_session(secret).await.map_err(IntoResponse::into_response)? {
            Some(caller) => Ok(Self { caller, proof: Digest::of(format!("form {secret}")).hex() }),
            None => {
                let next =
                    if parts.method.is_safe() { parts.uri.to_string() } else { String::new() };
                Err(Redirect::to(&link_to("/console/sign-in", &[("next", &next)])).into_response())
            }
        }
    }
}

/// A signed-in visitor's form, from one of our own pages.
pub struct Submitted<T>(pub Visitor, pub T);

impl<T: DeserializeOwned> FromRequest<Console> for Submitted<T> {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Console) -> Result<Self, Response> {
        #[derive(Deserialize)]
        struct Proof {
            proof: Option<String>,
        }

        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, console).await?;
        let read = async {
            let body = read_form(Request::from_parts(parts, body)).await?;
            // Comparing digests takes the same time however much of a guess is right.
            let is_proven = parse_form::<Proof>(&body)?.proof.map(Digest::of)
                == Some(Digest::of(&visitor.proof));
            require!(
                is_proven,
                Forbidden,
                "this form is not from your session; reload the page and try again"
            );
            Ok::<_, Error>(parse_form(&body)?)
        };
        let fields = read.await.map_err(IntoResponse::into_response)?;
        Ok(Self(visitor, fields))
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Browsers say where a form came from. Over plain HTTP they say it only through `Origin`.
async fn read_form(request: Request) -> Result<Vec<u8>> {
    let [site, origin, host] = ["sec-fetch-site", ORIGIN.as_str(), HOST.as_str()]
        .map(|name| header(request.headers(), name));
    let is_ours = match (site, origin) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) == host,
        (None, None) => true,
    };
    require!(is_ours, Forbidden, "this form was sent from another site");
    read_body(request, MAX_FORM_BYTES).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    next: String,
}

fn sign_in_page(next: &str, refusal: Option<&str>) -> Markup {
    layout::bare(
        "Sign in",
        html! {
            h1 { "Sign in" }
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
            form #sign-in method="post" action="/console/sign-in" {
                input type="hidden" name="next" value=(next);
                label { "Token" input type="password" name="token" autocomplete="off" required autofocus; }
                button.primary { "Sign in" }
            }
            p.muted { "No token yet? An admin issues one with" }
            pre { "paxcast token create NAME --role reader" }
        },
    )
}

pub async fn form(Query(SignIn { next, .. }): Query<SignIn>) -> Markup {
    sign_in_page(&next, None)
}

pub async fn sign_in(
    State(console): State<Console>,
    jar: CookieJar,
    request: Request,
) -> Result<Response> {
    let is_tls = [ORIGIN.as_str(), "x-forwarded-proto"].iter().any(|name| {
        header(request.headers(), name).is_some_and(|value| value.starts_with("https"))
    });
    let SignIn { token, next } = parse_form(&read_form(request).await?)?;
    let secret = match console.registry.open_session(token.trim()).await {
        Err(Error::Refused(problem)) if problem.code == Code::Unauthenticated => {
            return Ok((StatusCode::UNAUTHORIZED, sign_in_page(&next, Some(&problem.message)))
                .into_response());
        }
        opened => opened?,
    };
    let cookie = Cookie::build((COOKIE, secret))
        .path("/console")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_tls);
    let is_local = next.starts_with("/console")
        && next.bytes().all(|byte| byte.is_ascii_graphic())
        && !next.contains("..");
    Ok((jar.add(cookie), Redirect::to(if is_local { &next } else { "/console" })).into_response())
}

#[derive(Deserialize)]
pub struct NoFields {}

pub async fn sign_out(
    State(console): State<Console>,
    jar: CookieJar,
    _: Submitted<NoFields>,
) -> Result<(CookieJar, Redirect)> {
    console.registry.close_session(jar.get(COOKIE).map_or("", Cookie::value)).await?;
    Ok((jar.remove(Cookie::build(COOKIE).path("/console")), Redirect::to("/console/sign-in")))
}
