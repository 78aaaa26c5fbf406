//! Threads of their own for loading and running models, so that none blocks the async runtime.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crossbeam_channel::{Sender, select_biased, unbounded};
use paxcast_api::{Problem, problem};
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Someone waits for a few forecasts. This work goes first.
    Online,
    /// A sweep or a large batch.
    Bulk,
}

/// The threads end when the last clone is dropped.
#[derive(Clone)]
pub struct Workers {
    online: Sender<Job>,
    bulk: Sender<Job>,
    pub count: usize,
}

impl Workers {
    pub fn start(count: NonZeroUsize) -> std::io::Result<Self> {
        let ((online, urgent), (bulk, patient)) = (unbounded::<Job>(), unbounded::<Job>());
        for _ in 0..count.get() {
            let (urgent, patient) = (urgent.clone(), patient.clone());
            std::thread::Builder::new().name("inference".into()).spawn(move || {
                while let Ok(job) =
                    select_biased!(recv(urgent) -> job => job, recv(patient) -> job => job)
                {
                    // The caller learns of a panic when its channel closes.
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            })?;
        }
        Ok(Self { online, bulk, count: count.get() })
    }

    /// Work whose caller has gone by the time its turn comes is skipped.
    pub async fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let (sender, receiver) = oneshot::channel();
        let queued = Instant::now();
        let job = move || {
            if !sender.is_closed() {
                let started = Instant::now();
                let _ = sender.send(work());
                metrics::histogram!("paxcast_inference_queue_seconds").record(started - queued);
                metrics::histogram!("paxcast_inference_work_seconds").record(started.elapsed());
            }
        };
        let queue = if priority == Priority::Online { &self.online } else { &self.bulk };
        let _ = queue.send(Box::new(job));
        receiver
            .await
            .map_err(|_| problem!(Internal, "the model crashed; the server's log has the cause"))
    }
}
