//! Threads of their own for loading and running models, so that none blocks the async runtime.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, unbounded};
use paxcast_api::{Problem, problem};
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Someone waits for a few forecasts.
    Online,
    /// A sweep or a large batch.
    Bulk,
}

/// When bulk work takes only the time that a core has to spare.
#[derive(Default)]
struct Courtesy {
    last_online: Option<Instant>,
    last_starved: Option<Instant>,
}

impl Courtesy {
    /// Other processes may leave no time to spare. Work that took this long has been starved.
    const PATIENCE: Duration = Duration::from_secs(1);

    fn is_due(&self, now: Instant) -> bool {
        let within = |moment: Option<Instant>, seconds| {
            moment.is_some_and(|moment| now - moment < Duration::from_secs(seconds))
        };
        within(self.last_online, 1) && !within(self.last_starved, 30)
    }
}

/// The threads end when the last clone is dropped.
#[derive(Clone)]
pub struct Workers {
    online: Sender<Job>,
    bulk: Sender<Job>,
    /// A pool of its own, because a thread may lower its priority but not raise it again.
    courteous: Sender<Job>,
    courtesy: Arc<Mutex<Courtesy>>,
    /// Threads in each pool.
    pub count: usize,
}

impl Workers {
    pub fn start(count: NonZeroUsize) -> std::io::Result<Self> {
        let pool = |name: &str, prepare: fn()| {
            let (sender, jobs) = unbounded::<Job>();
            for jobs in std::iter::repeat_n(jobs, count.get()) {
                std::thread::Builder::new().name(name.into()).spawn(move || {
                    prepare();
                    // The caller learns of a panic when its channel closes.
                    jobs.iter().for_each(|job| _ = catch_unwind(AssertUnwindSafe(job)));
                })?;
            }
            std::io::Result::Ok(sender)
        };
        Ok(Self {
            online: pool("online", || ())?,
            bulk: pool("bulk", || ())?,
            courteous: pool("courteous", run_only_when_idle)?,
            courtesy: Arc::default(),
            count: count.get(),
        })
    }

    fn courtesy(&self) -> MutexGuard<'_, Courtesy> {
        self.courtesy.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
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
        let is_courteous = priority == Priority::Bulk && self.courtesy().is_due(queued);
        let queue = match priority {
            Priority::Online => {
                self.courtesy().last_online = Some(queued);
                &self.online
            }
            Priority::Bulk if is_courteous => &self.courteous,
            Priority::Bulk => &self.bulk,
        };
        let _ = queue.send(Box::new(job));
        let outcome = receiver.await;
        if is_courteous && queued.elapsed() > Courtesy::PATIENCE {
            self.courtesy().last_starved = Some(Instant::now());
        }
        outcome.map_err(|_| problem!(Internal, "the model crashed; the server's log has the cause"))
    }
}

/// Any other thread that wakes then gets the core at once. If this is refused, it has to wait its turn.
fn run_only_when_idle() {
    // SAFETY: all zeros are a valid `sched_param`, which the call only reads.
    unsafe {
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_IDLE, &std::mem::zeroed())
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bulk_work_gives_way_to_recent_online_work_unless_it_has_starved() {
        let now = Instant::now() + Duration::from_secs(100);
        let ago = |seconds: Option<u64>| seconds.map(|seconds| now - Duration::from_secs(seconds));
        for (online, starved, is_due) in [
            (None, None, false),
            (Some(0), None, true),
            (Some(2), None, false),
            (Some(0), Some(10), false),
            (Some(0), Some(40), true),
        ] {
            let courtesy = Courtesy { last_online: ago(online), last_starved: ago(starved) };
            assert_eq!(courtesy.is_due(now), is_due);
        }
    }
}
