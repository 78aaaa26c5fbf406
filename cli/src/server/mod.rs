//! The HTTP server: every crate's routes, the operator's routes, and their lifetime.

mod description;
mod observe;
mod operations;

use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::serve::ListenerExt;
use paxcast_api::problem;
use paxcast_registry::Error;
use paxcast_serving::Serving;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

use crate::session::Storage;

/// How long requests in progress may take after the order to stop.
const GRACE: Duration = Duration::from_secs(25);

/// The routes under `/v1`.
pub fn api(storage: &Storage, serving: &Serving) -> OpenApiRouter {
    let registry = &serving.registry;
    paxcast_registry::http::router(registry.clone())
        .merge(paxcast_bookings::http::router(serving.bookings.clone()))
        .merge(paxcast_serving::http::router(serving.clone()))
        .merge(paxcast_audit::http::router(storage.auditor(serving)))
}

pub struct Server {
    router: Router,
    /// Ends with the server.
    background: JoinSet<()>,
}

impl Server {
    /// Reads the routes, so that the first request is answered at full speed.
    pub async fn prepare(storage: &Storage, options: paxcast_serving::Options) -> Result<Self> {
        let registry = storage.registry.clone();
        let serving = storage.serving(options)?;
        let metrics = observe::install_metrics()?;
        serving.warm_up().await?;

        let operations = operations::router(serving.clone(), metrics.clone());
        let (router, description) = api(storage, &serving).merge(operations).split_for_parts();
        let router = router
            .merge(description::router(description))
            .merge(paxcast_console::router(serving.clone(), storage.auditor(&serving)))
            .fallback(async |request: Request| {
                Error::from(problem!(
                    NotFound,
                    "there is no route {}; /docs lists them",
                    request.uri().path()
                ))
            })
            .method_not_allowed_fallback(async |request: Request| {
                Error::from(problem!(
                    MethodNotAllowed,
                    "this route does not take {}; see /docs",
                    request.method()
                ))
            })
            .layer(axum::middleware::from_fn(observe::observe));

        let mut background = JoinSet::new();
        background.spawn(async move { registry.follow().await });
        background
            .spawn(async move { _ = tokio::join!(serving.follow(), serving.keep_schedules()) });
        background.spawn(every_second(move || metrics.run_upkeep()));
        Ok(Self { router, background })
    }

    /// Serves until `stop`, and then lets the requests in progress finish.
    pub async fn run(mut self, listener: TcpListener, stop: CancellationToken) -> Result<()> {
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        let serve = axum::serve(listener, self.router)
            .with_graceful_shutdown(stop.clone().cancelled_owned());
        let deadline = async {
            stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            served = serve => served?,
            () = deadline => tracing::warn!("gave up on the requests still in progress after {GRACE:?}"),
        }
        self.background.shutdown().await;
        Ok(())
    }
}

pub async fn every_second(chore: impl Fn() + Clone + Send + 'static) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let _ = tokio::task::spawn_blocking(chore.clone()).await;
    }
}
