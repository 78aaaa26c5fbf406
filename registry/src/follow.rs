//! Learning of what other processes commit.

use std::sync::atomic::Ordering;
use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::Registry;

/// The Postgres channel on which releases and token changes are announced.
pub(crate) const ANNOUNCEMENTS: &str = "paxcast";

/// Notifications are lost with a connection, so followers also look this often.
const POLL: Duration = Duration::from_millis(400);

impl Registry {
    /// Keeps the known tokens current and ticks [`Registry::changes`]. Never returns.
    pub async fn follow(&self) {
        let tokens = async {
            let mut changes = self.changes();
            loop {
                if let Err(error) = self.refresh_tokens().await {
                    tracing::debug!("cannot refresh the tokens: {error}");
                }
                let _ = changes.changed().await;
            }
        };
        let poll = async {
            loop {
                sleep(POLL).await;
                self.shared.changes.send_replace(());
            }
        };
        let listen = async {
            loop {
                if let Err(error) = self.listen().await {
                    tracing::debug!("not listening for changes: {error}");
                }
                sleep(POLL).await;
            }
        };
        tokio::join!(tokens, poll, listen);
    }

    async fn listen(&self) -> sqlx::Result<()> {
        const QUIET: Duration = Duration::from_secs(600);
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.listen(ANNOUNCEMENTS).await?;
        // A long silence may be a connection that died unnoticed; start a new one.
        while let Ok(notification) = timeout(QUIET, listener.try_recv()).await {
            notification?;
            self.shared.changes.send_replace(());
        }
        Ok(())
    }

    /// Ticks when something was announced, and a few times a second anyway.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }

    /// The log entry of the last release that this process acknowledged. Routes that were read
    /// before that entry must not be served.
    pub fn own_release(&self) -> i64 {
        self.shared.own_release.load(Ordering::Acquire)
    }

    pub(crate) fn note_own_release(&self, entry: i64) {
        self.shared.own_release.fetch_max(entry, Ordering::AcqRel);
    }
}
