//! A client for commands: of a server, or of the same router hosted in this process.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Body;
use futures::FutureExt;
use paxcast_api::Role;
use paxcast_api::client::Client;
use paxcast_audit::Auditor;
use paxcast_bookings::Bookings;
use paxcast_registry::{Blobs, Caller, Registry};
use paxcast_serving::{Options, Serving};
use sqlx::postgres::PgConnectOptions;
use tower::ServiceExt;

use crate::postgres::Postgres;
use crate::server;
use crate::settings::{Settings, given};

/// An open database and store.
pub struct Storage {
    pub registry: Registry,
    spool: PathBuf,
    signing_key: Option<PathBuf>,
    /// Stops, if nobody else uses it, when this is dropped.
    _postgres: Option<Arc<Postgres>>,
}

impl Storage {
    pub async fn open(settings: &Settings) -> Result<Self> {
        let blobs = match given(&settings.store_url) {
            Some(url) => paxcast_registry::open_store(url, settings.s3_instance_credentials),
            None => Blobs::in_folder(&settings.data_directory()?.join("store")),
        };
        let blobs = blobs.context("cannot open the object store")?;
        let (options, postgres) = match given(&settings.database_url) {
            Some(url) => (url.parse::<PgConnectOptions>().context("PAXCAST_DATABASE_URL")?, None),
            None => {
                let folder = settings.data_directory()?.join("postgres");
                let postgres =
                    tokio::task::spawn_blocking(move || Postgres::join(&folder)).await??;
                let postgres = Arc::new(postgres);
                let watched = Arc::downgrade(&postgres);
                tokio::spawn(server::every_second(move || {
                    if let Some(Err(error)) = watched.upgrade().map(|postgres| postgres.revive()) {
                        tracing::error!("{error:#}");
                    }
                }));
                (postgres.connect_options(), Some(postgres))
            }
        };
        let pool = paxcast_registry::connect(options).await.context("cannot open the database")?;
        // The usual temporary folder is often in memory, and an export can be a hundred gigabytes.
        let has_directory = postgres.is_some() || settings.data_dir.is_some();
        let spool = if has_directory { settings.data_directory()? } else { std::env::temp_dir() };
        let signing_key = given(&settings.signing_key).map(std::path::absolute).transpose()?;
        let signing_key = signing_key.or_else(|| has_directory.then(|| spool.join("signing.key")));
        Ok(Self { registry: Registry::new(pool, blobs), spool, signing_key, _postgres: postgres })
    }

    pub fn serving(&self, options: Options) -> Result<Serving> {
        let bookings = Bookings::new(self.registry.clone(), self.spool.clone());
        Ok(Serving::new(self.registry.clone(), bookings, options)?)
    }

    pub fn auditor(&self, serving: &Serving) -> Auditor {
        Auditor::new(serving.clone(), self.signing_key.clone())
    }

    /// Says goodbye to Postgres, which otherwise logs every connection as lost.
    pub async fn close(self) {
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), self.registry.pool.close())
            .await;
    }
}

pub struct Session {
    pub client: Client,
    storage: Option<Storage>,
}

impl Session {
    pub async fn open(settings: &Settings) -> Result<Self> {
        if let Some((url, token)) = settings.server()? {
            return Ok(Self { client: Client::new(url, token)?, storage: None });
        }
        let storage = Storage::open(settings).await?;
        let router = server::api(&storage, &storage.serving(Options::default())?).into();
        Ok(Self { client: in_process(router)?, storage: Some(storage) })
    }

    pub async fn close(self) {
        if let Some(storage) = self.storage {
            storage.close().await;
        }
    }
}

/// Whoever can open the data directory owns it, so the operating-system user is an admin.
fn in_process(router: axum::Router) -> Result<Client> {
    let owner = whoami::username()
        .unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()));
    let caller = Caller { owner, role: Role::Admin, token: None, idempotency_key: None };
    let router = router.with_state(());
    let answer = move |request: http::Request<reqwest::Body>| {
        let mut request = request.map(Body::new);
        request.extensions_mut().insert(caller.clone());
        let reply = router.clone().oneshot(request);
        async move {
            let Ok(reply) = reply.await;
            reply.map(|body| reqwest::Body::wrap_stream(body.into_data_stream()))
        }
        .boxed()
    };
    Ok(Client::in_process(Arc::new(answer))?)
}
