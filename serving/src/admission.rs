//! Turns overload into a prompt refusal, by budgeting the memory of batches in progress.

use std::sync::Arc;

use paxcast_api::{Problem, problem};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BUDGET: usize = 256 << 20;
/// Caps the requests in progress at 1,024.
const PER_REQUEST: usize = 256 << 10;
/// An item's parsed input and its reply.
const PER_ITEM: usize = 2 << 10;

#[derive(Clone)]
pub struct Admission(Arc<Semaphore>);

impl Default for Admission {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET)))
    }
}

/// A request's share of the budget, returned on drop.
pub struct Ticket(OwnedSemaphorePermit);

impl Admission {
    pub fn admit(&self, body_bytes: usize) -> Result<Ticket, Problem> {
        take(&self.0, PER_REQUEST + body_bytes).map(Ticket)
    }
}

impl Ticket {
    /// A few bytes can ask for thousands of steps, so those are charged too.
    pub fn add_steps(&mut self, horizons: impl Iterator<Item = usize>) -> Result<(), Problem> {
        const MAX_STEPS: usize = 10_000_000;
        const PER_STEP: usize = 64;
        let steps = horizons.fold(0, usize::saturating_add);
        paxcast_api::require!(
            steps <= MAX_STEPS,
            TooLarge,
            "a request's horizons may add up to {MAX_STEPS} at most"
        );
        self.add_items(steps * PER_STEP / PER_ITEM)
    }

    /// The largest batch is still admitted when it is alone.
    pub fn add_items(&mut self, items: usize) -> Result<(), Problem> {
        let more = take(self.0.semaphore(), (items * PER_ITEM).min(BUDGET - self.0.num_permits()))?;
        self.0.merge(more);
        Ok(())
    }
}

fn take(budget: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
    (budget.clone().try_acquire_many_owned(bytes as u32)).map_err(|_| {
        problem!(Overloaded, "the server has all the work that it can hold; try again shortly")
    })
}
