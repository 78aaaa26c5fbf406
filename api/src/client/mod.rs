//! The typed client: how it connects, retries and pages.

mod audit;
mod forecasts;
mod jobs;
mod registry;
mod streams;
mod transfer;
mod upload;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderValue, Method, StatusCode, header};
use reqwest::{Body, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use upload::{Content, Upload, Uploader};
use url::Url;

use crate::{ErrorBody, Page, Paging, Problem, problem, require};

pub type Result<T> = std::result::Result<T, Problem>;

/// The header under which a write is safe to repeat.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// Answers requests without a network, for a program that hosts the server itself.
pub type InProcess =
    Arc<dyn Fn(http::Request<Body>) -> BoxFuture<'static, http::Response<Body>> + Send + Sync>;

const NO_QUERY: &[(&str, &str); 0] = &[];

/// Pauses before each new try of a request, in milliseconds.
const PAUSES: [u64; 6] = [50, 100, 250, 500, 1000, 2000];

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    in_process: Option<InProcess>,
}

/// Chooses the TLS implementation of this process; later calls do nothing.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
pub fn install_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            problem!(Invalid, "the server's URL must start with http:// or https://")
        })?;
        require!(url.password().is_none(), Invalid, "the server's URL must not hold a password");
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| problem!(Invalid, "the token contains characters that no token has"))?;
        bearer.set_sensitive(true);
        install_tls();
        let mut builder = reqwest::Client::builder()
            .default_headers([(header::AUTHORIZATION, bearer)].into_iter().collect())
            .connect_timeout(Duration::from_secs(10));
        if url.scheme() == "http" {
            // Reading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|error| unreachable(&error))?;
        Ok(Self { http, base: url.as_str().trim_end_matches('/').into(), in_process: None })
    }

    pub fn in_process(server: InProcess) -> Result<Self> {
        Ok(Self { in_process: Some(server), ..Self::new("http://localhost", "")? })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    /// Sends the request that `build` makes, and makes it again while the server is out of reach
    /// or overloaded. Every try carries the same idempotency key.
    pub async fn send(&self, build: impl Fn() -> RequestBuilder) -> Result<Response> {
        let key = hex::encode(rand::random::<[u8; 16]>());
        let mut pauses = PAUSES.into_iter();
        loop {
            let result = self.send_once(build().header(IDEMPOTENCY_KEY, &key)).await;
            let passing = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE];
            match (&result, pauses.next()) {
                (Err(problem), Some(pause)) if passing.contains(&problem.code.status()) => {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
                _ => return result,
            }
        }
    }

    pub async fn send_once(&self, request: RequestBuilder) -> Result<Response> {
        let response = match &self.in_process {
            Some(server) => {
                let request = request.build().and_then(TryInto::try_into);
                server(request.map_err(|error| problem!(Invalid, "{error}"))?).await.into()
            }
            None => request.send().await.map_err(|error| unreachable(&error))?,
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match response.json::<ErrorBody>().await {
            Ok(body) => body.error,
            Err(_) if status.is_server_error() => {
                problem!(Unavailable, "{} answered {status}", self.base)
            }
            Err(_) => {
                problem!(BadRequest, "{} answered {status}; is it a paxcast server?", self.base)
            }
        })
    }

    async fn call<T: DeserializeOwned>(&self, build: impl Fn() -> RequestBuilder) -> Result<T> {
        decode(self.send(build).await?).await
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        let path = with_query(path, query)?;
        self.call(|| self.request(Method::GET, &path)).await
    }

    async fn bytes(&self, path: &str) -> Result<bytes::Bytes> {
        self.send(|| self.request(Method::GET, path))
            .await?
            .bytes()
            .await
            .map_err(|error| unreachable(&error))
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::POST, path).json(body)).await
    }

    async fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::PUT, path).json(body)).await
    }

    /// Follows a list's pages, up to `limit` items.
    async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        limit: Option<usize>,
    ) -> Result<Vec<T>> {
        let (path, limit) = (with_query(path, query)?, limit.unwrap_or(usize::MAX));
        let (mut items, mut cursor) = (Vec::new(), None);
        while items.len() < limit {
            let size = (limit - items.len()).min(Paging::MAX_LIMIT as usize) as u32;
            let page: Page<T> = self.get(&path, &Paging { cursor, limit: Some(size) }).await?;
            items.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }
}

async fn decode<T: DeserializeOwned>(response: Response) -> Result<T> {
    let bytes = response.bytes().await.map_err(|error| unreachable(&error))?;
    serde_json::from_slice(&bytes)
        .map_err(|error| problem!(Internal, "cannot read the server's reply: {error}"))
}

fn with_query(path: &str, query: &impl Serialize) -> Result<String> {
    let query = serde_html_form::to_string(query).map_err(|error| problem!(Invalid, "{error}"))?;
    let separator = if path.contains('?') { '&' } else { '?' };
    Ok(if query.is_empty() { path.into() } else { format!("{path}{separator}{query}") })
}

fn unreachable(error: &reqwest::Error) -> Problem {
    let cause = std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last();
    let server = error.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    problem!(Unavailable, "the connection to {server} failed: {}", cause.unwrap_or(error))
}
