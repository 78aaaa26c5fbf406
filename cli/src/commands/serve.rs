use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use paxcast_models::{Backend, Device};
use paxcast_serving::{DiskCache, Options};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::output::Output;
use crate::server::Server;
use crate::session::Storage;
use crate::settings::{Settings, create_private, given};

#[derive(clap::Args)]
pub struct Serve {
    /// The address and port; port 0 takes any that is free
    #[arg(long, env = "PAXCAST_LISTEN", default_value = "127.0.0.1:8470", value_name = "ADDRESS")]
    listen: String,
    /// The most memory that loaded models may take
    #[arg(long, env = "PAXCAST_CACHE_SIZE", default_value = "2GiB", value_name = "SIZE")]
    cache_size: ByteSize,
    /// The most disk that copies of weights from S3 may take; 0 for none
    #[arg(long, env = "PAXCAST_DISK_CACHE_SIZE", default_value = "10GiB", value_name = "SIZE")]
    disk_cache_size: ByteSize,
    /// Where they lie [default: cache in the data directory]
    #[arg(long, env = "PAXCAST_DISK_CACHE_DIR", value_name = "DIR")]
    disk_cache_dir: Option<PathBuf>,
    /// Threads that run models [default: one for each core]
    #[arg(long, env = "PAXCAST_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// What runs the networks; `native` is the faster on a CPU
    #[arg(long, env = "PAXCAST_BACKEND", default_value = "native", value_parser = ["native", "torch"])]
    backend: String,
    /// Where the torch backend runs them: cpu or cuda
    #[arg(long, env = "PAXCAST_DEVICE", default_value = "cpu", value_parser = super::recipe::device)]
    device: Device,
}

impl Serve {
    fn disk_cache(&self, settings: &Settings) -> Result<Option<Arc<DiskCache>>> {
        if self.disk_cache_size.0 == 0
            || !given(&settings.store_url).is_some_and(|url| url.starts_with("s3:"))
        {
            return Ok(None);
        }
        let folder = match &self.disk_cache_dir {
            Some(folder) => folder.clone(),
            None => settings.data_directory()?.join("cache"),
        };
        create_private(&folder)?;
        Ok(Some(Arc::new(DiskCache::open(&folder, self.disk_cache_size.0)?)))
    }

    pub async fn run(self, settings: &Settings, out: &Output) -> Result<()> {
        let backend =
            if self.backend == "torch" { Backend::Torch(self.device) } else { Backend::Native };
        anyhow::ensure!(
            backend != Backend::Native || self.device == Device::Cpu,
            "--device cuda needs --backend torch"
        );
        let stop = on_signal()?;
        let storage = Storage::open(settings).await?;
        let disk_cache = self.disk_cache(settings).unwrap_or_else(|error| {
            tracing::warn!("weights are not cached on disk: {error:#}");
            None
        });
        let threads = self.threads.unwrap_or(Options::default().threads);
        let server = Server::prepare(
            &storage,
            Options { cache_bytes: self.cache_size.0, threads, backend, disk_cache },
        )
        .await?;
        let listener = TcpListener::bind(&self.listen).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", self.listen)
        })?;
        let url = format!("http://{}", listener.local_addr()?);
        if storage.registry.tokens().await?.is_empty() {
            tracing::warn!(
                "every call needs a token, and there is none yet; with the same settings, run: paxcast token create NAME --role admin"
            );
        }
        tracing::info!(url, "listening");
        out.show(&json!({ "url": url }), |_| {
            format!("Serving the console at {url}, and the API's description at {url}/docs")
        });
        server.run(listener, stop).await?;
        storage.close().await;
        tracing::info!("stopped");
        Ok(())
    }
}

/// Cancelled by Ctrl-C or SIGTERM.
pub fn on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
