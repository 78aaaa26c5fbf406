//! A reply that a blocking writer produces piece by piece.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::Result;

pub struct Pipe(mpsc::Sender<Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The writer may be inside `block_on`, where a plain `blocking_send` would panic.
        futures::executor::block_on(tokio::task::coop::unconstrained(
            self.0.send(Ok(Bytes::copy_from_slice(bytes))),
        ))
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
            let _ = sender.blocking_send(Err(error));
        }
    });
    Body::from_stream(futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}
