//! Fitting, backtests and the choice of champions.
//!
//! It reaches the server through the client alone, so a worker needs only a URL and a token.

mod auto;
mod backtest;
mod bar;
mod cells;
pub mod families;
pub mod features;
mod incumbent;
mod lineup;
mod rehearsal;
mod snapshot;
mod source;
mod task;
mod tasks;
mod train;
mod understudy;

pub use auto::{Candidate, Contest, Verdict};
pub use backtest::{Backtest, BacktestReport, BacktestRow};
pub use incumbent::{Held, InService};
use paxcast_api::{Problem, problem};
pub use snapshot::BOOKING_COLUMNS;
pub use source::Source;
pub use train::{Failure, Train, TrainReport};

pub type Result<T> = std::result::Result<T, Problem>;

/// Is told what is being done, how much of it is done, and how much there is.
pub type Progress = std::sync::Arc<dyn Fn(&'static str, usize, usize) + Send + Sync>;

/// One family, or the best of several.
#[derive(Debug, Clone)]
pub enum Plan {
    One(families::Recipe),
    Auto(Contest),
}

impl Plan {
    /// How far back its fits read.
    fn history_days(&self) -> paxcast_forecasting::Day {
        let recipes = match self {
            Self::One(recipe) => std::slice::from_ref(recipe),
            Self::Auto(contest) => &contest.candidates,
        };
        let windows = recipes.iter().filter_map(|recipe| match recipe {
            families::Recipe::Pickup(settings) => Some(settings.lookback()),
            _ => None,
        });
        windows.fold(families::TRAINING_DAYS, Ord::max)
    }
}

/// Runs work on the pool that all fitting shares.
async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    rayon::spawn_fifo(move || {
        _ = sender.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)))
    });
    let outcome = receiver.await.ok().and_then(std::result::Result::ok);
    outcome
        .unwrap_or_else(|| Err(problem!(Internal, "the computation crashed; its message is above")))
}

/// Sets how many models are fitted at once. By default it is one for each core.
pub fn set_workers(count: usize) {
    let _ = rayon::ThreadPoolBuilder::new().num_threads(count).build_global();
}

/// Enough tasks to keep the workers busy while others wait for the server.
fn in_flight() -> usize {
    rayon::current_num_threads() + 3
}

fn unwritable(error: impl std::fmt::Display) -> Problem {
    problem!(Invalid, "cannot write the file: {error}")
}

fn refused(error: paxcast_models::Error) -> Problem {
    problem!(InvalidModel, "{error}")
}
