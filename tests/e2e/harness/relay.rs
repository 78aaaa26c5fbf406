//! A loopback relay in front of a test's own MinIO, which counts and stalls its requests.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::RUNTIME;

pub struct Relay {
    pub address: String,
    sent: Arc<Mutex<String>>,
    stalled: watch::Sender<Option<String>>,
    task: JoinHandle<()>,
}

impl Relay {
    pub fn to(target: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, target) = (listener.local_addr().unwrap().to_string(), target.to_owned());
        let (sent, (stalled, stalls)) = (Arc::<Mutex<String>>::default(), watch::channel(None));
        let record = sent.clone();
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target.clone(), record.clone(), stalls.clone()));
            }
        });
        Self { address, sent, stalled, task }
    }

    /// Holds back the requests that contain this text, until it is changed.
    pub fn stall(&self, text: Option<&str>) {
        self.stalled.send_replace(text.map(Into::into));
    }

    /// How often the requests so far have contained this text.
    pub fn count(&self, text: &str) -> usize {
        self.sent.lock().unwrap().matches(text).count()
    }
}

async fn carry(
    mut client: TcpStream,
    target: String,
    sent: Arc<Mutex<String>>,
    mut stalls: watch::Receiver<Option<String>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.split(), server.split());
    let upstream = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            let text = String::from_utf8_lossy(&buffer[..length.min(200)]).into_owned();
            sent.lock().unwrap().push_str(&text);
            let _ = stalls
                .wait_for(|stall| stall.as_ref().is_none_or(|stall| !text.contains(stall)))
                .await;
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = upstream => ended,
        ended = tokio::io::copy(&mut replies, &mut to_client) => ended.map(drop),
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}
