//! A reply that a blocking writer produces piece by piece.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::Result;

/// A reader that has stopped would otherwise hold a thread and a connection for ever.
const READER_PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

pub struct Pipe(mpsc::Sender<Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.send_timeout(Ok(Bytes::copy_from_slice(bytes)), READER_PATIENCE);
        // The writer may be inside `block_on`, where Tokio's own ways to block would panic.
        futures::executor::block_on(tokio::task::coop::unconstrained(sent))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A failure midway breaks the reply off, so that no client takes a part for the whole.
pub fn written_body(
    write: impl FnOnce(&mut BufWriter<Pipe>) -> Result<()> + Send + 'static,
) -> Body {
    let (sender, mut receiver) = mpsc::channel(8);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(128 << 10, Pipe(sender.clone()));
        if let Err(error) = write(&mut out).and_then(|()| Ok(out.flush()?)) {
            tracing::warn!("a download broke off: {error}");
            drop(out.into_parts());
            tokio::spawn(async move { sender.send(Err(error)).await });
        }
    });
    Body::from_stream(futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}
